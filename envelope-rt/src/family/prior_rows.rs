//! The likelihood of the rows that stand for priors of single coefficients.
//!
//! Such a row's eta is its coefficient less the prior's location. `templates/tera/prior_rows.cl.tera` has the
//! same formulas for a device.

use super::code::Code;
use super::constants::RowSummary;
use super::joint::{JointCode, JointLikelihood, Memo, Place};
use super::likelihood::{Likelihood, Row};
use crate::simd::Lanes;

/// The numbers in a [`PriorRow`].
pub const PRIOR_ROW_WIDTH: usize = 6;
pub static PRIOR_ROW_CODE: Code = Code::of::<PriorRow>();
pub const JOINT_PRIOR_ROW_CODE: JointCode = JointCode::of::<PriorRow>();

/// The term `rate |eta| + power ln(1 + narrowness eta^2) - offset eta^2 / 2`, from `lower` to `upper`.
#[derive(Clone, Copy, Debug)]
pub struct PriorRow {
    pub rate: f64,
    pub power: f64,
    pub narrowness: f64,
    /// The precision that the normal prior has for this coefficient, if the row is to cancel it.
    pub offset: f64,
    pub lower: f64,
    pub upper: f64,
}

impl PriorRow {
    /// A row that adds nothing.
    pub const NULL: PriorRow = PriorRow {
        rate: 0.0,
        power: 0.0,
        narrowness: 0.0,
        offset: 0.0,
        lower: f64::NEG_INFINITY,
        upper: f64::INFINITY,
    };

    /// Its hoisted values.
    pub fn numbers(self) -> [f64; PRIOR_ROW_WIDTH] {
        [self.rate, self.power, self.narrowness, self.offset, self.lower, self.upper]
    }
}

impl Likelihood for PriorRow {
    // There are few such rows, so the narrowest vectors are enough.
    const IS_DEBUG_BUILD: bool = true;
    const OPERATIONS: usize = 0;
    const ROW_WIDTH: usize = PRIOR_ROW_WIDTH;
    const SHARED_WIDTH: usize = 0;

    fn share(_: &[f64], _: &mut [f64]) {}

    fn hoist(_: &[f64], _: &[f64], _: &mut [f64], _: &mut RowSummary) {}

    #[inline(always)]
    fn slope<V: Lanes>(eta: V, row: impl Row<V>, _: &[f64], value: V) -> (V, V) {
        let [rate, power, narrowness, offset] = [row.get(0), row.get(1), row.get(2), row.get(3)];
        let zero = V::splat(0.0);
        let square = narrowness * eta * eta;
        let has_power = V::bits(zero.less(power)) != 0;
        let logarithm = if has_power { V::each([square], |[square]| square.ln_1p()) } else { zero };
        let own = rate * eta.abs() + power * logarithm - V::splat(0.5) * offset * eta * eta;
        let sign = V::indicator(zero.less(eta)) - V::indicator(eta.less(zero));
        let slope = rate * sign + (power + power) * narrowness * eta / (V::splat(1.0) + square)
            - offset * eta;
        let is_inside = row.get(4).less_or_equal(eta) & eta.less_or_equal(row.get(5));
        (
            V::select(is_inside, value + own, V::splat(f64::INFINITY)),
            V::select(is_inside, slope, zero),
        )
    }

    #[inline(always)]
    fn curvature<V: Lanes>(eta: V, row: impl Row<V>, _: &[f64]) -> V {
        let [power, narrowness, offset] = [row.get(1), row.get(2), row.get(3)];
        let share = V::splat(1.0) / (V::splat(1.0) + narrowness * eta * eta);
        (power + power) * narrowness * share * (share + share - V::splat(1.0)) - offset
    }
}

/// In a joint model, such a row uses the first predictor alone.
impl JointLikelihood for PriorRow {
    const IS_DEBUG_BUILD: bool = false;
    const OPERATIONS: usize = 0;
    const ROW_WIDTH: usize = PRIOR_ROW_WIDTH;
    const SHARED_WIDTH: usize = 0;
    const PREDICTORS: usize = 1;

    #[inline(always)]
    fn slopes<V: Lanes>(mut place: Place, row: impl Row<V>, shared: &[f64], _: &mut Memo<V>) -> V {
        let [eta] = place.load();
        let (value, slope) = Self::slope(eta, row, shared, V::splat(0.0));
        place.store([slope]);
        value
    }

    #[inline(always)]
    fn curvatures<V: Lanes>(mut place: Place, row: impl Row<V>, shared: &[f64]) {
        let [eta] = place.load();
        place.store([Self::curvature(eta, row, shared)]);
    }
}
