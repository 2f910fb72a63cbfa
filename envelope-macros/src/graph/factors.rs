//! Logarithms of products whose signs are not known in advance, such as a density's constant.

use super::{Graph, Id, Node, Property};
use crate::op::Op;

impl Graph<'_> {
    /// The logarithm of a product that holds a gamma function, an exponential or a power, any of
    /// which may overflow, and the condition under which it is valid.
    pub(super) fn factors_in_logs(&mut self, x: Id) -> Option<(Id, Id)> {
        let zero = self.number(0.0);
        match self.node(x).clone() {
            Node::Call(shard, arguments) => {
                let ln = match &*shard {
                    "exp" => return Some((self.flag(true), arguments[0])),
                    "gammafn" => self.built_in("lgammafn", &arguments),
                    "f64_powf" => {
                        let ln_base = self.ln(arguments[0]);
                        self.mul(arguments[1], ln_base)
                    }
                    _ => return None,
                };
                Some((self.raw(Op::Less, &[zero, arguments[0]]), ln))
            }
            Node::Op(op @ (Op::Mul | Op::Div), parts) if self.has_large_factor(x) => {
                let [(first, a), (second, b)] = [parts[0], parts[1]].map(|part| {
                    let condition = self.remember(Property::Factors, part, |graph| {
                        Some(graph.factors_in_logs(part)?.0)
                    });
                    (
                        condition.unwrap_or_else(|| self.raw(Op::LessEq, &[zero, part])),
                        self.ln(part),
                    )
                });
                let b = if op == Op::Div { self.neg(b) } else { b };
                Some((self.and(first, second), self.add(a, b)))
            }
            _ => None,
        }
    }

    fn has_large_factor(&self, x: Id) -> bool {
        let factors =
            self.reachable(&[x], |id| matches!(self.node(id), Node::Op(Op::Mul | Op::Div, _)));
        let may_overflow = |id| {
            ["exp", "gammafn", "f64_powf"].iter().any(|name| self.argument_of(id, name).is_some())
        };
        factors.into_iter().any(may_overflow)
    }

    /// `stable` in the rows or at the points where `condition` holds, and `ln x` as written elsewhere.
    pub(super) fn ln_where(&mut self, condition: Id, stable: Id, x: Id) -> Id {
        let plain = self.intern(Node::Call("ln".into(), vec![x]));
        self.select(condition, stable, plain)
    }

    pub(super) fn ln_of_factors(&mut self, x: Id) -> Option<Id> {
        let (condition, stable) = self.factors_in_logs(x)?;
        Some(self.ln_where(condition, stable, x))
    }
}
