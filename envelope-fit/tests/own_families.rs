//! Formulas with families of the user's own, through the public API.

#[expect(dead_code, reason = "only the example's family is needed")]
#[path = "../examples/survival.rs"]
mod example;

use envelope_fit::{
    Error, ErrorKind, Regression, Remark, RemarkKind, Sheet, SheetReader, Specification,
};
use envelope_rt::nalgebra::DMatrix;
use envelope_rt::{Engine, Family, Sampler, Summary, family, shard};
use example::LogLogisticLog;
use serde_json::Value;

const TRIAL: &str = "tests/data/trial.csv";
const SHAPE: f64 = 2.5;

/// Binomial shares, under another name than `binomial`.
#[family(link = logit, log_concave)]
fn coin(y: f64, mu: f64) -> f64 {
    y * mu.ln() + (1.0 - y) * (1.0 - mu).ln()
}

#[shard]
fn cubed(eta: f64) -> f64 {
    eta * eta * eta
}

/// It has a built-in family's name, but other links.
#[family(link = [sqrt, cubed])]
fn poisson(y: f64, mu: f64) -> f64 {
    y * mu.ln() - mu
}

/// Exponential times that are known to lie between `y` and `u`.
#[family(link = log)]
fn interval(y: f64, #[obs(u > y)] u: f64, mu: f64) -> f64 {
    ((-y / mu).exp() - (-u / mu).exp()).ln()
}

fn on_trial(
    specification: &Specification,
    family: impl Family,
) -> (Result<Regression, Error>, Vec<Remark>) {
    let mut remarks = Vec::new();
    let result = Regression::new(Sheet::open(TRIAL).unwrap(), specification, family, &mut remarks);
    (result, remarks)
}

