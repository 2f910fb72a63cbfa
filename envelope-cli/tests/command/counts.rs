//! Overdispersion, and the quasi families.

use crate::answers::{answers, assert_near, numbers, sds};
use crate::{TRIAL, column, fit, json, printed, saved};

#[test]
fn quasi_families_match_rs_summary() {
    for case in answers()["quasi"].as_array().unwrap() {
        let [formula, options] = ["formula", "options"].map(|key| case[key].as_str().unwrap());
        let result = json(TRIAL, formula, &format!("{options} --prior-sd 1e6 --draws 10000"));
        let dispersion = case["dispersion"].as_f64().unwrap();
        let got = [&result["pearson"]["dispersion"], &result["parameters"][0]["value"]];
        let got = got.map(|value| value.as_f64().unwrap());
        assert_near(&got, &[dispersion; 2], [1e-5 * dispersion; 2], formula);
        assert_eq!(result["pearson"]["degrees_of_freedom"], case["freedom"]);
        assert_near(
            &column(&result, "mode"),
            &numbers(&case["modes"]),
            sds(&result, 1e-5),
            formula,
        );
        assert_near(&column(&result, "sd"), &numbers(&case["errors"]), sds(&result, 0.05), formula);
        assert_eq!(result["warnings"].to_string(), "[]");
    }
    let text = printed(&mut fit(TRIAL, "count ~ x", "--family quasipoisson"));
    for words in ["quasipoisson (log)", "Pearson's estimate on 78 degrees", "cannot compare models"]
    {
        assert!(text.contains(words), "{words}: {text}");
    }
}

fn is_warned(text: &str, formula: &str, options: &str) -> bool {
    let result = json(&saved(text).1, formula, &format!("{options} --draws 1"));
    result["warnings"].to_string().contains("overdispersed")
}

#[test]
fn overdispersed_counts_get_a_warning() {
    let trial = std::fs::read_to_string(TRIAL).unwrap();
    // A level without events has means of 0, which must not hide the others' misfit.
    let empty_level = "y,g\n0,a\n0,a\n0,a\n1,b\n30,b\n4,b\n19,b\n";
    for (text, formula, options) in [
        (&trial[..], "count ~ x + g + offset(log(n))", "--family poisson"),
        (&trial, "count ~ x", "--family poisson --method exact --prior-sd 5"),
        (&trial, "cbind(hits, n - hits) ~ h", "--family binomial --link probit"),
        (&trial, "I(hits/n) ~ h", "--family binomial --weights n"),
        (&trial, "cbind(n*seen, n*hidden) ~ x", "--family binomial"),
        (empty_level, "y ~ g", "--family poisson"),
    ] {
        assert!(is_warned(text, formula, options), "{formula}");
    }
    let case = &answers()["quasi"][0];
    let result = json(TRIAL, case["formula"].as_str().unwrap(), "--family poisson --prior-sd 0.1");
    let [got, expected] = [&result["pearson"], case].map(|own| own["dispersion"].as_f64().unwrap());
    assert_near(&[got], &[expected], [1e-5 * expected], "dispersion");
}

#[test]
fn counts_that_follow_their_family_get_none() {
    let mut random = fastrand::Rng::with_seed(1);
    for (rows, level) in [(8, 5.0), (30, 0.3), (300, 0.02), (100, 40.0)].repeat(8) {
        let row = |_| {
            let x = 4.0 * random.f64() - 2.0;
            // Counting a Poisson process's events gives a Poisson number.
            let mut time = 0.0;
            let times = std::iter::repeat_with(|| {
                time -= random.f64().ln();
                time
            });
            let count = times.take_while(|&time| time < level * x.exp()).count();
            let chance = 1.0 / (1.0 + 10.0 / level * (-x).exp());
            let hits = (0..6).filter(|_| random.f64() < chance).count();
            format!("{count},{hits},{x}\n")
        };
        let text = format!("y,hits,x\n{}", String::from_iter((0..rows).map(row)));
        assert!(!is_warned(&text, "y ~ x", "--family poisson"), "{text}");
        assert!(!is_warned(&text, "cbind(hits, 6 - hits) ~ x", "--family binomial"), "{text}");
    }
    // These weights count like rows: 1,000 times the Poisson chances for a mean of 1, and single outcomes.
    let table = "y,n\n0,368\n1,368\n2,184\n3,61\n4,15\n5,3\n6,1\n";
    assert!(!is_warned(table, "y ~ 1", "--family poisson --weights n"));
    assert!(!is_warned(table, "y > 1 ~ 1", "--family binomial --weights n"));
}

#[test]
fn a_dispersion_without_an_estimate_is_refused() {
    for (text, family, code, words) in [
        ("y,x\n1,1\n4,2\n", "quasipoisson", 4, "a coefficient for each row"),
        ("y,x\n1,1\n2,2\n4,3\n8,4\n", "quasipoisson", 4, "fits the data exactly"),
        ("y,x\n0,1\n0,2\n0,3\n", "quasipoisson", 4, "fits the data exactly"),
        ("y,x\n0,1\n0,2\n1,3\n1,4\n", "quasibinomial", 4, "fits the data exactly"),
        ("y,x\n1,1\n-2,2\n4,3\n", "quasipoisson", 3, "line 3, column 1"),
    ] {
        let output = fit(&saved(text).1, "y ~ x", &format!("--family {family}")).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(code) && message.contains(words), "{text}{message}");
    }
}
