//! A second try at a matrix whose units misled the choice of pivots.

use super::{Real, Verdict, host};
use crate::Error;
use envelope_shards::scale_binary;
use nalgebra::DMatrix;

/// Enough to undo the whole range of an `f64`.
const MOST_SWEEPS: usize = 2000;

/// The inverse, through a copy whose rows and columns are balanced, or zeros and a verdict.
pub fn invert<T: Real>(a: &[T], rows: usize) -> Result<(Vec<T>, Verdict), Error> {
    let a = DMatrix::from_iterator(rows, rows, a.iter().map(|&entry| entry.into()));
    let [of_rows, of_columns] = exponents(&a.map(|entry: f64| entry.abs().log2()));
    let scaled = |matrix: &DMatrix<f64>, [down, across]: [&[f64]; 2]| {
        matrix.map_with_location(|i, j, entry| {
            scale_binary(entry, (down[i] + across[j]).clamp(-2044.0, 2044.0))
        })
    };
    let (inverse, verdicts) = host::invert(scaled(&a, [&of_rows, &of_columns]).as_slice(), rows)?;
    let inverse = scaled(&DMatrix::from_vec(rows, rows, inverse), [&of_columns, &of_rows]);
    let inverse: Vec<T> = inverse.iter().map(|&entry| nalgebra::convert(entry)).collect();
    Ok(match verdicts[0] == Verdict::Regular && inverse.iter().all(T::is_finite) {
        true => (inverse, Verdict::Regular),
        false => (vec![T::zero(); a.len()], Verdict::Singular),
    })
}

/// Sinkhorn's iteration on the log scale: powers of two that make each row and column sum to about 1.
fn exponents(logs: &DMatrix<f64>) -> [Vec<f64>; 2] {
    let shift = |line: &mut dyn Iterator<Item = &f64>, others: &[f64]| {
        let terms: Vec<f64> = line.zip(others).map(|(log, other)| log + other).collect();
        let top = terms.iter().copied().fold(f64::MIN, f64::max);
        -top - terms.iter().map(|term| (term - top).exp2()).sum::<f64>().log2()
    };
    let (mut of_rows, mut of_columns) = (Vec::new(), vec![0.0; logs.ncols()]);
    for _ in 0..MOST_SWEEPS {
        of_rows = logs.row_iter().map(|row| shift(&mut row.iter(), &of_columns)).collect();
        let next: Vec<f64> =
            logs.column_iter().map(|column| shift(&mut column.iter(), &of_rows)).collect();
        if !next.iter().zip(&of_columns).any(|(next, last)| (next - last).abs() > 0.1) {
            break;
        }
        of_columns = next;
    }
    [of_rows, of_columns].map(|all| all.into_iter().map(f64::round).collect())
}
