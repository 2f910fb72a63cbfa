//! Builds operations, with only those simplifications that change no result. Where one depends on
//! its operands' values, its guard asks their ranges for the proof.

use super::{Graph, Id, Node};
use crate::op::Op;

impl Graph<'_> {
    /// The operation as written, folded where that is exact.
    pub fn raw(&mut self, op: Op, operands: &[Id]) -> Id {
        let constants: Option<Vec<f64>> = operands.iter().map(|&id| self.constant(id)).collect();
        if let Some(constants) = constants
            && op != Op::Select
        {
            let value = op.apply(&constants);
            return if op.gives_flag() { self.flag(value != 0.0) } else { self.number(value) };
        }
        if let Some(simpler) = self.simplify(op, operands) {
            return simpler;
        }
        let mut operands = operands.to_vec();
        if matches!(op, Op::Add | Op::Mul | Op::And | Op::Or | Op::Equal) {
            operands.sort_by_key(|&id| (self.level(id), id));
        }
        self.intern(Node::Op(op, operands))
    }

    pub fn neg(&mut self, x: Id) -> Id {
        self.raw(Op::Neg, &[x])
    }

    pub fn not(&mut self, x: Id) -> Id {
        self.raw(Op::Not, &[x])
    }

    pub fn and(&mut self, a: Id, b: Id) -> Id {
        self.raw(Op::And, &[a, b])
    }

    pub fn or(&mut self, a: Id, b: Id) -> Id {
        self.raw(Op::Or, &[a, b])
    }

    /// The condition `0 < x`.
    pub(super) fn above_zero(&mut self, x: Id) -> Id {
        let zero = self.number(0.0);
        self.raw(Op::Less, &[zero, x])
    }

    /// The condition `x == 0`.
    pub(super) fn equals_zero(&mut self, x: Id) -> Id {
        let zero = self.number(0.0);
        self.raw(Op::Equal, &[x, zero])
    }

    pub fn select(&mut self, condition: Id, yes: Id, no: Id) -> Id {
        self.raw(Op::Select, &[condition, yes, no])
    }

    pub fn negated(&self, x: Id) -> Option<Id> {
        self.as_op(x, Op::Neg).map(|[inner]| inner)
    }

    /// Whether `x` is an infinity that the author wrote, beside which any overflow is still finite.
    fn is_infinite(&self, x: Id) -> bool {
        self.rearranges() && self.constant(x).is_some_and(f64::is_infinite) && self.depth > 0
    }

    fn simplify(&mut self, op: Op, operands: &[Id]) -> Option<Id> {
        match (op, operands) {
            (Op::Neg | Op::Not, &[x]) => self.as_op(x, op).map(|[inner]| inner),
            (Op::Abs, &[x]) if self.range(x).low >= 0.0 => Some(x),
            (Op::Abs, &[x]) => self.negated(x).map(|inner| self.raw(Op::Abs, &[inner])),
            (Op::Power(1), &[x]) => Some(x),
            (Op::Power(0), _) => Some(self.number(1.0)),
            (Op::Add, &[zero, x] | &[x, zero]) if self.is(zero, 0.0) => Some(x),
            (Op::Add, &[a, b]) if self.negated(b) == Some(a) || self.negated(a) == Some(b) => {
                self.range(a).is_finite().then(|| self.number(0.0))
            }
            (Op::Mul, &[one, x] | &[x, one]) if self.is(one, 1.0) => Some(x),
            (Op::Mul, &[sign, x] | &[x, sign]) if self.is(sign, -1.0) => Some(self.neg(x)),
            (Op::Mul | Op::Div, &[infinite, x]) | (Op::Mul, &[x, infinite])
                if self.is_infinite(infinite) && self.range(x).is_positive() =>
            {
                Some(infinite)
            }
            (Op::Add, &[infinite, x] | &[x, infinite])
                if self.is_infinite(infinite) && !self.range(x).maybe_nan =>
            {
                Some(infinite)
            }
            (Op::Div, &[x, one]) if self.is(one, 1.0) => Some(x),
            (Op::Div, &[a, b]) if a == b && self.range(a).nonzero && self.range(a).is_finite() => {
                Some(self.number(1.0))
            }
            // Signs move outwards, so that a product and its negative are one node.
            (Op::Mul | Op::Div, &[a, b]) => {
                let operands = match (self.negated(a), self.negated(b)) {
                    (Some(a), _) => [a, b],
                    (_, Some(b)) => [a, b],
                    _ => return None,
                };
                let positive = self.raw(op, &operands);
                Some(self.neg(positive))
            }
            (Op::Equal, &[a, b]) if self.is_flag(a) => {
                let opposite = self.not(b);
                Some(self.select(a, b, opposite))
            }
            (Op::Less | Op::LessEq | Op::Equal, &[a, b]) => {
                self.decide(op, a, b).map(|outcome| self.flag(outcome))
            }
            (Op::And | Op::Or, &[a, b]) => {
                self.simplify_logic(op, a, b).or(self.simplify_logic(op, b, a))
            }
            (Op::Select, &[condition, yes, no]) => self.simplify_select(condition, yes, no),
            _ => None,
        }
    }

    fn simplify_logic(&self, op: Op, a: Id, b: Id) -> Option<Id> {
        let neutral = f64::from(op == Op::And);
        match self.constant(a) {
            Some(value) => Some(if value == neutral { b } else { a }),
            None => {
                (a == b || self.as_op(a, op).is_some_and(|[x, y]| x == b || y == b)).then_some(a)
            }
        }
    }

    fn simplify_select(&mut self, condition: Id, yes: Id, no: Id) -> Option<Id> {
        if let Some(value) = self.constant(condition) {
            return Some(if value != 0.0 { yes } else { no });
        }
        if yes == no || (self.is(yes, 0.0) && self.is(no, 0.0)) {
            return Some(yes);
        }
        if self.is_flag(yes) {
            let otherwise = if self.is(yes, 1.0) { yes } else { self.not(condition) };
            let arms = [self.and(condition, yes), self.and(otherwise, no)];
            return Some(self.raw(Op::Or, &arms));
        }
        // An arm that asks the same question again already knows the answer.
        if let Some([_, inner, _]) = self.as_op(yes, Op::Select).filter(|all| all[0] == condition) {
            return Some(self.select(condition, inner, no));
        }
        if let Some([_, _, inner]) = self.as_op(no, Op::Select).filter(|all| all[0] == condition) {
            return Some(self.select(condition, yes, inner));
        }
        self.as_op(condition, Op::Not).map(|[opposite]| self.select(opposite, no, yes))
    }
}
