//! Fits against R's answers and closed forms.

use crate::{TRIAL, column, json, saved};
use serde_json::Value;
use std::io::Write;
use std::path::Path;

/// The test harness would hide `eprintln!`.
fn skip(reason: &str) {
    writeln!(std::io::stderr(), "SKIPPED: a test of the command, since {reason}").ok();
}

pub fn answers() -> Value {
    serde_json::from_str(include_str!("../../../envelope-fit/tests/data/answers.json")).unwrap()
}

pub fn assert_near(
    got: &[f64],
    expected: &[f64],
    tolerances: impl IntoIterator<Item = f64>,
    what: &str,
) {
    let mut pairs = got.iter().zip(expected).zip(tolerances);
    let is_near = pairs.all(|((got, expected), tolerance)| (got - expected).abs() <= tolerance);
    assert!(is_near && got.len() == expected.len(), "{what}: {got:?}, not {expected:?}");
}

pub fn numbers(list: &Value) -> Vec<f64> {
    serde_json::from_value(list.clone()).unwrap()
}

pub fn sds(result: &Value, multiple: f64) -> Vec<f64> {
    column(result, "sd").iter().map(|sd| multiple * sd).collect()
}

#[test]
fn modes_and_parameters_match_r_for_every_family() {
    for case in answers()["fits"].as_array().unwrap() {
        let [formula, options] = ["formula", "options"].map(|key| case[key].as_str().unwrap());
        // Where exact draws cannot plug a parameter in, the joint mode has its estimate.
        let parameters = case["parameters"].as_object().into_iter().flatten();
        let is_joint = options.contains("--method nuts");
        let more = match is_joint {
            true => parameters.clone().map(|(name, _)| format!(" --formula {name}~1")).collect(),
            false => " --method exact".to_owned(),
        };
        let result = json(TRIAL, formula, &format!("{options}{more} --prior-sd 1e6 --draws 200"));
        let logarithm = |(name, value): (&String, &Value)| {
            (format!("{name}_(Intercept)"), value.as_f64().unwrap().ln().into())
        };
        let mut modes = case["modes"].as_object().unwrap().clone();
        modes.extend(parameters.filter(|_| is_joint).map(logarithm));
        let rows = result["coefficients"].as_array().unwrap();
        let expected: Vec<_> =
            rows.iter().map(|row| modes[row["name"].as_str().unwrap()].as_f64().unwrap()).collect();
        assert_eq!(expected.len(), modes.len());
        assert_near(&column(&result, "mode"), &expected, sds(&result, 1e-5), options);
        for parameter in result["parameters"].as_array().unwrap().iter().filter(|_| !is_joint) {
            let ratio = parameter["value"].as_f64().unwrap()
                / case["parameters"][parameter["name"].as_str().unwrap()].as_f64().unwrap();
            assert!(
                (ratio - 1.0).abs() < 1e-5 && parameter["estimated"] == true,
                "{options}: {parameter}"
            );
        }
    }
}

#[test]
fn modes_match_glm_on_files_as_r_writes_them() {
    check_glm_fits(Path::new("tests/data/raw"));
    if let Some(cases) = std::env::var_os("ENVELOPE_CASES") {
        let folder = Path::new(&cases).join("../raw");
        if folder.exists() {
            check_glm_fits(&folder);
        }
    }
}

fn check_glm_fits(folder: &Path) {
    let text = std::fs::read_to_string(folder.join("fits.json")).unwrap();
    for (file, case) in serde_json::from_str::<Value>(&text).unwrap().as_object().unwrap() {
        let [formula, family, link] =
            ["formula", "family", "link"].map(|key| case[key].as_str().unwrap());
        let options = format!("--family {family} --link {link} --prior-sd 1e6 --draws 100");
        let result = json(folder.join(file).to_str().unwrap(), formula, &options);
        let names: Value = result["coefficients"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["name"].clone())
            .collect();
        assert_eq!((&names, &result["rows_used"]), (&case["names"], &case["rows_used"]));
        let tolerances = numbers(&case["standard_errors"]).into_iter().map(|error| 1e-7 * error);
        assert_near(&column(&result, "mode"), &numbers(&case["estimates"]), tolerances, file);
    }
}

