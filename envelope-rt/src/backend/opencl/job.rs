//! Evaluates one model at ranges of points on one device, from host memory to host memory.

use super::device::OpenClDevice;
use super::evaluator::{Evaluator, Input, Outputs, Target, Workload};
use super::launch::Buffer;
use super::launch::layout::{Coordinates, Results};
use super::runner::is_unwritten;
use super::staging::{self, Stage};
use super::verify;
use crate::backend::results::Order;
use crate::backend::{Job, JobRequest, Monitor, Pace, Source, Timing};
use crate::{Error, Model, memory};
use nalgebra::DMatrix;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

pub struct OpenClJob<'a> {
    device: Arc<OpenClDevice>,
    model: &'a Model,
    source: Source<'a>,
    order: Order,
    evaluator: Evaluator,
    hessians: Option<Evaluator>,
    /// The number of results for each point.
    width: usize,
    coordinates: Buffer<Coordinates>,
    results: Buffer<Results>,
    /// The number of points that go to the device at a time.
    capacity: usize,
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
        let JobRequest { model, source, order } = request;
        let (grid, given) = match source {
            Source::Matrix(_) => (None, capacity),
            Source::Grid(grid) => (Some(grid), 0),
        };
        let evaluator = |outputs| {
            let usual_points = capacity as u64;
            Evaluator::new(
                device,
                model,
                Workload { grid, usual_points, most_points: capacity, outputs },
            )
        };
        let runner = device.runner()?;
        Ok(OpenClJob {
            device: device.clone(),
            model,
            source,
            order,
            evaluator: evaluator(Outputs::Gradients)?,
            hessians: (order == Order::Second).then(|| evaluator(Outputs::Hessians)).transpose()?,
            width: request.width(),
            coordinates: runner.buffer(given * model.coefficients)?,
            results: runner.buffer(capacity * request.width())?,
            capacity,
        })
    }

    /// Times launches over all the points, with inputs and outputs left on the device. Also returns when the
    /// first one ended, which is not among the times.
    pub fn time(&mut self, columns: &mut [&mut [f64]], runs: usize) -> Result<Timing, Error> {
        let count = columns[0].len();
        let monitor = Monitor::default();
        let coefficients = self.model.coefficients;
        let mut stage = memory::zeros(count as u64, columns.len())
            .map_err(|needed| Error::invalid("points", needed))?;
        staging::load(self.source, 0, &(0..count), &mut stage);
        self.send(&stage, count)?;
        self.launch(0, count, &monitor)?;
        let first = Instant::now();
        let time = |_| {
            let start = Instant::now();
            self.launch(0, count, &monitor).map(|()| start.elapsed())
        };
        let times = (0..runs).map(time).collect::<Result<_, _>>()?;
        self.fetch(&mut stage, count)?;
        let are_finite = staging::unload(&stage, &(0..count), coefficients, columns);
        self.check(0, columns, are_finite, &monitor).map(|()| (first, times))
    }

    /// The numbers that the host sends for each point.
    fn given_width(&self) -> usize {
        if let Source::Matrix(_) = self.source { self.model.coefficients } else { 0 }
    }

    fn send(&self, stage: &[f64], count: usize) -> Result<(), Error> {
        assert!((1..=self.capacity).contains(&count), "a range must fit its buffers");
        let runner = self.device.runner()?;
        runner.mark_unwritten(&self.results, count * self.width)?;
        runner.write(&self.coordinates, 0, &stage[..count * self.given_width()])
    }

    fn launch(&self, first: u64, count: usize, monitor: &Monitor) -> Result<(), Error> {
        let input = match self.source {
            Source::Matrix(_) => {
                Input::Given { coordinates: self.coordinates.argument(), first: 0, pitch: count }
            }
            Source::Grid(_) => Input::Grid(first),
        };
        let target =
            Target { buffer: self.results.argument(), start: 0, point_step: 1, column_step: count };
        // SAFETY: `send` checked that the points fit both buffers.
        unsafe {
            self.evaluator.run(self.model, input, count, target, monitor)?;
            let target = Target { start: count * (self.model.coefficients + 1), ..target };
            self.hessians
                .iter()
                .try_for_each(|hessians| hessians.run(self.model, input, count, target, monitor))
        }
    }

    fn fetch(&self, stage: &mut [f64], count: usize) -> Result<(), Error> {
        self.device.runner()?.read(&self.results, 0, &mut stage[..count * self.width])
    }

    fn check(
        &self,
        first: u64,
        columns: &mut [&mut [f64]],
        are_finite: bool,
        monitor: &Monitor,
    ) -> Result<(), Error> {
        // In single precision the check also tests whether the model suits that precision, so it is never
        // skipped.
        if are_finite
            && !self.device.is_single()
            && !verify::is_due(self.model, self.source.count(), || self.evaluator.count_use())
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
                chosen.extend(verify::not_finite(self.model.coefficients, columns));
            }
        }
        let points = chosen
            .iter()
            .map(|&index| (first + index as u64, self.source.point(first + index as u64)));
        let got = chosen.iter().map(|&index| columns.iter().map(|column| column[index]).collect());
        verify::points(&self.device, self.model, &points.collect::<Vec<_>>(), got)
    }

    /// Recomputes on the CPU the points whose results are not finite, since they may only have overflowed
    /// single precision.
    fn redo_on_host(
        &self,
        first: u64,
        columns: &mut [&mut [f64]],
        monitor: &Monitor,
    ) -> Result<(), Error> {
        let has_overflowed =
            |&index: &usize| columns.iter().any(|column| !column[index].is_finite());
        let overflowed: Vec<usize> = (0..columns[0].len()).filter(has_overflowed).collect();
        log::debug!(
            "the CPU takes {} points that are not finite in single precision",
            overflowed.len()
        );
        for overflowed in overflowed.chunks(staging::STAGE_NUMBERS.div_ceil(self.width)) {
            let coordinates =
                overflowed.iter().flat_map(|&index| self.source.point(first + index as u64));
            let points =
                DMatrix::from_row_iterator(overflowed.len(), self.model.coefficients, coordinates);
            let results = self.device.host.at_points(self.model, &points, self.order, monitor);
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
        self.hessians.as_ref().unwrap_or(&self.evaluator).pace(self.model)
    }

    /// While the device works on one stage, the host empties and refills the other. A stage holds points
    /// and then results.
    fn run(
        &mut self,
        first: u64,
        columns: &mut [&mut [f64]],
        monitor: &Monitor,
    ) -> Result<bool, Error> {
        let device = &self.device;
        let source = self.source;
        let count = columns[0].len();
        let coefficients = self.model.coefficients;
        let length = count.div_ceil(count.div_ceil(self.capacity));
        let ranges: Vec<Range<usize>> =
            (0..count).step_by(length).map(|start| start..count.min(start + length)).collect();
        let given = length * self.given_width();
        let stage = || Stage::new(device, given + length * columns.len());
        let mut busy = stage()?;
        let mut idle = (ranges.len() > 1).then(stage).transpose()?;
        let mut are_finite = true;
        staging::load(source, first, &ranges[0], &mut busy);
        for (index, range) in ranges.iter().enumerate() {
            rayon::in_place_scope(|scope| {
                if let Some((points, results)) = idle.as_mut().map(|idle| idle.split_at_mut(given))
                {
                    let unload = || match index.checked_sub(1) {
                        Some(earlier) => {
                            are_finite &=
                                staging::unload(results, &ranges[earlier], coefficients, columns)
                        }
                        None => staging::touch_pages(columns),
                    };
                    let load = || {
                        ranges.get(index + 1).map(|next| staging::load(source, first, next, points))
                    };
                    scope.spawn(|_| {
                        rayon::join(unload, load);
                    });
                }
                self.send(&busy, range.len())?;
                self.launch(first + range.start as u64, range.len(), monitor)?;
                self.fetch(&mut busy[given..], range.len())
            })?;
            if let Some(idle) = idle.as_mut().filter(|_| index + 1 < ranges.len()) {
                std::mem::swap(&mut busy, idle);
            }
        }
        are_finite &=
            staging::unload(&busy[given..], &ranges[ranges.len() - 1], coefficients, columns);
        self.check(first, columns, are_finite, monitor).map(|()| are_finite)
    }
}
