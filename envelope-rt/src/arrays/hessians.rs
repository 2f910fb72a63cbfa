//! A model's values and derivatives at a batch of points.

use super::{Array, Batch, Real, Storage, host_zeros, require_same_place};
use crate::engine::{Site, Watch};
use crate::opencl::Device;
use crate::opencl::batch_job::{self, Finished};
use crate::{Engine, Error, ErrorKind, Model, Precision, Report};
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

    fn new([values, gradients, matrices]: [Array<T>; 3], l2: usize, report: Report) -> Self {
        let batches = [
            Batch::plain(values, 1, 1),
            Batch::plain(gradients, l2, 1),
            Batch::plain(matrices, l2, l2),
        ];
        BatchHessians { batches, report }
    }
}

impl Engine {
    /// As [`hessians`](Self::hessians), from a batch of column vectors to batches, so that nothing leaves
    /// the device but a few points for the CPU to check. The numbers are `f32` if the engine was built with
    /// [`Precision::Single`], and `f64` otherwise.
    ///
    /// # Errors
    ///
    /// As for [`hessians`](Self::hessians), or if the points belong to another engine, are of the other
    /// precision or carry a tangent.
    pub fn batch_hessians<T: Real>(
        &self,
        model: &Model,
        points: &Batch<T>,
    ) -> Result<BatchHessians<T>, Error> {
        self.check_batch(model, points)?;
        let mut engine = self.clone();
        let suits = |device: &Device| device.admit(model).is_ok() && !model.has_huge_design();
        if let Some(array) = points.entries.on_device().filter(|array| suits(&array.device)) {
            match batch_job::run(self.cpu, model, array, &Watch::new(self.hooks.clone())) {
                Ok(Some(Finished { arrays, infinite })) => {
                    let mut site = Site::host(self, &self.reason);
                    (site.devices, site.on_devices) =
                        (vec![array.device.clone()], points.count() as u64);
                    let mut report = site.report(model, points.count() as u64);
                    report.infinite_points = infinite;
                    return Ok(BatchHessians::new(
                        arrays.map(|array| Array(Storage::Device(array))),
                        model.l2,
                        report,
                    ));
                }
                Ok(None) => log::info!(
                    "copying a batch to the host, since some of its results are not finite"
                ),
                Err(failure) if self.falls_back && failure.kind() == ErrorKind::Device => {
                    log::warn!("moving the work to the CPU, because {failure}");
                    engine = self.on_cpu(failure.to_string());
                }
                Err(failure) => return Err(failure),
            }
        }
        engine.through_the_host(model, points)
    }

    fn check_batch<T: Real>(&self, model: &Model, points: &Batch<T>) -> Result<(), Error> {
        require_same_place("points", points.entries.place(), self.home().ok())?;
        let number = if self.precision == Precision::Single { "f32" } else { "f64" };
        let problem = if points.shape() != (model.l2, 1) {
            format!("has {}, but the model needs them {} x 1", points.contents(), model.l2)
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
        let (out, l2) = (self.hessians(model, &points.to_rows()?.map(Into::into))?, model.l2);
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
                Array::moved(points.entries.place(), entries)
            };
        let arrays = [
            gather(1, 1, &|point, _, _| out.values()[point])?,
            gather(l2, 1, &|point, k, _| or_zero(point, out.gradients()[(point, k)]))?,
            gather(l2, l2, &|point, i, j| or_zero(point, out.entry(point, i, j)))?,
        ];
        let mut report = out.report().clone();
        report.infinite_points = (0..points.count()).filter(|&point| is_infinite(point)).count();
        Ok(BatchHessians::new(arrays, l2, report))
    }
}
