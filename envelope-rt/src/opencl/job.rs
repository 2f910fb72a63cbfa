//! Evaluates one model at ranges of points on one device, from host memory to host memory.

use super::evaluator::{Evaluator, Input, Outputs, Request, Target};
use super::runner::{Buffer, is_unwritten};
use super::staging::{self, Stage};
use super::{Device, verify};
use crate::cpu::Cpu;
use crate::engine::{Pace, Watch};
use crate::evaluation::Order;
use crate::layout::{Coordinates, Results};
use crate::points::Source;
use crate::{Error, Model, memory};
use nalgebra::DMatrix;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The buffers that the `evaluate` kernel reads and writes for a job.
#[doc(hidden)]
pub struct EvaluateArguments {
    pub coordinates: Buffer<Coordinates>,
    pub results: Buffer<Results>,
}

pub(crate) struct Job<'a> {
    device: Arc<Device>,
    model: &'a Model,
    source: Source<'a>,
    evaluator: Evaluator,
    hessians: Option<Evaluator>,
    /// The results for each point.
    width: usize,
    buffers: EvaluateArguments,
    /// The points that go to the device at a time.
    capacity: usize,
}

impl<'a> Job<'a> {
    pub fn new(
        device: &Arc<Device>,
        model: &'a Model,
        source: Source<'a>,
        order: Order,
    ) -> Result<Self, Error> {
        let most =
            staging::STAGE_NUMBERS.min(device.chunk_numbers()) / (model.l2 + order.width(model.l2));
        Job::holding(device, model, source, order, source.count().min(most as u64).max(1) as usize)
    }

    pub fn holding(
        device: &Arc<Device>,
        model: &'a Model,
        source: Source<'a>,
        order: Order,
        capacity: usize,
    ) -> Result<Self, Error> {
        let (grid, given) = match source {
            Source::Matrix(_) => (None, capacity),
            Source::Grid(grid) => (Some(grid), 0),
        };
        let request = Request {
            grid,
            usual_points: capacity as u64,
            most_points: capacity,
            outputs: Outputs::Gradients,
        };
        let (runner, evaluator) = (device.runner()?, Evaluator::new(device, model, request)?);
        let hessians =
            || Evaluator::new(device, model, Request { outputs: Outputs::Hessians, ..request });
        let (hessians, width) =
            ((order == Order::Second).then(hessians).transpose()?, order.width(model.l2));
        let buffers = EvaluateArguments {
            coordinates: runner.buffer(given * model.l2)?,
            results: runner.buffer(capacity * width)?,
        };
        Ok(Job {
            device: device.clone(),
            model,
            source,
            evaluator,
            hessians,
            width,
            buffers,
            capacity,
        })
    }

    pub fn pace(&self) -> Pace {
        self.hessians.as_ref().unwrap_or(&self.evaluator).pace(self.model)
    }

