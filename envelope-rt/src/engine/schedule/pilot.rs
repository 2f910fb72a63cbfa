//! Times the start of an evaluation, to estimate the rest and to see whether the host would be faster.

use super::rounds::Schedule;
use crate::backend::results::Order;
use crate::backend::{GRAIN, JobRequest, Monitor};
use crate::engine::placement::Placement;
use crate::engine::sinks::Chunks;
use crate::{Error, Grid, Model};
use nalgebra::DVector;
use std::ops::{ControlFlow, Range};
use std::time::Duration;

/// A device keeps a job unless the host is faster by this factor, which noise does not reach.
const CLEARLY_FASTER: f64 = 1.2;
/// The host's trial may take this share of the time that the job would take on the device.
const TRIAL_SHARE: f64 = 0.01;
/// An estimate of over a second is checked by rounds of the usual size, for this long.
const CHECKING: Duration = Duration::from_millis(300);
/// The pace gets at most this many rounds to settle, each up to `WARM_UP_GROWTH` times the last.
const WARM_UP_ROUNDS: usize = 4;
const WARM_UP_GROWTH: usize = 16;
/// A small round that takes this long has probably waited for a compiler.
const STALL: Duration = Duration::from_millis(100);
/// Times of fewer seconds than this are mostly noise and fixed costs.
const BRIEF_SECONDS: f64 = 0.02;
/// Twice the points should take a multiple of the time in this range. If not, both are timed again.
const PROPORTIONATE: Range<f64> = 0.8..2.6;
const MOST_TIMINGS: usize = 3;
/// A race's grid has about `2^RACE_AXES` points, so that the pilot, which takes 4% of a job, never runs
/// out.
const RACE_AXES: usize = 40;

impl Schedule<'_> {
    /// Times two slices, moves to the host if that is faster, and returns the seconds that the rest will
    /// take.
    pub(super) fn pilot(&mut self, placement: &mut Placement) -> Result<f64, Error> {
        self.start(placement)?;
        let devices = placement.devices().to_vec();
        let mut per_point = self.seconds_per_point(placement, Duration::MAX)?;
        if !placement.has_devices(&devices) {
            return self.pilot(placement);
        }
        // Ranks wait for each other, so their timings cannot compare their devices.
        if placement.may_move() && !self.request.model.is_split() {
            let limit = Duration::try_from_secs_f64(TRIAL_SHARE * per_point * self.count as f64);
            let on_devices = std::mem::take(&mut self.jobs);
            let mut trial = placement.trial_on_host();
            let on_host = self.seconds_per_point(&mut trial, limit.unwrap_or(Duration::MAX))?;
            if on_host * CLEARLY_FASTER < per_point {
                let name = placement.name();
                placement.move_to_host(&format!(
                    "{name} takes {:.1} times as long",
                    per_point / on_host
                ));
                per_point = on_host;
            } else {
                self.jobs = on_devices;
            }
        }
        Ok(per_point * (self.count - self.done) as f64)
    }

    /// Corrects a long estimate by a few rounds of the usual size. Small slices leave a large device
    /// partly idle, and short ones are noisy.
    pub(super) fn corrected(
        &mut self,
        placement: &mut Placement,
        seconds_left: f64,
    ) -> Result<f64, Error> {
        let mut points = 0;
        let mut time = Duration::ZERO;
        while seconds_left > 1.0 && time < CHECKING && self.done < self.count {
            let (more, longer) = self.round(placement, usize::MAX)?;
            points += more;
            time += longer;
        }
        let left = (self.count - self.done) as f64;
        Ok(if points == 0 { seconds_left } else { left * time.as_secs_f64() / points as f64 })
    }

    /// The time for each point in rounds of the usual size, from slices that take at most about `limit`.
    fn seconds_per_point(
        &mut self,
        placement: &mut Placement,
        limit: Duration,
    ) -> Result<f64, Error> {
        self.start(placement)?;
        let slice = self.warm_up(placement, limit)?;
        // A driver may compile again for a new size of launch, so timings out of proportion are repeated.
        let mut slices = [(0.0, 0.0); 2];
        for _ in 0..MOST_TIMINGS {
            slices = [self.round(placement, slice)?, self.round(placement, 2 * slice)?]
                .map(|(points, time)| (points as f64, time.as_secs_f64()));
            let [(_, short), (_, long)] = slices;
            if short.max(long) < BRIEF_SECONDS || PROPORTIONATE.contains(&(long / short)) {
                break;
            }
        }
        let [(few, short), (many, long)] = slices;
        let mean = (short + long) / (few + many).max(1.0);
        let each = (long - short) / (many - few);
        let wave = self.jobs.wave();
        Ok(if 2 * slice <= wave && long > BRIEF_SECONDS {
            // Neither slice kept every core busy, and the rows decided their time, so a whole wave takes no
            // longer.
            long / wave as f64
        } else if each > 0.0 && each < mean {
            let fixed = short - each * few;
            each + fixed / self.jobs.size() as f64
        } else {
            // Noise has made the fixed cost or the cost of each point negative.
            mean.min(long / many)
        })
    }

    /// Runs the first rounds, which may compile, and returns the size of slice to time. That is 1% of the
    /// job, unless it would make for longer launches than usual, or take more than `limit`.
    fn warm_up(&mut self, placement: &mut Placement, limit: Duration) -> Result<usize, Error> {
        let hundredth = usize::try_from(self.count / 100).unwrap_or(usize::MAX).max(1);
        let (mut points, mut time) = self.round(placement, hundredth.min(GRAIN))?;
        for _ in 0..WARM_UP_ROUNDS {
            let size = self.jobs.size().min(hundredth / 4).min(WARM_UP_GROWTH * points);
            if size <= 2 * points && time < STALL || time > limit / 8 {
                break;
            }
            (points, time) = self.round(placement, size.max(1))?;
        }
        let affordable = (limit.div_duration_f64(time) * points as f64) as usize;
        let slice = hundredth.min(self.jobs.size() / 2).min(affordable.max(points)).max(1);
        // Memory that a sink reuses is slow only the first time, so it is touched before the timing.
        let longest = (self.count - self.done).min(2 * slice as u64) as usize;
        if longest > 0 {
            self.sink.columns(self.done, longest);
        }
        Ok(slice)
    }
}

/// Runs the pilot of a job of this many points, only for its choice between the devices and the host.
/// Its points lie next to the centre.
pub fn race(
    placement: &mut Placement,
    monitor: &Monitor,
    model: &Model,
    centre: &DVector<f64>,
    points: u64,
) -> Result<(), Error> {
    let length =
        2_f64.powf(RACE_AXES as f64 / model.coefficients as f64).clamp(2.0, 65_536.0) as usize;
    let near =
        |k: usize, count: usize| (0..count).map(|i| centre[k] * (1.0 + i as f64 * 1e-14)).collect();
    let axes = (0..model.coefficients).map(|k| near(k, if k < RACE_AXES { length } else { 1 }));
    let grid = Grid::product(axes.collect())?;
    let request = JobRequest::new(model, (&grid).into(), Order::First)?;
    let mut discard = |_, _: &_| ControlFlow::Continue(());
    let mut sink = Chunks::new(model.coefficients, &mut discard);
    Schedule::new(request, points.min(grid.count()), &mut sink, monitor).pilot(placement).map(drop)
}
