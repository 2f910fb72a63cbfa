//! Decides which values are on the log scale: not negative, and with a logarithm that can be had
//! without forming the value itself.
//!
//! Such a value must not pass through 0 as eta moves. Its logarithm would have a pole there, and a sum
//! that is computed from that logarithm would lose its derivatives.

use super::{Graph, Id, Node, Property};
use crate::op::Op;

impl Graph<'_> {
    /// The condition under which `x` is on the log scale. It depends on eta only if `x` holds a
    /// difference, or a choice by eta.
    pub(super) fn log_scale_if(&mut self, x: Id) -> Option<Id> {
        let condition = self.remember(Property::LogScale, x, |graph| graph.find_log_scale(x));
        condition.filter(|&condition| !self.is(condition, 0.0))
    }

    /// The condition under which `x` is on the log scale, if the row and the parameters alone decide it.
    pub(super) fn log_scale_in_rows(&mut self, x: Id) -> Option<Id> {
        self.log_scale_if(x).filter(|&condition| !self.varies(condition))
    }

    /// Whether `x` is proved to be on the log scale for all rows and parameters.
    pub(super) fn is_on_log_scale(&mut self, x: Id) -> bool {
        self.varies(x) && self.log_scale_if(x).is_some_and(|condition| self.is(condition, 1.0))
    }

    pub(super) fn all_on_log_scale(&mut self, parts: &[Id]) -> Option<Id> {
        let all = parts.iter().try_fold(self.flag(true), |all, &part| {
            let condition = self.log_scale_if(part)?;
            Some(self.and(all, condition))
        });
        all.filter(|&condition| !self.is(condition, 0.0))
    }

    fn find_log_scale(&mut self, x: Id) -> Option<Id> {
        if !self.varies(x) {
            return Some(self.not_negative(x));
        }
        // What moves only with a loop's counter has no slope that a logarithm could lose.
        if self.inside(x).is_some() && self.variables(x) == 0 && self.range(x).low >= 0.0 {
            return Some(self.flag(true));
        }
        if let Some(turned) = self.turned_difference(x) {
            return self.log_scale_if(turned);
        }
        // `1 - e^u` is 0 where `u` is.
        if let Some(u) = self.argument_of(x, "one_minus_exp") {
            let opposite = self.neg(u);
            let (coefficient, core) = self.split(opposite);
            let keeps_its_sign = self.range(core).is_positive();
            return self.log_scale_if(if keeps_its_sign { coefficient } else { opposite });
        }
        match self.node(x).clone() {
            Node::Call(shard, _) => {
                let has_logarithm = self.library.get(&shard)?.stated.ln.is_some();
                (has_logarithm && self.range(x).low >= 0.0).then(|| self.flag(true))
            }
            Node::Op(Op::Neg, _) => {
                let (coefficient, core) = self.split(x);
                self.all_on_log_scale(&[coefficient, core])
            }
            Node::Op(Op::Mul | Op::Power(_) | Op::Sqrt, parts) => self.all_on_log_scale(&parts),
            Node::Op(Op::Add, _) => self.log_scale_of_sum(x),
            Node::Op(Op::Select, parts) => {
                self.log_scale_of_selection(parts[0], [parts[1], parts[2]])
            }
            _ => None,
        }
    }

    /// The condition `0 <= x`, for a fixed `x`.
    fn not_negative(&mut self, x: Id) -> Id {
        let range = self.range(x);
        if self.moves(x) && !range.nonzero {
            // A logarithm has no slope at 0. Written like this, the condition fails for a derivative
            // in the parameter wherever that parameter would move `x` away from 0.
            let is_positive = self.above_zero(x);
            let is_zero = self.equals_zero(x);
            return self.or(is_positive, is_zero);
        }
        if range.low >= 0.0 {
            return self.flag(true);
        }
        let zero = self.number(0.0);
        self.raw(Op::LessEq, &[zero, x])
    }

    fn log_scale_of_selection(&mut self, condition: Id, arms: [Id; 2]) -> Option<Id> {
        if !arms.iter().any(|&arm| self.varies(arm)) {
            return None;
        }
        // A NaN is its own logarithm, so the other arm decides.
        if let Some(undefined) =
            arms.iter().position(|&arm| self.constant(arm).is_some_and(f64::is_nan))
        {
            return self.log_scale_if(arms[1 - undefined]);
        }
        if self.varies(condition) {
            return self.all_on_log_scale(&arms);
        }
        let never = self.flag(false);
        let [yes, no] = arms.map(|arm| self.log_scale_if(arm).unwrap_or(never));
        Some(self.select(condition, yes, no))
    }

    /// Whether a fixed value is proved not to be positive, or is at least written with a minus sign.
    /// This only chooses which rewrite to try, and never licenses one.
    pub(super) fn looks_negative(&self, x: Id) -> bool {
        let range = self.range(x);
        range.high <= 0.0 || (self.negated(x).is_some() && range.low < 0.0)
    }

    /// `-c * (b - a)` as `c * (a - b)`, which holds for any values.
    pub(super) fn turned_difference(&mut self, x: Id) -> Option<Id> {
        let (coefficient, core) = self.split(x);
        let [a, b] = self.as_op(core, Op::Add)?;
        let opposite = self.neg(coefficient);
        if !self.looks_negative(coefficient)
            || self.looks_negative(opposite)
            || self.range(core).low >= 0.0
        {
            return None;
        }
        let a = self.neg(a);
        let sum = self.sub(a, b);
        Some(self.mul(opposite, sum))
    }
}
