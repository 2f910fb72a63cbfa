//! A model's values and derivatives at a batch of points.

use super::array::{Array, require_same_device};
use super::batch::Batch;
use crate::backend::Real;
use crate::backend::arrays::{ResidentHessians, host_zeros};
use crate::engine::Placement;
use crate::{Engine, Error, Model, Precision, Report};
use rayon::prelude::*;

/// `f`, its gradient and its Hessian at each point, where the engine runs. They mean what those of
/// [`Hessians`](crate::Hessians) do.
#[derive(Debug)]
pub struct BatchHessians<T: Real = f64> {
    /// The values, the gradients and the Hessians.
    batches: [Batch<T>; 3],
    report: Report,
}

impl<T: Real> BatchHessians<T> {
    /// `f`, as 1 x 1 matrices.
    pub fn values(&self) -> &Batch<T> {
        &self.batches[0]
    }

    /// The gradients, as column vectors.
    pub fn gradients(&self) -> &Batch<T> {
        &self.batches[1]
    }

    /// The Hessians.
    pub fn matrices(&self) -> &Batch<T> {
        &self.batches[2]
    }

    /// What ran, and why.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The values, the gradients and the Hessians, to keep or to change.
    pub fn into_parts(self) -> (Batch<T>, Batch<T>, Batch<T>) {
        self.batches.into()
    }

    fn new(
        [values, gradients, matrices]: [Array<T>; 3],
        coefficients: usize,
        report: Report,
    ) -> Self {
        let batches = [
            Batch::plain(values, 1, 1),
            Batch::plain(gradients, coefficients, 1),
            Batch::plain(matrices, coefficients, coefficients),
        ];
        BatchHessians { batches, report }
    }
}

impl Engine {
    /// Works like [`hessians`](Self::hessians), but takes a batch of column vectors and returns batches.
    /// Nothing leaves the device except a few points for the CPU to check. The numbers are `f32` if the
    /// engine was built with [`Precision::Single`], and `f64` otherwise.
    ///
    /// # Errors
    ///
    /// Fails as [`hessians`](Self::hessians) does, and also if the points belong to another engine, are of
    /// the other precision or carry a tangent.
    pub fn batch_hessians<T: Real>(
        &self,
        model: &Model,
        points: &Batch<T>,
    ) -> Result<BatchHessians<T>, Error> {
        self.check_batch(model, points)?;
        let device = &points.entries.device;
        if model.is_split() || device.admit(model).is_err() || model.has_huge_design() {
            return self.through_the_host(model, points);
        }
        let count = points.count();
        let mut placement = Placement::on(self, vec![device.clone()], self.reason.clone());
        let resident = placement.retry(|placement| {
            let arrays = placement.devices()[0].clone().arrays()?;
            Ok(arrays.hessians(model, &*points.entries.memory, count, &self.monitor())?)
        })?;
        match resident {
            Some(ResidentHessians { arrays: [values, gradients, matrices], infinite_points }) => {
                placement.count(count);
                let mut report = placement.report(model, count as u64);
                report.infinite_points = infinite_points;
                let width = model.coefficients;
                let arrays = [(values, 1), (gradients, width), (matrices, width * width)]
                    .map(|(memory, size)| Array::new(device, memory, count * size));
                Ok(BatchHessians::new(arrays, width, report))
            }
            None if placement.has_moved() => {
                self.on_host(placement.reason()).through_the_host(model, points)
            }
            None => self.through_the_host(model, points),
        }
    }

    fn check_batch<T: Real>(&self, model: &Model, points: &Batch<T>) -> Result<(), Error> {
        require_same_device("points", &points.entries.device, &self.home().0)?;
        let number = if self.precision == Precision::Single { "f32" } else { "f64" };
        let problem = if points.shape() != (model.coefficients, 1) {
            format!(
                "has {}, but the model needs them {} x 1",
                points.contents(),
                model.coefficients
            )
        } else if T::RUST != number {
            format!("holds `{}`, but this engine's precision is `{number}`", T::RUST)
        } else if points.tangent.is_some() {
            "has a tangent, which would need third derivatives".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::invalid("points", problem))
    }

    fn through_the_host<T: Real>(
        &self,
        model: &Model,
        points: &Batch<T>,
    ) -> Result<BatchHessians<T>, Error> {
        let out = self.hessians(model, &points.to_rows()?.map(Into::into))?;
        let coefficients = model.coefficients;
        // A value may be too large for an `f32`, and then counts as infinite.
        let is_infinite =
            |point: usize| !nalgebra::convert::<f64, T>(out.values()[point]).is_finite();
        let or_zero = |point, entry| if is_infinite(point) { 0.0 } else { entry };
        let gather =
            |rows: usize, columns: usize, entry: &(dyn Fn(usize, usize, usize) -> f64 + Sync)| {
                let mut entries = host_zeros::<T>(points.count() * rows * columns)?;
                entries.par_chunks_mut(rows * columns).enumerate().for_each(|(point, matrix)| {
                    for (j, column) in matrix.chunks_exact_mut(rows).enumerate() {
                        column
                            .iter_mut()
                            .enumerate()
                            .for_each(|(i, slot)| *slot = nalgebra::convert(entry(point, i, j)));
                    }
                });
                Array::moved(&points.entries.device, entries)
            };
        let arrays = [
            gather(1, 1, &|point, _, _| out.values()[point])?,
            gather(coefficients, 1, &|point, k, _| or_zero(point, out.gradients()[(point, k)]))?,
            gather(coefficients, coefficients, &|point, i, j| {
                or_zero(point, out.entry(point, i, j))
            })?,
        ];
        let mut report = out.report().clone();
        report.infinite_points = (0..points.count()).filter(|&point| is_infinite(point)).count();
        Ok(BatchHessians::new(arrays, coefficients, report))
    }
}
