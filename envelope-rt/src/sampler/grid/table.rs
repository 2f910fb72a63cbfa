//! What a back end does for the sampler: it holds a range of cells, and tries candidates from them.

use super::repair::Repair;
use crate::Error;
use std::ops::Range;

/// Cells are summed, and their candidates counted, in blocks of this many.
pub const BLOCK_CELLS: usize = 1024;
/// Each trial of a truncated normal succeeds a third of the time at least, so this is never reached.
pub const MOST_TRIALS: usize = 200;
/// A plane from a higher point than this would lose digits that matter to its constant.
pub const LARGEST_PLANE: f64 = 1e7;
/// Acceptance ratios are summed as whole numbers of this, so that no order of summation matters.
const RATIO_UNIT: f64 = f64::EPSILON;

/// Each counts its evaluations on the model's watch.
pub trait Table: Send + Sync {
    /// Takes these cells, which start a block, with the plane at each one's grid tangent. Returns in
    /// order the index and log weight of those that are not under `limit`.
    fn weigh(&mut self, cells: Range<u64>, limit: f64) -> Result<Vec<(usize, f64)>, Error>;

    /// Makes the repairs, and returns each block's weight in units of `exp(log_unit)`.
    fn finish(&mut self, repairs: &[(usize, Repair)], log_unit: f64) -> Result<Vec<f64>, Error>;

    /// Adds the accepted points to the harvest, in the order of the candidates.
    fn try_candidates(&mut self, batch: &Batch, harvest: &mut Harvest) -> Result<(), Error>;

    /// Which of the site's devices the last error came from.
    fn culprit(&self) -> usize {
        0
    }
}

/// Consecutive candidates of one block.
#[derive(Clone, Copy)]
pub struct Run {
    pub block: u32,
    pub first_candidate: u32,
    /// Where in the batch it starts.
    pub start: usize,
}

pub struct Batch {
    pub seed: u64,
    pub pass: u32,
    /// Candidates of other cells are never accepted.
    pub wanted: Range<u64>,
    pub runs: Vec<Run>,
    pub count: usize,
}

#[derive(Default)]
pub struct Harvest {
    /// In standard coordinates, one after another.
    pub points: Vec<f64>,
    pub tally: Tally,
}

impl Harvest {
    pub fn add(&mut self, later: Harvest) {
        self.points.extend(later.points);
        self.tally.add(later.tally);
    }
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub candidates: u64,
    pub accepted: u64,
    /// The logarithm of the largest ratio above 1, or 0.
    pub excess: f64,
    pub ratios: u128,
    pub squares: u128,
}

impl Tally {
    pub fn of_one(log_ratio: f64, uniform: f64) -> Tally {
        let ratio = log_ratio.min(0.0).exp();
        let units = |number: f64| u128::from((number / RATIO_UNIT) as u64);
        Tally {
            candidates: 1,
            accepted: u64::from(uniform < ratio),
            excess: log_ratio.max(0.0),
            ratios: units(ratio),
            squares: units(ratio * ratio),
        }
    }

    pub fn add(&mut self, other: Tally) {
        self.candidates += other.candidates;
        self.accepted += other.accepted;
        self.excess = self.excess.max(other.excess);
        self.ratios += other.ratios;
        self.squares += other.squares;
    }

    /// The mean ratio, and its standard error as a share of it. That is 1 without two ratios above 0.
    pub fn acceptance(&self) -> (f64, f64) {
        let count = self.candidates as f64;
        let [sum, squares] = [self.ratios, self.squares].map(|units| units as f64 * RATIO_UNIT);
        if self.candidates < 2 || self.squares == 0 {
            return (sum / count.max(1.0), 1.0);
        }
        let from_sample = ((count * squares / (sum * sum) - 1.0).max(0.0) / (count - 1.0)).sqrt();
        // Under a tight envelope the low ratios are so rare that the sample may hold none.
        (sum / count, from_sample.hypot(1.0 / count))
    }
}
