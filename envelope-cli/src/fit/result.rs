//! What a fit found. The fields are those of `--json`, on which scripts rely.

use super::dispersion::PrecisionPrior;
use super::findings::Findings;
use super::nuts::{ChainEvents, ChainPlan};
use crate::options::Method;
use envelope_fit::__private::{OwnPrior, significant};
use envelope_fit::Pearson;
use envelope_rt::nalgebra::DMatrix;
use envelope_rt::{Mixing, Posterior, Report, Summary};
use serde::Serialize;
use std::iter::StepBy;
use std::ops::Range;

/// These are the thresholds that Vehtari and others (2021) recommend.
const LARGEST_RHAT: f64 = 1.01;
const LEAST_SIZE_PER_CHAIN: f64 = 100.0;

#[derive(Serialize)]
pub struct Fitted {
    pub formula: String,
    /// The formulas of parameters.
    pub further_formulas: Vec<String>,
    pub subset: Option<String>,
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
    pub draws: usize,
    pub seed: u64,
    #[serde(flatten)]
    pub run: MethodRecord,
    #[serde(flatten)]
    pub findings: Findings,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// One draw per row, and a column for each of the quantities.
    #[serde(skip)]
    pub values: DMatrix<f64>,
}

impl Fitted {
    pub fn quantities(&self) -> impl Iterator<Item = &Quantity> {
        let sampled = self.parameters.iter().filter_map(|own| own.posterior.as_ref());
        self.coefficients.iter().chain(&self.dispersion).chain(sampled)
    }
}

#[derive(Clone, Serialize)]
pub struct Quantity {
    #[serde(skip_serializing_if = "String::is_empty")]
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
    /// The posterior's median, if it is sampled.
    pub value: f64,
    pub estimated: bool,
    pub sampled: bool,
    #[serde(flatten, serialize_with = "without_name")]
    pub posterior: Option<Quantity>,
    /// The prior, as a statement about the parameter's predictor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prior: Option<String>,
}

impl Parameter {
    pub fn plugged_in(name: &'static str, value: f64, estimated: bool) -> Self {
        Parameter { name, value, estimated, sampled: false, posterior: None, prior: None }
    }

    pub fn sampled(name: &'static str, posterior: Quantity, prior: String) -> Self {
        Parameter {
            name,
            value: posterior.q50,
            estimated: true,
            sampled: true,
            posterior: Some(posterior),
            prior: Some(prior),
        }
    }
}

fn without_name<S: serde::Serializer>(
    quantity: &Option<Quantity>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    quantity.clone().map(|own| Quantity { name: String::new(), ..own }).serialize(serializer)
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
    pub own: Vec<OwnRecord>,
    pub precision: Option<PrecisionPrior>,
}

impl PriorRecord {
    /// The prior of the coefficient with this position and name, as the table prints it.
    pub fn describe(&self, k: usize, name: &str) -> String {
        let normal =
            format!("N({}, {})", significant(self.means[k], 3), significant(self.sds[k], 3));
        let Some(OwnRecord { density, lower, upper, .. }) =
            self.own.iter().find(|own| own.name == name)
        else {
            return normal;
        };
        let bounds = [
            lower.map(|lower| format!(", >= {lower}")),
            upper.map(|upper| format!(", <= {upper}")),
        ];
        [density.clone().or(Some(normal))].into_iter().chain(bounds).flatten().collect()
    }
}

/// What `--prior` has said of one coefficient. An open end is null.
#[derive(Serialize)]
pub struct OwnRecord {
    pub name: String,
    pub density: Option<String>,
    pub lower: Option<f64>,
    pub upper: Option<f64>,
}

impl OwnRecord {
    pub fn new(name: &str, OwnPrior { density, bounds }: OwnPrior) -> Self {
        let [lower, upper] = bounds.map(|bound| bound.is_finite().then_some(bound));
        OwnRecord {
            name: name.to_owned(),
            density: density.map(|density| density.to_string()),
            lower,
            upper,
        }
    }
}

