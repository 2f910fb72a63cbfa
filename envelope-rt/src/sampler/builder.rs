//! The sampler's settings, and the steps that all methods share.

use super::chains::ChainMethod;
use super::choice::{self, Choice, TangentSetting};
use super::cost::{Budget, Cost};
use super::envelope::{self, Envelope};
use super::gaussian::DispersionPrior;
use super::method::{DrawRequest, Offer, SamplingMethod};
use super::posterior::Posterior;
use super::tuning::Tuning;
use crate::engine::{Placement, race};
use crate::mode::Rows;
use crate::ranks::digest;
use crate::{Engine, Error, ErrorKind, Method, Model, Precision, Ranks};
use std::cell::OnceCell;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

/// Draws from a posterior. By default the draws are exact and independent, which needs a log-concave family.
/// With another [`method`](Self::method), it runs Markov chains for any family.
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
    pub(super) draws: usize,
    method: Method,
    pub(super) seed: Option<u64>,
    pub(super) may_race: Option<bool>,
    tangents: TangentSetting,
    budget: Option<u64>,
    dispersion: Option<DispersionPrior>,
    guess: Option<Vec<f64>>,
    tuning: Tuning,
}

impl Sampler {
    /// A sampler for this many draws.
    pub fn new(draws: usize) -> Self {
        let tangents = TangentSetting::ByCost;
        let tuning = Tuning::default();
        Sampler {
            draws,
            method: Method::Exact,
            seed: None,
            may_race: None,
            tangents,
            budget: None,
            dispersion: None,
            guess: None,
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

    /// Whether a large job first times the engine's device against the CPU, and takes the faster. By default it
    /// does unless there is a [`seed`](Self::seed), since the two give different draws from one seed.
    pub fn time_devices(self, is_timed: bool) -> Self {
        Sampler { may_race: Some(is_timed), ..self }
    }

    /// Gives every axis this many tangents, from 1 to 256, rather than the cheapest mix. The classic
    /// grid has 3. The method is then the grid, also for a Gaussian model of known dispersion.
    pub fn tangents(self, each: usize) -> Self {
        Sampler { tangents: TangentSetting::Each(each), ..self }
    }

    /// Works like [`tangents`](Self::tangents), but takes a number for each axis of [`Envelope::tangents`].
    pub fn tangents_per_axis(self, counts: impl Into<Vec<usize>>) -> Self {
        Sampler { tangents: TangentSetting::Listed(counts.into()), ..self }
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

    /// Starts the search for the mode from this point, such as a Gibbs sampler's last draw. The point is ignored if
    /// the usual start is better. It changes the time of the set-up, and not the draws' distribution.
    pub fn mode_near(self, start: &[f64]) -> Self {
        Sampler { guess: Some(start.to_vec()), ..self }
    }

    /// Builds the envelope, and makes the draws.
    ///
    /// # Errors
    ///
    /// Fails as [`build`](Self::build) and [`Envelope::draw`] do. Building and drawing share one budget.
    pub fn run(&self, engine: &Engine, model: &Model) -> Result<Posterior, Error> {
        engine.call_on(model, |engine, model| self.draw(engine, model))
    }

    fn draw(&self, engine: &Engine, model: &Model) -> Result<Posterior, Error> {
        envelope::check_memory(self.draws, model.coefficients)?;
        let (choice, mut request, placement) = self.request(engine, model)?;
        let budget = Budget::new(self.budget, request.has_gpu, model).all;
        let (offer, reason) = choice.offer(&request, budget)?;
        let is_trial = matches!(choice, Choice::Automatic) && offer.cost.method() != Method::Chains;
        if is_trial {
            request.budget = Some(choice::trial_budget(&request, budget)?);
        }
        let run = |offer, reason, request: &DrawRequest, placement| {
            self.start(offer, reason, request, placement, true)?.draw_from(self.draws, 0)
        };
        match run(offer, reason, &request, placement) {
            Err(error) if is_trial && let Some(reason) = choice::refusal_reason(&error) => {
                let by_chains = ChainMethod.offer(&request, budget)?;
                if by_chains.effort > budget {
                    return Err(error);
                }
                request.budget = self.budget;
                let mut placement = Placement::new(engine);
                placement.admit(model)?;
                run(by_chains, reason, &request, placement)
            }
            outcome => outcome,
        }
    }

    /// Builds an envelope that is sized for this sampler's draws, to inspect or to draw from in parts. Markov
    /// chains are warmed up.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::NotLogConcave`] if exact draws were asked for, and the family or the prior is not
    ///   declared log-concave, or proves not to be.
    /// - [`ErrorKind::OverBudget`], with the predicted cost, if the draws would pass the budget.
    /// - [`ErrorKind::Undefined`] if no coefficients are found at which `f` is finite.
    /// - [`ErrorKind::Imprecise`] if rounding would make the draws inexact, as single precision would.
    /// - [`ErrorKind::InvalidInput`] for 0 draws, or settings that do not suit the model.
    /// - [`ErrorKind::Device`] if the device of [`Engine::opencl`] cannot run the model.
    /// - [`ErrorKind::Cancelled`] if one of the engine's hooks stops the call.
    pub fn build(&self, engine: &Engine, model: &Model) -> Result<Envelope, Error> {
        engine.call_on(model, |engine, model| {
            let (choice, request, placement) = self.request(engine, model)?;
            let budget = Budget::new(self.budget, request.has_gpu, model).all;
            let (offer, reason) = choice.offer(&request, budget)?;
            self.start(offer, reason, &request, placement, false)
        })
    }

    /// Holds an offer against the budget, decides where it runs, and starts it. If `will_draw`, the draws follow in
    /// the same call, and count towards its progress.
    fn start(
        &self,
        Offer { cost, start, .. }: Offer,
        reason: String,
        request: &DrawRequest,
        mut placement: Placement,
        will_draw: bool,
    ) -> Result<Envelope, Error> {
        let DrawRequest { engine, model, .. } = *request;
        let budget = Budget::new(request.budget, request.has_gpu, model);
        let monitor = &request.rows.monitor;
        let work = cost.evaluations() as u64;
        let cost = cost.after(monitor.count());
        // A closed form takes no further evaluations.
        if cost.method() != Method::Exact {
            budget.allow(&cost)?;
            placement.keep_if_small(model, work as f64);
        }
        let start = start.ok_or_else(|| budget.refusal(&cost))?;
        let may_race = self.may_race.unwrap_or(self.seed.is_none()) && !model.is_split();
        if may_race && placement.may_be_slow() && engine.hooks.wants_pilot(model, work) {
            race(&mut placement, monitor, model, &request.fit()?.frame.centre, work)?;
        }
        let weighing = if cost.method() == Method::Grid { cost.cells() as u64 } else { 0 };
        monitor.forecast(model, if will_draw { work } else { weighing });
        Ok(Envelope::new(start(request, placement)?, cost.tangents().to_vec(), reason))
    }

    /// Predicts the cost of [`run`](Self::run) from the mode and a pilot, whatever the
    /// budget. That usually takes a few thousand evaluations, on the CPU.
    ///
    /// # Errors
    ///
    /// Fails as [`build`](Self::build) does, except that the budget and the device cause no errors.
    pub fn cost(&self, engine: &Engine, model: &Model) -> Result<Cost, Error> {
        engine.call_on(model, |engine, model| {
            let (choice, request) = self.unplaced_request(engine, model)?;
            let (offer, _) = choice.offer(&request, f64::INFINITY)?;
            Ok(offer.cost.after(request.rows.evaluations()))
        })
    }

    /// Checks that all ranks have these settings, and returns the seed, which is the first rank's if it is fresh.
    pub(super) fn agreed_seed(&self, ranks: &Ranks) -> Result<u64, Error> {
        if !ranks.is_alone() {
            ranks.require_same("settings for the sampler", digest(format!("{self:?}")))?;
        }
        Ok(ranks.gather(&[self.seed.unwrap_or_else(|| RandomState::new().hash_one(()))])[0][0])
    }

    /// Makes the request, and leaves out any device that refuses the model.
    fn request<'a>(
        &self,
        engine: &'a Engine,
        model: &'a Model,
    ) -> Result<(Choice, DrawRequest<'a>, Placement), Error> {
        let (choice, request) = self.unplaced_request(engine, model)?;
        let mut placement = Placement::new(engine);
        if !matches!(choice, Choice::ClosedForm(_)) {
            placement.admit(model)?;
        }
        Ok((choice, DrawRequest { has_gpu: placement.has_gpu(), ..request }, placement))
    }

    fn unplaced_request<'a>(
        &self,
        engine: &'a Engine,
        model: &'a Model,
    ) -> Result<(Choice, DrawRequest<'a>), Error> {
        if engine.precision != Precision::Double {
            let message = "exact draws need double precision, as do chains, but this engine was built with `Precision::Single`: use `Engine::auto()`";
            return Err(Error::new(ErrorKind::Imprecise, message).about("engine", None));
        }
        let choice = Choice::new(self.method, &self.tangents, self.dispersion, model)?;
        envelope::check_some(self.draws)?;
        let mut rows = Rows::new(engine, model)?;
        if let Some(guess) = &self.guess {
            model.check_point("start", guess)?;
            rows.guess = Some(guess.clone().into());
        }
        let request = DrawRequest {
            engine,
            model,
            rows: Arc::new(rows),
            draws: self.draws,
            seed: self.agreed_seed(model.ranks())?,
            budget: self.budget,
            tuning: self.tuning,
            has_gpu: engine.devices().iter().any(|device| device.is_gpu()),
            fit: OnceCell::new(),
            scaling: OnceCell::new(),
        };
        Ok((choice, request))
    }
}

impl Tuning {
    pub fn apply(self, sampler: Sampler) -> Sampler {
        Sampler { tuning: self, ..sampler }
    }
}
