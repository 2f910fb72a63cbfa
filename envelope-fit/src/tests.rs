//! Formulas on new rows, and cross-validation, against R.

use crate::{Contrast, Design, Error, Regression, Remark, Sheet, SheetReader, Specification};
use envelope_rt::families::TABLE;
use envelope_rt::nalgebra::DMatrix;
use envelope_rt::nmath::qnorm5;
use envelope_rt::{Engine, Ranking, Sample};
use serde_json::Value;

const TRIAL: &str = include_str!("../tests/data/trial.csv");

fn answers() -> Value {
    serde_json::from_str(include_str!("../tests/data/after.json")).unwrap()
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

fn sheet(text: &str) -> Sheet {
    SheetReader::new().read("f.csv", text.as_bytes()).unwrap()
}

/// A given prior leaves the columns uncentred, so that a test can write down its own draws.
fn design(text: &str, specification: Specification, family: &str) -> Result<Design, Error> {
    let family = TABLE.entries().find(|entry| entry.name() == family).unwrap();
    Design::new(sheet(text), &specification.prior_sd(10.0), family, &mut Vec::new())
}

fn regression(design: Design) -> Regression {
    let family = design.family;
    let values = Vec::from_iter(family.parameters().map(|name| (name, 1.0)));
    let build = |data, prior| TABLE.model(family.name(), family.link(), &values, data, prior);
    Regression::from_design(design, build, &mut Vec::new()).unwrap()
}

fn gaussian(text: &str, formula: &str) -> Result<Regression, Error> {
    design(text, Specification::new(formula)?, "gaussian").map(regression)
}

/// The linear predictors of new rows, at the coefficients cos 1, cos 2 and so on.
fn predicted(regression: &Regression, text: &str) -> Result<Vec<Option<f64>>, Error> {
    let point = DMatrix::from_fn(1, regression.names().len(), |_, k| (k as f64 + 1.0).cos());
    let rows = regression.new_rows(sheet(text), &mut Vec::new())?;
    let predictions = regression.predict(&Engine::cpu(), &point, &rows, 1)?;
    Ok(predictions.into_iter().map(|own| Some(own?.mean?.mean)).collect())
}

#[test]
fn designs_and_their_new_rows_are_rs() {
    let answers = answers();
    for case in answers["designs"].as_array().unwrap() {
        let [formula, subset] = ["formula", "subset"].map(|key| case[key].as_str().unwrap());
        let specification = Specification::new(formula).unwrap().subset(subset).unwrap();
        let design = design(TRIAL, specification, "gaussian").unwrap();
        assert_eq!(Value::from(design.names()), case["names"]);
        assert_eq!(design.x().nrows(), case["rows"], "{formula}");
        for (column, expected) in design.x().column_iter().zip(numbers(&case["checks"])) {
            let check: f64 =
                column.iter().zip(1..).map(|(entry, row)| entry * f64::from(row).sin()).sum();
            assert!((check - expected).abs() <= 1e-11 * column.abs().sum(), "{formula}");
        }
        let found = predicted(&regression(design), answers["new"].as_str().unwrap()).unwrap();
        assert_eq!(found.len(), 3);
        for (found, expected) in found.into_iter().zip(numbers(&case["predictions"])) {
            assert!(
                (found.unwrap() - expected).abs() <= 1e-10 * (1.0 + expected.abs()),
                "{formula}"
            );
        }
    }
}

#[test]
fn a_row_is_predicted_alike_whatever_rows_are_beside_it() {
    let terms = [
        "scale(x)",
        "poly(n, 3)",
        "ns(x, 3)",
        "g",
        "factor(k)",
        "I(g == 'b')",
        "I(x - mean(x))",
        "relevel(g, 'c')",
    ];
    let lines = Vec::from_iter(TRIAL.lines());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..30 {
        let [one, other] = [(); 2].map(|()| random.choice(terms).unwrap());
        let formula =
            format!("level ~ {one} {} {other}", random.choice(["+", "*", ":", "/"]).unwrap());
        let regression = gaussian(TRIAL, &formula).unwrap();
        let row = random.usize(1..lines.len());
        let alone = predicted(&regression, &format!("{}\n{}\n", lines[0], lines[row])).unwrap();
        assert!(
            (alone[0].unwrap() - predicted(&regression, TRIAL).unwrap()[row - 1].unwrap()).abs()
                < 1e-12,
            "{formula}"
        );
    }
}

#[test]
fn new_rows_keep_their_places_and_their_columns_kinds() {
    let data = "y,x,g\n1,1,1\n2,3,2\n4,2,3+\n3,5,1\n";
    let both = gaussian(data, "y ~ x + factor(g)").unwrap();
    let one = gaussian(data, "y ~ x").unwrap();
    let at = |x: f64| Some(1.0_f64.cos() + x * 2.0_f64.cos());
    for (regression, text, expected) in [
        (&both, "g,x\n1,2\nNA,3\n,\n\n1,4\n,\n", vec![at(2.0), None, None, at(4.0)]),
        (&both, "Plan\n\nx;y;g\n2,5;;1\n", vec![at(2.5)]),
        (&both, "  x   g\n 2.5 \t\"1\" \n", vec![at(2.5)]),
        (&both, "x,g\nNA,1\n", vec![None]),
        (&one, "x\n1\n\n3\n\"\"\n\n", vec![at(1.0), None, at(3.0), None]),
        (&one, "x\n\n1\n\n3\n", vec![at(1.0), at(3.0)]),
    ] {
        let found = predicted(regression, text).unwrap();
        let are_alike = |(a, b): (&Option<f64>, &Option<f64>)| {
            a.zip(*b).map_or(a == b, |(a, b)| (a - b).abs() < 1e-12)
        };
        assert!(
            found.len() == expected.len() && found.iter().zip(&expected).all(are_alike),
            "{text}: {found:?}"
        );
    }
}

#[test]
fn mistakes_in_terms_subsets_and_new_rows_are_named() {
    let refusal = |formula: &str, subset: &str, new: &str| {
        let run = || {
            let family = if formula.starts_with("Surv") { "weibull" } else { "gaussian" };
            predicted(
                &regression(design(TRIAL, Specification::new(formula)?.subset(subset)?, family)?),
                new,
            )
        };
        run().unwrap_err().to_string()
    };
    for (formula, subset, new, expected) in [
        (
            "level ~ x + g",
            "n > 0",
            "x,g\n1,b\n1,a\n",
            "line 3, column 2 (\"g\"): g has no level \"a\"",
        ),
        ("level ~ g", "g != 'b'", "g\nb\n", "g has no level \"b\" in the rows that were fitted"),
        ("level ~ I(g == 'b')", "n > 0", "g\nB\n", "did you mean \"b\"?"),
        ("level ~ factor(k)", "n > 0", "k\n3\n", "factor(k) has no level \"3\""),
        ("level ~ x + offset(log(n))", "n > 0", "x,m\n1,2\n", "has no column \"n\""),
        ("level ~ x", "n > 0", "x\nhigh\n", "\"high\" is text, but a number is needed"),
        ("level ~ log(z)", "n > 0", "z\n-1\n", "line 2, column 1 (\"z\"): log(z) is undefined"),
        ("level ~ offset(log(seen))", "n > 0", "", "`Specification::subset(\"seen > 0\")`"),
        ("level ~ poly(seen, 2)", "n > 0", "", "needs more different values than its degree"),
        ("level ~ poly(x, 1e9)", "n > 0", "", "a whole number from 1 to 25"),
        ("level ~ poly(x, z, degree = 2)", "n > 0", "", "poly() has no such argument"),
        ("level ~ I(2 * poly(x, 2))", "n > 0", "", "poly() cannot stand here"),
        ("level ~ ns(seen, 4)", "n > 0", "", "not between the outer ones"),
        ("level ~ scale(0 * x)", "n > 0", "", "has no spread"),
        ("level ~ x", "g = 'b'", "", "in the subset, at character 3: to compare, write `==`"),
        ("level ~ x", "g == b", "", "a level goes in quotes"),
        ("level ~ x", "g == 'bb'", "", "in the subset, at character 6: no row"),
        ("level ~ x", "n", "", "expected a condition"),
        ("level ~ x", "n > 99", "", "no row of f.csv has n > 99"),
        ("level ~ x", "n %in% 1:1e9", "", "at most 100000 numbers"),
        ("Surv(time, k) ~ x", "n > 0", "", "k is 10, but Surv() takes 0 and 1"),
        ("Surv(z, time, seen) ~ x", "n > 0", "", "late entry are not supported"),
    ] {
        let message = refusal(formula, subset, new);
        assert!(message.contains(expected), "{formula}: {message}");
    }
    let mut remarks: Vec<Remark> = Vec::new();
    Design::new(
        sheet(TRIAL),
        &Specification::new("level ~ x/n").unwrap(),
        TABLE.entry("gaussian", "identity").unwrap(),
        &mut remarks,
    )
    .unwrap();
    assert!(remarks[0].to_string().contains("for a ratio write I(a/b)"));
}

#[test]
fn surv_fills_the_column_for_censoring() {
    let column = |formula: &str, family: &str, name: &str| {
        let design =
            design("t,s\n1,2\n2,1\n3,2\n", Specification::new(formula).unwrap(), family).unwrap();
        assert_eq!(design.y(), [1.0, 2.0, 3.0]);
        regression(design).centred_model().column(name).unwrap().as_slice().to_vec()
    };
    assert_eq!(column("Surv(t, s) ~ 1", "weibull", "event"), [1.0, 0.0, 1.0]);
    assert_eq!(
        column("survival::Surv(event = s == 1, time = t) ~ .", "lognormal", "event"),
        [0.0, 1.0, 0.0]
    );
    assert_eq!(column("Surv(t) ~ 1", "weibull", "event"), [1.0; 3]);
    assert_eq!(column("Surv(t, t > 1, type = 'left') ~ 1", "tobit", "censored"), [1.0, 0.0, 0.0]);
    assert!(
        gaussian(TRIAL, "Surv(time, seen) ~ x")
            .unwrap_err()
            .to_string()
            .contains("does not take such censored times")
    );
}

#[test]
fn cross_validation_agrees_with_rs_loo() {
    let answers = answers();
    let mut all = Vec::new();
    for case in answers["loo"].as_array().unwrap() {
        let [centres, spreads] = ["centres", "spreads"].map(|key| numbers(&case[key]));
        let draws =
            DMatrix::from_fn(case["count"].as_u64().unwrap() as usize, centres.len(), |draw, k| {
                let share = ((draw + 1) as f64 * [2.0_f64, 3.0, 5.0][k].sqrt()).fract();
                qnorm5(share, centres[k], spreads[k], true, false)
            });
        let points = draws.columns(0, 2).into_owned();
        let dispersions = Vec::from_iter(draws.iter().skip(points.len()).map(|log| log.exp()));
        let sample = Sample::from(&points);
        let sample = if dispersions.is_empty() { sample } else { sample.dispersions(&dispersions) };
        let design = design(
            TRIAL,
            Specification::new("count ~ x").unwrap(),
            case["family"].as_str().unwrap(),
        );
        let loo = regression(design.unwrap()).loo(&Engine::cpu(), sample).unwrap();

        let totals = ["elpd", "se", "p_loo"].map(|key| case[key].as_f64().unwrap());
        let expected =
            [&totals[..], &numbers(&case["pointwise"]), &numbers(&case["pareto_k"])].concat();
        let found = [&[loo.elpd, loo.se, loo.p_loo][..], &loo.pointwise, &loo.pareto_k].concat();
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.into_iter().zip(expected) {
            assert!((found - expected).abs() < 1e-9 * (1.0 + expected.abs()), "{found} {expected}");
        }
        all.push(loo.pointwise);
    }
    let ranked =
        Ranking::of(&Vec::from_iter(all.iter().map(Vec::as_slice)), &vec![1.0; all[0].len()])
            .unwrap();
    let [differences, errors] =
        ["elpd_diff", "se_diff"].map(|key| numbers(&answers["ranking"][key]));
    for (k, place) in ranked.iter().enumerate() {
        assert!(
            (place.elpd_diff - differences[k]).abs() < 1e-7
                && (place.se_diff - errors[k]).abs() < 1e-7
        );
    }
}

#[test]
fn a_contrast_takes_names_as_they_are_printed() {
    let names =
        ["(Intercept)", "x", "gb", "x:gb", "poly(z, 2)1", "1|2", "age20-30"].map(String::from);
    let draws = DMatrix::from_row_slice(1, 7, &[1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0]);
    let value = |text| Contrast::new(text, &names)?.draws(&draws).map(|values| values[0]);
    for (text, expected) in [
        ("x+x:gb", 10.0),
        ("(Intercept)-`x`*gb", -7.0),
        ("sqrt(poly(z, 2)1)", 4.0),
        ("age20-30/1|2", 2.0),
        ("gb > x", 1.0),
    ] {
        assert_eq!(value(text).unwrap(), expected, "{text}");
    }
    for (text, expected) in [
        ("gc", "there is no coefficient \"gc\""),
        ("expo(x)", "did you mean \"exp\"?"),
        ("log(x - gb)", "at 1 of the 1 draws"),
    ] {
        let message = value(text).unwrap_err().to_string();
        assert!(message.starts_with("in the contrast") && message.contains(expected), "{message}");
    }
}
