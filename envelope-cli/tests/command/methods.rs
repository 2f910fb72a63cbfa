//! The choice between exact draws and chains, and what each output says of it.

use crate::answers::{assert_near, sds};
use crate::{TRIAL, column, fit, json, printed, saved};
use serde_json::Value;

/// Asserts that `new` has every key of `old` that is not null, with the same type.
fn assert_has_keys(new: &Value, old: &Value, path: &str) {
    match old {
        Value::Null => {}
        Value::Object(keys) => {
            keys.iter().for_each(|(key, own)| assert_has_keys(&new[key], own, key))
        }
        _ => assert_eq!(std::mem::discriminant(new), std::mem::discriminant(old), "{path}"),
    }
}

#[test]
fn chains_agree_with_exact_draws() {
    let [exact, chains] = ["", "--method chains"].map(|method| {
        json(TRIAL, "count ~ x + g", &format!("--family poisson --draws 20000 {method}"))
    });
    assert_eq!([&exact["method"], &chains["method"]], ["exact", "chains"]);
    assert_near(&column(&chains, "mean"), &column(&exact, "mean"), sds(&exact, 0.05), "means");
    let evidence = |result: &Value| result["log_evidence"].as_f64().unwrap();
    assert_near(&[evidence(&chains)], &[evidence(&exact)], [0.05], "evidence");
    assert!(column(&chains, "rhat").iter().all(|&rhat| rhat <= 1.01));
    assert!(column(&chains, "ess_bulk").iter().all(|&size| size >= 10_000.0));
}

#[test]
fn without_a_method_every_model_gets_an_answer_with_the_same_keys() {
    let exact = json(TRIAL, "level ~ x", "--param dispersion=1");
    for (formula, options, reason) in [
        ("level ~ x", "--family student_t --param nu=4 --param sigma=1", "log_concave"),
        ("level ~ x", "--family student_t", "`nu` is free"),
        ("count ~ factor(x)", "--family poisson", "exact draws would take"),
    ] {
        let result = json(TRIAL, formula, options);
        assert_eq!(result["method"], "chains");
        assert_has_keys(&result, &exact, "");
        let why = result["method_reason"].as_str().unwrap();
        assert!(why.contains(reason), "{why}");
        let table = printed(&mut fit(TRIAL, formula, options));
        assert!(table.contains(reason) && table.contains("chains"), "{table}");
    }
}

#[test]
fn chains_that_fall_short_say_so() {
    let (_folder, file) = saved("y\n-50\n-50.1\n-49.9\n50\n50.1\n49.9\n");
    let options = "--family student_t --param nu=8 --param sigma=0.1 --prior-sd 100";
    assert!(json(&file, "y ~ 1", options)["warnings"].to_string().contains("have not converged"));
    let output = fit(&file, "y ~ 1", options).output().unwrap();
    assert!(
        String::from_utf8([output.stdout, output.stderr].concat())
            .unwrap()
            .contains("have not converged")
    );
}
