//! One round of the search: Newton's method on the rows with their kinks rounded off.

use super::balance::ROUNDING;
use super::line_search;
use super::proximal::Line;
use super::state::{RowState, Search};
use crate::mode::newton::{Local, View};
use crate::mode::rows::Rows;
use crate::mode::terms::{RowTerms, Terms};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use std::ops::Range;

/// The most Newton steps in a round. Each coefficient adds a few, since each may need a kink of its own.
const STEPS: usize = 40;
const STEPS_PER_COEFFICIENT: usize = 6;
/// This share of each column's curvature is added to the Hessian, so that rounding in collinear columns is
/// not mistaken for a direction of descent.
const RIDGE: f64 = 1e-20;
/// A thread takes at least this many rows.
const LEAST_SHARE: usize = 1024;

/// How a round's Newton steps went.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Quick,
    Slow,
    Unfinished,
}

impl Search<'_> {
    /// Takes the slopes as multipliers, and scales the frame as if every row were on a kink.
    pub(super) fn begin_round(&mut self) -> Option<()> {
        let records = &self.rows.model.records;
        for block in records.blocks() {
            let etas = records.etas(&block, &self.frame.centre);
            for (state, &base) in self.states[block].iter_mut().zip(&etas) {
                *state = RowState {
                    base: base + state.nudge,
                    shift: 0.0,
                    stride: 0.0,
                    multiplier: state.tangent.slope,
                    ..*state
                };
            }
        }
        self.find_tangents(0.0)?;
        let origin = DVector::zeros(self.frame.centre.len());
        // One Cholesky factor resolves only about six digits of a collinear design, so the whitening is
        // repeated.
        for _ in 0..3 {
            self.set_ridge();
            let view = View::new(self.rows, &self.frame);
            let local = self.local(&view, &origin, |state| state.weight / self.softness)?;
            let factor = local.factor()?;
            self.frame.whiten(&factor);
            let shares = factor
                .l_dirty()
                .diagonal()
                .map(|root| root * root)
                .component_div(&local.hessian.diagonal());
            if shares.min() > 1e-6 {
                break;
            }
        }
        self.set_ridge();
        Some(())
    }

    fn set_ridge(&mut self) {
        let weight = self.sum(|state| state.weight);
        let mut root = &self.frame.basis * ((RIDGE * weight).sqrt() / self.softness.sqrt());
        root.row_iter_mut().zip(&self.rows.spans).for_each(|(mut row, span)| row *= *span);
        self.ridge = root.transpose() * root;
    }

    /// Minimises the rounded-off objective, or stops once the decrement is `enough` of the round's change.
    pub(super) fn descend(&mut self, enough: f64) -> Option<Ending> {
        let view = View::new(self.rows, &self.frame);
        let mut z = DVector::zeros(self.frame.centre.len());
        let most_steps = STEPS + STEPS_PER_COEFFICIENT * z.len();
        // With too few rows on kinks the Hessian is singular, so steps are damped as by Levenberg.
        let mut damping = 1e-6;
        let mut was_whole = false;
        let mut steps = 0;
        while steps < most_steps {
            self.find_curvatures();
            if self.is_balanced(&(&self.frame.centre + &self.frame.basis * &z)) {
                break;
            }
            let mut local = self.local(&view, &z, |state| self.stiffness(state))?;
            local.hessian += DMatrix::identity(z.len(), z.len()) * damping;
            let direction = -local.factor()?.solve(&local.gradient);
            if was_whole && -local.gradient.dot(&direction) < enough * self.change() {
                break;
            }
            let length = self.step(&view, &z, &direction)?;
            z += direction * length;
            steps += 1;
            if self.has_stalled(length) {
                break;
            }
            was_whole = (0.5..2.0).contains(&length);
            damping = (damping * if was_whole { 0.01 } else { length.recip().min(100.0) }).min(1.0);
        }
        self.frame.centre += &self.frame.basis * z;
        self.find_curvatures();
        Some(match steps {
            0..=2 => Ending::Quick,
            _ if steps < most_steps => Ending::Slow,
            _ => Ending::Unfinished,
        })
    }

    /// Moves the rows to about the minimum along a direction, and gives the multiple of it that they moved.
    fn step(&mut self, view: &View, z: &DVector<f64>, direction: &DVector<f64>) -> Option<f64> {
        let records = &self.rows.model.records;
        let whole = &self.frame.basis * direction;
        for block in records.blocks() {
            let strides = records.product(&block, &whole);
            self.states[block]
                .iter_mut()
                .zip(&strides)
                .for_each(|(state, stride)| state.stride = *stride);
        }
        let prior_slope = direction.dot(&(&view.prior_slopes + &view.prior_precision * z));
        let prior_curvature = direction.dot(&(&view.prior_precision * direction));
        let slope = |search: &Self, length: f64| {
            search.sum(|state| state.tangent.slope * state.stride)
                + prior_slope
                + length * prior_curvature
        };
        let first = slope(self, 0.0);
        if first >= 0.0 {
            return Some(0.0);
        }
        let length = line_search::step_length(first, |length| {
            self.find_tangents(length).map(|()| slope(self, length))
        })?;
        self.states.iter_mut().for_each(|state| state.shift += length * state.stride);
        Some(length)
    }

    /// Whether a step of this length was lost in the rounding of the shifts.
    fn has_stalled(&self, length: f64) -> bool {
        let largest = |of: fn(&RowState) -> f64| {
            self.rows
                .ranks()
                .most(self.states.iter().fold(0.0, |most: f64, state| most.max(of(state).abs())))
        };
        length == 0.0
            || length * largest(|state| state.stride) < ROUNDING * largest(|state| state.shift)
    }

    /// Finds each row's tangent after this multiple of its stride.
    fn find_tangents(&mut self, length: f64) -> Option<()> {
        let Search { rows, softness, .. } = *self;
        rows.count(1);
        let found = self.states.par_iter_mut().with_min_len(LEAST_SHARE).enumerate().try_for_each(
            |(row, state)| {
                if row.is_multiple_of(LEAST_SHARE) {
                    rows.monitor.poll().ok()?;
                }
                let RowState { weight, base, shift, stride, multiplier, .. } = *state;
                let line = Line {
                    base,
                    shift: shift + length * stride,
                    multiplier,
                    softness: softness / weight,
                };
                state.tangent = line.meet(rows, row, &state.tangent)?;
                Some(())
            },
        );
        rows.ranks().all(found.is_some()).then_some(())
    }

    fn find_curvatures(&mut self) {
        let Rows { by_row, model, .. } = self.rows;
        for block in model.records.blocks() {
            let etas = self.column(&block, |state| state.tangent.eta);
            let mut curvatures = vec![0.0; block.len()];
            by_row.curvatures(model, block.start, etas.as_slice(), &mut curvatures);
            for (state, curvature) in self.states[block].iter_mut().zip(curvatures) {
                state.curvature = if curvature.is_finite() { curvature } else { 0.0 };
            }
        }
    }

    /// The curvature of a row once it is rounded off.
    fn stiffness(&self, state: &RowState) -> f64 {
        let sharpness = state.tangent.sharpness.max(state.curvature);
        if sharpness > 0.0 { 1.0 / (self.softness / state.weight + 1.0 / sharpness) } else { 0.0 }
    }

    /// How far the slopes have moved in this round, in the units of Newton's decrement.
    fn change(&self) -> f64 {
        self.softness
            * self.sum(|state| (state.tangent.slope - state.multiplier).powi(2) / state.weight)
    }

    /// A sum over the rows of all ranks.
    #[track_caller]
    pub(super) fn sum(&self, of: impl Fn(&RowState) -> f64) -> f64 {
        self.rows.ranks().sum(self.states.iter().map(of).sum())
    }

    pub(super) fn column(
        &self,
        block: &Range<usize>,
        of: impl Fn(&RowState) -> f64,
    ) -> DVector<f64> {
        DVector::from_iterator(block.len(), self.states[block.clone()].iter().map(of))
    }

    /// The gradient from the tangents, and the Hessian from these curvatures.
    pub(super) fn local(
        &self,
        view: &View,
        z: &DVector<f64>,
        curvature: impl Fn(&RowState) -> f64 + Sync,
    ) -> Option<Local> {
        let mut local = view.local(&TangentTerms { search: self, curvature }, z)?;
        local.hessian += &self.ridge;
        Some(local)
    }
}

struct TangentTerms<'a, F> {
    search: &'a Search<'a>,
    curvature: F,
}

impl<F: Fn(&RowState) -> f64 + Sync> Terms for TangentTerms<'_, F> {
    fn derivatives(&self, block: &Range<usize>, _: &DVector<f64>) -> RowTerms {
        let slopes = self.search.column(block, |state| state.tangent.slope);
        RowTerms {
            value: 0.0,
            floor: 0.0,
            slopes,
            curvatures: self.search.column(block, &self.curvature),
        }
    }
}
