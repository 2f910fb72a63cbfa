//! Chooses the method that a sampler's settings and a model call for.

use super::chains::ChainMethod;
use super::cheapest::Cheapest;
use super::cost::{Budget, Rounded};
use super::gaussian::{ClosedForm, DispersionPrior};
use super::grid::{GridMethod, MOST_TANGENTS};
use super::method::{DrawRequest, Offer, SamplingMethod};
use super::rowwise::RowwiseMethod;
use crate::mode::refusals::OTHER_SAMPLER;
use crate::{Error, ErrorKind, Method, Model};

/// Under `Method::Auto`, exact draws may take this many times their limit before chains take over.
const PATIENCE: f64 = 4.0;

#[derive(Clone, Debug)]
pub enum TangentSetting {
    ByCost,
    Each(usize),
    Listed(Vec<usize>),
}

/// What the settings come to for one model.
pub enum Choice {
    ClosedForm(ClosedForm),
    Only(Box<dyn SamplingMethod>),
    Cheapest,
    Automatic,
}

impl Choice {
    pub fn new(
        method: Method,
        tangents: &TangentSetting,
        dispersion: Option<DispersionPrior>,
        model: &Model,
    ) -> Result<Self, Error> {
        let is_free = matches!(tangents, TangentSetting::ByCost);
        if !matches!(method, Method::Chains | Method::Auto if is_free) {
            require_log_concave(model)?;
        }
        let is_normal =
            model.family.facts.is_gaussian() && model.prior_rows() == 0 && model.joint.is_none();
        if is_normal && is_free && matches!(method, Method::Exact | Method::Auto) {
            return Ok(Choice::ClosedForm(ClosedForm { prior: dispersion }));
        }
        if dispersion.is_some() {
            let problem = "needs the built-in gaussian family, a normal prior, and no fixed tangents or method";
            return Err(Error::invalid("unknown_dispersion", problem));
        }
        match method {
            Method::Exact if is_free => Ok(Choice::Cheapest),
            Method::Auto if is_free => Ok(Choice::Automatic),
            Method::Rowwise if is_free => Ok(Choice::Only(Box::new(RowwiseMethod))),
            Method::Chains if is_free => Ok(Choice::Only(Box::new(ChainMethod))),
            Method::Exact | Method::Auto | Method::Grid => {
                model.require_whole("the grid method")?;
                Ok(Choice::Only(Box::new(GridMethod {
                    tangents: counts(tangents, model.coefficients)?,
                })))
            }
            other => Err(Error::invalid(
                "tangents",
                format!("belong to the grid, but the method is `{other:?}`"),
            )),
        }
    }

    /// The chosen method's offer, and the reason for the choice.
    pub fn offer(&self, request: &DrawRequest, budget: f64) -> Result<(Offer, String), Error> {
        let (method, reason): (&dyn SamplingMethod, _) = match self {
            Choice::ClosedForm(method) => (method, "the model is Gaussian"),
            Choice::Only(method) => (&**method, "that method was asked for"),
            Choice::Cheapest => (&Cheapest, "that is the cheaper exact method"),
            Choice::Automatic => return automatic(request, budget),
        };
        Ok((method.offer(request, budget)?, reason.to_owned()))
    }
}

/// The most evaluations for which `Method::Auto` takes exact draws.
fn exact_limit(request: &DrawRequest) -> Result<f64, Error> {
    let by_chains = ChainMethod.offer(request, f64::INFINITY)?.effort;
    Ok(by_chains.max(Budget::few_seconds(request.has_gpu, request.model)))
}

/// The budget for exact draws under `Method::Auto`, which leaves enough for chains if the prediction was wrong.
pub fn trial_budget(request: &DrawRequest, budget: f64) -> Result<u64, Error> {
    Ok((PATIENCE * exact_limit(request)?).min(budget) as u64)
}

fn automatic(request: &DrawRequest, budget: f64) -> Result<(Offer, String), Error> {
    let by_chains = ChainMethod.offer(request, budget)?;
    let limit = exact_limit(request)?.min(budget);
    let reason = match require_log_concave(request.model)
        .and_then(|()| Cheapest.offer(request, limit))
    {
        Ok(offer) => {
            let work = offer.cost.evaluations();
            let all = work + request.rows.evaluations() as f64;
            let fits = work <= limit && all <= budget && offer.effort <= PATIENCE * limit;
            // If neither method is within the budget, the refusal should name the cheaper.
            if (offer.start.is_some() && fits)
                || (budget < by_chains.effort && work < by_chains.effort)
            {
                let reason = format!(
                    "that is the cheaper exact method, and takes only about {} evaluations",
                    Rounded(all.round())
                );
                return Ok((offer, reason));
            }
            format!("exact draws would take about {} evaluations", Rounded(offer.effort.max(work)))
        }
        Err(error) => refusal_reason(&error).ok_or(error)?,
    };
    Ok((by_chains, reason))
}

/// Why chains take over, if this error of the exact methods is one that they do not share.
pub fn refusal_reason(error: &Error) -> Option<String> {
    let text = error.to_string();
    match error.kind() {
        // The advice follows the finding.
        ErrorKind::NotLogConcave => text.split(": ").next().map(str::to_owned),
        ErrorKind::OverBudget => Some("exact draws proved too costly".to_owned()),
        ErrorKind::Imprecise => Some("rounding would make exact draws inexact".to_owned()),
        _ => None,
    }
}

fn require_log_concave(model: &Model) -> Result<(), Error> {
    let facts = &model.family.facts;
    let message = if let Some(joint) = &model.joint {
        let cause = match joint.free().next() {
            Some(parameter) => format!("`{parameter}` is free"),
            None => format!("the response of the family {} has levels", facts.name),
        };
        format!("{cause}, and exact draws need a single linear predictor: use {OTHER_SAMPLER}")
    } else if !facts.log_concave {
        format!(
            "the family {} ({}) is not declared `log_concave`, which exact draws need: declare it if it is, or use \
             {OTHER_SAMPLER}",
            facts.name, facts.link
        )
    } else if !model.is_log_concave() {
        format!("a Student t prior is not log-concave, which exact draws need: use {OTHER_SAMPLER}")
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::NotLogConcave, message))
}

/// The tangents on each axis, if the user has fixed them.
fn counts(tangents: &TangentSetting, coefficients: usize) -> Result<Option<Vec<usize>>, Error> {
    let counts = match tangents {
        TangentSetting::ByCost => return Ok(None),
        TangentSetting::Each(count) => vec![*count; coefficients],
        TangentSetting::Listed(counts) => counts.clone(),
    };
    let problem = if counts.len() != coefficients {
        format!("has {} axes, but the model has {coefficients} coefficients", counts.len())
    } else if let Some(count) = counts.iter().find(|count| !(1..=MOST_TANGENTS).contains(count)) {
        format!("has {count} on an axis, but must have from 1 to {MOST_TANGENTS}")
    } else {
        return Ok(Some(counts));
    };
    Err(Error::invalid("tangents", problem))
}
