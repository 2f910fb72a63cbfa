//! Declarations in the whole language, each against the function that rustc compiled.

use envelope_rt::nmath::{M_LN_SQRT_2PI, chebyshev_eval, pnorm_both, pnorm5};
use envelope_rt::{Data, ErrorKind, Family, Model, check_family, families, family, shard};
use envelope_tests::library::{self, lorentzian as renamed, softplus};
use envelope_tests::{
    assert_close, engines, etas, flat_prior, likelihood, opencl, responses, vector,
};
use std::f64::consts::PI;

#[track_caller]
fn passes(family: impl Family, data: &Data) {
    let outcome = check_family(family, data).unwrap();
    assert_eq!(outcome.device().is_some(), opencl().is_some(), "{outcome}");
}

fn reals() -> Data {
    responses(&[-1.2, 0.4, 3.0]).weights(vector(&[1.0, 0.5, 2.0]))
}

#[family(link = identity)]
fn control_flow(y: f64, eta: f64, #[param] cut: f64) -> f64 {
    let mut total = HALF * std::f64::consts::TAU - PI;
    const HALF: f64 = 1.0 / TWO;
    const TWO: f64 = 2.0;
    let r = y - eta;
    let size = (y - eta).abs();
    if size > cut && y != 0.4 {
        return -size;
    } else if !(-0.5..0.5).contains(&r) || y < 0.0 {
        total -= r * r;
    }
    let r = f64::from(r > 0.0) * r;
    total *= 2.0;
    total - f64::exp(r) + (y > 1.0) as u8 as f64 * eta
}

#[family(link = identity)]
fn methods(y: f64, eta: f64) -> f64 {
    let r = y - eta;
    let unit = 0.9 * eta.tanh();
    let p = 1.0 + r * r;
    let smooth =
        p.ln() + p.ln_1p() + p.log2() + p.log10() + p.log(3.0) + p.sqrt() + p.cbrt() + p.recip();
    let powers =
        r.exp() + r.exp_m1() + r.exp2() + r.powi(3) + p.powi(-2) + p.powf(unit) + r.abs().powf(2.5);
    let circular =
        r.sin() + r.cos() + unit.tan() + unit.asin() + unit.acos() * r + r.atan() + r.atan2(p);
    let hyperbolic =
        r.sinh() + r.cosh().ln() + r.asinh() + (1.0 + p).acosh() + unit.atanh() + r.hypot(p);
    let pieces =
        r.min(0.3) + r.max(unit) + r.clamp(-1.0, 1.0) + r.copysign(eta) + r.signum() + r % 0.7;
    let steps =
        r.floor() + r.ceil() + r.round() + r.trunc() + r.fract() + r.mul_add(r, 1.0).to_radians();
    if r.is_nan() || !r.is_finite() {
        0.0
    } else {
        smooth + powers + circular + hyperbolic + pieces + steps
    }
}

#[shard]
const SERIES: [f64; 4] = [0.3, -0.2, 0.1, 0.05];
#[shard]
const TERMS: i32 = 12;

/// The compiler differentiates this loop by unrolling it.
#[shard]
fn partial_sum(x: f64, count: f64) -> f64 {
    let mut sum = 0.0;
    for k in 1..=TERMS {
        if k as f64 > 2.0 + count {
            break;
        }
        if k % 3 == 0 || x > 1.0 && k == 2 {
            continue;
        }
        sum += x.powi(k) / f64::from(k);
        if sum > 5.0 {
            return 0.5 * sum;
        }
    }
    for (k, weight) in SERIES.iter().enumerate() {
        sum += weight * SERIES[SERIES.len() - 1 - k] * x;
    }
    sum
}

/// `e^x`, by a loop too long to unroll. It keeps its own statements in both languages.
#[shard(derivative = long_exp(x))]
fn long_exp(x: f64) -> f64 {
    let mut term = 1.0;
    let mut sum = 1.0;
    for k in 1..10_000 {
        term *= x.abs() / k as f64;
        sum += term;
        if term < 1e-18 * sum {
            break;
        }
    }
    let (lower, upper) = pnorm_both(x, false);
    let one = lower + upper + chebyshev_eval(0.0, &SERIES) - 0.05;
    if x < 0.0 { one / sum } else { one * sum }
}

#[family(link = identity)]
fn loops(y: f64, eta: f64) -> f64 {
    let (lower, _) = pnorm_both(eta, true);
    partial_sum(eta, y) + partial_sum(y, y) * long_exp(y) - long_exp(eta)
        + lower
        + chebyshev_eval(eta.tanh(), &SERIES)
}

