//! Judges whether a search's tangents prove a point to be a mode.

use super::balance::{BlockSlopes, ROUNDING, is_balanced};
use super::state::{NEAR_EDGE, RowState, Search};
use crate::mode::newton::{NEAR, View};
use crate::mode::standard::MOST_NOISE;
use crate::mode::start::value_at;
use nalgebra::DVector;
use std::ops::Range;

/// The slopes must cancel to this share of their sizes.
const BALANCE: f64 = 1e-12;
/// Linear predictors that are a smaller share of their terms keep fewer than five digits.
const LEAST_KEPT: f64 = 1e-10;
/// Beside the rows' own curvatures, a kink counts as this many times stiffer than its rounded-off form.
const KINK_STIFFNESS: f64 = 1e6;

impl Search<'_> {
    /// Whether the tangents' slopes cancel the prior's at this point.
    pub(super) fn is_balanced(&self, point: &DVector<f64>) -> bool {
        is_balanced(self.rows, point, &self.frame.basis, BALANCE, |block| BlockSlopes {
            slopes: self.column(block, |state| state.tangent.slope),
            bulks: self.column(block, |state| state.tangent.bulk),
            curvatures: self.column(block, |state| state.curvature),
        })
    }

    /// Whether each tangent touches at the row's linear predictor, but for rounding.
    pub(super) fn tangents_touch(&self, point: &DVector<f64>) -> bool {
        let records = &self.rows.model.records;
        let least_size = self.least_size(point);
        self.rows.ranks().all(records.blocks().all(|block| {
            let touching = self.column(&block, |state| state.tangent.eta - state.nudge);
            let misses = records.etas(&block, point) - touching;
            let errors = self.eta_errors(&block, point, least_size);
            misses.iter().zip(&errors).all(|(miss, error)| miss.abs() <= *error)
        }))
    }

    /// How far rounding may move the linear predictors of a block.
    pub(super) fn eta_errors(
        &self,
        block: &Range<usize>,
        point: &DVector<f64>,
        least_size: f64,
    ) -> DVector<f64> {
        let sizes = self.rows.model.records.eta_sizes(block, point);
        sizes.map(|size| ROUNDING * (size + least_size) + f64::MIN_POSITIVE)
    }

    /// Rounding in one coefficient spreads to the others, so no row is held to a finer scale than this.
    pub(super) fn least_size(&self, point: &DVector<f64>) -> f64 {
        self.typical_size(point) + f64::EPSILON * self.largest
    }

    /// The mean size of the terms of a linear predictor.
    pub(super) fn typical_size(&self, point: &DVector<f64>) -> f64 {
        let records = &self.rows.model.records;
        let sum: f64 = records.blocks().map(|block| records.eta_sizes(&block, point).sum()).sum();
        self.rows.ranks().sum(sum) / self.rows.model.all_records().max(1) as f64
    }

    /// Whether the stationary point at which the search ended is a minimum, and no higher than its start.
    pub(super) fn is_minimum(&self, start: &DVector<f64>) -> bool {
        let point = &self.frame.centre;
        let value = value_at(self.rows, point);
        let scale = 1.0 + value.abs();
        let bulk = self.sum(|state| state.tangent.bulk);
        let noise = NEAR * scale
            + NEAR_EDGE * ROUNDING * bulk * (self.least_size(point) + self.least_size(start));
        // The slopes do not show a jump in the likelihood, and they balance at a saddle too.
        value <= value_at(self.rows, start) + noise
            && !self.has_drifted(point, MOST_NOISE * scale)
            && (self.rows.model.is_log_concave() || self.curves_upwards())
    }

    /// Whether the terms of the linear predictors cancel so far that `f` has a larger error than this. With
    /// huge coefficients on collinear columns, any tangent would touch within rounding, and so prove nothing.
    fn has_drifted(&self, point: &DVector<f64>, allowed: f64) -> bool {
        let records = &self.rows.model.records;
        let mut kept = 0.0;
        let mut whole = 0.0;
        for block in records.blocks() {
            let bulks = self.column(&block, |state| state.tangent.bulk);
            kept +=
                bulks.dot(&(records.product(&block, point).abs() + records.offsets(&block).abs()));
            whole += bulks.dot(&records.eta_sizes(&block, point));
        }
        let [kept, whole] = [kept, whole].map(|own| self.rows.ranks().sum(own));
        kept < LEAST_KEPT * whole && f64::EPSILON * whole > allowed
    }

    /// Whether `f` curves upwards along every direction that keeps the rows on their kinks.
    fn curves_upwards(&self) -> bool {
        let curvature = |state: &RowState| {
            let most = KINK_STIFFNESS * state.weight / self.softness;
            state.curvature + state.tangent.sharpness.min(most)
        };
        let view = View::new(self.rows, &self.frame);
        let origin = DVector::zeros(self.frame.centre.len());
        self.local(&view, &origin, curvature).is_some_and(|local| local.factor().is_some())
    }
}
