//! Evaluates one model at ranges of points on one device.

use super::resident::{Resident, ResidentPrior};
use super::runner::{Argument, Buffer, Built, is_unwritten};
use super::{Device, verify};
use crate::cpu::Cpu;
use crate::engine::{Pace, Watch};
use crate::evaluation::all_finite;
use crate::layout::{AxisLengths, Coordinates, Gradients, Values};
use crate::points::Source;
use crate::{Error, Model};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The buffers that the `evaluate` kernel takes after the model's.
#[doc(hidden)]
pub struct EvaluateArguments {
    pub coordinates: Buffer<Coordinates>,
    pub lengths: Buffer<AxisLengths>,
    pub values: Buffer<Values>,
    pub gradients: Buffer<Gradients>,
}

pub(crate) struct Job<'a> {
    device: Arc<Device>,
    model: &'a Model,
    source: Source<'a>,
    program: Arc<Built>,
    resident: Resident,
    prior: ResidentPrior,
    buffers: EvaluateArguments,
    capacity: usize,
}

impl<'a> Job<'a> {
    /// With room for `capacity` points at a time.
    pub fn new(
        device: &Arc<Device>,
        model: &'a Model,
        source: Source<'a>,
        capacity: usize,
    ) -> Result<Self, Error> {
        let (runner, program) = (device.runner()?, device.program(model, None)?);
        let (coordinates, lengths) = match source {
            Source::Matrix(_) => (runner.buffer(capacity * model.l2)?, runner.buffer(1)?),
            Source::Grid(grid) => {
                let lengths: Vec<u64> = grid.axes.iter().map(|axis| axis.len() as u64).collect();
                (runner.upload(&grid.axes.concat())?, runner.upload(&lengths)?)
            }
        };
        let (values, gradients) = (runner.buffer(capacity)?, runner.buffer(capacity * model.l2)?);
        Ok(Job {
            resident: Resident::new(device, model)?,
            prior: ResidentPrior::new(device, model)?,
            buffers: EvaluateArguments { coordinates, lengths, values, gradients },
            device: device.clone(),
            model,
            source,
            program,
            capacity,
        })
    }

    pub fn pace(&self) -> Pace {
        self.resident.pace(self.model)
    }

    /// Fills the gradients' columns and then the values', for the points from `first` on.
    pub fn run(
        &self,
        cpu: Cpu,
        first: u64,
        columns: &mut [&mut [f64]],
        watch: &Watch,
    ) -> Result<(), Error> {
        let count = columns[0].len();
        self.send(first, count)?;
        self.launch(first, count, watch)?;
        self.fetch(cpu, first, columns)
    }

    /// Times launches over all the points, with inputs and outputs left on the device.
    pub fn time(
        &self,
        cpu: Cpu,
        columns: &mut [&mut [f64]],
        runs: usize,
    ) -> Result<Vec<Duration>, Error> {
        let (count, watch) = (columns[0].len(), Watch::default());
        self.send(0, count)?;
        self.launch(0, count, &watch)?;
        let time = |_| {
            let start = Instant::now();
            self.launch(0, count, &watch).map(|()| start.elapsed())
        };
        let times = (0..runs).map(time).collect();
        self.fetch(cpu, 0, columns).and(times)
    }

    fn send(&self, first: u64, count: usize) -> Result<(), Error> {
        assert!((1..=self.capacity).contains(&count), "a range must fit its buffers");
        let (runner, buffers) = (self.device.runner()?, &self.buffers);
        runner.mark_unwritten(&buffers.values, count)?;
        runner.mark_unwritten(&buffers.gradients, count * self.model.l2)?;
        let Source::Matrix(matrix) = self.source else { return Ok(()) };
        for (k, column) in matrix.as_slice().chunks_exact(matrix.nrows()).enumerate() {
            runner.write(&buffers.coordinates, k * count, &column[first as usize..][..count])?;
        }
        Ok(())
    }

    fn launch(&self, first: u64, count: usize, watch: &Watch) -> Result<(), Error> {
        let EvaluateArguments { coordinates, lengths, values, gradients } = &self.buffers;
        let numbers = [u64::from(matches!(self.source, Source::Grid(_))), first, count as u64]
            .map(Argument::Count);
        let (points, results) = (
            [coordinates.argument(), lengths.argument()],
            [values.argument(), gradients.argument()],
        );
        // SAFETY: the lists follow the template's signature. `send` checked that the points fit, and
        // surplus work items repeat the last point and write nothing.
        unsafe {
            self.resident.launch(
                &self.program,
                "evaluate",
                &[&self.prior.arguments(), &points, &numbers, &results],
                0..count,
                watch,
            )
        }
    }

    fn fetch(&self, cpu: Cpu, first: u64, columns: &mut [&mut [f64]]) -> Result<(), Error> {
        let (runner, l2) = (self.device.runner()?, self.model.l2);
        runner.read(&self.buffers.values, 0, columns[l2])?;
        for (k, column) in columns[..l2].iter_mut().enumerate() {
            runner.read(&self.buffers.gradients, k * column.len(), column)?;
        }
        let mut chosen = verify::sample(columns[0].len(), first);
        if !all_finite(columns) {
            if columns.iter().any(|column| column.iter().any(|&number| is_unwritten(number))) {
                return Err(self.device.unwritten());
            }
            chosen.extend(verify::not_finite(columns));
        }
        verify::points(cpu, self.model, self.source, first, columns, &chosen)
            .map_err(|what| self.device.wrong_result(what))
    }
}
