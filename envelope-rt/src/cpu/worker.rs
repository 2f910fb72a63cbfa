//! One thread's work on one tile of points, in scratch space that does not grow with the rows.

use super::parts;
use super::passes::Panel;
use super::simd::Isa;
use super::tile::{Accumulate, AddPrior, Column, PANEL_ROWS, Predict, Products};
use crate::Model;
use crate::engine::Watch;

use crate::evaluation::triangle;
use crate::points::Source;
use std::ops::Range;

/// The watch is polled after about this many multiply-adds for each point.
const POLL_WORK: usize = 1 << 16;

pub struct Worker<'a> {
    pub isa: Isa,
    pub model: &'a Model,
    /// If this is cancelled, the sums are left unfinished.
    watch: Option<&'a Watch>,
    pub points: usize,
    pub b: Vec<Column>,
    pub etas: Vec<Column>,
    spare: Vec<Column>,
    /// The gradient and then the value, or the Hessian's lower triangle row by row.
    pub sums: Vec<Column>,
}

impl<'a> Worker<'a> {
    pub fn new(isa: Isa, model: &'a Model, sums: usize) -> Self {
        let [b, etas, spare, sums] = [model.l2, PANEL_ROWS, PANEL_ROWS.max(model.l2 + 1), sums]
            .map(|length| vec![Column::ZERO; length]);
        Worker { isa, model, watch: None, points: 0, b, etas, spare, sums }
    }

    pub fn watched_by(self, watch: &'a Watch) -> Self {
        Worker { watch: Some(watch), ..self }
    }

    /// Fetches or generates the points from `first` on.
    pub fn load(&mut self, source: Source, first: u64, points: usize) {
        self.points = points;
        match source {
            Source::Matrix(matrix) => {
                for (b, column) in
                    self.b.iter_mut().zip(matrix.as_slice().chunks_exact(matrix.nrows()))
                {
                    b.0[..points].copy_from_slice(&column[first as usize..][..points]);
                }
            }
            Source::Grid(grid) => combinations(&grid.axes, first, points, &mut self.b),
        }
    }

    pub fn panels(&self, rows: Range<usize>) -> impl Iterator<Item = Panel<'a>> + use<'a> {
        let (model, points, watch) = (self.model, self.points, self.watch);
        let stride =
            POLL_WORK.div_ceil(PANEL_ROWS * (self.sums.len() + model.l2 + 32)).next_power_of_two();
        let goes_on = move |row: &usize| {
            (row / PANEL_ROWS + 1) & (stride - 1) != 0
                || watch.is_none_or(|watch| watch.poll().is_ok())
        };
        rows.step_by(PANEL_ROWS).take_while(goes_on).map(move |row| Panel::at(model, row, points))
    }

    /// Returns the rows' part of `f`, and leaves it in the sums, after its gradient if there is room.
    pub fn likelihood(&mut self) -> Column {
        let mut parts = parts(0..self.model.active_rows());
        self.sum_rows(parts.next().unwrap_or_default());
        for rows in parts {
            let earlier = self.sums.clone();
            self.sum_rows(rows);
            self.sums.iter_mut().zip(&earlier).for_each(|(sum, earlier)| sum.add(earlier));
        }
        let last = self.sums.len() - 1;
        self.sums[last].add(&Column([self.model.scalars.constant(); _]));
        self.sums[last]
    }

    /// Leaves in the sums what these rows contribute, less their constant.
    pub fn sum_rows(&mut self, rows: Range<usize>) {
        let doubts = self.model.is_quick().then(|| self.out_of_reach());
        let is_quick = doubts.is_some_and(|doubts| doubts.0[..self.points].contains(&0.0));
        self.pass(rows.clone(), is_quick);
        if let Some(doubts) = doubts.filter(|_| is_quick) {
            self.mend(rows, doubts);
        }
    }

    fn pass(&mut self, rows: Range<usize>, is_quick: bool) {
        let (isa, code, points) = (self.isa, &self.model.family.code, self.points);
        self.sums.fill(Column::ZERO);
        for panel in self.panels(rows) {
            let Some((values, sums)) = self.sums.split_last_mut() else { return };
            let etas = &mut self.etas[..panel.rows];
            isa.run(Predict { x: panel.x, offset: panel.offset, b: &self.b, etas, points });
            if is_quick {
                (code.quick)(isa, panel, None, etas, values);
            } else {
                (code.slopes)(isa, panel, etas, values);
            }
            isa.run(Accumulate { x: panel.x, weights: etas, sums, points });
        }
    }

    /// NaN for each point at which some eta may be too large for the quick form, and 0 for the others.
    pub fn out_of_reach(&self) -> Column {
        let (spans, reach) = (&self.model.records.spans, self.model.reach());
        let mut sizes = Column([spans[self.model.l2]; _]);
        self.isa.widely(
            #[inline(always)]
            || {
                for (b, span) in self.b.iter().zip(spans) {
                    sizes.0.iter_mut().zip(&b.0).for_each(|(size, b)| *size += span * b.abs());
                }
                sizes
                    .0
                    .iter_mut()
                    .for_each(|size| *size = if *size <= reach { 0.0 } else { f64::NAN });
            },
        );
        sizes
    }

