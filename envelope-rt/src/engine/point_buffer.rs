//! Memory for points that a device reads directly.

use super::handle::Engine;
use crate::backend::{Given, HostMemory, Source};
use crate::{Error, ErrorKind, Points, memory};
use nalgebra::{DMatrixView, DMatrixViewMut};
use std::fmt;

/// A matrix with one point per row, in pinned memory. Together with a pinned [`ResultBuffer`](crate::ResultBuffer),
/// it spares the host all copying. Such memory is slow to get, so keep the buffer, and write new points into it.
///
/// ```
/// # use envelope_rt::nalgebra::{DMatrix, DVector};
/// # use envelope_rt::{Data, Engine, Model, PointBuffer, Prior, ResultBuffer, families};
/// # let data = Data::new(DMatrix::identity(1, 1), DVector::zeros(1));
/// # let prior = Prior::normal(DVector::zeros(1), DMatrix::identity(1, 1))?;
/// # let model = Model::new(families::PoissonLog, data, prior)?;
/// let engine = Engine::auto();
/// let mut points = PointBuffer::pinned(&engine, 1000, 1)?;
/// let mut results = ResultBuffer::pinned();
/// points.matrix_mut().fill(1.0);
/// engine.evaluate_into(&model, &points, &mut results)?;
/// assert!((results.values()[999] - (1_f64.exp() + 0.5)).abs() < 1e-12);
/// # Ok::<(), envelope_rt::Error>(())
/// ```
pub struct PointBuffer {
    numbers: Box<dyn HostMemory>,
    is_pinned: bool,
    count: usize,
    coefficients: usize,
}

impl PointBuffer {
    /// This many points, all at 0. If the engine's first device grants no pinned memory, the buffer takes ordinary
    /// memory. Any engine can evaluate it.
    ///
    /// # Errors
    ///
    /// Returns [`ErrorKind::TooLarge`] if the points do not fit in memory.
    pub fn pinned(engine: &Engine, count: usize, coefficients: usize) -> Result<Self, Error> {
        let ordinary = memory::zeros(count as u64, coefficients).map_err(|needed| {
            Error::new(ErrorKind::TooLarge, format!("a buffer for {count} points needs {needed}"))
                .about("count", None)
        })?;
        let (numbers, is_pinned) = engine.pinned_or(ordinary);
        Ok(PointBuffer { numbers, is_pinned, count, coefficients })
    }

    /// Whether its memory is pinned.
    pub fn is_pinned(&self) -> bool {
        self.is_pinned
    }

    /// The points.
    pub fn matrix(&self) -> DMatrixView<'_, f64> {
        DMatrixView::from_slice((*self.numbers).as_ref(), self.count, self.coefficients)
    }

    /// The points, for writing.
    pub fn matrix_mut(&mut self) -> DMatrixViewMut<'_, f64> {
        DMatrixViewMut::from_slice((*self.numbers).as_mut(), self.count, self.coefficients)
    }
}

impl<'a> From<&'a PointBuffer> for Points<'a> {
    fn from(buffer: &'a PointBuffer) -> Self {
        let numbers = (*buffer.numbers).as_ref();
        Points(Source::Matrix(Given { numbers, count: buffer.count, width: buffer.coefficients }))
    }
}

impl fmt::Debug for PointBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PointBuffer")
            .field("count", &self.count)
            .field("coefficients", &self.coefficients)
            .field("is_pinned", &self.is_pinned)
            .finish()
    }
}
