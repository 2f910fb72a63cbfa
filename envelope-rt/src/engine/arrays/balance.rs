//! Retries the inversion of a matrix whose scaling misled the choice of pivots.

use crate::Error;
use crate::Precision;
use crate::backend::arrays::{Arrays, BatchShape};
use crate::backend::{Real, Regularity};
use envelope_shards::scale_binary;
use nalgebra::DMatrix;

/// This many sweeps are enough to undo the whole range of an `f64`.
const MOST_SWEEPS: usize = 2000;
/// The largest power of two that `scale_binary` applies.
const LARGEST_EXPONENT: f64 = 2044.0;
/// The sweeps end once no exponent moves by more than this, since exponents are rounded to whole numbers.
const SETTLED: f64 = 0.1;

/// Inverts a copy whose rows and columns are balanced. The result is 0 unless it is regular.
pub fn invert<T: Real>(
    host: &dyn Arrays,
    a: &[T],
    rows: usize,
) -> Result<(Vec<T>, Regularity), Error> {
    let a = DMatrix::from_iterator(rows, rows, a.iter().map(|&entry| entry.into()));
    let [of_rows, of_columns] = exponents(&a.map(|entry: f64| entry.abs().log2()));
    let scaled = |matrix: &DMatrix<f64>, [down, across]: [&[f64]; 2]| {
        matrix.map_with_location(|i, j, entry| {
            scale_binary(entry, (down[i] + across[j]).clamp(-LARGEST_EXPONENT, LARGEST_EXPONENT))
        })
    };
    let balanced: Vec<f64> = scaled(&a, [&of_rows, &of_columns]).data.into();
    let shape = BatchShape { precision: Precision::Double, rows, columns: rows, count: 1 };
    let (memory, regularities) = host.invert(&balanced, shape)?;
    let mut inverse = DMatrix::zeros(rows, rows);
    memory.read(0, bytemuck::cast_slice_mut(inverse.as_mut_slice()))?;
    let inverse = scaled(&inverse, [&of_columns, &of_rows]);
    let inverse: Vec<T> = inverse.iter().map(|&entry| nalgebra::convert(entry)).collect();
    Ok(match regularities[0] == Regularity::Regular && inverse.iter().all(T::is_finite) {
        true => (inverse, Regularity::Regular),
        false => (vec![T::zero(); a.len()], Regularity::Singular),
    })
}

/// Sinkhorn's iteration on the log scale: powers of two that make each row and column sum to about 1.
fn exponents(logs: &DMatrix<f64>) -> [Vec<f64>; 2] {
    let shift = |line: &mut dyn Iterator<Item = &f64>, others: &[f64]| {
        let terms: Vec<f64> = line.zip(others).map(|(log, other)| log + other).collect();
        let top = terms.iter().copied().fold(f64::MIN, f64::max);
        -top - terms.iter().map(|term| (term - top).exp2()).sum::<f64>().log2()
    };
    let mut of_rows = Vec::new();
    let mut of_columns = vec![0.0; logs.ncols()];
    for _ in 0..MOST_SWEEPS {
        of_rows = logs.row_iter().map(|row| shift(&mut row.iter(), &of_columns)).collect();
        let next: Vec<f64> =
            logs.column_iter().map(|column| shift(&mut column.iter(), &of_rows)).collect();
        if !next.iter().zip(&of_columns).any(|(next, last)| (next - last).abs() > SETTLED) {
            break;
        }
        of_columns = next;
    }
    [of_rows, of_columns].map(|all| all.into_iter().map(f64::round).collect())
}
