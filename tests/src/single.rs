//! The error of single precision, on any device. Each check prints what it measures.

use crate::cases::{self, matrix, numbers};
use crate::{announce, assert_close, assert_none, csv, etas, likelihood, responses, row_model};
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Backend, Engine, Precision, families};
use std::collections::BTreeMap;

/// The OpenCL device that single precision would take, if there is one.
pub fn engine() -> Option<Engine> {
    let builder = Engine::builder().fall_back(false).cache(None);
    builder
        .precision(Precision::Single)
        .build()
        .inspect(|engine| announce(format!("Single precision uses {engine:?}")))
        .ok()
}

/// Runs each of the checks below.
pub fn check_all(engine: &Engine) {
    check_rows(engine);
    check_cases(engine);
    check_long_sums(engine);
    check_batches(engine);
}

/// Each row of `families.csv`, relative to the size of its terms.
pub fn check_rows(engine: &Engine) {
    let mut worst = BTreeMap::new();
    let mut failures = Vec::new();
    let mut refused = 0;
    for row in csv::read("data/families.csv") {
        let model = row_model(&row, row.number("y"));
        let eta = etas(&[row.number("eta")]);
        let out = match engine.hessians(&model, &eta) {
            Ok(out) => out,
            Err(error) if error.to_string().contains("below 1e-38") => {
                refused += 1;
                continue;
            }
            Err(error) => {
                failures.push(format!("{error}: {}", row.line));
                continue;
            }
        };
        let errors =
            worst.entry(format!("{} {}", row.text("family"), row.text("link"))).or_insert([0.0; 3]);
        for ((column, got), worst) in
            [("nll", out.values()[0]), ("d1", out.gradients()[0]), ("d2", out.matrix(0)[0])]
                .into_iter()
                .zip(errors)
        {
            // The table's tolerance is 1e-13 of the terms' size. That counts only a hundredth of what a change
            // in eta does, so rounding eta to an `f32` alone can cost 6e-6 of it.
            let size = 1e13 * row.number(&format!("tol_{column}")) + 1e-28;
            let error = if row.accepts(column, got) {
                0.0
            } else {
                (got - row.number(column)).abs() / size
            };
            *worst = error.max(*worst);
            if error.is_nan() || error > 1e-5 {
                failures.push(format!("{column} is {got:e}, off by {error:.1e}: {}", row.line));
            }
        }
    }
    for (family, [value, slope, curvature]) in worst {
        println!("{family}: value {value:.1e}, slope {slope:.1e}, curvature {curvature:.1e}");
    }
    assert_none(&failures);
    assert_eq!(refused, 2, "two Weibull rows have y^shape below 1e-38");
}

/// Real data, against values computed in high precision.
pub fn check_cases(engine: &Engine) {
    for case in cases::shipped() {
        let points = matrix(&case.facts["points"]);
        let hessian = matrix(&case.facts["hessian"]);
        let out = engine.hessians(&case.model(), &points).unwrap();
        assert_eq!(
            (out.report().backend(), out.report().precision()),
            (Backend::OpenCl, Precision::Single)
        );
        assert!(out.report().to_string().contains("in single precision"));
        let values = DVector::from_vec(numbers(&case.facts["values"]));
        let scale = hessian.diagonal().map(f64::sqrt);
        let of_value = (out.values() - &values).component_div(&values).amax();
        // The first point is the mode, where the gradient's error moves it by this many standard deviations.
        let miss = (out.gradients().row(0) - matrix(&case.facts["gradients"]).row(0)).transpose();
        let of_gradient = miss.dot(&hessian.clone().lu().solve(&miss).unwrap()).sqrt();
        let of_hessian =
            (out.matrix(0) - &hessian).component_div(&(&scale * scale.transpose())).amax();
        println!(
            "{}: f {of_value:.1e}, mode {of_gradient:.1e} sd, Hessian {of_hessian:.1e}",
            case.name
        );
        assert!(of_value < 1e-6 && of_gradient < 1e-4 && of_hessian < 1e-6);
    }
}

/// A plain sum of this many equal terms would keep three digits.
pub fn check_long_sums(engine: &Engine) {
    const ROWS: usize = 60_000;
    let model =
        likelihood(families::GaussianIdentity::new(3.0).unwrap(), responses(&vec![0.1; ROWS]));
    // With many points, one work item takes all the rows.
    let count = if engine.devices()[0].is_gpu() { 1 << 20 } else { 1 };
    let out = engine.hessians(&model, &etas(&vec![7.0; count])).unwrap();
    let each = [6.9 * 6.9 / 6.0 + 0.5 * (3.0 * std::f64::consts::TAU).ln(), 6.9 / 3.0, 1.0 / 3.0];
    for (got, each) in [out.values()[0], out.gradients()[0], out.matrix(0)[0]].into_iter().zip(each)
    {
        assert_close(got, ROWS as f64 * each, 3e-7, "a long sum");
    }
}

/// Newton's method in `f32` batches, and a derivative in a parameter.
pub fn check_batches(engine: &Engine) {
    let case = cases::shipped_case("anes96-logit");
    let model = case.model();
    let mode = matrix(&case.facts["points"]).rows(0, 1).into_owned();
    let mut points = engine.batch_of_rows(&DMatrix::<f32>::zeros(3, model.coefficients())).unwrap();
    for _ in 0..9 {
        let out = engine.batch_hessians(&model, &points).unwrap();
        assert_eq!(out.report().device_points(), 3);
        let steps = out.matrices().solve(out.gradients()).unwrap().into_result().unwrap();
        points = points.add_scaled(-1.0, &steps).unwrap();
    }
    assert!((points.to_rows().unwrap().cast::<f64>().row(2) - mode).amax() < 1e-5);

    let model = likelihood(families::NegativeBinomialLog::new(2.0).unwrap(), responses(&[3.0]));
    let out = engine.parameter_derivatives(&model, &["theta"], &etas(&[2_f64.ln()])).unwrap();
    assert_close(
        out.derivatives()[0],
        2_f64.ln() + 0.25 - 13.0 / 12.0,
        1e-5,
        "the derivative in theta",
    );
}
