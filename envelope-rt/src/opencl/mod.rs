//! The OpenCL back end. This layer knows models; the runner beneath it knows the API.

mod cells;
mod discovery;
pub mod kernel;
mod runner;

pub use cells::KERNELS as SAMPLER_KERNELS;
pub use discovery::Preference;

use crate::evaluation::Output;
use crate::layout::{Layout, Packed};
use crate::points::Source;
use crate::{Error, ErrorKind, Model};
use kernel::EvaluateArguments;
use runner::{Buffer, ProgramSource, Runner};
use std::ops::Range;
use std::time::{Duration, Instant};

/// Points go in batches, so that neither buffer of coordinates or gradients grows past this.
const BATCH_BYTES: usize = 128 << 20;

pub struct Device(Runner);

/// One model on the device, with room for a batch of points.
struct Job<'a> {
    runner: &'a Runner,
    source: Source<'a>,
    program: ProgramSource,
    arguments: EvaluateArguments,
    capacity: usize,
}

impl Device {
    pub fn open(preference: Preference) -> Result<Self, Error> {
        Runner::new(discovery::choose(preference)?).map(Device)
    }

    pub fn name(&self) -> String {
        self.0.device.name.clone()
    }

    pub fn is_gpu(&self) -> bool {
        self.0.device.is_gpu()
    }

    /// How many numbers a table of the sampler's may hold.
    pub fn table_numbers(&self) -> usize {
        BATCH_BYTES.min(self.0.largest_buffer / 2) / size_of::<f64>()
    }

    pub(crate) fn check_width(model: &Model) -> Result<(), Error> {
        let (l2, facts) = (model.l2, &model.family.facts);
        if l2 <= facts.max_l2 {
            return Ok(());
        }
        let limit = format!("the family {} has max_l2 = {} on a device", facts.name, facts.max_l2);
        Err(Error::new(ErrorKind::Device, format!("the model has {l2} coefficients, and {limit}")))
    }

    pub(crate) fn evaluate(
        &self,
        model: &Model,
        source: Source,
        output: &mut Output,
    ) -> Result<(), Error> {
        let count = output.values.len();
        let batch = (BATCH_BYTES.min(self.0.largest_buffer) / (model.l2 * size_of::<f64>()))
            .min(count)
            .max(1);
        let mut job = self.job(model, source, batch)?;
        for first in (0..count).step_by(batch) {
            let points = first..count.min(first + batch);
            job.send(&points)?;
            job.run(&points)?;
            job.fetch(&points, output)?;
        }
        Ok(())
    }

    pub(crate) fn time_resident(
        &self,
        model: &Model,
        source: Source,
        output: &mut Output,
        runs: usize,
    ) -> Result<Vec<Duration>, Error> {
        let points = 0..output.values.len();
        let mut job = self.job(model, source, points.len())?;
        job.send(&points)?;
        job.run(&points)?;
        let time = |_| {
            let start = Instant::now();
            job.run(&points).map(|()| start.elapsed())
        };
        let times = (0..runs).map(time).collect();
        job.fetch(&points, output)?;
        times
    }

    fn upload<L: Layout>(&self, packed: &Packed<L>) -> Result<Buffer<L>, Error> {
        let mut buffer = self.0.buffer(packed.len())?;
        self.0.write(&mut buffer, 0, packed)?;
        Ok(buffer)
    }

    fn job<'a>(
        &'a self,
        model: &Model,
        source: Source<'a>,
        capacity: usize,
    ) -> Result<Job<'a>, Error> {
        let (runner, l2, facts) = (&self.0, model.l2, &model.family.facts);
        Device::check_width(model)?;
        let (coordinates, lengths) = match source {
            Source::Matrix(_) => (runner.buffer(capacity * l2)?, vec![0]),
            Source::Grid(grid) => (
                self.upload(&Packed::new(grid.axes.concat()))?,
                grid.axes.iter().map(|axis| axis.len() as u64).collect(),
            ),
        };
        let arguments = EvaluateArguments {
            records: self.upload(&model.records)?,
            rows: model.active_rows() as u64,
            scalars: self.upload(&model.scalars)?,
            prior: self.upload(&model.prior)?,
            coordinates,
            lengths: self.upload(&Packed::new(lengths))?,
            values: runner.buffer(capacity)?,
            gradients: runner.buffer(capacity * l2)?,
        };
        let program = ProgramSource { parts: [facts.program, ""], options: format!("-D L2={l2}") };
        Ok(Job { runner, source, program, arguments, capacity })
    }
}

impl Job<'_> {
    fn send(&mut self, points: &Range<usize>) -> Result<(), Error> {
        let Source::Matrix(matrix) = self.source else { return Ok(()) };
        for (k, column) in matrix.as_slice().chunks_exact(matrix.nrows()).enumerate() {
            self.runner.write(
                &mut self.arguments.coordinates,
                k * points.len(),
                &column[points.clone()],
            )?;
        }
        Ok(())
    }

    fn run(&self, points: &Range<usize>) -> Result<(), Error> {
        assert!((1..=self.capacity).contains(&points.len()), "a batch must fit its buffers");
        let arguments = self.arguments.list(points.start, points.len());
        // SAFETY: the list follows the template's signature. `job` sized the buffers for this model
        // and at least this many points, and surplus work items repeat the last point and write nothing.
        unsafe { self.runner.launch(&self.program, "evaluate", &arguments, points.len()) }
    }

    fn fetch(&self, points: &Range<usize>, output: &mut Output) -> Result<(), Error> {
        self.runner.read(&self.arguments.values, 0, &mut output.values[points.clone()])?;
        for (k, column) in output.gradients.chunks_exact_mut(output.values.len()).enumerate() {
            self.runner.read(
                &self.arguments.gradients,
                k * points.len(),
                &mut column[points.clone()],
            )?;
        }
        Ok(())
    }
}
