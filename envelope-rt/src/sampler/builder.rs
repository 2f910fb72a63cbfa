//! The sampler's settings, and its choice of method.

use super::cheapest::Cheapest;
use super::cost::{Budget, Cost};
use super::envelope::{self, Envelope};
use super::gaussian::{ClosedForm, DispersionPrior};
use super::grid::{GridMethod, MOST_TANGENTS};
use super::method::{DrawRequest, Offer, SamplingMethod};
use super::posterior::Posterior;
use super::rowwise::RowwiseMethod;
use super::tuning::Tuning;
use crate::engine::{Placement, race};
use crate::mode::Rows;
use crate::mode::refusals::OTHER_SAMPLER;
use crate::{Engine, Error, ErrorKind, Method, Model, Precision};
use std::cell::OnceCell;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

/// Makes exact, independent draws from the posterior of a log-concave family.
///
/// ```
/// use envelope_rt::nalgebra::{DMatrix, DVector};
/// use envelope_rt::{Data, Engine, Model, Prior, Sampler, families};
///
/// let data = Data::new(DMatrix::repeat(3, 1, 1.0), DVector::from_vec(vec![4.0, 9.0, 7.0]));
/// let prior = Prior::normal(DVector::zeros(1), DMatrix::repeat(1, 1, 1e-8))?;
/// let model = Model::new(families::PoissonLog, data, prior)?;
///
/// let posterior = Sampler::new(10_000).seed(1).run(&Engine::auto(), &model)?;
/// // Under a flat prior, the rate is gamma with shape 20 and rate 3.
/// assert!((posterior.draws().map(f64::exp).mean() - 20.0 / 3.0).abs() < 0.06);
/// # Ok::<(), envelope_rt::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Sampler {
    draws: usize,
    method: Method,
    seed: Option<u64>,
    tangents: Tangents,
    budget: Option<u64>,
    dispersion: Option<DispersionPrior>,
    tuning: Tuning,
}

#[derive(Clone, Debug)]
enum Tangents {
    ByCost,
    Each(usize),
    Listed(Vec<usize>),
}

impl Sampler {
    /// A sampler for this many draws.
    pub fn new(draws: usize) -> Self {
        let tangents = Tangents::ByCost;
        let tuning = Tuning::default();
        Sampler {
            draws,
            method: Method::Exact,
            seed: None,
            tangents,
            budget: None,
            dispersion: None,
            tuning,
        }
    }

    /// Chooses how to draw. The default is [`Method::Exact`].
    pub fn method(self, method: Method) -> Self {
        Sampler { method, ..self }
    }

    /// Fixes the draws on a given device, whatever the number of threads. Without a seed, every call
    /// picks a fresh one, which [`Posterior::seed`] tells.
    pub fn seed(self, seed: u64) -> Self {
        Sampler { seed: Some(seed), ..self }
    }

    /// Gives every axis this many tangents, from 1 to 256, rather than the cheapest mix. The classic
    /// grid has 3. The method is then the grid, also for a Gaussian model of known dispersion.
    pub fn tangents(self, each: usize) -> Self {
        Sampler { tangents: Tangents::Each(each), ..self }
    }

    /// Works like [`tangents`](Self::tangents), but takes a number for each axis of [`Envelope::tangents`].
    pub fn tangents_per_axis(self, counts: impl Into<Vec<usize>>) -> Self {
        Sampler { tangents: Tangents::Listed(counts.into()), ..self }
    }

    /// Sets the most evaluations of `f` that one call may spend.
    ///
    /// The default is `1e11 / (rows + 100)` on the CPU and 100 times that on a GPU, of which at most
    /// `4e9 / (rows + 100)` go to repairs.
    pub fn budget(self, evaluations: u64) -> Self {
        Sampler { budget: Some(evaluations), ..self }
    }

    /// Draws the dispersion of a [`GaussianIdentity`](crate::families::GaussianIdentity) model along
    /// with its coefficients. The dispersion that the model was built with is then ignored.
    pub fn unknown_dispersion(self, prior: DispersionPrior) -> Self {
        Sampler { dispersion: Some(prior), ..self }
    }

    /// Builds the envelope, and makes the draws.
    ///
    /// # Errors
    ///
    /// Fails as [`build`](Self::build) and [`Envelope::draw`] do. Building and drawing share one budget.
    pub fn run(&self, engine: &Engine, model: &Model) -> Result<Posterior, Error> {
        envelope::check_memory(self.draws, model.coefficients)?;
        self.envelope(engine, model, true)?.draw_from(self.draws, 0)
    }

    /// Builds an envelope that is sized for this sampler's draws, to inspect or to draw from in parts.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::NotLogConcave`] if the family is not declared log-concave, or proves not to be.
    /// - [`ErrorKind::OverBudget`], with the predicted cost, if the draws would pass the budget.
    /// - [`ErrorKind::Undefined`] if no coefficients are found at which `f` is finite.
    /// - [`ErrorKind::Imprecise`] if rounding would make the draws inexact, as single precision would.
    /// - [`ErrorKind::InvalidInput`] for 0 draws, or settings that do not suit the model.
    /// - [`ErrorKind::Device`] if the device of [`Engine::opencl`] cannot run the model.
    /// - [`ErrorKind::Cancelled`] if one of the engine's hooks stops the call.
    pub fn build(&self, engine: &Engine, model: &Model) -> Result<Envelope, Error> {
        self.envelope(engine, model, false)
    }

