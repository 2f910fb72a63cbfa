//! Linear algebra on the records, a block of rows at a time, so that it needs no copy of the design.
//!
//! Where a row has several predictors, a block's vectors and matrices have all its rows for the first, then all for
//! the second, and so on.

use super::records::Records;
use crate::simd::{Column, PANEL_ROWS};
use crate::threads::in_parallel;
use nalgebra::{DMatrix, DVector};
use std::ops::Range;

/// This many rows keep a matrix product efficient, and stay in the cache. They are whole panels.
pub const BLOCK_ROWS: usize = 8 * PANEL_ROWS;
/// A sum over rows has at most this many parts, each of which may hold a square matrix.
const MOST_PARTS: usize = 32;
/// A part has at least about this many multiply-adds, which is enough to pay for waking a thread.
const LEAST_PART_WORK: usize = 1 << 18;

/// Cuts rows that start a block into blocks.
pub fn blocks(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(BLOCK_ROWS).map(move |first| first..rows.end.min(first + BLOCK_ROWS))
}

impl Records {
    /// The blocks that the other methods here take.
    pub fn blocks(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        blocks(0..self.rows)
    }

    /// Runs `work` on parts of whole blocks, on all threads, and returns the results in order. The parts depend on
    /// the shape alone, so a sum of the results does not depend on the number of threads.
    pub fn by_parts<T: Send>(&self, work: impl Fn(Range<usize>) -> T + Sync) -> Vec<T> {
        let least = LEAST_PART_WORK / (self.coefficients() + 8).pow(2);
        let length = self
            .rows
            .div_ceil(MOST_PARTS)
            .max(least)
            .max(2 * self.coefficients())
            .next_multiple_of(BLOCK_ROWS);
        if self.rows <= length {
            return vec![work(0..self.rows)];
        }
        in_parallel((0..self.rows).step_by(length), |first| {
            work(first..self.rows.min(first + length))
        })
    }

    fn panels_of(&self, block: &Range<usize>) -> impl Iterator<Item = &[Column]> {
        self.panels(block.clone()).chunks_exact(self.width)
    }

    /// The numbers in a block's vectors.
    fn height(&self, block: &Range<usize>) -> usize {
        block.len() * self.predictors()
    }

    fn columns(&self, block: &Range<usize>, columns: Range<usize>) -> Vec<f64> {
        let mut numbers = Vec::with_capacity(self.height(block) * columns.len() + PANEL_ROWS);
        for column in
            columns.flat_map(|k| (0..self.predictors()).map(move |j| self.start_of(j) + k))
        {
            let end = numbers.len() + block.len();
            self.panels_of(block).for_each(|panel| numbers.extend_from_slice(&panel[column].0));
            numbers.truncate(end);
        }
        numbers
    }

    pub fn design(&self, block: &Range<usize>) -> DMatrix<f64> {
        let coefficients = self.coefficients();
        DMatrix::from_vec(self.height(block), coefficients, self.columns(block, 0..coefficients))
    }

    pub fn offsets(&self, block: &Range<usize>) -> DVector<f64> {
        let column = self.coefficients();
        DVector::from_vec(self.columns(block, column..column + 1))
    }

    /// The design times `point`.
    pub fn product(&self, block: &Range<usize>, point: &DVector<f64>) -> DVector<f64> {
        self.sum_columns(block, point, |entry| entry)
    }

    /// The linear predictors at `point`.
    pub fn etas(&self, block: &Range<usize>, point: &DVector<f64>) -> DVector<f64> {
        self.offsets(block) + self.product(block, point)
    }

    /// The sum of the sizes of each linear predictor's terms, to which its rounding error is proportional.
    pub fn eta_sizes(&self, block: &Range<usize>, point: &DVector<f64>) -> DVector<f64> {
        self.offsets(block).abs() + self.sum_columns(block, &point.abs(), f64::abs)
    }

    fn sum_columns(
        &self,
        block: &Range<usize>,
        factors: &DVector<f64>,
        of_entry: impl Fn(f64) -> f64,
    ) -> DVector<f64> {
        let mut numbers = Vec::with_capacity(self.height(block) + PANEL_ROWS);
        for predictor in 0..self.predictors() {
            for panel in self.panels_of(block) {
                let mut sums = [0.0; PANEL_ROWS];
                for (column, factor) in
                    panel[self.start_of(predictor)..].iter().zip(factors.as_slice())
                {
                    sums.iter_mut()
                        .zip(&column.0)
                        .for_each(|(sum, x)| *sum += factor * of_entry(*x));
                }
                numbers.extend_from_slice(&sums);
            }
            numbers.truncate((predictor + 1) * block.len());
        }
        DVector::from_vec(numbers)
    }

    /// Joins the parts that the blocks give into one number for each row.
    pub fn per_row(&self, mut part: impl FnMut(&Range<usize>) -> DVector<f64>) -> DVector<f64> {
        let mut numbers = Vec::with_capacity(self.rows);
        self.blocks().for_each(|block| numbers.extend_from_slice(part(&block).as_slice()));
        DVector::from_vec(numbers)
    }
}
