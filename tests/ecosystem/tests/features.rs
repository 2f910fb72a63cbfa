//! The optional features, against closed forms and the reference cases.

use envelope_rt::argmin::core::{CostFunction, Executor, Gradient, Hessian, State};
use envelope_rt::argmin::solver::linesearch::MoreThuenteLineSearch;
use envelope_rt::argmin::solver::quasinewton::LBFGS;
use envelope_rt::argmin::solver::trustregion::{Steihaug, TrustRegion};
use envelope_rt::ndarray::{Array2, ShapeBuilder, s};
use envelope_rt::nmath::{digamma, trigamma};
use envelope_rt::nuts_rs::rand::{SeedableRng, rngs::StdRng};
use envelope_rt::nuts_rs::{Chain, CpuLogpFunc, CpuMath, DiagNutsSettings, LogpError, Settings};
use envelope_rt::{Data, Engine, Model, Prior, Sampler, Summary, ToMatrix, ToVector, families};
use envelope_tests::{assert_close, cases, likelihood};
use serde_json::json;

fn constant_rate(y: &[f64]) -> Data {
    Data::new(vec![[1.0]; y.len()].to_matrix().unwrap(), y.to_vector())
}

fn anes() -> cases::Case {
    std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).unwrap();
    cases::shipped_case("anes96-logit")
}

/// The summary of one coefficient, and the number of divergences.
fn by_nuts(model: Model, start: f64) -> (Summary, usize) {
    let settings = DiagNutsSettings { num_tune: 500, ..Default::default() };
    let mut chain =
        settings.new_chain(0, CpuMath::new(model), &mut StdRng::seed_from_u64(1)).unwrap();
    chain.set_position(&[start]).unwrap();
    let steps: Vec<_> = (0..20_500).map(|_| chain.draw().unwrap()).skip(500).collect();
    let draws: Vec<f64> = steps.iter().map(|(point, _)| point[0]).collect();
    (Summary::of(&draws).unwrap(), steps.iter().filter(|(_, progress)| progress.diverging).count())
}

#[test]
fn nuts_draws_the_logarithm_of_a_gamma() {
    let (summary, _) =
        by_nuts(likelihood(families::PoissonLog, constant_rate(&[4.0, 9.0, 7.0])), 1.0);
    assert!((summary.mean - (digamma(20.0) - 3.0_f64.ln())).abs() < 0.012, "{summary:?}");
    assert_close(summary.sd, trigamma(20.0).sqrt(), 0.04, "sd");
}

#[test]
fn nuts_takes_the_edge_of_the_domain_for_a_divergence() {
    // The rate of exponential times is gamma, with shape 4 and rate 6.
    let mut model =
        likelihood(families::GammaInverse::new(1.0).unwrap(), constant_rate(&[1.0, 2.0, 3.0]));
    for outside in [-1.0, f64::NAN, f64::INFINITY] {
        assert!(model.logp(&[outside], &mut [0.0]).unwrap_err().is_recoverable());
    }
    assert!(!model.logp(&[1.0, 1.0], &mut [0.0]).unwrap_err().is_recoverable());
    let (summary, divergences) = by_nuts(model, 1.0);
    assert!(divergences > 0 && (summary.mean - 4.0 / 6.0).abs() < 0.03, "{summary:?}");
}

#[test]
fn argmin_finds_the_reference_mode() {
    let case = anes();
    let model = case.model();
    let mode = cases::numbers(&case.facts["mode"]);
    let start = vec![0.0; mode.len()];
    let quasi_newton = Executor::new(&model, LBFGS::new(MoreThuenteLineSearch::new(), 20));
    let first =
        quasi_newton.configure(|state| state.param(start.clone()).max_iters(500)).run().unwrap();
    let newton = Executor::new(model.clone(), TrustRegion::new(Steihaug::new().with_max_iters(50)));
    let second = newton.configure(|state| state.param(start).max_iters(30)).run().unwrap();
    for found in [first.state.get_best_param(), second.state.get_best_param()] {
        assert!((found.unwrap().to_vector() - mode.to_vector()).amax() < 1e-5, "{found:?}");
    }
    let hessian = cases::matrix(&case.facts["hessian"]);
    assert!(
        (model.hessian(&mode).unwrap().to_matrix().unwrap() - &hessian).amax()
            < 1e-11 * hessian.amax()
    );
}

