//! `Engine::mode`, against the reference cases and the conditions of a minimum.

use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, Engine, ErrorKind, Prior, families, family};
use envelope_tests::posterior::{design, normal};
use envelope_tests::{assert_close, cases, likelihood, responses};
use std::ops::ControlFlow;

#[test]
fn modes_and_scales_match_the_reference_cases() {
    for case in cases::shipped()
        .into_iter()
        .chain(cases::further())
        .filter(|case| case.facts["mode"].is_array())
    {
        let (mode, hessian) =
            (Engine::cpu().mode(&case.model()).unwrap(), cases::matrix(&case.facts["hessian"]));
        let error = mode.point() - DVector::from_vec(cases::numbers(&case.facts["mode"]));
        assert!(
            mode.has_converged() && error.dot(&(&hessian * &error)) < 1e-14,
            "{}: {error}",
            case.name
        );
        assert_close(mode.value(), cases::numbers(&case.facts["values"])[0], 1e-11, &case.name);
        let whitened = mode.scale().tr_mul(&(&hessian * mode.scale()));
        // Where the link has a domain, a barrier's curvature is part of the scale.
        let tolerance = if case.facts["link"] == "inverse" { 1e-2 } else { 1e-8 };
        assert!(whitened.is_identity(tolerance), "{}: {whitened}", case.name);
    }
}

/// The responses are far from where the search starts, so that every row begins in a tail.
#[test]
fn families_that_are_not_log_concave_reach_a_minimum() {
    let (mut random, engine) = (fastrand::Rng::with_seed(1), Engine::cpu());
    for round in 0..80 {
        let x = design(60, 3, &mut random);
        let etas = &x * DVector::from_fn(3, |_, _| 0.7 * normal(&mut random));
        let level = 10.0_f64.powf(8.0 * random.f64() - 4.0);
        let chance = |eta: f64| 1.0 / (1.0 + (-eta).exp());
        let (name, link, parameters, y): (_, _, &[_], _) = match round % 4 {
            0 => (
                "student_t",
                "identity",
                &[("nu", 1.5), ("sigma", 0.5)],
                etas.map(|eta| level + eta + normal(&mut random) / normal(&mut random)),
            ),
            1 => (
                "inverse_gaussian",
                "log",
                &[("dispersion", 0.2 / level)],
                etas.map(|eta| level * (eta + 0.4 * normal(&mut random)).exp()),
            ),
            2 => (
                "beta",
                "logit",
                &[("phi", 20.0)],
                etas.map(|eta| chance(eta + 0.5 * normal(&mut random))),
            ),
            _ => {
                ("binomial", "cauchit", &[], etas.map(|eta| f64::from(random.f64() < chance(eta))))
            }
        };
        let prior = Prior::normal(DVector::zeros(3), DMatrix::identity(3, 3) * 1e-12).unwrap();
        let model = families::TABLE.model(name, link, parameters, Data::new(x, y), prior).unwrap();
        let mode = engine.mode(&model).unwrap();
        let at = engine
            .hessians(&model, &DMatrix::from_row_slice(1, 3, mode.point().as_slice()))
            .unwrap();
        assert!(
            mode.has_converged() && (at.gradients() * mode.scale()).amax() < 1e-6,
            "{name}, round {round}"
        );
        assert!(
            mode.scale().tr_mul(&(at.matrix(0) * mode.scale())).is_identity(1e-6),
            "{name}, round {round}"
        );
    }
}

#[test]
fn a_start_chooses_between_modes() {
    let model =
        likelihood(families::StudentTIdentity::new(1.0, 1.0).unwrap(), responses(&[-10.0, 10.0]));
    for sign in [-1.0, 1.0] {
        let mode = Engine::cpu().mode_near(&model, &[sign * 4.0]).unwrap();
        assert_close(mode.point()[0], sign * 99.0_f64.sqrt(), 1e-9, sign);
    }
    // The default start is the saddle between them.
    assert_close(
        Engine::cpu().mode(&model).unwrap().point()[0].abs(),
        99.0_f64.sqrt(),
        1e-9,
        "no start",
    );
    assert_eq!(Engine::cpu().mode_near(&model, &[f64::NAN]).unwrap_err().argument(), Some("start"));
    let stopping = Engine::cpu().on_progress(|_| ControlFlow::Break(()));
    assert_eq!(stopping.mode(&model).unwrap_err().kind(), ErrorKind::Cancelled);
}

#[family(link = identity, log_concave)]
fn laplace(y: f64, mu: f64) -> f64 {
    -(y - mu).abs()
}

#[test]
fn a_mode_on_a_kink_is_approached() {
    let mode =
        Engine::cpu().mode(&likelihood(LaplaceIdentity, responses(&[1.0, 2.5, 7.0]))).unwrap();
    assert!((mode.point()[0] - 2.5).abs() < 1e-2, "{mode:?}");
}