    /// Replaces the quick form's sums by the careful form's, for the points where those are not finite
    /// or `doubts` is NaN. So no point's result depends on its neighbours.
    pub fn mend(&mut self, rows: Range<usize>, mut doubts: Column) {
        let mut is_sound = true;
        self.isa.widely(
            #[inline(always)]
            || {
                for sum in &self.sums {
                    doubts.0.iter_mut().zip(&sum.0).for_each(|(doubt, sum)| *doubt += 0.0 * sum);
                }
                is_sound =
                    doubts.0[..self.points].iter().fold(true, |all, &doubt| all & (doubt == 0.0));
            },
        );
        if is_sound {
            return;
        }
        self.spare[..self.sums.len()].copy_from_slice(&self.sums);
        self.pass(rows, false);
        for (careful, quick) in self.sums.iter_mut().zip(&self.spare) {
            let lanes = careful.0.iter_mut().zip(quick.0).zip(doubts.0);
            lanes.filter(|(_, doubt)| *doubt == 0.0).for_each(|((sum, quick), _)| *sum = quick);
        }
    }

    /// Adds the prior and the rows' constant to the sums.
    pub fn complete(&mut self) {
        let Worker { isa, model, points, b, spare, sums, .. } = self;
        let (mean, precision) = model.prior.split_at(model.l2);
        sums[model.l2].add(&Column([model.scalars.constant(); _]));
        isa.run(AddPrior { mean, precision, b, distances: spare, sums, points: *points });
    }

    /// Leaves in the sums these rows' part of the Hessian, and with the first row the prior's.
    pub fn hessians(&mut self, rows: Range<usize>) {
        let (isa, l2, points) = (self.isa, self.model.l2, self.points);
        let is_huge = self.model.has_huge_design();
        let precision = self.model.prior[l2..].chunks_exact(l2).enumerate();
        for (sum, entry) in self.sums.iter_mut().zip(precision.flat_map(|(k, row)| &row[..=k])) {
            sum.0.fill(if rows.start == 0 { *entry } else { 0.0 });
        }
        for panel in self.panels(rows) {
            let (x, etas) = (panel.x, &mut self.etas[..panel.rows]);
            isa.run(Predict { x, offset: panel.offset, b: &self.b, etas, points });
            (self.model.family.code.curvatures)(isa, panel, etas);
            if is_huge {
                // The curvature goes in first, since it may be small enough to keep the product finite.
                for k in 0..l2 {
                    for ((weight, curvature), x) in self.spare.iter_mut().zip(&*etas).zip(x[k].0) {
                        weight.0 = curvature.0.map(|curvature| curvature * x);
                    }
                    let sums = &mut self.sums[triangle(k)..triangle(k + 1)];
                    isa.run(Accumulate { x, weights: &self.spare[..panel.rows], sums, points });
                }
                continue;
            }
            // Each entry is a gradient's, with the product of two columns for its own.
            let mut pairs = (0..l2).flat_map(|k| (0..=k).map(move |other| (k, other)));
            for sums in self.sums.chunks_mut(PANEL_ROWS) {
                let products = &mut self.spare[..sums.len()];
                isa.run(Products { x, pairs: &mut pairs, products });
                isa.run(Accumulate { x: products, weights: etas, sums, points });
            }
        }
    }

    /// Stores the sums of these lanes in the columns from `start` on, or adds them to what is there.
    pub fn deliver(
        &self,
        lanes: Range<usize>,
        columns: &mut [&mut [f64]],
        start: usize,
        adds: bool,
    ) {
        for (column, sum) in columns.iter_mut().zip(&self.sums) {
            let (slots, sums) = (&mut column[start..start + lanes.len()], &sum.0[lanes.clone()]);
            if adds {
                slots.iter_mut().zip(sums).for_each(|(slot, sum)| *slot += sum);
            } else {
                slots.copy_from_slice(sums);
            }
        }
    }
}

/// Fills one column for each axis with `count` combinations of their values, from the one numbered `first`.
pub fn combinations(axes: &[Vec<f64>], first: u64, count: usize, columns: &mut [Column]) {
    // Each axis repeats a value for as many points as the axes before it make.
    let mut run = 1;
    for (column, axis) in columns.iter_mut().zip(axes) {
        let (mut left, mut digit) = (run - first % run, (first / run % axis.len() as u64) as usize);
        for slot in &mut column.0[..count] {
            *slot = axis[digit];
            left -= 1;
            if left == 0 {
                (left, digit) = (run, if digit + 1 == axis.len() { 0 } else { digit + 1 });
            }
        }
        run *= axis.len() as u64;
    }
}
