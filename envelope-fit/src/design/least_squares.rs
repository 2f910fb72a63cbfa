//! Weighted least squares by a triangular factor, which is built without a copy of the design.

use envelope_rt::Ranks;
use envelope_rt::nalgebra::{DMatrix, DVector};
use std::ops::Range;

/// Residuals below this share of a column's length count as rounding, as in R's `glm`.
const TOLERANCE: f64 = 1e-11;
/// Residuals below this share of a column's length have lost enough digits to need a second pass.
const SHORT_RESIDUAL: f64 = 0.1;
/// Columns are taken this many at a time, so that most of the work is in matrix products.
const PANEL: usize = 32;
/// Rows are taken in blocks of at least this many, and of four times the columns.
const BLOCK_ROWS: usize = 1024;

/// The `R` of `x = Q R`, with a row of zeros for each column that earlier ones span, where R gives `NA`.
pub struct TriangularFactor(DMatrix<f64>);

impl TriangularFactor {
    /// Factorises the matrix whose `entry` is given by row and column, with each row multiplied by
    /// the root of its weight. The rows are those of all ranks.
    pub fn new(
        ranks: &Ranks,
        weights: &[f64],
        width: usize,
        entry: impl Fn(usize, usize) -> f64,
    ) -> Self {
        let height = BLOCK_ROWS.max(4 * width);
        let mut factor = DMatrix::zeros(0, width);
        for (index, weights) in weights.chunks(height).enumerate() {
            let roots: Vec<f64> = weights.iter().map(|weight| weight.sqrt()).collect();
            // The factor stands in for all earlier rows.
            let above = factor.nrows();
            let stacked = DMatrix::from_fn(above + roots.len(), width, |row, k| {
                let below = row.checked_sub(above);
                below.map_or_else(
                    || factor[(row, k)],
                    |row| roots[row] * entry(index * height + row, k),
                )
            });
            factor = TriangularFactor::of(stacked).0;
        }
        if ranks.is_alone() {
            return TriangularFactor(factor);
        }
        let rows = ranks.gather(factor.transpose().as_slice()).concat();
        TriangularFactor::of(DMatrix::from_row_slice(rows.len() / width.max(1), width, &rows))
    }

    /// Factorises by Gram and Schmidt's method, since nalgebra's QR does not skip columns that others
    /// span.
    pub fn of(mut x: DMatrix<f64>) -> Self {
        let units = scale_columns(&mut x);
        let width = x.ncols();
        let mut factor = DMatrix::zeros(width, width);
        for k in 0..width {
            let first = k - k % PANEL;
            if k == first && k > 0 {
                project(&mut x, &mut factor, 0..k, k..width.min(k + PANEL));
            }
            project(&mut x, &mut factor, first..k, k..k + 1);
            // Rounding leaves a short residual correlated with the earlier columns, as with the
            // powers of a year, so it is projected again.
            if x.column(k).norm() < SHORT_RESIDUAL * factor.column(k).norm() {
                project(&mut x, &mut factor, 0..k, k..k + 1);
            }
            let length = x.column(k).norm();
            let is_own = length > TOLERANCE * factor.column(k).norm();
            factor[(k, k)] = if is_own { length } else { 0.0 };
            x.column_mut(k).scale_mut(if is_own { 1.0 / length } else { 0.0 });
        }
        factor.column_iter_mut().zip(units).for_each(|(mut column, unit)| column *= unit);
        TriangularFactor(factor)
    }

    /// Returns `R`.
    pub fn matrix(&self) -> &DMatrix<f64> {
        &self.0
    }

    /// Lists those of the first `count` columns that earlier ones do not span.
    fn independent(&self, count: usize) -> Vec<usize> {
        (0..count).filter(|&k| self.0[(k, k)] > 0.0).collect()
    }

    /// Counts the columns that earlier ones do not span.
    pub fn rank(&self) -> usize {
        self.independent(self.0.ncols()).len()
    }

    /// Returns the length of each column's residuals on the others. It is `None` for one that earlier
    /// columns span, and those are not among the others.
    pub fn own_lengths(&self) -> Vec<Option<f64>> {
        let own = self.independent(self.0.ncols());
        let mut factor = self.0.select_rows(&own).select_columns(&own);
        let units = scale_columns(&mut factor);
        let mut inverse = DMatrix::identity(own.len(), own.len());
        factor.solve_upper_triangular_mut(&mut inverse);
        let mut lengths = vec![None; self.0.ncols()];
        for ((k, unit), row) in own.into_iter().zip(units).zip(inverse.row_iter()) {
            lengths[k] = Some(unit / row.norm());
        }
        lengths
    }

    /// Regresses each later column on the first `count`. A column that others span gets the
    /// coefficient 0.
    pub fn regressions(&self, count: usize) -> Vec<DVector<f64>> {
        let own = self.independent(count);
        let rows = self.0.select_rows(&own);
        let factor = rows.select_columns(&own);
        let regression = |target: usize| {
            let mut solution = rows.column(target).into_owned();
            factor.solve_upper_triangular_mut(&mut solution);
            let mut coefficients = DVector::zeros(count);
            own.iter().zip(&solution).for_each(|(&k, &value)| coefficients[k] = value);
            coefficients
        };
        (count..self.0.ncols()).map(regression).collect()
    }
}

/// Divides each column by its largest size, so that no square overflows or vanishes, and returns
/// those sizes.
fn scale_columns(x: &mut DMatrix<f64>) -> Vec<f64> {
    let columns = 0..x.ncols();
    let scale = |k: usize| {
        let unit = x.column(k).amax().max(f64::MIN_POSITIVE);
        x.column_mut(k).unscale_mut(unit);
        unit
    };
    columns.map(scale).collect()
}

/// Takes the orthonormal columns `basis` out of the columns `targets`, and adds their shares to `factor`.
fn project(
    x: &mut DMatrix<f64>,
    factor: &mut DMatrix<f64>,
    basis: Range<usize>,
    targets: Range<usize>,
) {
    let mut total = factor.view_range_mut(basis.clone(), targets.clone());
    let (basis, mut targets) = x.columns_range_pair_mut(basis, targets);
    let shares = match targets.ncols() {
        1 => basis.tr_mul(&targets),
        _ => (targets.transpose() * &basis).transpose(),
    };
    targets.gemm(-1.0, &basis, &shares, 1.0);
    total += shares;
}
