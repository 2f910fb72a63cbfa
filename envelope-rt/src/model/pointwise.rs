//! Each row's whole log-likelihood at many points, with lanes across the points.

use super::build::Model;
use super::by_row::ByRow;
use super::stack::Stack;
use crate::family::{JointPanel, Panel, RowSummary};
use crate::simd::{Column, PANEL_ROWS, TILE_POINTS};
use nalgebra::DMatrix;
use std::ops::Range;

/// The predictors of a few rows are made by one matrix product. This many of them stay in the cache.
const MOST_PREDICTORS: usize = 1 << 16;

impl ByRow {
    /// Gives `each` the log-likelihoods of these records, which lie in one panel. `rows` has their positions in the
    /// data.
    pub fn log_likelihoods(
        self,
        model: &Model,
        records: Range<usize>,
        rows: &[usize],
        points: &DMatrix<f64>,
        each: &mut dyn FnMut(usize, &mut [f64]),
    ) {
        let first = records.start - records.start % PANEL_ROWS;
        let block = first..records.end;
        let design = model.records.design(&block);
        let offsets = model.records.offsets(&block);
        let size = model.records.predictors();
        let mut stack = model.joint.as_ref().map(|joint| Stack::new(self.0, model, joint, 1));
        let mut results = vec![0.0; points.nrows()];
        let together = (MOST_PREDICTORS / (points.nrows() * size)).max(1);

        for (start, rows) in records.step_by(together).zip(rows.chunks(together)) {
            let place = |column: usize| column % size * block.len() + start - first + column / size;
            let columns = DMatrix::from_fn(model.coefficients, rows.len() * size, |k, column| {
                design[(place(column), k)]
            });
            let products = points * columns;
            for (index, &row) in rows.iter().enumerate() {
                let (hoisted, constant) = hoist_alone(model, row);
                let load = |predictor: usize, tile: Range<usize>| {
                    let column = index * size + predictor;
                    let mut etas = Column([offsets[place(column)]; _]);
                    let own = &products.as_slice()[column * points.nrows()..][tile];
                    etas.0.iter_mut().zip(own).for_each(|(eta, product)| *eta += product);
                    etas
                };
                let record = start + index;
                let whole = Panel { hoisted: &hoisted, rows: 1, ..model.panel(record, 0) };
                for (from, results) in
                    (0..).step_by(TILE_POINTS).zip(results.chunks_mut(TILE_POINTS))
                {
                    let tile = from..from + results.len();
                    let panel = whole.with_points(tile.len());
                    let mut values = Column::ZERO;
                    match &mut stack {
                        Some(stack) => {
                            for (predictor, etas) in stack.etas.iter_mut().enumerate() {
                                *etas = load(predictor, tile.clone());
                            }
                            stack.slopes(record, JointPanel::across_points(panel), &mut values);
                        }
                        None => (model.family.code.slopes)(
                            self.0,
                            panel,
                            &mut [load(0, tile)],
                            &mut values,
                        ),
                    }
                    results
                        .iter_mut()
                        .zip(values.0)
                        .for_each(|(result, value)| *result = -value - constant);
                }
                each(row, &mut results);
            }
        }
    }
}

/// Returns a row's hoisted values and its constant. The records have neither, since they keep only the sum of the
/// constants, and let one row carry the terms that it shares with others.
fn hoist_alone(model: &Model, row: usize) -> (Vec<Column>, f64) {
    let code = &model.compiled().code;
    let mut values = Vec::new();
    model.observed.read(row, &mut values);
    let mut inputs = &model.params;
    if let Some(joint) = &model.joint {
        inputs = &joint.inputs;
        let mut coefficients = vec![0.0; joint.form.merged_columns.len()];
        (joint.form.merged_coefficients)(inputs, &values, &mut coefficients);
        values.extend(coefficients);
    }
    let mut hoisted = vec![0.0; code.row_width];
    let mut summary = RowSummary::default();
    (code.hoist)(inputs, &values, &mut hoisted, &mut summary);
    (hoisted.into_iter().map(|value| Column([value; _])).collect(), summary.constant)
}
