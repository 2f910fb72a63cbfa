//! The likelihood of a joint model's rows, as a function of their stacks of predictors.
//!
//! A categorical row's stack starts with each rival level's predictor less its own. The likelihood sees only
//! `eta = -ln Σ exp(rival)`, which is the log odds of the row's level, and the chain rule does the rest here.
//! `templates/tera/joint.cl.tera` does the same on a device.

use super::build::Model;
use super::by_row::ByRow;
use super::joint::Joint;
use crate::family::{JOINT_PRIOR_ROW_CODE, JointCode, JointPanel, pair};
use crate::simd::math::{exponential, logarithm};
use crate::simd::{Column, Isa, Lanes, PANEL_ROWS, Task, vectors};
use nalgebra::DVector;
use std::ops::Range;

/// Scratch space for one panel at a time.
pub struct Stack<'a> {
    isa: Isa,
    model: &'a Model,
    joint: &'a Joint,
    /// The columns of each predictor in turn. The caller fills them, and finds the slopes there afterwards.
    pub etas: Vec<Column>,
    /// The columns of each second derivative in turn, in the order of [`pair`].
    pub curvatures: Vec<Column>,
    /// Each rival's share of the sum of exponentials.
    shares: Vec<Column>,
}

impl<'a> Stack<'a> {
    /// `columns` is the most that a panel will have for each predictor.
    pub fn new(isa: Isa, model: &'a Model, joint: &'a Joint, columns: usize) -> Self {
        let [etas, shares] =
            [joint.predictors(), joint.rivals()].map(|count| vec![Column::ZERO; count * columns]);
        Stack { isa, model, joint, etas, curvatures: Vec::new(), shares }
    }

    /// The code and the number of rivals of the panel that holds this row.
    fn kind(&self, row: usize) -> (JointCode, usize) {
        if row < self.model.prior_rows() {
            (JOINT_PRIOR_ROW_CODE, 0)
        } else {
            (self.joint.form.code, self.joint.rivals())
        }
    }

    /// Puts eta in place of the last rival, and returns where the likelihood's own predictors start.
    fn reduce(&mut self, panel: JointPanel, rivals: usize) -> usize {
        if rivals > 0 {
            let length = rivals * panel.columns;
            self.isa.run(Softmax {
                panel,
                etas: &mut self.etas[..length],
                shares: &mut self.shares[..length],
            });
        }
        rivals.saturating_sub(1) * panel.columns
    }

    /// Replaces the predictors by the slopes, and adds the values to `values`. `row` is any of the panel's.
    pub fn slopes(&mut self, row: usize, panel: JointPanel, values: &mut Column) {
        let (code, rivals) = self.kind(row);
        let start = self.reduce(panel, rivals);
        (code.slopes)(self.isa, panel, &mut self.etas[start..], values);
        self.etas[start + code.predictors * panel.columns..self.joint.predictors() * panel.columns]
            .fill(Column::ZERO);
        self.isa.widely(
            #[inline(always)]
            || {
                for (index, share) in self.shares[..rivals * panel.columns].iter().enumerate() {
                    let slope = self.etas[start + index % panel.columns];
                    self.etas[index].0 = std::array::from_fn(|lane| -slope.0[lane] * share.0[lane]);
                }
            },
        );
    }

