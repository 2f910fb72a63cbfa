//! Declarations at the special values of their parts: zeros, ones, infinities and huge shapes.

use envelope_rt::nmath::{
    dbeta, dbinom, dgamma, dnbinom_mu, gammafn, lbeta, lchoose, log1mexp, log1pexp, pnorm5,
};
use envelope_rt::{Family, family, shard};
use envelope_tests::{engines, etas, is_within, likelihood, responses};

const INFINITY: f64 = f64::INFINITY;
const LN_2: f64 = std::f64::consts::LN_2;
const EULER: f64 = 0.5772156649015329;
/// `-ln Φ(-40)` and its slope.
const NORMAL_TAIL: [f64; 2] = [804.608442013754, 40.0249688472073];

/// `expected` is the negative log-likelihood and as many of its derivatives as are given.
#[track_caller]
fn at(family: impl Family, y: f64, eta: f64, expected: &[f64]) {
    let model = likelihood(family, responses(&[y]));
    for engine in engines() {
        let out = engine.evaluate(&model, &etas(&[eta]));
        let hessians = engine.hessians(&model, &etas(&[eta]));
        let out = out.unwrap();
        let hessians = hessians.unwrap();
        let got = [out.values()[0], out.gradients()[0], hessians.matrix(0)[0]];
        let is_close = |(&got, &expected): (&f64, &f64)| {
            is_within(got, expected, 1e-12 * expected.abs().clamp(1.0, 1e300))
        };
        assert!(got.iter().zip(expected).all(is_close), "{got:?} for {expected:?} on {engine:?}");
    }
}

/// Declares a family inside an expression, and gives its type.
macro_rules! declare {
    ($link:ident as $name:ident, |$y:ident, $mu:ident| $body:expr) => {{
        #[family(link = $link)]
        fn passing($y: f64, $mu: f64) -> f64 {
            $body
        }
        $name
    }};
}

#[test]
fn a_shape_that_passes_through_one_keeps_its_slope() {
    let slope = -(5.0_f64.ln() + EULER);
    let curvature = slope + std::f64::consts::PI.powi(2) / 6.0;
    at(
        declare!(log as PassingLog, |y, mu| dgamma(y, mu, 1.0, true)),
        5.0,
        0.0,
        &[5.0, slope, curvature],
    );
    at(
        declare!(identity as PassingIdentity, |y, mu| y.powf(mu)),
        2.0,
        0.0,
        &[-1.0, -LN_2, -LN_2 * LN_2],
    );
}

#[test]
fn huge_shapes_lose_no_digits() {
    let ln_sqrt_2pi = 0.5 * std::f64::consts::TAU.ln();
    at(declare!(log as PassingLog, |y, mu| lbeta(mu, y)), 2.0, 40.0, &[80.0, 2.0, 0.0]);
    at(
        declare!(log as PassingLog, |y, mu| lchoose(mu + y, y)),
        2.0,
        40.0,
        &[LN_2 - 80.0, -2.0, 0.0],
    );
    at(
        declare!(log as PassingLog, |y, mu| dnbinom_mu(y, mu, 3.0, true)),
        2.0,
        40.0,
        &[3.0 - 4.5_f64.ln(), 0.0, 0.0],
    );
    at(
        declare!(log as PassingLog, |y, mu| dgamma(y, mu, 1.0 / mu, true)),
        1.0,
        40.0,
        &[ln_sqrt_2pi - 20.0, -0.5],
    );
    at(
        declare!(log as PassingLog, |y, mu| dbeta(y, mu, mu, true)),
        0.5,
        40.0,
        &[ln_sqrt_2pi - 1.5 * LN_2 - 20.0, -0.5],
    );
}

#[family(link = log)]
fn interval(y: f64, mu: f64) -> f64 {
    let end = if y >= 1.0 { f64::INFINITY } else { 1.0 };
    ((-y / mu).exp() - (-end / mu).exp()).ln()
}

#[family(link = identity)]
fn ordinal(y: f64, eta: f64) -> f64 {
    let upper = if y > 2.0 { 1.0 } else { pnorm5(y, eta, 1.0, true, false) };
    let lower = if y < 1.0 { 0.0 } else { pnorm5(y - 1.0, eta, 1.0, true, false) };
    (upper - lower).ln()
}

