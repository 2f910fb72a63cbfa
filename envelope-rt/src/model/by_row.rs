//! The likelihood row by row, at linear predictors that the caller chooses.

use crate::Model;
use crate::family::{Code, Panel};
use crate::simd::{Column, Isa, PANEL_ROWS, TILE_POINTS};
use std::ops::Range;

/// One linear predictor, value or slope for each lane.
pub type Probes = [f64; TILE_POINTS];

/// Runs a family's code on single rows, with one instruction set.
#[derive(Clone, Copy)]
pub struct ByRow(pub Isa);

impl ByRow {
    /// Returns one row's values, less its constant, and its slopes at these etas.
    pub fn probe(self, model: &Model, row: usize, etas: Probes) -> (Probes, Probes) {
        self.probe_first(model, row, etas, TILE_POINTS)
    }

    /// Works like [`probe`](Self::probe), but only for the first `lanes` of the etas.
    pub fn probe_first(
        self,
        model: &Model,
        row: usize,
        etas: Probes,
        lanes: usize,
    ) -> (Probes, Probes) {
        let mut slopes = [Column(etas)];
        let mut values = Column::default();
        (model.code(row).slopes)(self.0, model.panel(row, lanes), &mut slopes, &mut values);
        (values.0, slopes[0].0)
    }

    /// Returns the sum of these rows' values, each averaged with `weights` over its first etas. The rows
    /// must start a panel. `etas` gives a row's etas and `each` receives its slopes, and both number the
    /// rows from the start of the range.
    pub fn slopes(
        self,
        model: &Model,
        rows: Range<usize>,
        weights: &[f64],
        etas: impl Fn(usize) -> Probes,
        each: impl FnMut(usize, &[f64]),
    ) -> f64 {
        let mut values = Column::default();
        let lanes = weights.len();
        by_panels(
            model,
            rows,
            lanes,
            etas,
            |code, panel, etas| (code.slopes)(self.0, panel, etas, &mut values),
            each,
        );
        values.0.iter().zip(weights).map(|(value, weight)| value * weight).sum()
    }

    /// The curvatures of the rows from `first` on, which starts a panel.
    pub fn curvatures(self, model: &Model, first: usize, etas: &[f64], curvatures: &mut [f64]) {
        by_panels(
            model,
            first..first + etas.len(),
            1,
            |row| [etas[row]; TILE_POINTS],
            |code, panel, etas| (code.curvatures)(self.0, panel, etas),
            |row, lanes| curvatures[row] = lanes[0],
        );
    }
}

fn by_panels(
    model: &Model,
    rows: Range<usize>,
    lanes: usize,
    etas: impl Fn(usize) -> Probes,
    mut replace: impl FnMut(&Code, Panel, &mut [Column]),
    mut each: impl FnMut(usize, &[f64]),
) {
    let mut columns = Vec::new();
    for first in (0..rows.len()).step_by(PANEL_ROWS) {
        let panel = model.panel(rows.start + first, lanes);
        let code = model.code(rows.start + first);
        let rows = first..first + panel.rows;
        columns.clear();
        columns.extend(rows.clone().map(|row| Column(etas(row))));
        replace(code, panel, &mut columns);
        rows.zip(&columns).for_each(|(row, column)| each(row, &column.0[..lanes]));
    }
}
