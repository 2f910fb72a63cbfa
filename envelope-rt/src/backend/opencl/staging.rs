//! Host memory on the way to and from a device. Pinned memory moves several times as fast as other memory,
//! but takes long to get, so a device keeps a little.

use super::api::Pinned;
use super::device::OpenClDevice;
use crate::Error;
use crate::backend::Source;
use crate::error::are_finite;
use crate::threads::lock;
use rayon::prelude::*;
use std::ops::{Deref, DerefMut, Range};

/// A stage holds this many numbers, which take 32 MiB.
pub const STAGE_NUMBERS: usize = 1 << 22;
/// Fewer numbers than this move as fast from ordinary memory, and on one thread.
const FEW_NUMBERS: usize = 1 << 16;
/// A device keeps at most this many pinned stages between jobs.
const MOST_KEPT: usize = 4;
/// The numbers in a page of 4 KiB.
const PAGE_NUMBERS: usize = 512;

pub struct Stage<'a> {
    device: &'a OpenClDevice,
    pinned: Option<Pinned>,
    ordinary: Vec<f64>,
}

impl<'a> Stage<'a> {
    /// Makes a stage with room for at least this many numbers.
    pub fn new(device: &'a OpenClDevice, numbers: usize) -> Result<Self, Error> {
        let runner = device.runner()?;
        let size = STAGE_NUMBERS.min(device.chunk_numbers());
        let pin = || lock(&device.stages).pop().or_else(|| runner.pinned(size));
        let pinned = (FEW_NUMBERS..=size).contains(&numbers).then(pin).flatten();
        Ok(Stage {
            device,
            ordinary: vec![0.0; if pinned.is_some() { 0 } else { numbers }],
            pinned,
        })
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        let mut kept = lock(&self.device.stages);
        if kept.len() < MOST_KEPT {
            kept.extend(self.pinned.take());
        }
    }
}

impl Deref for Stage<'_> {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        self.pinned.as_ref().map_or(&self.ordinary, Pinned::numbers)
    }
}

impl DerefMut for Stage<'_> {
    fn deref_mut(&mut self) -> &mut [f64] {
        self.pinned.as_mut().map_or(&mut self.ordinary, Pinned::numbers_mut)
    }
}

/// Copies each pair's source to its target, and returns whether every source passed the test.
fn copy<'a>(
    pairs: impl Iterator<Item = (&'a [f64], &'a mut [f64])>,
    test: fn(&[f64]) -> bool,
) -> bool {
    let pieces: Vec<_> = pairs
        .flat_map(|(from, to)| from.chunks(FEW_NUMBERS / 2).zip(to.chunks_mut(FEW_NUMBERS / 2)))
        .collect();
    let least = (FEW_NUMBERS / 2).div_ceil(pieces[0].0.len());
    let copy = |(from, to): (&[f64], &mut [f64])| {
        to.copy_from_slice(from);
        test(from)
    };
    pieces.into_par_iter().with_min_len(least).map(copy).reduce(|| true, |a, b| a & b)
}

/// Touches each page from all threads at once, so that the system supplies fresh memory in parallel. One
/// stage's copy covers too few pages to do that.
pub fn touch_pages(columns: &mut [&mut [f64]]) {
    let pieces = columns.par_iter_mut().flat_map(|column| column.par_chunks_mut(1 << 18));
    pieces.for_each(|piece| piece.iter_mut().step_by(PAGE_NUMBERS).for_each(|slot| *slot = 0.0));
}

/// Copies a stage's columns to a range of these, and returns whether all the numbers are finite.
pub fn unload_columns<'a, 'b: 'a>(
    stage: &'a [f64],
    range: &Range<usize>,
    columns: impl Iterator<Item = &'a mut &'b mut [f64]>,
) -> bool {
    let parts = columns.map(|column| &mut column[range.clone()]);
    copy(stage.chunks(range.len()).zip(parts), are_finite)
}

/// Copies a range of the given points from `first` on to the stage, as a column-major matrix.
pub fn load(source: Source, first: u64, range: &Range<usize>, stage: &mut [f64]) {
    if let Source::Matrix(matrix) = source {
        let columns = matrix.as_slice().chunks_exact(matrix.nrows());
        let parts = columns.map(|column| &column[first as usize..][range.clone()]);
        copy(parts.zip(stage.chunks_mut(range.len())), |_| true);
    }
}

/// Copies a stage's results to a range of the columns, and returns whether all are finite. The stage has
/// the values before the gradients, and the columns have them after.
pub fn unload(
    stage: &[f64],
    range: &Range<usize>,
    coefficients: usize,
    columns: &mut [&mut [f64]],
) -> bool {
    let (gradients, rest) = columns.split_at_mut(coefficients);
    let (values, triangles) = rest.split_at_mut(1);
    unload_columns(stage, range, values.iter_mut().chain(gradients).chain(triangles))
}
