//! Sums in which parts are meant to cancel, and must then leave no rounding error behind.

use super::{Graph, Id, Node};
use crate::op::Op;

/// A fixed sum, taken apart: each distinct term with the number that multiplies it.
#[derive(Default)]
struct Addends {
    terms: Vec<(Id, f64)>,
    constant: f64,
    /// The sizes of the numbers that went into the constant, added up.
    constant_size: f64,
}

impl Graph<'_> {
    /// `a + b` for fixed values, without the terms that cancel each other.
    pub(super) fn cancelled_sum(&mut self, a: Id, b: Id) -> Id {
        let addends = self.addends(a, b);
        self.total(&addends, addends.constant, Self::scaled)
    }

    /// As [`Self::cancelled_sum`], but exactly 0 where only the rounding of the terms is left. It assumes
    /// that weights which add up to 1 within that rounding are meant to add up to 1.
    pub(super) fn settled_sum(&mut self, a: Id, b: Id) -> Id {
        let mut addends = self.addends(a, b);
        addends.constant =
            envelope_shards::unless_rounding(addends.constant, addends.constant_size);
        let sum = self.total(&addends, addends.constant, Self::scaled);
        let is_exact = match addends.terms[..] {
            [] => true,
            [(only, _)] => addends.constant == 0.0 || matches!(self.node(only), Node::Input(_)),
            _ => false,
        };
        if is_exact {
            return sum;
        }
        let size = self.total(&addends, addends.constant.abs(), |graph, term, times| {
            let scaled = graph.scaled(term, times);
            graph.raw(Op::Abs, &[scaled])
        });
        self.built_in("unless_rounding", &[sum, size])
    }

    fn scaled(&mut self, term: Id, times: f64) -> Id {
        let times = self.number(times);
        self.raw(Op::Mul, &[times, term])
    }

    fn total(&mut self, addends: &Addends, start: f64, part: fn(&mut Self, Id, f64) -> Id) -> Id {
        addends.terms.iter().fold(self.number(start), |sum, &(term, times)| {
            let part = part(self, term, times);
            self.raw(Op::Add, &[sum, part])
        })
    }

    fn addends(&self, a: Id, b: Id) -> Addends {
        let mut addends = Addends::default();
        // Users come after their operands, so taking the last node first visits each node once.
        let mut pending = std::collections::BTreeMap::from([(a, 1.0)]);
        *pending.entry(b).or_default() += 1.0;
        while let Some((x, times)) = pending.pop_last() {
            let mut pass_on = |part: Id, times: f64| *pending.entry(part).or_default() += times;
            let multiple = self.as_op(x, Op::Mul).and_then(|[a, b]| Some((self.constant(a)?, b)));
            if times == 0.0 {
                continue;
            } else if let Some(value) = self.constant(x) {
                addends.constant += times * value;
                addends.constant_size += (times * value).abs();
            } else if let Some(inner) = self.negated(x) {
                pass_on(inner, -times);
            } else if let Some((factor, inner)) = multiple {
                pass_on(inner, times * factor);
            } else if let Some(parts) = self.as_op::<2>(x, Op::Add) {
                parts.into_iter().for_each(|part| pass_on(part, times));
            } else {
                addends.terms.push((x, times));
            }
        }
        addends
    }

    /// `high - low`, with a common factor taken out and common terms dropped before anything is rounded.
    /// It holds for any values.
    pub(super) fn gap(&mut self, high: Id, low: Id) -> Id {
        if high == low {
            return self.number(0.0);
        }
        let (coefficient, first) = self.split(high);
        let (other, second) = self.split(low);
        if coefficient == other && first != high {
            let is_turned = self.looks_negative(coefficient);
            let gap = if is_turned { self.gap(second, first) } else { self.gap(first, second) };
            let coefficient = if is_turned { self.neg(coefficient) } else { coefficient };
            return self.mul(coefficient, gap);
        }
        if let Some([base, rest]) = self.as_op(low, Op::Add)
            && (base == high || rest == high)
        {
            return self.neg(if base == high { rest } else { base });
        }
        let [[high_shift, first], [low_shift, second]] = [high, low].map(|x| {
            let parts =
                self.as_op(x, Op::Add).filter(|[shift, _]| self.varies(x) && !self.varies(*shift));
            parts.unwrap_or_else(|| [self.number(0.0), x])
        });
        if (first, second) == (high, low) {
            return self.sub(high, low);
        }
        let opposite = self.neg(low_shift);
        let shift = self.cancelled_sum(high_shift, opposite);
        let rest = self.gap(first, second);
        self.add(shift, rest)
    }
}
