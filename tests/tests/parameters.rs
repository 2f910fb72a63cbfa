//! Derivatives in a family's parameters, against differences of `f` and against closed forms.

use envelope_rt::nalgebra::DMatrix;
use envelope_rt::nmath::{dgamma, dpois, lgammafn, logspace_add, pgamma, pnorm5};
use envelope_rt::{Backend, Engine, ErrorKind, Model, families, family, shard};
use envelope_tests::{
    assert_close, assert_none, back_ends, cases, csv, engines, etas, likelihood, responses,
    row_model,
};

/// Richardson's central difference of `f`, and the size of the terms whose rounding it inherits.
fn difference(model: &Model, name: &str, value: f64, point: &DMatrix<f64>) -> (f64, f64) {
    let f = |value: f64| {
        let mut moved = model.clone();
        moved.set_parameter(name, value).unwrap();
        Engine::cpu().evaluate(&moved, point).unwrap().values()[0]
    };
    let central = |step: f64| (f(value + step) - f(value - step)) / (2.0 * step);
    let step = 2e-5 * value;
    ((4.0 * central(step / 2.0) - central(step)) / 3.0, (1.0 + f(value).abs()) / value)
}

#[track_caller]
fn assert_as_differences(model: &Model, name: &str, value: f64, point: &DMatrix<f64>) {
    let (expected, size) = difference(model, name, value, point);
    for engine in back_ends() {
        let got = engine.parameter_derivatives(model, &[name], point).unwrap().derivatives()[0];
        assert!(
            (got - expected).abs() < 1e-9 * size,
            "{engine:?} {model:?} {name} = {value}: {got} for {expected}"
        );
    }
}

#[test]
fn every_row_of_the_families_table() {
    let engines = engines();
    let mut failures = Vec::new();
    let mut compared = 0;
    for row in csv::read("data/families.csv") {
        let model = row_model(&row, row.number("y"));
        let eta = row.number("eta");
        let parameters = row.pairs("params");
        let names: Vec<_> = parameters.iter().map(|(name, _)| *name).collect();
        let expected: Vec<_> = parameters
            .iter()
            .map(|&(name, value)| difference(&model, name, value, &etas(&[eta])))
            .collect();
        for (engine, count) in engines
            .iter()
            .flat_map(|engine| [(engine, 1), (engine, 17)])
            .filter(|_| !names.is_empty())
        {
            let out = engine
                .parameter_derivatives(&model, &names, &etas(&vec![eta; count]))
                .expect(&row.line);
            for (k, &(expected, size)) in expected.iter().enumerate() {
                let got = out.derivatives()[(count - 1, k)];
                // The table's tolerance for f is 1e-13 of the size of its terms.
                let tolerance =
                    1e-8 * (expected.abs() + size) + 1e4 * row.number("tol_nll") / parameters[k].1;
                let is_right = match out.values()[0].is_finite() {
                    true => {
                        (got - expected).abs() <= tolerance
                            || !expected.is_finite() && got.abs() > 1e300
                    }
                    false => got == 0.0,
                };
                compared += 1;
                if !is_right {
                    failures.push(format!(
                        "{got:e} for {expected:e} in {} on {engine:?}: {}",
                        names[k], row.line
                    ));
                }
            }
        }
    }
    assert!(compared > 2000);
    assert_none(&failures);
}

#[test]
fn theta_is_estimated_from_real_data() {
    let case = cases::shipped_case("randhie-negbin");
    let mut model = case.model();
    let points = cases::matrix(&case.facts["points"]).rows(0, 1).into_owned();
    model.set_parameter("theta", 1.5).unwrap();
    assert_as_differences(&model, "theta", 1.5, &points);
    for engine in back_ends() {
        let mut low = 0.1;
        let mut high = 10.0;
        for _ in 0..24 {
            model.set_parameter("theta", 0.5 * (low + high)).unwrap();
            let out = engine.parameter_derivatives(&model, &["theta"], &points).unwrap();
            assert_eq!(out.report().backend() == Backend::Cpu, engine.devices().is_empty());
            *(if out.derivatives()[0] > 0.0 { &mut high } else { &mut low }) = 0.5 * (low + high);
        }
        let (slope, size) = difference(&model, "theta", low, &points);
        assert!((0.2..9.0).contains(&low) && slope.abs() < 1e-6 * size, "{low}: {slope}");
    }
}

