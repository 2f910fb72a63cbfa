//! A tile of points by a block of rows, and the two matrix products on it. Lanes run across points.

use super::simd::{Lanes, MOST_LANES, Quad, Task};
use crate::Model;
use std::ops::Range;

pub const TILE_POINTS: usize = MOST_LANES;
/// The etas of a block, 16 KiB, stay in the first-level cache through all three passes.
pub const BLOCK_ROWS: usize = 64;

/// One number for each point of a tile.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Column(pub [f64; TILE_POINTS]);

impl Column {
    #[inline(always)]
    pub fn get<V: Lanes>(&self, part: usize) -> V {
        V::load(&self.0[part * V::LANES..])
    }

    #[inline(always)]
    pub fn set<V: Lanes>(&mut self, part: usize, value: V) {
        value.store(&mut self.0[part * V::LANES..]);
    }
}

/// Consecutive records, to be applied to the first `points` points of a tile.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub records: &'a [f64],
    pub record_length: usize,
    pub l2: usize,
    pub shared: &'a [f64],
    pub points: usize,
}

impl<'a> Block<'a> {
    pub fn of(model: &'a Model, rows: Range<usize>, points: usize) -> Self {
        let Model { l2, record_length, .. } = *model;
        let records = &model.records[rows.start * record_length..rows.end * record_length];
        Block { records, record_length, l2, shared: &model.scalars[1..], points }
    }

    #[inline(always)]
    pub fn records(self) -> std::slice::ChunksExact<'a, f64> {
        self.records.chunks_exact(self.record_length)
    }

    /// How many vectors cover the points.
    #[inline(always)]
    pub fn parts<V: Lanes>(self) -> usize {
        self.points.min(TILE_POINTS).div_ceil(V::LANES)
    }
}

/// How many sums of four registers each can stay in registers together.
const fn sums_at_once<R: Lanes>() -> usize {
    if R::LANES == 8 { 4 } else { 2 }
}

/// `etas = offset + X b`
pub struct Predict<'a> {
    pub block: Block<'a>,
    pub b: &'a [Column],
    pub etas: &'a mut [Column],
}

impl Task for Predict<'_> {
    #[inline(always)]
    fn run<R: Lanes>(mut self) {
        let rows = self.block.records().len();
        for part in 0..self.block.parts::<Quad<R>>() {
            let mut row = 0;
            while row < rows {
                row += match (rows - row).min(sums_at_once::<R>()) {
                    4 => self.rows::<Quad<R>, 4>(row, part),
                    2 | 3 => self.rows::<Quad<R>, 2>(row, part),
                    _ => self.rows::<Quad<R>, 1>(row, part),
                };
            }
        }
    }
}

impl Predict<'_> {
    #[inline(always)]
    fn rows<V: Lanes, const N: usize>(&mut self, first: usize, part: usize) -> usize {
        let l2 = self.b.len();
        let (mut x, mut sums) = ([&[][..]; N], [V::splat(0.0); N]);
        for i in 0..N {
            let record = &self.block.records[(first + i) * self.block.record_length..];
            (x[i], sums[i]) = (&record[..l2], V::splat(record[l2]));
        }
        for (k, b) in self.b.iter().enumerate() {
            let b: V = b.get(part);
            for i in 0..N {
                sums[i] = V::splat(x[i][k]).mul_add(b, sums[i]);
            }
        }
        for (eta, sum) in self.etas[first..first + N].iter_mut().zip(sums) {
            eta.set(part, sum);
        }
        N
    }
}

/// `sums += X' weights`, for as many columns of `X` as there are sums.
pub struct Accumulate<'a> {
    pub block: Block<'a>,
    pub weights: &'a [Column],
    pub sums: &'a mut [Column],
}

impl Task for Accumulate<'_> {
    #[inline(always)]
    fn run<R: Lanes>(mut self) {
        let columns = self.sums.len();
        for part in 0..self.block.parts::<Quad<R>>() {
            let mut column = 0;
            while column < columns {
                column += match (columns - column).min(sums_at_once::<R>()) {
                    4 => self.columns::<Quad<R>, 4>(column, part),
                    2 | 3 => self.columns::<Quad<R>, 2>(column, part),
                    _ => self.columns::<Quad<R>, 1>(column, part),
                };
            }
        }
    }
}

impl Accumulate<'_> {
    #[inline(always)]
    fn columns<V: Lanes, const N: usize>(&mut self, first: usize, part: usize) -> usize {
        let mut sums = [V::splat(0.0); N];
        for (record, weight) in self.block.records().zip(self.weights) {
            let (x, weight) = (&record[first..first + N], weight.get::<V>(part));
            for k in 0..N {
                sums[k] = V::splat(x[k]).mul_add(weight, sums[k]);
            }
        }
        for (total, sum) in self.sums[first..first + N].iter_mut().zip(sums) {
            total.set(part, sum + total.get(part));
        }
        N
    }
}