/// Under flat priors the coefficients are Student's t, and the dispersion is a scaled inverse chi-squared.
#[test]
fn a_gaussian_model_draws_its_dispersion_unless_that_is_given() {
    let fit = &answers()["least_squares"];
    let errors = numbers(&fit["errors"]);
    let [variance, freedom] = ["variance", "freedom"].map(|key| fit[key].as_f64().unwrap());
    let inflation = freedom / (freedom - 2.0);
    let drawn = json(TRIAL, "level ~ x + g", "--weights n --prior-sd 1e6 --draws 200000");
    let expected: Vec<_> = errors.iter().map(|error| error * inflation.sqrt()).collect();
    assert_near(&column(&drawn, "sd"), &expected, sds(&drawn, 0.007), "drawn");
    assert!(
        (drawn["dispersion"]["mean"].as_f64().unwrap() / (variance * inflation) - 1.0).abs()
            < 0.002
    );

    let given = json(
        TRIAL,
        "level ~ x + g",
        &format!("--weights n --prior-sd 1e6 --draws 200000 --param dispersion={variance}"),
    );
    assert_near(&column(&given, "sd"), &errors, sds(&given, 0.007), "given");
    assert!(given["dispersion"].is_null() && given["parameters"][0]["estimated"] == false);
}

#[test]
fn nuts_agrees_with_exact_draws() {
    for (formula, options) in [
        ("outcome ~ x + g + z", "--family binomial"),
        ("z ~ x + g", "--family gamma"),
        ("I(level - 1000) ~ x*g*h + z", "--weights hits --prior-sd 1"),
    ] {
        let exact = json(TRIAL, formula, &format!("{options} --draws 20000"));
        let nuts = json(TRIAL, formula, &format!("{options} --method nuts --warmup 300"));
        // Under a drawn dispersion, each method's mode is at its own central value of that.
        let is_drawn = !exact["dispersion"].is_null();
        let keys = [("mode", 1e-6), ("mean", 0.07), ("sd", 0.07), ("q025", 0.2), ("q975", 0.2)];
        for (key, tolerance) in keys.into_iter().skip(is_drawn.into()) {
            assert_near(&column(&nuts, key), &column(&exact, key), sds(&exact, tolerance), key);
        }
        assert_eq!(
            (&nuts["warnings"], &nuts["nuts"]["divergences"]),
            (&exact["warnings"], &0.into())
        );
        for key in ["q025", "q50", "q975"].into_iter().filter(|_| is_drawn) {
            let [drawn, expected] =
                [&nuts, &exact].map(|result| result["dispersion"][key].as_f64().unwrap());
            assert_near(&[drawn], &[expected], [0.04 * expected], key);
        }
    }
    let short = json(TRIAL, "level ~ x", "--method nuts --draws 60 --warmup 50");
    assert!(short["warnings"].to_string().contains("effective sample size"));
}

#[test]
fn the_default_prior_is_weak_and_free_of_units() {
    for (response, options) in [
        ("outcome", "--family binomial"),
        ("level", ""),
        ("time", "--family gamma --link log"),
        ("z", "--family gamma"),
    ] {
        let fit = |terms: &str, more: &str| {
            json(TRIAL, &format!("{response} ~ {terms}"), &format!("{options} {more}"))
        };
        for terms in ["x + g", "g + x - 1"] {
            let flat = fit(terms, "--prior-sd 1e7");
            assert_near(
                &column(&fit(terms, ""), "mode"),
                &column(&flat, "mode"),
                sds(&flat, 0.15),
                response,
            );
        }
        let plain = fit("x + g", "");
        let moved = fit("I(1e9 + 1000*x) + g", "");
        let [plain, moved] = [&plain, &moved].map(|result| column(result, "mode"));
        let restored = [moved[0] + 1e9 * moved[1], 1000.0 * moved[1], moved[2], moved[3]];
        assert_near(&restored, &plain, [1e-6; 4], response);
    }
}

#[test]
fn the_default_prior_spares_products_of_columns_far_from_zero() {
    for (formula, options) in [
        ("I(level + 2*x^2) ~ I(x + 2000) + I((x + 2000)^2)", ""),
        ("cbind(hits, n - hits) ~ I(x + 2000) * g", "--family binomial"),
        ("count ~ I(x + 2000) + g - 1", "--family quasipoisson"),
    ] {
        let [default, flat] =
            ["", "--prior-sd 1e9"].map(|prior| json(TRIAL, formula, &format!("{options} {prior}")));
        assert_near(&column(&default, "mode"), &column(&flat, "mode"), sds(&flat, 0.1), formula);
        assert_near(&column(&default, "sd"), &column(&flat, "sd"), sds(&flat, 0.1), formula);
        assert_eq!(default["warnings"].to_string(), "[]");
    }
}

