//! What a fit found. The fields are those of `--json`, on which scripts rely.

use super::diagnostics::Mixing;
use super::dispersion::PrecisionPrior;
use super::nuts::{ChainEvents, ChainPlan};
use crate::options::Method;
use envelope_fit::Pearson;
use envelope_rt::nalgebra::DMatrix;
use envelope_rt::{Posterior, Report, Summary};
use serde::Serialize;

/// These are the thresholds that Vehtari and others (2021) recommend.
const LARGEST_RHAT: f64 = 1.01;
const LEAST_SIZE_PER_CHAIN: f64 = 100.0;

#[derive(Serialize)]
pub struct Fitted {
    pub formula: String,
    pub family: &'static str,
    pub link: &'static str,
    pub encoding: &'static str,
    pub rows_used: usize,
    pub rows_dropped: usize,
    pub coefficients: Vec<Quantity>,
    pub dispersion: Option<Quantity>,
    pub parameters: Vec<Parameter>,
    pub pearson: Option<PearsonRecord>,
    pub prior: PriorRecord,
    pub method: Method,
    pub draws: usize,
    pub seed: u64,
    #[serde(flatten)]
    pub run: MethodRecord,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// One draw per row, and a column for each of the quantities.
    #[serde(skip)]
    pub values: DMatrix<f64>,
}

impl Fitted {
    pub fn quantities(&self) -> impl Iterator<Item = &Quantity> {
        self.coefficients.iter().chain(&self.dispersion)
    }
}

#[derive(Serialize)]
pub struct Quantity {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<f64>,
    pub mean: f64,
    pub sd: f64,
    pub q025: f64,
    pub q50: f64,
    pub q975: f64,
    #[serde(flatten)]
    pub mixing: Option<Mixing>,
}

impl Quantity {
    pub fn new(name: String, mode: Option<f64>, summary: Summary, mixing: Option<Mixing>) -> Self {
        let Summary { mean, sd, q025, q50, q975, .. } = summary;
        Quantity { name, mode, mean, sd, q025, q50, q975, mixing }
    }
}

#[derive(Serialize)]
pub struct Parameter {
    pub name: &'static str,
    pub value: f64,
    pub estimated: bool,
}

#[derive(Clone, Copy, Serialize)]
pub struct PearsonRecord {
    pub statistic: f64,
    pub degrees_of_freedom: usize,
    pub dispersion: f64,
    pub scales_likelihood: bool,
}

impl From<Pearson> for PearsonRecord {
    fn from(pearson: Pearson) -> Self {
        let Pearson { statistic, degrees_of_freedom, dispersion, scales_likelihood, .. } = pearson;
        PearsonRecord { statistic, degrees_of_freedom, dispersion, scales_likelihood }
    }
}

#[derive(Serialize)]
pub struct PriorRecord {
    /// Whether the intercept's is about the linear predictor at the columns' means.
    pub centred: bool,
    /// Whether the indicators' are about the linear predictor at the covariates' means in each level.
    pub centred_by_level: bool,
    pub means: Vec<f64>,
    pub sds: Vec<f64>,
    pub precision: Option<PrecisionPrior>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MethodRecord {
    Exact {
        log_evidence: f64,
        log_evidence_se: f64,
        cells: u64,
        candidates: u64,
        evaluations: u64,
        report: Report,
    },
    Nuts {
        #[serde(flatten)]
        plan: ChainPlan,
        #[serde(flatten)]
        events: ChainEvents,
    },
}

impl MethodRecord {
    pub fn of(posterior: &Posterior) -> MethodRecord {
        MethodRecord::Exact {
            log_evidence: posterior.log_evidence(),
            log_evidence_se: posterior.log_evidence_se(),
            cells: posterior.cells(),
            candidates: posterior.candidates(),
            evaluations: posterior.evaluations(),
            report: posterior.report().clone(),
        }
    }

    /// Returns the draws in each chain, or `None` for exact draws.
    pub fn chain_length(&self) -> Option<usize> {
        if let MethodRecord::Nuts { plan, .. } = self { Some(plan.draws_per_chain) } else { None }
    }

    /// Says why the chains cannot be trusted, if they cannot.
    pub fn convergence_warnings(&self, quantities: &[Quantity]) -> Vec<String> {
        let MethodRecord::Nuts { plan, events: ChainEvents { divergences, at_max_depth } } = self
        else {
            return Vec::new();
        };
        let mixings = || quantities.iter().filter_map(|quantity| quantity.mixing);
        let rhat = mixings().map(|mixing| mixing.rhat).fold(0.0, f64::max);
        let size = mixings()
            .map(|mixing| mixing.ess_bulk.min(mixing.ess_tail))
            .fold(f64::INFINITY, f64::min);
        let checks = [
            (
                *divergences > 0,
                format!(
                    "{divergences} draws diverged, so the chains may have missed part of the posterior: try a tighter prior"
                ),
            ),
            (
                *at_max_depth > 0,
                format!("{at_max_depth} draws reached the deepest tree, so the chains move slowly"),
            ),
            (
                rhat > LARGEST_RHAT,
                format!(
                    "R-hat reaches {rhat:.3}, so the chains have not mixed: try more `--draws` and `--warmup`"
                ),
            ),
            (
                size < LEAST_SIZE_PER_CHAIN * plan.chains as f64,
                format!("an effective sample size is only {size:.0}: try more `--draws`"),
            ),
        ];
        checks.into_iter().filter_map(|(holds, text)| holds.then_some(text)).collect()
    }
}
