//! Cuts work into slices of about a tenth of a second. That is far below the timeout of any display's
//! watchdog, short enough to cancel promptly, and long enough to hide the cost of a launch.

use super::monitor::Monitor;
use crate::simd::TILE_POINTS;
use crate::{Error, Model};
use std::ops::Range;
use std::time::{Duration, Instant};

const TARGET: Duration = Duration::from_millis(100);
/// Slices are multiples of a device's work group, and so of the CPU's tile.
pub const GRAIN: usize = 128;
/// A first slice has about this many multiply-adds, which even the slowest device does in time.
const FIRST_WORK: usize = 1 << 26;
/// One slice that was timed as very short must not make the next one far too long.
const MOST_GROWTH: f64 = 16.0;
const MOST_POINTS: usize = 1 << 30;

#[derive(Clone, Copy)]
pub struct Pace {
    /// The points that should take the target time.
    pub size: usize,
    /// The most points whose results fit in memory at once.
    pub most: usize,
    /// The points that keep every core busy once. Fewer would take no less time.
    pub wave: usize,
    target: Duration,
}

impl Pace {
    /// A pace for work on rayon's threads.
    pub fn on_threads(model: &Model) -> Self {
        Pace::new(model, TILE_POINTS * rayon::current_num_threads(), 1)
    }

    /// A pace for slices that take this many launches each.
    pub fn new(model: &Model, wave: usize, launches: usize) -> Self {
        let wave = wave.max(1).next_multiple_of(GRAIN);
        let size = (FIRST_WORK / model.work_per_point()).max(1).next_multiple_of(wave);
        Pace { size, most: usize::MAX, wave, target: TARGET * launches as u32 }
    }

    /// The same pace, with slices of no more points than this.
    pub fn at_most(self, points: usize) -> Self {
        Pace { most: self.most.min(points).max(1), ..self }
    }

    /// The number of points in the next slice.
    pub fn points(&self) -> usize {
        self.size.min(self.most)
    }

    pub fn record(&mut self, points: usize, time: Duration) {
        let factor = self.target.div_duration_f64(time).min(MOST_GROWTH);
        let size =
            ((points as f64 * factor) as usize).clamp(1, MOST_POINTS).next_multiple_of(self.wave);
        // A fast slice never lowers the size, since it may have had fewer points than the size allows.
        self.size = if factor < 1.0 { size } else { size.max(self.size) };
    }

    /// Runs `0..count` in slices, and counts them on the monitor.
    pub fn each(
        &mut self,
        count: usize,
        monitor: &Monitor,
        mut work: impl FnMut(Range<usize>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut done = 0;
        while done < count {
            let size = monitor
                .pilot_slice()
                .map_or(self.size, |most| most.clamp(1, self.size).next_multiple_of(self.wave));
            let slice = done..count.min(done + monitor.ranks.fewest(size));
            let start = Instant::now();
            work(slice.clone())?;
            self.record(slice.len(), start.elapsed());
            monitor.advance(slice.len())?;
            done = slice.end;
        }
        Ok(())
    }
}
