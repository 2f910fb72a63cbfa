//! The built-in families against values computed independently, in high precision.

use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, Engine, Model, Prior, families};
use envelope_tests::{
    assert_close, assert_none, csv, engines, etas, flat_prior, is_within, responses, skip, vector,
};
use serde_json::Value;
use std::path::Path;

fn row_model(row: &csv::Row) -> Model {
    let data = responses(&[row.number("y")]).weights(vector(&[row.number("wt")]));
    let data = row
        .pairs("extra")
        .into_iter()
        .fold(data, |data, (name, value)| data.column(name, vector(&[value])));
    families::TABLE
        .model(row.text("family"), row.text("link"), &row.pairs("params"), data, flat_prior())
        .unwrap()
}

#[test]
fn every_row_of_the_families_table() {
    let (rows, engines) = (csv::read("data/families.csv"), engines());
    let mut failures = Vec::new();
    for row in &rows {
        let (model, eta) = (row_model(row), etas(&[row.number("eta")]));
        for engine in &engines {
            let mut compare = |column: &str, got: f64| {
                if !row.accepts(column, got) {
                    failures.push(format!("{column} is {got:e} on {engine:?} for {}", row.line));
                }
            };
            let out = engine.evaluate(&model, &eta).expect(&row.line);
            compare("nll", out.values()[0]);
            compare("d1", out.gradients()[0]);
            compare("d2", engine.hessians(&model, &eta).expect(&row.line).matrix(0)[0]);
        }
    }
    assert_eq!(rows.len(), 120 * families::TABLE.names().count());
    assert_none(&failures);
}

#[test]
fn the_faults_that_other_packages_have_had() {
    let inf = f64::INFINITY;
    #[rustfmt::skip]
    let faults = [
        // family, link, parameter, [y, wt, eta], [nll, d1]
        ("binomial", "probit", None, [1.0, 1.0, -40.0], [804.608442013754, -40.0249688472073]),
        ("binomial", "logit", None, [1.0, 1.0, 0.0], [std::f64::consts::LN_2, -0.5]),
        ("binomial", "cloglog", None, [1.0, 1.0, -800.0], [800.0, -1.0]),
        ("binomial", "logit", None, [0.0, 1.0, -800.0], [0.0, 0.0]),
        ("binomial", "logit", None, [1.0, 1.0, -1000.0], [1000.0, -1.0]),
        ("binomial", "cloglog", None, [1.0, 1.0, 4.0], [1.9423376049564e-24, -1.06048039970428e-22]),
        ("negative_binomial", "log", Some(("theta", 6e16)), [39.0, 1.0, 4.0], [5.2299102937877, 15.5981500331442]),
        ("poisson", "log", None, [200.0, 1.0, 5.25], [3.79825565103547, -9.43373154137]),
        ("poisson", "log", None, [1.0, 0.0, 800.0], [0.0, 0.0]),
        ("gaussian", "identity", Some(("dispersion", 1.0)), [0.0, 4.0, 0.0], [0.225791352644727, 0.0]),
        ("gamma", "inverse", Some(("dispersion", 1.0)), [2.0, 1.0, -0.25], [inf, 0.0]),
    ];
    for engine in engines() {
        for fault @ (family, link, param, [y, wt, eta], [nll, d1]) in faults {
            let data = responses(&[y]).weights(vector(&[wt]));
            let model =
                families::TABLE.model(family, link, param.as_slice(), data, flat_prior()).unwrap();
            let out = engine.evaluate(&model, &etas(&[eta])).unwrap();
            assert_close(out.values()[0], nll, 1e-12, (&engine, fault));
            assert_close(out.gradients()[0], d1, 1e-12, (&engine, fault));
        }
    }
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

fn matrix(rows: &Value) -> DMatrix<f64> {
    let rows: Vec<_> = rows.as_array().unwrap().iter().map(numbers).collect();
    DMatrix::from_fn(rows.len(), rows[0].len(), |i, j| rows[i][j])
}

fn names(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().unwrap().iter().map(|name| name.as_str().unwrap())
}

fn case_model(case: &Value, rows: &[csv::Row]) -> Model {
    let column =
        |name: &str| DVector::from_iterator(rows.len(), rows.iter().map(|row| row.number(name)));
    let x = DMatrix::from_columns(&names(&case["predictors"]).map(column).collect::<Vec<_>>());
    let data = Data::new(x, column("y")).weights(column("wt")).offset(column("offset"));
    let data = names(&case["extra"]).fold(data, |data, name| data.column(name, column(name)));
    let prior = Prior::normal(
        vector(&numbers(&case["prior"]["mean"])),
        matrix(&case["prior"]["precision"]),
    )
    .unwrap();
    let params = case["params"].as_object().unwrap().iter();
    let params: Vec<_> =
        params.map(|(name, value)| (name.as_str(), value.as_f64().unwrap())).collect();
    let (family, link) = (case["family"].as_str().unwrap(), case["link"].as_str().unwrap());
    families::TABLE.model(family, link, &params, data, prior).unwrap()
}

/// Returns how many cases had values to compare.
fn check_cases(folder: &Path) -> usize {
    let engines = engines();
    let mut count = 0;
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let Ok(text) = std::fs::read_to_string(path.join("case.json")) else { continue };
        let case: Value = serde_json::from_str(&text).unwrap();
        if case["points"].is_array() {
            let model = case_model(&case, &csv::read(path.join("data.csv")));
            engines.iter().for_each(|engine| check_case(engine, &case, &model, &path));
            count += 1;
        }
    }
    count
}

fn check_case(engine: &Engine, case: &Value, model: &Model, path: &Path) {
    let (points, gradients, hessian) =
        (matrix(&case["points"]), matrix(&case["gradients"]), matrix(&case["hessian"]));
    let out = engine.evaluate(model, &points).unwrap();
    // Rounding eta moves the gradient by about 1e-16 of this, however small the gradient is.
    let term_sizes = hessian.abs() * points.row(0).transpose().abs();
    for (j, value) in numbers(&case["values"]).into_iter().enumerate() {
        // The terms of a grouped gamma likelihood reach 1e7 times their sum.
        let relative = if case["family"] == "gamma" { 1e-9 } else { 1e-12 };
        assert_close(out.values()[j], value, relative, (engine, path, j));
        for k in 0..points.ncols() {
            let (got, expected) = (out.gradients()[(j, k)], gradients[(j, k)]);
            let tolerance = 1e-12 * expected.abs() + 1e-13 * term_sizes[k];
            assert!(
                is_within(got, expected, tolerance),
                "{engine:?} {path:?} {j} {k}: {got} for {expected}"
            );
        }
    }
    let got = engine.hessians(model, &points).unwrap().matrix(0);
    let scale = hessian.diagonal().map(f64::sqrt);
    let worst = (got - &hessian).component_div(&(&scale * scale.transpose())).amax();
    assert!(worst < 1e-12, "{engine:?} {path:?}: the Hessian is off by {worst:e}");
}

#[test]
fn the_cases_that_ship() {
    assert_eq!(check_cases(Path::new("data/cases")), 3);
}

#[test]
fn the_cases_in_the_folder_named_by_envelope_cases() {
    match std::env::var_os("ENVELOPE_CASES") {
        Some(folder) => assert!(check_cases(Path::new(&folder)) > 0),
        None => skip("all", "ENVELOPE_CASES names no folder of further cases"),
    }
}
