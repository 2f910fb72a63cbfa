//! Each mistake gets an error that names it.

use super::{normals, ones};
use envelope_rt::families::{CategoricalLogit, NegativeBinomialLog, OrdinalLogit, PoissonLog};
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Engine, Error, ErrorKind, Method, Model, Prior, Sampler};
use envelope_tests::{responses, vector};

#[track_caller]
fn assert_names<T: std::fmt::Debug>(outcome: Result<T, Error>, argument: &str, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.argument() == Some(argument) && error.to_string().contains(words), "{error}");
}

#[test]
fn a_predictor_must_suit_the_family_the_rows_and_the_prior() {
    let build = |name: &str, z, width| {
        Model::new(
            NegativeBinomialLog::new(1.0)?,
            responses(&[0.0, 3.0]).predictor(name, z),
            normals(width, 1.0),
        )
    };
    assert_names(build("shape", ones(2), 2), "shape", "takes theta");
    assert_names(
        Model::new(PoissonLog, responses(&[1.0]).predictor("theta", ones(1)), normals(2, 1.0)),
        "theta",
        "no parameters",
    );
    assert_names(build("theta", ones(3), 2), "theta", "3 x 1");
    assert_names(build("theta", DMatrix::zeros(2, 0), 1), "theta", "2 x 0");
    assert_names(build("theta", ones(2) * f64::NAN, 2), "theta", "must be finite");
    assert_names(build("theta", ones(2), 1), "prior", "has 2: 1 for `x`, 1 for `theta`");

    let mut model = build("theta", ones(2), 2).unwrap();
    assert_names(model.set_parameter("theta", 2.0), "theta", "cannot also be fixed");
    assert_names(
        Engine::cpu().parameter_derivatives(&model, &["theta"], &DMatrix::zeros(1, 2)),
        "theta",
        "gradient covers",
    );
    for method in [Method::Exact, Method::Grid, Method::Rowwise] {
        let error = Sampler::new(10).method(method).run(&Engine::cpu(), &model).unwrap_err();
        assert!(
            error.kind() == ErrorKind::NotLogConcave
                && error.to_string().contains("`theta` is free"),
            "{error}"
        );
    }
}

#[test]
fn a_response_needs_two_levels_and_a_prior_for_each_cut() {
    assert_names(
        Model::new(OrdinalLogit, responses(&[2.0, 2.0]), normals(1, 1.0)),
        "y",
        "only one level",
    );
    let unweighted = responses(&[1.0, 2.0]).weights(vector(&[0.0, 1.0]));
    assert_names(Model::new(CategoricalLogit, unweighted, normals(1, 1.0)), "y", "only one level");
    let data = responses(&[1.0, 2.0, 3.0]);
    assert_names(
        Model::new(OrdinalLogit, data.clone(), normals(1, 1.0)),
        "prior",
        "2 for the cuts",
    );

    let tied = Prior::normal(DVector::zeros(3), DMatrix::identity(3, 3).add_scalar(0.5)).unwrap();
    let model = Model::new(OrdinalLogit, data, tied).unwrap();
    assert_eq!(
        Engine::cpu().evaluate_one(&model, &[0.0, 1.0, -1.0], &mut [0.0; 3]).unwrap(),
        f64::INFINITY
    );
    assert_names(
        Sampler::new(10).method(Method::Auto).run(&Engine::cpu(), &model),
        "precision",
        "ties the cut",
    );
}
