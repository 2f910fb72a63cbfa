//! A change of coordinates.

use super::refusals::out_of_memory;
use crate::threads::{in_parallel, share_columns};
use crate::{Error, memory};
use nalgebra::{Cholesky, DMatrix, DVector, Dyn};

/// A thread converts this many points at a time, in tiles that stay in the first-level cache.
const SHARE: usize = 4096;
const TILE: usize = 32;

/// The coordinates `z` of the coefficients `centre + basis * z`.
#[derive(Clone)]
pub struct Frame {
    pub centre: DVector<f64>,
    pub basis: DMatrix<f64>,
    pub log_determinant: f64,
}

impl Frame {
    /// Rescales the axes so that the Hessian with this factor becomes the identity.
    pub fn whiten(&mut self, factor: &Cholesky<f64, Dyn>) {
        let mut transposed = self.basis.transpose();
        factor.l_dirty().solve_lower_triangular_mut(&mut transposed);
        self.basis = transposed.transpose();
        self.log_determinant -= 0.5 * factor.ln_determinant();
    }

    /// The coefficients, one set per row, of those `points` that `order` lists.
    pub fn coefficients(&self, points: &[f64], order: &[usize]) -> Result<DMatrix<f64>, Error> {
        let coefficients = self.centre.len();
        let mut result = memory::zeros(order.len() as u64, coefficients)
            .map_err(|needed| out_of_memory(order.len(), &needed))?;
        let shares = share_columns(result.chunks_exact_mut(order.len().max(1)), SHARE);
        in_parallel(shares.into_iter().zip(order.chunks(SHARE)), |(mut columns, order)| {
            let mut tile = vec![[0.0; TILE]; coefficients];
            for (first, order) in (0..).step_by(TILE).zip(order.chunks(TILE)) {
                for (lane, index) in order.iter().enumerate() {
                    tile.iter_mut()
                        .zip(&points[index * coefficients..])
                        .for_each(|(axis, z)| axis[lane] = *z);
                }
                for (k, column) in columns.iter_mut().enumerate() {
                    let mut sums = [0.0; TILE];
                    for (axis, factor) in tile.iter().zip(self.basis.row(k).iter()) {
                        sums.iter_mut().zip(axis).for_each(|(sum, z)| *sum += factor * z);
                    }
                    let slots = column[first..].iter_mut().zip(sums);
                    slots.for_each(|(slot, sum)| *slot = self.centre[k] + sum);
                }
            }
        });
        Ok(DMatrix::from_vec(order.len(), coefficients, result))
    }
}
