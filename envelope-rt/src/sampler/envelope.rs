//! A built envelope, whichever method is behind it.

use super::method::DrawSource;
use super::posterior::Posterior;
use crate::mode::refusals::out_of_memory;
use crate::ranks::digest;
use crate::{Error, ErrorKind, Method, memory};
use nalgebra::DMatrix;
use std::fmt;
use std::ops::Range;

/// A bound over one model's posterior, or its warmed Markov chains, from [`Sampler::build`](crate::Sampler::build).
///
/// ```
/// use envelope_rt::nalgebra::{DMatrix, DVector};
/// use envelope_rt::{Data, Engine, Model, Prior, Sampler, families};
///
/// let data = Data::new(DMatrix::identity(2, 2), DVector::from_vec(vec![4.0, 9.0]));
/// let prior = Prior::normal(DVector::zeros(2), DMatrix::identity(2, 2) / 100.0)?;
/// let model = Model::new(families::PoissonLog, data, prior)?;
///
/// let mut envelope = Sampler::new(1000).tangents(3).build(&Engine::cpu(), &model)?;
/// assert_eq!((envelope.cells(), envelope.tangents()), (9, &[3, 3][..]));
/// assert_ne!(envelope.draw(1)?.draws(), envelope.draw(1)?.draws());
/// # Ok::<(), envelope_rt::Error>(())
/// ```
pub struct Envelope {
    source: Box<dyn DrawSource>,
    tangents: Vec<usize>,
    /// Why its method was chosen.
    reason: String,
    /// The error that proved the bound wrong, if any. After it, nothing that the envelope yielded can be
    /// trusted.
    refutation: Option<Error>,
}

impl Envelope {
    pub(super) fn new(source: Box<dyn DrawSource>, tangents: Vec<usize>, reason: String) -> Self {
        Envelope { tangents, source, reason, refutation: None }
    }

    /// The method that draws from it: [`Method::Exact`] for a closed form, and otherwise the one that was chosen.
    pub fn method(&self) -> Method {
        self.source.method()
    }

    /// The number of cells. A Gaussian model in closed form has none. Those of a row-wise envelope are equal
    /// shares of its candidates.
    pub fn cells(&self) -> u64 {
        self.source.cells()
    }

    /// The tangents on each axis of the grid. If the planner has preferred the row-wise envelope, they are those
    /// of the grid that it passed over. Otherwise there are none.
    ///
    /// The axes are not the coefficients, but the combinations of them that are independent under
    /// both the prior and the posterior's normal approximation. The data inform the first one most.
    pub fn tangents(&self) -> &[usize] {
        &self.tangents
    }

    /// The candidates to expect for each draw. The estimate improves as draws are made.
    pub fn candidates_per_draw(&self) -> f64 {
        self.source.candidates_per_draw()
    }

    /// The evaluations of `f` so far, building and drawing.
    pub fn evaluations(&self) -> u64 {
        self.source.monitor().count()
    }

    /// Makes more draws, independent of all earlier ones if they are exact. The result's evidence and counts cover the
    /// envelope's whole life so far.
    ///
    /// # Errors
    ///
    /// Fails as [`Sampler::build`](crate::Sampler::build) does, and also if the draws would not fit in
    /// memory.
    pub fn draw(&mut self, draws: usize) -> Result<Posterior, Error> {
        self.together(|envelope| {
            check_some(draws)?;
            check_memory(draws, envelope.source.coefficients())?;
            envelope.source.monitor().ranks.require_same("numbers of draws", draws as u64)?;
            envelope.draw_from(draws, envelope.evaluations())
        })
    }

    /// Runs a range of cells by itself, so that one job can be shared out.
    ///
    /// Ranges that cover all cells give, between them, a Poisson number of independent draws, with a
    /// mean near the number that the sampler was made for. Shuffle them before using only some. The
    /// points depend on the seed alone: not on how the cells are divided, nor on earlier calls.
    ///
    /// # Errors
    ///
    /// Fails as [`draw`](Self::draw) does, and also if there are no such cells.
    pub fn draw_cells(&mut self, cells: Range<u64>) -> Result<DMatrix<f64>, Error> {
        self.together(|envelope| {
            let all = envelope.cells();
            if all > 0 && (cells.start > cells.end || cells.end > all) {
                let problem = format!("is {cells:?}, but the envelope has {all} cells");
                return Err(Error::invalid("cells", problem));
            }
            envelope.source.monitor().ranks.require_same("cells", digest(&cells))?;
            envelope.unless_refuted(|source| source.draw_cells(cells))
        })
    }

    /// Starts a call. Ranks that were interrupted may have stopped at different places, so their envelope is spoilt.
    fn together<T>(
        &mut self,
        call: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.source.monitor().restart();
        let ranks = self.source.monitor().ranks.clone();
        ranks.together(|| call(self)).inspect_err(|error| {
            if !ranks.is_alone()
                && !matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::OverBudget)
            {
                let message = format!(
                    "the envelope must be built again, since its ranks met this error: {error}"
                );
                self.refutation.get_or_insert(Error::new(ErrorKind::Ranks, message));
            }
        })
    }

    /// Makes draws, and charges the budget with every evaluation after the first `start`.
    pub(super) fn draw_from(&mut self, draws: usize, start: u64) -> Result<Posterior, Error> {
        let mut posterior = self.unless_refuted(|source| source.draw(draws, start))?;
        posterior.report.method_reason = Some(self.reason.clone());
        Ok(posterior)
    }

    fn unless_refuted<T>(
        &mut self,
        work: impl FnOnce(&mut dyn DrawSource) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if let Some(refutation) = &self.refutation {
            return Err(refutation.clone());
        }
        work(&mut *self.source).inspect_err(|error| {
            if matches!(error.kind(), ErrorKind::NotLogConcave | ErrorKind::Imprecise) {
                self.refutation = Some(error.clone());
            }
        })
    }
}

impl fmt::Debug for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Envelope")
            .field("method", &self.method())
            .field("cells", &self.cells())
            .field("tangents", &self.tangents)
            .field("candidates_per_draw", &self.candidates_per_draw())
            .finish_non_exhaustive()
    }
}

pub(super) fn check_some(draws: usize) -> Result<(), Error> {
    if draws == 0 { Err(Error::invalid("draws", "is 0, but must be at least 1")) } else { Ok(()) }
}

/// Checks that the draws fit in memory. For a moment they exist in both coordinate systems, along with
/// their order and spare capacity.
pub(super) fn check_memory(draws: usize, coefficients: usize) -> Result<(), Error> {
    memory::zeros::<f64>(draws as u64, 3 * coefficients + 2)
        .map(drop)
        .map_err(|needed| out_of_memory(draws, &needed))
}
