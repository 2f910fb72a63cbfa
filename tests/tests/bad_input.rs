//! Each kind of bad input gives an error that names the argument and the row.

use envelope_rt::families::{BinomialLogit, GammaLog, PoissonLog, TABLE, WeibullLog};
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::nmath::dpois;
use envelope_rt::{
    Data, DispatchTable, Engine, Error, ErrorKind, Grid, Model, Prior, dispatch_table, family,
};
use envelope_tests::{engines, etas, flat_prior, likelihood, responses, vector};
use std::fmt::Debug;

#[track_caller]
fn assert_blames<T: Debug>(
    outcome: Result<T, Error>,
    argument: &str,
    row: Option<usize>,
    words: &str,
) {
    let error = outcome.unwrap_err();
    let text = error.to_string();
    assert_eq!((error.argument(), error.row()), (Some(argument), row), "{text}");
    assert!(text.contains(argument) && text.contains(words), "{text}");
    assert!(row.is_none_or(|row| text.contains(&format!("row {row}"))), "{text}");
}

#[test]
fn data() {
    let model = |data| Model::new(PoissonLog, data, flat_prior());
    let good = || responses(&[1.0, 2.0]);
    assert_blames(
        model(Data::new(etas(&[1.0]), vector(&[1.0, 2.0]))),
        "y",
        None,
        "has 2 rows, but `x` has 1",
    );
    assert_blames(model(good().weights(vector(&[1.0]))), "weights", None, "has 1 rows");
    assert_blames(model(good().offset(vector(&[]))), "offset", None, "has 0 rows");
    assert_blames(
        model(Data::new(DMatrix::zeros(1, 2), vector(&[1.0]))),
        "prior",
        None,
        "2 columns",
    );
    assert_blames(
        model(Data::new(etas(&[1.0, f64::NAN]), vector(&[1.0, 2.0]))),
        "x",
        Some(1),
        "NaN",
    );
    assert_blames(model(responses(&[1.0, f64::NAN])), "y", Some(1), "NaN");
    assert_blames(model(good().offset(vector(&[f64::INFINITY, 0.0]))), "offset", Some(0), "inf");
    assert_blames(model(good().weights(vector(&[1.0, -0.5]))), "weights", Some(1), "negative");
    assert_blames(model(responses(&[1.0, 2.0, 0.5])), "y", Some(2), "y == y.floor()");
    assert_blames(model(good().column("wt", vector(&[1.0, 2.0]))), "wt", None, "weights");
    assert_blames(Model::new(BinomialLogit, good(), flat_prior()), "y", Some(1), "y <= 1.0");

    let survival = |data| Model::new(WeibullLog::new(1.0).unwrap(), data, flat_prior());
    assert_blames(survival(good()), "event", None, "missing");
    assert_blames(
        survival(good().column("event", vector(&[1.0, 2.0]))),
        "event",
        Some(1),
        "event == 1.0",
    );
}

#[family(link = log)]
fn unguarded(y: f64, mu: f64) -> f64 {
    dpois(y, mu, true)
}

#[test]
fn an_impossible_row_is_refused_without_a_condition() {
    for y in [-1.0, 1.5] {
        assert_blames(
            Model::new(UnguardedLog, responses(&[1.0, y]), flat_prior()),
            "y",
            Some(1),
            "no finite",
        );
    }
}

#[test]
fn priors() {
    let prior = |entries: [f64; 4]| {
        Prior::normal(DVector::zeros(2), DMatrix::from_row_slice(2, 2, &entries))
    };
    assert_blames(prior([1.0, 0.5, 0.4, 1.0]), "precision", Some(1), "not symmetric");
    assert_blames(prior([1.0, 2.0, 2.0, 1.0]), "precision", None, "not positive definite");
    assert_blames(prior([1.0, 1.0, 1.0, 1.0]), "precision", None, "not positive definite");
    assert_blames(prior([1.0, 0.0, 0.0, 0.0]), "precision", Some(1), "not positive definite");
    assert_blames(prior([1.0, f64::NAN, 0.0, 1.0]), "precision", Some(0), "column 1");
    assert!(prior([1.0, 0.5, 0.5 + 1e-13, 1.0]).is_ok());
    assert_blames(
        Prior::normal(DVector::zeros(3), DMatrix::identity(2, 2)),
        "precision",
        None,
        "2 x 2",
    );
    assert_blames(
        Prior::normal(vector(&[f64::NAN]), DMatrix::identity(1, 1)),
        "mean",
        Some(0),
        "NaN",
    );
    assert_blames(Prior::normal(vector(&[]), DMatrix::zeros(0, 0)), "mean", None, "empty");
}

