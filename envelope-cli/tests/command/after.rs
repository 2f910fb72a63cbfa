//! Ratios, contrasts, predictions, checks and comparisons.

use super::{TRIAL, column, envelope, fit, json, printed, saved};
use serde_json::Value;
use std::process::Command;

const VISITS: &str = "../docs/visits.csv";

fn refusal(command: &mut Command, code: i32) -> String {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(code), "{command:?}: {message}");
    message
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// Two wards with 200 and 800 events in 4 years, so that their rates have gamma posteriors.
fn wards() -> (tempfile::TempDir, String) {
    saved("events,years,ward\n48,1,a\n152,3,a\n390,2,b\n410,2,b\n")
}

#[test]
fn ratios_and_contrasts_match_the_gamma_posteriors() {
    let (_folder, file) = wards();
    let options = "--family poisson --prior-sd 100 --draws 40000 --ratios \
        --contrast exp((Intercept)+wardb) --contrast wardb-log(4)";
    let result = json(&file, "events ~ ward + offset(log(years))", options);
    assert_eq!(result["ratios"]["kind"], "rate ratio");
    let ratio = &result["ratios"]["coefficients"][0];
    assert!((number(&ratio["mean"]) - 800.0 / 199.0).abs() < 0.01, "{ratio}");
    assert!(ratio["name"] == "wardb" && ratio["chance_above_one"] == 1.0);
    let [rate, excess] = [0, 1].map(|index| &result["contrasts"][index]);
    assert!((number(&rate["mean"]) - 200.0).abs() < 0.2, "{rate}");
    assert!((number(&rate["sd"]) - 800.0_f64.sqrt() / 4.0).abs() < 0.1, "{rate}");
    assert!((number(&excess["chance_positive"]) - 0.506).abs() < 0.01, "{excess}");

    let unknown = refusal(&mut fit(&file, "events ~ ward", "--contrast wardc"), 2);
    assert!(unknown.contains("wardc") && unknown.contains("wardb"), "{unknown}");
    assert!(refusal(&mut fit(&file, "events ~ ward", "--ratios"), 2).contains("identity"));
}

