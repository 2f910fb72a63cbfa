//! Arithmetic on what depends on eta.
//!
//! A product is kept as a coefficient, which is hoisted, times a core that varies. Exponentials are
//! merged, so that `y/mu` never forms a `mu` that would overflow.

use super::{Graph, Id};
use crate::op::Op;

impl Graph<'_> {
    /// The operation, rearranged unless the graph is in exact mode.
    pub fn op(&mut self, op: Op, operands: &[Id]) -> Id {
        match (op, operands) {
            _ if !self.rearranges() => self.raw(op, operands),
            (Op::Add, &[a, b]) => self.add(a, b),
            (Op::Mul, &[a, b]) => self.mul(a, b),
            (Op::Div, &[a, b]) => self.div(a, b),
            (Op::Power(n), &[x]) => self.power(x, n),
            (Op::Sqrt, &[x]) => self.sqrt(x),
            (Op::Mad, &[a, b, c]) => {
                let product = self.mul(a, b);
                self.add(product, c)
            }
            (Op::Less | Op::LessEq | Op::Equal, &[a, b]) => {
                let sides = [self.comparand(a, b), self.comparand(b, a)];
                self.raw(op, &sides)
            }
            _ => self.raw(op, operands),
        }
    }

    /// What can stand for `x` when it is compared with `other`. A product has the sign of its
    /// coefficient if its core is proved positive, even where that core underflows.
    fn comparand(&mut self, x: Id, other: Id) -> Id {
        let (coefficient, core) = self.split(x);
        let range = self.range(core);
        if self.is(other, 0.0) && range.is_positive() && !range.maybe_nan { coefficient } else { x }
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
        let (first, x) = self.split(a);
        let (second, y) = self.split(b);
        // Like terms are collected, which holds for any values.
        if x == y {
            let coefficient = if first == self.neg(second) {
                self.number(0.0)
            } else {
                self.raw(Op::Add, &[first, second])
            };
            return self.mul(coefficient, x);
        }
        // `c*p + c*(1 - p)` is `c` for any `p`.
        if first == second && self.varies(x) && self.complement(x) == Some(y) {
            return first;
        }
        // `c - c*p` is `c*(1 - p)`, for any `p`, and the link can give that without rounding `p` to 1.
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
        let (first, x) = self.split(a);
        let (second, y) = self.split(b);
        let product = self.multiply_cores(x, y);
        let (third, core) = self.split(product);
        let coefficient = self.raw(Op::Mul, &[first, second]);
        let coefficient = self.raw(Op::Mul, &[coefficient, third]);
        self.raw(Op::Mul, &[coefficient, core])
    }

    /// Exponents add. That assumes nothing, since `0 * inf` is undefined before and after.
    fn multiply_cores(&mut self, x: Id, y: Id) -> Id {
        if self.varies(x) && self.varies(y) {
            if let (Some(u), Some(v)) = (self.exponent_of(x), self.exponent_of(y)) {
                let sum = self.add(u, v);
                return self.built_in("exp", &[sum]);
            }
            let (base, m) = self.as_power(x);
            let (other, n) = self.as_power(y);
            if let Some(sum) = m.checked_add(n).filter(|_| base == other) {
                return self.power(base, sum);
            }
            if let Some(absorbed) = self.absorb(x, y).or_else(|| self.absorb(y, x)) {
                return absorbed;
            }
            // A free parameter's factor goes outside, as a fixed one's does, so that it hides no rewrite.
            for (product, other) in [(x, y), (y, x)] {
                if let Some([a, b]) = self.as_op(product, Op::Mul)
                    && !self.freed.is_empty()
                    && self.reads_eta(other)
                    && self.reads_eta(a) != self.reads_eta(b)
                {
                    let (outer, inner) = if self.reads_eta(a) { (b, a) } else { (a, b) };
                    let inner = self.mul(inner, other);
                    return self.mul(outer, inner);
                }
            }
        }
        self.raw(Op::Mul, &[x, y])
    }

    /// `(y - mu)^2 / mu^2` becomes `(y/mu - 1)^2`, which is not inf/inf at a huge `mu`. It divides
    /// only by the exponential, so `y` and the coefficient of `mu` may be 0 or negative.
    fn absorb(&mut self, exponential: Id, power: Id) -> Option<Id> {
        let exponent = self.exponent_of(exponential)?;
        let (sum, n) = self.as_power(power);
        let [fixed, varying] = self.as_op(sum, Op::Add).filter(|[a, _]| !self.varies(*a))?;
        let (coefficient, core) = self.split(varying);
        let inner = self.exponent_of(core)?;
        let times = self.number(f64::from(n));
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
        let (divisor, core) = self.split(b);
        if !self.varies(core) {
            let (first, x) = self.split(a);
            let coefficient = self.raw(Op::Div, &[first, divisor]);
            return self.raw(Op::Mul, &[coefficient, x]);
        }
        let Some(odds) = self.odds(core) else {
            let reciprocal = self.power(core, -1);
            return self.times_reciprocal(a, divisor, reciprocal);
        };
        let logistic = self.logistic_quotient(a, divisor, odds);
        if self.is(odds.condition, 1.0) {
            return logistic;
        }
        let reciprocal = self.raw(Op::Power(-1), &[core]);
        let plain = self.times_reciprocal(a, divisor, reciprocal);
        self.select(odds.condition, logistic, plain)
    }

    fn times_reciprocal(&mut self, a: Id, divisor: Id, reciprocal: Id) -> Id {
        let (first, x) = self.split(a);
        let coefficient = self.raw(Op::Div, &[first, divisor]);
        let quotient = self.mul(x, reciprocal);
        self.mul(coefficient, quotient)
    }

    /// `a / (divisor * (base + rest))`, through a logistic function of the log odds.
    fn logistic_quotient(&mut self, a: Id, divisor: Id, odds: Odds) -> Id {
        let scaled = |graph: &mut Self, share: Id, log_odds: Id| {
            let share = graph.div(share, divisor);
            let logistic = graph.built_in("logistic", &[log_odds]);
            graph.mul(share, logistic)
        };
        // This form divides by `base`, which the odds' condition makes positive.
        let by_base = |graph: &mut Self| {
            let share = graph.div(a, odds.base);
            let opposite = graph.neg(odds.log_odds);
            scaled(graph, share, opposite)
        };
        let share = self.div(a, odds.rest);
        if self.varies(share) {
            return by_base(self);
        }
        // This form keeps `mu / (theta + mu)` finite at a huge `mu`. It divides by the coefficient of
        // `rest`, so it fails where that is 0 or has underflowed.
        let by_rest = scaled(self, share, odds.log_odds);
        if self.range(share).is_finite() {
            return by_rest;
        }
        let is_usable = self.built_in("f64_is_finite", &[share]);
        let otherwise = by_base(self);
        self.select(is_usable, by_rest, otherwise)
    }

    /// The odds of a sum of a fixed `base` and a `rest` that is on the log scale.
    pub(super) fn odds(&mut self, sum: Id) -> Option<Odds> {
        let [base, rest] = self.as_op(sum, Op::Add).filter(|[base, _]| !self.varies(*base))?;
        let of_rest = self.log_scale_in_rows(rest)?;
        let of_base =
            if self.range(base).is_positive() { self.flag(true) } else { self.above_zero(base) };
        let condition = Some(self.and(of_base, of_rest)).filter(|&both| !self.is(both, 0.0))?;
        let ln_rest = self.ln(rest);
        let ln_base = self.ln(base);
        Some(Odds { condition, base, rest, log_odds: self.sub(ln_rest, ln_base) })
    }
}

/// A sum `base + rest`, with `ln(rest / base)`.
#[derive(Clone, Copy)]
pub(super) struct Odds {
    /// Holds in the rows where `base` is positive and `rest` is not negative.
    condition: Id,
    base: Id,
    rest: Id,
    log_odds: Id,
}
