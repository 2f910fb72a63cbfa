//! The likelihood row by row, at linear predictors that the caller chooses.

use super::Cpu;
use super::passes::Panel;
use super::tile::{Column, PANEL_ROWS, TILE_POINTS};
use crate::Model;
use std::ops::Range;

/// One linear predictor, value or slope for each lane.
pub type Probes = [f64; TILE_POINTS];

impl Cpu {
    /// One row's values, less its constant, and slopes.
    pub(crate) fn probe(self, model: &Model, row: usize, etas: Probes) -> (Probes, Probes) {
        self.probe_first(model, row, etas, TILE_POINTS)
    }

    /// The same for the first `lanes` of the etas.
    pub(crate) fn probe_first(
        self,
        model: &Model,
        row: usize,
        etas: Probes,
        lanes: usize,
    ) -> (Probes, Probes) {
        let (mut slopes, mut values) = ([Column(etas)], Column::default());
        (model.family.code.slopes)(self.0, Panel::at(model, row, lanes), &mut slopes, &mut values);
        (values.0, slopes[0].0)
    }

    /// The sum of these rows' values, averaged with these weights over the first of each row's `etas`.
    /// The rows start a panel. `etas` and `each`, which also gets the slopes, count from the first of them.
    pub(crate) fn row_slopes(
        self,
        model: &Model,
        rows: Range<usize>,
        weights: &[f64],
        etas: impl Fn(usize) -> Probes,
        each: impl FnMut(usize, &[f64]),
    ) -> f64 {
        let mut values = Column::default();
        let (slopes, lanes) = (model.family.code.slopes, weights.len());
        by_panels(
            model,
            rows,
            lanes,
            etas,
            |panel, etas| slopes(self.0, panel, etas, &mut values),
            each,
        );
        values.0.iter().zip(weights).map(|(value, weight)| value * weight).sum()
    }

    pub(crate) fn row_curvatures(self, model: &Model, etas: &[f64], curvatures: &mut [f64]) {
        self.curvatures_from(model, 0, etas, curvatures);
    }

    /// The same for the rows from `first` on, which starts a panel.
    pub(crate) fn curvatures_from(
        self,
        model: &Model,
        first: usize,
        etas: &[f64],
        curvatures: &mut [f64],
    ) {
        by_panels(
            model,
            first..first + etas.len(),
            1,
            |row| [etas[row]; TILE_POINTS],
            |panel, etas| (model.family.code.curvatures)(self.0, panel, etas),
            |row, lanes| curvatures[row] = lanes[0],
        );
    }
}

fn by_panels(
    model: &Model,
    rows: Range<usize>,
    lanes: usize,
    etas: impl Fn(usize) -> Probes,
    mut replace: impl FnMut(Panel, &mut [Column]),
    mut each: impl FnMut(usize, &[f64]),
) {
    let mut columns = Vec::new();
    for first in (0..rows.len()).step_by(PANEL_ROWS) {
        let panel = Panel::at(model, rows.start + first, lanes);
        let rows = first..first + panel.rows;
        columns.clear();
        columns.extend(rows.clone().map(|row| Column(etas(row))));
        replace(panel, &mut columns);
        rows.zip(&columns).for_each(|(row, column)| each(row, &column.0[..lanes]));
    }
}
