//! Exact, independent posterior draws. `docs/sampling.md` has the method.

mod cost;
mod envelope;
mod fit;
mod gaussian;
mod grid;
mod posterior;
mod random;
mod summary;
pub mod tuning;

pub use cost::Cost;
pub use envelope::Envelope;
pub use fit::mode::Mode;
pub use gaussian::DispersionPrior;
pub use posterior::Posterior;
pub use summary::Summary;

/// What a back end needs in order to hold cells and try candidates.
pub(crate) mod back_end {
    pub use super::fit::standard::Standard;
    pub use super::grid::partition::Partition;
    pub use super::grid::repair::Repair;
    pub use super::grid::table::*;
    pub use super::random::{Purpose, Stream};
}

use crate::engine::{self, Site, Watch};
use crate::{Engine, Error, ErrorKind, Model, Precision};
use cost::Budget;
use envelope::Method;
use fit::rows::Rows;
use gaussian::Gaussian;
use grid::choice::choose;
use grid::plan::Request;
use grid::process::{Process, is_kept};
use grid::sizing::MOST_TANGENTS;
use grid::sweep::Sweeper;
use grid::workspace::Workspace;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use tuning::Tuning;

/// Where each refusal points.
const OTHER_SAMPLER: &str =
    "a Markov chain sampler such as NUTS (the feature `nuts-rs` makes a `Model` its density)";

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
        let (tangents, tuning) = (Tangents::ByCost, Tuning::default());
        Sampler { draws, seed: None, tangents, budget: None, dispersion: None, tuning }
    }

    /// Fixes the draws on a given device, whatever the number of threads. Without a seed, every call
    /// picks a fresh one, which [`Posterior::seed`] tells.
    pub fn seed(self, seed: u64) -> Self {
        Sampler { seed: Some(seed), ..self }
    }

    /// Gives every axis this many tangents, from 1 to 256, rather than the cheapest mix. The classic
    /// grid has 3. A Gaussian model of known dispersion then uses the grid too.
    pub fn tangents(self, each: usize) -> Self {
        Sampler { tangents: Tangents::Each(each), ..self }
    }

    /// As [`tangents`](Self::tangents), with a number for each axis of [`Envelope::tangents`].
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
    /// As for [`build`](Self::build) and [`Envelope::draw`], which here share one budget.
    pub fn run(&self, engine: &Engine, model: &Model) -> Result<Posterior, Error> {
        envelope::check_room(self.draws, model.l2)?;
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
        let (tangents, seed) = self.checked(engine, model)?;
        if self.has_closed_form(model) {
            let gaussian = Gaussian::new(engine, model, self.dispersion, seed)?;
            return Ok(Envelope::new(Method::Gaussian(Box::new(gaussian)), seed));
        }
        let (mut site, watch) =
            (Site::new(engine, model)?, Arc::new(Watch::new(engine.hooks.clone())));
        let budget = Budget::new(self.budget, &site, model);
        let request =
            Request { draws: self.draws, seed, tangents: tangents.as_deref(), budget: budget.all };
        let mut workspace = Workspace::new(Rows::new(engine.cpu, model.clone(), watch.clone())?);
        let (cost, plan) = choose(&mut workspace, request)?;
        budget.allow(&cost)?;
        let mut plan = plan.ok_or_else(|| budget.refusal(&cost))?;
        plan.mass.log += self.tuning.mass_factor.ln();
        let standard = workspace.standard(&plan.scaling)?.clone();

        let work = (cost.evaluations() as u64).saturating_sub(watch.count());
        site.keep_if_small(model, work as f64);
        // The back ends differ in the last digits, so no timing may choose between them under a seed.
        if self.seed.is_none()
            && site.falls_back
            && !site.devices.is_empty()
            && engine.hooks.wants_pilot(model, work)
        {
            engine::race(&mut site, &watch, &standard.model, work)?;
        }
        let weighing = if is_kept(&plan) { plan.partition.cells } else { 0 };
        let sweeper = Sweeper::new(plan, standard, site, seed, self.budget, self.tuning)?;
        watch.forecast(model, if will_draw { work } else { weighing });
        let process = Process::new(sweeper, self.draws)?;
        Ok(Envelope::new(Method::Grid(Box::new(process)), seed))
    }

    /// Predicts the cost of [`run`](Self::run) from the mode and a sample of the cells, whatever the
    /// budget. That usually takes a few thousand evaluations, on the CPU.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build), but for the budget and the device.
    pub fn cost(&self, engine: &Engine, model: &Model) -> Result<Cost, Error> {
        let (tangents, seed) = self.checked(engine, model)?;
        if self.has_closed_form(model) {
            let gaussian = Gaussian::new(engine, model, self.dispersion, seed)?;
            let (each, evaluations) = (gaussian.candidates_per_draw(), gaussian.watch().count());
            return Ok(Cost::new(self.draws, Vec::new(), each, evaluations as f64));
        }
        let request = Request {
            draws: self.draws,
            seed,
            tangents: tangents.as_deref(),
            budget: f64::INFINITY,
        };
        let watch = Arc::new(Watch::new(engine.hooks.clone()));
        let mut workspace = Workspace::new(Rows::new(engine.cpu, model.clone(), watch)?);
        Ok(choose(&mut workspace, request)?.0)
    }

    fn has_closed_form(&self, model: &Model) -> bool {
        gaussian::is_gaussian(model) && matches!(self.tangents, Tangents::ByCost)
    }

    /// The fixed tangents and the seed.
    fn checked(&self, engine: &Engine, model: &Model) -> Result<(Option<Vec<usize>>, u64), Error> {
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
        if self.dispersion.is_some() && !self.has_closed_form(model) {
            let problem = "needs the built-in gaussian family, and no fixed tangents";
            return Err(Error::invalid("unknown_dispersion", problem));
        }
        let tangents = match &self.tangents {
            Tangents::ByCost => None,
            Tangents::Each(count) => Some(vec![*count; model.l2]),
            Tangents::Listed(counts) if counts.len() == model.l2 => Some(counts.clone()),
            Tangents::Listed(counts) => {
                let problem = format!(
                    "has {} axes, but the model has {} coefficients",
                    counts.len(),
                    model.l2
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
        Ok((tangents, self.seed.unwrap_or_else(|| RandomState::new().hash_one(()))))
    }
}