#[derive(Serialize)]
pub struct MethodRecord {
    /// The method that ran.
    pub method: Method,
    pub method_reason: String,
    pub log_evidence: Option<f64>,
    pub log_evidence_se: Option<f64>,
    /// Scripts that name no method rely on this key, so `auto` fills it whichever method ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exact: Option<RunRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chains: Option<ChainsRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nuts: Option<NutsRecord>,
}

#[derive(Serialize)]
pub struct RunRecord {
    log_evidence: f64,
    log_evidence_se: f64,
    cells: u64,
    candidates: u64,
    evaluations: u64,
    pub report: Report,
}

#[derive(Serialize)]
pub struct ChainsRecord {
    pub chains: usize,
    pub warmup: u32,
    draws_per_chain: usize,
    thinning: f64,
    steps: u32,
    pub divergences: u64,
    converged: bool,
    pub shortfall: Option<String>,
    evaluations: u64,
    pub report: Report,
}

#[derive(Clone, Copy, Serialize)]
pub struct NutsRecord {
    #[serde(flatten)]
    pub plan: ChainPlan,
    #[serde(flatten)]
    pub events: ChainEvents,
}

impl MethodRecord {
    pub fn of(posterior: &Posterior, asked: Method) -> MethodRecord {
        let log_evidence = posterior.log_evidence();
        let log_evidence_se = posterior.log_evidence_se();
        let evaluations = posterior.evaluations();
        let report = posterior.report();
        let exact = RunRecord {
            log_evidence,
            log_evidence_se,
            cells: posterior.cells(),
            candidates: posterior.candidates(),
            evaluations,
            report: report.clone(),
        };
        let chains = posterior.convergence().map(|own| ChainsRecord {
            chains: own.chains(),
            warmup: own.warm_up(),
            draws_per_chain: posterior.draws().nrows().div_ceil(own.chains()),
            thinning: own.thinning(),
            steps: own.steps(),
            divergences: own.divergences(),
            converged: own.shortfall().is_none(),
            shortfall: own.shortfall().map(str::to_owned),
            evaluations,
            report: report.clone(),
        });
        MethodRecord {
            method: if posterior.is_exact() { Method::Exact } else { Method::Chains },
            method_reason: report.method_reason().unwrap_or_default().to_owned(),
            log_evidence: Some(log_evidence),
            log_evidence_se: Some(log_evidence_se),
            exact: (asked != Method::Chains).then_some(exact),
            chains,
            nuts: None,
        }
    }

    pub fn of_nuts(plan: ChainPlan, events: ChainEvents) -> MethodRecord {
        MethodRecord {
            method: Method::Nuts,
            method_reason: "that method was asked for".to_owned(),
            log_evidence: None,
            log_evidence_se: None,
            exact: None,
            chains: None,
            nuts: Some(NutsRecord { plan, events }),
        }
    }

    /// The rows of the draws that belong to each chain. Exact draws are one chain, and so are chains of unequal
    /// lengths, which R and ArviZ could not read.
    pub fn rows_by_chain(&self, draws: usize) -> Vec<StepBy<Range<usize>>> {
        if let Some(NutsRecord { plan, .. }) = self.nuts {
            let length = plan.draws_per_chain;
            return (0..plan.chains)
                .map(|chain| (chain * length..(chain + 1) * length).step_by(1))
                .collect();
        }
        let chains = self
            .chains
            .as_ref()
            .map(|own| own.chains)
            .filter(|&chains| draws.is_multiple_of(chains))
            .unwrap_or(1);
        (0..chains).map(|chain| (chain..draws).step_by(chains)).collect()
    }

    /// Why the draws cannot be trusted, if the method itself has said so.
    pub fn shortfall(&self) -> Option<&str> {
        self.chains.as_ref()?.shortfall.as_deref()
    }

    /// Says why the chains cannot be trusted, if they cannot.
    pub fn convergence_warnings(&self, quantities: &[Quantity]) -> Vec<String> {
        let Some(NutsRecord { plan, events: ChainEvents { divergences, at_max_depth } }) =
            &self.nuts
        else {
            return self.shortfall().map(str::to_owned).into_iter().collect();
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
