//! How rows are cut into parts, and points into shares for threads.

use crate::Model;
use crate::simd::TILE_POINTS;
use std::ops::Range;

/// Rows are summed in parts of this many, and the parts are added in order. One part fits in the
/// second-level cache.
pub const PART_ROWS: usize = 2048;
/// A share of less work than this, in multiply-adds, is not worth waking a thread for.
pub const LEAST_SHARE: usize = 1 << 20;
/// Having more shares than threads balances the load when threads run at different speeds.
const SHARES_PER_THREAD: usize = 16;

/// Cuts these rows into parts. There is always at least one, since the first part also adds the prior.
pub fn parts(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    (rows.start..rows.end.max(1))
        .step_by(PART_ROWS)
        .map(move |start| start..rows.end.min(start + PART_ROWS))
}

/// How many of `count` points, with `width` results each, a thread takes at a time, in whole tiles.
pub fn share(model: &Model, width: usize, count: usize) -> usize {
    let cost =
        model.work_per_point() + model.active_rows() * width.saturating_sub(model.coefficients);
    let even_share = count.div_ceil(SHARES_PER_THREAD * rayon::current_num_threads());
    even_share.max(LEAST_SHARE / cost).max(1).next_multiple_of(TILE_POINTS)
}
