//! The built-in families against values computed independently, in high precision.

use envelope_rt::{__private, Engine, Model, families};
use envelope_tests::cases::{self, Case, matrix, numbers};
use envelope_tests::{
    assert_close, assert_none, csv, engines, etas, flat_prior, is_within, responses, row_model,
    vector,
};
use serde_json::Value;

#[test]
fn every_row_of_the_families_table() {
    let rows = csv::read("data/families.csv");
    let engines = engines();
    let mut failures = Vec::new();
    for row in &rows {
        let model = row_model(row, row.number("y"));
        let eta = row.number("eta");
        let careful = __private::is_quick(&model).then(|| __private::careful(&model));
        // On the CPU, lanes run across rows for one point, and across points for many.
        for (model, count) in
            careful.iter().chain([&model]).flat_map(|model| [(model, 1), (model, 17)])
        {
            let eta = etas(&vec![eta; count]);
            for engine in &engines {
                let mut compare = |column: &str, got: f64| {
                    if !row.accepts(column, got) {
                        failures
                            .push(format!("{column} is {got:e} on {engine:?} for {}", row.line));
                    }
                };
                let out = engine.evaluate(model, &eta).expect(&row.line);
                compare("nll", out.values()[0]);
                compare("d1", out.gradients()[0]);
                compare("d2", engine.hessians(model, &eta).expect(&row.line).matrix(0)[0]);
            }
        }
    }
    let all = rows.into_iter().chain(csv::read("data/joint.csv")).collect::<Vec<_>>();
    for name in families::TABLE.names() {
        assert!(all.iter().any(|row| (row.text("family"), row.text("link")) == name), "{name:?}");
    }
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

/// Returns how many cases had values to compare.
fn check_cases(mut cases: Vec<Case>) -> usize {
    cases.retain(|case| case.facts["points"].is_array());
    for engine in engines() {
        cases.iter().for_each(|case| check_case(&engine, &case.facts, &case.model(), &case.name));
    }
    cases.len()
}

fn check_case(engine: &Engine, case: &Value, model: &Model, name: &str) {
    let points = matrix(&case["points"]);
    let gradients = matrix(&case["gradients"]);
    let hessian = matrix(&case["hessian"]);
    let out = engine.evaluate(model, &points).unwrap();
    // Rounding eta moves the gradient by about 1e-16 of this, however small the gradient is.
    let term_sizes = hessian.abs() * points.row(0).transpose().abs();
    for (j, value) in numbers(&case["values"]).into_iter().enumerate() {
        // The terms of a grouped gamma likelihood reach 1e7 times their sum.
        let relative = if case["family"] == "gamma" { 1e-9 } else { 1e-12 };
        assert_close(out.values()[j], value, relative, (engine, name, j));
        for k in 0..points.ncols() {
            let got = out.gradients()[(j, k)];
            let expected = gradients[(j, k)];
            let tolerance = 1e-12 * expected.abs() + 1e-13 * term_sizes[k];
            assert!(
                is_within(got, expected, tolerance),
                "{engine:?} {name:?} {j} {k}: {got} for {expected}"
            );
        }
    }
    let got = engine.hessians(model, &points).unwrap().matrix(0);
    let scale = hessian.diagonal().map(f64::sqrt);
    let worst = (got - &hessian).component_div(&(&scale * scale.transpose())).amax();
    assert!(worst < 1e-12, "{engine:?} {name:?}: the Hessian is off by {worst:e}");
}

#[test]
fn the_cases_that_ship() {
    assert_eq!(check_cases(cases::shipped()), 3);
}

#[test]
fn the_further_cases() {
    assert!(check_cases(cases::further()) >= 12);
}
