//! Parameters that are sampled, further formulas, and responses with levels.

use super::{column, fit, json, printed, saved};
use serde_json::Value;
use std::fmt::Write;

fn names(result: &Value) -> Vec<&str> {
    result["coefficients"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["name"].as_str().unwrap())
        .collect()
}

/// Lifetimes of which most are censored, so that their shape is poorly known.
fn lifetimes() -> (tempfile::TempDir, String) {
    let mut text = "hours,event,kind\n".to_owned();
    for row in 0..40 {
        let hours = if row < 6 { 100.0 + 150.0 * f64::from(row) } else { 1000.0 };
        writeln!(text, "{hours},{},{}", u8::from(row < 6), ["a", "b"][row as usize % 2]).unwrap();
    }
    saved(&text)
}

#[test]
fn a_left_out_parameter_is_sampled_and_widens_the_intervals() {
    let (folder, file) = lifetimes();
    let sampled = json(&file, "hours ~ 1", "--family weibull");
    let plugged = json(&file, "hours ~ 1", "--family weibull --method exact");
    assert!(column(&sampled, "sd")[0] > 1.5 * column(&plugged, "sd")[0]);
    assert!(plugged["warnings"][0].as_str().unwrap().contains("far too narrow"));
    assert_eq!(plugged["parameters"][0]["sampled"], false);

    // Every key of the plain fit keeps its type, and the coefficients stay those of the formula.
    assert_eq!(names(&sampled), ["(Intercept)"]);
    assert!(
        sampled["exact"]["log_evidence"].is_f64()
            && sampled["prior"]["sds"].as_array().unwrap().len() == 1
    );
    let shape = &sampled["parameters"][0];
    assert!(
        shape["name"] == "shape" && shape["estimated"] == true && shape["value"] == shape["q50"]
    );
    assert_eq!(shape["prior"], "log(shape) ~ N(0, 5)");
    let estimate = plugged["parameters"][0]["value"].as_f64().unwrap();
    assert!(
        shape["q025"].as_f64().unwrap() < estimate && estimate < shape["q975"].as_f64().unwrap()
    );

    let draws = folder.path().join("draws.csv");
    let table = printed(fit(&file, "hours ~ 1", "--family weibull --out").arg(&draws));
    assert!(table.contains("\nshape  ") && table.contains("under log(shape) ~ N(0, 5)"), "{table}");
    assert!(
        std::fs::read_to_string(draws)
            .unwrap()
            .lines()
            .next()
            .unwrap()
            .ends_with("\"(Intercept)\",\"shape\"")
    );
}

#[test]
fn a_further_formula_gives_a_parameter_coefficients_whatever_their_centring() {
    // Each group's variance is 1 and 16, and the column is far from 0.
    let rows = (0..400).map(|row| format!("{},{}\n", [-1, 1, -4, 4][row % 4], 2000 + row % 4 / 2));
    let (_folder, file) = saved(&format!("y,year\n{}", rows.collect::<String>()));
    for method in ["auto", "nuts"] {
        let result = json(&file, "y ~ 1", &format!("--formula dispersion~year --method {method}"));
        assert_eq!(names(&result), ["(Intercept)", "dispersion_(Intercept)", "dispersion_year"]);
        let [_, intercept, slope] = column(&result, "mode")[..] else { panic!() };
        assert!(
            (intercept + 2000.0 * slope).abs() < 0.02 && (slope - 16.0_f64.ln()).abs() < 0.02,
            "{result}"
        );
        assert!((column(&result, "sd")[2] / 0.02_f64.sqrt() - 1.0).abs() < 0.1, "{result}");
    }
}

/// In a saturated model, the modes are the logits of the counts' shares.
#[test]
fn cuts_and_levels_have_their_names_and_their_raw_values() {
    let counts = [("low", [300, 100]), ("mid", [200, 200]), ("high", [100, 300])];
    let rows = counts
        .iter()
        .flat_map(|(level, own)| [0, 1].map(|k| format!("{level},{},{}\n", 10 + k, own[k])));
    let (_folder, file) = saved(&format!("y,x,n\n{}unseen,10,0\n", rows.collect::<String>()));
    let assert_modes = |result: &Value, expected: &[f64]| {
        let is_near =
            |(got, expected): (&f64, &f64)| (got - expected).abs() < 0.01 * (1.0 + expected.abs());
        assert!(column(result, "mode").iter().zip(expected).all(is_near), "{result}");
    };
    let slope = 5.0_f64.ln();
    let formula = "ordered(y, levels = c('low', 'mid', 'high', 'unseen')) ~ x";
    let ordinal = json(&file, formula, "--family ordinal --weights n");
    assert_eq!(names(&ordinal), ["x", "low|mid", "mid|high"]);
    assert_modes(&ordinal, &[slope, 10.0 * slope, 11.0 * slope]);
    assert_eq!(ordinal["warnings"], serde_json::json!([]));
    let alphabetical = json(&file, "y ~ x", "--family ordinal --weights n");
    assert!(alphabetical["warnings"][0].as_str().unwrap().contains("alphabetical order"));

    let categorical = json(&file, "y ~ x", "--family categorical --weights n");
    assert_eq!(names(&categorical), ["low_(Intercept)", "low_x", "mid_(Intercept)", "mid_x"]);
    let third = 3.0_f64.ln();
    assert_modes(&categorical, &[21.0 * third, -2.0 * third, 2.0_f64.ln() + 10.0 * third, -third]);
}

#[test]
fn a_level_cannot_become_a_spreadsheets_formula() {
    let (folder, file) = saved("y\n!\n=1+1\n!\n=1+1\n");
    let draws = folder.path().join("draws.csv");
    printed(fit(&file, "y ~ 1", "--family categorical --out").arg(&draws));
    assert!(std::fs::read_to_string(draws).unwrap().contains(",\"`=1+1_(Intercept)`\""));
}

#[test]
fn each_mistake_is_named() {
    let (_folder, file) = lifetimes();
    for (formula, options, code, words) in [
        ("hours ~ 1", "--family weibull --formula scale~1", 2, "no such parameter"),
        ("hours ~ 1", "--family weibull --formula shape~1 --param shape=2", 2, "both fixed"),
        (
            "hours ~ 1",
            "--family weibull --formula shape~1 --formula shape~kind",
            2,
            "second for its parameter",
        ),
        ("hours ~ 1", "--family weibull --formula log(shape)~1", 2, "just a parameter's name"),
        ("hours ~ 1", "--family weibull --formula shape~offset(event)", 2, "offset()"),
        ("hours ~ 1", "--family weibull --formula shape~kin", 3, "in the formula of shape"),
        (
            "hours ~ 1",
            "--family weibull --formula shape~kind --method exact",
            4,
            "several predictors",
        ),
        ("I(0 * hours) ~ kind", "--family ordinal", 3, "only one level"),
        (
            "factor(kind, levels = c('a', 'c')) ~ 1",
            "--family ordinal",
            3,
            "\"b\" is not among the levels",
        ),
    ] {
        let output = fit(&file, formula, options).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(code) && message.contains(words),
            "{options}: {message}"
        );
    }
}
