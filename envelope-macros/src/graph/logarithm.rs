//! Keeps logarithms and complements off the natural scale, where the tails round to 0 and 1.
//!
//! `ln` and `complement` are right for a value of any sign, so other rewrites may call them freely.

use super::{Graph, Id, Node, Property};
use crate::op::Op;

impl Graph<'_> {
    /// A form of the built-in call that is better than the call itself.
    pub(super) fn rewrite_call(&mut self, shard: &str, arguments: &[Id]) -> Option<Id> {
        match (shard, arguments) {
            ("ln", &[x]) => self.remember(Property::Ln, x, |graph| graph.stable_ln(x)),
            // Forming `1 + x` is harmless only if the logarithm then takes it apart again.
            ("log1p", &[x]) => {
                let one = self.number(1.0);
                let sum = self.add(one, x);
                let is_plain = self.as_op(sum, Op::Add) == Some([one, x]);
                (!is_plain || self.log_scale_if(sum).is_some()).then(|| self.ln(sum))
            }
            // This needs no condition, since both forms are undefined for a negative `x`.
            ("log1mexp", &[x]) if self.log_scale_if(x).is_some() => {
                let ln = self.ln(x);
                Some(self.built_in("log_cloglog", &[ln]))
            }
            ("log1mexp", &[x]) => self.ln_of_mixture_complement(x),
            ("depends_on_eta", _) => Some(self.flag(true)),
            ("f64_powf", &[base, power]) => self.stable_power(base, power),
            // A plain product gives 0 too, if the other factor is proved finite.
            ("times_unless_zero", &[factor, x]) if self.range(x).is_finite() => {
                Some(self.mul(factor, x))
            }
            // A factor that only passes through 0 has a slope there, which a constant 0 would lose.
            ("times_unless_zero", &[factor, x]) if self.varies(factor) => {
                let zero = self.number(0.0);
                let product = self.mul(factor, x);
                let tests =
                    [self.raw(Op::Equal, &[factor, zero]), self.built_in("f64_is_infinite", &[x])];
                let is_indeterminate = self.raw(Op::And, &tests);
                Some(self.select(is_indeterminate, zero, product))
            }
            _ => None,
        }
    }

    pub fn ln(&mut self, x: Id) -> Id {
        self.built_in("ln", &[x])
    }

    /// `1 - x`, if there is a better way than subtracting.
    pub(super) fn complement(&mut self, x: Id) -> Option<Id> {
        self.remember(Property::Complement, x, |graph| match graph.node(x).clone() {
            Node::Call(..) => graph.stated(x, |stated| stated.complement.as_ref()),
            Node::Op(Op::Add, parts) if graph.is(parts[0], 1.0) => Some(graph.neg(parts[1])),
            Node::Op(Op::Select, parts) => {
                let one = graph.number(1.0);
                let yes = graph.sub(one, parts[1]);
                let no = graph.sub(one, parts[2]);
                Some(graph.select(parts[0], yes, no))
            }
            // `1 - e^ln(x)` needs an `x` that is not negative.
            Node::Op(Op::Mul | Op::Power(_) | Op::Sqrt, _) => {
                let condition = graph.log_scale_in_rows(x)?;
                let ln = graph.ln(x);
                let stable = graph.built_in("one_minus_exp", &[ln]);
                let one = graph.number(1.0);
                let opposite = graph.neg(x);
                let plain = graph.raw(Op::Add, &[one, opposite]);
                Some(graph.select(condition, stable, plain))
            }
            _ => None,
        })
    }

    /// `ln(1 - e^-x)` as `ln(1 - p)`, where `x` is minus the logarithm of a sum `p`. That logarithm has few digits
    /// near 0. The two agree wherever `p` is not negative.
    fn ln_of_mixture_complement(&mut self, x: Id) -> Option<Id> {
        let ln = self.neg(x);
        let sum = (*self.memo.get(&(Property::Antilog, ln))?)?;
        let condition = self.log_scale_in_rows(sum)?;
        let one = self.number(1.0);
        let rest = self.sub(one, sum);
        let stable = self.ln(rest);
        let plain = self.intern(Node::Call("log1mexp".into(), vec![x]));
        Some(self.select(condition, stable, plain))
    }

    /// `ln a + ln b`. One factor must not be negative. If the other one is, both forms give NaN.
    fn ln_of_product(&mut self, a: Id, b: Id) -> Id {
        // A reciprocal may overflow where its logarithm does not.
        let first = match self.as_op(a, Op::Div) {
            Some([one, divisor]) if self.is(one, 1.0) => {
                let ln = self.ln(divisor);
                self.neg(ln)
            }
            _ => self.ln(a),
        };
        let second = self.ln(b);
        self.add(first, second)
    }

    fn stable_ln(&mut self, x: Id) -> Option<Id> {
        let (coefficient, core) = self.split(x);
        if !self.is(coefficient, 1.0) {
            return self.ln_of_multiple(x, coefficient, core);
        }
        match self.node(x).clone() {
            Node::Call(shard, _) if &*shard == "f64_powf" => self.ln_of_factors(x),
            Node::Call(..) => self.stated(x, |stated| stated.ln.as_ref()),
            Node::Op(Op::Mul, parts) => {
                let conditions: Vec<Id> =
                    parts.iter().filter_map(|&part| self.log_scale_if(part)).collect();
                let cheapest = conditions.into_iter().min_by_key(|&known| self.level(known))?;
                let stable = self.ln_of_product(parts[0], parts[1]);
                Some(self.ln_where(cheapest, stable, x))
            }
            // An odd power or a root of a negative base is NaN before and after.
            Node::Op(op @ (Op::Power(_) | Op::Sqrt), base) => {
                let power = if let Op::Power(n) = op { f64::from(n) } else { 0.5 };
                let base = if power % 2.0 == 0.0 { self.raw(Op::Abs, &base) } else { base[0] };
                let power = self.number(power);
                let ln = self.ln(base);
                Some(self.mul(power, ln))
            }
            Node::Op(Op::Abs, inner) => self.ln_of_size(x, inner[0]),
            Node::Op(Op::Select, parts) => {
                let yes = self.ln(parts[1]);
                let no = self.ln(parts[2]);
                Some(self.select(parts[0], yes, no))
            }
            Node::Op(Op::Add, _) => {
                let ln = self.ln_of_sum(x);
                self.memo.insert((Property::Antilog, ln), Some(x));
                Some(ln)
            }
            _ => None,
        }
    }

    fn ln_of_multiple(&mut self, x: Id, coefficient: Id, core: Id) -> Option<Id> {
        if self.range(core).low >= 0.0 || self.range(coefficient).is_positive() {
            return Some(self.ln_of_product(coefficient, core));
        }
        if let Some(turned) = self.turned_difference(x) {
            return Some(self.ln(turned));
        }
        // `e^u - 1` is `e^u (1 - e^-u)` for any `u`.
        if let Some(u) =
            self.argument_of(core, "one_minus_exp").filter(|_| self.is(coefficient, -1.0))
        {
            let correction = self.built_in("log1mexp", &[u]);
            return Some(self.add(u, correction));
        }
        // Splitting is worth a test of the coefficient's sign only if one of the parts gains by it.
        let condition = self.log_scale_in_rows(core).or_else(|| {
            // Such a coefficient may have underflowed to 0 and still have a logarithm.
            if self.factors_in_logs(coefficient).is_some() {
                return self.log_scale_if(coefficient);
            }
            self.log_scale_if(core).map(|_| self.above_zero(coefficient))
        })?;
        let stable = self.ln_of_product(coefficient, core);
        Some(self.ln_where(condition, stable, x))
    }

    /// `ln |inner|`, where either `inner` or its negative is on the log scale.
    fn ln_of_size(&mut self, size: Id, inner: Id) -> Option<Id> {
        let opposite = self.neg(inner);
        let plain = self.intern(Node::Call("ln".into(), vec![size]));
        let stable = [opposite, inner].into_iter().fold(plain, |otherwise, signed| {
            let Some(condition) = self.log_scale_if(signed) else { return otherwise };
            let ln = self.ln(signed);
            self.select(condition, ln, otherwise)
        });
        (stable != plain).then_some(stable)
    }
}
