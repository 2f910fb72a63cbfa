//! Times the start of an evaluation, to estimate the rest and to see whether the CPU would be faster.

use super::{Schedule, Sink};
use crate::engine::pace::GRAIN;
use crate::engine::{Site, Watch, site};
use crate::evaluation::{Chunks, Order};
use crate::points::Source;
use crate::{Error, Grid, Model};
use std::ops::ControlFlow;
use std::time::Duration;

/// The device keeps a job unless the CPU is faster by this much, which noise does not reach.
const CLEARLY_FASTER: f64 = 1.2;
const CHECKING: Duration = Duration::from_millis(300);

impl<S: Sink> Schedule<'_, S> {
    /// Times two slices, moves to the CPU if that is faster, and returns the seconds that the rest will take.
    pub(super) fn pilot(&mut self) -> Result<f64, Error> {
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
                let name = site::names(&self.site.devices);
                self.site
                    .prefer_cpu(format!("{name} takes {:.1} times as long", per_point / on_cpu));
                self.jobs.clear();
                per_point = on_cpu;
            }
        }
        Ok(per_point * (self.count - self.done) as f64)
    }

    /// Corrects a long estimate by a few rounds of the usual size. Small slices leave a large device
    /// partly idle, and short ones are noisy.
    pub(super) fn corrected(&mut self, seconds_left: f64) -> Result<f64, Error> {
        let (mut points, mut time) = (0, Duration::ZERO);
        while seconds_left > 1.0 && time < CHECKING && self.done < self.count {
            let (more, longer) = self.round(usize::MAX, self.jobs.is_empty())?;
            (points, time) = (points + more, time + longer);
        }
        let left = (self.count - self.done) as f64;
        Ok(if points == 0 { seconds_left } else { left * time.as_secs_f64() / points as f64 })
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
        // Memory that a sink reuses is slow only the first time.
        let room = (self.count - self.done).min(2 * slice as u64) as usize;
        if room > 0 {
            self.sink.columns(self.done, room);
        }
        // A driver may compile again for a new size of launch, so timings out of proportion are repeated.
        let mut slices = [(0.0, 0.0); 2];
        for _ in 0..3 {
            slices = [self.round(slice, on_cpu)?, self.round(2 * slice, on_cpu)?]
                .map(|(points, time)| (points as f64, time.as_secs_f64()));
            let [(_, short), (_, long)] = slices;
            if short.max(long) < 0.02 || (0.8 * short..2.6 * short).contains(&long) {
                break;
            }
        }
        let [(few, short), (many, long)] = slices;
        let mean = (short + long) / (few + many).max(1.0);
        let each = (long - short) / (many - few);
        let wave = match on_cpu || self.jobs.is_empty() {
            true => self.cpu_pace.wave,
            false => self.jobs.iter().map(|(_, pace, _)| pace.wave).sum(),
        };
        Ok(if 2 * slice <= wave && long > 0.02 {
            // Neither slice kept every core busy, and their time was in the rows, so a wave takes no longer.
            (0.0, long / wave as f64)
        } else if each > 0.0 && each < mean {
            (short - each * few, each)
        } else {
            // Noise has made one part negative.
            (0.0, mean.min(long / many))
        })
    }
}

/// Runs the pilot of a job of this many points, for its choice between the devices and the CPU.
pub fn race(site: &mut Site, watch: &Watch, model: &Model, points: u64) -> Result<(), Error> {
    // At most 2^40 points around the origin, which the pilot's 4% do not exhaust.
    let length = 2_f64.powf(40.0 / model.l2 as f64).clamp(2.0, 65_536.0) as usize;
    let axis = |k: usize| (0..if k < 40 { length } else { 1 }).map(|i| i as f64 * 1e-9).collect();
    let grid = Grid::product((0..model.l2).map(axis).collect())?;
    let (points, mut discard) =
        ((Source::Grid(&grid), points.min(grid.count())), |_, _: &_| ControlFlow::Continue(()));
    let sink = Chunks::new(model.l2, &mut discard);
    Schedule::new(site, watch, model, points, Order::First, sink)?.pilot().map(drop)
}
