//! The row-wise envelope as a back end sees it, and the tests that a back end applies to its candidates.
//!
//! A row's *score* is the distance of its eta from the centre, in standard deviations. Its *slack* is the
//! height of its negative log-likelihood over its parabola. `docs/sampling.md` has the proof.

use super::monitor::Monitor;
use super::random::Stream;
use crate::{Error, Model};
use nalgebra::{DMatrix, DVector};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

/// A direction is padded with zeros to a multiple of this many numbers, which fill the widest register.
pub const AXIS_GROUP: usize = 8;
/// An examination sums this many rows by themselves, and then adds those sums in order.
pub const EXAMINED_ROWS: usize = 4096;
/// Rounding may move a slack by this share of the size of its terms.
pub const SLACK_ROUNDING: f64 = 1e-12;

/// Where the numbers of a [`RowTable`]'s record lie, counted from the end of its direction.
pub mod field {
    /// Eta is this plus the score times the spread.
    pub const ETA: usize = 0;
    pub const SPREAD: usize = 1;
    /// The parabola's value, slope and curvature at a score of 0.
    pub const HEIGHT: usize = 2;
    pub const SLOPE: usize = 3;
    pub const CURVATURE: usize = 4;
    /// The most slack that screening can account for, which is also the mean number of reads of the row.
    pub const CAP: usize = 5;
    /// The slack is proved to be under the cap for scores up to this size. It is negative if there is no proof.
    pub const QUIET: usize = 6;
    /// The family's hoisted values come last.
    pub const HOISTED: usize = 7;
}

/// What each call of a candidate's random stream decides.
pub mod call {
    /// The region, and the number of rows to read.
    pub const REGION: u32 = 0;
    /// The final acceptance, and the group of half-spaces.
    pub const ACCEPTANCE: u32 = 1;
    /// The row within that group, and the radius in the tail.
    pub const ROW: u32 = 2;
    /// Each trial of the distance into the half-space takes a call from this one on.
    pub const DEPTH: u32 = 3;
    /// Each pair of normal variates takes a call from this one on.
    pub const NOISE: u32 = 1 << 8;
    /// Each read of a row takes a call from this one on.
    pub const READ: u32 = 1 << 24;
}

/// One record for each row: the unit vector whose product with a point is the row's score, and then the
/// numbers in [`field`]. A record is contiguous, since rows are read at random.
pub struct RowTable {
    pub numbers: Vec<f64>,
    pub rows: usize,
    /// The numbers in a padded direction, and in a whole record.
    pub axes: usize,
    pub width: usize,
}

impl RowTable {
    /// A row's direction, and its fields.
    #[inline(always)]
    pub fn record(&self, row: usize) -> (&[f64], &[f64]) {
        self.numbers[row * self.width..][..self.width].split_at(self.axes)
    }
}

/// The points whose largest score is above `inner` and at most `outer`, and the envelope over them.
pub struct Region {
    pub inner: f64,
    pub outer: f64,
    /// The least value of the bound on `f`.
    pub floor: f64,
    /// In the tail, how fast the bound rises with the radius. It is 0 where the envelope is normal.
    pub rate: f64,
    /// Whether the bound lies under the first region's parabolas, so that their slacks may screen.
    pub is_screened: bool,
    /// This and both matrices are padded like a direction.
    pub mean: DVector<f64>,
    /// The upper triangular `R` whose `R R'` is the covariance.
    pub root: DMatrix<f64>,
    pub covariance: DMatrix<f64>,
    /// For each group of rows and then each sign of the score: the share of the half-spaces up to these, and
    /// the distance to the nearest of these in standard deviations. Without any, the whole normal proposes.
    pub half_spaces: Vec<[f64; 2]>,
    pub group_rows: usize,
}

impl Region {
    /// The group of half-spaces and the row that two uniform variates pick. The row may lie past the last.
    #[inline(always)]
    pub fn half_space(&self, group_choice: f64, row_choice: f64) -> (usize, usize) {
        let group = self.half_spaces.partition_point(|&[share, _]| share <= group_choice);
        let group = group.min(self.half_spaces.len() - 1);
        (group, group / 2 * self.group_rows + (row_choice * self.group_rows as f64) as usize)
    }
}

