//! Symbolic derivatives, in a predictor or in a parameter.

use super::{Graph, Id, Input, Node, Property};
use crate::op::Op;
use crate::partial;

impl Graph<'_> {
    pub fn derivative_in(&mut self, predictor: usize, x: Id) -> Id {
        let outer = std::mem::replace(&mut self.variable, predictor);
        let derivative = self.derivative(x);
        self.variable = outer;
        derivative
    }

    pub fn derivative(&mut self, x: Id) -> Id {
        let property = Property::Derivative(self.variable);
        // Operands are done first, so that a long chain does not become a deep recursion.
        for id in self.differentiable_nodes(x) {
            if self.has_given_up() {
                break;
            }
            self.remember(property, id, |graph| Some(graph.apply_chain_rule(id)));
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
        let known = self.memo.get(&(Property::Derivative(self.variable), x)).copied().flatten();
        known.unwrap_or_else(|| self.number(0.0))
    }

    fn apply_chain_rule(&mut self, x: Id) -> Id {
        let operands = self.operands(x).to_vec();
        let slopes: Vec<Id> = operands.iter().map(|&id| self.known_derivative(id)).collect();
        match self.node(x).clone() {
            Node::Input(Input::Carried(number, index)) => return self.carried_slope(number, index),
            Node::Input(_) => return self.number(1.0),
            Node::Op(Op::Final, _) => return self.final_slope(&operands, &slopes),
            Node::Op(Op::Select, _) if self.moves_a_parameter() => {
                return self.select_in_parameter(&operands, &slopes);
            }
            // A product with a mask would not do, since the arm that is not taken may be NaN.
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
                let term = self.through_operand(x, &operands, index, slope);
                sum = self.add(sum, term);
            }
        }
        sum
    }

    /// What one operand, which has this slope, adds to the derivative of `x`.
    fn through_operand(&mut self, x: Id, operands: &[Id], index: usize, slope: Id) -> Id {
        // `n x^n (x'/x)` stays in range where `x^(n - 1)` would underflow beside a huge slope. It divides
        // by the base, which a negative power does anyway.
        if let (base, n @ ..0) = self.as_power(x)
            && self.varies(x)
        {
            let reciprocal = self.raw(Op::Power(-1), &[base]);
            let relative = self.weighted(reciprocal, slope);
            let relative = self.unless_saturated(base, reciprocal, slope, relative);
            let times = self.number(f64::from(n));
            let scaled = self.mul(times, x);
            return self.mul(scaled, relative);
        }
        let partial = self.partial(x, operands, index);
        if self.is(partial, 0.0) {
            return partial;
        }
        let product = self.weighted(partial, slope);
        match self.node(x) {
            Node::Call(..) => self.unless_saturated(operands[index], partial, slope, product),
            _ => product,
        }
    }

    /// `partial * slope`. A row that multiplies eta by 0 adds nothing, even at a pole.
    fn weighted(&mut self, partial: Id, slope: Id) -> Id {
        if self.is_in_parameter() {
            return self.weighted_in_parameter(partial, slope);
        }
        let product = self.mul(partial, slope);
        if !self.range(partial).maybe_nan {
            return product;
        }
        let coefficient = self.split(slope).0;
        let is_flat = self.equals_zero(coefficient);
        let zero = self.number(0.0);
        self.select(is_flat, zero, product)
    }

    /// `product`, or 0 where a function has reached its limit while its operand's slope may be infinite.
    fn unless_saturated(&mut self, operand: Id, partial: Id, slope: Id, product: Id) -> Id {
        let range = self.range(slope);
        let may_overflow = self.varies(slope) && !range.is_finite();
        let is_saturated = if self.is_in_parameter() {
            if !may_overflow && !range.maybe_nan {
                return product;
            }
            let is_negligible = self.is_negligible(partial);
            self.unless_at_pole(is_negligible, operand)
        } else {
            let is_negligible =
                if may_overflow { self.is_negligible(partial) } else { self.flag(false) };
            // An infinite coefficient, as in `mu / 0`, makes the operand infinite at every eta nearby.
            let coefficient = self.split(slope).0;
            let is_constant = match self.range(coefficient).maybe_nan {
                true => self.built_in("f64_is_infinite", &[coefficient]),
                false => self.flag(false),
            };
            self.or(is_constant, is_negligible)
        };
        let zero = self.number(0.0);
        self.select(is_saturated, zero, product)
    }

    /// The condition that some factor of `x` states itself to be negligible.
    fn is_negligible(&mut self, x: Id) -> Id {
        let factors = match self.node(x).clone() {
            Node::Op(Op::Mul | Op::Neg, factors) => factors,
            Node::Op(Op::Div | Op::Power(1..), parts) => vec![parts[0]],
            _ => {
                let stated = self.stated(x, |stated| stated.negligible.as_ref());
                return stated.unwrap_or_else(|| self.flag(false));
            }
        };
        factors.into_iter().fold(self.flag(false), |any, factor| {
            let is_negligible = self.is_negligible(factor);
            self.or(any, is_negligible)
        })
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
                let times = self.number(f64::from(n));
                let lower = self.power(operands[0], n.saturating_sub(1));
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
                .stated(x, |stated| stated.derivative(index))
                .or_else(|| self.derived(x, index))
                .unwrap_or_else(|| self.missing_derivative(x, index)),
        }
    }

    /// A call's derivative in one argument, from the steps of the shard's body.
    fn derived(&mut self, x: Id, index: usize) -> Option<Id> {
        let Node::Call(id, arguments) = self.node(x).clone() else { return None };
        self.library.get(&id).filter(|shard| shard.stated.derives_rest)?;
        let derived = partial::partial(self.library, &id, index)?;
        Some(match partial::is_zero(self.library, &derived) {
            true => self.number(0.0),
            false => self.at_site_of(x, |graph| graph.intern(Node::Call(derived, arguments))),
        })
    }

    fn missing_derivative(&mut self, x: Id, index: usize) -> Id {
        let mut problem = "has no derivative here".to_owned();
        if let Node::Call(id, _) = self.node(x)
            && let Some(shard) = self.library.get(id)
        {
            let name = &shard.routine.name;
            let argument = &shard.routine.locals[index];
            let variable = if self.moves_a_parameter() { "the parameter" } else { "eta" };
            problem =
                format!("has no derivative in `{argument}`, which depends on {variable} here");
            problem += &if crate::library::is_authors(id) {
                format!(": state it on `{name}`, as `#[shard(derivative({argument} = ..))]`")
            } else if self.moves_a_parameter() {
                String::new()
            } else {
                ": let it depend on the data and the parameters alone".to_owned()
            };
        }
        self.at_site_of(x, |graph| graph.fail(&problem))
    }
}
