//! Reduces the weighted design to a triangle by Householder's reflections, a block of rows at a time.
//!
//! Unlike `X'WX`, the triangle keeps small singular values, and gives the least sum of squares directly.

use super::sums::{dot, two_sum};
use crate::Error;
use crate::mode::Rows;
use nalgebra::{DMatrix, DVector};

/// A column whose squares sum to less than this is skipped, because reflecting it would underflow.
const NEGLIGIBLE_SQUARES: f64 = 1e-280;

/// The weighted sum of squares at `centre + shift` is `|factor * shift - residuals|^2 + rest`.
pub struct Triangle {
    /// The triangular factor, which does not depend on the centre.
    pub factor: DMatrix<f64>,
    pub residuals: DVector<f64>,
    pub rest: f64,
}

impl Triangle {
    pub fn new(rows: &Rows, centre: &DVector<f64>) -> Result<Self, Error> {
        let records = &rows.model.records;
        let observed = &rows.model.observed;
        let coefficients = centre.len();
        // In these units no entry is above 1, so no square overflows.
        let unit_weight = rows.ranks().most(observed.weights().iter().copied().fold(0.0, f64::max));
        let units = DVector::from_fn(coefficients, |k, _| rows.spans[k].max(f64::MIN_POSITIVE));

        let mut transposed = DMatrix::zeros(coefficients + 1, coefficients);
        let mut rest = 0.0;
        let mut active = observed.active_rows();
        rows.count(1);
        for block in records.blocks() {
            rows.monitor.poll()?;
            let own: Vec<usize> = active.by_ref().take(block.len()).collect();
            let y = own.iter().map(|&row| observed.y()[row]);
            let root = |row: &usize| (observed.weights()[*row] / unit_weight).sqrt();
            let roots = DVector::from_iterator(own.len(), own.iter().map(root));

            let mut design = records.design(&block);
            let residuals = residuals(y, &records.offsets(&block), &design, centre);
            let mut residuals = residuals.component_mul(&roots);
            for (mut column, unit) in design.column_iter_mut().zip(&units) {
                column.component_mul_assign(&(&roots / *unit));
            }
            absorb(&mut transposed, &mut design, &mut residuals);
            rest += residuals.norm_squared();
        }
        if rows.model.is_split() {
            // Each rank's triangle stands in for its rows.
            rest = rows.ranks().sum(rest);
            let parts = rows.ranks().gather(transposed.as_slice());
            transposed.fill(0.0);
            for part in parts {
                let part = DMatrix::from_row_slice(coefficients, coefficients + 1, &part);
                let mut residuals = part.column(coefficients).into_owned();
                absorb(&mut transposed, &mut part.remove_column(coefficients), &mut residuals);
                rest += residuals.norm_squared();
            }
        }
        let whole = transposed.transpose() * unit_weight.sqrt();
        Ok(Triangle {
            factor: DMatrix::from_fn(coefficients, coefficients, |j, k| whole[(j, k)] * units[k]),
            residuals: whole.column(coefficients).into(),
            rest: rest * unit_weight,
        })
    }
}

/// The residuals at the centre. Precise data cancel most digits of their fitted values, so these sums are
/// compensated.
fn residuals(
    y: impl Iterator<Item = f64>,
    offsets: &DVector<f64>,
    design: &DMatrix<f64>,
    centre: &DVector<f64>,
) -> DVector<f64> {
    let mut sums: Vec<_> = y.zip(offsets).map(|(y, offset)| two_sum(y, -offset)).collect();
    for (column, &factor) in design.column_iter().zip(centre).filter(|(_, b)| **b != 0.0) {
        for ((sum, lost), x) in sums.iter_mut().zip(column.iter()) {
            let product = x * factor;
            let (next, error) = two_sum(*sum, -product);
            *sum = next;
            *lost += error - x.mul_add(factor, -product);
        }
    }
    DVector::from_iterator(sums.len(), sums.iter().map(|(sum, lost)| sum + lost))
}

/// Reflects each column of a block into the triangle. `residuals` is left with the part that no shift can
/// explain.
fn absorb(transposed: &mut DMatrix<f64>, design: &mut DMatrix<f64>, residuals: &mut DVector<f64>) {
    let length = design.nrows();
    let width = transposed.nrows();
    for (k, row) in transposed.as_mut_slice().chunks_mut(width).enumerate() {
        let (column, later) = design.as_mut_slice()[k * length..].split_at_mut(length);
        let squares = dot(column, column);
        if squares < NEGLIGIBLE_SQUARES {
            continue;
        }
        let diagonal = (row[k] * row[k] + squares).sqrt().copysign(-row[k]);
        let head = row[k] - diagonal;
        row[k] = diagonal;
        let others = later.chunks_mut(length).chain([residuals.as_mut_slice()]);
        for (top, other) in row[k + 1..].iter_mut().zip(others) {
            let share = (head * *top + dot(column, other)) / (diagonal * head);
            *top += share * head;
            other.iter_mut().zip(&*column).for_each(|(entry, x)| *entry += share * x);
        }
    }
}
