//! Logarithms of sums, whose terms may have either sign.
//!
//! A sum is first tried as it is typed. If that is not proved to be on the log scale, it is multiplied
//! out, and tried as a line in one probability or as a difference of two. Each form has a condition,
//! and where none holds the sum is computed as written.

use super::difference::Difference;
use super::terms::{Term, Terms};
use super::{Graph, Id, Node};
use crate::op::Op;
use std::f64::consts::{FRAC_PI_2, PI};

/// One way to take a sum's logarithm, and the condition under which it is right.
struct GuardedForm {
    condition: Id,
    form: Form,
}

#[derive(Clone, Copy)]
enum Form {
    /// Two terms that are not negative.
    Terms(Id, Id),
    /// Two such terms, measured from one end of a line whose constant the author typed as `typed`. The
    /// plain sum is kept where it is intact, or `ln(1 - p)` at a tiny `p` would lose its relative accuracy.
    FromEnd {
        end: Id,
        rest: Id,
        typed: Id,
    },
    Difference(Difference),
}

impl Graph<'_> {
    pub(super) fn ln_of_sum(&mut self, sum: Id) -> Id {
        let plain = match self.as_op(sum, Op::Add) {
            Some([one, x]) if self.is(one, 1.0) => Node::Call("log1p".into(), vec![x]),
            _ => Node::Call("ln".into(), vec![sum]),
        };
        let plain = self.intern(plain);
        self.guarded_forms(sum).into_iter().rev().fold(
            plain,
            |otherwise, GuardedForm { condition, form }| {
                let stable = match form {
                    Form::Terms(a, b) => self.ln_of_terms(a, b),
                    Form::FromEnd { end, rest, typed } => {
                        let is_intact = self.is_intact(sum, typed);
                        let stable = self.ln_of_terms(end, rest);
                        self.select(is_intact, plain, stable)
                    }
                    Form::Difference(difference) => self.ln_of_difference(difference),
                };
                self.select(condition, stable, otherwise)
            },
        )
    }

    pub(super) fn log_scale_of_sum(&mut self, sum: Id) -> Option<Id> {
        let conditions =
            self.guarded_forms(sum).into_iter().map(|GuardedForm { condition, form }| match form {
                Form::Difference(difference) => {
                    let is_clear = self.is_clear_of_zero(difference);
                    self.and(condition, is_clear)
                }
                _ => condition,
            });
        let conditions: Vec<Id> = conditions.collect();
        conditions.into_iter().reduce(|any, condition| self.or(any, condition))
    }

    /// The condition that a sum has neither cancelled much of its constant nor come near to underflow.
    fn is_intact(&mut self, sum: Id, constant: Id) -> Id {
        let quarter = self.number(0.25);
        let size = self.raw(Op::Abs, &[constant]);
        let limit = self.raw(Op::Mad, &[quarter, size, quarter]);
        self.raw(Op::Less, &[limit, sum])
    }

    /// `ln(a + b)`. Neither term may be negative, but either may be 0.
    fn ln_of_terms(&mut self, a: Id, b: Id) -> Id {
        if self.is(a, 0.0) {
            return self.ln(b);
        }
        let ln_a = self.ln(a);
        let ln_b = self.ln(b);
        if self.varies(a) || !self.range(a).is_positive() {
            // Where the slopes need no guard against two zeros, a value without one shares their exponential.
            let needs_guard = self.built_in("log_odds", &[ln_a, ln_b]) != self.sub(ln_a, ln_b);
            return self
                .built_in(if needs_guard { "log_sum" } else { "logspace_add" }, &[ln_a, ln_b]);
        }
        let log_odds = self.sub(ln_b, ln_a);
        let softplus = self.built_in("log1pexp", &[log_odds]);
        self.add(ln_a, softplus)
    }

    /// The first form whose condition holds is the one to take.
    fn guarded_forms(&mut self, sum: Id) -> Vec<GuardedForm> {
        let Some([a, b]) = self.as_op(sum, Op::Add) else { return Vec::new() };
        let mut forms = Vec::from_iter(self.guarded_form(a, b, Form::Terms(a, b)));
        if forms.iter().any(|form| self.is(form.condition, 1.0)) {
            return forms;
        }
        let typed = self.terms(sum, false);
        let Terms { constant, terms } = self.in_probabilities(&typed);
        let further = match terms[..] {
            [only] => {
                let is_as_typed = typed.terms.iter().any(|term| term.atom == only.atom);
                self.forms_from_ends(constant, only, typed.constant, is_as_typed)
            }
            [first, second] => self.forms_of_pair(sum, constant, [first, second]),
            _ => Vec::new(),
        };
        for form in further {
            if forms.iter().all(|known| known.condition != form.condition) {
                forms.push(form);
            }
        }
        forms
    }

    fn guarded_form(&mut self, a: Id, b: Id, form: Form) -> Option<GuardedForm> {
        Some(GuardedForm { condition: self.all_on_log_scale(&[a, b])?, form })
    }

    /// `k + c p` is also `(k + c) - c (1 - p)`. If the sum is never negative, then one of these two has no
    /// negative term.
    fn forms_from_ends(
        &mut self,
        constant: Id,
        term: Term,
        typed: Id,
        is_as_typed: bool,
    ) -> Vec<GuardedForm> {
        let mut ends = vec![(constant, self.mul(term.coefficient, term.atom))];
        if let Some(complement) = self.complement(term.atom) {
            let end = self.settled_sum(constant, term.coefficient);
            let opposite = self.neg(term.coefficient);
            ends.push((end, self.mul(opposite, complement)));
        }
        let from_end = |(end, rest)| {
            // A lone product is accurate everywhere.
            let is_product = is_as_typed && self.is(end, 0.0);
            let form = if is_product {
                Form::Terms(end, rest)
            } else {
                Form::FromEnd { end, rest, typed }
            };
            self.guarded_form(end, rest, form)
        };
        ends.into_iter().filter_map(from_end).collect()
    }

    fn forms_of_pair(
        &mut self,
        sum: Id,
        mut constant: Id,
        mut terms: [Term; 2],
    ) -> Vec<GuardedForm> {
        // `c - c p` is `c (1 - p)`, which leaves no constant.
        for term in &mut terms {
            let rest = self.settled_sum(constant, term.coefficient);
            if self.is(rest, 0.0)
                && let Some(atom) = self.complement(term.atom)
            {
                *term = Term { coefficient: constant, atom, ..*term };
                constant = rest;
            }
        }
        let [a, b] = terms.map(|term| self.mul(term.coefficient, term.atom));
        let pair = self.raw(Op::Add, &[a, b]);
        if !self.is(constant, 0.0) {
            let is_new = self.as_op(sum, Op::Add) != Some([constant, pair]);
            let regrouped =
                is_new.then(|| self.guarded_form(constant, pair, Form::Terms(constant, pair)));
            return Vec::from_iter(regrouped.flatten());
        }
        let mut forms = Vec::from_iter(self.guarded_form(a, b, Form::Terms(a, b)));
        for (plus, minus) in [(terms[0], terms[1]), (terms[1], terms[0])] {
            if let Some((condition, difference)) = self.difference(plus, minus) {
                forms.push(GuardedForm { condition, form: Form::Difference(difference) });
            }
        }
        forms
    }

    /// The same sum, with `atan` and `tanh` written as distribution functions, and with each
    /// probability's complement written as 1 less that probability. All of this holds for any values.
    fn in_probabilities(&mut self, typed: &Terms) -> Terms {
        let zero = self.number(0.0);
        let mut shifts = zero;
        let mut terms: Vec<Term> = Vec::new();
        for &term in &typed.terms {
            // A sum of more than two distinct terms is of no use, so no more need be compared.
            let known: Vec<Id> = terms.iter().map(|other| other.atom).take(2).collect();
            let (shift, scale, atom) = self.as_probability(term.atom, &known);
            let [shift, scale] = [shift, scale].map(|value| self.number(value));
            let shift = self.mul(shift, term.coefficient);
            shifts = self.raw(Op::Add, &[shifts, shift]);
            let coefficient = self.raw(Op::Mul, &[scale, term.coefficient]);
            terms = self.join(terms, vec![Term { coefficient, atom, ..term }]);
        }
        for term in &mut terms {
            term.coefficient = self.cancelled_sum(term.coefficient, zero);
        }
        terms.retain(|term| !self.is(term.coefficient, 0.0));
        Terms { constant: self.settled_sum(typed.constant, shifts), terms }
    }

    /// `atom` as `shift + scale * probability`.
    fn as_probability(&mut self, atom: Id, known: &[Id]) -> (f64, f64, Id) {
        if let Some(x) = self.argument_of(atom, "atan") {
            return (-FRAC_PI_2, PI, self.built_in("cauchy_cdf", &[x]));
        }
        if let Some(x) = self.argument_of(atom, "f64_tanh") {
            let twice = self.add(x, x);
            return (-1.0, 2.0, self.built_in("logistic", &[twice]));
        }
        match known.iter().find(|&&other| self.complement(other) == Some(atom)) {
            Some(&other) => (1.0, -1.0, other),
            None => (0.0, 1.0, atom),
        }
    }
}
