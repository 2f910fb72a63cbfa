//! What an author can declare and check.

use super::{flat, normals, ones};
use envelope_rt::families::{CategoricalLogit, OrdinalCloglog, StudentTIdentity};
use envelope_rt::nalgebra::DMatrix;
use envelope_rt::nmath::{dbinom_raw, lchoose, pnorm5};
use envelope_rt::{Data, Engine, ErrorKind, Model, check_family, family, shard};
use envelope_tests::{assert_close, responses, vector};

fn f(model: &Model, point: &[f64]) -> f64 {
    Engine::cpu().evaluate_one(model, point, &mut point.to_vec()).unwrap()
}

#[family(link = identity)]
fn linked(
    y: f64,
    mu: f64,
    #[param(nu > 2.0)] nu: f64,
    #[param(-1.0 < rho && rho < 1.0)] rho: f64,
    #[param(scale > 0.0, link = identity)] scale: f64,
    #[param(share > 0.0 && share < nu, link = probit)] share: f64,
) -> f64 {
    -((y - mu) / scale).powi(2) + nu * rho + share * y
}

#[test]
fn each_parameter_has_its_link_and_keeps_its_condition() {
    let family = LinkedIdentity::new(3.0, 0.5, 2.0, 0.25).unwrap();
    let data = ["nu", "rho", "scale", "share"]
        .into_iter()
        .fold(responses(&[1.5]), |data, name| data.predictor(name, ones(1)));
    let model = Model::new(family, data.clone(), flat(5)).unwrap();
    let expected = linked(
        1.5,
        0.2,
        2.0 + 0.3_f64.exp(),
        (-0.2_f64).tanh(),
        0.7,
        pnorm5(0.9, 0.0, 1.0, true, false),
    );
    assert_close(f(&model, &[0.2, 0.3, -0.4, 0.7, 0.9]), -expected, 1e-14, "all free");
    assert_eq!(f(&model, &[0.2, 0.3, -0.4, -0.7, 0.9]), f64::INFINITY);
    // A link that rounds to its bound does not break the condition.
    assert!(f(&model, &[0.2, -50.0, 50.0, 0.7, 0.9]).is_finite());
    check_family(family, &data).unwrap();

    let model = Model::new(family, responses(&[1.5]).predictor("scale", ones(1)), flat(2)).unwrap();
    assert_close(f(&model, &[0.2, 0.7]), -linked(1.5, 0.2, 3.0, 0.5, 0.7, 0.25), 1e-14, "one free");
}

#[family(link = logit)]
fn lapsing(
    y: f64,
    mu: f64,
    #[param(trials > 0.0)] trials: f64,
    #[param] picks: f64,
    #[param(lapse >= 0.0 && lapse < 1.0)] lapse: f64,
) -> f64 {
    let chance = (1.0 - lapse) * mu;
    let bonus = if y == trials { 1.0 } else { 0.0 };
    dbinom_raw(y, trials, chance, 1.0 - chance, true) + lchoose(12.0, picks) + bonus
}

#[test]
fn a_fixed_parameter_keeps_its_very_value_beside_a_free_one() {
    let family = LapsingLogit::new(10.0, 2.0, 0.1).unwrap();
    let model =
        Model::new(family, responses(&[10.0]).predictor("lapse", ones(1)), flat(2)).unwrap();
    assert_close(
        f(&model, &[0.0, 0.0]),
        -lapsing(10.0, 0.5, 10.0, 2.0, 0.5),
        1e-13,
        "a tie with the trials",
    );

    let error =
        Model::new(family, responses(&[10.0]).predictor("picks", ones(1)), flat(2)).unwrap_err();
    assert!(
        error.to_string().contains("`picks` cannot be freed")
            && error.to_string().contains("lchoose"),
        "{error}"
    );
}

#[family(link = identity)]
fn extreme_value(y: f64, mu: f64, #[param] xi: f64) -> f64 {
    let reduced = if xi.abs() < 1e-8 { y - mu } else { (xi * (y - mu)).ln_1p() / xi };
    -(1.0 + xi) * reduced - (-reduced).exp()
}

