//! Draws from warmed chains, and runs on until the draws pass their checks.

use super::convergence::{Convergence, EFFECTIVE_SHARE, Verdict};
use super::evidence::{self, FIRST_POINTS};
use super::warm_up::Warmed;
use crate::backend::Monitor;
use crate::engine::Placement;
use crate::mode::Rows;
use crate::mode::refusals::out_of_memory;
use crate::sampler::cost::{Budget, Cost, FEWEST_CHAIN_DRAWS};
use crate::sampler::method::{DrawRequest, DrawSource};
use crate::sampler::posterior::{Evidence, Posterior};
use crate::{Error, Method, memory};
use nalgebra::DMatrix;
use std::ops::Range;
use std::sync::Arc;

/// A shorter chain could not be diagnosed.
const SHORTEST_CHAIN: usize = 32;
/// A further run aims this far above the effective share that it needs.
const MARGIN: f64 = 1.25;
/// A further run is thinned by between these factors more.
const GROWTH: [f64; 2] = [1.2, 8.0];
/// Thinning by less than this factor more keeps a share of the old draws.
const KEEPS_BELOW: f64 = 3.0;
/// Chains that do not mix at this thinning, and have gained little from the last increase, are given up.
const HOPELESS_THINNING: f64 = 200.0;
/// A whole chain that is worth no more than this many draws has never left its mode.
const TRAPPED_SIZE: f64 = 2.5;
const MOST_RUNS: usize = 12;

/// What is left of one call's budget.
pub struct Allowance {
    pub budget: Budget,
    monitor: Arc<Monitor>,
    start: u64,
}

impl Allowance {
    /// The budget runs from `start` evaluations.
    pub fn new(given: Option<u64>, placement: &Placement, rows: &Rows, start: u64) -> Self {
        Allowance {
            budget: Budget::new(given, placement.has_gpu(), &rows.model),
            monitor: rows.monitor.clone(),
            start,
        }
    }

    fn spent(&self) -> f64 {
        (self.monitor.count() - self.start) as f64
    }

    pub fn left(&self) -> f64 {
        self.budget.all - self.spent()
    }
}

pub struct ChainSource {
    warmed: Warmed,
    placement: Placement,
    rows: Arc<Rows>,
    budget: Option<u64>,
    /// The number of separate modes that were found.
    modes: usize,
    /// The evidence, once chains that passed their checks have given it.
    evidence: Option<Evidence>,
}

/// The draws of one call. Each column has `length` draws of all chains, a transition at a time.
struct Run {
    numbers: Vec<f64>,
    chains: usize,
    length: usize,
    /// The transitions before the first draw, and the divergences since.
    warm_up: u32,
    divergences: u64,
}

impl Run {
    /// Moves every `factor`-th draw of each chain to the front, and returns how many those are.
    fn thin(&mut self, factor: f64) -> usize {
        let kept = (self.length as f64 / factor) as usize;
        for column in self.numbers.chunks_exact_mut(self.chains * self.length) {
            for draw in 0..kept {
                let from = (self.length - 1 - ((kept - 1 - draw) as f64 * factor).round() as usize)
                    * self.chains;
                column.copy_within(from..from + self.chains, draw * self.chains);
            }
        }
        kept
    }

    /// The first draws, as a matrix.
    fn into_matrix(mut self, draws: usize) -> DMatrix<f64> {
        let pitch = self.chains * self.length;
        let width = self.numbers.len() / pitch;
        if draws < pitch {
            (1..width)
                .for_each(|k| self.numbers.copy_within(k * pitch..k * pitch + draws, k * draws));
            self.numbers.truncate(width * draws);
        }
        DMatrix::from_vec(draws, width, self.numbers)
    }
}

impl ChainSource {
    pub fn new(warmed: Warmed, placement: Placement, modes: usize, request: &DrawRequest) -> Self {
        ChainSource {
            warmed,
            placement,
            rows: request.rows.clone(),
            budget: request.budget,
            modes,
            evidence: None,
        }
    }