/// Reads a column without the crate's own reader.
fn trial_column(name: &str) -> Vec<f64> {
    let mut reader = csv::Reader::from_path(TRIAL).unwrap();
    let position = reader.headers().unwrap().iter().position(|other| other == name).unwrap();
    reader.records().map(|row| row.unwrap()[position].parse().unwrap()).collect()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn sd(values: &[f64]) -> f64 {
    let squares: Vec<f64> = values.iter().map(|value| (value - mean(values)).powi(2)).collect();
    mean(&squares).sqrt()
}

/// Integrates the posterior of `time ~ n` on a grid, from the textbook density and the documented
/// default prior. Returns the mean and sd of the intercept and of the slope.
fn by_quadrature() -> [[f64; 2]; 2] {
    let [times, events, covariates] = ["time", "seen", "n"].map(trial_column);
    let centre = mean(&covariates);
    let scale = sd(&Vec::from_iter(times.iter().map(|time| time.ln()))).max(1.0);
    let log_density = |intercept: f64, slope: f64| {
        let level = (intercept + slope * centre - mean(&times).ln()) / (10.0 * scale);
        let effect = slope * sd(&covariates) / (2.5 * scale);
        let mut sum = -0.5 * (level * level + effect * effect);
        for ((time, event), covariate) in times.iter().zip(&events).zip(&covariates) {
            let odds = (time / (intercept + slope * covariate).exp()).powf(SHAPE);
            let survival = 1.0 / (1.0 + odds);
            let density = SHAPE / time * odds * survival * survival;
            sum += if *event == 1.0 { density.ln() } else { survival.ln() };
        }
        sum
    };
    let mut nodes = Vec::new();
    for slope in (-25..=25).map(|step| 0.008 * f64::from(step)) {
        for level in (-25..=25).map(|step| 4.0 + 0.04 * f64::from(step)) {
            let intercept = level - slope * centre;
            nodes.push(([intercept, slope], log_density(intercept, slope)));
        }
    }
    let peak = nodes.iter().map(|node| node.1).fold(f64::MIN, f64::max);
    [0, 1].map(|k| {
        let moment = |power| -> f64 {
            nodes.iter().map(|(point, log)| point[k].powi(power) * (log - peak).exp()).sum()
        };
        let mean = moment(1) / moment(0);
        [mean, (moment(2) / moment(0) - mean * mean).sqrt()]
    })
}

#[test]
fn the_examples_family_has_the_posterior_that_quadrature_gives() {
    // The column `n` lies far from 0, so a fault in centring would move the intercept.
    let specification = Specification::new("time ~ n").unwrap().column("event", "seen");
    let regression = on_trial(&specification, LogLogisticLog::new(SHAPE).unwrap()).0.unwrap();
    let sampler = Sampler::new(20_000).seed(1);
    let posterior = sampler.run(&Engine::cpu(), regression.centred_model()).unwrap();
    let draws = regression.uncentre(posterior.draws().clone()).unwrap();
    for (column, [mean, sd]) in draws.column_iter().zip(by_quadrature()) {
        let found = Summary::of(column.as_slice()).unwrap();
        // Both bounds are about four standard errors.
        assert!((found.mean - mean).abs() < 0.03 * sd, "{found:?}, not {mean}");
        assert!((found.sd - sd).abs() < 0.02 * sd, "{found:?}, not {sd}");
    }
    assert_eq!(regression.uncentre(DMatrix::zeros(2, 1)).unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn a_binomial_family_of_ones_own_takes_text_and_matches_rs_glm() {
    let answers: Value = serde_json::from_str(include_str!("data/answers.json")).unwrap();
    let case = &answers["fits"][0];
    let specification = Specification::new(case["formula"].as_str().unwrap()).unwrap();
    let refusal = on_trial(&specification, CoinLogit).0.unwrap_err().to_string();
    assert!(refusal.contains("`Specification::binomial_response(true)`"), "{refusal}");

    let specification = specification.binomial_response(true).prior_sd(1e6);
    let regression = on_trial(&specification, CoinLogit).0.unwrap();
    assert_eq!(regression.rows_dropped(), 3);
    let mode = Engine::cpu().mode(regression.centred_model()).unwrap();
    for (name, found) in regression.names().iter().zip(mode.point()) {
        assert!((found - case["modes"][name].as_f64().unwrap()).abs() < 1e-6, "{name}");
    }
}

#[test]
fn an_unfamiliar_link_gets_no_pearson_statistic_and_a_warning_about_the_prior() {
    let specification = Specification::new("count ~ x").unwrap();
    let regression = on_trial(&specification, PoissonSqrt).0.unwrap();
    assert!(regression.pearson().is_some());
    let typical = mean(&trial_column("count")).sqrt();
    assert!((regression.prior_locations()[0] - typical).abs() < 1e-12);

    let (regression, remarks) = on_trial(&specification, PoissonCubed);
    assert!(regression.unwrap().pearson().is_none());
    assert_eq!(remarks[0].kind(), RemarkKind::Warning);
    assert!(remarks[0].to_string().contains("does not know the link cubed"));
}

#[test]
fn each_error_has_its_kind_and_names_no_option_of_the_command() {
    let plain = || Specification::new("time ~ x").unwrap();
    let sound = || plain().column("event", "seen");
    for (specification, kind, words) in [
        (plain(), ErrorKind::Data, "reads the column \"event\", unless you name another"),
        (
            plain().column("event", "absent"),
            ErrorKind::Data,
            "for `Specification::column(\"event\", ..)`",
        ),
        (plain().column("event", "n"), ErrorKind::Data, "other codes can be compared"),
        (plain().column("event", "n"), ErrorKind::Data, "line 2, column 7 (\"n\"): event is"),
        (sound().column("evnet", "seen"), ErrorKind::Usage, "did you mean \"event\"?"),
        (sound().weights("absent"), ErrorKind::Data, "for `Specification::weights`"),
        (sound().prior_sd(-1.0), ErrorKind::Usage, "must be from 1e-100 to 1e100"),
        (sound().prior_sd(f64::NAN), ErrorKind::Usage, "is NaN"),
        (sound().quasi(true), ErrorKind::Usage, "has no quasi-likelihood"),
    ] {
        let error = on_trial(&specification, LogLogisticLog::new(SHAPE).unwrap()).0.unwrap_err();
        let message = error.to_string();
        assert!(message.contains(words) && !message.contains("--"), "{message}");
        assert_eq!(error.kind(), kind, "{message}");
    }
    assert_eq!(Sheet::open("absent.csv").unwrap_err().kind(), ErrorKind::Io);
    let unknown = SheetReader::new().encoding("klingon").open(TRIAL);
    assert_eq!(unknown.unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn only_an_indicator_gets_advice_about_codes() {
    let specification = Specification::new("time ~ x").unwrap().column("u", "n");
    let message = on_trial(&specification, IntervalLog).0.unwrap_err().to_string();
    assert!(message.ends_with("needs `u > y`"), "{message}");
}