/// The row-wise envelope of one model, in standard coordinates.
pub struct Cover {
    /// Only the family, its constants and the sizes of its parts are used.
    pub model: Model,
    pub table: RowTable,
    /// A read takes one of these rows at random. Each row is listed in proportion to its cap.
    pub slots: Vec<u32>,
    /// The Poisson distribution function of the number of reads.
    pub read_shares: Vec<f64>,
    /// The first region, the shells and the tail.
    pub regions: Vec<Region>,
    /// The share of the envelope's weight in the regions up to each.
    pub shares: Vec<f64>,
    /// The inverse of the first region's covariance.
    pub precision: DMatrix<f64>,
    /// Within this distance of the centre, every row's slack is under its cap.
    pub quiet_radius: f64,
    /// If a candidate's number is a multiple of this, its examination checks the bounds of quiet rows too.
    pub audit_period: u64,
    /// How far a slack may be outside its bounds by rounding alone.
    pub tolerance: f64,
    /// The coefficients are `centre + basis z`.
    pub centre: DVector<f64>,
    pub basis: DMatrix<f64>,
    pub seed: u64,
    /// The seed of the reads. Each rank has its own, since the reads of different rows must be independent.
    pub read_seed: u64,
    /// The directions of other ranks' rows that the present candidates need, by their places among all rows.
    pub guests: Mutex<HashMap<usize, Vec<f64>>>,
    pub monitor: Arc<Monitor>,
}

impl Cover {
    /// The index of the region that this uniform variate picks.
    pub fn pick(&self, choice: f64) -> usize {
        self.shares.iter().position(|&share| choice < share).unwrap_or(self.shares.len() - 1)
    }

    /// The direction of the row that has this place among those of all ranks, if it is this rank's.
    #[inline(always)]
    pub fn own_direction(&self, row: usize) -> Option<&[f64]> {
        let own = row
            .checked_sub(self.model.peers.earlier_records)
            .filter(|&own| own < self.table.rows)?;
        Some(self.table.record(own).0)
    }

    /// The row from whose half-space a candidate comes, if any.
    pub fn half_space_row(&self, pass: u32, candidate: u64) -> Option<usize> {
        let mut stream = Stream::at(self.seed, pass, candidate, call::REGION);
        let region = Some(&self.regions[self.pick(stream.uniforms()[0])])
            .filter(|own| !own.half_spaces.is_empty())?;
        let group_choice = stream.uniforms()[1];
        Some(region.half_space(group_choice, stream.uniforms()[0]).1)
            .filter(|&row| row < self.model.all_records())
    }
}

/// How a candidate left the screening. The kernel uses the same numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Rejected = 0,
    Accepted = 1,
    /// It must be examined.
    Pending = 2,
    /// It showed a row to be outside its proved bounds.
    Refuting = 3,
}

/// What an examination found.
#[derive(Clone, Copy, Debug, Default)]
pub struct Finding {
    /// The height of `f` over the bound, less what screening has accounted for. It is infinite outside the
    /// candidate's region.
    pub slack: f64,
    /// The rows whose scores are past the region's inner edge. It is NaN if a row is outside its bounds.
    pub holders: f64,
}

impl Finding {
    pub fn plus(self, other: Finding) -> Finding {
        Finding { slack: self.slack + other.slack, holders: self.holders + other.holders }
    }
}

/// A [`Cover`] on one device. A candidate is known by its pass and its number, from which it can be made again.
pub trait CandidateTests: Send + Sync {
    /// The number of candidates that keeps the device busy.
    fn wave(&self) -> usize;

    /// Reads a few rows of each candidate, and returns in order those that are not rejected.
    fn screen(&mut self, pass: u32, candidates: Range<u64>) -> Result<Vec<(u64, Fate)>, Error>;

    /// Goes through all rows for each of these candidates.
    fn examine(&mut self, pass: u32, candidates: &[u64]) -> Result<Vec<Finding>, Error>;

    /// Stores these candidates' coefficients, one in each column.
    fn locate(
        &mut self,
        pass: u32,
        candidates: &[u64],
        columns: &mut [&mut [f64]],
    ) -> Result<(), Error>;
}
