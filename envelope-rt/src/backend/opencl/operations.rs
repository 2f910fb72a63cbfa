//! A device's arrays as the engine sees them.

use super::array::OpenClArray;
use super::device::OpenClDevice;
use super::own_kernel::OwnKernel;
use super::{algebra, hessians};
use crate::backend::Monitor;
use crate::backend::arrays::{
    Arrays, BatchShape, BuiltKernel, Extent, Inverses, KernelSource, Memory, Operand, Product,
    ResidentHessians,
};
use crate::{Error, Model};
use std::sync::Arc;

pub struct OpenClArrays(pub Arc<OpenClDevice>);

impl Arrays for OpenClArrays {
    fn zeros(&self, extent: Extent) -> Result<Box<dyn Memory>, Error> {
        Ok(Box::new(OpenClArray::filled(&self.0, extent, 0)?))
    }

    fn copy(&self, extent: Extent, bytes: &[u8]) -> Result<Box<dyn Memory>, Error> {
        let mut array = OpenClArray::unset(&self.0, extent)?;
        array.write(0, bytes)?;
        Ok(Box::new(array))
    }

    fn multiply(&self, product: Product, shape: BatchShape) -> Result<Box<dyn Memory>, Error> {
        Ok(Box::new(algebra::multiply(&self.0, product, shape)?))
    }

    fn add_scaled(
        &self,
        terms: [Operand; 2],
        scale: f64,
        shape: BatchShape,
    ) -> Result<Box<dyn Memory>, Error> {
        Ok(Box::new(algebra::add_scaled(&self.0, terms, scale, shape)?))
    }

    fn transpose(&self, a: &dyn Memory, shape: BatchShape) -> Result<Box<dyn Memory>, Error> {
        Ok(Box::new(algebra::transpose(&self.0, OpenClArray::of(a), 0, shape)?))
    }

    fn clear(&self, a: &mut dyn Memory, flags: &[u8], shape: BatchShape) -> Result<(), Error> {
        algebra::clear(&self.0, OpenClArray::of(a), flags, shape)
    }

    fn invert(&self, a: &dyn Memory, shape: BatchShape) -> Result<Inverses, Error> {
        algebra::invert(&self.0, OpenClArray::of(a), shape)
    }

    fn hessians(
        &self,
        model: &Model,
        points: &dyn Memory,
        count: usize,
        monitor: &Monitor,
    ) -> Result<Option<ResidentHessians>, Error> {
        hessians::run(&self.0, model, OpenClArray::of(points), count, monitor)
    }

    fn build(&self, source: KernelSource) -> Result<Option<Box<dyn BuiltKernel>>, Error> {
        Ok(Some(Box::new(OwnKernel::new(&self.0, source)?)))
    }
}
