//! What a back end does for the sampler: it holds a range of cells, and tries candidates from them.

use super::monitor::Monitor;
use super::partition::Partition;
use crate::{Error, Model};
use std::ops::Range;
use std::sync::Arc;

/// Cells are summed, and their candidates counted, in blocks of this many.
pub const BLOCK_CELLS: usize = 1024;
/// Each trial of a truncated normal succeeds at least a third of the time, so this limit is never reached.
pub const MOST_TRIALS: usize = 200;
/// A plane is unusable if its height is larger than this, because its constant would lose digits that
/// matter.
pub const LARGEST_PLANE: f64 = 1e7;
/// Acceptance ratios are summed as whole multiples of this unit, so that the sum does not depend on their
/// order.
const RATIO_UNIT: f64 = f64::EPSILON;

/// The envelope whose cells a table holds.
pub struct CellGrid {
    /// The model whose `f` is the negative log-likelihood in standard coordinates. The partition holds the
    /// prior.
    pub model: Model,
    pub partition: Arc<Partition>,
    /// How far a candidate may be above the envelope by rounding alone.
    pub tolerance: f64,
    /// Tables count their evaluations here.
    pub monitor: Arc<Monitor>,
}

/// A better plane for one cell.
#[derive(Clone)]
pub struct Repair {
    pub log_weight: f64,
    pub plane: Vec<f64>,
}

/// A range of an envelope's cells on one device. Its methods are called in the order in which they are
/// declared.
pub trait CellTable: Send + Sync {
    /// Loads these cells, which must start a block, and computes the plane at each one's grid tangent.
    /// Returns, in order, the index and log weight of each cell whose log weight is NaN or above `limit`.
    fn weigh(&mut self, cells: Range<u64>, limit: f64) -> Result<Vec<(usize, f64)>, Error>;

    /// Makes the repairs, and returns each block's weight in units of `exp(log_unit)`.
    fn finish(&mut self, repairs: &[(usize, Repair)], log_unit: f64) -> Result<Vec<f64>, Error>;

    /// Adds the accepted points to the outcomes, in the order of the candidates.
    fn try_candidates(
        &mut self,
        batch: &CandidateBatch,
        outcomes: &mut Outcomes,
    ) -> Result<(), Error>;
}

/// The extra operations of the host's table, which serve the sampler's surveys and the checks of other
/// devices.
pub trait HostCells: CellTable {
    /// Works like [`CellTable::weigh`], but takes any list of cells.
    fn weigh_list(&mut self, cells: Vec<u64>, limit: f64) -> Result<Vec<(usize, f64)>, Error>;

    /// Makes repairs without finishing the table.
    fn repair(&mut self, repairs: &[(usize, Repair)]);

    /// The cells and their log weights, before the table is finished.
    fn log_weights(&mut self) -> (&[u64], &mut [f64]);

    /// Takes a copy of one block of a finished table: its planes, and the running sums of its weights.
    fn hold(&mut self, block: u32, planes: Vec<f64>, sums: Vec<f64>);

    /// Proposes and evaluates these candidates of a batch, which must fit in one tile.
    fn trials(&self, batch: &CandidateBatch, items: Range<usize>) -> Vec<Trial>;
}

/// One candidate, before it is accepted or rejected.
pub struct Trial {
    pub point: Vec<f64>,
    /// The height of its cell's plane there.
    pub bound: f64,
    /// The sum of the sizes of that height's terms, to which its rounding error is proportional.
    pub size: f64,
    /// The variate that its acceptance ratio must exceed.
    pub uniform: f64,
    pub value: f64,
}

/// Consecutive candidates of one block.
#[derive(Clone, Copy)]
pub struct CandidateRun {
    pub block: u32,
    pub first_candidate: u32,
    /// The index of the run's first candidate in the batch.
    pub start: usize,
}

pub struct CandidateBatch {
    pub seed: u64,
    pub pass: u32,
    /// Candidates of other cells are never accepted.
    pub wanted: Range<u64>,
    pub runs: Vec<CandidateRun>,
    pub count: usize,
}

/// The results of trying some candidates.
#[derive(Default)]
pub struct Outcomes {
    /// The accepted points in standard coordinates, one after another.
    pub points: Vec<f64>,
    pub tally: Tally,
}

impl Outcomes {
    pub fn add(&mut self, later: Outcomes) {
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

    /// Returns the mean acceptance ratio and its relative standard error. The error is given as 1 if there
    /// are fewer than two candidates, or if every ratio is negligible.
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
