//! The logarithm of a difference of two values on the log scale, such as an interval's probability.

use super::terms::Term;
use super::{Graph, Id, Node};
use crate::op::Op;
use std::f64::consts::LN_2;

/// The logarithm of a difference's share of its terms, below which it counts as passing through 0.
/// Nearer to that pole, a curvature computed from the logarithm would keep fewer than eight digits.
const LEAST_CLEAR_SHARE: f64 = -18.0;

/// The complement of a choice may itself be a new difference, and so on without end. A difference inside this many
/// others is computed as written.
const MOST_NESTED: usize = 3;

/// `factor * (plus - minus)`.
#[derive(Clone, Copy)]
pub(super) struct Difference {
    factor: Id,
    plus: Id,
    minus: Id,
}

impl Graph<'_> {
    /// The two terms as a difference, with the condition that its three parts are not negative. The
    /// difference itself may be negative: its logarithm is then NaN, as it is when written plainly.
    pub(super) fn difference(&mut self, plus: Term, minus: Term) -> Option<(Id, Difference)> {
        if self.open_differences >= MOST_NESTED {
            return None;
        }
        let excess = self.cancelled_sum(plus.coefficient, minus.coefficient);
        let difference = if self.looks_negative(plus.coefficient) {
            return None;
        } else if self.is(excess, 0.0) {
            Difference { factor: plus.coefficient, plus: plus.atom, minus: minus.atom }
        } else if self.looks_negative(minus.coefficient) {
            let weight = self.neg(minus.coefficient);
            Difference {
                factor: self.number(1.0),
                plus: self.mul(plus.coefficient, plus.atom),
                minus: self.mul(weight, minus.atom),
            }
        } else {
            return None;
        };
        let signs =
            self.all_on_log_scale(&[difference.factor, difference.plus, difference.minus])?;
        // A factor of 0 would make a negative difference defined again, and a first term of 0 has no
        // logarithm to subtract from.
        let is_present = self.above_zero(plus.coefficient);
        let condition = self.and(signs, is_present);
        (!self.is(condition, 0.0)).then_some((condition, difference))
    }

    pub(super) fn ln_of_difference(&mut self, difference: Difference) -> Id {
        let Difference { factor, plus, minus } = difference;
        let ln_factor = self.ln(factor);
        let ln = self.ln_of_excess(plus, minus);
        self.add(ln_factor, ln)
    }

    fn ln_of_excess(&mut self, plus: Id, minus: Id) -> Id {
        // Both terms may hold the same check of a parameter, which hides the function that they call.
        if let Some([condition, undefined, first]) = self.as_op(plus, Op::Select)
            && let Some([other, also_undefined, second]) = self.as_op(minus, Op::Select)
            && (condition, undefined) == (other, also_undefined)
            && self.constant(undefined).is_some_and(f64::is_nan)
        {
            let ln = self.ln_of_excess(first, second);
            return self.select(condition, undefined, ln);
        }
        self.open_differences += 1;
        let complements = self.complement(minus).zip(self.complement(plus));
        let ln = self
            .ln_between(plus, minus)
            .or_else(|| complements.and_then(|(plus, minus)| self.ln_between(plus, minus)))
            .unwrap_or_else(|| self.ln_in_smaller_tail(plus, minus, complements));
        self.open_differences -= 1;
        ln
    }

    /// The condition that the difference is positive, and not about to pass through 0.
    pub(super) fn is_clear_of_zero(&mut self, difference: Difference) -> Id {
        let ln = self.ln_of_excess(difference.plus, difference.minus);
        let least = self.number(-LEAST_CLEAR_SHARE);
        let raised = self.add(least, ln);
        // In the upper tail, the terms that are really subtracted are the complements.
        let upper = self.complement(difference.minus).filter(|&x| self.log_scale_if(x).is_some());
        upper.into_iter().chain([difference.plus]).fold(self.flag(false), |any, term| {
            let size = self.ln(term);
            let is_clear = self.raw(Op::Less, &[size, raised]);
            self.or(any, is_clear)
        })
    }

    /// A closed form, if both are calls to one function that has a `NAME_between`.
    fn ln_between(&mut self, plus: Id, minus: Id) -> Option<Id> {
        let Node::Call(shard, arguments) = self.node(plus).clone() else { return None };
        let low = self.argument_of(minus, &shard)?;
        let between = format!("{shard}_between");
        self.library.get(&between)?;
        let gap = self.gap(arguments[0], low);
        Some(self.built_in(&between, &[arguments[0], low, gap]))
    }

    /// `p - q` is also `(1 - q) - (1 - p)`. The second form keeps its digits where both are near 1, and
    /// needs complements that are not negative.
    fn ln_in_smaller_tail(&mut self, plus: Id, minus: Id, complements: Option<(Id, Id)>) -> Id {
        let lower = [self.ln(plus), self.ln(minus)];
        let upper = complements.and_then(|(plus, minus)| {
            let condition = self.all_on_log_scale(&[plus, minus])?;
            Some((condition, [self.ln(plus), self.ln(minus)]))
        });
        let Some((condition, upper)) = upper else {
            let gap = self.gap(lower[0], lower[1]);
            return self.built_in("exp_between", &[lower[0], lower[1], gap]);
        };
        let ln_half = self.number(-LN_2);
        let is_high = self.raw(Op::Less, &[ln_half, lower[1]]);
        let is_upper = self.and(condition, is_high);
        if self.is_in_parameter() {
            // That derivative may take the other arm than the value does, so the arms must be equal.
            let [upper, lower] = [upper, lower].map(|logs| self.built_in("log_difference", &logs));
            return self.select(is_upper, upper, lower);
        }
        let logs = [0, 1].map(|side| self.select(is_upper, upper[side], lower[side]));
        self.built_in("log_difference", &logs)
    }
}
