//! What Markov chains report of themselves.

use super::mixing::{Diagnostics, Mixing};
use crate::threads::in_parallel;
use crate::{Error, Ranks};
use nalgebra::DMatrix;

/// This is the threshold that Vehtari and others (2021) recommend.
const LARGEST_RHAT: f64 = 1.01;
/// By chance, the ranks' means almost never vary by this many times their squared standard error.
const CHANCE_SPREAD: f64 = 20.0;
/// More than this share of divergent transitions shortens the step, and in the end is a shortfall.
pub const DIVERGENT_SHARE: f64 = 1e-3;
/// At least this share of the draws should be effective.
pub const EFFECTIVE_SHARE: f64 = 0.5;
/// The chains are alike, so the diagnostics take only as many of them as hold about this many draws.
const DIAGNOSED_DRAWS: usize = 1 << 14;
const FEWEST_DIAGNOSED_CHAINS: usize = 64;

/// How the Markov chains behind a [`Posterior`](crate::Posterior) ran, and whether they can be trusted.
#[derive(Clone, Debug)]
pub struct Convergence {
    pub(super) chains: usize,
    pub(super) warm_up: u32,
    pub(super) steps: u32,
    pub(super) thinning: f64,
    pub(super) divergences: u64,
    pub(super) mixing: Vec<Mixing>,
    pub(super) shortfall: Option<String>,
}

impl Convergence {
    /// Why the draws cannot be trusted, or `None` if they have passed every check.
    pub fn shortfall(&self) -> Option<&str> {
        self.shortfall.as_deref()
    }

    /// R-hat and the effective sample sizes, for each coefficient.
    pub fn mixing(&self) -> &[Mixing] {
        &self.mixing
    }

    /// The transitions behind these draws whose energy went astray. Each was rejected.
    pub fn divergences(&self) -> u64 {
        self.divergences
    }

    /// The number of chains. Row `r` of the draws belongs to chain `r % chains`.
    pub fn chains(&self) -> usize {
        self.chains
    }

    /// The transitions that each chain made before the first of these draws.
    pub fn warm_up(&self) -> u32 {
        self.warm_up
    }

    /// The gradients in each transition.
    pub fn steps(&self) -> u32 {
        self.steps
    }

    /// The mean number of transitions from one of a chain's draws to the next.
    pub fn thinning(&self) -> f64 {
        self.thinning
    }

    /// The diagnostics of all ranks' chains, of whose draws `kept` are used. The settings stay this rank's.
    pub(crate) fn joined(
        self,
        ranks: &Ranks,
        draws: &DMatrix<f64>,
        kept: usize,
    ) -> Result<Self, Error> {
        ranks
            .require_same("devices, and so run different numbers of chains", self.chains as u64)?;
        let count = ranks.count() as f64;
        let share = kept as f64 / (count * draws.nrows() as f64);
        let mut mixing = Vec::new();
        for (own, column) in self.mixing.iter().zip(draws.column_iter()) {
            let [ess_bulk, ess_tail, mean, within] =
                [own.ess_bulk, own.ess_tail, column.mean(), column.variance()]
                    .map(|own| ranks.sum(own));
            // Ranks whose chains have settled in different modes show it only in the spread of their means.
            let between = ranks.sum((column.mean() - mean / count).powi(2)) / within;
            let excess = if between.is_finite() {
                (between - CHANCE_SPREAD * count / ess_bulk).max(0.0)
            } else {
                0.0
            };
            let rhat = ranks.most(own.rhat).hypot(excess.sqrt());
            mixing.push(Mixing { rhat, ess_bulk, ess_tail }.times(share));
        }
        let rhat = mixing.iter().map(|own| own.rhat).fold(1.0, f64::max);
        let disagreement = (rhat > LARGEST_RHAT).then(|| {
            format!("the chains of different ranks disagree, so neither the draws nor the evidence can be trusted: R-hat reaches {rhat:.3}")
        });
        Ok(Convergence {
            chains: self.chains * ranks.count(),
            divergences: ranks.total(self.divergences as usize) as u64,
            shortfall: ranks
                .gather_texts(self.shortfall.as_deref())
                .into_iter()
                .next()
                .or(disagreement),
            mixing,
            ..self
        })
    }
}

/// The diagnostics of one run, with the effective sizes as shares of its draws.
pub struct Verdict {
    pub mixing: Vec<Mixing>,
    pub divergent_share: f64,
}

impl Verdict {
    /// Each column holds `length` draws of all chains, a transition at a time.
    pub fn of(columns: &[f64], chains: usize, length: usize, divergent_share: f64) -> Self {
        let taken = (DIAGNOSED_DRAWS / length).max(FEWEST_DIAGNOSED_CHAINS).min(chains);
        let diagnostics = Diagnostics::new(taken, length, true);
        let of_column = |column: &[f64]| {
            let draws: Vec<f64> =
                column.chunks_exact(chains).flat_map(|row| &row[..taken]).copied().collect();
            diagnostics.of(&draws).times(1.0 / draws.len() as f64)
        };
        Verdict {
            mixing: in_parallel(columns.chunks_exact(chains * length), of_column),
            divergent_share,
        }
    }

    fn rhat(&self) -> f64 {
        self.mixing.iter().map(|own| own.rhat).fold(1.0, f64::max)
    }

    pub fn effective_share(&self) -> f64 {
        self.mixing.iter().map(|own| own.ess_bulk.min(own.ess_tail)).fold(f64::INFINITY, f64::min)
    }

    pub fn has_mixed(&self) -> bool {
        self.rhat() <= LARGEST_RHAT
    }

    pub fn has_diverged(&self) -> bool {
        self.divergent_share > DIVERGENT_SHARE
    }

    /// What falls short, for this many draws.
    pub fn faults(&self, draws: usize) -> Vec<String> {
        let share = self.effective_share();
        let checks = [
            (!self.has_mixed(), format!("R-hat reaches {:.3}", self.rhat())),
            (
                share < EFFECTIVE_SHARE,
                format!("only {:.0} of the {draws} draws are effective", share * draws as f64),
            ),
            (
                self.has_diverged(),
                format!("{:.1}% of the transitions diverged", 100.0 * self.divergent_share),
            ),
        ];
        checks.into_iter().filter_map(|(fails, text)| fails.then_some(text)).collect()
    }
}

impl Mixing {
    /// The same mixing, for this many times the draws.
    pub(super) fn times(self, factor: f64) -> Mixing {
        Mixing { ess_bulk: self.ess_bulk * factor, ess_tail: self.ess_tail * factor, ..self }
    }
}
