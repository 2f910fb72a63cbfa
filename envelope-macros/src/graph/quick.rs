//! Rewrites that hold only for some data, or for a bounded eta. The runtime checks for both.

use super::range::Range;
use super::terms::Term;
use super::{Graph, Id, Input, Node, Value};
use crate::op::Op;
use crate::syntax::family::Y;

/// The largest exponent that is allowed. Its exponential is a normal number, with room to spare.
const REACH: f64 = 600.0;

/// A term that is `weight * ln(1 + odds)`. If the rows agree on the weight, one logarithm serves them all.
pub struct PooledTerm {
    pub guard: Id,
    /// 0 in a row that lacks the term, and NaN in one that cannot be pooled.
    pub weight: Id,
    /// The odds so far, joined with this row's.
    pub odds: Id,
    pub slope: Id,
}

/// `exp(rate * eta)`, which is computed once for all its uses, and factorises on a grid.
pub struct Exponential {
    pub value: Id,
    /// How large eta may be.
    pub reach: Id,
}

impl Graph<'_> {
    /// Takes the logarithms out of `terms`, if they come to one term whose weight the rows may share.
    pub fn pool(&mut self, terms: &mut Vec<Term>) -> Option<PooledTerm> {
        let (logs, mut others): (Vec<Term>, Vec<Term>) =
            terms.iter().partition(|term| self.is_poolable(term.atom));
        let (term, weight) = match logs[..] {
            [only] if !self.follows_counts(only.coefficient) => {
                let only = self.absorb_line(only, &mut others).unwrap_or(only);
                others.extend(self.guard_against_zero(only).into_iter().skip(1));
                let counts = self.is_not_zero(only.coefficient);
                (Term { guard: self.and(only.guard, counts), ..only }, self.guarded(only))
            }
            [first, second] => self.fold_mirrored(first, second)?,
            _ => return None,
        };
        let Node::Call(shard, arguments) = self.node(term.atom).clone() else { return None };
        let shard = self.library.get(&shard)?;
        let form = shard.stated.pooled.as_ref()?;
        let argument = Value::One(arguments[0]);
        let parts = self.at_site_of(term.atom, |graph| {
            graph.exactly(|graph| graph.lower(&shard, form, vec![argument]))
        });
        let Value::Many(parts) = parts else { return None };
        let [sign, odds, slope] = parts[..] else { return None };

        let rate = self.derivative(arguments[0]);
        let factor = self.mul(term.coefficient, rate);
        // (1 + a)(1 + b) - 1 keeps the digits of small odds, which a plain product would lose.
        let one = self.number(1.0);
        let so_far = self.input(Input::Odds, Range::UNKNOWN);
        let growth = self.raw(Op::Add, &[one, odds]);
        *terms = others;
        Some(PooledTerm {
            guard: term.guard,
            weight: self.raw(Op::Mul, &[sign, weight]),
            odds: self.raw(Op::Mad, &[so_far, growth, odds]),
            slope: self.raw(Op::Mul, &[factor, slope]),
        })
    }

    /// `ln(1 + odds)`, for the odds of several rows.
    pub fn pooled_logarithm(&mut self) -> Id {
        let odds = self.input(Input::Odds, Range::UNKNOWN);
        self.intern(Node::Call("log_of_pooled".into(), vec![odds]))
    }

    fn is_poolable(&self, atom: Id) -> bool {
        let Node::Call(shard, _) = self.node(atom) else { return false };
        // Below 0, the odds of many rows would cancel against 1.
        self.library.get(shard).is_some_and(|shard| shard.stated.pooled.is_some())
            && self.argument_of(atom, "log1p").is_none_or(|x| self.range(x).low >= 0.0)
    }

    /// Whether the coefficient depends on a response that may exceed 1. Such a coefficient differs from
    /// row to row, so the rows cannot share a logarithm.
    fn follows_counts(&self, coefficient: Id) -> bool {
        self.reachable(&[coefficient], |_| true).into_iter().any(|id| {
            *self.node(id) == Node::Input(Input::Observed(Y)) && self.range(id).high > 1.0
        })
    }

    fn is_not_zero(&mut self, x: Id) -> Id {
        let zero = self.number(0.0);
        let vanishes = self.raw(Op::Equal, &[x, zero]);
        self.not(vanishes)
    }

    fn guarded(&mut self, term: Term) -> Id {
        let zero = self.number(0.0);
        self.select(term.guard, term.coefficient, zero)
    }

    /// `a softplus(u) - a u` as `a softplus(-u)`, in the rows that have it. Apart, the two would cancel.
    fn absorb_line(&mut self, term: Term, others: &mut [Term]) -> Option<Term> {
        let u = self.argument_of(term.atom, "log1pexp")?;
        let (_, rate) = self.as_line(u).filter(|&(shift, _)| self.is(shift, 0.0))?;
        let line = others.iter_mut().find(|other| self.is_eta(other.atom))?;
        let a = self.guarded(term);
        let of_line = self.guarded(*line);
        let scaled = self.raw(Op::Mul, &[a, rate]);
        let opposite = self.neg(scaled);
        let is_absorbed = self.raw(Op::Equal, &[of_line, opposite]);
        let [down, zero, up] = [-1.0, 0.0, 1.0].map(|value| self.number(value));
        line.coefficient = self.select(is_absorbed, zero, line.coefficient);
        let sign = self.select(is_absorbed, down, up);
        let argument = self.mul(sign, u);
        Some(Term { atom: self.intern(Node::Call("log1pexp".into(), vec![argument])), ..term })
    }

    fn is_eta(&self, id: Id) -> bool {
        matches!(self.node(id), Node::Input(Input::Eta(_) | Input::EtaInDomain(_)))
    }

    /// `a F(u) + b F(-u)` as `(a + b) F(±u)`, for rows in which just one of `a` and `b` is 0.
    fn fold_mirrored(&mut self, first: Term, second: Term) -> Option<(Term, Id)> {
        let (Node::Call(shard, u), Node::Call(other, v)) =
            (self.node(first.atom).clone(), self.node(second.atom).clone())
        else {
            return None;
        };
        let a = self.guarded(first);
        let b = self.guarded(second);
        let sum = self.add(u[0], v[0]);
        if shard != other || !self.is(sum, 0.0) || self.range(a).nonzero || self.range(b).nonzero {
            return None;
        }
        let [up, down, undefined] = [1.0, -1.0, f64::NAN].map(|value| self.number(value));
        let has_first = self.is_not_zero(a);
        let has_second = self.is_not_zero(b);
        let sign = self.select(has_first, up, down);
        let argument = self.mul(sign, u[0]);
        let coefficient = self.raw(Op::Add, &[a, b]);
        let is_mixed = self.raw(Op::Equal, &[has_first, has_second]);
        let atom = self.intern(Node::Call(shard, vec![argument]));
        let term = Term { guard: self.flag(true), coefficient, atom };
        Some((term, self.select(is_mixed, undefined, coefficient)))
    }

    /// Writes each `exp(shift + rate * eta)` of the first rate that occurs as `exp(shift) * power`.
    pub fn factor_exponentials(&mut self, roots: &mut Vec<Id>) -> Option<Exponential> {
        let mut chosen = None;
        let mut largest_shift = self.number(0.0);
        *roots = self.rebuild(roots, |graph, id, operands| {
            let line = graph.exponent_of(id).and_then(|exponent| graph.as_line(exponent));
            match line.filter(|&(_, rate)| rate == *chosen.get_or_insert(rate)) {
                Some((shift, _)) => {
                    let size = graph.raw(Op::Abs, &[shift]);
                    largest_shift = graph.raw(Op::Add, &[largest_shift, size]);
                    let factors = [
                        graph.built_in("exp", &[shift]),
                        graph.input(Input::Power, Range::POSITIVE),
                    ];
                    graph.raw(Op::Mul, &factors)
                }
                None => graph.copy(id, operands),
            }
        });
        let rate = chosen?;
        let eta = self.input(Input::Eta(0), Range::FINITE);
        let most = self.number(REACH);
        let exponent = self.raw(Op::Mul, &[rate, eta]);
        let room = self.sub(most, largest_shift);
        let speed = self.raw(Op::Abs, &[rate]);
        Some(Exponential {
            value: self.intern(Node::Call("bounded_exp".into(), vec![exponent])),
            reach: self.raw(Op::Div, &[room, speed]),
        })
    }

    /// `x` as `(shift, rate)`, if it is `shift + rate * eta`.
    fn as_line(&mut self, x: Id) -> Option<(Id, Id)> {
        let split = self.terms(x, false);
        let [Term { coefficient, atom, .. }] = split.terms[..] else { return None };
        self.is_eta(atom).then_some((split.constant, coefficient))
    }
}
