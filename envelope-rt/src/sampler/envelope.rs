//! A built envelope, whichever method is behind it.

use super::gaussian::Gaussian;
use super::grid::process::Process;
use super::posterior::Posterior;
use crate::engine::Watch;
use crate::{Error, ErrorKind, memory};
use nalgebra::DMatrix;
use std::fmt;
use std::ops::Range;

/// A bound over one model's posterior, from [`Sampler::build`](crate::Sampler::build).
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
    method: Method,
    tangents: Vec<usize>,
    seed: u64,
    /// Once the bound is known to be wrong, nothing that it yielded can be trusted.
    refutation: Option<Error>,
}

pub(super) enum Method {
    Grid(Box<Process>),
    Gaussian(Box<Gaussian>),
}

impl Envelope {
    pub(super) fn new(method: Method, seed: u64) -> Self {
        let tangents = match &method {
            Method::Grid(process) => process.plan().tangents(),
            Method::Gaussian(_) => Vec::new(),
        };
        Envelope { method, tangents, seed, refutation: None }
    }

    /// The number of cells. A Gaussian model in closed form has none.
    pub fn cells(&self) -> u64 {
        match &self.method {
            Method::Grid(process) => process.plan().partition.cells,
            Method::Gaussian(_) => 0,
        }
    }

    /// The tangents on each axis, or nothing for a closed form.
    ///
    /// The axes are not the coefficients, but the combinations of them that are independent under
    /// both the prior and the posterior's normal approximation. The data inform the first one most.
    pub fn tangents(&self) -> &[usize] {
        &self.tangents
    }

    /// The candidates to expect for each draw. The estimate improves as draws are made.
    pub fn candidates_per_draw(&self) -> f64 {
        match &self.method {
            Method::Grid(process) => process.candidates_per_draw(),
            Method::Gaussian(gaussian) => gaussian.candidates_per_draw(),
        }
    }

    /// The evaluations of `f` so far, building and drawing.
    pub fn evaluations(&self) -> u64 {
        self.watch().count()
    }

    fn watch(&self) -> &Watch {
        match &self.method {
            Method::Grid(process) => process.watch(),
            Method::Gaussian(gaussian) => gaussian.watch(),
        }
    }

    /// Makes more draws, independent of all earlier ones. The result's evidence and counts cover the
    /// envelope's whole life so far.
    ///
    /// # Errors
    ///
    /// As for [`Sampler::build`](crate::Sampler::build), or if the draws would not fit in memory.
    pub fn draw(&mut self, draws: usize) -> Result<Posterior, Error> {
        check_some(draws)?;
        check_room(draws, self.coefficients())?;
        self.watch().restart();
        self.draw_from(draws, self.evaluations())
    }

    /// Runs a range of cells by itself, so that one job can be shared out.
    ///
    /// Ranges that cover all cells give, between them, a Poisson number of independent draws, with a
    /// mean near the number that the sampler was made for. Shuffle them before using only some. The
    /// points depend on the seed alone: not on how the cells are divided, nor on earlier calls.
    ///
    /// # Errors
    ///
    /// As for [`draw`](Self::draw), or if there are no such cells.
    pub fn draw_cells(&mut self, cells: Range<u64>) -> Result<DMatrix<f64>, Error> {
        let all = self.cells();
        self.watch().restart();
        self.unless_refuted(|method| match method {
            Method::Grid(process) if cells.start <= cells.end && cells.end <= all => {
                process.draw_cells(cells)
            }
            Method::Gaussian(_) => {
                Err(Error::invalid("cells", "do not exist in a closed form: use `draw`"))
            }
            Method::Grid(_) => Err(Error::invalid(
                "cells",
                format!("is {cells:?}, but the envelope has {all} cells"),
            )),
        })
    }

    fn coefficients(&self) -> usize {
        match &self.method {
            Method::Grid(_) => self.tangents.len(),
            Method::Gaussian(gaussian) => gaussian.coefficients(),
        }
    }

    /// The budget runs from `start` evaluations.
    pub(super) fn draw_from(&mut self, draws: usize, start: u64) -> Result<Posterior, Error> {
        let (seed, cells) = (self.seed, self.cells());
        self.unless_refuted(|method| match method {
            Method::Gaussian(gaussian) => gaussian.draw(draws),
            Method::Grid(process) => {
                let draws = process.draw(draws, start)?;
                let standard = &process.sweeper.standard;
                let mut report =
                    process.sweeper.site.report(&standard.model, process.watch().count());
                report.estimate = process.watch().progress().estimate();
                Ok(Posterior {
                    draws,
                    dispersions: None,
                    mode: standard.scaling.fit.mode.clone(),
                    evidence: process.evidence(),
                    cells,
                    candidates: process.tally.candidates,
                    evaluations: process.watch().count(),
                    seed,
                    report,
                })
            }
        })
    }

    fn unless_refuted<T>(
        &mut self,
        work: impl FnOnce(&mut Method) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if let Some(refutation) = &self.refutation {
            return Err(refutation.clone());
        }
        work(&mut self.method).inspect_err(|error| {
            if matches!(error.kind(), ErrorKind::NotLogConcave | ErrorKind::Imprecise) {
                self.refutation = Some(error.clone());
            }
        })
    }
}

impl fmt::Debug for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Envelope")
            .field("cells", &self.cells())
            .field("tangents", &self.tangents)
            .field("candidates_per_draw", &self.candidates_per_draw())
            .finish_non_exhaustive()
    }
}

pub(super) fn check_some(draws: usize) -> Result<(), Error> {
    if draws == 0 { Err(Error::invalid("draws", "is 0, but must be at least 1")) } else { Ok(()) }
}

/// The draws exist twice for a moment, in both coordinates, along with their order and room to grow.
pub(super) fn check_room(draws: usize, l2: usize) -> Result<(), Error> {
    memory::zeros::<f64>(draws as u64, 3 * l2 + 2)
        .map(drop)
        .map_err(|needed| no_room(draws, &needed))
}

pub(super) fn no_room(draws: usize, needed: &str) -> Error {
    let message =
        format!("{draws} `draws` need {needed}: build the envelope, and draw from it in parts");
    Error::new(ErrorKind::TooLarge, message).about("draws", None)
}