/// The most iterations that are unrolled.
#[family(link = identity)]
fn long(y: f64, eta: f64) -> f64 {
    let mut total = 0.0;
    for k in 0..256 {
        total += (eta * k as f64 / 256.0 - y).atan();
    }
    total
}

#[test]
fn statements_methods_and_loops() {
    passes(LongIdentity, &reals());
    passes(ControlFlowIdentity::new(2.0).unwrap(), &reals());
    passes(MethodsIdentity, &reals());
    passes(LoopsIdentity, &reals());
}

#[shard(domain = eta > 0.0)]
fn inverse_square(eta: f64) -> f64 {
    1.0 / eta.sqrt()
}

#[shard(ln = -envelope_rt::nmath::log1pexp(-2.0 * eta), complement = shifted_tanh(-eta))]
fn shifted_tanh(eta: f64) -> f64 {
    0.5 + 0.5 * eta.tanh()
}

#[family(link = [identity, log, logit, probit, cloglog, loglog, cauchit, inverse, sqrt, softplus, inverse_square])]
fn squares(y: f64, mu: f64) -> f64 {
    -0.5 * (y - mu).powi(2) - M_LN_SQRT_2PI
}

#[test]
fn each_link_is_its_definition() {
    fn mean_at_half(family: impl Family + Copy, expected: f64) {
        passes(family, &reals());
        let out = envelope_rt::Engine::cpu()
            .evaluate(&likelihood(family, responses(&[0.0])), &etas(&[0.5]));
        assert_close(
            (2.0 * (out.unwrap().values()[0] - M_LN_SQRT_2PI)).sqrt(),
            expected,
            1e-14,
            expected,
        );
    }
    let root_e = 0.5_f64.exp();
    mean_at_half(SquaresIdentity, 0.5);
    mean_at_half(SquaresLog, root_e);
    mean_at_half(SquaresLogit, root_e / (1.0 + root_e));
    mean_at_half(SquaresProbit, 0.6914624612740131);
    mean_at_half(SquaresCloglog, 1.0 - (-root_e).exp());
    mean_at_half(SquaresLoglog, (-1.0 / root_e).exp());
    mean_at_half(SquaresCauchit, 0.5 + 0.5_f64.atan() / PI);
    mean_at_half(SquaresInverse, 2.0);
    mean_at_half(SquaresSqrt, 0.25);
    mean_at_half(SquaresSoftplus, 1.0_f64.exp().ln_1p() / 2.0);
    mean_at_half(SquaresInverseSquare, 2.0_f64.sqrt());
}

#[family(link = shifted_tanh)]
fn coin(y: f64, mu: f64) -> f64 {
    y * mu.ln() + (1.0 - y) * (1.0 - mu).ln()
}

#[test]
fn a_link_states_its_tails_and_its_domain() {
    passes(CoinShiftedTanh, &responses(&[0.0, 1.0]));
    for engine in engines() {
        let out = engine
            .evaluate(&likelihood(CoinShiftedTanh, responses(&[0.0, 1.0])), &etas(&[-400.0, 400.0]))
            .unwrap();
        assert_eq!(
            (out.values().as_slice(), out.gradients().as_slice()),
            (&[800.0; 2][..], &[-2.0, 2.0][..])
        );
        let out = engine.evaluate(&likelihood(SquaresSqrt, responses(&[1.0])), &etas(&[-1.0]));
        assert_eq!(out.unwrap().values()[0], f64::INFINITY);
    }
}

mod own {
    /// Shares its name with a built-in, and with a private shard of the library.
    #[envelope_rt::shard(derivative = 8.0 * x)]
    pub fn square(x: f64) -> f64 {
        4.0 * x * x
    }

    #[envelope_rt::shard]
    pub fn dpois(x: f64) -> f64 {
        -square(x)
    }
}

#[family(link = identity)]
fn borrowed(y: f64, mu: f64) -> f64 {
    own::dpois(y - mu) - library::pseudo_huber(y - mu) - renamed(mu)
}

#[test]
fn shards_of_other_crates_load_once_and_only_if_needed() {
    passes(BorrowedIdentity, &reals());
    let mut names = BorrowedIdentity::SHARDS.to_vec();
    names.sort_unstable();
    assert_eq!(names, ["ln_reduced", "log1p", "lorentzian", "pseudo_huber", "square", "square_2"]);
    for name in names {
        assert_eq!(
            BorrowedIdentity::PROGRAM.matches(&format!("static double shard_{name}(")).count(),
            1
        );
    }
}

