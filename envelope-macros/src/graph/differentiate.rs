//! Symbolic derivatives, in eta or in a parameter.

use super::{Graph, Id, Node, Question};
use crate::op::Op;

/// Far below where the logistic function underflows.
pub(super) const HOPELESS_LOG_ODDS: f64 = -1e4;

impl Graph<'_> {
    pub fn derivative(&mut self, x: Id) -> Id {
        // Operands first, so that a long chain does not become a deep recursion.
        for id in self.differentiable_nodes(x) {
            if self.has_given_up() {
                break;
            }
            self.remember(Question::Derivative, id, |graph| Some(graph.apply_chain_rule(id)));
        }
        self.known_derivative(x)
    }

    /// Conditions and what is only rounded need no derivative, and may lack one.
    fn differentiable_nodes(&self, x: Id) -> Vec<Id> {
        let is_smooth =
            |id| self.moves(id) && !self.is_flag(id) && self.as_op::<1>(id, Op::Floor).is_none();
        self.reachable(&[x], is_smooth).into_iter().filter(|&id| is_smooth(id)).collect()
    }

    fn known_derivative(&mut self, x: Id) -> Id {
        let known = self.memo.get(&(Question::Derivative, x)).copied().flatten();
        known.unwrap_or_else(|| self.number(0.0))
    }

    fn apply_chain_rule(&mut self, x: Id) -> Id {
        let operands = self.operands(x).to_vec();
        let slopes: Vec<Id> = operands.iter().map(|&id| self.known_derivative(id)).collect();
        match self.node(x).clone() {
            Node::Input(_) => return self.number(1.0),
            Node::Op(Op::Select, _) if self.is_in_parameter() => {
                return self.select_in_parameter(&operands, &slopes);
            }
            // A selection, never a product with a mask: the arm not taken may be NaN.
            Node::Op(Op::Select, _) => return self.select(operands[0], slopes[1], slopes[2]),
            Node::Call(id, _) => {
                if let Some(shard) =
                    self.library.get(&id).filter(|s| s.stated.derivatives.is_none())
                {
                    // A call that is free of eta was kept whole, though it may have a formula.
                    let body = shard.stated.formula.as_ref().unwrap_or(&shard.routine.body);
                    let body =
                        self.at_site_of(x, |graph| graph.instantiate(&shard, body, &operands));
                    return self.derivative(body);
                }
            }
            _ => {}
        }
        let mut sum = self.number(0.0);
        for (index, slope) in slopes.into_iter().enumerate() {
            if !self.is(slope, 0.0) {
                let partial = self.partial(x, &operands, index);
                let term = if self.is_in_parameter() {
                    self.weighted_in_parameter(partial, slope)
                } else {
                    self.weighted(partial, slope)
                };
                sum = self.add(sum, term);
            }
        }
        sum
    }

    /// `partial * slope`. A mixture's component that has no weight left adds nothing, even where its
    /// own slope has overflowed; nor does a row that multiplies eta by 0, even at a pole.
    fn weighted(&mut self, partial: Id, slope: Id) -> Id {
        let mut product = self.mul(partial, slope);
        if self.range(partial).maybe_nan {
            let (coefficient, zero) = (self.split(slope).0, self.number(0.0));
            let is_flat = self.raw(Op::Equal, &[coefficient, zero]);
            product = self.select(is_flat, zero, product);
        }
        match self.argument_of(partial, "logistic") {
            Some(log_odds) if !self.range(slope).is_finite() => {
                let (floor, zero) = (self.number(HOPELESS_LOG_ODDS), self.number(0.0));
                let is_hopeless = self.raw(Op::Less, &[log_odds, floor]);
                self.select(is_hopeless, zero, product)
            }
            _ => product,
        }
    }

    fn partial(&mut self, x: Id, operands: &[Id], index: usize) -> Id {
        match self.node(x).clone() {
            Node::Op(Op::Add, _) => self.number(1.0),
            Node::Op(Op::Neg, _) => self.number(-1.0),
            Node::Op(Op::Mul, _) => operands[1 - index],
            // Only what is free of eta keeps its quotients.
            Node::Op(Op::Div, _) => {
                let numerator = if index == 0 { self.number(1.0) } else { self.neg(x) };
                self.div(numerator, operands[1])
            }
            Node::Op(Op::Power(n), _) => {
                let (times, lower) =
                    (self.number(f64::from(n)), self.power(operands[0], n.saturating_sub(1)));
                self.mul(times, lower)
            }
            Node::Op(Op::Sqrt, _) => {
                let half = self.number(0.5);
                self.div(half, x)
            }
            // At 0 this gives the slope from the right.
            Node::Op(Op::Abs, _) => {
                let [zero, down, up] = [0.0, -1.0, 1.0].map(|value| self.number(value));
                let is_negative = self.raw(Op::Less, &[operands[0], zero]);
                self.select(is_negative, down, up)
            }
            _ => self
                .stated(x, |stated| stated.derivatives.as_ref()?[index].as_ref())
                .unwrap_or_else(|| self.missing_derivative(x, index)),
        }
    }

    fn missing_derivative(&mut self, x: Id, index: usize) -> Id {
        let mut problem = "has no derivative here".to_owned();
        if let Node::Call(id, _) = self.node(x)
            && let Some(shard) = self.library.get(id)
        {
            let (name, argument) = (&shard.routine.name, &shard.routine.locals[index]);
            let variable = if self.is_in_parameter() { "the parameter" } else { "eta" };
            problem =
                format!("has no derivative in `{argument}`, which depends on {variable} here");
            problem += &if crate::library::is_authors(id) {
                format!(": state it on `{name}`, as `#[shard(derivative({argument} = ..))]`")
            } else if self.is_in_parameter() {
                String::new()
            } else {
                ": let it depend on the data and the parameters alone".to_owned()
            };
        }
        self.at_site_of(x, |graph| graph.fail(&problem))
    }
}
