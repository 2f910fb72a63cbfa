//! The operations on batches, on the CPU.

use crate::Error;
use crate::backend::arrays::{BatchShape, Memory, Operand, Product, host_zeros};
use crate::backend::{Real, Regularity};
use crate::simd::Isa;
use nalgebra::{DMatrixView, DMatrixViewMut};
use rayon::prelude::*;

/// A thread takes at least this many entries at a time.
const LEAST_SHARE: usize = 1 << 13;

/// The entries in an array that this back end made.
pub fn entries<T: Real>(memory: &dyn Memory, shape: BatchShape) -> &[T] {
    &all_entries(memory)[..shape.extent().length]
}

fn all_entries<T: Real>(memory: &dyn Memory) -> &[T] {
    bytemuck::cast_slice(memory.on_host().unwrap_or_default())
}

fn matrix<T: Real>(operand: Operand<'_>, index: usize, size: usize) -> &[T] {
    &all_entries(operand.entries)[index * operand.step..][..size]
}

fn each_matrix<T: Real>(
    count: usize,
    size: usize,
    fill: impl Fn(usize, &mut [T]) + Sync,
) -> Result<Vec<T>, Error> {
    let mut results = host_zeros(count.saturating_mul(size))?;
    let matrices = results.par_chunks_mut(size).with_min_len(LEAST_SHARE.div_ceil(size));
    matrices.enumerate().for_each(|(index, result)| fill(index, result));
    Ok(results)
}

pub fn multiply<T: Real>(product: Product, shape: BatchShape) -> Result<Vec<T>, Error> {
    let Product { a, b, inner, sign, addend } = product;
    let BatchShape { rows, columns, count, .. } = shape;
    let sign: T = nalgebra::convert(sign);
    each_matrix(count, rows * columns, |index, result| {
        if let Some(addend) = addend {
            result.copy_from_slice(matrix::<T>(addend, index, rows * columns));
        }
        let a = DMatrixView::from_slice(matrix::<T>(a, index, rows * inner), rows, inner);
        let b = DMatrixView::from_slice(matrix::<T>(b, index, inner * columns), inner, columns);
        let kept = if addend.is_some() { T::one() } else { T::zero() };
        DMatrixViewMut::from_slice(result, rows, columns).gemm(sign, &a, &b, kept);
    })
}

pub fn add_scaled<T: Real>(
    [a, b]: [Operand; 2],
    scale: f64,
    shape: BatchShape,
) -> Result<Vec<T>, Error> {
    let scale: T = nalgebra::convert(scale);
    let size = shape.size();
    each_matrix(shape.count, size, |index, result| {
        let terms = matrix::<T>(a, index, size).iter().zip(matrix::<T>(b, index, size));
        result.iter_mut().zip(terms).for_each(|(sum, (&a, &b))| *sum = a + scale * b);
    })
}

/// Transposes each matrix. `rows` and `columns` are those of the result.
pub fn transpose<T: Real>(a: &[T], rows: usize, columns: usize) -> Result<Vec<T>, Error> {
    let size = rows * columns;
    each_matrix(a.len() / size, size, |index, result| {
        let own = DMatrixView::from_slice(&a[index * size..][..size], columns, rows);
        own.transpose_to(&mut DMatrixViewMut::from_slice(result, rows, columns));
    })
}

/// Inverts each matrix. An inverse is 0 unless its matrix is regular.
pub fn invert<T: Real>(a: &[T], rows: usize) -> Result<(Vec<T>, Vec<Regularity>), Error> {
    let size = rows * rows;
    let isa = Isa::best();
    let mut inverses = host_zeros(a.len() / size * size)?;
    let pairs = inverses
        .par_chunks_mut(size)
        .zip(a.par_chunks(size))
        .with_min_len(LEAST_SHARE.div_ceil(size));
    let invert = |scratch: &mut Elimination<T>, (inverse, a): (&mut [T], &[T])| {
        isa.widely(
            #[inline(always)]
            || scratch.invert(a, inverse),
        );
        let mut condition = T::zero();
        let mut miss = T::zero();
        for (j, column) in a.chunks_exact(rows).enumerate() {
            let products =
                column.iter().enumerate().map(|(i, &entry)| entry * inverse[i * rows + j]);
            let (sum, sizes) = products.fold((T::zero(), T::zero()), |(sum, sizes), product| {
                (sum + product, sizes + product.abs())
            });
            condition += sizes;
            miss += (sum - T::one()).abs();
        }
        let regularity = Regularity::new(condition, miss);
        if regularity != Regularity::Regular {
            inverse.fill(T::zero());
        }
        regularity
    };
    let regularities = pairs.map_init(|| Elimination::new(rows), invert).collect();
    Ok((inverses, regularities))
}

