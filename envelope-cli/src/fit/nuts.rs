//! Markov chains from nuts-rs, in coordinates in which the posterior is about standard normal.

use super::dispersion::Rescaling;
use super::problem::Drawn;
use super::result::Run;
use crate::failure::{Failure, Outcome};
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

/// Higher than nuts-rs's 0.8, which leaves divergences on skewed posteriors.
const TARGET_ACCEPTANCE: f64 = 0.9;
/// The pace is judged after this long.
const PILOT: Duration = Duration::from_secs(2);

/// What the chains draw from.
pub struct Target<'a> {
    pub model: &'a Model,
    pub mode: &'a Mode,
    /// It takes the last coordinate.
    pub dispersion: Option<Rescaling<'a>>,
}

impl Target<'_> {
    fn width(&self) -> usize {
        self.model.coefficients() + usize::from(self.dispersion.is_some())
    }
}

/// The target, at `mode + scale * z`.
struct Whitened<'a> {
    target: &'a Target<'a>,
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
        let (&Target { mut model, mode, ref dispersion }, last) = (self.target, self.point.len());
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
pub struct Plan {
    pub chains: usize,
    pub warmup: usize,
    pub draws_per_chain: usize,
}

/// What went wrong after the warm-up, over all chains.
#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct Troubles {
    pub divergences: usize,
    pub at_max_depth: usize,
}

struct Job<'a> {
    target: &'a Target<'a>,
    plan: Plan,
    seed: u64,
    ask_above: Duration,
    start: Instant,
    steps: AtomicU64,
    is_confirmed: OnceLock<bool>,
}

/// The draws come chain after chain.
pub fn run(target: &Target, plan: Plan, seed: u64, ask_above: Duration) -> Outcome<Drawn> {
    let (steps, is_confirmed) = Default::default();
    let job = Job { target, plan, seed, ask_above, start: Instant::now(), steps, is_confirmed };
    // One draw per column, until the end.
    let mut z = DMatrix::zeros(target.width(), plan.chains * plan.draws_per_chain);
    let shares = z.as_mut_slice().par_chunks_mut(target.width() * plan.draws_per_chain);
    let each = shares.enumerate().map(|(index, draws)| job.chain(index as u64, draws));
    let troubles = each.try_reduce(Troubles::default, |a, b| {
        Ok(Troubles {
            divergences: a.divergences + b.divergences,
            at_max_depth: a.at_max_depth + b.at_max_depth,
        })
    })?;
    let (Target { mode, dispersion, .. }, last) = (target, target.model.coefficients());
    let mut draws = mode.scale() * z.rows(0, last);
    draws.column_iter_mut().for_each(|mut draw| draw += mode.point());
    let dispersions =
        dispersion.as_ref().map(|own| z.row(last).iter().map(|&z| own.dispersion(z)).collect());
    Ok(Drawn {
        mode: mode.point().clone(),
        values: draws.transpose(),
        dispersions,
        run: Run::Nuts { plan, troubles },
    })
}

impl Job<'_> {
    fn chain(&self, index: u64, draws: &mut [f64]) -> Outcome<Troubles> {
        let failed = |cause: String| {
            Failure::refused(format!("chain {} of NUTS failed: {cause}", index + 1))
        };
        let mut settings =
            DiagNutsSettings { num_tune: self.plan.warmup as u64, ..DiagNutsSettings::default() };
        settings.adapt_options.step_size_settings.target_accept = TARGET_ACCEPTANCE;
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(index);
        let (width, zeros) = (self.target.width(), self.target.mode.point() * 0.0);
        let density = Whitened { target: self.target, point: zeros.clone(), gradient: zeros };
        let mut chain = settings
            .new_chain(index, CpuMath::new(density), &mut random)
            .map_err(|error| failed(error.to_string()))?;

        // Starts are wider than the posterior, so that R-hat can tell, but must lie inside its domain.
        let mut starts = (0..40).map(|tries| {
            (0..width)
                .map(|_| random.random_range(-2.0..2.0) * 0.7_f64.powi(tries))
                .collect::<Vec<_>>()
        });
        starts
            .find(|start| chain.set_position(start).is_ok())
            .ok_or_else(|| failed("it found no start".to_owned()))?;

        let mut troubles = Troubles::default();
        for step in 0..self.plan.warmup + self.plan.draws_per_chain {
            let (z, progress) = chain.draw().map_err(|error| failed(format!("{error:#}")))?;
            if let Some(kept) = step.checked_sub(self.plan.warmup) {
                draws[kept * width..][..width].copy_from_slice(&z);
                troubles.divergences += usize::from(progress.diverging);
                troubles.at_max_depth +=
                    usize::from(progress.num_steps + 1 >= 1 << settings.maxdepth);
            }
            self.count_step()?;
        }
        Ok(troubles)
    }

    fn count_step(&self) -> Outcome<()> {
        let total = (self.plan.chains * (self.plan.warmup + self.plan.draws_per_chain)) as u64;
        let (done, elapsed) = (self.steps.fetch_add(1, Relaxed) + 1, self.start.elapsed());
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
