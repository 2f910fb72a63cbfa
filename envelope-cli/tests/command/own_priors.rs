//! The priors that `--prior` gives to single coefficients.

use crate::answers::assert_near;
use crate::{TRIAL, column, fit, printed, saved};
use serde_json::Value;

fn with_priors(file: &str, formula: &str, options: &str, statements: &[&str]) -> Value {
    let mut command = fit(file, formula, &format!("{options} --json --seed 1 --draws 20000"));
    command.args(statements.iter().flat_map(|statement| ["--prior", statement]));
    serde_json::from_str(&printed(&mut command)).unwrap()
}

/// The likelihood of the slope is N(1, 1), so each posterior is one integral.
#[test]
fn each_statement_gives_its_posterior() {
    let (_folder, file) = saved("y,x\n2,2\n");
    type Case = (&'static [&'static str], fn(f64) -> f64, &'static str);
    let cases: [Case; 7] = [
        (&["x ~ normal(-1, 0.5)"], |b| (-2.0 * (b + 1.0) * (b + 1.0)).exp(), "exact"),
        (&["x~laplace(0,.5)"], |b| (-2.0 * b.abs()).exp(), "exact"),
        (&[". ~ laplace(0, 0.5)"], |b| (-2.0 * b.abs()).exp(), "exact"),
        (&["x ~ uniform(0, 2.5)"], |b| f64::from((0.0..2.5).contains(&b)), "exact"),
        (&["x <= 0"], |b| f64::from(b < 0.0) * (-b * b / 8.0).exp(), "exact"),
        (&["x ~ laplace(0, 1, lower = 1)"], |b| f64::from(b > 1.0) * (-b).exp(), "exact"),
        (&["x ~ student_t(1, 0, 0.5)"], |b| 1.0 / (1.0 + 4.0 * b * b), "chains"),
    ];
    for (statements, density, method) in cases {
        let points = || (-8000..8000).map(|step| (f64::from(step) + 0.5) / 1000.0);
        let moment = |power| {
            points()
                .map(|b| density(b) * (-0.5 * (b - 1.0) * (b - 1.0)).exp() * b.powi(power))
                .sum::<f64>()
        };
        let mean = moment(1) / moment(0);
        let sd = (moment(2) / moment(0) - mean * mean).sqrt();
        let result =
            with_priors(&file, "y ~ 0 + x", "--param dispersion=4 --prior-sd 2", statements);
        assert_eq!(result["method"], method);
        let got = [column(&result, "mean")[0], column(&result, "sd")[0]];
        assert_near(&got, &[mean, sd], [0.04 * sd; 2], statements[0]);
    }
}

#[test]
fn a_prior_on_the_intercept_is_on_the_one_that_is_printed() {
    let statements = ["(Intercept) ~ normal(3, 0.001)", "x >= 0"];
    let result = with_priors(TRIAL, "count ~ x + z", "--family poisson", &statements);
    assert_near(&column(&result, "mean")[..1], &[3.0], [0.002], "intercept");
    assert!(column(&result, "q025")[1] >= 0.0);
}

#[test]
fn a_prior_on_the_intercept_that_drags_a_slope_gets_a_warning() {
    let row = |index: i32| {
        format!("{},{}\n", 0.1 * f64::from(index) + f64::from(index % 3), 1980 + index)
    };
    let (_folder, file) = saved(&format!("y,year\n{}", String::from_iter((0..40).map(row))));
    for (sd, is_warned) in [(10, true), (1000, false)] {
        let result =
            with_priors(&file, "y ~ year", "", &[&format!("(Intercept) ~ normal(0, {sd})")]);
        assert_eq!(result["warnings"].to_string().contains(r#"moves \"year\""#), is_warned, "{sd}");
    }
}

/// A penalty this strong holds every slope at 0, so the variance at the mode is that of the response.
#[test]
fn a_parameter_is_estimated_at_the_kinks_of_a_lasso() {
    let (_folder, file) = saved("y,x,z\n1,1,0\n3,2,1\n2,3,1\n6,4,0\n");
    let result =
        with_priors(&file, "y ~ x + z", "--prior-sd 1e4 --method exact", &[". ~ laplace(0, 0.01)"]);
    assert_near(
        &[result["parameters"][0]["value"].as_f64().unwrap()],
        &[3.5],
        [1e-4],
        "dispersion",
    );
}

#[test]
fn each_mistake_is_named() {
    for (statement, words) in [
        ("age ~ normal(0, 1)", "\"(Intercept)\", \"x\""),
        ("x ~ norml(0, 1)", "did you mean \"normal\"?"),
        ("x ~ normal(0)", "mean, sd"),
        ("x ~ laplace(0, -1)", "scale"),
        ("x ~ uniform(2, 1)", "lower"),
        ("x", "~"),
    ] {
        let output = fit(TRIAL, "count ~ x", "--family poisson")
            .args(["--prior", statement])
            .output()
            .unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(2) && message.contains(words),
            "{statement}: {message}"
        );
    }
}
