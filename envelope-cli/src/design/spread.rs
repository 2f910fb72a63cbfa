//! How much of each column the others leave unexplained.

use envelope_rt::nalgebra::{DMatrix, DVector};

/// The share of a column's squares that rounding can leave unexplained.
const TOLERANCE: f64 = 1e-12;

/// For each column, the weighted root mean square of its residuals on the others. It is `None` for one that
/// earlier columns span, where R gives `NA`, and those are not among the others.
pub fn own_spreads(x: &DMatrix<f64>, weights: &[f64], has_intercept: bool) -> Vec<Option<f64>> {
    let rows: Vec<_> = (0..x.nrows()).filter(|&row| weights[row] > 0.0).collect();
    let weights = DVector::from_iterator(rows.len(), rows.iter().map(|&row| weights[row]));
    let shares = &weights / weights.sum();
    let (mut x, roots, mut units) = (x.select_rows(&rows), shares.map(f64::sqrt), Vec::new());
    for (k, mut column) in x.column_iter_mut().enumerate() {
        if has_intercept && k > 0 {
            // In two steps, which leave a constant column exactly 0.
            column.add_scalar_mut(-column[0]);
            column.add_scalar_mut(-column.dot(&shares));
        }
        column.component_mul_assign(&roots);
        units.push(column.amax().max(f64::MIN_POSITIVE));
        column /= units[k];
    }
    // Sweeping the matrix of products leaves minus its inverse.
    let mut products = x.transpose() * x;
    let squares = products.diagonal();
    let sweep = |k: usize| {
        let (column, pivot) = (products.column(k).into_owned(), products[(k, k)]);
        let is_own = pivot > TOLERANCE * squares[k];
        if is_own {
            products.ger(-1.0 / pivot, &column, &column, 1.0);
            products.set_column(k, &(&column / pivot));
            products.set_row(k, &(column / pivot).transpose());
            products[(k, k)] = -1.0 / pivot;
        }
        is_own
    };
    let are_own: Vec<bool> = (0..units.len()).map(sweep).collect();
    (0..units.len()).map(|k| are_own[k].then(|| units[k] / (-products[(k, k)]).sqrt())).collect()
}
