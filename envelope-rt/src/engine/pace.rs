//! Cuts work into slices of about a tenth of a second: far under any display's watchdog, short enough
//! to cancel promptly, and long enough to hide the cost of a launch.

use super::Watch;
use crate::cpu::Cpu;
use crate::{Error, Model};
use std::ops::Range;
use std::time::{Duration, Instant};

const TARGET: Duration = Duration::from_millis(100);
/// Slices are multiples of a device's work group, and so of the CPU's tile.
pub const GRAIN: usize = 128;
/// A first slice has about this many multiply-adds, which even the slowest device does in time.
const FIRST_WORK: usize = 1 << 26;
const MOST_GROWTH: f64 = 16.0;

#[derive(Clone, Copy)]
pub struct Pace {
    pub size: usize,
    /// The points that keep every core busy once. Fewer would take no less time.
    pub wave: usize,
    target: Duration,
}

impl Pace {
    pub fn on_cpu(model: &Model) -> Self {
        Pace::new(model, Cpu::points_at_once(), 1)
    }

    /// For slices that take this many launches each.
    pub fn new(model: &Model, wave: usize, launches: usize) -> Self {
        let wave = wave.max(1).next_multiple_of(GRAIN);
        let size = (FIRST_WORK / model.work_per_point()).max(1).next_multiple_of(wave);
        Pace { size, wave, target: TARGET * launches as u32 }
    }

    pub fn record(&mut self, points: usize, time: Duration) {
        let factor = self.target.div_duration_f64(time).min(MOST_GROWTH);
        let size =
            ((points as f64 * factor) as usize).clamp(1, 1 << 30).next_multiple_of(self.wave);
        // A slice that was cut short says nothing against the size.
        self.size = if factor < 1.0 { size } else { size.max(self.size) };
    }

    /// Runs `0..count` in slices, and counts them on the watch.
    pub fn each(
        &mut self,
        count: usize,
        watch: &Watch,
        mut work: impl FnMut(Range<usize>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut done = 0;
        while done < count {
            let size = watch
                .pilot_slice()
                .map_or(self.size, |most| most.clamp(1, self.size).next_multiple_of(self.wave));
            let (slice, start) = (done..count.min(done + size), Instant::now());
            work(slice.clone())?;
            self.record(slice.len(), start.elapsed());
            watch.advance(slice.len())?;
            done = slice.end;
        }
        Ok(())
    }
}
