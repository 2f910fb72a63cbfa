//! Passes the operations on batches to their device. They know nothing of tangents.

use super::array::Array;
use super::balance;
use super::batch::Batch;
use crate::backend::arrays::{BatchShape, Memory, Operand, Product};
use crate::backend::{Real, Regularity};
use crate::{Engine, Error, Precision};

impl<T: Real> Batch<T> {
    fn shape_of(rows: usize, columns: usize, count: usize) -> BatchShape {
        let precision = if T::RUST == "f32" { Precision::Single } else { Precision::Double };
        BatchShape { precision, rows, columns, count }
    }

    /// This batch as an operand. The kernels rely on the shape and the count that are asserted here.
    fn operand(&self, shape: (usize, usize), count: usize) -> Operand<'_> {
        assert!(
            self.shape() == shape && [1, count].contains(&self.count()),
            "the caller checks the operands"
        );
        let step = if self.count() == 1 { 0 } else { self.rows * self.columns };
        Operand { entries: &*self.entries.memory, step }
    }

    /// Wraps what this batch's device has computed.
    fn result(&self, memory: Box<dyn Memory>, shape: BatchShape) -> Self {
        let entries = Array::new(&self.entries.device, memory, shape.extent().length);
        Batch::plain(entries, shape.rows, shape.columns)
    }

    /// `sign * self * other + addend`
    pub(super) fn multiply(
        &self,
        other: &Self,
        sign: T,
        addend: Option<&Self>,
        count: usize,
    ) -> Result<Self, Error> {
        let (rows, inner) = self.shape();
        let shape = Self::shape_of(rows, other.columns, count);
        let product = Product {
            a: self.operand((rows, inner), count),
            b: other.operand((inner, other.columns), count),
            inner,
            sign: sign.into(),
            addend: addend.map(|addend| addend.operand((rows, other.columns), count)),
        };
        Ok(self.result(self.entries.operations()?.multiply(product, shape)?, shape))
    }

    /// `self + scale * other`
    pub(super) fn sum(&self, scale: T, other: &Self, count: usize) -> Result<Self, Error> {
        let shape = Self::shape_of(self.rows, self.columns, count);
        let terms = [self, other].map(|batch| batch.operand(self.shape(), count));
        Ok(self.result(self.entries.operations()?.add_scaled(terms, scale.into(), shape)?, shape))
    }

    pub(super) fn flip(&self) -> Result<Self, Error> {
        let shape = Self::shape_of(self.columns, self.rows, self.count());
        Ok(self.result(self.entries.operations()?.transpose(&*self.entries.memory, shape)?, shape))
    }

    /// Sets the chosen matrices to 0.
    pub(super) fn clear(&mut self, is_chosen: &[u8]) -> Result<(), Error> {
        let shape = Self::shape_of(self.rows, self.columns, self.count());
        self.entries.operations()?.clear(&mut *self.entries.memory, is_chosen, shape)?;
        self.tangent.as_mut().map_or(Ok(()), |tangent| tangent.clear(is_chosen))
    }

    /// The inverses, which are 0 where there is none, and a flag for each such matrix.
    pub(super) fn invert(&self) -> Result<(Self, Vec<u8>), Error> {
        let shape = Self::shape_of(self.rows, self.rows, self.count());
        let (memory, mut regularities) =
            self.entries.operations()?.invert(&*self.entries.memory, shape)?;
        let mut inverses = self.result(memory, shape);
        for (index, regularity) in regularities.iter_mut().enumerate() {
            if *regularity == Regularity::Doubtful {
                let mut matrix = vec![T::zero(); shape.size()];
                self.entries.read(index * shape.size(), &mut matrix)?;
                (matrix, *regularity) =
                    balance::invert(&*Engine::cpu().host.arrays()?, &matrix, self.rows)?;
                inverses.entries.write(index * shape.size(), &matrix)?;
            }
        }
        let is_singular =
            regularities.iter().map(|&regularity| u8::from(regularity == Regularity::Singular));
        Ok((inverses, is_singular.collect()))
    }
}
