//! Binds a declaration's arguments to the graph's inputs, which gives one row's negative log-likelihood.

use super::{Condition, Freed};
use crate::graph::range::Range;
use crate::graph::{CallSite, Graph, Id, Input, Value};
use crate::library::{Library, Shard, ShardId};
use crate::op::Op;
use crate::syntax::family::{Cut, Declaration, LEVEL, LEVELS, Response, Role, WT};

/// A declaration with one link, and all that it refers to.
pub struct Source<'s, 'a> {
    pub declaration: &'s Declaration,
    pub body: &'s Shard,
    pub link: &'s ShardId,
    pub conditions: &'s [Condition],
    pub library: &'a Library,
}

#[derive(Clone, Copy)]
pub struct LoweredRow {
    pub value: Id,
    /// The condition that every predictor is in its domain.
    pub domain: Id,
}

impl LoweredRow {
    pub fn within_domain(self, graph: &mut Graph) -> Id {
        let outside = graph.number(f64::INFINITY);
        graph.select(self.domain, self.value, outside)
    }
}

/// A predictor after its inverse link.
#[derive(Clone, Copy)]
pub struct Linked {
    pub eta: Id,
    pub mu: Id,
    pub domain: Id,
}

impl Linked {
    pub fn new(graph: &mut Graph, link: &ShardId, predictor: usize) -> Linked {
        let mut eta = graph.input(Input::Eta(predictor), Range::FINITE);
        let mut domain = graph.flag(true);
        if let Some(link) = graph.library.get(link)
            && let Some(condition) = &link.stated.domain
        {
            domain = graph.instantiate(&link, condition, &[eta]);
            eta = graph.input(Input::EtaInDomain(predictor), Range::FINITE.given(condition, 0));
        }
        let mu = graph.call(link, vec![Value::One(eta)]);
        Linked { eta, mu: graph.single(&mu), domain }
    }

    /// The upper and the lower cut of an ordinal row, less eta. The first predictor is the upper one, and the second
    /// is the gap between them, which is free of eta and keeps its digits however narrow it is. At either end of
    /// the scale, the first predictor is the one cut that is not `missing`.
    fn cuts(graph: &mut Graph, link: &ShardId, missing: Option<Cut>) -> Vec<Linked> {
        let own = Linked::new(graph, link, 0);
        let mut beyond = |eta: f64, mu: f64| Linked {
            eta: graph.number(eta),
            mu: graph.number(mu),
            domain: own.domain,
        };
        match missing {
            Some(Cut::Upper) => vec![beyond(f64::INFINITY, 1.0), own],
            Some(Cut::Lower) => vec![own, beyond(f64::NEG_INFINITY, 0.0)],
            None => {
                let zero = graph.number(0.0);
                let tested = graph.input(Input::Eta(1), Range::FINITE);
                let mut domain = graph.raw(Op::Less, &[zero, tested]);
                let gap = graph.input(Input::EtaInDomain(1), Range::POSITIVE);
                let opposite = graph.neg(gap);
                let eta = graph.op(Op::Add, &[own.eta, opposite]);
                if let Some(link) = graph.library.get(link)
                    && let Some(condition) = &link.stated.domain
                {
                    let holds = graph.instantiate(&link, condition, &[eta]);
                    domain = graph.and(domain, holds);
                }
                let mu = graph.call(link, vec![Value::One(eta)]);
                vec![own, Linked { eta, mu: graph.single(&mu), domain }]
            }
        }
    }
}

/// The range of each of the declaration's variables.
pub fn ranges(declaration: &Declaration, conditions: &[Condition]) -> Vec<Range> {
    let range = |slot| {
        // Rows of weight 0 never reach the generated code.
        let is_count = declaration.response != Response::Number && [LEVEL, LEVELS].contains(&slot);
        let widest = if slot == WT || is_count { Range::POSITIVE } else { Range::FINITE };
        let known = conditions.iter().flatten();
        known.fold(widest, |range, condition| range.given(&condition.routine.body, slot))
    };
    (0..declaration.variables().count()).map(range).collect()
}

