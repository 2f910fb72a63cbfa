//! The signature of the `evaluate` kernel, in types.

use super::runner::{Argument, Buffer};
use crate::layout::{AxisLengths, Coordinates, Gradients, PriorTerms, Records, Scalars, Values};

pub struct EvaluateArguments {
    pub records: Buffer<Records>,
    pub rows: u64,
    pub scalars: Buffer<Scalars>,
    pub prior: Buffer<PriorTerms>,
    pub coordinates: Buffer<Coordinates>,
    pub lengths: Buffer<AxisLengths>,
    pub values: Buffer<Values>,
    pub gradients: Buffer<Gradients>,
}

impl EvaluateArguments {
    /// In the kernel's order, for `count` points from `first` on.
    pub(super) fn list(&self, first: usize, count: usize) -> [Argument; 10] {
        [
            self.records.argument(),
            Argument::Count(self.rows),
            self.scalars.argument(),
            self.prior.argument(),
            self.coordinates.argument(),
            self.lengths.argument(),
            Argument::Count(first as u64),
            Argument::Count(count as u64),
            self.values.argument(),
            self.gradients.argument(),
        ]
    }
}