/// A difference of two probabilities, taken by hand in the smaller tail.
#[shard]
fn log_normal_between(low: f64, high: f64) -> f64 {
    let (low, high) = if low > 0.0 { (-high, -low) } else { (low, high) };
    let ln_high = pnorm5(high, 0.0, 1.0, true, true);
    ln_high + log1mexp(ln_high - pnorm5(low, 0.0, 1.0, true, true))
}

#[test]
fn open_ends_chosen_by_the_row() {
    for eta in [-1.0_f64, 0.0, 1.0] {
        at(IntervalLog, 1.0, eta, &[(-eta).exp(), -(-eta).exp(), (-eta).exp()]);
    }
    at(OrdinalIdentity, 0.0, 40.0, &NORMAL_TAIL);
    at(OrdinalIdentity, 3.0, -38.0, &[NORMAL_TAIL[0], -NORMAL_TAIL[1]]);
    at(
        declare!(identity as PassingIdentity, |y, mu| pnorm5(y.ln(), mu, 1.0, false, true)),
        0.0,
        0.5,
        &[0.0; 3],
    );
    let between =
        declare!(identity as PassingIdentity, |y, mu| log_normal_between(y - mu, y + 1.0 - mu));
    at(between, 0.0, -40.0, &[NORMAL_TAIL[0], -NORMAL_TAIL[1]]);
    at(between, 0.0, 41.0, &NORMAL_TAIL);
}

#[test]
fn truncation_at_zero() {
    let by_power = declare!(logit as PassingLogit, |y, mu| dbinom(y, 5.0, mu, true)
        - (1.0 - (1.0 - mu).powi(5)).ln());
    let by_density = declare!(logit as PassingLogit, |y, mu| dbinom(y, 5.0, mu, true)
        - (1.0 - dbinom(0.0, 5.0, mu, false)).ln());
    for eta in [-40.0, -800.0] {
        at(by_power, 2.0, eta, &[-eta - LN_2, -1.0]);
        at(by_density, 2.0, eta, &[-eta - LN_2, -1.0]);
    }
    at(
        declare!(identity as PassingIdentity, |y, mu| y * log1pexp(mu).ln()),
        2.0,
        -800.0,
        &[1600.0, -2.0, 0.0],
    );
}

#[test]
fn a_zero_coefficient_does_not_hide_an_undefined_mean() {
    let counts = declare!(identity as PassingIdentity, |y, mu| y * mu.ln() - mu);
    at(counts, 0.0, -800.0, &[INFINITY, 0.0]);
    at(counts, 0.0, 0.0, &[0.0, 1.0]);
    at(
        declare!(log as PassingLog, |y, mu| y * mu.ln() + (1.0 - y) * (1.0 - mu).ln()),
        1.0,
        0.5,
        &[INFINITY],
    );
}

#[test]
fn smooth_at_a_mean_of_zero() {
    let counts = declare!(identity as PassingIdentity, |y, mu| dnbinom_mu(y, 2.0, mu, true));
    at(counts, 0.0, 0.0, &[0.0, 1.0, -0.5]);
    at(counts, 0.0, 1e-300, &[0.0, 1.0, -0.5]);
    at(
        declare!(identity as PassingIdentity, |y, mu| mu - (y * mu).sqrt()),
        0.0,
        2.0,
        &[-2.0, -1.0, 0.0],
    );
}

#[test]
fn a_mixture_with_two_empty_components() {
    let mixture = declare!(log as PassingLog, |y, mu| (y * mu + y * mu * mu + 1.0 / mu).ln());
    at(mixture, 0.0, 0.7, &[0.7, 1.0, 0.0]);
}

#[test]
fn a_factorial_that_overflows_before_its_logarithm() {
    let log =
        declare!(log as PassingLog, |y, mu| (mu.powf(y) * (-mu).exp() / gammafn(y + 1.0)).ln());
    at(log, 200.0, 5.25, &[3.79825565103547, -9.43373154137]);
    let identity = declare!(identity as PassingIdentity, |y, mu| (mu.powf(y) * (-mu).exp()
        / gammafn(y + 1.0))
    .ln());
    at(identity, 200.0, 5.25_f64.exp(), &[3.79825565103547]);
}
