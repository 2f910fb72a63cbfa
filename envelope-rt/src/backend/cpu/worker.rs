//! One thread's work on one tile of points, in scratch space that does not grow with the rows.

use super::joint::JointTile;
use super::sharing::parts;
use super::tile::{Accumulate, AddPrior, ColumnProducts, Predict};
use crate::Model;
use crate::backend::results::triangle;
use crate::backend::{Monitor, Source};
use crate::family::Panel;
use crate::simd::{Column, Isa, PANEL_ROWS};

use std::ops::Range;

/// The monitor is polled after about this many multiply-adds for each point.
const POLL_WORK: usize = 1 << 16;

pub struct Worker<'a> {
    pub isa: Isa,
    pub model: &'a Model,
    /// If this is cancelled, the sums are left unfinished.
    monitor: Option<&'a Monitor>,
    pub points: usize,
    pub b: Vec<Column>,
    pub etas: Vec<Column>,
    spare: Vec<Column>,
    joint: Option<JointTile<'a>>,
    /// The gradient and then the value, or the Hessian's lower triangle row by row.
    pub sums: Vec<Column>,
}

impl<'a> Worker<'a> {
    pub fn new(isa: Isa, model: &'a Model, sums: usize) -> Self {
        let [b, etas, spare, sums] =
            [model.coefficients, PANEL_ROWS, PANEL_ROWS.max(model.coefficients + 1), sums]
                .map(|length| vec![Column::ZERO; length]);
        let joint = model.joint.as_ref().map(|joint| JointTile::new(isa, model, joint));
        Worker { isa, model, monitor: None, points: 0, b, etas, spare, joint, sums }
    }

    pub fn monitored_by(self, monitor: &'a Monitor) -> Self {
        Worker { monitor: Some(monitor), ..self }
    }

    /// Fetches or generates the points from `first` on.
    pub fn load(&mut self, source: Source, first: u64, points: usize) {
        self.points = points;
        match source {
            Source::Matrix(matrix) => {
                for (b, column) in self.b.iter_mut().zip(matrix.columns(first, points)) {
                    b.0[..points].copy_from_slice(column);
                }
            }
            Source::Grid(grid) => combinations(&grid.axes, first, points, &mut self.b),
        }
    }

    pub fn panels(&self, rows: Range<usize>) -> impl Iterator<Item = Panel<'a>> + use<'a> {
        let model = self.model;
        let points = self.points;
        let monitor = self.monitor;
        let stride = POLL_WORK
            .div_ceil(
                PANEL_ROWS
                    * (self.sums.len() + model.coefficients + 32)
                    * model.row_cost() as usize,
            )
            .next_power_of_two();
        let goes_on = move |row: &usize| {
            (row / PANEL_ROWS + 1) & (stride - 1) != 0
                || monitor.is_none_or(|monitor| monitor.poll().is_ok())
        };
        rows.step_by(PANEL_ROWS).take_while(goes_on).map(move |row| model.panel(row, points))
    }

    /// Returns the rows' part of `f`. It is also left in the last of the sums, after its gradient if the
    /// worker has sums for one.
    pub fn likelihood(&mut self) -> Column {
        let mut parts = parts(0..self.model.active_rows());
        self.sum_rows(parts.next().unwrap_or_default());
        for rows in parts {
            let earlier = self.sums.clone();
            self.sum_rows(rows);
            self.sums.iter_mut().zip(&earlier).for_each(|(sum, earlier)| sum.add(earlier));
        }
        let last = self.sums.len() - 1;
        self.sums[last].add(&Column([self.model.constants.constant(); _]));
        self.sums[last]
    }

    /// Leaves in the sums what these rows contribute, less their constant.
    pub fn sum_rows(&mut self, rows: Range<usize>) {
        let flags = self.model.is_quick().then(|| self.out_of_reach());
        let is_quick = flags.is_some_and(|flags| flags.0[..self.points].contains(&0.0));
        self.pass(rows.clone(), is_quick);
        if let Some(flags) = flags.filter(|_| is_quick) {
            self.redo_carefully(rows, flags);
        }
    }

    fn pass(&mut self, rows: Range<usize>, is_quick: bool) {
        let isa = self.isa;
        let points = self.points;
        self.sums.fill(Column::ZERO);
        for (panel, row) in self.panels(rows.clone()).zip(rows.step_by(PANEL_ROWS)) {
            let code = self.model.code(row);
            let Some((values, sums)) = self.sums.split_last_mut() else { return };
            if let Some(joint) = &mut self.joint {
                joint.add_panel(row, panel, &self.b, sums, values);
                continue;
            }
            let etas = &mut self.etas[..panel.rows];
            isa.run(Predict { x: panel.x, offset: panel.offset, b: &self.b, etas, points });
            if is_quick && code.has_quick {
                (code.quick)(isa, panel, None, etas, values);
            } else {
                (code.slopes)(isa, panel, etas, values);
            }
            isa.run(Accumulate { x: panel.x, weights: etas, sums, points });
        }
    }