#[test]
fn parameters() {
    assert_blames(GammaLog::new(0.0), "dispersion", None, "dispersion > 0.0");
    assert_blames(GammaLog::new(f64::INFINITY), "dispersion", None, "finite");
    let by_name = |params| TABLE.model("gamma", "log", params, responses(&[1.0]), flat_prior());
    assert_blames(by_name(&[]), "dispersion", None, "missing");
    assert_blames(by_name(&[("dispersion", -1.0)]), "dispersion", None, "-1.0");
    assert_blames(
        by_name(&[("dispersion", 1.0), ("dispersion", 2.0)]),
        "dispersion",
        None,
        "twice",
    );
    assert_blames(by_name(&[("shape", 1.0)]), "shape", None, "takes dispersion");
}

#[test]
fn points_and_grids() {
    let model = likelihood(PoissonLog, responses(&[1.0]));
    for engine in engines() {
        assert_blames(engine.evaluate(&model, &DMatrix::zeros(1, 2)), "points", None, "2 columns");
        assert_blames(engine.evaluate(&model, &etas(&[0.0, f64::NAN])), "points", Some(1), "NaN");
        assert_blames(
            engine.hessians(&model, &Grid::product(vec![vec![0.0]; 2]).unwrap()),
            "points",
            None,
            "2 axes",
        );
    }
    assert_blames(Grid::product(vec![]), "axes", None, "empty");
    assert_blames(Grid::product(vec![vec![1.0], vec![]]), "axes[1]", None, "empty");
    assert_blames(Grid::product(vec![vec![1.0, f64::NAN]]), "axes[0]", Some(1), "NaN");
    assert_blames(Grid::product(vec![vec![0.0; 2]; 64]), "axes", None, "2^64");
}

#[test]
fn a_result_too_large_to_hold() {
    let prior = Prior::normal(DVector::zeros(39), DMatrix::identity(39, 39)).unwrap();
    let model =
        Model::new(PoissonLog, Data::new(DMatrix::zeros(1, 39), vector(&[1.0])), prior).unwrap();
    let grid = Grid::product(vec![vec![0.0; 3]; 39]).unwrap();
    assert_eq!(Engine::cpu().evaluate(&model, &grid).unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(Engine::cpu().hessians(&model, &grid).unwrap_err().kind(), ErrorKind::TooLarge);
}

#[family(link = identity)]
fn cusp(y: f64, mu: f64) -> f64 {
    -(y - mu).powi(2).sqrt()
}

#[test]
fn an_undefined_gradient_is_not_a_silent_nan() {
    for engine in engines() {
        let outcome =
            engine.evaluate(&likelihood(CuspIdentity, responses(&[1.0])), &etas(&[0.0, 1.0]));
        assert_blames(outcome, "points", Some(1), "undefined");
    }
}

#[family(link = identity)]
fn pole(y: f64, mu: f64) -> f64 {
    -0.5 * (y - mu).abs().ln()
}

#[test]
fn an_infinite_likelihood_is_not_a_silent_minimum() {
    for engine in engines() {
        let outcome =
            engine.evaluate(&likelihood(PoleIdentity, responses(&[1.0])), &etas(&[0.0, 1.0]));
        assert_blames(outcome, "points", Some(1), "-inf");
    }
}

static MIXED: DispatchTable = dispatch_table![UnguardedLog, PoissonLog, GammaLog, BinomialLogit];

#[test]
fn lookup_takes_the_spellings_of_r_and_a_miss_lists_the_table() {
    let find =
        |family, link, params| MIXED.model(family, link, params, responses(&[1.0]), flat_prior());
    let found = [
        (find("Gamma", "log", &[("dispersion", 1.0)]), "\"gamma\""),
        (find("quasipoisson", "log", &[]), "\"poisson\""),
        (find("quasibinomial", "logit", &[]), "\"binomial\""),
        (find("unguarded", "log", &[]), "\"unguarded\""),
    ];
    for (model, name) in found {
        assert!(format!("{:?}", model.unwrap()).contains(name));
    }
    let miss = find("poisson", "sqrt", &[]).unwrap_err();
    assert_eq!(miss.kind(), ErrorKind::UnknownFamily);
    assert!(
        miss.to_string().ends_with("unguarded (log), poisson (log), gamma (log), binomial (logit)")
    );
}