const LANES: usize = 8;

/// Scratch space for Gauss-Jordan elimination in place, with columns padded to whole vectors. It is several
/// times as fast as nalgebra's LU, which allocates and is compiled for the narrowest vectors.
struct Elimination<T> {
    rows: usize,
    matrix: Vec<[T; LANES]>,
    factors: Vec<[T; LANES]>,
    /// The reciprocal of each row's largest magnitude. It keeps a row's units from deciding the pivots.
    weights: Vec<T>,
    swaps: Vec<usize>,
}

impl<T: Real> Elimination<T> {
    fn new(rows: usize) -> Self {
        let zeros = |columns: usize| vec![[T::zero(); LANES]; columns * rows.div_ceil(LANES)];
        Elimination {
            rows,
            matrix: zeros(rows),
            factors: zeros(1),
            weights: vec![T::zero(); rows],
            swaps: vec![0; rows],
        }
    }

    #[inline(always)]
    fn invert(&mut self, a: &[T], inverse: &mut [T]) {
        let Elimination { rows, ref mut matrix, ref mut factors, ref mut weights, ref mut swaps } =
            *self;
        let height = factors.len();
        weights.fill(T::zero());
        for (column, own) in matrix.chunks_exact_mut(height).zip(a.chunks_exact(rows)) {
            column[height - 1] = [T::zero(); LANES];
            column.as_flattened_mut()[..rows].copy_from_slice(own);
            weights.iter_mut().zip(own).for_each(|(largest, entry)| {
                *largest = if entry.abs() > *largest { entry.abs() } else { *largest }
            });
        }
        weights.iter_mut().for_each(|weight| *weight = T::one() / *weight);
        for k in 0..rows {
            let own = &mut matrix[k * height..][..height];
            factors.copy_from_slice(own);
            own.fill([T::zero(); LANES]);
            let column = factors.as_flattened_mut();
            let sizes = (k..rows).map(|row| (row, column[row].abs() * weights[row]));
            let pivot = sizes
                .reduce(|best, next| if next.1 > best.1 { next } else { best })
                .map_or(k, |(row, _)| row);
            weights.swap(k, pivot);
            column.swap(k, pivot);
            let scale = T::one() / std::mem::replace(&mut column[k], T::zero());
            swaps[k] = pivot;
            own.as_flattened_mut()[pivot] = T::one();
            // The swaps have their own loop, because the updates' wide loads would wait for these narrow
            // stores.
            for column in matrix.chunks_exact_mut(height).map(<[_]>::as_flattened_mut) {
                (column[pivot], column[k]) = (column[k], column[pivot] * scale);
            }
            for column in matrix.chunks_exact_mut(height).map(<[_]>::as_flattened_mut) {
                let multiple = column[k];
                column
                    .iter_mut()
                    .zip(factors.as_flattened())
                    .for_each(|(entry, &factor)| *entry -= multiple * factor);
            }
        }
        for (own, column) in inverse.chunks_exact_mut(rows).zip(matrix.chunks_exact(height)) {
            own.copy_from_slice(&column.as_flattened()[..rows]);
        }
        for (k, &pivot) in swaps.iter().enumerate().rev().filter(|&(k, &pivot)| k != pivot) {
            let (before, after) = inverse.split_at_mut(pivot * rows);
            before[k * rows..][..rows].swap_with_slice(&mut after[..rows]);
        }
    }
}