impl<'a> Source<'_, 'a> {
    pub(super) fn empty_graph(&self) -> Graph<'a> {
        let name = &self.declaration.function.sig.ident;
        Graph::new(self.library, CallSite { span: name.span(), name: name.to_string().into() })
    }

    /// The predictors that stand for eta. Those of the free parameters follow them.
    pub(super) fn eta_predictors(&self) -> usize {
        if self.declaration.response == Response::Ordinal { 2 } else { 1 }
    }

    /// Returns the graph's mistakes, among them a likelihood that ignores eta.
    pub(super) fn require_sound(
        &self,
        graph: &mut Graph,
        value: Id,
    ) -> Result<(), Vec<syn::Error>> {
        if graph.failures.is_empty() && !graph.reads_eta(value) {
            let names = match self.declaration.response {
                Response::Ordinal => "`lower`, `upper`, `lower_eta` and `upper_eta`",
                _ => "`eta`, `mu`, `log_mu` and `log1m_mu`",
            };
            let message = format!(
                "this likelihood ignores eta, so no coefficient would matter: use one of the arguments {names}"
            );
            let name = &self.declaration.function.sig.ident;
            graph.failures.push(syn::Error::new_spanned(name, message));
        }
        if graph.failures.is_empty() { Ok(()) } else { Err(graph.failures.clone()) }
    }

    pub(super) fn lower(&self, graph: &mut Graph, freed: &[Freed]) -> LoweredRow {
        let inner = self.lower_case(graph, freed, None);
        if self.declaration.response != Response::Ordinal {
            return inner;
        }
        // Only within a case can the rewrites see that one end of the interval is a constant.
        let [level, levels] =
            [LEVEL, LEVELS].map(|index| graph.input(Input::Observed(index), Range::POSITIVE));
        graph.give_name(level, "level", false);
        graph.give_name(levels, "levels", false);
        let ends = [(Cut::Lower, graph.number(1.0)), (Cut::Upper, levels)];
        ends.into_iter().fold(inner, |others, (missing, end)| {
            let is_end = graph.raw(Op::Equal, &[level, end]);
            let own = self.lower_case(graph, freed, Some(missing));
            LoweredRow {
                value: graph.select(is_end, own.value, others.value),
                domain: graph.select(is_end, own.domain, others.domain),
            }
        })
    }

    /// `missing` is the cut that an ordinal row lacks at either end of the scale.
    fn lower_case(&self, graph: &mut Graph, freed: &[Freed], missing: Option<Cut>) -> LoweredRow {
        let Source { declaration, body, .. } = *self;
        let linked = match declaration.response {
            Response::Ordinal => Linked::cuts(graph, self.link, missing),
            _ => vec![Linked::new(graph, self.link, 0)],
        };
        let (values, mut domain) = self.free_values(graph, freed);
        linked.iter().for_each(|own| domain = graph.and(domain, own.domain));

        let ranges = ranges(declaration, self.conditions);
        let Linked { eta, mu, .. } = linked[0];
        let mut argument = |role| match role {
            Role::Eta => eta,
            Role::Mu => mu,
            Role::LogMu => graph.ln(mu),
            Role::Log1mMu => {
                let negative = graph.neg(mu);
                graph.built_in("log1p", &[negative])
            }
            Role::Cumulative(cut) => linked[cut as usize].mu,
            Role::CutLessEta(cut) => linked[cut as usize].eta,
            Role::Observed(index) => graph.input(Input::Observed(index), ranges[index]),
            Role::Param(index) => values[index].unwrap_or_else(|| {
                graph.input(Input::Param(index), ranges[declaration.observed.len() + index])
            }),
        };
        let arguments: Vec<Id> = declaration.roles.iter().map(|&role| argument(role)).collect();
        let weight = argument(Role::Observed(WT));
        graph.give_name(weight, "wt", false);
        for (&argument, name) in arguments.iter().zip(&body.routine.locals) {
            graph.give_name(argument, name, false);
        }
        let mut log_likelihood =
            graph.by_cases(&|graph| graph.instantiate(body, &body.routine.body, &arguments));
        if !declaration.roles.contains(&Role::Observed(WT)) {
            log_likelihood = graph.op(Op::Mul, &[weight, log_likelihood]);
        }
        LoweredRow { value: graph.neg(log_likelihood), domain }
    }
}