    /// The evaluations that one transition of all chains takes.
    fn per_transition(&self) -> f64 {
        self.warmed.ensemble.count() as f64 * f64::from(self.warmed.tuner.motion().steps)
    }

    /// The evaluations for this many draws of each chain at this thinning, and for the evidence.
    fn work(&self, length: usize, thinning: f64) -> f64 {
        let chains = self.warmed.ensemble.count();
        let snapshots = if self.evidence.is_some() { 0 } else { FIRST_POINTS.div_ceil(chains) };
        let transitions =
            (length as f64 * thinning).ceil() + (snapshots * evidence::spacing(thinning)) as f64;
        transitions * self.per_transition() + (snapshots * chains) as f64
    }

    /// The most thinning, up to the one wanted, that the budget allows.
    fn affordable(&self, length: usize, wanted: f64, allowance: &Allowance) -> f64 {
        let mut tries = std::iter::successors(Some(wanted), |thinning| Some(0.95 * thinning));
        tries
            .find(|&thinning| thinning < 1.0 || self.work(length, thinning) <= allowance.left())
            .map_or(1.0, |own| own.max(1.0))
    }

    /// Fills these draws of each chain, and diagnoses the whole run.
    fn fill(&mut self, run: &mut Run, draws: Range<usize>) -> Result<Verdict, Error> {
        let thinning = self.warmed.thinning;
        self.monitor().forecast(&self.rows.model, self.work(draws.len(), thinning) as u64);
        let Warmed { ensemble, tuner, .. } = &mut self.warmed;
        let transitions = (draws.len() as f64 * thinning).ceil() as usize;
        let keeps = |index: usize| {
            (index + 1) * draws.len() / transitions > index * draws.len() / transitions
        };
        let columns = run.numbers.chunks_exact_mut(run.chains * run.length);
        let mut columns: Vec<_> =
            columns.map(|column| &mut column[draws.start * run.chains..]).collect();
        if draws.start == 0 {
            run.warm_up = ensemble.transitions;
            run.divergences = 0;
        }
        run.divergences += ensemble
            .advance(&mut self.placement, tuner.motion(), transitions, &keeps, &mut columns)?
            .divergences;
        let all = f64::from(ensemble.transitions - run.warm_up) * run.chains as f64;
        Ok(Verdict::of(
            &run.numbers,
            run.chains,
            run.length,
            tuner.harmful(run.divergences) as f64 / all,
        ))
    }

    /// Fills the run, and thins it further until it passes its checks. Returns its verdict and, if it still
    /// fails, why it was given up.
    fn converge(
        &mut self,
        run: &mut Run,
        allowance: &Allowance,
    ) -> Result<(Verdict, Option<&'static str>), Error> {
        const STUCK: &str = "longer runs would not help";
        let mut verdict = self.fill(run, 0..run.length)?;
        let mut earlier_share = 0.0;
        for _ in 1..MOST_RUNS {
            if verdict.faults(0).is_empty() {
                return Ok((verdict, None));
            }
            log::debug!(
                "at a thinning of {:.1}, {:?}",
                self.warmed.thinning,
                verdict.faults(run.chains * run.length)
            );
            let share = verdict.effective_share();
            let thinning = self.warmed.thinning;
            let is_stuck =
                thinning >= HOPELESS_THINNING || (self.modes > 1 && !verdict.has_mixed());
            let has_no_crossing = self.modes > 1 && share * run.length as f64 <= TRAPPED_SIZE;
            if has_no_crossing || (is_stuck && share < 1.5 * earlier_share) {
                return Ok((verdict, Some(STUCK)));
            }
            earlier_share = share;
            let tuner = self.warmed.tuner;
            let least = if verdict.has_diverged() { 1.0 } else { GROWTH[0] };
            if verdict.has_diverged() {
                self.warmed.tuner.shorten_step();
            }
            let wanted = thinning * (MARGIN * EFFECTIVE_SHARE / share).clamp(least, GROWTH[1]);
            let factor = self.affordable(run.length, wanted, allowance) / thinning;
            if factor < least || self.work(run.length, thinning * factor) > allowance.left() {
                self.warmed.tuner = tuner;
                return Ok((verdict, Some("the budget allows no longer run")));
            }
            self.warmed.thinning *= factor;
            let is_sound = verdict.has_mixed() && !verdict.has_diverged() && factor < KEEPS_BELOW;
            let kept = if is_sound { run.thin(factor) } else { 0 };
            verdict = self.fill(run, kept..run.length)?;
        }
        let reason = (!verdict.faults(0).is_empty()).then_some(STUCK);
        Ok((verdict, reason))
    }

