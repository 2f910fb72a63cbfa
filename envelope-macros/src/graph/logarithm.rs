//! Keeps logarithms and complements off the natural scale, where the tails round to 0 and 1.

use super::{Graph, Id, Node, Question};
use crate::op::Op;

impl Graph<'_> {
    /// A form of the built-in call that is better than the call itself.
    pub(super) fn rewrite_call(&mut self, shard: &str, arguments: &[Id]) -> Option<Id> {
        match (shard, arguments) {
            ("ln", &[x]) => self.remember(Question::Ln, x, |graph| graph.stable_ln(x)),
            ("log1p", &[x]) => {
                let one = self.number(1.0);
                let sum = self.add(one, x);
                let is_plain = self.as_op(sum, Op::Add) == Some([one, x]);
                (!is_plain || self.log_scale_if(sum).is_some()).then(|| self.ln(sum))
            }
            ("log1mexp", &[x]) if self.is_on_log_scale(x) => {
                let ln = self.ln(x);
                Some(self.built_in("log_cloglog", &[ln]))
            }
            ("depends_on_eta", _) => Some(self.flag(true)),
            ("f64_powf", &[base, power]) => self.stable_power(base, power),
            ("times_unless_zero", &[factor, x]) if self.range(x).is_finite() => {
                Some(self.mul(factor, x))
            }
            // A factor that only passes through 0 has a slope there, which a constant 0 would lose.
            ("times_unless_zero", &[factor, x]) if self.varies(factor) => {
                let (zero, product) = (self.number(0.0), self.mul(factor, x));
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
        self.remember(Question::Complement, x, |graph| match graph.node(x).clone() {
            Node::Call(..) => graph.stated(x, |stated| stated.complement.as_ref()),
            Node::Op(Op::Add, parts) if graph.is(parts[0], 1.0) => Some(graph.neg(parts[1])),
            Node::Op(Op::Select, parts) => {
                let one = graph.number(1.0);
                let (yes, no) = (graph.sub(one, parts[1]), graph.sub(one, parts[2]));
                Some(graph.select(parts[0], yes, no))
            }
            Node::Op(Op::Mul | Op::Power(_) | Op::Sqrt, _) if graph.is_on_log_scale(x) => {
                let ln = graph.ln(x);
                Some(graph.built_in("one_minus_exp", &[ln]))
            }
            _ => None,
        })
    }

    /// The condition on the row under which `x` is a non-negative number whose logarithm can be had
    /// without forming `x`.
    fn log_scale_if(&mut self, x: Id) -> Option<Id> {
        let condition = self.remember(Question::LogScale, x, |graph| {
            if !graph.varies(x) {
                let zero = graph.number(0.0);
                let is_known = graph.range(x).low >= 0.0;
                return Some(if is_known {
                    graph.flag(true)
                } else {
                    graph.raw(Op::LessEq, &[zero, x])
                });
            }
            let parts = match graph.node(x).clone() {
                Node::Call(shard, _) => {
                    let has_logarithm = graph.library.get(&shard)?.stated.ln.is_some();
                    return (has_logarithm && graph.range(x).low >= 0.0).then(|| graph.flag(true));
                }
                Node::Op(Op::Neg, _) => <[Id; 2]>::from(graph.split(x)).to_vec(),
                Node::Op(Op::Add | Op::Mul | Op::Power(_) | Op::Sqrt, parts) => parts,
                Node::Op(Op::Select, mut parts) => {
                    parts.remove(0);
                    parts.retain(|&arm| !graph.constant(arm).is_some_and(f64::is_nan));
                    parts.iter().any(|&arm| graph.varies(arm)).then_some(parts)?
                }
                _ => return None,
            };
            parts.into_iter().try_fold(graph.flag(true), |all, part| {
                let condition = graph.log_scale_if(part)?;
                Some(graph.and(all, condition))
            })
        });
        condition.filter(|&condition| !self.is(condition, 0.0))
    }

    fn is_on_log_scale(&mut self, x: Id) -> bool {
        self.varies(x) && self.log_scale_if(x).is_some_and(|condition| self.is(condition, 1.0))
    }

    /// A sum `base + rest` with a fixed, positive `base`, and `ln(rest/base)`.
    pub(super) fn odds(&mut self, sum: Id) -> Option<(Id, Id, Id)> {
        let [base, rest] = self.as_op(sum, Op::Add)?;
        if self.varies(base) || !self.range(base).is_positive() || !self.is_on_log_scale(rest) {
            return None;
        }
        let (ln_rest, ln_base) = (self.ln(rest), self.ln(base));
        Some((base, rest, self.sub(ln_rest, ln_base)))
    }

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
            if self.range(core).low >= 0.0 || self.range(coefficient).is_positive() {
                return Some(self.ln_of_product(coefficient, core));
            }
            let condition = self.log_scale_if(core).or_else(|| {
                let (condition, zero) = (self.factors_in_logs(coefficient)?.0, self.number(0.0));
                let sign = self.raw(Op::LessEq, &[zero, coefficient]);
                Some(self.and(condition, sign))
            });
            if let Some(condition) = condition {
                let stable = self.ln_of_product(coefficient, core);
                return Some(self.ln_where(condition, stable, x));
            }
            // e^u - 1 = e^u (1 - e^-u)
            let u =
                self.argument_of(core, "one_minus_exp").filter(|_| self.is(coefficient, -1.0))?;
            let correction = self.built_in("log1mexp", &[u]);
            return Some(self.add(u, correction));
        }
        match self.node(x).clone() {
            Node::Call(shard, _) if &*shard == "f64_powf" => self.ln_of_factors(x),
            Node::Call(..) => self.stated(x, |stated| stated.ln.as_ref()),
            Node::Op(Op::Mul, parts) if parts.iter().any(|&part| self.is_on_log_scale(part)) => {
                Some(self.ln_of_product(parts[0], parts[1]))
            }
            Node::Op(op @ (Op::Power(_) | Op::Sqrt), base) => {
                let power = if let Op::Power(n) = op { f64::from(n) } else { 0.5 };
                let base = if power % 2.0 == 0.0 { self.raw(Op::Abs, &base) } else { base[0] };
                let (power, ln) = (self.number(power), self.ln(base));
                Some(self.mul(power, ln))
            }
            Node::Op(Op::Select, parts) => {
                let (yes, no) = (self.ln(parts[1]), self.ln(parts[2]));
                Some(self.select(parts[0], yes, no))
            }
            Node::Op(Op::Add, parts) => self.ln_of_sum(x, parts[0], parts[1]),
            _ => None,
        }
    }

    fn ln_of_sum(&mut self, sum: Id, a: Id, b: Id) -> Option<Id> {
        let plain = if self.is(a, 1.0) {
            Node::Call("log1p".into(), vec![b])
        } else {
            Node::Call("ln".into(), vec![sum])
        };
        let plain = self.intern(plain);
        let Some(condition) = self.log_scale_if(sum) else { return Some(plain) };
        let (ln_a, ln_b) = (self.ln(a), self.ln(b));
        let stable = if !self.varies(a) && self.range(a).is_positive() {
            let log_odds = self.sub(ln_b, ln_a);
            let softplus = self.built_in("log1pexp", &[log_odds]);
            self.add(ln_a, softplus)
        } else {
            self.built_in("log_sum", &[ln_a, ln_b])
        };
        Some(self.select(condition, stable, plain))
    }

    fn stable_power(&mut self, base: Id, power: Id) -> Option<Id> {
        let (coefficient, core) = self.split(base);
        if self.range(base).is_positive() || self.is_on_log_scale(base) {
            let ln = self.ln(base);
            let exponent = if self.range(base).nonzero {
                self.mul(power, ln)
            } else {
                self.built_in("times_unless_zero", &[power, ln])
            };
            Some(self.built_in("exp", &[exponent]))
        } else if self.is_on_log_scale(core) && !self.varies(power) {
            // The coefficient's sign is unknown, so it is raised as written.
            let factor = self.built_in("f64_powf", &[coefficient, power]);
            let core = self.built_in("f64_powf", &[core, power]);
            Some(self.mul(factor, core))
        } else {
            None
        }
    }
}
