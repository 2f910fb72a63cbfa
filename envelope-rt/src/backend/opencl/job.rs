//! Evaluates one model at ranges of points on one device, from host memory to host memory.

use super::conveyor::Conveyor;
use super::device::OpenClDevice;
use super::runner::is_unwritten;
use super::staging::{self, Stage};
use super::verify;
use crate::backend::{Job, JobRequest, Monitor, Pace, Timing};
use crate::threads::{at_once, lock, share_columns};
use crate::{Error, memory};
use nalgebra::DMatrix;
use std::sync::{Arc, Mutex};
use std::time::Instant;

pub struct OpenClJob<'a> {
    device: Arc<OpenClDevice>,
    request: JobRequest<'a>,
    /// One for each range that is under way at the same time. There is always at least one.
    conveyors: Vec<Conveyor<'a>>,
}

impl<'a> OpenClJob<'a> {
    pub fn new(device: &Arc<OpenClDevice>, request: JobRequest<'a>) -> Result<Self, Error> {
        let numbers = staging::STAGE_NUMBERS.min(device.chunk_numbers());
        let most = numbers / (request.model.coefficients + request.width());
        OpenClJob::holding(device, request, request.source.count().min(most as u64).max(1) as usize)
    }

    /// A job whose buffers hold this many points.
    pub fn holding(
        device: &Arc<OpenClDevice>,
        request: JobRequest<'a>,
        capacity: usize,
    ) -> Result<Self, Error> {
        let conveyors = vec![Conveyor::new(device, request, capacity, 0)?];
        Ok(OpenClJob { device: device.clone(), request, conveyors })
    }

    /// Times launches over all the points, with inputs and outputs left on the device. Also returns when the
    /// first one ended, which is not among the times.
    pub fn time(&mut self, columns: &mut [&mut [f64]], runs: usize) -> Result<Timing, Error> {
        let count = columns[0].len();
        let monitor = Monitor::default();
        let conveyor = &mut self.conveyors[0];
        let mut stage = memory::zeros(count as u64, conveyor.staged_width())
            .map_err(|needed| Error::invalid("points", needed))?;
        let are_finite = conveyor.run(&mut stage, 0, columns, &monitor)?;
        let first = Instant::now();
        let time = |_| {
            let start = Instant::now();
            conveyor.launch(0, count, &monitor, false).map(|()| start.elapsed())
        };
        let times = (0..runs).map(time).collect::<Result<_, _>>()?;
        self.check(0, columns, are_finite, &monitor).map(|()| (first, times))
    }

    fn check(
        &self,
        first: u64,
        columns: &mut [&mut [f64]],
        are_finite: bool,
        monitor: &Monitor,
    ) -> Result<(), Error> {
        let JobRequest { model, source, .. } = self.request;
        // In single precision the check also tests whether the model suits that precision, so it is never
        // skipped.
        if are_finite
            && !self.device.is_single()
            && !verify::is_due(model, source.count(), || self.conveyors[0].evaluator.count_use())
        {
            return Ok(());
        }
        let mut chosen = verify::sample(columns[0].len(), first);
        if !are_finite {
            if columns.iter().any(|column| column.iter().any(|&number| is_unwritten(number))) {
                return Err(self.device.unwritten());
            }
            if self.device.is_single() {
                self.redo_on_host(first, columns, monitor)?;
            } else {
                chosen.extend(verify::not_finite(model.coefficients, columns));
            }
        }
        let points =
            chosen.iter().map(|&index| (first + index as u64, source.point(first + index as u64)));
        let got = chosen.iter().map(|&index| columns.iter().map(|column| column[index]).collect());
        verify::points(&self.device, model, &points.collect::<Vec<_>>(), got)
    }

    /// Recomputes on the CPU the points whose results are not finite, since they may only have overflowed
    /// single precision.
    fn redo_on_host(
        &self,
        first: u64,
        columns: &mut [&mut [f64]],
        monitor: &Monitor,
    ) -> Result<(), Error> {
        let JobRequest { model, source, order, .. } = self.request;
        let has_overflowed =
            |&index: &usize| columns.iter().any(|column| !column[index].is_finite());
        let overflowed: Vec<usize> = (0..columns[0].len()).filter(has_overflowed).collect();
        log::debug!(
            "the CPU takes {} points that are not finite in single precision",
            overflowed.len()
        );
        for overflowed in overflowed.chunks(staging::STAGE_NUMBERS.div_ceil(self.request.width())) {
            let coordinates =
                overflowed.iter().flat_map(|&index| source.point(first + index as u64));
            let points =
                DMatrix::from_row_iterator(overflowed.len(), model.coefficients, coordinates);
            let results = self.device.host.at_points(model, &points, order, monitor);
            monitor.check()?;
            for (column, results) in columns.iter_mut().zip(results.column_iter()) {
                overflowed.iter().zip(results).for_each(|(&index, &result)| column[index] = result);
            }
        }
        Ok(())
    }
}

impl Job for OpenClJob<'_> {
    fn pace(&self) -> Pace {
        self.conveyors[0].pace()
    }

    /// Several threads each take one range after another, so that the copies on the host, those in both
    /// directions of the bus, and the kernels all overlap.
    fn run(
        &mut self,
        first: u64,
        columns: &mut [&mut [f64]],
        monitor: &Monitor,
    ) -> Result<bool, Error> {
        let count = columns[0].len();
        let capacity = self.conveyors[0].capacity;
        let ranges = count.div_ceil(capacity);
        let length = count.div_ceil(ranges);
        for channel in self.conveyors.len()..ranges.min(self.conveyors[0].most_alike()) {
            self.conveyors.push(Conveyor::new(&self.device, self.request, capacity, channel)?);
        }
        if ranges > 1 && !self.device.runner()?.has_pinned(columns[0]) {
            staging::touch_pages(columns);
        }
        let shares = share_columns(columns.iter_mut(), length);
        let waiting = &Mutex::new((first..).step_by(length).zip(shares));
        let next = || lock(waiting).next();
        let work = |conveyor: &mut Conveyor| {
            let mut stage = Stage::new(&self.device, length * conveyor.staged_width())?;
            let mut are_finite = true;
            while let Some((first, mut share)) = next() {
                are_finite &= conveyor.run(&mut stage, first, &mut share, monitor)?;
            }
            Ok(are_finite)
        };
        // After a failure, no thread starts another range.
        let task = |conveyor| {
            move || work(conveyor).inspect_err(|_: &Error| lock(waiting).by_ref().for_each(drop))
        };
        let outcomes = at_once(self.conveyors.iter_mut().take(ranges).map(task).collect());
        let are_finite =
            outcomes.into_iter().try_fold(true, |all, own| own.map(|own| all && own))?;
        self.check(first, columns, are_finite, monitor).map(|()| are_finite)
    }

    fn checks_points(&self) -> bool {
        true
    }
}
