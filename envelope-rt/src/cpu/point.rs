//! One point at a time, with lanes across rows. Nothing here allocates.

use super::passes::Run;
use super::simd::{Isa, Lanes, Quad, Task};
use super::tile::{Column, PANEL_ROWS, vectors};
use crate::Model;
use std::ops::Range;

/// The panels that go through the three passes together.
const RUN_PANELS: usize = 16;

/// The value and gradient of these rows, which start a panel. With the first come the prior and the constant.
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
        + (add_rows(isa, model, rows, b, gradient) + model.scalars.constant())
}

fn add_rows(isa: Isa, model: &Model, rows: Range<usize>, b: &[f64], gradient: &mut [f64]) -> f64 {
    let spans = &model.records.spans;
    let size = spans.iter().zip(b).fold(spans[model.l2], |size, (span, b)| size + span * b.abs());
    let (is_quick, mut etas) =
        (model.is_quick() && size <= model.reach(), [Column::ZERO; RUN_PANELS]);
    let mut total = 0.0;
    for first in rows.clone().step_by(RUN_PANELS * PANEL_ROWS) {
        let own = first..rows.end.min(first + RUN_PANELS * PANEL_ROWS);
        let mut run =
            Run { model, panels: model.records.panels(own.clone()), rows: own.len(), is_quick };
        let mut value = 0.0;
        loop {
            isa.run(Predict { run, b, etas: &mut etas });
            (model.family.code.across)(isa, run, &mut etas, &mut value);
            if value.is_finite() || !std::mem::take(&mut run.is_quick) {
                break;
            }
        }
        isa.run(Accumulate { run, slopes: &etas, gradient });
        total += value;
    }
    total
}

/// The gradient must start at 0.
fn prior(isa: Isa, model: &Model, b: &[f64], gradient: &mut [f64]) -> f64 {
    let (mean, precision) = model.prior.split_at(model.l2);
    let distances = || b.iter().zip(mean).map(|(b, mean)| b - mean);
    isa.widely(
        #[inline(always)]
        || {
            for (row, distance) in precision.chunks_exact(model.l2).zip(distances()) {
                gradient.iter_mut().zip(row).for_each(|(slope, entry)| *slope += entry * distance);
            }
        },
    );
    distances().zip(gradient).map(|(distance, slope)| 0.5 * distance * *slope).sum()
}

struct Predict<'a> {
    run: Run<'a>,
    b: &'a [f64],
    etas: &'a mut [Column],
}

impl Task for Predict<'_> {
    #[inline(always)]
    fn run<R: Lanes>(self) {
        let Predict { run: Run { model, panels, .. }, b, etas } = self;
        for (panel, etas) in panels.chunks_exact(model.records.width).zip(etas) {
            for part in 0..vectors::<Quad<R>>(PANEL_ROWS) {
                let mut eta: Quad<R> = panel[model.l2].get(part);
                for (x, &b) in panel.iter().zip(b) {
                    eta = Quad::<R>::splat(b).mul_add(x.get(part), eta);
                }
                etas.set(part, eta);
            }
        }
    }
}

/// Past the last row, the design is 0, and so is what stands for the slope.
struct Accumulate<'a> {
    run: Run<'a>,
    slopes: &'a [Column],
    gradient: &'a mut [f64],
}

impl Task for Accumulate<'_> {
    #[inline(always)]
    fn run<R: Lanes>(self) {
        let Accumulate { run: Run { model, panels, .. }, slopes, gradient } = self;
        let panels = panels.chunks_exact(model.records.width).zip(slopes);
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
