//! The log-likelihood of each row at each draw.

use super::sample::{Sample, draws_by_rows};
use crate::backend::Monitor;
use crate::model::ByRow;
use crate::simd::PANEL_ROWS;
use crate::threads::try_in_parallel;
use crate::{Engine, Error, ErrorKind, Model};
use nalgebra::DMatrix;
use std::borrow::Cow;
use std::ops::{ControlFlow, Range};

/// A chunk has about this many numbers.
const CHUNK_NUMBERS: usize = 1 << 21;

impl Engine {
    /// The log-likelihood of each row of the data at each draw, with its constant and its weight. The result has
    /// a row for each draw and a column for each row of the data, as R's loo package takes it.
    ///
    /// A row of weight 0 has 0, and one whose likelihood is undefined, as outside the link's domain, has `-inf`. Every
    /// engine does this with the CPU's vectors and threads.
    ///
    /// ```
    /// use envelope_rt::{Data, Engine, Model, Prior, ToMatrix, ToVector, families};
    ///
    /// let data = Data::new([[1.0], [1.0]].to_matrix()?, [0.0, 2.0].to_vector());
    /// let prior = Prior::normal([0.0].to_vector(), [[1.0]].to_matrix()?)?;
    /// let model = Model::new(families::PoissonLog, data, prior)?;
    ///
    /// // With a mean of 1, the counts 0 and 2 have the chances 1 / e and 1 / (2 e).
    /// let values = Engine::cpu().pointwise(&model, &[[0.0]].to_matrix()?)?;
    /// assert!((values - [[-1.0, -1.0 - 2.0_f64.ln()]].to_matrix()?).norm() < 1e-12);
    /// # Ok::<(), envelope_rt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Returns an error if the draws have the wrong width or are not finite, if a value is `+inf`, if the
    /// result would not fit in memory, or if a hook stops the call.
    pub fn pointwise<'a>(
        &self,
        model: &Model,
        draws: impl Into<Sample<'a>>,
    ) -> Result<DMatrix<f64>, Error> {
        let pointwise = Pointwise::new(self, model, draws.into())?;
        let mut all = draws_by_rows(pointwise.draws(), model.rows())?;
        pointwise.stream(&mut |first, chunk| {
            all.columns_mut(first, chunk.ncols()).copy_from(chunk);
            ControlFlow::Continue(())
        })?;
        Ok(all)
    }

    /// Works like [`pointwise`](Self::pointwise), but hands over a few of its columns at a time, in order, so that
    /// they need not fit in memory. `each` gets the position of a chunk's first row in the data, and the chunk.
    ///
    /// # Errors
    ///
    /// Fails as [`pointwise`](Self::pointwise) does. It returns [`Cancelled`](ErrorKind::Cancelled) if `each` breaks.
    pub fn pointwise_in_chunks<'a>(
        &self,
        model: &Model,
        draws: impl Into<Sample<'a>>,
        mut each: impl FnMut(usize, &DMatrix<f64>) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        Pointwise::new(self, model, draws.into())?.stream(&mut each)
    }
}

pub struct Pointwise<'a> {
    pub by_row: ByRow,
    monitor: Monitor,
    model: Cow<'a, Model>,
    points: Cow<'a, DMatrix<f64>>,
    /// The rows of the data that have any weight.
    pub rows: Vec<usize>,
}

impl<'a> Pointwise<'a> {
    pub fn new(engine: &Engine, model: &'a Model, sample: Sample<'a>) -> Result<Self, Error> {
        let (model, points) = sample.as_points(model)?;
        let rows = Vec::from_iter(model.observed.active_rows());
        let monitor = engine.monitor();
        monitor.expect(rows.len() as u64);
        Ok(Pointwise { by_row: engine.host.by_row(), monitor, model, points, rows })
    }

    pub fn draws(&self) -> usize {
        self.points.nrows()
    }

    /// Reduces the log-likelihoods of each of these entries of `rows`, on all threads.
    pub fn map<T: Send>(
        &self,
        entries: Range<usize>,
        reduce: impl Fn(usize, &mut [f64]) -> Result<T, Error> + Sync,
    ) -> Result<Vec<T>, Error> {
        let starts =
            entries.clone().filter(|&entry| entry == entries.start || entry % PANEL_ROWS == 0);
        let panels = try_in_parallel(starts, |start| {
            let end = entries.end.min((start + 1).next_multiple_of(PANEL_ROWS));
            let skipped = self.model.prior_rows();
            let mut results = Vec::new();
            let mut each = |row, values: &mut [f64]| {
                results.push(settle(row, values).and_then(|()| reduce(row, values)))
            };
            let records = skipped + start..skipped + end;
            self.by_row.log_likelihoods(
                &self.model,
                records,
                &self.rows[start..end],
                &self.points,
                &mut each,
            );
            self.monitor.add(end - start);
            self.monitor.poll()?;
            results.into_iter().collect::<Result<Vec<T>, Error>>()
        })?;
        Ok(panels.into_iter().flatten().collect())
    }

    fn stream(
        &self,
        each: &mut dyn FnMut(usize, &DMatrix<f64>) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let length = CHUNK_NUMBERS.div_ceil(self.draws());
        for first in (0..self.model.rows()).step_by(length) {
            let end = self.model.rows().min(first + length);
            let [from, to] =
                [first, end].map(|limit| self.rows.partition_point(|&row| row < limit));
            let mut chunk = draws_by_rows(self.draws(), end - first)?;
            for (row, values) in self.map(from..to, |row, values| Ok((row, values.to_vec())))? {
                chunk.column_mut(row - first).copy_from_slice(&values);
            }
            if each(first, &chunk).is_break() {
                return Err(Error::new(
                    ErrorKind::Cancelled,
                    format!("the job was cancelled after {end} rows"),
                ));
            }
        }
        Ok(())
    }
}

/// Gives an undefined likelihood the value 0, as the posterior does, and refuses an infinite one.
fn settle(row: usize, values: &mut [f64]) -> Result<(), Error> {
    // A fold vectorises, whereas a search does not.
    if values.iter().fold(true, |all, &value| all & (value < f64::INFINITY)) {
        return Ok(());
    }
    values.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = f64::NEG_INFINITY);
    let Some(draw) = values.iter().position(|&value| value == f64::INFINITY) else { return Ok(()) };
    let message = format!("the log-likelihood of row {row} is infinite at draw {draw}");
    Err(Error::new(ErrorKind::Undefined, message).about("y", Some(row)))
}