#[test]
fn a_start_at_a_parameters_special_value_does_not_pass_for_the_mode() {
    let data = responses(&[-0.6, -0.3, 0.1, 0.2, 0.9, 2.5, 7.0, 19.0]).predictor("xi", ones(8));
    let [from_zero, from_elsewhere] = [0.0, 0.3].map(|xi| {
        let model =
            Model::new(ExtremeValueIdentity::new(xi).unwrap(), data.clone(), normals(2, 5.0));
        Engine::cpu().mode(&model.unwrap()).unwrap()
    });
    assert!(from_zero.has_converged() && from_zero.point()[1] > 0.5, "{from_zero:?}");
    assert!((from_zero.point() - from_elsewhere.point()).amax() < 1e-7);
}

/// Ordered levels whose latent errors have a scale.
#[family(link = probit, response = ordinal)]
fn scaled(lower_eta: f64, upper_eta: f64, #[param(scale > 0.0)] scale: f64) -> f64 {
    (pnorm5(upper_eta, 0.0, scale, true, false) - pnorm5(lower_eta, 0.0, scale, true, false)).ln()
}

/// Labels of which a share were given at random.
#[family(link = logit, response = categorical)]
fn noisy(mu: f64, levels: f64, #[param(noise > 0.0 && noise < 1.0)] noise: f64) -> f64 {
    ((1.0 - noise) * mu + noise / levels).ln()
}

#[test]
fn an_author_can_declare_families_with_levels_and_parameters() {
    let data = responses(&[3.0, 5.0, 8.0]);
    let normal = |x: f64| pnorm5(x, 0.0, 2.0, true, false);
    let expected = (normal(-1.2) * (normal(0.8) - normal(-1.2)) * (1.0 - normal(0.8))).ln();
    let fixed = Model::new(ScaledProbit::new(2.0).unwrap(), data.clone(), flat(3)).unwrap();
    assert_close(f(&fixed, &[0.2, -1.0, 1.0]), -expected, 1e-13, "a fixed scale");
    let free = Model::new(
        ScaledProbit::new(1.0).unwrap(),
        data.clone().predictor("scale", ones(3)),
        flat(4),
    )
    .unwrap();
    assert_close(f(&free, &[0.2, -1.0, 1.0, 2.0_f64.ln()]), -expected, 1e-13, "a free scale");

    let model = Model::new(
        NoisyLogit::new(0.1).unwrap(),
        data.clone().predictor("noise", ones(3)),
        flat(3),
    )
    .unwrap();
    let expected: f64 = [1.0, 2.0, 5.0].iter().map(|odds| noisy(odds / 8.0, 3.0, 0.5)).sum();
    assert_close(f(&model, &[2.0_f64.ln(), 5.0_f64.ln(), 0.0]), -expected, 1e-13, "noisy labels");

    check_family(ScaledProbit::new(2.0).unwrap(), &data.clone().predictor("scale", ones(3)))
        .unwrap();
    check_family(NoisyLogit::new(0.1).unwrap(), &data.clone().predictor("noise", ones(3))).unwrap();
    check_family(OrdinalCloglog, &data).unwrap();
    check_family(CategoricalLogit, &data).unwrap();
    check_family(StudentTIdentity::new(4.0, 2.0).unwrap(), &data.predictor("sigma", ones(3)))
        .unwrap();
}

/// The derivative in `rate` should be `x`.
#[shard(derivative(x = rate, rate = 2.0 * x))]
fn misstated(x: f64, rate: f64) -> f64 {
    x * rate
}

#[family(link = identity)]
fn careless(y: f64, eta: f64, #[param] rate: f64) -> f64 {
    -(y - misstated(eta, rate)).powi(2)
}

#[test]
fn the_check_finds_a_wrong_derivative_in_a_free_parameter() {
    let data = Data::new(DMatrix::zeros(1, 1), vector(&[2.0]));
    let family = CarelessIdentity::new(1.5).unwrap();
    check_family(family, &data).unwrap();
    let error = check_family(family, &data.predictor("rate", ones(1))).unwrap_err();
    assert!(
        error.kind() == ErrorKind::FaultyFamily && error.to_string().contains("rate"),
        "{error}"
    );
}
