//! What differs for derivatives in a parameter.
//!
//! The rewrites took the parameter for a constant. So they may have set its special values apart, as in
//! "0 if the factor is 0", and such a branch has the right value but not the right slope.

use super::{Graph, Id, Node, Property};
use crate::op::Op;

/// Loops that are free of eta cost nothing until they are differentiated, and nested ones multiply.
const MOST_NODES: usize = 12_000;
/// A test of `|x|` against a bound up to this size is read as a test for `x = 0`.
const LOOSEST_TOLERANCE: f64 = 1e-3;

impl Graph<'_> {
    /// Makes a graph that is still empty take its derivatives in this parameter.
    pub fn in_parameter(self, index: usize) -> Self {
        Graph { parameter: Some(index), ..self }
    }

    pub fn is_in_parameter(&self) -> bool {
        self.parameter.is_some()
    }

    /// Notes that this value of a parameter comes from this predictor.
    pub fn free(&mut self, predictor: usize, value: Id) {
        self.freed.push((predictor, value));
    }

    pub(super) fn is_free_parameter(&self, x: Id) -> bool {
        self.freed.iter().any(|&(_, value)| value == x)
    }

    /// Whether the derivative that is being taken is in a parameter, or in a parameter's predictor.
    pub(super) fn moves_a_parameter(&self) -> bool {
        self.is_in_parameter() || self.freed.iter().any(|&(own, _)| own == self.variable)
    }

    /// Whether a derivative in a parameter has failed or grown too long, so that no more calls should be opened.
    pub fn has_given_up(&mut self) -> bool {
        let is_optional = self.is_in_parameter() || !self.freed.is_empty();
        if is_optional && self.failures.is_empty() && self.entries.len() > MOST_NODES {
            self.fail(&format!("would take over {MOST_NODES} operations to differentiate: state the derivative of a shard"));
        }
        is_optional && !self.failures.is_empty()
    }

    pub(super) fn select_in_parameter(&mut self, operands: &[Id], slopes: &[Id]) -> Id {
        let condition = self.nearby(operands[0]);
        let tolerance = self.as_tolerance(operands[0]);
        let [yes, no] = [1, 2].map(|arm| {
            // A limit that stands in near a special value has lost the slope there.
            if let Some((_, distance)) =
                tolerance.filter(|&(near, _)| near == arm && !self.moves(operands[arm]))
            {
                let slope = self.derivative(distance);
                let zero = self.number(0.0);
                let undefined = self.number(f64::NAN);
                let is_flat = self.raw(Op::Equal, &[slope, zero]);
                return self.select(is_flat, zero, undefined);
            }
            let is_undefined = self.constant(operands[arm]).is_some_and(f64::is_nan);
            if is_undefined && condition != operands[0] { operands[arm] } else { slopes[arm] }
        });
        self.select(condition, yes, no)
    }

    /// For a test such as `a.abs() < 1e-8`: which of a selection's operands is for the near side, and `a`.
    fn as_tolerance(&self, condition: Id) -> Option<(usize, Id)> {
        let [low, high] = self.as_op(condition, Op::Less).or(self.as_op(condition, Op::LessEq))?;
        [(1, low, high), (2, high, low)].into_iter().find_map(|(near, size, bound)| {
            let [distance] = self.as_op(size, Op::Abs)?;
            let is_tight = (0.0..=LOOSEST_TOLERANCE).contains(&self.constant(bound)?);
            (is_tight && self.moves(distance)).then_some((near, distance))
        })
    }

    /// Whether the condition also holds near the parameter's value. Two sides that are equal stay so
    /// only if their slopes are equal too.
    fn nearby(&mut self, condition: Id) -> Id {
        if !self.moves(condition) || self.has_given_up() {
            return condition;
        }
        self.remember(Property::Nearby(self.variable), condition, |graph| {
            Some(graph.moved(condition))
        })
        .unwrap_or(condition)
    }

    fn moved(&mut self, condition: Id) -> Id {
        match self.node(condition).clone() {
            Node::Op(Op::Equal, sides) if sides[0] != sides[1] => {
                let slopes = [self.derivative(sides[0]), self.derivative(sides[1])];
                let are_parallel = self.raw(Op::Equal, &slopes);
                // An infinite side stays infinite when the parameter moves.
                let stays = match sides
                    .iter()
                    .any(|&side| self.constant(side).is_some_and(f64::is_infinite))
                {
                    true => self.flag(true),
                    false => are_parallel,
                };
                self.and(condition, stays)
            }
            Node::Op(op @ (Op::Not | Op::And | Op::Or), parts) => {
                let parts: Vec<Id> = parts.into_iter().map(|part| self.nearby(part)).collect();
                self.raw(op, &parts)
            }
            Node::Call(id, arguments) => match self.library.get(&id) {
                Some(shard) => {
                    let body = self.at_site_of(condition, |graph| {
                        graph.instantiate(&shard, &shard.routine.body, &arguments)
                    });
                    self.nearby(body)
                }
                None => condition,
            },
            _ => condition,
        }
    }

    /// `partial * slope`, where a factor that the data make 0 wins over an infinite one.
    pub(super) fn weighted_in_parameter(&mut self, partial: Id, slope: Id) -> Id {
        let may_vanish = |id| !self.varies(id) && !self.range(id).nonzero;
        if may_vanish(partial) && !self.moves(partial) && !self.range(slope).is_finite() {
            self.built_in("times_unless_zero", &[partial, slope])
        } else if may_vanish(slope) && !self.range(partial).is_finite() {
            self.built_in("times_unless_zero", &[slope, partial])
        } else {
            self.mul(partial, slope)
        }
    }

    /// `condition`, unless the parameter has put a logarithm within `x` at its pole. A weight of `e^ln(0)`
    /// still has a slope, which must not pass for 0.
    pub(super) fn unless_at_pole(&mut self, mut condition: Id, x: Id) -> Id {
        if self.is(condition, 0.0) {
            return condition;
        }
        for ln in self.reachable(&[x], |id| self.moves(id)) {
            let may_have_pole = self.moves(ln) && !self.varies(ln) && self.range(ln).maybe_nan;
            if let Some(argument) = self.argument_of(ln, "ln").filter(|_| may_have_pole) {
                let slope = self.derivative(argument);
                let stays = self.equals_zero(slope);
                let is_finite = self.built_in("f64_is_finite", &[ln]);
                let is_harmless = self.or(is_finite, stays);
                condition = self.and(condition, is_harmless);
            }
        }
        condition
    }
}
