//! Splits a likelihood into a constant and a sum of `coefficient * atom`, in which only the atoms
//! depend on eta. Everything else is then computed once per row.

use super::{Graph, Id};
use crate::op::Op;
use std::collections::HashMap;

#[derive(Clone, Copy)]
pub struct Term {
    /// The term counts only in rows where this holds. All points agree, so it can be a real branch.
    pub guard: Id,
    pub coefficient: Id,
    pub atom: Id,
}

#[derive(Clone)]
pub struct Terms {
    pub constant: Id,
    pub terms: Vec<Term>,
}

impl Graph<'_> {
    /// Splits `x`. If `branch` is set, a selection by row becomes guards, and otherwise it stays an atom.
    pub fn terms(&mut self, x: Id, branch: bool) -> Terms {
        self.collect(x, branch, &mut HashMap::new())
    }

    fn collect(&mut self, x: Id, branch: bool, known: &mut HashMap<Id, Terms>) -> Terms {
        if !self.varies(x) {
            return Terms { constant: x, terms: Vec::new() };
        }
        if let Some(terms) = known.get(&x) {
            return terms.clone();
        }
        let (coefficient, core) = self.split(x);
        let terms = if core != x {
            let mut inner = self.collect(core, branch, known);
            let is_plain =
                self.range(coefficient).nonzero || self.range(inner.constant).is_finite();
            inner.constant = if is_plain {
                self.mul(coefficient, inner.constant)
            } else {
                self.built_in("times_unless_zero", &[coefficient, inner.constant])
            };
            for term in &mut inner.terms {
                term.coefficient = self.raw(Op::Mul, &[coefficient, term.coefficient]);
            }
            inner
        } else if let Some([a, b]) = self.as_op(x, Op::Add) {
            let first = self.collect(a, branch, known);
            let second = self.collect(b, branch, known);
            let constant = self.raw(Op::Add, &[first.constant, second.constant]);
            Terms { constant, terms: self.join(first.terms, second.terms) }
        } else {
            let selection = self.as_op(x, Op::Select).filter(|_| branch);
            selection
                .and_then(|parts| self.collect_selection(parts, known))
                .unwrap_or_else(|| Terms { constant: self.number(0.0), terms: vec![self.term(x)] })
        };
        known.insert(x, terms.clone());
        terms
    }

    fn term(&mut self, atom: Id) -> Term {
        Term { guard: self.flag(true), coefficient: self.number(1.0), atom }
    }

    fn collect_selection(
        &mut self,
        [condition, yes, no]: [Id; 3],
        known: &mut HashMap<Id, Terms>,
    ) -> Option<Terms> {
        let is_impossible = |arm| self.constant(arm).is_some_and(|value| !value.is_finite());
        let only_no = is_impossible(yes);
        let only_yes = is_impossible(no);
        if self.varies(condition) {
            // This selection is a domain. Its possible arm is split as usual, and one more term marks the rest.
            if only_no == only_yes {
                return None;
            }
            let zero = self.number(0.0);
            let (possible, outside) = if only_yes {
                (yes, self.select(condition, zero, no))
            } else {
                (no, self.select(condition, yes, zero))
            };
            let mut terms = self.collect(possible, true, known);
            terms.terms.push(self.term(outside));
            return Some(terms);
        }
        let mut first = self.collect(yes, true, known);
        let mut second = self.collect(no, true, known);
        // A model refuses a row whose constant is not finite, so such an arm needs no branch.
        if !only_no && !only_yes {
            let opposite = self.not(condition);
            for (terms, condition) in [(&mut first, condition), (&mut second, opposite)] {
                for term in &mut terms.terms {
                    term.guard = self.and(term.guard, condition);
                }
            }
        }
        let constant = self.select(condition, first.constant, second.constant);
        Some(Terms { constant, terms: self.join(first.terms, second.terms) })
    }

    /// Both lists, with like terms merged.
    pub fn join(&mut self, mut all: Vec<Term>, more: Vec<Term>) -> Vec<Term> {
        for term in more {
            match all.iter_mut().find(|like| (like.guard, like.atom) == (term.guard, term.atom)) {
                Some(like) => {
                    like.coefficient = self.raw(Op::Add, &[like.coefficient, term.coefficient])
                }
                None => all.push(term),
            }
        }
        all.retain(|term| !self.is(term.coefficient, 0.0));
        all
    }

    /// Skips the term where its coefficient is 0 and its atom may overflow: `0 * ln 0` is 0. A second
    /// term keeps `0 * ln(-1)` undefined.
    pub fn guard_against_zero(&mut self, term: Term) -> Vec<Term> {
        if self.range(term.atom).is_finite() || self.range(term.coefficient).nonzero {
            return vec![term];
        }
        let factor = self.vanishing_factor(term.coefficient);
        let zero = self.number(0.0);
        let vanishes = self.raw(Op::Equal, &[factor, zero]);
        let counts = self.not(vanishes);
        let mut terms = vec![Term { guard: self.and(term.guard, counts), ..term }];
        if terms[0].guard != term.guard {
            let is_defined = self.raw(Op::Equal, &[term.atom, term.atom]);
            let undefined = self.number(f64::NAN);
            let atom = self.select(is_defined, zero, undefined);
            if self.varies(atom) {
                terms.push(Term { guard: self.and(term.guard, vanishes), ..self.term(atom) });
            }
        }
        terms
    }

    /// `x` without the factors that cannot be 0.
    fn vanishing_factor(&self, x: Id) -> Id {
        match (self.negated(x), self.as_op(x, Op::Mul)) {
            (Some(inner), _) => self.vanishing_factor(inner),
            (_, Some([nonzero, other] | [other, nonzero])) if self.range(nonzero).nonzero => {
                self.vanishing_factor(other)
            }
            _ => x,
        }
    }
}
