//! One point at a time, with lanes across rows. Only a joint model allocates.

use super::joint;
use crate::Model;
use crate::family::PanelRun;
use crate::simd::{Column, Isa, Lanes, PANEL_ROWS, Quad, Task, vectors};
use std::ops::Range;

/// The panels that go through the three passes together.
const RUN_PANELS: usize = 16;

/// Returns the value of these rows, which must start a panel, and stores their gradient. The range that
/// starts at row 0 also includes the prior and the constant.
pub fn evaluate(
    isa: Isa,
    model: &Model,
    rows: Range<usize>,
    b: &[f64],
    gradient: &mut [f64],
) -> f64 {
    gradient.fill(0.0);
    if rows.start > 0 {
        return add_rows(isa, model, rows, b, gradient);
    }
    prior(isa, model, b, gradient)
        + (add_rows(isa, model, rows, b, gradient) + model.constants.constant())
}

fn add_rows(isa: Isa, model: &Model, rows: Range<usize>, b: &[f64], gradient: &mut [f64]) -> f64 {
    if let Some(own) = &model.joint {
        return joint::add_rows(isa, model, own, rows, b, gradient);
    }
    let spans = &model.records.spans;
    let size = spans
        .iter()
        .zip(b)
        .fold(spans[model.coefficients], |size, (span, b)| size + span * b.abs());
    let is_quick = model.is_quick() && size <= model.reach();
    let mut etas = [Column::ZERO; RUN_PANELS];
    let mut total = 0.0;
    let mut first = rows.start;
    while first < rows.end {
        let code = model.code(first);
        let end = if first < model.prior_rows() { model.prior_rows() } else { rows.end };
        let own = first..end.min(rows.end).min(first + RUN_PANELS * PANEL_ROWS);
        first = own.end;
        let mut run = model.panel_run(own, is_quick && code.has_quick);
        let mut value = 0.0;
        loop {
            isa.run(PredictRows { run, b, etas: &mut etas });
            (code.across)(isa, run, &mut etas, &mut value);
            if value.is_finite() || !std::mem::take(&mut run.is_quick) {
                break;
            }
        }
        isa.run(AccumulateRows { run, slopes: &etas, gradient });
        total += value;
    }
    total
}

/// Returns the prior's part of `f`, and stores its gradient. `gradient` must be 0 on entry.
fn prior(isa: Isa, model: &Model, b: &[f64], gradient: &mut [f64]) -> f64 {
    let (mean, precision) = model.prior.split_at(model.coefficients);
    let distances = || b.iter().zip(mean).map(|(b, mean)| b - mean);
    isa.widely(
        #[inline(always)]
        || {
            for (row, distance) in precision.chunks_exact(model.coefficients).zip(distances()) {
                gradient.iter_mut().zip(row).for_each(|(slope, entry)| *slope += entry * distance);
            }
        },
    );
    distances().zip(gradient).map(|(distance, slope)| 0.5 * distance * *slope).sum()
}

struct PredictRows<'a> {
    run: PanelRun<'a>,
    b: &'a [f64],
    etas: &'a mut [Column],
}

impl Task for PredictRows<'_> {
    #[inline(always)]
    fn run<R: Lanes>(self) {
        let PredictRows { run: PanelRun { panels, width, coefficients, .. }, b, etas } = self;
        for (panel, etas) in panels.chunks_exact(width).zip(etas) {
            for part in 0..vectors::<Quad<R>>(PANEL_ROWS) {
                let mut eta: Quad<R> = panel[coefficients].get(part);
                for (x, &b) in panel.iter().zip(b) {
                    eta = Quad::<R>::splat(b).mul_add(x.get(part), eta);
                }
                etas.set(part, eta);
            }
        }
    }
}

/// Adds `x' slopes` to the gradient. Past the last row, both the design and the slopes are padded with 0.
struct AccumulateRows<'a> {
    run: PanelRun<'a>,
    slopes: &'a [Column],
    gradient: &'a mut [f64],
}

impl Task for AccumulateRows<'_> {
    #[inline(always)]
    fn run<R: Lanes>(self) {
        let AccumulateRows { run: PanelRun { panels, width, .. }, slopes, gradient } = self;
        let panels = panels.chunks_exact(width).zip(slopes);
        for (k, total) in gradient.iter_mut().enumerate() {
            let mut sum = Quad::<R>::splat(0.0);
            for (panel, slopes) in panels.clone() {
                for part in 0..vectors::<Quad<R>>(PANEL_ROWS) {
                    sum = panel[k].get::<Quad<R>>(part).mul_add(slopes.get(part), sum);
                }
            }
            *total += sum.total();
        }
    }
}