#[test]
fn declarations_inside_a_function() {
    use envelope_rt::nmath::dt as student;

    #[shard]
    fn inner(r: f64) -> f64 {
        student(r, 3.0, true)
    }
    #[shard]
    fn outer(r: f64) -> f64 {
        inner(2.0 * r)
    }
    #[family(link = identity)]
    fn local(y: f64, mu: f64) -> f64 {
        outer(y - mu)
    }
    passes(LocalIdentity, &reals());
}

macro_rules! from_fragments {
    ($mu:ident, $local:ident, $sum:expr, $bound:expr) => {
        #[shard(derivative = 2.0 * ($mu - $sum) + 4.0)]
        fn fragment($mu: f64) -> f64 {
            2.0 * $sum
        }

        #[family(link = identity)]
        fn assembled(#[obs(y > -2.0 * $bound)] y: f64, $mu: f64) -> f64 {
            let $local = $mu;
            let a = 3.0;
            a * $local + y * $sum + fragment($mu)
        }
    };
}

from_fragments!(mu, a, mu + 1.0, 0.5 + 0.5);

#[test]
fn a_declaration_from_a_macro_keeps_its_grouping_and_hygiene() {
    assert_eq!(assembled(2.0, 3.0), 25.0);
    passes(AssembledIdentity, &reals());
}

#[allow(dead_code, non_camel_case_types, non_snake_case, unused_macros)]
mod hostile_names {
    use ::envelope_rt as rt;

    mod core {}
    mod std {}
    mod envelope_rt {}
    struct Result;
    struct Option;
    struct Ok;
    struct Some;
    struct None;
    struct Vec;
    struct Family;
    struct V;
    struct Generated;
    struct usize;
    struct bool;
    struct str;
    macro_rules! vec {
        () => {};
    }

    #[rt::shard(crate = rt, derivative(global = 2.0 * global))]
    fn kernel(global: f64, constant: f64) -> f64 {
        let mut private = 0.0;
        for _ in 0..1000 {
            private += global * global / 1000.0;
        }
        private + constant
    }

    #[rt::family(link = log, crate = rt)]
    pub fn double(y: f64, mu: f64, #[param(half > 0.0)] half: f64, #[obs] r#type: f64) -> f64 {
        let local = y - mu;
        let float4 = half * mu;
        let M_PI = mu.sqrt();
        let größe = local * local;
        let value = float4 * M_PI;
        let row = r#type;
        -kernel(größe, y) - value * row
    }
}

#[test]
fn reserved_words_shadowed_names_and_a_renamed_crate() {
    passes(
        hostile_names::DoubleLog::new(0.5).unwrap(),
        &reals().column("type", vector(&[1.0, 2.0, 3.0])),
    );
}

mod shadowing {
    #[allow(unused_imports)]
    use envelope_tests::library::*;

    fn cube(x: f64) -> f64 {
        x
    }

    #[envelope_rt::family(link = identity)]
    pub fn fooled(y: f64, mu: f64) -> f64 {
        cube(y - mu)
    }
}

#[test]
fn a_plain_function_never_runs_as_the_shard_it_hides() {
    let error = Model::new(shadowing::FooledIdentity, reals(), flat_prior()).unwrap_err();
    assert!(
        error.to_string().starts_with("`cube`, in the family fooled, is not the shard"),
        "{error}"
    );
}

#[shard(derivative = 1.001 / (1.0 + x * x))]
fn slightly_wrong(x: f64) -> f64 {
    x.atan()
}

#[shard(ln = eta + 0.001)]
fn wrong_logarithm(eta: f64) -> f64 {
    eta.exp()
}

#[family(link = identity)]
fn misderived(y: f64, mu: f64) -> f64 {
    slightly_wrong(y - mu)
}

#[family(link = wrong_logarithm)]
fn misstated(y: f64, mu: f64) -> f64 {
    y * mu.ln() - mu
}

/// This likelihood is convex only at a kink, which a scan of the second derivative cannot see.
#[family(link = identity, log_concave)]
fn kinked(y: f64, mu: f64) -> f64 {
    (y - mu).abs()
}

#[test]
fn the_check_catches_what_an_author_stated_wrongly() {
    let outcomes = [
        (check_family(MisderivedIdentity, &reals()), "the first derivative is"),
        (check_family(MisstatedWrongLogarithm, &reals()), "but the function gives"),
        (check_family(KinkedIdentity, &reals()), "not log-concave"),
    ];
    for (outcome, words) in outcomes {
        let error = outcome.unwrap_err();
        assert_eq!((error.kind(), error.row()), (ErrorKind::FaultyFamily, Some(0)));
        assert!(error.to_string().contains(words), "{error}");
    }
}

