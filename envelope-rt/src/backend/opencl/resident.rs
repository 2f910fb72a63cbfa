//! Keeps a model on a device between calls.

use super::device::OpenClDevice;
use super::launch::layout::{
    Constants, Design, Hoisted, Offsets, PriorMean, PriorPrecision, Spans,
};
use super::launch::{Buffer, Layout};
use super::shape::{Shape, in_panels};
use crate::model::Copies;
use crate::{Error, Model};
use std::ops::Range;
use std::sync::Arc;

/// One buffer for each slice of rows.
type Slices<L> = Arc<Vec<Buffer<L>>>;

/// A model on one device.
pub struct Resident {
    pub design: Slices<Design>,
    pub offsets: Slices<Offsets>,
    pub hoisted: Slices<Hoisted>,
    pub constants: Arc<Buffer<Constants>>,
    pub spans: Arc<Buffer<Spans>>,
    pub mean: Arc<Buffer<PriorMean>>,
    pub precision: Arc<Buffer<PriorPrecision>>,
}

impl Resident {
    /// Sends only those parts of the model that the device does not have yet.
    pub fn new(device: &Arc<OpenClDevice>, model: &Model, shape: Shape) -> Result<Self, Error> {
        let Model { coefficients, ref records, ref copies, .. } = *model;
        let runner = device.runner()?;
        let (mean, precision) = model.prior.split_at(coefficients);
        let place = |row, k| shape.place(row, k);
        let design = laid_out(model, shape, 0..coefficients, shape.design_width(), place);
        let in_panels = |columns: Range<usize>| {
            let width = columns.len();
            laid_out(model, shape, columns, width, move |row, column| in_panels(row, column, width))
        };
        Ok(Resident {
            design: slices(device, &copies.design, design)?,
            offsets: slices(device, &copies.offsets, in_panels(coefficients..coefficients + 1))?,
            hoisted: slices(device, &copies.hoisted, in_panels(coefficients + 1..records.width))?,
            constants: copies.constants.on(device, || runner.upload(&model.constants.packed()))?,
            spans: copies.spans.on(device, || runner.upload(&records.spans))?,
            mean: copies.mean.on(device, || runner.upload(mean))?,
            precision: copies.precision.on(device, || runner.upload(precision))?,
        })
    }
}

fn slices<L: Layout<Element = f64> + Send + Sync + 'static>(
    device: &Arc<OpenClDevice>,
    copies: &Copies,
    numbers: impl Iterator<Item = Vec<f64>>,
) -> Result<Slices<L>, Error> {
    let runner = device.runner()?;
    copies.on(device, || numbers.map(|slice| runner.upload(&slice)).collect())
}

/// Copies some of the records' columns for each slice, padded with zeros to this width and to whole blocks
/// of rows.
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