#[test]
fn predictions_keep_each_row_in_its_place_however_the_file_is_saved() {
    let (folder, file) = wards();
    let formula = "events ~ ward + offset(log(years))";
    let predict = |text: &str, more: &str| {
        let (_folder, new) = saved(text);
        json(&file, formula, &format!("--family poisson --predict {new} {more}"))["predictions"]
            .take()
    };
    let out = folder.path().join("out.csv");
    let clean =
        predict("ward,years\nb,0.5\nNA,1\na,2\n", &format!("--predict-out {}", out.display()));
    assert!(clean[1]["mean"].is_null() && clean[1]["line"] == 3);
    for (row, sd) in [(0, 800.0_f64.sqrt() / 8.0), (2, 200.0_f64.sqrt() / 2.0)] {
        assert!((number(&clean[row]["mean"]) - 100.0).abs() < 0.5, "{clean}");
        assert!((number(&clean[row]["sd"]) / sd - 1.0).abs() < 0.05, "{clean}");
        let width = number(&clean[row]["upper"]) - number(&clean[row]["lower"]);
        assert!((width - 3.92 * (100.0 + sd * sd).sqrt()).abs() < 3.0, "{clean}");
    }
    let written = std::fs::read_to_string(out).unwrap();
    assert_eq!(written.lines().count(), 4);
    assert!(written.lines().nth(3).unwrap().starts_with(&format!("4,{},", clean[2]["mean"])));
    for text in [
        "\u{feff}years;ward;note\r\n0,5;b;x\r\n1;;y\r\n2;a;z\r\n",
        "ward  years\nb     0.5\nNA    1\na     2\n",
    ] {
        assert_eq!(predict(text, ""), clean, "{text}");
    }
    for (text, cause) in [("ward,years\nc,1\n", "\"c\""), ("ward\na\n", "years")] {
        let (_folder, new) = saved(text);
        let message = refusal(fit(&file, formula, "--family poisson --predict").arg(new), 3);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_rate_with_its_exposure_is_the_model_of_its_count() {
    let (_folder, file) = saved("rate,years,events,x\n0.5,6,3,0\n1.25,4,5,1\n2.5,2,5,2\n0,0,0,3\n");
    let options = "--family poisson() --prior-sd 10 --loo --subset years>0";
    let of_rates = json(&file, "rate ~ x", &format!("{options} --weights years"));
    let of_counts = json(&file, "events ~ x + offset(log(years))", options);
    assert!(of_rates["warnings"].to_string().contains("taken for a rate"));
    for (one, other) in column(&of_rates, "mode").iter().zip(column(&of_counts, "mode")) {
        assert!((one - other).abs() < 1e-7);
    }
    assert!((number(&of_rates["log_evidence"]) - number(&of_counts["log_evidence"])).abs() < 0.05);
    let mut whole = fit(&file, "events ~ x + offset(log(years))", "--family poisson");
    assert!(refusal(&mut whole, 3).contains("--subset 'years > 0'"));
}

#[test]
fn a_family_may_be_written_as_in_r() {
    let mut command = fit(TRIAL, "outcome ~ x", "--json --family");
    let result: Value =
        serde_json::from_str(&printed(command.arg("binomial(link = \"probit\")"))).unwrap();
    assert!(result["family"] == "binomial" && result["link"] == "probit");
    let mut both = fit(TRIAL, "outcome ~ x", "--family binomial(probit) --link logit");
    assert!(refusal(&mut both, 2).contains("different links"));
}

#[test]
fn a_check_finds_the_wrong_family_and_passes_the_right_one() {
    let folder = tempfile::tempdir().unwrap();
    let plot = folder.path().join("check.svg");
    let least_chance = |family: &str| {
        let options = format!("--family {family} --subset years>0 --check {}", plot.display());
        let check =
            json(VISITS, "visits ~ care + poly(age, 2) + offset(log(years))", &options)["check"]
                .take();
        assert_eq!(check["residuals"].as_array().unwrap().len(), 398);
        let chances = check["statistics"].as_array().unwrap().iter();
        chances
            .map(|own| number(&own["chance_above"]))
            .fold(1.0, |least, p| p.min(1.0 - p).min(least))
    };
    assert!(least_chance("poisson") < 0.005 && least_chance("negative_binomial") > 0.05);
    let svg = std::fs::read_to_string(&plot).unwrap();
    assert!(roxmltree::Document::parse(&svg).is_ok() && svg.contains("Quantile residuals"));
    let mut quasi = fit(VISITS, "visits ~ care", "--family quasipoisson --check");
    assert!(refusal(quasi.arg(&plot), 2).contains("quasi"));
}

#[test]
fn an_outlier_is_named_by_its_line() {
    let (_folder, file) = saved("y,x\n1,1\n2,2\nNA,2\n1,3\n2,4\n1,5\n60,30\n2,6\n");
    let result = json(&file, "y ~ x", "--family poisson --loo");
    assert_eq!(result["loo"]["unreliable_lines"][0], 8);
    assert!(result["warnings"].to_string().contains("Pareto k is above 0.7 on line 8"));
}

#[test]
fn only_fits_of_the_same_rows_are_compared() {
    let save = |formula: &str, options: &str| saved(&json(VISITS, formula, options).to_string());
    let (_kept, small) = save("visits ~ 1", "--family poisson --loo --subset age>20");
    let (_kept, large) = save("visits ~ age", "--family poisson --loo --subset age>20");
    let ranked: Value =
        serde_json::from_str(&printed(&mut envelope(&["compare", &small, &large, "--json"])))
            .unwrap();
    let [best, other] = [0, 1].map(|place| &ranked["models"][place]);
    let difference = number(&other["elpd"]) - number(&best["elpd"]);
    assert!(best["file"] == large && (number(&other["elpd_diff"]) - difference).abs() < 1e-8);

    for (formula, options, cause) in [
        ("visits ~ 1", "--family poisson --loo", "different rows"),
        ("log1p(visits) ~ 1", "--loo --subset age>20", "different rows"),
        ("visits ~ 1", "--family poisson --subset age>20", "--loo"),
    ] {
        let (_kept, other) = save(formula, options);
        assert!(refusal(&mut envelope(&["compare", &small, &other]), 3).contains(cause));
    }
    assert!(refusal(&mut envelope(&["compare", &small, VISITS]), 3).contains("is not what"));
}

#[test]
fn a_table_of_frequencies_is_cross_validated_like_its_repeated_rows() {
    let rows = ["low,1,0,0", "mid,0,1,0", "top,2,1,0", "low,0,0,1", "mid,2,1,1", "top,3,0,1"];
    let counts = [30, 22, 9, 12, 25, 41];
    let lines = || rows.iter().zip(counts);
    let table = String::from_iter(lines().map(|(row, count)| format!("{row},{count}\n")));
    let long = String::from_iter(lines().map(|(row, count)| format!("{row}\n").repeat(count)));
    let (_kept, table) = saved(&format!("level,k,ill,x,w\n{table}"));
    let (_kept, long) = saved(&format!("level,k,ill,x\n{long}"));
    for (response, family) in [
        ("level", "ordinal"),
        ("k", "poisson"),
        ("ill", "binomial"),
        ("cbind(k, 3 - k)", "binomial"),
    ] {
        let compared = |file: &str, more: &str| -> Value {
            let options = format!("--family {family} --loo --draws 20000 {more}");
            let [(_one, small), (_other, large)] = ["1", "x"].map(|terms| {
                saved(&json(file, &format!("{response} ~ {terms}"), &options).to_string())
            });
            serde_json::from_str(&printed(&mut envelope(&["compare", &small, &large, "--json"])))
                .unwrap()
        };
        let [short, long] = [compared(&table, "--weights w"), compared(&long, "")];
        for key in ["elpd", "se", "p_loo", "elpd_diff", "se_diff"] {
            let [found, expected] = [&short, &long].map(|own| number(&own["models"][1][key]));
            assert!((found - expected).abs() < 0.2, "{response} {key}: {found} {expected}");
        }
    }
    let options = "--family beta_binomial --weights w";
    assert!(
        refusal(&mut fit(&table, "cbind(k, 3 - k) ~ x", options), 2).contains("repeat the rows")
    );

    let save = |formula, family| {
        saved(&json(&long, formula, &format!("--loo --family {family}")).to_string())
    };
    let (_kept, ordinal) = save("ordered(level, levels = c('top', 'mid', 'low')) ~ x", "ordinal");
    let (_kept, categorical) = save("level ~ x", "categorical");
    assert!(printed(&mut envelope(&["compare", &ordinal, &categorical])).contains("predicts best"));
}

#[test]
fn data_without_any_event_get_a_warning() {
    let (_kept, file) = saved("time,died\n3,0\n5,0\n");
    let result = json(&file, "Surv(time, died) ~ 1", "--family weibull --param shape=1");
    assert!(result["warnings"].to_string().contains("every row is censored"), "{result}");
}

/// Each command of the page must print the words that the page shows after it, and about its numbers.
#[cfg(unix)]
#[test]
fn the_worked_analysis_runs() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(VISITS, folder.path().join("visits.csv")).unwrap();
    let page = std::fs::read_to_string("../docs/analysis.md").unwrap();
    let blocks = Vec::from_iter(page.split("```").skip(1).step_by(2));
    assert_eq!(blocks.len(), 6);
    for [commands, shown] in blocks.as_chunks().0 {
        let script = format!("envelope() {{ \"$0\" \"$@\"; }}; {}", &commands["sh\n".len()..]);
        let mut shell = Command::new("sh");
        shell.args(["-ec", &script, env!("CARGO_BIN_EXE_envelope")]).env("ENVELOPE_CACHE", "");
        let output = printed(shell.current_dir(&folder));
        let agree = |(shown, got): (&str, &str)| match (shown.parse::<f64>(), got.parse::<f64>()) {
            // Another instruction set gives other draws, and an interval of counts moves by 1.
            (Ok(shown), Ok(got)) => {
                (shown - got).abs()
                    <= 0.03 + 0.1 * shown.abs() + f64::from(shown.fract() == 0.0 && shown > 1.0)
            }
            _ => shown == got,
        };
        for line in shown.lines().skip(1) {
            let words = || line.split_whitespace();
            let is_it = |got: &str| {
                got.split_whitespace().count() == words().count()
                    && words().zip(got.split_whitespace()).all(agree)
            };
            assert!(output.lines().any(is_it), "{line}\nis not in\n{output}");
        }
    }
}
