//! Keeps a model on a device between calls.
//!
//! Each part of a model carries its own device copies. A changed part starts without any, and the
//! unchanged ones stay shared with the model's clones.

use super::Device;
use super::runner::{Argument, Buffer, Built, Runner, WORK_GROUP};
use crate::engine::{Pace, Watch};
use crate::layout::{Design, Hoisted, Layout, Offsets, PriorMean, PriorPrecision, Scalars};
use crate::{Error, Model, lock};
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

/// One work item goes through a slice's rows by itself, so their number bounds the shortest launch.
const SLICE_ROWS: usize = 1 << 16;

pub(super) fn slice_rows(runner: &Runner, model: &Model) -> usize {
    (runner.most_numbers() / model.record_length).clamp(1, SLICE_ROWS)
}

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
    pub mean: Copies<PriorMean>,
    pub precision: Copies<PriorPrecision>,
}

/// A model's likelihood on one device.
pub struct Resident {
    device: Arc<Device>,
    rows: Vec<usize>,
    design: Slices<Design>,
    offsets: Slices<Offsets>,
    hoisted: Slices<Hoisted>,
    scalars: Slices<Scalars>,
}

impl Resident {
    pub fn new(device: &Arc<Device>, model: &Model) -> Result<Self, Error> {
        let Model { l2, record_length, copies, .. } = model;
        let most = slice_rows(device.runner()?, model);
        let mut slices: Vec<&[f64]> = model.records.chunks(most * record_length).collect();
        slices.resize(slices.len().max(1), &[]);
        let part = |start: usize, width: usize| {
            slices.iter().map(move |records| {
                records
                    .chunks(*record_length)
                    .flat_map(|record| &record[start..][..width])
                    .copied()
                    .collect()
            })
        };
        Ok(Resident {
            device: device.clone(),
            rows: slices.iter().map(|records| records.len() / record_length).collect(),
            design: copies.design.on(device, part(0, *l2))?,
            offsets: copies.offsets.on(device, part(*l2, 1))?,
            hoisted: copies.hoisted.on(device, part(l2 + 1, model.family.code.row_width))?,
            scalars: copies.scalars.on(device, whole(&model.scalars))?,
        })
    }

    pub fn pace(&self, model: &Model) -> Pace {
        let units = self.device.info().compute_units.min(1024) as usize;
        Pace::new(model, units * WORK_GROUP, self.rows.len())
    }

    /// Launches a kernel for each slice, whose parameters come before the `further` arguments.
    ///
    /// # Safety
    ///
    /// As for [`Runner::launch`], with a program for this model.
    pub unsafe fn launch(
        &self,
        program: &Built,
        kernel: &'static str,
        further: &[&[Argument]],
        items: Range<usize>,
        watch: &Watch,
    ) -> Result<(), Error> {
        for (index, &rows) in self.rows.iter().enumerate() {
            let slice = [
                self.design[index].argument(),
                self.offsets[index].argument(),
                self.hoisted[index].argument(),
                Argument::Count(rows as u64),
                Argument::Count(index as u64),
                self.scalars[0].argument(),
            ];
            watch.poll()?;
            // SAFETY: the slice follows the template's parameters, and the caller vouches for the rest.
            unsafe {
                self.device.runner()?.launch(
                    program,
                    kernel,
                    &[&slice, &further.concat()],
                    items.clone(),
                )?
            };
        }
        Ok(())
    }
}

fn whole(numbers: &[f64]) -> impl Iterator<Item = Vec<f64>> {
    std::iter::once_with(|| numbers.to_vec())
}

pub struct ResidentPrior(Slices<PriorMean>, Slices<PriorPrecision>);

impl ResidentPrior {
    pub fn new(device: &Arc<Device>, model: &Model) -> Result<Self, Error> {
        let ((mean, precision), copies) = (model.prior.split_at(model.l2), &model.copies);
        Ok(ResidentPrior(
            copies.mean.on(device, whole(mean))?,
            copies.precision.on(device, whole(precision))?,
        ))
    }

    pub fn arguments(&self) -> [Argument<'_>; 2] {
        [self.0[0].argument(), self.1[0].argument()]
    }
}