/// The stated derivative is wrong where `power` is 7.
#[shard(derivative(x = if power == 7.0 { 0.0 } else { power * x.powf(power - 1.0) }))]
fn raised(x: f64, power: f64) -> f64 {
    x.powf(power)
}

/// The mistake is reached at a zero, in a rare branch, at a tie, and at an extreme.
#[family(link = log)]
fn rarely_wrong(y: f64, #[obs] z: f64, mu: f64) -> f64 {
    let is_rare = y == 0.0 || (z > 0.55 && z < 0.56) || (y == z && z > 0.0);
    let power = if is_rare { 7.0 } else { y.abs().min(7.0) };
    -raised(mu, power)
}

#[test]
fn the_check_finds_the_one_row_that_differs() {
    let mut random = fastrand::Rng::with_seed(4);
    let y: Vec<f64> = (0..5000).map(|_| 0.1 + random.f64()).collect();
    let z: Vec<f64> = (0..5000).map(|row| f64::from(row % 2) + 0.5 * random.f64()).collect();
    passes(RarelyWrongLog, &responses(&y).column("z", vector(&z)));
    for rare in [(0.0, 0.25), (0.5, 0.555), (0.25, 0.25), (40.0, 0.25), (-40.0, 0.25)] {
        let row = random.usize(..y.len());
        let mut y = y.clone();
        let mut z = z.clone();
        (y[row], z[row]) = rare;
        let error =
            check_family(RarelyWrongLog, &responses(&y).column("z", vector(&z))).unwrap_err();
        assert_eq!((error.kind(), error.row()), (ErrorKind::FaultyFamily, Some(row)), "{error}");
    }
}

#[shard]
fn chance_between(low: f64, high: f64) -> f64 {
    pnorm5(high, 0.0, 1.0, true, false) - pnorm5(low, 0.0, 1.0, true, false)
}

#[family(link = identity, log_concave)]
fn rounded(y: f64, eta: f64, #[param(sigma > 0.0)] sigma: f64) -> f64 {
    chance_between((y - eta) / sigma, (y + 1.0 - eta) / sigma).ln()
}

/// At a huge `theta`, the plain function's quotient is exactly 1.
#[family(link = log)]
fn nearly_poisson(y: f64, eta: f64, mu: f64, #[param(theta > 0.0)] theta: f64) -> f64 {
    y * eta + (theta + y) * (theta / (theta + mu)).ln()
}

#[test]
fn the_check_tells_an_imprecise_function_from_wrong_code() {
    let outcome =
        check_family(RoundedIdentity::new(0.5).unwrap(), &responses(&[0.0, 1.5, 3.0])).unwrap();
    assert!(
        outcome.imprecise_points() > 0 && outcome.to_string().contains("imprecise"),
        "{outcome}"
    );
    let precise =
        check_family(RoundedIdentity::new(3.0).unwrap(), &responses(&[0.0, 1.5])).unwrap();
    assert_eq!(precise.imprecise_points(), 0);

    let error = check_family(NearlyPoissonLog::new(1e20).unwrap(), &responses(&[2.0])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Imprecise, "{error}");
    let error = check_family(MisstatedWrongLogarithm, &reals()).unwrap_err();
    assert!(error.to_string().contains("The generated code is wrong"), "{error}");
}

#[test]
fn the_check_passes_every_built_in() {
    use families::*;
    let shares = responses(&[0.0, 0.25, 1.0]).weights(vector(&[1.0, 8.0, 3.0]));
    let flags = vector(&[0.0, 1.0, 1.0]);
    let amounts =
        responses(&[1.0, 7.0, 4000.0]).column("event", flags.clone()).column("censored", flags);
    passes(BinomialLogit, &shares);
    passes(BinomialProbit, &shares);
    passes(BinomialCloglog, &shares);
    passes(BinomialCauchit, &shares);
    passes(BetaLogit::new(30.0).unwrap(), &responses(&[0.01, 0.6]));
    passes(PoissonLog, &amounts);
    passes(GammaLog::new(0.5).unwrap(), &amounts);
    passes(GammaInverse::new(0.5).unwrap(), &amounts);
    passes(GaussianIdentity::new(0.01).unwrap(), &amounts);
    passes(NegativeBinomialLog::new(2.0).unwrap(), &amounts);
    passes(InverseGaussianLog::new(0.5).unwrap(), &amounts);
    passes(StudentTIdentity::new(3.0, 0.1).unwrap(), &amounts);
    passes(WeibullLog::new(1.5).unwrap(), &amounts);
    passes(TobitIdentity::new(2.0).unwrap(), &amounts);
}
