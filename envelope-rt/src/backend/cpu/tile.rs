//! A tile of points by a panel of rows, and the two matrix products on it. Lanes run across points.

use crate::simd::{Column, Lanes, PANEL_ROWS, Quad, TILE_POINTS, Task, vectors};
use nalgebra::DMatrix;

/// How many sums of four registers each can stay in registers together.
pub const fn sums_at_once<R: Lanes>() -> usize {
    if R::REGISTERS == 32 { 4 } else { 2 }
}

/// `etas = offset + x b`, for as many rows as there are etas.
pub struct Predict<'a> {
    pub x: &'a [Column],
    pub offset: &'a Column,
    pub b: &'a [Column],
    pub etas: &'a mut [Column],
    pub points: usize,
}

impl Task for Predict<'_> {
    #[inline(always)]
    fn run<R: Lanes>(mut self) {
        let rows = self.etas.len();
        for part in 0..vectors::<Quad<R>>(self.points) {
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
        let mut sums = [V::splat(0.0); N];
        for (sum, &offset) in sums.iter_mut().zip(&self.offset.0[first..first + N]) {
            *sum = V::splat(offset);
        }
        for (x, b) in self.x.iter().zip(self.b) {
            let x = &x.0[first..first + N];
            let b = b.get::<V>(part);
            for i in 0..N {
                sums[i] = V::splat(x[i]).mul_add(b, sums[i]);
            }
        }
        for (eta, sum) in self.etas[first..first + N].iter_mut().zip(sums) {
            eta.set(part, sum);
        }
        N
    }
}

/// `sums += x' weights`, for as many rows as there are weights and as many columns as there are sums.
pub struct Accumulate<'a> {
    pub x: &'a [Column],
    pub weights: &'a [Column],
    pub sums: &'a mut [Column],
    pub points: usize,
}

impl Task for Accumulate<'_> {
    #[inline(always)]
    fn run<R: Lanes>(mut self) {
        let columns = self.sums.len();
        for part in 0..vectors::<Quad<R>>(self.points) {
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
        let x = &self.x[first..first + N];
        let mut sums = [V::splat(0.0); N];
        for (row, weight) in (0..PANEL_ROWS).zip(self.weights) {
            let weight = weight.get::<V>(part);
            for k in 0..N {
                sums[k] = V::splat(x[k].0[row]).mul_add(weight, sums[k]);
            }
        }
        for (total, sum) in self.sums[first..first + N].iter_mut().zip(sums) {
            total.set(part, sum + total.get(part));
        }
        N
    }
}

/// Fills `products` with the elementwise products of the next pairs of columns.
pub struct ColumnProducts<'a, P> {
    pub x: &'a [Column],
    pub pairs: P,
    pub products: &'a mut [Column],
}

impl<P: Iterator<Item = (usize, usize)>> Task for ColumnProducts<'_, P> {
    #[inline(always)]
    fn run<R: Lanes>(self) {
        for (product, (k, other)) in self.products.iter_mut().zip(self.pairs) {
            for part in 0..vectors::<R>(PANEL_ROWS) {
                product.set(part, self.x[k].get::<R>(part) * self.x[other].get(part));
            }
        }
    }
}

/// Adds the prior's gradient to the sums, and its value to the last of them.
pub struct AddPrior<'a> {
    pub mean: &'a [f64],
    pub precision: &'a [f64],
    pub b: &'a [Column],
    pub distances: &'a mut [Column],
    pub sums: &'a mut [Column],
    pub points: usize,
}

impl Task for AddPrior<'_> {
    #[inline(always)]
    fn run<R: Lanes>(self) {
        let AddPrior { mean, precision, b, distances, sums, points } = self;
        let zero = Quad::<R>::splat(0.0);
        for part in 0..vectors::<Quad<R>>(points) {
            for ((distance, b), &mean) in distances.iter_mut().zip(b).zip(mean) {
                distance.set(part, b.get::<Quad<R>>(part) - Lanes::splat(mean));
            }
            let mut value = zero;
            for (k, row) in precision.chunks_exact(mean.len()).enumerate() {
                let mut slope = zero;
                for (&entry, distance) in row.iter().zip(&*distances) {
                    slope = Quad::<R>::splat(entry).mul_add(distance.get(part), slope);
                }
                let half = distances[k].get::<Quad<R>>(part) * Lanes::splat(0.5);
                value = half.mul_add(slope, value);
                let sum = slope + sums[k].get(part);
                sums[k].set(part, sum);
            }
            let sum = value + sums[mean.len()].get(part);
            sums[mean.len()].set(part, sum);
        }
    }
}

/// `images = shift + matrix points`, with one column of each for every coordinate.
pub struct Transform<'a> {
    pub shift: &'a [f64],
    /// A square matrix, which may be padded.
    pub matrix: &'a DMatrix<f64>,
    /// Whether it is upper triangular, which halves the work.
    pub is_upper: bool,
    pub points: &'a [Column],
    pub images: &'a mut [Column],
}

impl Task for Transform<'_> {
    #[inline(always)]
    fn run<R: Lanes>(mut self) {
        let width = self.shift.len();
        for part in 0..vectors::<Quad<R>>(TILE_POINTS) {
            let mut row = 0;
            while row < width {
                row += match (width - row).min(sums_at_once::<R>()) {
                    4 => self.rows::<Quad<R>, 4>(row, part),
                    2 | 3 => self.rows::<Quad<R>, 2>(row, part),
                    _ => self.rows::<Quad<R>, 1>(row, part),
                };
            }
        }
    }
}

impl Transform<'_> {
    #[inline(always)]
    fn rows<V: Lanes, const N: usize>(&mut self, first: usize, part: usize) -> usize {
        let mut sums = [V::splat(0.0); N];
        for (sum, &shift) in sums.iter_mut().zip(&self.shift[first..first + N]) {
            *sum = V::splat(shift);
        }
        let pitch = self.matrix.nrows();
        let skipped = if self.is_upper { first } else { 0 };
        let columns = self.matrix.as_slice()[skipped * pitch..].chunks_exact(pitch);
        for (column, point) in columns.zip(&self.points[skipped..]) {
            let entries = &column[first..first + N];
            let point = point.get::<V>(part);
            for i in 0..N {
                sums[i] = V::splat(entries[i]).mul_add(point, sums[i]);
            }
        }
        for (image, sum) in self.images[first..first + N].iter_mut().zip(sums) {
            image.set(part, sum);
        }
        N
    }
}