    fn shortfall(&self, verdict: &Verdict, draws: usize, reason: &str) -> String {
        let modes = match self.modes {
            1 => String::new(),
            modes => format!("; the posterior has at least {modes} separate modes or plateaus"),
        };
        format!(
            "the chains have not converged, so neither the draws nor the evidence can be trusted: {}, and {reason}{modes}",
            verdict.faults(draws).join(", ")
        )
    }
}

impl DrawSource for ChainSource {
    fn method(&self) -> Method {
        Method::Chains
    }

    fn coefficients(&self) -> usize {
        self.rows.model.coefficients
    }

    fn monitor(&self) -> &Monitor {
        &self.rows.monitor
    }

    fn candidates_per_draw(&self) -> f64 {
        self.warmed.thinning
    }

    fn draw(&mut self, draws: usize, start: u64) -> Result<Posterior, Error> {
        let allowance = Allowance::new(self.budget, &self.placement, &self.rows, start);
        let chains = self.warmed.ensemble.count();
        let length = draws.max(FEWEST_CHAIN_DRAWS).div_ceil(chains).max(SHORTEST_CHAIN);
        allowance
            .budget
            .allow(&Cost::of_chains(draws, allowance.spent() + self.work(length, 1.0)))?;
        self.warmed.thinning = self.affordable(length, self.warmed.thinning, &allowance);
        let numbers = memory::zeros((chains * length) as u64, self.coefficients());
        let numbers = numbers.map_err(|needed| out_of_memory(draws, &needed))?;
        let mut run = Run { numbers, chains, length, warm_up: 0, divergences: 0 };
        let (verdict, reason) = self.converge(&mut run, &allowance)?;
        let shortfall = reason.map(|reason| self.shortfall(&verdict, draws, reason));

        let has_time = |more: f64| shortfall.is_none() && more < allowance.left();
        let estimate = || evidence::estimate(&mut self.warmed, &mut self.placement, has_time);
        let evidence = self.evidence.map_or_else(estimate, Ok)?;
        self.evidence = shortfall.is_none().then_some(evidence);
        self.monitor().finish()?;

        let Warmed { ensemble, scaling, tuner, thinning, .. } = &self.warmed;
        let mut report = self.report(&self.placement, &self.rows.model);
        report.shortfall = shortfall.clone().inspect(|text| log::warn!("{text}"));
        let convergence = Convergence {
            chains,
            warm_up: run.warm_up,
            steps: tuner.motion().steps,
            thinning: *thinning,
            divergences: run.divergences,
            mixing: verdict.mixing.iter().map(|own| own.times(draws as f64)).collect(),
            shortfall,
        };
        Ok(Posterior {
            draws: run.into_matrix(draws),
            dispersions: None,
            mode: scaling.fit.mode.clone(),
            evidence,
            cells: 0,
            candidates: u64::from(ensemble.transitions) * chains as u64,
            evaluations: self.monitor().count(),
            seed: ensemble.target.seed,
            convergence: Some(convergence),
            report,
        })
    }
}
