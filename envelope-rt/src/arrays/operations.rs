//! The operations on batches that each back end supplies. They know nothing of tangents.

use super::{Array, Batch, Real, Storage, Verdict, balance, host};
use crate::Error;
use crate::opencl::algebra;

/// A batch's entries, and how far apart its matrices are: 0 if one serves for all.
#[derive(Clone, Copy)]
pub struct Operand<E> {
    pub entries: E,
    pub step: usize,
}

/// Of `count` products, each of a `rows` x `inner` and an `inner` x `columns` matrix.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub rows: usize,
    pub inner: usize,
    pub columns: usize,
    pub count: usize,
}

impl<T: Real> Batch<T> {
    /// The kernels rely on what this asserts.
    fn operand<E>(&self, shape: (usize, usize), count: usize, entries: E) -> Operand<E> {
        assert!(
            self.shape() == shape && [1, count].contains(&self.count()),
            "the caller checks the operands"
        );
        Operand { entries, step: if self.count() == 1 { 0 } else { self.rows * self.columns } }
    }

    /// `sign * self * other + addend`
    pub(super) fn multiply(
        &self,
        other: &Self,
        sign: T,
        addend: Option<&Self>,
        count: usize,
    ) -> Result<Self, Error> {
        let sizes @ Sizes { rows, inner, columns, .. } =
            Sizes { rows: self.rows, inner: self.columns, columns: other.columns, count };
        let storage = match (self.entries.on_device(), other.entries.on_device()) {
            (Some(a), Some(b)) => {
                let factors = [
                    self.operand((rows, inner), count, a),
                    other.operand((inner, columns), count, b),
                ];
                let addend = addend
                    .and_then(|c| Some(c.operand((rows, columns), count, c.entries.on_device()?)));
                Storage::Device(algebra::multiply(factors, sign, addend, sizes)?)
            }
            _ => {
                let factors = [self, other]
                    .map(|batch| batch.operand(batch.shape(), count, batch.entries.on_host()));
                let addend = addend.map(|c| c.operand((rows, columns), count, c.entries.on_host()));
                Storage::Host(host::multiply(factors, sign, addend, sizes)?)
            }
        };
        Ok(Batch::plain(Array(storage), rows, columns))
    }

    /// `self + scale * other`
    pub(super) fn sum(&self, scale: T, other: &Self, count: usize) -> Result<Self, Error> {
        let (shape, size) = (self.shape(), self.rows * self.columns);
        let storage = match (self.entries.on_device(), other.entries.on_device()) {
            (Some(a), Some(b)) => {
                let terms = [self.operand(shape, count, a), other.operand(shape, count, b)];
                Storage::Device(algebra::add_scaled(terms, scale, size, count)?)
            }
            _ => {
                let terms =
                    [self, other].map(|batch| batch.operand(shape, count, batch.entries.on_host()));
                Storage::Host(host::add_scaled(terms, scale, size, count)?)
            }
        };
        Ok(Batch::plain(Array(storage), self.rows, self.columns))
    }

    pub(super) fn flip(&self) -> Result<Self, Error> {
        let (columns, rows) = self.shape();
        let storage = match &self.entries.0 {
            Storage::Device(a) => {
                Storage::Device(algebra::transpose(a, 0, [rows, columns, self.count()])?)
            }
            Storage::Host(a) => Storage::Host(host::transpose(a, rows, columns)?),
        };
        Ok(Batch::plain(Array(storage), rows, columns))
    }

    /// Sets the chosen matrices to 0.
    pub(super) fn clear(&mut self, is_chosen: &[u8]) -> Result<(), Error> {
        let size = self.rows * self.columns;
        match &mut self.entries.0 {
            Storage::Device(a) => algebra::clear(a, size, is_chosen)?,
            Storage::Host(a) => a
                .chunks_mut(size)
                .zip(is_chosen)
                .filter(|(_, flag)| **flag != 0)
                .for_each(|(matrix, _)| matrix.fill(T::zero())),
        }
        self.tangent.as_mut().map_or(Ok(()), |tangent| tangent.clear(is_chosen))
    }

    /// The inverses, which are 0 where there is none, and a flag for each such matrix.
    pub(super) fn invert(&self) -> Result<(Self, Vec<u8>), Error> {
        let (rows, size) = (self.rows, self.rows * self.rows);
        let (mut storage, mut verdicts) = match &self.entries.0 {
            Storage::Device(a) => algebra::invert(a, rows)
                .map(|(inverses, verdicts)| (Storage::Device(inverses), verdicts))?,
            Storage::Host(a) => host::invert(a, rows)
                .map(|(inverses, verdicts)| (Storage::Host(inverses), verdicts))?,
        };
        for (index, verdict) in
            verdicts.iter_mut().enumerate().filter(|(_, verdict)| **verdict == Verdict::Doubtful)
        {
            let (start, mut matrix) = (index * size, vec![T::zero(); size]);
            match &self.entries.0 {
                Storage::Device(a) => a.read(start, &mut matrix)?,
                Storage::Host(a) => matrix.copy_from_slice(&a[start..][..size]),
            }
            (matrix, *verdict) = balance::invert(&matrix, rows)?;
            match &mut storage {
                Storage::Device(inverses) => inverses.write(start, &matrix)?,
                Storage::Host(inverses) => inverses[start..][..size].copy_from_slice(&matrix),
            }
        }
        let is_singular = verdicts.iter().map(|&verdict| u8::from(verdict == Verdict::Singular));
        Ok((Batch::plain(Array(storage), rows, rows), is_singular.collect()))
    }
}
