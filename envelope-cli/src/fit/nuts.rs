//! Markov chains from nuts-rs, in coordinates in which the posterior is about standard normal.

use super::dispersion::Rescaling;
use super::prepared::Draws;
use super::result::MethodRecord;
use crate::failure::{Failure, Result};
use crate::terminal;
use envelope_rt::nalgebra::{DMatrix, DVector, DVectorView, DVectorViewMut};
use envelope_rt::nuts_rs::rand::rngs::ChaCha8Rng;
use envelope_rt::nuts_rs::rand::{Rng, RngExt, SeedableRng};
use envelope_rt::nuts_rs::{
    Chain, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, Settings,
};
use envelope_rt::{Error, Mode, Model};
use rayon::prelude::*;
use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// This is higher than nuts-rs's 0.8, which leaves divergences on skewed posteriors.
const TARGET_ACCEPTANCE: f64 = 0.9;
/// The pace is judged after this long.
const PILOT: Duration = Duration::from_secs(2);
/// A chain starts within this many standard deviations of the mode on each axis.
const START_RADIUS: f64 = 2.0;
/// After a start outside the domain, the radius shrinks by this factor, to a millionth at last.
const START_SHRINKAGE: f64 = 0.7;
const START_ATTEMPTS: i32 = 40;

/// What the chains draw from.
pub struct NutsTarget<'a> {
    pub model: &'a Model,
    pub mode: &'a Mode,
    /// An unknown dispersion, which takes the last coordinate.
    pub dispersion: Option<Rescaling<'a>>,
}

impl NutsTarget<'_> {
    fn width(&self) -> usize {
        self.model.coefficients() + usize::from(self.dispersion.is_some())
    }
}

/// The target's density as a function of `z`, where the point is `mode + scale * z`.
struct Whitened<'a> {
    target: &'a NutsTarget<'a>,
    point: DVector<f64>,
    gradient: DVector<f64>,
}

impl HasDims for Whitened<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        self.target.model.dim_sizes().into_keys().map(|name| (name, self.dim() as u64)).collect()
    }
}

impl CpuLogpFunc for Whitened<'_> {
    type LogpError = Error;
    type ExpandedVector = Vec<f64>;
    type FlowParameters = ();

    fn dim(&self) -> usize {
        self.target.width()
    }

    fn logp(&mut self, z: &[f64], slopes: &mut [f64]) -> Result<f64, Error> {
        let &NutsTarget { mut model, mode, ref dispersion } = self.target;
        let last = self.point.len();
        self.point.copy_from(mode.point());
        self.point.gemv(1.0, mode.scale(), &DVectorView::from(&z[..last]), 1.0);
        let mut value = model.logp(self.point.as_slice(), self.gradient.as_mut_slice())?;
        if let Some(dispersion) = dispersion {
            (value, slopes[last]) =
                dispersion.apply(z[last], &self.point, value, &mut self.gradient);
        }
        DVectorViewMut::from(&mut slopes[..last]).gemv_tr(1.0, mode.scale(), &self.gradient, 0.0);
        Ok(value)
    }

    fn expand_vector<R: Rng + ?Sized>(
        &mut self,
        _: &mut R,
        z: &[f64],
    ) -> Result<Vec<f64>, CpuMathError> {
        Ok(z.to_vec())
    }
}

#[derive(Clone, Copy, serde::Serialize)]
pub struct ChainPlan {
    pub chains: usize,
    pub warmup: usize,
    pub draws_per_chain: usize,
}

/// What went wrong after the warm-up, over all chains.
#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct ChainEvents {
    pub divergences: usize,
    pub at_max_depth: usize,
}

struct ChainRunner<'a> {
    target: &'a NutsTarget<'a>,
    plan: ChainPlan,
    seed: u64,
    ask_above: Duration,
    start: Instant,
    steps: AtomicU64,
    is_confirmed: OnceLock<bool>,
}

