//! The joint form of a declaration, in which a row has several predictors: one or two for eta, and one for each
//! parameter that can be freed.

use super::row::{Source, ranges};
use super::{ParameterLink, Plan, differentiate};
use crate::graph::range::Range;
use crate::graph::terms::Term;
use crate::graph::{Graph, Id, Input, Node};
use crate::op::Op;
use crate::syntax::family::{Response, Variable};
use crate::syntax::{Expr, Kind};
use proc_macro2::{TokenStream, TokenTree};
use std::collections::BTreeSet;

/// The curvatures grow with the square of the predictors, and every build of the declaration pays for them.
const MOST_FREED: usize = 8;

#[derive(Clone)]
pub struct Freed {
    /// Its position among the declaration's parameters.
    pub index: usize,
    pub link: ParameterLink,
}

pub struct Joint {
    pub predictors: usize,
    pub merged: Vec<MergedTerm>,
}

/// A term that is free of eta, such as `lgamma(y + theta)`. The runtime adds up its coefficients over the rows
/// in which it is the same, so that it is computed once for all of them. The sums come back as further columns.
pub struct MergedTerm {
    pub coefficient: Id,
    /// The condition of the branch that computes it.
    pub guard: Id,
    /// The observed columns that it reads, apart from its coefficient.
    pub columns: BTreeSet<usize>,
}

/// The joint form, if there is any use for one, and why each parameter cannot be freed if it cannot.
type Outcome<'a> = (Option<Plan<'a>>, Vec<Result<Freed, String>>);

