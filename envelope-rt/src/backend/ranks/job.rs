//! Evaluates each rank's term of `f`, and adds them.

use crate::backend::{Device, Job, JobRequest, Monitor, Pace, Source};
use crate::ranks::digest;
use crate::{Error, Model};
use bytemuck::cast_slice;
use std::sync::Arc;

/// A round's results are copied for their sum, so they are kept to this many numbers.
const ROUND_NUMBERS: usize = 1 << 21;

pub struct SplitJob<'a> {
    device: Arc<dyn Device>,
    request: JobRequest<'a>,
    own_term: Model,
}

impl<'a> SplitJob<'a> {
    pub fn new(device: Arc<dyn Device>, request: JobRequest<'a>) -> Self {
        SplitJob { device, request, own_term: request.model.own_term() }
    }

    fn run_own(
        &self,
        first: u64,
        columns: &mut [&mut [f64]],
        monitor: &Monitor,
    ) -> Result<(), Error> {
        self.device.require_sound()?;
        let request = JobRequest { model: &self.own_term, ..self.request };
        self.device.clone().job(request)?.run(first, columns, monitor)?;
        monitor.check()
    }
}

impl Job for SplitJob<'_> {
    fn pace(&self) -> Pace {
        Pace::on_threads(&self.own_term).at_most(ROUND_NUMBERS / self.request.width())
    }

    /// If one rank's device fails, all report that, and so all move the job in the same way.
    fn run(
        &mut self,
        first: u64,
        columns: &mut [&mut [f64]],
        monitor: &Monitor,
    ) -> Result<bool, Error> {
        let ranks = self.request.model.ranks();
        let count = columns[0].len();
        ranks.agree(self.run_own(first, columns, monitor))?;
        let mut sums = Vec::with_capacity(count * columns.len());
        columns.iter().for_each(|column| sums.extend_from_slice(column));
        let points = digest_of(self.request.source, first, count);
        ranks.reduce_for(points, &mut sums, |sum, own| sum + own);
        columns
            .iter_mut()
            .zip(sums.chunks(count))
            .for_each(|(column, sums)| column.copy_from_slice(sums));
        ranks.check().map(|()| false)
    }
}

/// Terms at different points would add up to a wrong number without any sign of it.
fn digest_of(source: Source, first: u64, count: usize) -> u64 {
    let parts: Vec<&[f64]> = match source {
        Source::Grid(grid) => grid.axes.iter().map(Vec::as_slice).collect(),
        Source::Matrix(matrix) => matrix.columns(first, count).collect(),
    };
    digest((first, count, Vec::from_iter(parts.into_iter().map(cast_slice::<_, u8>))))
}