/// Runs the chains in parallel. The draws are returned chain after chain.
pub fn run(target: &NutsTarget, plan: ChainPlan, seed: u64, ask_above: Duration) -> Result<Draws> {
    let job = ChainRunner {
        target,
        plan,
        seed,
        ask_above,
        start: Instant::now(),
        steps: AtomicU64::new(0),
        is_confirmed: OnceLock::new(),
    };
    // Each column is one draw, so that each chain fills a contiguous block.
    let mut z = DMatrix::zeros(target.width(), plan.chains * plan.draws_per_chain);
    let shares = z.as_mut_slice().par_chunks_mut(target.width() * plan.draws_per_chain);
    let each = shares.enumerate().map(|(index, draws)| job.chain(index as u64, draws));
    let events = each.try_reduce(ChainEvents::default, |a, b| {
        Ok(ChainEvents {
            divergences: a.divergences + b.divergences,
            at_max_depth: a.at_max_depth + b.at_max_depth,
        })
    })?;
    let NutsTarget { mode, dispersion, .. } = target;
    let last = target.model.coefficients();
    let mut draws = mode.scale() * z.rows(0, last);
    draws.column_iter_mut().for_each(|mut draw| draw += mode.point());
    let dispersions =
        dispersion.as_ref().map(|own| z.row(last).iter().map(|&z| own.dispersion(z)).collect());
    Ok(Draws {
        mode: mode.point().clone(),
        values: draws.transpose(),
        dispersions,
        run: MethodRecord::of_nuts(plan, events),
        mixing: Vec::new(),
    })
}

impl ChainRunner<'_> {
    fn chain(&self, index: u64, draws: &mut [f64]) -> Result<ChainEvents> {
        let failed = |cause: String| {
            Failure::refused(format!("chain {} of NUTS failed: {cause}", index + 1))
        };
        let mut settings =
            DiagNutsSettings { num_tune: self.plan.warmup as u64, ..DiagNutsSettings::default() };
        settings.adapt_options.step_size_settings.target_accept = TARGET_ACCEPTANCE;
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(index);
        let width = self.target.width();
        let zeros = self.target.mode.point() * 0.0;
        let density = Whitened { target: self.target, point: zeros.clone(), gradient: zeros };
        let mut chain = settings
            .new_chain(index, CpuMath::new(density), &mut random)
            .map_err(|error| failed(error.to_string()))?;

        // Starts are wider than the posterior, so that R-hat can tell, but must lie inside its domain.
        let mut starts = (0..START_ATTEMPTS).map(|tries| {
            (0..width)
                .map(|_| {
                    random.random_range(-START_RADIUS..START_RADIUS) * START_SHRINKAGE.powi(tries)
                })
                .collect::<Vec<_>>()
        });
        starts
            .find(|start| chain.set_position(start).is_ok())
            .ok_or_else(|| failed("it found no start".to_owned()))?;

        let mut events = ChainEvents::default();
        for step in 0..self.plan.warmup + self.plan.draws_per_chain {
            let (z, progress) = chain.draw().map_err(|error| failed(format!("{error:#}")))?;
            if let Some(kept) = step.checked_sub(self.plan.warmup) {
                draws[kept * width..][..width].copy_from_slice(&z);
                events.divergences += usize::from(progress.diverging);
                events.at_max_depth +=
                    usize::from(progress.num_steps + 1 >= 1 << settings.maxdepth);
            }
            self.count_step()?;
        }
        Ok(events)
    }

    fn count_step(&self) -> Result<()> {
        let total = (self.plan.chains * (self.plan.warmup + self.plan.draws_per_chain)) as u64;
        let done = self.steps.fetch_add(1, Relaxed) + 1;
        let elapsed = self.start.elapsed();
        let ask = || {
            let estimate = elapsed.mul_f64(total as f64 / done as f64);
            estimate <= self.ask_above || terminal::confirm(estimate)
        };
        if elapsed > PILOT && !self.is_confirmed.get_or_init(ask) {
            return Err(Failure::interrupted());
        }
        terminal::advance(done, total);
        terminal::check_interruption()
    }
}

#[cfg(test)]
mod tests {
    use envelope_rt::__private::split_mixing;
    use envelope_rt::Mixing;
    use serde_json::Value;

    #[test]
    fn diagnostics_match_rs_posterior() {
        let answers: Value =
            serde_json::from_str(include_str!("../../../envelope-fit/tests/data/answers.json"))
                .unwrap();
        for case in answers["chains"].as_array().unwrap() {
            let number = |key: &str| case[key].as_f64().unwrap();
            let draw = |i: i32, j: i32| {
                (number("speed") * f64::from(i).powf(1.5) + f64::from(j)).sin()
                    * number("spread").powi(j)
                    + number("shift") * f64::from(j)
            };
            let draws: Vec<f64> =
                (1..=3).flat_map(|j| (1..=201).map(move |i| draw(i, j))).collect();
            let Mixing { rhat, ess_bulk, ess_tail, .. } = split_mixing(&draws, 201);
            for (key, got) in [("rhat", rhat), ("ess_bulk", ess_bulk), ("ess_tail", ess_tail)] {
                assert!((got / number(key) - 1.0).abs() < 1e-9, "{key} is {got} for {case}");
            }
        }
    }
}