    /// Returns NaN for each point at which some eta may be too large for the quick form, and 0 for the
    /// others.
    pub fn out_of_reach(&self) -> Column {
        let spans = &self.model.records.spans;
        let reach = self.model.reach();
        let mut sizes = Column([spans[self.model.coefficients]; _]);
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

    /// Replaces the quick form's sums by the careful form's, at each point where a sum is not finite or
    /// `flags` is NaN. The other points keep their sums, so no result depends on the neighbouring points.
    pub fn redo_carefully(&mut self, rows: Range<usize>, mut flags: Column) {
        let mut are_all_usable = true;
        self.isa.widely(
            #[inline(always)]
            || {
                for sum in &self.sums {
                    flags.0.iter_mut().zip(&sum.0).for_each(|(flag, sum)| *flag += 0.0 * sum);
                }
                are_all_usable =
                    flags.0[..self.points].iter().fold(true, |all, &flag| all & (flag == 0.0));
            },
        );
        if are_all_usable {
            return;
        }
        self.spare[..self.sums.len()].copy_from_slice(&self.sums);
        self.pass(rows, false);
        for (careful, quick) in self.sums.iter_mut().zip(&self.spare) {
            let lanes = careful.0.iter_mut().zip(quick.0).zip(flags.0);
            lanes.filter(|(_, flag)| *flag == 0.0).for_each(|((sum, quick), _)| *sum = quick);
        }
    }

    /// Adds the prior and the rows' constant to the sums.
    pub fn complete(&mut self) {
        let Worker { isa, model, points, b, spare, sums, .. } = self;
        let (mean, precision) = model.prior.split_at(model.coefficients);
        sums[model.coefficients].add(&Column([model.constants.constant(); _]));
        isa.run(AddPrior { mean, precision, b, distances: spare, sums, points: *points });
    }

    /// Leaves these rows' part of the Hessian in the sums. The range that starts at row 0 also includes the
    /// prior's part.
    pub fn hessians(&mut self, rows: Range<usize>) {
        let isa = self.isa;
        let coefficients = self.model.coefficients;
        let points = self.points;
        let is_huge = self.model.has_huge_design();
        let precision = self.model.prior[coefficients..].chunks_exact(coefficients).enumerate();
        for (sum, entry) in self.sums.iter_mut().zip(precision.flat_map(|(k, row)| &row[..=k])) {
            sum.0.fill(if rows.start == 0 { *entry } else { 0.0 });
        }
        for (panel, row) in self.panels(rows.clone()).zip(rows.step_by(PANEL_ROWS)) {
            if let Some(joint) = &mut self.joint {
                joint.add_hessian(row, panel, &self.b, &mut self.sums);
                continue;
            }
            let x = panel.x;
            let etas = &mut self.etas[..panel.rows];
            isa.run(Predict { x, offset: panel.offset, b: &self.b, etas, points });
            (self.model.code(row).curvatures)(isa, panel, etas);
            if is_huge {
                // The curvature goes in first, since it may be small enough to keep the product finite.
                for k in 0..coefficients {
                    for ((weight, curvature), x) in self.spare.iter_mut().zip(&*etas).zip(x[k].0) {
                        weight.0 = curvature.0.map(|curvature| curvature * x);
                    }
                    let sums = &mut self.sums[triangle(k)..triangle(k + 1)];
                    isa.run(Accumulate { x, weights: &self.spare[..panel.rows], sums, points });
                }
                continue;
            }
            // Each entry is summed like an entry of the gradient, with the product of two columns in place
            // of one column.
            let mut pairs = (0..coefficients).flat_map(|k| (0..=k).map(move |other| (k, other)));
            for sums in self.sums.chunks_mut(PANEL_ROWS) {
                let products = &mut self.spare[..sums.len()];
                isa.run(ColumnProducts { x, pairs: &mut pairs, products });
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
            let slots = &mut column[start..start + lanes.len()];
            let sums = &sum.0[lanes.clone()];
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
        let mut left = run - first % run;
        let mut digit = (first / run % axis.len() as u64) as usize;
        for slot in &mut column.0[..count] {
            *slot = axis[digit];
            left -= 1;
            if left == 0 {
                left = run;
                digit = if digit + 1 == axis.len() { 0 } else { digit + 1 };
            }
        }
        run *= axis.len() as u64;
    }
}
