//! Powers of what depends on eta. A power of an exponential stays one exponential.

use super::{Graph, Id, Node};
use crate::op::Op;

/// A coefficient's higher powers could overflow where the power of the whole product does not.
const HIGHEST_SPLIT_POWER: u32 = 4;

impl Graph<'_> {
    pub(super) fn as_power(&self, x: Id) -> (Id, i32) {
        match self.node(x) {
            Node::Op(Op::Power(n), base) => (base[0], *n),
            _ => (x, 1),
        }
    }

    /// A whole power distributes over a product, and multiplies an inner one, for factors of any sign.
    pub(super) fn power(&mut self, x: Id, n: i32) -> Id {
        if !self.varies(x) || n == 0 || n == 1 {
            return self.raw(Op::Power(n), &[x]);
        }
        let (coefficient, core) = self.split(x);
        let times = self.number(f64::from(n));
        let is_scaled = self.constant(coefficient).is_none_or(|value| value.abs() != 1.0);
        if is_scaled && n.unsigned_abs() > HIGHEST_SPLIT_POWER {
            return match self.exponent_of(core) {
                Some(_) => self.power_of_product(coefficient, core, times),
                None => self.raw(Op::Power(n), &[x]),
            };
        }
        let (base, m) = self.as_power(core);
        let core = if let Some(exponent) = self.exponent_of(core) {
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

    /// A root distributes only if one factor is not negative, which an exponential never is.
    pub(super) fn sqrt(&mut self, x: Id) -> Id {
        let (coefficient, core) = self.split(x);
        let Some(exponent) = self.exponent_of(core) else { return self.raw(Op::Sqrt, &[x]) };
        let half = self.number(0.5);
        let exponent = self.mul(half, exponent);
        let coefficient = self.raw(Op::Sqrt, &[coefficient]);
        let core = self.built_in("exp", &[exponent]);
        self.mul(coefficient, core)
    }

    /// Any power as an exponential, which needs a base that is not negative.
    pub(super) fn stable_power(&mut self, base: Id, power: Id) -> Option<Id> {
        if self.range(base).is_positive() {
            return Some(self.power_by_logarithm(base, power));
        }
        if !self.varies(base) {
            return self.varies(power).then(|| self.power_of_fixed_base(base, power));
        }
        let (coefficient, core) = self.split(base);
        if !self.is(coefficient, 1.0) && !self.varies(power) && self.is_on_log_scale(core) {
            return Some(self.power_of_product(coefficient, core, power));
        }
        let condition = self.log_scale_in_rows(base)?;
        let stable = self.power_by_logarithm(base, power);
        let plain = self.intern(Node::Call("f64_powf".into(), vec![base, power]));
        Some(self.select(condition, stable, plain))
    }

    /// The base may have underflowed, as a baseline's survival does, and still have a logarithm. Where that
    /// is finite, the base is positive and the rewrite holds.
    fn power_of_fixed_base(&mut self, base: Id, power: Id) -> Id {
        let ln = self.ln(base);
        let size = self.raw(Op::Abs, &[ln]);
        let infinity = self.number(f64::INFINITY);
        let is_finite = self.raw(Op::Less, &[size, infinity]);
        let exponent = self.mul(power, ln);
        let stable = self.built_in("exp", &[exponent]);
        let plain = self.intern(Node::Call("f64_powf".into(), vec![base, power]));
        self.select(is_finite, stable, plain)
    }

    fn power_by_logarithm(&mut self, base: Id, power: Id) -> Id {
        let exponent = self.ln_of_power(base, power);
        self.built_in("exp", &[exponent])
    }

    /// `0^0` is 1, so a power of 0 must win over a logarithm that is infinite.
    fn ln_of_power(&mut self, base: Id, power: Id) -> Id {
        let ln = self.ln(base);
        if self.range(base).nonzero {
            self.mul(power, ln)
        } else {
            self.built_in("times_unless_zero", &[power, ln])
        }
    }

    /// `(coefficient * core)^power`, for a fixed power and a core that is not negative. The coefficient
    /// may be anything: its size goes into the exponent, and only its sign, or its 0, is raised as written.
    fn power_of_product(&mut self, coefficient: Id, core: Id, power: Id) -> Id {
        let size = self.built_in("size_or_one", &[coefficient]);
        let sign = self.raw(Op::Div, &[coefficient, size]);
        let mut factor = self.built_in("f64_powf", &[sign, power]);
        if self.range(coefficient).low >= 0.0 {
            // This changes no value, but lets the factor's range show its sign.
            factor = self.raw(Op::Abs, &[factor]);
        }
        let ln_size = self.ln(size);
        let of_size = self.mul(power, ln_size);
        let of_core = self.ln_of_power(core, power);
        let exponent = self.add(of_size, of_core);
        let exponential = self.built_in("exp", &[exponent]);
        self.mul(factor, exponential)
    }
}
