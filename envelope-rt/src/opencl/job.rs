//! Evaluates one model at ranges of points on one device, from host memory to host memory.

use super::evaluator::{Evaluator, Input, Request, Target};
use super::runner::{Buffer, is_unwritten};
use super::staging::{self, Stage};
use super::{Device, verify};
use crate::cpu::Cpu;
use crate::engine::{Pace, Watch};
use crate::layout::{Coordinates, Results};
use crate::points::Source;
use crate::{Error, Model, memory};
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
    buffers: EvaluateArguments,
    /// The points that go to the device at a time.
    capacity: usize,
}

impl<'a> Job<'a> {
    pub fn new(device: &Arc<Device>, model: &'a Model, source: Source<'a>) -> Result<Self, Error> {
        let most = staging::STAGE_NUMBERS.min(device.chunk_numbers()) / (2 * model.l2 + 1);
        Job::holding(device, model, source, source.count().min(most as u64).max(1) as usize)
    }

    pub fn holding(
        device: &Arc<Device>,
        model: &'a Model,
        source: Source<'a>,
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
            has_gradient: true,
        };
        let (runner, evaluator) = (device.runner()?, Evaluator::new(device, model, request)?);
        let buffers = EvaluateArguments {
            coordinates: runner.buffer(given * model.l2)?,
            results: runner.buffer(capacity * (model.l2 + 1))?,
        };
        Ok(Job { device: device.clone(), model, source, evaluator, buffers, capacity })
    }

    pub fn pace(&self) -> Pace {
        self.evaluator.pace(self.model)
    }

    /// Fills the gradients' columns and then the values', for the points from `first` on. While the device
    /// works on one stage, the host empties and refills the other. A stage has points and then results.
    /// Returns whether all the results are finite.
    pub fn run(
        &mut self,
        cpu: Cpu,
        first: u64,
        columns: &mut [&mut [f64]],
        watch: &Watch,
    ) -> Result<bool, Error> {
        let (device, source, count) = (&self.device, self.source, columns[0].len());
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
                            are_finite &= staging::unload(results, &ranges[earlier], columns)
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
        are_finite &= staging::unload(&busy[given..], &ranges[ranges.len() - 1], columns);
        self.check(cpu, first, columns, are_finite).map(|()| are_finite)
    }

    /// Times launches over all the points, with inputs and outputs left on the device. Also returns when the
    /// first one ended, which is not among the times.
    pub fn time(
        &mut self,
        cpu: Cpu,
        columns: &mut [&mut [f64]],
        runs: usize,
    ) -> Result<(Instant, Vec<Duration>), Error> {
        let (count, watch) = (columns[0].len(), Watch::default());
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
        let are_finite = staging::unload(&stage, &(0..count), columns);
        self.check(cpu, 0, columns, are_finite).map(|()| (first, times))
    }

    /// The numbers that the host sends for each point.
    fn given_width(&self) -> usize {
        if let Source::Matrix(_) = self.source { self.model.l2 } else { 0 }
    }

    fn send(&self, stage: &[f64], count: usize) -> Result<(), Error> {
        assert!((1..=self.capacity).contains(&count), "a range must fit its buffers");
        let (runner, l2) = (self.device.runner()?, self.model.l2);
        runner.mark_unwritten(&self.buffers.results, count * (l2 + 1))?;
        runner.write(&self.buffers.coordinates, 0, &stage[..count * self.given_width()])
    }

    fn launch(&self, first: u64, count: usize, watch: &Watch) -> Result<(), Error> {
        let EvaluateArguments { coordinates, results } = &self.buffers;
        let input = match self.source {
            Source::Matrix(_) => Input::Given { coordinates, first: 0, pitch: count },
            Source::Grid(_) => Input::Grid(first),
        };
        let target =
            Target { buffer: results.argument(), start: 0, point_step: 1, column_step: count };
        // SAFETY: `send` checked that the points fit both buffers.
        unsafe { self.evaluator.run(self.model, input, count, target, watch) }
    }

    fn fetch(&self, stage: &mut [f64], count: usize) -> Result<(), Error> {
        self.device.runner()?.read(
            &self.buffers.results,
            0,
            &mut stage[..count * (self.model.l2 + 1)],
        )
    }

    fn check(
        &self,
        cpu: Cpu,
        first: u64,
        columns: &[&mut [f64]],
        are_finite: bool,
    ) -> Result<(), Error> {
        if are_finite
            && !verify::is_due(self.model, self.source.count(), || self.evaluator.count_use())
        {
            return Ok(());
        }
        let mut chosen = verify::sample(columns[0].len(), first);
        if !are_finite {
            if columns.iter().any(|column| column.iter().any(|&number| is_unwritten(number))) {
                return Err(self.device.unwritten());
            }
            chosen.extend(verify::not_finite(columns));
        }
        verify::points(cpu, self.model, self.source, first, columns, &chosen)
            .map_err(|what| self.device.wrong_result(what))
    }
}