    /// Fills the curvatures, and spoils the predictors.
    pub fn curve(&mut self, row: usize, panel: JointPanel) {
        let (code, rivals) = self.kind(row);
        let columns = panel.columns;
        let size = self.joint.predictors();
        let start = self.reduce(panel, rivals);
        let mut own = self.etas[start..][..code.predictors * columns].to_vec();
        own.resize(code.predictors * (code.predictors + 1) / 2 * columns, Column::ZERO);
        (code.curvatures)(self.isa, panel, &mut own, &mut Column::default());
        if rivals == 0 && code.predictors == size {
            self.curvatures = own;
            return;
        }
        self.curvatures.clear();
        self.curvatures.resize(size * (size + 1) / 2 * columns, Column::ZERO);
        if rivals == 0 {
            return self.curvatures[..columns].copy_from_slice(&own);
        }
        (code.slopes)(self.isa, panel, &mut self.etas[start..], &mut Column::default());
        let source = |j: usize| (j + 1).saturating_sub(rivals);
        for (j, other) in (0..size).flat_map(|j| (0..=j).map(move |other| (j, other))) {
            for column in 0..columns {
                let rate = |j: usize, lane: usize| {
                    if j < rivals { -self.shares[j * columns + column].0[lane] } else { 1.0 }
                };
                let curvature =
                    &own[pair(code.predictors, source(j), source(other)) * columns + column];
                let slope = &self.etas[start + column];
                let entry = |lane| {
                    let bend = if j < rivals {
                        slope.0[lane] * (rate(other, lane) + f64::from(j == other))
                    } else {
                        0.0
                    };
                    rate(j, lane) * (rate(other, lane) * curvature.0[lane] + bend)
                };
                self.curvatures[pair(size, j, other) * columns + column].0 =
                    std::array::from_fn(entry);
            }
        }
    }
}

struct Softmax<'a> {
    panel: JointPanel<'a>,
    etas: &'a mut [Column],
    shares: &'a mut [Column],
}

impl Task for Softmax<'_> {
    #[inline(always)]
    fn run<R: Lanes>(self) {
        let Softmax { panel, etas, shares } = self;
        let last = etas.len() - panel.columns;
        for column in 0..panel.columns {
            let rivals = (column..etas.len()).step_by(panel.columns);
            for part in 0..vectors::<R>(panel.lanes) {
                let mut top = etas[column].get::<R>(part);
                for rival in rivals.clone() {
                    top = R::select(top.less(etas[rival].get(part)), etas[rival].get(part), top);
                }
                let mut sum = R::splat(0.0);
                for rival in rivals.clone() {
                    let power = exponential(etas[rival].get::<R>(part) - top);
                    shares[rival].set(part, power);
                    sum = sum + power;
                }
                let scale = R::splat(1.0) / sum;
                for rival in rivals.clone() {
                    let share = shares[rival].get::<R>(part) * scale;
                    shares[rival].set(part, share);
                }
                etas[last + column].set(part, -top - logarithm(sum));
            }
        }
    }
}

/// The values of a block's rows, less their constants, and their derivatives. The slopes are laid out as the
/// predictors are, and the curvatures likewise in the order of [`pair`].
pub struct JointRows {
    pub values: DVector<f64>,
    pub slopes: DVector<f64>,
    pub curvatures: DVector<f64>,
}

impl ByRow {
    /// Evaluates a block of a joint model at these predictors. Without `is_second`, it gives no curvatures.
    pub fn joint(
        self,
        model: &Model,
        joint: &Joint,
        block: &Range<usize>,
        etas: &DVector<f64>,
        is_second: bool,
    ) -> JointRows {
        let size = joint.predictors();
        let counts = [1, size, if is_second { size * (size + 1) / 2 } else { 0 }];
        let [mut values, mut slopes, mut curvatures] =
            counts.map(|count| DVector::zeros(count * block.len()));
        let mut stack = Stack::new(self.0, model, joint, 1);
        for first in block.clone().step_by(PANEL_ROWS) {
            let panel = JointPanel::across_rows(model.panel(first, 1));
            let own = first - block.start..first - block.start + panel.lanes;
            let load = |stack: &mut Stack| {
                for (column, all) in stack.etas.iter_mut().zip(etas.as_slice().chunks(block.len()))
                {
                    column.0[..own.len()].copy_from_slice(&all[own.clone()]);
                }
            };
            let store = |columns: &[Column], target: &mut DVector<f64>| {
                for (column, all) in
                    columns.iter().zip(target.as_mut_slice().chunks_mut(block.len()))
                {
                    all[own.clone()].copy_from_slice(&column.0[..own.len()]);
                }
            };
            let mut sums = Column::ZERO;
            load(&mut stack);
            stack.slopes(first, panel, &mut sums);
            store(&[sums], &mut values);
            store(&stack.etas, &mut slopes);
            if is_second {
                load(&mut stack);
                stack.curve(first, panel);
                store(&stack.curvatures, &mut curvatures);
            }
        }
        JointRows { values, slopes, curvatures }
    }
}
