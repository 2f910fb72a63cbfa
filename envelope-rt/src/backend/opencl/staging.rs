//! Host memory on the way to and from a device. Pinned memory moves several times as fast as other memory,
//! but takes long to get, so a device keeps a little.

use super::api::Pinned;
use super::device::OpenClDevice;
use super::runner::CHANNELS;
use crate::Error;
use crate::backend::Source;
use crate::error::are_finite;
use crate::simd::copy_past_caches;
use crate::threads::lock;
use rayon::prelude::*;
use std::ops::{Deref, DerefMut, Range};

/// A stage holds this many numbers, which take 32 MiB.
pub const STAGE_NUMBERS: usize = 1 << 22;
/// Fewer numbers than this move as fast from ordinary memory, and on one thread.
const FEW_NUMBERS: usize = 1 << 16;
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
        if kept.len() < CHANNELS {
            kept.extend(self.pinned.take());
        }
    }
}

impl Deref for Stage<'_> {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        self.pinned.as_ref().map_or(&self.ordinary, Pinned::as_ref)
    }
}

impl DerefMut for Stage<'_> {
    fn deref_mut(&mut self) -> &mut [f64] {
        self.pinned.as_mut().map_or(&mut self.ordinary, Pinned::as_mut)
    }
}

/// Copies each pair's source to its target, and returns whether all the numbers are finite. Each piece is tested
/// while it is still in the cache.
fn copy<'a>(
    pairs: impl Iterator<Item = (&'a [f64], &'a mut [f64])>,
    how: fn(&[f64], &mut [f64]),
) -> bool {
    let pieces: Vec<_> = pairs
        .flat_map(|(from, to)| from.chunks(FEW_NUMBERS / 2).zip(to.chunks_mut(FEW_NUMBERS / 2)))
        .collect();
    let least = (FEW_NUMBERS / 2).div_ceil(pieces[0].0.len());
    let copy = |(from, to): (&[f64], &mut [f64])| {
        how(from, to);
        are_finite(from)
    };
    pieces.into_par_iter().with_min_len(least).map(copy).reduce(|| true, |a, b| a & b)
}

fn copy_plainly(from: &[f64], to: &mut [f64]) {
    to.copy_from_slice(from);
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
    copy(stage.chunks(range.len()).zip(parts), copy_plainly)
}

/// Copies this many of the given points from `first` on to the stage, as a column-major matrix.
pub fn load(source: Source, first: u64, count: usize, stage: &mut [f64]) -> Result<(), Error> {
    let Source::Matrix(matrix) = source else { return Ok(()) };
    let parts = matrix.columns(first, count);
    // A GPU fetches numbers from the caches of many cores at a fifth of the speed at which it reads memory.
    let how = if matrix.width * count < FEW_NUMBERS { copy_plainly } else { copy_past_caches };
    if copy(parts.zip(stage.chunks_mut(count)), how) { Ok(()) } else { source.require_finite() }
}
