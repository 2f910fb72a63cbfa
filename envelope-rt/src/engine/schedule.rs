//! Runs one evaluation in rounds: each round's points are shared among the devices, or go to the CPU.

use super::pace::{GRAIN, Pace};
use super::{Site, Watch};
use crate::evaluation::{Order, settle};
use crate::opencl::job::Job;
use crate::points::Source;
use crate::{Error, Model, Report};
use std::time::{Duration, Instant};

/// A round on the CPU fills at most this many numbers, 32 MiB of them.
const CPU_NUMBERS: usize = 1 << 22;
/// The device keeps a job unless the CPU is faster by this much, which noise does not reach.
const CLEARLY_FASTER: f64 = 1.2;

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
            match Job::new(device, model, source, capacity) {
                Ok(job) => {
                    let pace = Pace::new(model, job.launches_per_range());
                    jobs.push((job, pace, capacity));
                }
                Err(failure) => site.drop_device(jobs.len(), failure)?,
            }
        }
        let cpu_pace = Pace::new(model, 1);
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
        if self.count > self.watch.hooks.pilot_above {
            let seconds_left = self.pilot()?;
            self.watch.conclude(seconds_left)?;
        }
        while self.done < self.count {
            self.round(usize::MAX, self.jobs.is_empty())?;
        }
        let mut report = self.site.report(self.model, self.count);
        (report.infinite_points, report.estimate) =
            (self.infinite, self.watch.progress().estimate());
        Ok(report)
    }

    /// Times two slices, moves to the CPU if that is faster, and returns the seconds that the rest will take.
    pub fn pilot(&mut self) -> Result<f64, Error> {
        let devices = self.jobs.len();
        let (fixed, each) = self.measure(devices == 0, Duration::MAX)?;
        let seconds = |(fixed, each): (f64, f64), size: usize| each + fixed / size as f64;
        let mut per_point = seconds((fixed, each), self.size(devices == 0));
        if self.jobs.len() != devices {
            return self.pilot();
        }
        if devices > 0 && self.site.falls_back {
            // Against a fast device, the CPU's trial must not take longer than the job.
            let limit = Duration::try_from_secs_f64(0.01 * per_point * self.count as f64)
                .unwrap_or(Duration::MAX);
            let on_cpu = seconds(self.measure(true, limit)?, self.size(true));
            if on_cpu * CLEARLY_FASTER < per_point {
                let name = super::site::names(&self.site.devices);
                self.site
                    .prefer_cpu(format!("{name} takes {:.1} times as long", per_point / on_cpu));
                self.jobs.clear();
                per_point = on_cpu;
            }
        }
        Ok(per_point * (self.count - self.done) as f64)
    }

    /// The seconds that a round takes whatever its size, and those for each point. The slices are 1% and
    /// 2% of the job, unless that would make for longer launches than usual, or take more than `limit`.
    fn measure(&mut self, on_cpu: bool, limit: Duration) -> Result<(f64, f64), Error> {
        let hundredth = usize::try_from(self.count / 100).unwrap_or(usize::MAX).max(1);
        // The first launch may compile, and the pace takes a few more to settle.
        let (mut points, mut time) = self.round(hundredth.min(GRAIN), on_cpu)?;
        for _ in 0..4 {
            let size = self.size(on_cpu).min(hundredth / 4).min(16 * points);
            if size <= 2 * points && time < Duration::from_millis(100) || time > limit / 8 {
                break;
            }
            (points, time) = self.round(size.max(1), on_cpu)?;
        }
        let affordable = (limit.div_duration_f64(time) * points as f64) as usize;
        let slice = hundredth.min(self.size(on_cpu) / 2).min(affordable.max(points)).max(1);
        let [small, large] = [self.round(slice, on_cpu)?, self.round(2 * slice, on_cpu)?];
        let [(few, short), (many, long)] =
            [small, large].map(|(points, time)| (points as f64, time.as_secs_f64()));
        let mean = (short + long) / (few + many).max(1.0);
        let each = (long - short) / (many - few);
        // Noise can make either part come out negative.
        Ok(if each > 0.0 && each < mean { (short - each * few, each) } else { (0.0, mean) })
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
        let Schedule { model, source, order, site, .. } = self;
        let mut columns = self.sink.columns(first, count);
        let is_on_cpu = on_cpu || self.jobs.is_empty();
        if is_on_cpu {
            site.cpu.fill(model, *source, *order, first, &mut columns);
            self.cpu_pace.record(count, start.elapsed());
        } else {
            let failures = share(&mut self.jobs, site, self.watch, first, whole, &mut columns);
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
        let infinite = settle(self.model.l2, first, &mut columns)?;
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

/// Gives each device its part of the columns, in proportion to its pace, and returns the failures.
fn share(
    jobs: &mut [(Job, Pace, usize)],
    site: &Site,
    watch: &Watch,
    first: u64,
    whole: usize,
    columns: &mut [&mut [f64]],
) -> Vec<(usize, Error)> {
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
            outcome.err().map(|failure| (index, failure))
        };
        parts.extend((length > 0).then_some(run));
    }
    super::at_once(parts).into_iter().flatten().collect()
}