#[test]
fn argmin_gets_no_false_minimum_outside_the_domain() {
    let model = likelihood(families::GammaInverse::new(1.0).unwrap(), constant_rate(&[1.0, 2.0]));
    assert_eq!(model.cost(&vec![-1.0]).unwrap(), f64::INFINITY);
    assert!(model.gradient(&vec![-1.0]).unwrap_err().to_string().contains("f is infinite"));
    assert!(model.hessian(&vec![-1.0]).unwrap_err().to_string().contains("f is infinite"));
    assert!(model.cost(&vec![]).unwrap_err().to_string().contains("has length 0"));
}

#[test]
fn arrays_of_any_layout_keep_their_entries() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let shape = (random.usize(1..6), random.usize(1..6)).set_f(random.bool());
        let whole = Array2::from_shape_simple_fn(shape, || random.f64());
        let steps = [(); 2].map(|()| random.choice([-2, -1, 1, 2]).unwrap());
        let view = whole.slice(s![..;steps[0], ..;steps[1]]);
        let matrix = view.to_matrix().unwrap();
        assert_eq!(matrix.shape(), view.dim());
        assert!(view.indexed_iter().all(|(at, entry)| matrix[at] == *entry));
        assert_eq!(view.column(0).to_vector(), matrix.column(0));
        let rows: Vec<Vec<f64>> = view.rows().into_iter().map(|row| row.to_vec()).collect();
        assert_eq!(rows.to_matrix().unwrap(), matrix);
        assert_eq!(rows.concat().to_matrix_of_width(view.ncols()).unwrap(), matrix);
    }
}

#[test]
fn ragged_slices_are_refused() {
    assert_eq!([vec![1.0, 2.0], vec![3.0]].to_matrix().unwrap_err().row(), Some(1));
    for width in [0, 2] {
        assert_eq!(
            [1.0, 2.0, 3.0].to_matrix_of_width(width).unwrap_err().argument(),
            Some("columns")
        );
    }
    assert!(
        Summary::of(&[]).is_err() && Summary::of(&[1.0, f64::NAN]).unwrap_err().row() == Some(1)
    );
}

/// These names are a stored format.
#[test]
fn results_serialise_under_their_released_names() {
    let prior = Prior::normal([0.0].to_vector(), [[1.0]].to_matrix().unwrap()).unwrap();
    let engine = Engine::cpu();
    let model = Model::new(families::PoissonLog, constant_rate(&[1.0, 2.0]), prior).unwrap();
    let out = engine.evaluate(&model, &[[0.0], [800.0]].to_matrix().unwrap()).unwrap();
    let report = json!({
        "family": "poisson", "link": "log", "rows": 2, "coefficients": 1, "backend": "cpu",
        "device": out.report().device(), "reason": "it was asked for", "precision": "double",
        "points": 2, "device_points": 0, "infinite_points": 1, "estimated_seconds": null,
    });
    assert_eq!(json!(out.report()), report);

    let stored =
        json!({"mean": 2.0, "mean_se": 0.0, "sd": 0.0, "q025": 2.0, "q50": 2.0, "q975": 2.0});
    let summary = Summary::of(&[2.0]).unwrap();
    assert_eq!(
        (json!(summary), serde_json::from_value::<Summary>(stored.clone()).unwrap()),
        (stored, summary)
    );
    assert_eq!(json!(envelope_rt::Backend::OpenCl), "opencl");

    let cost = Sampler::new(10).tangents(3).cost(&engine, &model).unwrap();
    let each = cost.candidates_per_draw();
    assert_eq!(
        json!(cost),
        json!({"draws": 10, "tangents": [3], "candidates_per_draw": each, "evaluations": cost.evaluations(), "method": "grid"})
    );
    let diagnosis = json!(envelope_rt::diagnose());
    assert!(["findings", "advice", "working_devices"].iter().all(|key| diagnosis[key].is_array()));
}
