//! Runs one evaluation in rounds: each round's points are shared among the devices, or go to the CPU.

mod pilot;

pub use pilot::race;

use super::pace::{GRAIN, Pace};
use super::{Site, Watch};
use crate::evaluation::{Order, settle};
use crate::opencl::job::Job;
use crate::points::Source;
use crate::{Error, Model, Report};
use std::time::{Duration, Instant};

/// A round on the CPU fills at most this many numbers, 32 MiB of them.
const CPU_NUMBERS: usize = 1 << 22;

/// Where a round's results go.
pub trait Sink {
    /// The gradients' columns, the values', and then the Hessians', for these points.
    fn columns(&mut self, first: u64, count: usize) -> Vec<&mut [f64]>;

    /// Called when they are final.
    fn accept(&mut self, _first: u64, _report: impl FnOnce() -> Report) -> Result<(), Error> {
        Ok(())
    }
}

pub struct Schedule<'a, S> {
    model: &'a Model,
    source: Source<'a>,
    order: Order,
    sink: S,
    site: &'a mut Site,
    watch: &'a Watch,
    /// One for each of the site's devices.
    jobs: Vec<(Job<'a>, Pace, usize)>,
    cpu_pace: Pace,
    count: u64,
    done: u64,
    infinite: usize,
}

impl<'a, S: Sink> Schedule<'a, S> {
    /// The points must have proved valid, and number `count`.
    pub fn new(
        site: &'a mut Site,
        watch: &'a Watch,
        model: &'a Model,
        (source, count): (Source<'a>, u64),
        order: Order,
        sink: S,
    ) -> Result<Self, Error> {
        let mut jobs = Vec::new();
        while let Some(device) = site.devices.get(jobs.len()) {
            let capacity = count.min((device.chunk_numbers() / model.l2) as u64).max(1) as usize;
            match Job::new(device, model, source, order) {
                Ok(job) => {
                    let pace = job.pace();
                    jobs.push((job, pace, capacity));
                }
                Err(failure) => site.drop_device(jobs.len(), failure)?,
            }
        }
        let cpu_pace = Pace::on_cpu(model);
        Ok(Schedule {
            model,
            source,
            order,
            sink,
            site,
            watch,
            jobs,
            cpu_pace,
            count,
            done: 0,
            infinite: 0,
        })
    }

    pub fn run(mut self) -> Result<Report, Error> {
        self.watch.expect(self.count);
        if self.watch.hooks.wants_pilot(self.model, self.count) {
            let seconds_left = self.pilot()?;
            self.watch.conclude(self.corrected(seconds_left)?)?;
            // The hook hears of the estimate even if the pilot did the whole job.
            self.watch.advance(0)?;
        }
        while self.done < self.count {
            self.round(usize::MAX, self.jobs.is_empty())?;
        }
        let mut report = self.site.report(self.model, self.count);
        (report.infinite_points, report.estimate) =
            (self.infinite, self.watch.progress().estimate());
        Ok(report)
    }

    fn size(&self, on_cpu: bool) -> usize {
        if on_cpu || self.jobs.is_empty() {
            return self
                .cpu_pace
                .size
                .min((CPU_NUMBERS / self.order.width(self.model.l2)).next_multiple_of(GRAIN))
                .max(GRAIN);
        }
        self.jobs.iter().map(|(_, pace, capacity)| pace.size.min(*capacity)).sum()
    }

    /// Does at most `most` points, and returns their number and the time.
    fn round(&mut self, most: usize, on_cpu: bool) -> Result<(usize, Duration), Error> {
        let (start, first, whole) = (Instant::now(), self.done, self.size(on_cpu));
        let count = (self.count - first).min(whole.min(most) as u64) as usize;
        if count == 0 {
            return Ok((0, Duration::ZERO));
        }
        let Schedule { model, source, site, .. } = self;
        let mut columns = self.sink.columns(first, count);
        let (is_on_cpu, mut are_finite) = (on_cpu || self.jobs.is_empty(), false);
        if is_on_cpu {
            site.cpu.fill(model, (*source, first), &mut columns, self.watch)?;
            self.cpu_pace.record(count, start.elapsed());
        } else {
            let failures;
            (failures, are_finite) =
                share(&mut self.jobs, site, self.watch, first, whole, &mut columns);
            if !failures.is_empty() {
                for (index, failure) in failures.into_iter().rev() {
                    site.drop_device(index, failure)?;
                    self.jobs.remove(index);
                }
                // The round may be far more than those who are left do in a moment.
                return self.round(most, false);
            }
            site.on_devices += count as u64;
        }
        // A derivative in a parameter is settled beside its model's values.
        let is_settled = are_finite || self.model.family.facts.is_derivative;
        let infinite = if is_settled { 0 } else { settle(self.model.l2, first, &mut columns)? };
        (self.infinite, self.done) = (self.infinite + infinite, first + count as u64);
        self.sink.accept(first, || {
            let mut report = self.site.report(self.model, count as u64);
            (report.infinite_points, report.on_devices) =
                (infinite, if is_on_cpu { 0 } else { count as u64 });
            report
        })?;
        self.watch.advance(count)?;
        Ok((count, start.elapsed()))
    }
}

/// Gives each device its part of the columns, in proportion to its pace. Returns the failures, and
/// whether all the results are finite.
fn share(
    jobs: &mut [(Job, Pace, usize)],
    site: &Site,
    watch: &Watch,
    first: u64,
    whole: usize,
    columns: &mut [&mut [f64]],
) -> (Vec<(usize, Error)>, bool) {
    let (count, cpu) = (columns[0].len(), site.cpu);
    let mut rest: Vec<&mut [f64]> = columns.iter_mut().map(|column| &mut **column).collect();
    let mut parts = Vec::new();
    for (index, (job, pace, capacity)) in jobs.iter_mut().enumerate() {
        let left = rest[0].len();
        let length = ((count as u128 * pace.size.min(*capacity) as u128).div_ceil(whole as u128)
            as usize)
            .min(left);
        let mut part: Vec<_> =
            rest.iter_mut().filter_map(|column| column.split_off_mut(..length)).collect();
        let run = move || {
            let start = Instant::now();
            let outcome = job.run(cpu, first + (count - left) as u64, &mut part, watch);
            pace.record(length, start.elapsed());
            outcome.map_err(|failure| (index, failure))
        };
        parts.extend((length > 0).then_some(run));
    }
    let outcomes = super::at_once(parts);
    let are_finite = outcomes.iter().all(|outcome| matches!(outcome, Ok(true)));
    (outcomes.into_iter().filter_map(Result::err).collect(), are_finite)
}
