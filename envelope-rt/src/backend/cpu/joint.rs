//! The routes of a joint model: the usual products for each predictor of a stack, around one likelihood.

use super::tile::{Accumulate, Predict};
use crate::Model;
use crate::backend::results::triangle;
use crate::family::{JointPanel, Panel, pair};
use crate::model::{Joint, Stack};
use crate::simd::{Column, Isa, PANEL_ROWS};
use std::ops::Range;

/// One predictor's part of a panel.
struct Layer<'a> {
    /// The coefficients that it uses, and their columns of the design.
    extent: Range<usize>,
    x: &'a [Column],
    offset: &'a Column,
}

fn layers(model: &Model, row: usize) -> impl Iterator<Item = Layer<'_>> {
    let records = &model.records;
    let designs = records.panels(row..row + 1).chunks(records.start_of(1));
    designs.zip(&records.extents).map(|(columns, extent)| Layer {
        extent: extent.clone(),
        x: &columns[extent.clone()],
        offset: &columns[model.coefficients],
    })
}

/// A thread's scratch space for a tile of points.
pub struct JointTile<'a> {
    isa: Isa,
    model: &'a Model,
    stack: Stack<'a>,
}

impl<'a> JointTile<'a> {
    pub fn new(isa: Isa, model: &'a Model, joint: &'a Joint) -> Self {
        JointTile { isa, model, stack: Stack::new(isa, model, joint, PANEL_ROWS) }
    }

    fn predict(&mut self, row: usize, Panel { rows, points, .. }: Panel, b: &[Column]) {
        for (Layer { extent, x, offset }, etas) in
            layers(self.model, row).zip(self.stack.etas.chunks_mut(rows))
        {
            self.isa.run(Predict { x, offset, b: &b[extent], etas, points });
        }
    }

    /// Adds the panel that starts at this row to the values, and to the gradient unless that is empty.
    pub fn add_panel(
        &mut self,
        row: usize,
        panel: Panel,
        b: &[Column],
        gradient: &mut [Column],
        values: &mut Column,
    ) {
        self.predict(row, panel, b);
        self.stack.slopes(row, JointPanel::across_points(panel), values);
        for (Layer { extent, x, .. }, weights) in
            layers(self.model, row).zip(self.stack.etas.chunks(panel.rows))
        {
            if let Some(sums) = gradient.get_mut(extent) {
                self.isa.run(Accumulate { x, weights, sums, points: panel.points });
            }
        }
    }

    /// Adds that panel to the Hessian's lower triangle. Each row of that is summed like a gradient, once for each
    /// predictor.
    pub fn add_hessian(&mut self, row: usize, panel: Panel, b: &[Column], sums: &mut [Column]) {
        self.predict(row, panel, b);
        self.stack.curve(row, JointPanel::across_points(panel));
        let JointTile { isa, model, ref mut stack } = *self;
        let size = model.records.predictors();
        let weights = &mut stack.etas[..panel.rows];
        for k in 0..model.coefficients {
            for (j, Layer { extent, x, .. }) in layers(model, row).enumerate() {
                let Some(sums) =
                    sums[triangle(k)..triangle(k + 1)].get_mut(extent.start..extent.end.min(k + 1))
                else {
                    continue;
                };
                weights.fill(Column::ZERO);
                for (other, layer) in
                    layers(model, row).enumerate().filter(|(_, layer)| layer.extent.contains(&k))
                {
                    let curvatures = &stack.curvatures[pair(size, j, other) * panel.rows..];
                    let entries = &layer.x[k - layer.extent.start].0;
                    isa.widely(
                        #[inline(always)]
                        || {
                            for ((weight, curvature), entry) in
                                weights.iter_mut().zip(curvatures).zip(entries)
                            {
                                weight
                                    .0
                                    .iter_mut()
                                    .zip(curvature.0)
                                    .for_each(|(sum, own)| *sum += entry * own);
                            }
                        },
                    );
                }
                isa.run(Accumulate { x, weights, sums, points: panel.points });
            }
        }
    }
}

/// Returns the value of these rows at one point, and adds to its gradient. The lanes run across rows.
pub fn add_rows(
    isa: Isa,
    model: &Model,
    joint: &Joint,
    rows: Range<usize>,
    b: &[f64],
    gradient: &mut [f64],
) -> f64 {
    let mut stack = Stack::new(isa, model, joint, 1);
    let mut sums = vec![Column::ZERO; b.len()];
    let mut total = 0.0;
    for row in rows.step_by(PANEL_ROWS) {
        let panel = JointPanel::across_rows(model.panel(row, 1));
        let mut values = Column::ZERO;
        isa.widely(
            #[inline(always)]
            || {
                for (Layer { extent, x, offset }, etas) in layers(model, row).zip(&mut stack.etas) {
                    let mut sum = *offset;
                    for (x, b) in x.iter().zip(&b[extent]) {
                        sum.0.iter_mut().zip(&x.0).for_each(|(sum, x)| *sum += b * x);
                    }
                    *etas = sum;
                }
                stack.slopes(row, panel, &mut values);
                for (Layer { extent, x, .. }, slopes) in layers(model, row).zip(&mut stack.etas) {
                    slopes.0[panel.lanes..].fill(0.0);
                    for (sum, x) in sums[extent].iter_mut().zip(x) {
                        (0..PANEL_ROWS).for_each(|lane| sum.0[lane] += x.0[lane] * slopes.0[lane]);
                    }
                }
            },
        );
        total += values.0[..panel.lanes].iter().sum::<f64>();
    }
    gradient.iter_mut().zip(sums).for_each(|(slope, sum)| *slope += sum.0.iter().sum::<f64>());
    total
}
