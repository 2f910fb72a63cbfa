//! Arithmetic on what depends on eta.
//!
//! A product is kept as a coefficient, which is hoisted, times a core that varies. Exponentials are
//! merged, so that `y/mu` never forms a `mu` that would overflow.

use super::{Graph, Id, Node};
use crate::op::Op;

impl Graph<'_> {
    /// The operation, rearranged unless the graph is in exact mode.
    pub fn op(&mut self, op: Op, operands: &[Id]) -> Id {
        match (op, operands) {
            _ if self.exact => self.raw(op, operands),
            (Op::Add, &[a, b]) => self.add(a, b),
            (Op::Mul, &[a, b]) => self.mul(a, b),
            (Op::Div, &[a, b]) => self.div(a, b),
            (Op::Power(n), &[x]) => self.power(x, n),
            (Op::Sqrt, &[x]) => self.sqrt(x),
            (Op::Mad, &[a, b, c]) => {
                let product = self.mul(a, b);
                self.add(product, c)
            }
            _ => self.raw(op, operands),
        }
    }

    /// `x` as coefficient times core. What does not vary has the core 1.
    pub(super) fn split(&mut self, x: Id) -> (Id, Id) {
        if !self.varies(x) {
            return (x, self.number(1.0));
        }
        if let Some(inner) = self.negated(x) {
            let (coefficient, core) = self.split(inner);
            return (self.neg(coefficient), core);
        }
        match self.as_op(x, Op::Mul) {
            Some([coefficient, core]) if !self.varies(coefficient) => (coefficient, core),
            _ => (self.number(1.0), x),
        }
    }

    pub fn sub(&mut self, a: Id, b: Id) -> Id {
        let negative = self.neg(b);
        self.add(a, negative)
    }

    pub fn add(&mut self, a: Id, b: Id) -> Id {
        if !self.varies(a) && !self.varies(b) {
            return self.raw(Op::Add, &[a, b]);
        }
        let ((first, x), (second, y)) = (self.split(a), self.split(b));
        if x == y {
            let coefficient = if first == self.neg(second) {
                self.number(0.0)
            } else {
                self.raw(Op::Add, &[first, second])
            };
            return self.mul(coefficient, x);
        }
        if first == second && self.varies(x) && self.complement(x) == Some(y) {
            return first;
        }
        // `c - c*p` is `c*(1 - p)`, which the link can give without rounding `p` to 1.
        let (fixed, factor, core) = if self.varies(a) { (b, first, x) } else { (a, second, y) };
        if !self.varies(fixed)
            && fixed == self.neg(factor)
            && let Some(complement) = self.complement(core)
        {
            return self.mul(fixed, complement);
        }
        self.raw(Op::Add, &[a, b])
    }

    pub fn mul(&mut self, a: Id, b: Id) -> Id {
        if self.is(a, 0.0) || self.is(b, 0.0) {
            return self.number(0.0);
        }
        let ((first, x), (second, y)) = (self.split(a), self.split(b));
        let product = self.multiply_cores(x, y);
        let (third, core) = self.split(product);
        let coefficient = self.raw(Op::Mul, &[first, second]);
        let coefficient = self.raw(Op::Mul, &[coefficient, third]);
        self.raw(Op::Mul, &[coefficient, core])
    }

    fn as_power(&self, x: Id) -> (Id, i32) {
        match self.node(x) {
            Node::Op(Op::Power(n), base) => (base[0], *n),
            _ => (x, 1),
        }
    }

    fn multiply_cores(&mut self, x: Id, y: Id) -> Id {
        if self.varies(x) && self.varies(y) {
            if let (Some(u), Some(v)) = (self.exponent_of(x), self.exponent_of(y)) {
                let sum = self.add(u, v);
                return self.built_in("exp", &[sum]);
            }
            let ((base, m), (other, n)) = (self.as_power(x), self.as_power(y));
            if let Some(sum) = m.checked_add(n).filter(|_| base == other) {
                return self.power(base, sum);
            }
            if let Some(absorbed) = self.absorb(x, y).or_else(|| self.absorb(y, x)) {
                return absorbed;
            }
        }
        self.raw(Op::Mul, &[x, y])
    }

    /// `(y - mu)^2 / mu^2` becomes `(y/mu - 1)^2`, which is not inf/inf at a huge `mu`.
    fn absorb(&mut self, exponential: Id, power: Id) -> Option<Id> {
        let exponent = self.exponent_of(exponential)?;
        let (sum, n) = self.as_power(power);
        let [fixed, varying] = self.as_op(sum, Op::Add).filter(|[a, _]| !self.varies(*a))?;
        let (coefficient, core) = self.split(varying);
        let (inner, times) = (self.exponent_of(core)?, self.number(f64::from(n)));
        let growth = self.mul(times, inner);
        let remainder = self.add(exponent, growth);
        if !self.is(remainder, 0.0) {
            return None;
        }
        let ratio = self.div(fixed, core);
        let sum = self.add(ratio, coefficient);
        Some(self.power(sum, n))
    }

    pub fn div(&mut self, a: Id, b: Id) -> Id {
        let ((first, x), (second, y)) = (self.split(a), self.split(b));
        let coefficient = self.raw(Op::Div, &[first, second]);
        if !self.varies(y) {
            return self.raw(Op::Mul, &[coefficient, x]);
        }
        let quotient = match self.odds(y) {
            // `mu/(theta + mu)` and `theta/(theta + mu)` are logistic functions of the log odds.
            Some((base, rest, log_odds)) => {
                let share = self.div(a, rest);
                let (share, argument) = if self.varies(share) {
                    (self.div(a, base), self.neg(log_odds))
                } else {
                    (share, log_odds)
                };
                let (share, logistic) =
                    (self.div(share, second), self.built_in("logistic", &[argument]));
                return self.mul(share, logistic);
            }
            None => {
                let reciprocal = self.power(y, -1);
                self.mul(x, reciprocal)
            }
        };
        self.mul(coefficient, quotient)
    }

    pub(super) fn power(&mut self, x: Id, n: i32) -> Id {
        if !self.varies(x) || n == 0 || n == 1 {
            return self.raw(Op::Power(n), &[x]);
        }
        let (coefficient, core) = self.split(x);
        let (base, m) = self.as_power(core);
        let core = if let Some(exponent) = self.exponent_of(core) {
            let times = self.number(f64::from(n));
            let exponent = self.mul(times, exponent);
            self.built_in("exp", &[exponent])
        } else if let Some(product) = m.checked_mul(n).filter(|_| m != 1) {
            self.power(base, product)
        } else if n < 0 && self.odds(core).is_some() {
            let one = self.number(1.0);
            let reciprocal = self.div(one, core);
            self.power(reciprocal, n.saturating_neg())
        } else {
            self.raw(Op::Power(n), &[core])
        };
        let coefficient = self.raw(Op::Power(n), &[coefficient]);
        self.mul(coefficient, core)
    }

    fn sqrt(&mut self, x: Id) -> Id {
        let (coefficient, core) = self.split(x);
        let Some(exponent) = self.exponent_of(core) else { return self.raw(Op::Sqrt, &[x]) };
        let half = self.number(0.5);
        let exponent = self.mul(half, exponent);
        let (coefficient, core) =
            (self.raw(Op::Sqrt, &[coefficient]), self.built_in("exp", &[exponent]));
        self.mul(coefficient, core)
    }
}
