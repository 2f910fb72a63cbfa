//! Evaluates one model at ranges of points on one device, from host memory to host memory.

use super::device::OpenClDevice;
use super::evaluator::{Evaluator, Input, Outputs, Target, Workload};
use super::launch::Buffer;
use super::launch::layout::{Coordinates, Counters, Results};
use super::runner::{CHANNELS, Channel, is_unwritten};
use super::staging::{self, Stage};
use super::verify;
use crate::backend::results::Order;
use crate::backend::{Job, JobRequest, Monitor, Pace, Source, Timing};
use crate::threads::{at_once, lock, share_columns};
use crate::{Error, Model, memory};
use nalgebra::DMatrix;
use std::sync::{Arc, Mutex};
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
    /// One for each range that is under way at the same time.
    buffers: Vec<Buffers>,
    /// It is held during a launch, since the evaluators have one set of scratch buffers.
    turn: Mutex<()>,
    /// The number of points that go to the device at a time.
    capacity: usize,
}

/// One range's points and results on the device.
struct Buffers {
    coordinates: Buffer<Coordinates>,
    results: Buffer<Results>,
    findings: Buffer<Counters>,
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
        let JobRequest { model, source, order, .. } = request;
        let grid = if let Source::Grid(grid) = source { Some(grid) } else { None };
        let evaluator = |outputs| {
            let usual_points = capacity as u64;
            Evaluator::new(
                device,
                model,
                Workload { grid, usual_points, most_points: capacity, outputs },
            )
        };
        let mut job = OpenClJob {
            device: device.clone(),
            model,
            source,
            order,
            evaluator: evaluator(Outputs::Gradients)?,
            hessians: (order == Order::Second).then(|| evaluator(Outputs::Hessians)).transpose()?,
            width: request.width(),
            buffers: Vec::new(),
            turn: Mutex::default(),
            capacity,
        };
        job.make_room(1).map(|()| job)
    }

    /// Allocates the buffers for this many ranges at once.
    fn make_room(&mut self, ranges: usize) -> Result<(), Error> {
        let runner = self.device.runner()?;
        for _ in self.buffers.len()..ranges {
            self.buffers.push(Buffers {
                coordinates: runner.buffer(self.capacity * self.given_width())?,
                results: runner.buffer(self.capacity * self.width)?,
                findings: runner.buffer(2)?,
            });
        }
        Ok(())
    }

    /// Times launches over all the points, with inputs and outputs left on the device. Also returns when the
    /// first one ended, which is not among the times.
    pub fn time(&mut self, columns: &mut [&mut [f64]], runs: usize) -> Result<Timing, Error> {
        let count = columns[0].len();
        let monitor = Monitor::default();
        let buffers = &self.buffers[0];
        let mut stage = memory::zeros(count as u64, self.given_width() + self.width)
            .map_err(|needed| Error::invalid("points", needed))?;
        let channel = self.device.runner()?.in_order();
        let are_finite = self.run_range(channel, buffers, &mut stage, 0, columns, &monitor)?;
        let first = Instant::now();
        let time = |_| {
            let start = Instant::now();
            self.launch(buffers, 0, count, &monitor).map(|()| start.elapsed())
        };
        let times = (0..runs).map(time).collect::<Result<_, _>>()?;
        self.check(0, columns, are_finite, &monitor).map(|()| (first, times))
    }

    /// The numbers that the host sends for each point.
    fn given_width(&self) -> usize {
        if let Source::Matrix(_) = self.source { self.model.coefficients } else { 0 }
    }

    /// Takes one range to the device and back, and returns whether all its results are finite.
    fn run_range(
        &self,
        channel: Channel,
        buffers: &Buffers,
        stage: &mut [f64],
        first: u64,
        columns: &mut [&mut [f64]],
        monitor: &Monitor,
    ) -> Result<bool, Error> {
        let runner = self.device.runner()?;
        let count = columns[0].len();
        assert!((1..=self.capacity).contains(&count), "a range must fit its buffers");
        let (points, results) = stage.split_at_mut(count * self.given_width());
        // SAFETY: both buffers hold a whole range.
        let are_finite = |numbers, width| unsafe {
            self.evaluator.are_finite(numbers, count * width, &buffers.findings)
        };
        match self.source {
            Source::Matrix(given) if runner.has_pinned(given.numbers) => {
                channel.write(&buffers.coordinates, 0, given.columns(first, count))?;
                if !are_finite(buffers.coordinates.argument().serving(), given.width)? {
                    self.source.require_finite_from(first, count)?;
                }
            }
            _ => {
                staging::load(self.source, first, count, points)?;
                channel.write(&buffers.coordinates, 0, [&*points])?;
            }
        }
        let turn = lock(&self.turn);
        let mut marking = runner.pending();
        marking.mark_unwritten(&buffers.results, count * self.width)?;
        self.launch(buffers, first, count, monitor)?;
        marking.wait()?;
        drop(turn);

        // The device has the values before the gradients, and the columns have them after.
        let is_direct = runner.has_pinned(columns[0]);
        let (gradients, rest) = columns.split_at_mut(self.model.coefficients);
        let (values, triangles) = rest.split_at_mut(1);
        let targets = values.iter_mut().chain(gradients).chain(triangles);
        if is_direct {
            channel.read(&buffers.results, 0, targets.map(|column| &mut **column))?;
            return are_finite(buffers.results.argument(), self.width);
        }
        let results = &mut results[..count * self.width];
        channel.read(&buffers.results, 0, [&mut *results])?;
        Ok(staging::unload_columns(results, &(0..count), targets))
    }

    fn launch(
        &self,
        buffers: &Buffers,
        first: u64,
        count: usize,
        monitor: &Monitor,
    ) -> Result<(), Error> {
        assert!((1..=self.capacity).contains(&count), "a range must fit its buffers");
        let input = match self.source {
            Source::Matrix(_) => {
                Input::Given { coordinates: buffers.coordinates.argument(), first: 0, pitch: count }
            }
            Source::Grid(_) => Input::Grid(first),
        };
        let target = Target {
            buffer: buffers.results.argument(),
            start: 0,
            point_step: 1,
            column_step: count,
        };
        // SAFETY: the points fit both buffers, and the caller has the turn or is the only thread.
        unsafe {
            self.evaluator.run(self.model, input, count, target, monitor)?;
            let target = Target { start: count * (self.model.coefficients + 1), ..target };
            self.hessians
                .iter()
                .try_for_each(|hessians| hessians.run(self.model, input, count, target, monitor))
        }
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

    /// Several threads each take one range after another, so that the copies on the host, those in both
    /// directions of the bus, and the kernels all overlap.
    fn run(
        &mut self,
        first: u64,
        columns: &mut [&mut [f64]],
        monitor: &Monitor,
    ) -> Result<bool, Error> {
        let count = columns[0].len();
        let ranges = count.div_ceil(self.capacity);
        let length = count.div_ceil(ranges);
        self.make_room(ranges.min(CHANNELS))?;
        let job = &*self;
        let runner = job.device.runner()?;
        if ranges > 1 && !runner.has_pinned(columns[0]) {
            staging::touch_pages(columns);
        }
        let shares = share_columns(columns.iter_mut(), length);
        let waiting = &Mutex::new((first..).step_by(length).zip(shares));
        let next = || lock(waiting).next();
        let work = |index: usize| {
            let channel = if ranges > 1 { runner.overlapping(index)? } else { runner.in_order() };
            let mut stage = Stage::new(&job.device, length * (job.given_width() + job.width))?;
            let buffers = &job.buffers[index];
            let mut are_finite = true;
            while let Some((first, mut share)) = next() {
                are_finite &=
                    job.run_range(channel, buffers, &mut stage, first, &mut share, monitor)?;
            }
            Ok(are_finite)
        };
        // After a failure, no thread starts another range.
        let task = |index| {
            move || work(index).inspect_err(|_: &Error| lock(waiting).by_ref().for_each(drop))
        };
        let outcomes = at_once((0..ranges.min(CHANNELS)).map(task).collect());
        let are_finite =
            outcomes.into_iter().try_fold(true, |all, own| own.map(|own| all && own))?;
        self.check(first, columns, are_finite, monitor).map(|()| are_finite)
    }

    fn checks_points(&self) -> bool {
        true
    }
}