    fn envelope(&self, engine: &Engine, model: &Model, will_draw: bool) -> Result<Envelope, Error> {
        let request = self.request(engine, model)?;
        let method = self.implementation(model)?;
        let mut placement = Placement::new(engine);
        let is_laborious = method.is_laborious();
        if is_laborious {
            placement.admit(model)?;
        }
        let budget = Budget::new(self.budget, placement.has_gpu(), model);
        let Offer { cost, start, .. } = method.offer(&request, budget.all)?;
        let monitor = &request.rows.monitor;
        let work = cost.evaluations() as u64;
        let cost = cost.after(monitor.count());
        if is_laborious {
            budget.allow(&cost)?;
            placement.keep_if_small(model, work as f64);
        }
        let start = start.ok_or_else(|| budget.refusal(&cost))?;
        // The back ends differ in the last digits, so no timing may choose between them under a seed.
        if self.seed.is_none() && placement.may_move() && engine.hooks.wants_pilot(model, work) {
            race(&mut placement, monitor, model, &request.scaling()?.fit.frame.centre, work)?;
        }
        let weighing = if cost.method() == Method::Grid { cost.cells() as u64 } else { 0 };
        monitor.forecast(model, if will_draw { work } else { weighing });
        Ok(Envelope::new(start(&request, placement)?))
    }

    /// Predicts the cost of [`run`](Self::run) from the mode and a pilot, whatever the
    /// budget. That usually takes a few thousand evaluations, on the CPU.
    ///
    /// # Errors
    ///
    /// Fails as [`build`](Self::build) does, except that the budget and the device cause no errors.
    pub fn cost(&self, engine: &Engine, model: &Model) -> Result<Cost, Error> {
        let request = self.request(engine, model)?;
        let offer = self.implementation(model)?.offer(&request, f64::INFINITY)?;
        Ok(offer.cost.after(request.rows.evaluations()))
    }

    /// Checks that the engine and the family allow exact draws, and makes the request.
    fn request<'a>(&self, engine: &'a Engine, model: &'a Model) -> Result<DrawRequest<'a>, Error> {
        if engine.precision != Precision::Double {
            let message = "exact draws need double precision, but this engine was built with `Precision::Single`: use `Engine::auto()`";
            return Err(Error::new(ErrorKind::Imprecise, message).about("engine", None));
        }
        let facts = &model.family.facts;
        if !facts.log_concave {
            let message = format!(
                "the family {} ({}) is not declared `log_concave`, which exact draws need: declare it \
                 if it is, or use {OTHER_SAMPLER}",
                facts.name, facts.link
            );
            return Err(Error::new(ErrorKind::NotLogConcave, message));
        }
        envelope::check_some(self.draws)?;
        Ok(DrawRequest {
            engine,
            model,
            rows: Arc::new(Rows::new(engine, model)?),
            draws: self.draws,
            seed: self.seed.unwrap_or_else(|| RandomState::new().hash_one(())),
            budget: self.budget,
            tuning: self.tuning,
            scaling: OnceCell::new(),
        })
    }

    /// The method that these settings and this model call for.
    fn implementation(&self, model: &Model) -> Result<Box<dyn SamplingMethod>, Error> {
        let is_free = matches!(self.tangents, Tangents::ByCost);
        if model.family.facts.is_gaussian() && is_free && self.method == Method::Exact {
            return Ok(Box::new(ClosedForm { prior: self.dispersion }));
        }
        if self.dispersion.is_some() {
            let problem = "needs the built-in gaussian family, and no fixed tangents or method";
            return Err(Error::invalid("unknown_dispersion", problem));
        }
        match self.method {
            Method::Exact if is_free => return Ok(Box::new(Cheapest)),
            Method::Rowwise if is_free => return Ok(Box::new(RowwiseMethod)),
            Method::Exact | Method::Grid => {}
            other => {
                let problem = format!("belong to the grid, but the method is `{other:?}`");
                return Err(Error::invalid("tangents", problem));
            }
        }
        let tangents = match &self.tangents {
            Tangents::ByCost => None,
            Tangents::Each(count) => Some(vec![*count; model.coefficients]),
            Tangents::Listed(counts) if counts.len() == model.coefficients => Some(counts.clone()),
            Tangents::Listed(counts) => {
                let problem = format!(
                    "has {} axes, but the model has {} coefficients",
                    counts.len(),
                    model.coefficients
                );
                return Err(Error::invalid("tangents", problem));
            }
        };
        if let Some(count) =
            tangents.iter().flatten().find(|count| !(1..=MOST_TANGENTS).contains(count))
        {
            let problem =
                format!("has {count} on an axis, but must have from 1 to {MOST_TANGENTS}");
            return Err(Error::invalid("tangents", problem));
        }
        Ok(Box::new(GridMethod { tangents }))
    }
}

impl Tuning {
    pub fn apply(self, sampler: Sampler) -> Sampler {
        Sampler { tuning: self, ..sampler }
    }
}
