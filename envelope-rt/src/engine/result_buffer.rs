//! Memory for results that the caller keeps from one evaluation to the next.

use super::handle::Engine;
use super::report::Report;
use super::sinks::{Sink, too_large};
use crate::backend::results::Order;
use crate::backend::{HostMemory, JobRequest};
use crate::{Error, Model, Points, memory};
use nalgebra::{DMatrixView, DVectorView};
use std::fmt;

/// Takes the results of [`Engine::evaluate_into`]. It grows when a call needs more room, and otherwise keeps
/// its memory, which saves the system from supplying fresh pages for each call.
#[derive(Default)]
pub struct ResultBuffer {
    /// The columns of the gradients, and then the values.
    numbers: Option<Box<dyn HostMemory>>,
    wants_pinning: bool,
    is_pinned: bool,
    points: usize,
    coefficients: usize,
}

impl ResultBuffer {
    /// An empty buffer that will take ordinary memory.
    pub fn new() -> Self {
        ResultBuffer::default()
    }

    /// An empty buffer that will take pinned memory, into which a GPU writes directly. Such memory is slow to
    /// get, and the system cannot swap it out. If the engine's first device grants none, the buffer takes
    /// ordinary memory.
    pub fn pinned() -> Self {
        ResultBuffer { wants_pinning: true, ..ResultBuffer::default() }
    }

    /// Whether its memory is pinned.
    pub fn is_pinned(&self) -> bool {
        self.is_pinned
    }

    /// `f` at each point of the last call, as in [`Evaluation::values`](crate::Evaluation::values). There are none
    /// if that call failed.
    pub fn values(&self) -> DVectorView<'_, f64> {
        DVectorView::from_slice(&self.numbers()[self.points * self.coefficients..], self.points)
    }

    /// One gradient per row, as in [`Evaluation::gradients`](crate::Evaluation::gradients).
    pub fn gradients(&self) -> DMatrixView<'_, f64> {
        DMatrixView::from_slice(self.numbers(), self.points, self.coefficients)
    }

    fn numbers(&self) -> &[f64] {
        self.numbers.as_deref().map_or(&[], AsRef::as_ref)
    }

    fn make_room(&mut self, engine: &Engine, request: JobRequest) -> Result<(), Error> {
        let count = request.source.count();
        let width = request.width();
        if count.saturating_mul(width as u64) > self.numbers().len() as u64 {
            self.numbers = None;
            self.is_pinned = false;
            let ordinary = memory::zeros(count, width).map_err(too_large(count))?;
            let (numbers, is_pinned) = if self.wants_pinning {
                engine.pinned_or(ordinary)
            } else {
                (Box::new(ordinary) as _, false)
            };
            (self.numbers, self.is_pinned) = (Some(numbers), is_pinned);
        }
        Ok(())
    }
}

impl fmt::Debug for ResultBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResultBuffer")
            .field("points", &self.points)
            .field("coefficients", &self.coefficients)
            .field("is_pinned", &self.is_pinned)
            .finish()
    }
}

/// The columns of a whole job, end to end.
struct Columns<'a> {
    numbers: &'a mut [f64],
    points: usize,
}

impl Sink for Columns<'_> {
    fn columns(&mut self, first: u64, count: usize) -> Vec<&mut [f64]> {
        let columns = self.numbers.chunks_exact_mut(self.points);
        columns.map(|column| &mut column[first as usize..][..count]).collect()
    }
}

impl Engine {
    /// Pinned memory in place of these zeros, and whether the first device granted it. Getting the zeros first applies
    /// the limits on memory, and costs little, since it touches no page.
    pub(super) fn pinned_or(&self, ordinary: Vec<f64>) -> (Box<dyn HostMemory>, bool) {
        match self.devices[0].pinned(ordinary.len()) {
            Some(pinned) => (pinned, true),
            None => (Box::new(ordinary), false),
        }
    }

    /// Works like [`evaluate`](Self::evaluate), but puts the results in a buffer that later calls can use again.
    ///
    /// ```
    /// # use envelope_rt::nalgebra::{DMatrix, DVector};
    /// # use envelope_rt::{Data, Engine, Model, Prior, ResultBuffer, families};
    /// # let data = Data::new(DMatrix::identity(1, 1), DVector::zeros(1));
    /// # let prior = Prior::normal(DVector::zeros(1), DMatrix::identity(1, 1))?;
    /// # let model = Model::new(families::PoissonLog, data, prior)?;
    /// let engine = Engine::auto();
    /// let mut results = ResultBuffer::pinned();
    /// let mut points = DMatrix::from_fn(1000, 1, |row, _| row as f64 / 1000.0);
    /// for _ in 0..50 {
    ///     engine.evaluate_into(&model, &points, &mut results)?;
    ///     points -= 0.5 * results.gradients();
    /// }
    /// assert!(results.gradients().amax() < 1e-12);
    /// # Ok::<(), envelope_rt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails as [`evaluate`](Self::evaluate) does. The buffer then holds no results.
    pub fn evaluate_into<'a>(
        &self,
        model: &Model,
        points: impl Into<Points<'a>>,
        results: &mut ResultBuffer,
    ) -> Result<Report, Error> {
        self.fill(model, points.into(), results)
    }

    fn fill(
        &self,
        model: &Model,
        points: Points,
        results: &mut ResultBuffer,
    ) -> Result<Report, Error> {
        results.points = 0;
        results.coefficients = model.coefficients;
        let (points, report) = self.call_on(model, |engine, model| {
            let request = JobRequest::new(model, points, Order::First)?;
            results.make_room(self, request)?;
            let points = request.source.count() as usize;
            let numbers = results.numbers.as_deref_mut().map_or(&mut [][..], AsMut::as_mut);
            let numbers = &mut numbers[..points * request.width()];
            Ok((points, engine.run(request, &mut Columns { numbers, points })?))
        })?;
        results.points = points;
        Ok(report)
    }
}