#[test]
fn the_tails_and_the_poisson_limit() {
    let cases = [
        // (1 - theta/(theta + mu)) vanishes beside ln(1 + mu/theta), and psi(5) - psi(2) is 13/12.
        (2.0, 800.0, 800.0 - 2_f64.ln() - 1.0 - 13.0 / 12.0),
        (2.0, -800.0, 1.5 - 13.0 / 12.0),
        // To first order in 1/theta, it is ((y - mu)^2 - y)/(2 theta^2).
        (1e7, 0.0, 0.5e-14),
    ];
    for engine in back_ends() {
        for (theta, eta, expected) in cases {
            let model =
                likelihood(families::NegativeBinomialLog::new(theta).unwrap(), responses(&[3.0]));
            let got = engine
                .parameter_derivatives(&model, &["theta"], &etas(&[eta]))
                .unwrap()
                .derivatives()[0];
            assert_close(
                got,
                expected,
                if theta > 1e6 { 1e-5 } else { 1e-13 },
                (&engine, theta, eta),
            );
        }
    }
}

#[shard]
fn box_cox(y: f64, power: f64) -> f64 {
    if power == 0.0 { y.ln() } else { (y.powf(power) - 1.0) / power }
}

#[family(link = identity)]
fn transformed(#[obs(y > 0.0)] y: f64, mu: f64, #[param] power: f64) -> f64 {
    (power - 1.0) * y.ln() - 0.5 * (box_cox(y, power) - mu).powi(2)
}

#[family(link = identity)]
fn tolerant(y: f64, mu: f64, #[param] power: f64) -> f64 {
    let z = if power.abs() > 1e-8 { (y.powf(power) - 1.0) / power } else { y.ln() };
    (power - 1.0) * y.ln() - 0.5 * (z - mu).powi(2)
}

#[family(link = log)]
fn shaped(y: f64, mu: f64, #[param(shape > 0.0)] shape: f64) -> f64 {
    dgamma(y, shape, mu, true) + dgamma(mu, shape, y, true) + lgammafn(shape * mu)
}

#[family(link = log)]
fn inflated(y: f64, mu: f64, #[param(share >= 0.0 && share < 1.0)] share: f64) -> f64 {
    let counted = (1.0 - share) * dpois(y, mu, false);
    if y == 0.0 { (share + counted).ln() } else { counted.ln() }
}

#[family(link = log)]
fn inflated_by_logs(y: f64, mu: f64, #[param(share >= 0.0 && share < 1.0)] share: f64) -> f64 {
    logspace_add(share.ln(), (-share).ln_1p() + dpois(y, mu, true))
}

#[family(link = log)]
fn saturating(y: f64, mu: f64, #[param(a >= 0.0)] a: f64) -> f64 {
    dpois(y, mu / (1.0 + a * mu), true)
}

#[family(link = log)]
fn interval(#[obs(y >= 0.0)] y: f64, eta: f64, mu: f64, #[param(scale > 0.0)] scale: f64) -> f64 {
    let lognormal =
        pnorm5((y + 1.0).ln(), eta, scale, true, false) - pnorm5(y.ln(), eta, scale, true, false);
    let weibull = (-(y / mu).powf(scale)).exp() - (-((y + 1.0) / mu).powf(scale)).exp();
    lognormal.ln() + weibull.ln()
}

#[test]
fn a_parameter_at_zero_keeps_its_slope() {
    let mu = 0.3_f64.exp();
    let cases = [
        (likelihood(InflatedLog::new(0.0).unwrap(), responses(&[0.0])), "share", 1.0 - mu.exp()),
        (likelihood(SaturatingLog::new(0.0).unwrap(), responses(&[2.0])), "a", (2.0 - mu) * mu),
    ];
    for engine in back_ends() {
        for (model, name, expected) in &cases {
            let out = engine.parameter_derivatives(model, &[name], &etas(&[0.3])).unwrap();
            assert_close(out.derivatives()[0], *expected, 1e-13, (&engine, name));
        }
    }
}

#[test]
fn intervals_keep_their_slope_in_the_tails_and_from_zero() {
    for y in [0.0, 2.0] {
        let model = likelihood(IntervalLog::new(0.5).unwrap(), responses(&[y]));
        for eta in [-15.0, 0.3, 40.0] {
            assert_as_differences(&model, "scale", 0.5, &etas(&[eta]));
        }
    }
}

#[shard]
fn series(x: f64) -> f64 {
    let mut term = 1.0;
    let mut sum = 1.0;
    for k in 1..200 {
        term *= x / k as f64;
        sum += term;
        if term < 1e-17 * sum {
            break;
        }
    }
    sum
}

