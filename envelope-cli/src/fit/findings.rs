//! What was asked for beyond the posterior. The fields are those of `--json`, on which scripts rely.

use super::result::Quantity;
use crate::failure::Failure;
use envelope_rt::{Bin, Prediction, Replicated, Summary};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize)]
pub struct Findings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ratios: Option<Ratios>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub contrasts: Vec<ContrastRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predictions: Option<Vec<PredictionRecord>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<CheckRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loo: Option<LooRecord>,
    /// Why one of those is missing. The fit is still worth printing.
    #[serde(skip)]
    pub failure: Option<Failure>,
}

#[derive(Serialize)]
pub struct Ratios {
    pub kind: &'static str,
    pub coefficients: Vec<RatioRecord>,
}

#[derive(Serialize)]
pub struct RatioRecord {
    #[serde(flatten)]
    pub posterior: Quantity,
    pub chance_above_one: f64,
}

#[derive(Serialize)]
pub struct ContrastRecord {
    #[serde(flatten)]
    pub posterior: Quantity,
    pub chance_positive: f64,
}

/// A number that is missing or infinite is null.
#[derive(Serialize)]
pub struct PredictionRecord {
    pub line: usize,
    pub mean: f64,
    pub sd: f64,
    pub q025: f64,
    pub q50: f64,
    pub q975: f64,
    pub lower: f64,
    pub upper: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mu: Option<Quantity>,
    /// Each level's chance, under that level's name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub chances: Vec<Quantity>,
}

impl PredictionRecord {
    pub fn new(line: usize, prediction: Option<&Prediction>, levels: &[String]) -> Self {
        let numbers = |own: Summary| [own.mean, own.sd, own.q025, own.q50, own.q975];
        let [mean, sd, q025, q50, q975] =
            prediction.and_then(|own| own.mean).map_or([f64::NAN; 5], numbers);
        let [lower, upper] = prediction.and_then(|own| own.interval).unwrap_or([f64::NAN; 2]);
        let named = |name: &str, summary| Quantity::new(name.to_owned(), None, summary, None);
        let mu = prediction.and_then(|own| own.mu).map(|mu| named("", mu));
        let chances = levels.iter().zip(prediction.into_iter().flat_map(|own| &own.chances));
        let chances = chances.map(|(level, &chance)| named(level, chance)).collect();
        PredictionRecord { line, mean, sd, q025, q50, q975, lower, upper, mu, chances }
    }
}

#[derive(Serialize)]
pub struct CheckRecord {
    pub replicates: usize,
    pub censored: usize,
    pub statistics: Vec<Replicated>,
    pub bins: Vec<Bin>,
    /// The response's levels, which the bins count from 1.
    pub levels: Vec<String>,
    /// The next three lists have an entry for each observation.
    pub lines: Vec<usize>,
    pub predictors: Vec<f64>,
    pub residuals: Vec<f64>,
}

/// `envelope compare` reads this back, so a key must keep its meaning.
#[derive(Serialize, Deserialize)]
pub struct LooRecord {
    pub elpd: f64,
    pub se: f64,
    pub p_loo: f64,
    pub k_threshold: f64,
    /// The lines whose Pareto k is above the threshold, the worst first.
    pub unreliable_lines: Vec<usize>,
    pub response_digest: String,
    /// The next four lists have an entry for each row that has any weight.
    pub lines: Vec<usize>,
    pub frequencies: Vec<f64>,
    pub pointwise: Vec<f64>,
    pub pareto_k: Vec<Option<f64>>,
}
