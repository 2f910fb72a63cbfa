//! Users' arrays in the host's memory.

use super::algebra::{self, entries};
use crate::backend::arrays::{Arrays, BatchShape, Extent, Inverses, Memory, Operand, Product};
use crate::{Error, Precision};

/// Evaluates the expression with `T` as the type of the batch's entries.
macro_rules! with_entries {
    ($shape:ident, $expression:expr) => {
        match $shape.precision {
            Precision::Double => {
                type T = f64;
                $expression
            }
            Precision::Single => {
                type T = f32;
                $expression
            }
        }
    };
}

pub struct CpuArrays;

impl Arrays for CpuArrays {
    fn zeros(&self, extent: Extent) -> Result<Box<dyn Memory>, Error> {
        // Whole words are aligned for every type of element.
        Ok(Box::new(extent.zeros::<u64>()?))
    }

    fn multiply(&self, product: Product, shape: BatchShape) -> Result<Box<dyn Memory>, Error> {
        with_entries!(shape, Ok(Box::new(algebra::multiply::<T>(product, shape)?)))
    }

    fn add_scaled(
        &self,
        terms: [Operand; 2],
        scale: f64,
        shape: BatchShape,
    ) -> Result<Box<dyn Memory>, Error> {
        with_entries!(shape, Ok(Box::new(algebra::add_scaled::<T>(terms, scale, shape)?)))
    }

    fn transpose(&self, a: &dyn Memory, shape: BatchShape) -> Result<Box<dyn Memory>, Error> {
        let BatchShape { rows, columns, .. } = shape;
        with_entries!(
            shape,
            Ok(Box::new(algebra::transpose::<T>(entries(a, shape), rows, columns)?))
        )
    }

    fn clear(&self, a: &mut dyn Memory, flags: &[u8], shape: BatchShape) -> Result<(), Error> {
        let bytes = BatchShape { count: 1, ..shape }.extent().bytes();
        let matrices = a.on_host_mut().unwrap_or_default().chunks_mut(bytes);
        matrices.zip(flags).filter(|(_, flag)| **flag != 0).for_each(|(matrix, _)| matrix.fill(0));
        Ok(())
    }

    fn invert(&self, a: &dyn Memory, shape: BatchShape) -> Result<Inverses, Error> {
        with_entries!(shape, {
            let (inverses, regularities) = algebra::invert::<T>(entries(a, shape), shape.rows)?;
            Ok((Box::new(inverses), regularities))
        })
    }
}
