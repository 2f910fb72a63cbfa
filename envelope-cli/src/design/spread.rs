//! How much of each column the others leave unexplained.

use envelope_rt::nalgebra::{DMatrix, DVector};
use std::ops::Range;

/// The share of a column's length below which its residuals count as rounding, as in R's `glm`.
const TOLERANCE: f64 = 1e-11;
/// Columns are taken this many at a time, so that most of the work is in matrix products.
const PANEL: usize = 32;

/// For each column, the weighted root mean square of its residuals on the others. It is `None` for one that
/// earlier columns span, where R gives `NA`, and those are not among the others.
pub fn own_spreads(x: &DMatrix<f64>, weights: &[f64]) -> Vec<Option<f64>> {
    let weights = DVector::from_column_slice(weights);
    let roots = (&weights / weights.sum()).map(f64::sqrt);
    let (mut x, mut units) = (x.clone(), Vec::new());
    for mut column in x.column_iter_mut() {
        column.component_mul_assign(&roots);
        let unit = column.amax().max(f64::MIN_POSITIVE);
        column /= unit;
        units.push(unit);
    }
    let factor = triangular_factor(x);
    let own: Vec<usize> = (0..units.len()).filter(|&k| factor[(k, k)] > 0.0).collect();
    let mut inverse = DMatrix::identity(own.len(), own.len());
    factor.select_rows(&own).select_columns(&own).solve_upper_triangular_mut(&mut inverse);
    let mut spreads = vec![None; units.len()];
    for (&k, row) in own.iter().zip(inverse.row_iter()) {
        spreads[k] = Some(units[k] / row.norm());
    }
    spreads
}

/// The `R` of `x = Q R`, with a row of zeros for each column that earlier ones span. nalgebra's does not skip those.
fn triangular_factor(mut x: DMatrix<f64>) -> DMatrix<f64> {
    let width = x.ncols();
    let mut factor = DMatrix::zeros(width, width);
    for k in 0..width {
        let first = k - k % PANEL;
        if k == first && k > 0 {
            project(&mut x, &mut factor, 0..k, k..width.min(k + PANEL));
        }
        project(&mut x, &mut factor, first..k, k..k + 1);
        // Rounding leaves a short residual leaning on the others, as with the powers of a year.
        if x.column(k).norm() < 0.1 * factor.column(k).norm() {
            project(&mut x, &mut factor, 0..k, k..k + 1);
        }
        let length = x.column(k).norm();
        let is_own = length > TOLERANCE * factor.column(k).norm();
        factor[(k, k)] = if is_own { length } else { 0.0 };
        x.column_mut(k).scale_mut(if is_own { 1.0 / length } else { 0.0 });
    }
    factor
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