    /// Fills the columns of a [`Sink`](crate::engine::Sink), for the points from `first` on. While the device
    /// works on one stage, the host empties and refills the other. A stage has points and then results.
    /// Returns whether all the results are finite.
    pub fn run(
        &mut self,
        cpu: Cpu,
        first: u64,
        columns: &mut [&mut [f64]],
        watch: &Watch,
    ) -> Result<bool, Error> {
        let (device, source, count, l2) =
            (&self.device, self.source, columns[0].len(), self.model.l2);
        let length = count.div_ceil(count.div_ceil(self.capacity));
        let ranges: Vec<Range<usize>> =
            (0..count).step_by(length).map(|start| start..count.min(start + length)).collect();
        let given = length * self.given_width();
        let stage = || Stage::new(device, given + length * columns.len());
        let (mut busy, mut idle) = (stage()?, (ranges.len() > 1).then(stage).transpose()?);
        let mut are_finite = true;
        staging::load(source, first, &ranges[0], &mut busy);
        for (index, range) in ranges.iter().enumerate() {
            rayon::in_place_scope(|scope| {
                if let Some((points, results)) = idle.as_mut().map(|idle| idle.split_at_mut(given))
                {
                    let unload = || match index.checked_sub(1) {
                        Some(earlier) => {
                            are_finite &= staging::unload(results, &ranges[earlier], l2, columns)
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
                self.launch(first + range.start as u64, range.len(), watch)?;
                self.fetch(&mut busy[given..], range.len())
            })?;
            if let Some(idle) = idle.as_mut().filter(|_| index + 1 < ranges.len()) {
                std::mem::swap(&mut busy, idle);
            }
        }
        are_finite &= staging::unload(&busy[given..], &ranges[ranges.len() - 1], l2, columns);
        self.check(cpu, first, columns, are_finite, watch).map(|()| are_finite)
    }

    /// Times launches over all the points, with inputs and outputs left on the device. Also returns when the
    /// first one ended, which is not among the times.
    pub fn time(
        &mut self,
        cpu: Cpu,
        columns: &mut [&mut [f64]],
        runs: usize,
    ) -> Result<(Instant, Vec<Duration>), Error> {
        let (count, watch, l2) = (columns[0].len(), Watch::default(), self.model.l2);
        let mut stage = memory::zeros(count as u64, columns.len())
            .map_err(|needed| Error::invalid("points", needed))?;
        staging::load(self.source, 0, &(0..count), &mut stage);
        self.send(&stage, count)?;
        self.launch(0, count, &watch)?;
        let first = Instant::now();
        let time = |_| {
            let start = Instant::now();
            self.launch(0, count, &watch).map(|()| start.elapsed())
        };
        let times = (0..runs).map(time).collect::<Result<_, _>>()?;
        self.fetch(&mut stage, count)?;
        let are_finite = staging::unload(&stage, &(0..count), l2, columns);
        self.check(cpu, 0, columns, are_finite, &watch).map(|()| (first, times))
    }

    /// The numbers that the host sends for each point.
    fn given_width(&self) -> usize {
        if let Source::Matrix(_) = self.source { self.model.l2 } else { 0 }
    }

    fn send(&self, stage: &[f64], count: usize) -> Result<(), Error> {
        assert!((1..=self.capacity).contains(&count), "a range must fit its buffers");
        let runner = self.device.runner()?;
        runner.mark_unwritten(&self.buffers.results, count * self.width)?;
        runner.write(&self.buffers.coordinates, 0, &stage[..count * self.given_width()])
    }

    fn launch(&self, first: u64, count: usize, watch: &Watch) -> Result<(), Error> {
        let EvaluateArguments { coordinates, results } = &self.buffers;
        let input = match self.source {
            Source::Matrix(_) => {
                Input::Given { coordinates: coordinates.argument(), first: 0, pitch: count }
            }
            Source::Grid(_) => Input::Grid(first),
        };
        let target =
            Target { buffer: results.argument(), start: 0, point_step: 1, column_step: count };
        // SAFETY: `send` checked that the points fit both buffers.
        unsafe {
            self.evaluator.run(self.model, input, count, target, watch)?;
            let target = Target { start: count * (self.model.l2 + 1), ..target };
            self.hessians
                .iter()
                .try_for_each(|hessians| hessians.run(self.model, input, count, target, watch))
        }
    }

    fn fetch(&self, stage: &mut [f64], count: usize) -> Result<(), Error> {
        self.device.runner()?.read(&self.buffers.results, 0, &mut stage[..count * self.width])
    }

    fn check(
        &self,
        cpu: Cpu,
        first: u64,
        columns: &mut [&mut [f64]],
        are_finite: bool,
        watch: &Watch,
    ) -> Result<(), Error> {
        // In single precision the check is about the model too, so it is never skipped.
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
                self.mend(cpu, first, columns, watch)?;
            } else {
                chosen.extend(verify::not_finite(self.model.l2, columns));
            }
        }
        let points = chosen
            .iter()
            .map(|&index| (first + index as u64, self.source.point(first + index as u64)));
        let got = chosen.iter().map(|&index| columns.iter().map(|column| column[index]).collect());
        verify::points(&self.device, cpu, self.model, &points.collect::<Vec<_>>(), got)
    }

    /// What overflows in single precision may be finite, so the CPU does those points again.
    fn mend(
        &self,
        cpu: Cpu,
        first: u64,
        columns: &mut [&mut [f64]],
        watch: &Watch,
    ) -> Result<(), Error> {
        let is_lost = |&index: &usize| columns.iter().any(|column| !column[index].is_finite());
        let lost: Vec<usize> = (0..columns[0].len()).filter(is_lost).collect();
        log::debug!("the CPU takes {} points that are not finite in single precision", lost.len());
        for lost in lost.chunks(staging::STAGE_NUMBERS.div_ceil(self.width)) {
            let coordinates =
                lost.iter().flat_map(|&index| self.source.point(first + index as u64));
            let points = DMatrix::from_row_iterator(lost.len(), self.model.l2, coordinates);
            let results = cpu.watched(self.model, &points, self.width, watch);
            watch.check()?;
            for (column, results) in columns.iter_mut().zip(results.column_iter()) {
                lost.iter().zip(results).for_each(|(&index, &result)| column[index] = result);
            }
        }
        Ok(())
    }
}