#[test]
fn a_prior_that_matters_is_pointed_out() {
    for (formula, options, key, words) in [
        ("x > 0 ~ I(x + 0)", "--family binomial", "warnings", "strong say in"),
        ("I(1e9*level) ~ x", "--prior-sd 1e6", "warnings", "the prior moves"),
        ("I(2*x) ~ x", "", "warnings", "fits the data exactly"),
        ("time ~ x*g*h", "--family gamma --link log --method exact", "warnings", "so few rows"),
    ] {
        let result = json(TRIAL, formula, &format!("{options} --draws 2e2"));
        assert!(result[key].to_string().contains(words), "{formula}: {}", result[key]);
    }
}

#[test]
fn a_column_that_others_span_changes_no_fitted_value() {
    for (full, reduced) in [("g:h", "g*h"), ("x + z + I(x + z)", "x + z"), ("g + I(g == 'b')", "g")]
    {
        let [full, reduced] =
            [full, reduced].map(|terms| json(TRIAL, &format!("level ~ {terms}"), ""));
        assert!(full["warnings"].to_string().contains("cannot tell"));
        let [full, reduced] =
            [full, reduced].map(|result| result["dispersion"]["q50"].as_f64().unwrap());
        assert_near(&[full], &[reduced], [0.02 * reduced], "dispersion");
    }
}

#[test]
fn tiny_residuals_keep_their_dispersion() {
    let [plain, steep] = ["level ~ x", "I(level + 1e8*x) ~ x"]
        .map(|formula| json(TRIAL, formula, "")["dispersion"]["q50"].as_f64().unwrap());
    assert_near(&[steep], &[plain], [0.02 * plain], "median");
}

#[test]
fn options_may_compute_their_columns() {
    let modes = |options| column(&json(TRIAL, "time ~ x", options), "mode");
    let plain = modes("--family weibull --obs event=seen --weights n");
    assert_eq!(modes("--family weibull --obs event=hidden==0 --weights 2*n/2"), plain);
}

/// No maximum-likelihood fit exists. The reference is quadrature under the prior that is reported.
#[test]
fn separated_data_get_the_posterior_of_the_reported_prior() {
    let (_folder, file) = saved("y,x\n0,11\n0,12\n1,13\n1,16\n");
    let result = json(&file, "y ~ x", "--family binomial --draws 40000");
    let means = numbers(&result["prior"]["means"]);
    let spreads = numbers(&result["prior"]["sds"]);
    assert_near(&spreads, &[10.0, 2.5 / 3.5_f64.sqrt()], [1e-12; 2], "prior");
    let mut mass = 0.0;
    let mut sums = [0.0; 2];
    for z in
        (-300..=300).flat_map(|i| (-300..=300).map(move |j| [i, j].map(|k| f64::from(k) / 50.0)))
    {
        let [centre, slope] = [0, 1].map(|k| means[k] + spreads[k] * z[k]);
        let rows = [(-1.0, 11.0), (-1.0, 12.0), (1.0, 13.0), (1.0, 16.0)];
        let chance =
            |(sign, x): (f64, f64)| 1.0 / (1.0 + (-sign * (centre + slope * (x - 13.0))).exp());
        let density =
            (-0.5 * (z[0] * z[0] + z[1] * z[1])).exp() * rows.map(chance).iter().product::<f64>();
        mass += density;
        sums = [sums[0] + density * (centre - 13.0 * slope), sums[1] + density * slope];
    }
    assert_near(&column(&result, "mean"), &sums.map(|sum| sum / mass), sds(&result, 0.02), "means");
}

#[test]
fn a_parameter_at_its_limit_gets_a_warning() {
    let (_folder, file) = saved("y\n4\n5\n5\n6\n5\n");
    let result = json(&file, "y ~ 1", "--family negative_binomial --prior-sd 1e6 --method exact");
    assert!(result["warnings"].to_string().contains("do not bound theta"), "{result}");
    assert_near(&column(&result, "mode"), &[5.0_f64.ln()], [1e-8], "the Poisson limit");
}

#[test]
fn a_device_gives_the_cpus_posterior() {
    if !envelope_rt::has_opencl() {
        assert!(std::env::var_os("ENVELOPE_REQUIRE_OPENCL").is_none());
        return skip("there is no OpenCL device");
    }
    let [cpu, device] = ["cpu", "opencl"]
        .map(|device| json(TRIAL, "count ~ x", &format!("--family poisson --device {device}")));
    assert_eq!(
        [&cpu, &device].map(|result| &result["exact"]["report"]["backend"]),
        ["cpu", "opencl"]
    );
    assert_near(&column(&device, "mean"), &column(&cpu, "mean"), sds(&cpu, 0.1), "means");
}
