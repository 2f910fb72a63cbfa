//! Shares the draws among ranks that each hold the whole model.

use super::builder::Sampler;
use super::chains::Convergence;
use super::envelope::{check_memory, check_some};
use super::posterior::{Evidence, Posterior};
use crate::backend::random::seed_of_rank;
use crate::{Engine, Error, Method, Model, Ranks};
use nalgebra::{DMatrix, DVector};

impl Sampler {
    /// Works like [`run`](Self::run), but each rank makes an equal share of the draws, from a stream of its own.
    /// The call is collective, and every rank must have the whole model.
    ///
    /// Each rank gets all the draws, with the ranks' rows in turn. It also gets one evidence, and for chains one set
    /// of diagnostics. The budget holds for each rank, and the report is about this one.
    ///
    /// # Errors
    ///
    /// Fails on all ranks if [`run`](Self::run) fails on any. It returns [`Ranks`](crate::ErrorKind::Ranks) if they
    /// were given different models, data or settings.
    pub fn run_split(
        &self,
        engine: &Engine,
        model: &Model,
        ranks: &Ranks,
    ) -> Result<Posterior, Error> {
        if ranks.is_alone() {
            return self.run(engine, model);
        }
        ranks.together(|| {
            model.require_whole("a split of the draws")?;
            check_some(self.draws)?;
            check_memory(self.draws, model.coefficients)?;
            ranks.require_same("models or data", model.digest_with_rows())?;
            let seed = self.agreed_seed(ranks)?;
            let mut share = self.clone().seed(seed_of_rank(seed, ranks.rank()));
            share.draws = self.draws.div_ceil(ranks.count());
            share.may_race.get_or_insert(self.seed.is_none());
            // Chains are counted by the kind of device, and the ranks must have equally many.
            let has_gpu = engine.devices().iter().any(|device| device.is_gpu());
            let on_host =
                (!ranks.all(has_gpu) && has_gpu).then(|| engine.on_host("another rank has no GPU"));
            let engine = on_host.as_ref().unwrap_or(engine);

            let mut own = ranks.agree(share.run(engine, model))?;
            // Each rank's pilot has chosen a method, and exact draws cannot be diagnosed as chains.
            if ranks.any(!own.is_exact()) {
                own = ranks.agree(if own.is_exact() {
                    share.method(Method::Chains).run(engine, model)
                } else {
                    Ok(own)
                })?;
            }
            let joined = own.joined(ranks, self.draws)?;
            Ok(Posterior { seed, ..joined })
        })
    }
}

impl Posterior {
    fn joined(mut self, ranks: &Ranks, draws: usize) -> Result<Posterior, Error> {
        let each = self.draws.nrows();
        let in_turn = |own: &[f64]| {
            let parts = ranks.gather(own);
            ranks.check()?;
            let entry =
                |row: usize, k: usize| parts[row % parts.len()][k * each + row / parts.len()];
            Ok::<_, Error>(DMatrix::from_fn(draws, own.len() / each, entry))
        };
        let dispersions = self.dispersions.map(|own| in_turn(own.as_slice())).transpose()?;
        let convergence =
            self.convergence.map(|own| own.joined(ranks, &self.draws, draws)).transpose()?;
        self.report.device = format!(
            "{} ranks that split the draws, this one with {}",
            ranks.count(),
            self.report.device
        );
        self.report.shortfall =
            convergence.as_ref().and_then(Convergence::shortfall).map(str::to_owned);
        Ok(Posterior {
            draws: in_turn(self.draws.as_slice())?,
            dispersions: dispersions.map(|all| DVector::from_column_slice(all.as_slice())),
            mode: ranks.gather(self.mode.as_slice()).swap_remove(0).into(),
            evidence: mean(&ranks.gather(&[[self.evidence.log, self.evidence.se]]).concat()),
            candidates: ranks.gather(&[self.candidates]).concat().iter().sum(),
            evaluations: ranks.gather(&[self.evaluations]).concat().iter().sum(),
            convergence,
            ..self
        })
    }
}

/// The mean of independent estimates, each given as its logarithm and its relative error.
fn mean(estimates: &[[f64; 2]]) -> Evidence {
    let top = estimates.iter().fold(f64::MIN, |top, [log, _]| top.max(*log));
    let sum: f64 = estimates.iter().map(|[log, _]| (log - top).exp()).sum();
    let variance: f64 = estimates.iter().map(|[log, se]| ((log - top).exp() * se).powi(2)).sum();
    Evidence { log: top + (sum / estimates.len() as f64).ln(), se: variance.sqrt() / sum }
}
