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
        let design =
            |rows| laid_out(model, shape, rows, 0..coefficients, shape.design_width(), place);
        let in_panels = |rows, columns: Range<usize>| {
            let width = columns.len();
            laid_out(model, shape, rows, columns, width, |row, column| {
                in_panels(row, column, width)
            })
        };
        let offsets = |rows| in_panels(rows, coefficients..coefficients + 1);
        let hoisted = |rows: Range<usize>| {
            // The further predictors of a joint model travel with its hoisted values.
            let is_prior = rows.start < model.prior_rows();
            let first = if is_prior { records.first_hoisted() } else { coefficients + 1 };
            let end = records.first_hoisted() + model.code(rows.start).row_width;
            in_panels(rows, first..end)
        };
        Ok(Resident {
            design: slices(device, &copies.design, shape.slices().map(design))?,
            offsets: slices(device, &copies.offsets, shape.slices().map(offsets))?,
            hoisted: slices(device, &copies.hoisted, shape.slices().map(hoisted))?,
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

/// Copies some of a slice's columns, padded with zeros to this width and to whole blocks of rows.
fn laid_out(
    model: &Model,
    shape: Shape,
    rows: Range<usize>,
    columns: Range<usize>,
    width: usize,
    place: impl Fn(usize, usize) -> usize,
) -> Vec<f64> {
    let mut numbers = vec![0.0; shape.padded(rows.len()) * width];
    for (index, row) in rows.enumerate() {
        for (k, column) in columns.clone().enumerate() {
            numbers[place(index, k)] = model.records.get(row, column);
        }
    }
    numbers
}
