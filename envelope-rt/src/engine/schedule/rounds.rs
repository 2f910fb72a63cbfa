//! Takes a job's points in order, a round at a time, and passes the results on.

use super::jobs::Jobs;
use crate::Error;
use crate::backend::results::settle;
use crate::backend::{JobRequest, Monitor};
use crate::engine::placement::Placement;
use crate::engine::report::Report;
use crate::engine::sinks::Sink;
use std::time::{Duration, Instant};

pub struct Schedule<'a> {
    pub(super) request: JobRequest<'a>,
    pub(super) sink: &'a mut dyn Sink,
    monitor: &'a Monitor,
    pub(super) jobs: Jobs<'a>,
    /// The points to evaluate, and those that are done.
    pub(super) count: u64,
    pub(super) done: u64,
    infinite_points: usize,
}

impl<'a> Schedule<'a> {
    /// A schedule for the first `count` of the request's points.
    pub fn new(
        request: JobRequest<'a>,
        count: u64,
        sink: &'a mut dyn Sink,
        monitor: &'a Monitor,
    ) -> Self {
        Schedule {
            request,
            sink,
            monitor,
            jobs: Jobs::default(),
            count,
            done: 0,
            infinite_points: 0,
        }
    }

    pub fn run(mut self, placement: &mut Placement) -> Result<Report, Error> {
        let model = self.request.model;
        self.start(placement)?;
        self.monitor.expect(self.count);
        if self.monitor.hooks.wants_pilot(model, self.count) {
            let seconds_left = self.pilot(placement)?;
            self.monitor.conclude(self.corrected(placement, seconds_left)?)?;
            // The hook hears of the estimate even if the pilot did the whole job.
            self.monitor.advance(0)?;
        }
        while self.done < self.count {
            self.round(placement, usize::MAX)?;
        }
        let mut report = placement.report(model, self.count);
        report.infinite_points = self.infinite_points;
        report.estimate = self.monitor.progress().estimate();
        Ok(report)
    }

    /// Prepares the devices, so that no round is charged with the time that this takes.
    pub(super) fn start(&mut self, placement: &mut Placement) -> Result<(), Error> {
        placement.retry(|placement| {
            self.jobs.follow(placement, self.request, self.count, self.sink.is_whole())
        })
    }

    /// Does at most `most` points, and returns their number and the time.
    pub(super) fn round(
        &mut self,
        placement: &mut Placement,
        most: usize,
    ) -> Result<(usize, Duration), Error> {
        if self.done == self.count || most == 0 {
            return Ok((0, Duration::ZERO));
        }
        let model = self.request.model;
        let first = self.done;
        let (start, count, infinite_points) = placement.retry(|placement| {
            self.jobs.follow(placement, self.request, self.count, self.sink.is_whole())?;
            let start = Instant::now();
            let count = (self.count - first).min(self.jobs.size().min(most) as u64) as usize;
            let count = model.ranks().fewest(count);
            let mut columns = self.sink.columns(first, count);
            let are_finite = self.jobs.run(self.request, first, &mut columns, self.monitor)?;
            // A back end that was cancelled may have left its results unfinished.
            self.monitor.check()?;
            // A derivative in a parameter is settled later, beside its model's values.
            if are_finite || model.family.facts.is_derivative {
                return Ok((start, count, 0));
            }
            Ok((start, count, settle(model.coefficients, first, &mut columns)?))
        })?;
        placement.count(count);
        self.infinite_points += infinite_points;
        self.done += count as u64;
        self.sink.accept(first, &|| {
            let mut report = placement.report(model, count as u64);
            report.infinite_points = infinite_points;
            report.on_devices = if placement.is_on_host() { 0 } else { count as u64 };
            report
        })?;
        self.monitor.advance(count)?;
        Ok((count, start.elapsed()))
    }
}