impl<'a> Source<'_, 'a> {
    /// Frees as many parameters as it can. `links` has those that the parameters name.
    pub fn joint(&self, links: &[Option<ParameterLink>]) -> Result<Outcome<'a>, Vec<syn::Error>> {
        let mut parameters: Vec<_> = links
            .iter()
            .enumerate()
            .map(|(index, link)| self.candidate(index, link.clone()))
            .collect();
        let all: Vec<Freed> = parameters.iter().flatten().cloned().collect();
        if (1..=MOST_FREED).contains(&all.len())
            && let Ok(plan) = self.plan_with(&all)
        {
            return Ok((Some(plan), parameters));
        }
        let has_levels = self.declaration.response != Response::Number;
        let mut plan = has_levels.then(|| self.plan_with(&[])).transpose()?;
        let mut freed = Vec::new();
        for next in all {
            let index = next.index;
            freed.push(next);
            let outcome = match freed.len() <= MOST_FREED {
                true => self.plan_with(&freed).map_err(|failures| failures[0].to_string()),
                false => Err(format!("only the first {MOST_FREED} parameters of a family can")),
            };
            match outcome {
                Ok(wider) => plan = Some(wider),
                Err(cause) => {
                    freed.pop();
                    parameters[index] = Err(cause);
                }
            }
        }
        Ok((plan, parameters))
    }

    /// Each condition, as typed and as the compiler understands it.
    fn each_condition(&self) -> impl Iterator<Item = (&TokenStream, &super::Condition)> {
        self.declaration.variables().filter_map(|own| own.condition.as_ref()).zip(self.conditions)
    }

    fn candidate(&self, index: usize, named: Option<ParameterLink>) -> Result<Freed, String> {
        let slot = self.declaration.observed.len() + index;
        for (typed, condition) in self.each_condition() {
            if !mentions(typed, &self.declaration.params[index]) {
                continue;
            }
            match condition {
                None => return Err(format!("the compiler cannot read the condition `{typed}`")),
                Some(own) if is_discrete(&own.routine.body, slot) => {
                    return Err(format!("the condition `{typed}` allows only separate values"));
                }
                Some(_) => {}
            }
        }
        let range = ranges(self.declaration, self.conditions)[slot];
        Ok(Freed { index, link: named.unwrap_or_else(|| ParameterLink::covering(range)) })
    }

    fn plan_with(&self, freed: &[Freed]) -> Result<Plan<'a>, Vec<syn::Error>> {
        let predictors = self.eta_predictors() + freed.len();
        let mut graph = self.empty_graph();
        let row = self.lower(&mut graph, freed);
        let whole = row.within_domain(&mut graph);
        let split = graph.terms(whole, true);
        let mut merged = Vec::new();
        let mut terms = Vec::new();
        for term in split.terms {
            if self.is_worth_merging(&graph, term) {
                terms.push(self.merge(&mut graph, term, &mut merged));
            } else {
                terms.extend(graph.guard_against_zero(term));
            }
        }
        let (constant, branches) = differentiate(&mut graph, split.constant, &terms, predictors);
        self.require_sound(&mut graph, row.value)?;
        let has_domain = graph.varies(row.domain);
        let as_written = self.as_written(&mut graph, freed);
        let joint = Some(Joint { predictors, merged });
        Ok(Plan { has_domain, as_written, joint, ..Plan::new(graph, constant, branches, None) })
    }

    /// Whether the term is free of eta, and calls more than the exponential that every row needs anyway.
    fn is_worth_merging(&self, graph: &Graph, term: Term) -> bool {
        let is_costly = |&id: &Id| {
            graph.varies(id) && matches!(graph.node(id), Node::Call(shard, _) if &**shard != "exp")
        };
        !graph.reads_eta(term.atom)
            && graph.reachable(&[term.atom], |id| graph.varies(id)).iter().any(is_costly)
    }

    fn merge(&self, graph: &mut Graph, term: Term, merged: &mut Vec<MergedTerm>) -> Term {
        let zero = graph.number(0.0);
        let column = Input::Observed(self.declaration.observed.len() + merged.len());
        let columns = graph.reachable(&[term.atom], |_| true).into_iter().filter_map(|id| {
            match graph.node(id) {
                Node::Input(Input::Observed(index)) => Some(*index),
                _ => None,
            }
        });
        let columns = columns.collect();
        let own = graph.select(term.guard, term.coefficient, zero);
        let coefficient = graph.input(column, Range::FINITE);
        graph.give_name(coefficient, "merged", true);
        let vanishes = graph.raw(Op::Equal, &[coefficient, zero]);
        let guard = graph.not(vanishes);
        merged.push(MergedTerm { coefficient: own, guard, columns });
        Term { guard, coefficient, atom: term.atom }
    }

    /// The value of each parameter that is freed, and the condition that they are all allowed.
    pub(super) fn free_values(&self, graph: &mut Graph, freed: &[Freed]) -> (Vec<Option<Id>>, Id) {
        let first = self.declaration.observed.len();
        let ranges = ranges(self.declaration, self.conditions);
        let may_be_fixed = freed.len() > 1 || self.declaration.response != Response::Number;
        let mut values = vec![None; self.declaration.params.len()];
        let mut domain = graph.flag(true);
        // The conditions are tested on values whose ranges do not yet assume them.
        let mut tested = values.clone();
        let mut images = ranges.clone();
        for (predictor, &Freed { index, ref link }) in (self.eta_predictors()..).zip(freed) {
            let linked =
                link.lower(graph, predictor, ranges[first + index], may_be_fixed.then_some(index));
            graph.free(predictor, linked.mu);
            domain = graph.and(domain, linked.domain);
            values[index] = Some(linked.mu);
            tested[index] = Some(match link {
                ParameterLink::Identity => graph.input(Input::Eta(predictor), Range::FINITE),
                _ => linked.mu,
            });
            images[first + index] = link.image();
        }
        let inputs = |graph: &mut Graph, ranges: &[Range], given: &[Option<Id>]| -> Vec<Id> {
            let input = |(slot, &range): (usize, &Range)| match slot.checked_sub(first) {
                None => graph.input(Input::Observed(slot), range),
                Some(index) => given
                    .get(index)
                    .copied()
                    .flatten()
                    .unwrap_or_else(|| graph.input(Input::Param(index), range)),
            };
            ranges.iter().enumerate().map(input).collect()
        };
        for (typed, condition) in self.each_condition() {
            let is_moved =
                freed.iter().any(|own| mentions(typed, &self.declaration.params[own.index]));
            let Some(condition) = condition.as_ref().filter(|_| is_moved) else { continue };
            // A bound that the link keeps must not become a wall where the link rounds to it.
            let mut scratch = self.empty_graph();
            let arguments = inputs(&mut scratch, &images, &[]);
            let always = scratch.instantiate(condition, &condition.routine.body, &arguments);
            if !scratch.is(always, 1.0) {
                let arguments = inputs(graph, &ranges, &tested);
                let holds = graph.instantiate(condition, &condition.routine.body, &arguments);
                domain = graph.and(domain, holds);
            }
        }
        (values, domain)
    }
}

fn mentions(tokens: &TokenStream, variable: &Variable) -> bool {
    tokens.clone().into_iter().any(|token| match token {
        TokenTree::Ident(name) => name == variable.name,
        TokenTree::Group(group) => mentions(&group.stream(), variable),
        _ => false,
    })
}

/// Whether a condition can hold only where something that the variable enters equals something else.
fn is_discrete(condition: &Expr, slot: usize) -> bool {
    match &condition.kind {
        Kind::Op(Op::Equal, _) => {
            condition.contains(&|kind| matches!(kind, Kind::Local(own) if *own == slot))
        }
        Kind::If(first, second, no) if matches!(no.kind, Kind::Flag(false)) => {
            is_discrete(first, slot) || is_discrete(second, slot)
        }
        Kind::If(first, yes, second) if matches!(yes.kind, Kind::Flag(true)) => {
            is_discrete(first, slot) && is_discrete(second, slot)
        }
        _ => false,
    }
}