#[shard]
fn nested(x: f64) -> f64 {
    let mut sum = 0.0;
    for k in 1..200 {
        sum += series(x / k as f64);
    }
    sum
}

#[family(link = identity)]
fn looping(y: f64, mu: f64, #[param] a: f64, #[param] b: f64) -> f64 {
    -(y - mu).powi(2) - series(a).ln() - nested(b)
}

#[test]
fn loops_are_differentiated_within_a_limit() {
    let model = likelihood(LoopingIdentity::new(1.7, 0.5).unwrap(), responses(&[1.0]));
    let point = etas(&[0.2]);
    let slope =
        Engine::cpu().parameter_derivatives(&model, &["a"], &point).unwrap().derivatives()[0];
    assert_close(slope, 1.0, 1e-14, "the slope of ln exp(a)");
    let error = Engine::cpu().parameter_derivatives(&model, &["b"], &point).unwrap_err();
    assert!(error.to_string().contains("would take over 12000 operations"), "{error}");
}

/// At a shape of 1 a term vanishes, but its derivative does not.
#[test]
fn special_values_keep_their_slope() {
    let data = || responses(&[0.3, 2.5]);
    let point = etas(&[0.4]);
    for value in [1.0, 2.0, 0.5] {
        let models = [
            (likelihood(families::GammaLog::new(value).unwrap(), data()), "dispersion"),
            (
                likelihood(
                    families::WeibullLog::new(value).unwrap(),
                    data().column("event", [1.0, 0.0].to_vec().into()),
                ),
                "shape",
            ),
            (likelihood(ShapedLog::new(value).unwrap(), data()), "shape"),
            (likelihood(TolerantIdentity::new(value).unwrap(), data()), "power"),
            (likelihood(TransformedIdentity::new(value).unwrap(), data()), "power"),
        ];
        models.iter().for_each(|(model, name)| assert_as_differences(model, name, value, &point));
    }
    let zeros = likelihood(InflatedLog::new(0.2).unwrap(), responses(&[0.0, 3.0]));
    for eta in [-800.0, 0.4, 30.0] {
        assert_as_differences(&zeros, "share", 0.2, &etas(&[eta]));
    }
}

#[family(link = log)]
fn censored(
    y: f64,
    mu: f64,
    #[param(shape > 0.0)] shape: f64,
    #[param(rate > 0.0)] rate: f64,
) -> f64 {
    pgamma(rate * y, shape, mu, false, true)
}

#[test]
fn a_series_is_differentiated_in_its_shape_even_where_it_ends_early() {
    for shape in [0.3, 1.0, 2.0, 7.5] {
        let model = likelihood(CensoredLog::new(shape, 1.5).unwrap(), responses(&[0.1, 1.0, 9.0]));
        assert_as_differences(&model, "shape", shape, &etas(&[0.2]));
    }
}

#[shard(derivative(x = -rate))]
fn decay(x: f64, rate: f64) -> f64 {
    -rate * x
}

#[family(link = log)]
fn decaying(y: f64, mu: f64, #[param] shape: f64, #[param] rate: f64) -> f64 {
    decay(rate * y * mu, shape)
}

#[test]
fn what_has_no_derivative_is_refused_by_name() {
    let model = likelihood(DecayingLog::new(2.0, 1.5).unwrap(), responses(&[1.0]));
    let point = etas(&[0.2]);
    assert_as_differences(&model, "rate", 1.5, &point);
    let limits = [
        (likelihood(TolerantIdentity::new(1e-9).unwrap(), responses(&[2.0])), "power"),
        (likelihood(TransformedIdentity::new(0.0).unwrap(), responses(&[2.0])), "power"),
        (likelihood(InflatedByLogsLog::new(0.0).unwrap(), responses(&[0.0])), "share"),
    ];
    for engine in back_ends() {
        let error = engine.parameter_derivatives(&model, &["rate", "shape"], &point).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Undefined && error.to_string().contains("`decay`"),
            "{error}"
        );
        assert_eq!(error.argument(), Some("shape"));
        let error = engine.parameter_derivatives(&model, &["scale"], &point).unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.to_string().contains("shape, rate"),
            "{error}"
        );
        // The code for these values has lost the slope, which must not pass for 0.
        for (model, name) in &limits {
            let error = engine.parameter_derivatives(model, &[name], &point).unwrap_err();
            assert!(
                error.kind() == ErrorKind::Undefined && error.to_string().contains(name),
                "{error}"
            );
        }
    }
}
