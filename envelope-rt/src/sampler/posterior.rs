//! The sampler's result.

use super::chains::Convergence;
use super::summary::{self, Summary};
use crate::{Method, Report};
use nalgebra::{DMatrix, DVector};
use std::fmt;

/// Draws from a posterior, with the evidence and what they cost. Its `Display` is a
/// [`table`](Self::table) with the coefficients named `b0`, `b1` and so on.
///
/// ```
/// use envelope_rt::{Data, Engine, Model, Prior, Sampler, ToMatrix, ToVector, families};
///
/// let data = Data::new([[1.0]].to_matrix()?, [2.0].to_vector());
/// let prior = Prior::normal([0.0].to_vector(), [[1.0]].to_matrix()?)?;
/// let model = Model::new(families::GaussianIdentity::new(1.0)?, data, prior)?;
/// let posterior = Sampler::new(10_000).seed(1).run(&Engine::cpu(), &model)?;
///
/// // The prior and the row weigh the same, so the posterior has mean 1 and variance 1/2.
/// let summary = posterior.summaries()[0];
/// assert!((posterior.mode()[0] - 1.0).abs() < 1e-9);
/// assert!((summary.mean - 1.0).abs() < 0.04);
/// assert!((summary.sd - 0.5_f64.sqrt()).abs() < 0.03);
/// # Ok::<(), envelope_rt::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Posterior {
    pub(super) draws: DMatrix<f64>,
    pub(super) dispersions: Option<DVector<f64>>,
    pub(super) mode: DVector<f64>,
    pub(super) evidence: Evidence,
    pub(super) cells: u64,
    pub(super) candidates: u64,
    pub(super) evaluations: u64,
    pub(super) seed: u64,
    pub(super) convergence: Option<Convergence>,
    pub(super) report: Report,
}

#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    pub log: f64,
    pub se: f64,
}

impl Posterior {
    /// One draw per row, and one column per coefficient.
    pub fn draws(&self) -> &DMatrix<f64> {
        &self.draws
    }

    /// The dispersion of each draw, if it was [unknown](crate::Sampler::unknown_dispersion).
    pub fn dispersions(&self) -> Option<&DVector<f64>> {
        self.dispersions.as_ref()
    }

    /// The coefficients at which `f` is least. On a kink or at the edge of the domain, the point is
    /// only near that. With an unknown dispersion, it is the mode given that dispersion's logarithm is
    /// at its own mode.
    pub fn mode(&self) -> &DVector<f64> {
        &self.mode
    }

    /// Each coefficient's mean, standard deviation and quantiles, computed on each call. For Markov chains, the
    /// standard error of a mean comes from its effective sample size.
    pub fn summaries(&self) -> Vec<Summary> {
        let mut summaries = summary::of_columns(&self.draws);
        for (summary, mixing) in
            summaries.iter_mut().zip(self.convergence.iter().flat_map(Convergence::mixing))
        {
            summary.mean_se = summary.sd / mixing.ess_bulk.max(1.0).sqrt();
        }
        summaries
    }

    /// Whether the draws are exact and independent. If not, they come from Markov chains.
    pub fn is_exact(&self) -> bool {
        self.convergence.is_none()
    }

    /// The diagnostics of Markov chains, or `None` for exact draws. Look at their
    /// [`shortfall`](Convergence::shortfall) before using the draws.
    pub fn convergence(&self) -> Option<&Convergence> {
        self.convergence.as_ref()
    }

    /// The summary of the dispersion's draws, if the dispersion was unknown.
    pub fn dispersion_summary(&self) -> Option<Summary> {
        self.dispersions.as_ref().map(|draws| Summary::of_checked(draws.as_slice()))
    }

    /// The summaries as a table for people, with the evidence and the counts under it. Coefficients
    /// past the end of `names` keep their default names.
    pub fn table(&self, names: &[impl AsRef<str>]) -> String {
        let name = |k: usize| {
            names.get(k).map_or_else(|| format!("b{k}"), |name| name.as_ref().to_owned())
        };
        let coefficients = self.summaries().into_iter().enumerate().map(|(k, row)| (name(k), row));
        let dispersion = self.dispersion_summary().map(|row| ("dispersion".to_owned(), row));
        let Posterior { evidence: Evidence { log, se }, cells, candidates, evaluations, .. } = self;
        let draws = self.draws.nrows();
        let source = match (self.method(), &self.convergence) {
            (_, Some(chains)) => format!("from {} Markov chains", chains.chains()),
            (Method::Rowwise, _) => {
                format!("from {candidates} candidates under the row-wise envelope")
            }
            _ => format!("from {candidates} candidates in {cells} cells"),
        };
        let mixing = self.convergence.as_ref().map_or(&[][..], Convergence::mixing);
        let mut text = format!(
            "{}\nlog evidence {log:.3} (standard error {se:.3})\n{draws} draws {source}; {evaluations} evaluations of f",
            summary::table(coefficients.chain(dispersion), mixing),
        );
        text.extend(
            self.report
                .method_reason()
                .map(|reason| format!("\n{}, because {reason}", self.method().description())),
        );
        if let Some(chains) = &self.convergence {
            text += &format!("\ndivergences: {}", chains.divergences());
            text.extend(chains.shortfall().map(|shortfall| format!("\nWARNING: {shortfall}")));
        }
        text
    }

    /// The logarithm of the integral of the likelihood times the normalised prior.
    pub fn log_evidence(&self) -> f64 {
        self.evidence.log
    }

    /// The Monte Carlo standard error of [`log_evidence`](Self::log_evidence). It is 0 for a Gaussian
    /// model, and itself rough with under a hundred draws.
    pub fn log_evidence_se(&self) -> f64 {
        self.evidence.se
    }

    /// The method that made the draws: [`Method::Exact`] for a closed form, and otherwise the one that was chosen.
    pub fn method(&self) -> Method {
        self.report.method().unwrap_or_default()
    }

    /// The [envelope's number of cells](crate::Envelope::cells), or 0 for a closed form.
    pub fn cells(&self) -> u64 {
        self.cells
    }

    /// The number of candidates that were put to the accept test. For Markov chains, these are all transitions.
    pub fn candidates(&self) -> u64 {
        self.candidates
    }

    /// Every evaluation of `f` at a point, with or without derivatives, in building and in drawing. A
    /// candidate that reads only a few rows counts as a fraction of one.
    pub fn evaluations(&self) -> u64 {
        self.evaluations
    }

    /// The seed that gives these draws again.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Which method ran and where, and why.
    pub fn report(&self) -> &Report {
        &self.report
    }
}

impl fmt::Display for Posterior {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.table(&[""; 0]))
    }
}
