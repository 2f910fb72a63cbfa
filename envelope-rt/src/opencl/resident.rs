//! Keeps a model on a device between calls.
//!
//! Each part of a model carries its own device copies. A changed part starts without any, and the
//! unchanged ones stay shared with the model's clones.

use super::Device;
use super::runner::{Argument, Buffer};
use super::shape::{Shape, in_panels};
use crate::layout::{Design, Hoisted, Layout, Offsets, PriorMean, PriorPrecision, Scalars, Spans};
use crate::{Error, Model, lock};
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

/// One buffer for each slice of rows.
type Slices<L> = Arc<Vec<Buffer<L>>>;

type OneCopy<L> = (Weak<Device>, Slices<L>);

pub struct Copies<L: Layout>(Arc<Mutex<Vec<OneCopy<L>>>>);

impl<L: Layout> Default for Copies<L> {
    fn default() -> Self {
        Copies(Arc::default())
    }
}

impl<L: Layout> Clone for Copies<L> {
    fn clone(&self) -> Self {
        Copies(self.0.clone())
    }
}

impl<L: Layout<Element = f64>> Copies<L> {
    fn on(
        &self,
        device: &Arc<Device>,
        slices: impl Iterator<Item = Vec<f64>>,
    ) -> Result<Slices<L>, Error> {
        let mut copies = lock(&self.0);
        copies.retain(|(owner, _)| owner.strong_count() > 0);
        if let Some((_, known)) =
            copies.iter().find(|(owner, _)| owner.as_ptr() == Arc::as_ptr(device))
        {
            return Ok(known.clone());
        }
        let runner = device.runner()?;
        let fresh =
            Arc::new(slices.map(|slice| runner.upload(&slice)).collect::<Result<Vec<_>, _>>()?);
        copies.push((Arc::downgrade(device), fresh.clone()));
        Ok(fresh)
    }
}

#[derive(Clone, Default)]
pub struct ModelCopies {
    pub design: Copies<Design>,
    pub offsets: Copies<Offsets>,
    pub hoisted: Copies<Hoisted>,
    pub scalars: Copies<Scalars>,
    pub spans: Copies<Spans>,
    pub mean: Copies<PriorMean>,
    pub precision: Copies<PriorPrecision>,
}

/// A model on one device.
pub struct Resident {
    design: Slices<Design>,
    offsets: Slices<Offsets>,
    hoisted: Slices<Hoisted>,
    scalars: Slices<Scalars>,
    spans: Slices<Spans>,
    mean: Slices<PriorMean>,
    precision: Slices<PriorPrecision>,
}

impl Resident {
    pub fn new(device: &Arc<Device>, model: &Model, shape: Shape) -> Result<Self, Error> {
        let Model { l2, records, copies, .. } = model;
        let (hoisted, (mean, precision)) = (l2 + 1..records.width, model.prior.split_at(*l2));
        let design =
            laid_out(model, shape, 0..*l2, shape.design_width(), |row, k| shape.place(row, k));
        let in_panels = |columns: Range<usize>| {
            let width = columns.len();
            laid_out(model, shape, columns, width, move |row, column| in_panels(row, column, width))
        };
        Ok(Resident {
            design: copies.design.on(device, design)?,
            offsets: copies.offsets.on(device, in_panels(*l2..l2 + 1))?,
            hoisted: copies.hoisted.on(device, in_panels(hoisted))?,
            scalars: copies.scalars.on(device, std::iter::once_with(|| model.scalars.packed()))?,
            spans: copies.spans.on(device, whole(&records.spans))?,
            mean: copies.mean.on(device, whole(mean))?,
            precision: copies.precision.on(device, whole(precision))?,
        })
    }

    /// The kernels' first arguments, for a slice of this many rows.
    pub fn slice(&self, index: usize, rows: usize) -> [Argument<'_>; 4] {
        let Resident { design, offsets, hoisted, .. } = self;
        [
            design[index].argument(),
            offsets[index].argument(),
            hoisted[index].argument(),
            Argument::Count(rows as u64),
        ]
    }

    pub fn scalars(&self) -> Argument<'_> {
        self.scalars[0].argument()
    }

    /// The arguments that are the same for every slice.
    pub fn whole(&self) -> [Argument<'_>; 4] {
        [
            self.scalars(),
            self.spans[0].argument(),
            self.mean[0].argument(),
            self.precision[0].argument(),
        ]
    }
}

fn whole(numbers: &[f64]) -> impl Iterator<Item = Vec<f64>> {
    std::iter::once_with(|| numbers.to_vec())
}

/// Some of the records' columns for each slice, padded with zeros to this width and to whole blocks of rows.
fn laid_out(
    model: &Model,
    shape: Shape,
    columns: Range<usize>,
    width: usize,
    place: impl Fn(usize, usize) -> usize,
) -> impl Iterator<Item = Vec<f64>> {
    shape.slices().enumerate().map(move |(index, rows)| {
        let mut numbers = vec![0.0; shape.padded(rows) * width];
        for row in 0..rows {
            for (k, column) in columns.clone().enumerate() {
                numbers[place(row, k)] = model.records.get(index * shape.slice_rows + row, column);
            }
        }
        numbers
    })
}
