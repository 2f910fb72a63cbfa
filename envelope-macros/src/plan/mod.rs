//! From a declaration and one link to what each part of the generated code computes.

mod joint;
mod parameter_link;
mod row;
#[cfg(test)]
mod tests;

pub use joint::{Freed, Joint};
pub use parameter_link::ParameterLink;
pub use row::{Source, ranges};

use crate::graph::quick::Exponential;
use crate::graph::terms::Term;
use crate::graph::{Graph, Id, Input, Level, Mode, Node};
use crate::library::Shard;
use crate::op::Op;

/// A condition on the data or the parameters, where the compiler understands it.
pub type Condition = Option<Shard>;

/// What the rows in which `guard` holds add to the negative log-likelihood and its derivatives.
pub struct Branch {
    pub guard: Id,
    pub value: Id,
    /// One for each predictor.
    pub slopes: Vec<Id>,
    /// The diagonal, and then what lies below it, row by row.
    pub curvatures: Vec<Id>,
}

impl Branch {
    pub fn roots(&self) -> impl Iterator<Item = Id> {
        [self.guard, self.value]
            .into_iter()
            .chain(self.slopes.iter().chain(&self.curvatures).copied())
    }
}

/// As a [`Branch`], with the new odds if it has the pooled term.
pub struct QuickBranch {
    pub guard: Id,
    pub value: Id,
    pub slope: Id,
    pub odds: Option<Id>,
}

/// A cheaper value and slope, which hold for some data and a bounded eta, or else are not finite.
pub struct QuickForm {
    pub branches: Vec<QuickBranch>,
    pub power: Option<Exponential>,
    /// The row's weight in the pooled term, and the logarithm that it multiplies.
    pub pool: Option<[Id; 2]>,
}

pub struct Plan<'a> {
    pub graph: Graph<'a>,
    /// A row's part that does not depend on eta.
    pub constant: Id,
    pub branches: Vec<Branch>,
    pub quick: Option<QuickForm>,
    /// What is computed ahead for each row.
    pub row: Vec<Id>,
    /// What is computed ahead from the parameters alone.
    pub shared: Vec<Id>,
    /// Whether the link rules out some values of eta.
    pub has_domain: bool,
    /// The negative log-likelihood by the plain function's own steps. A derivative has none.
    pub as_written: Option<Id>,
    /// What a form with several predictors has besides.
    pub joint: Option<Joint>,
}

impl<'a> Source<'_, 'a> {
    /// The form in which every parameter is fixed.
    pub fn plan(&self) -> Result<Plan<'a>, Vec<syn::Error>> {
        let mut graph = self.empty_graph();
        let row = self.lower(&mut graph, &[]);
        let whole = row.within_domain(&mut graph);
        let split = graph.terms(whole, true);
        let guarded = guarded(&mut graph, &split.terms);
        let (constant, branches) = differentiate(&mut graph, split.constant, &guarded, 1);
        self.require_sound(&mut graph, row.value)?;
        // Both forms must leave out the same constant.
        let has_loop =
            graph.reachable(&[whole], |_| true).iter().any(|&id| graph.as_final(id).is_some());
        let quick = if constant == split.constant && !has_loop {
            quick_form(&mut graph, split.terms)
        } else {
            None
        };
        let has_domain = graph.varies(row.domain);
        let as_written = self.as_written(&mut graph, &[]);
        Ok(Plan { has_domain, as_written, ..Plan::new(graph, constant, branches, quick) })
    }

    /// The derivative of the negative log-likelihood in one parameter, as a likelihood without slopes, or
    /// why there is none. It means nothing outside the link's domain.
    pub fn in_parameter(&self, index: usize) -> Result<Plan<'a>, String> {
        let mut graph = self.empty_graph().in_parameter(index);
        let row = self.lower(&mut graph, &[]);
        let derivative = graph.derivative(row.value);
        let split = graph.terms(derivative, true);
        let guarded = guarded(&mut graph, &split.terms);
        let (constant, branches) = differentiate(&mut graph, split.constant, &guarded, 1);
        if let Some(failure) = graph.failures.first() {
            return Err(failure.to_string());
        }
        Ok(Plan::new(graph, constant, branches, None))
    }

    fn as_written(&self, graph: &mut Graph, freed: &[Freed]) -> Option<Id> {
        let row = graph.in_mode(Mode::AsWritten, |graph| self.lower(graph, freed));
        graph.failures.is_empty().then_some(row.value)
    }
}

impl<'a> Plan<'a> {
    /// The values and the slopes, apart from those of merged terms, which few rows compute.
    pub fn roots_of_each_row(&self) -> Vec<Id> {
        let merged = self.joint.iter().flat_map(|joint| &joint.merged);
        let is_merged = |guard| merged.clone().any(|term| term.guard == guard);
        let branches = self.branches.iter().filter(|branch| !is_merged(branch.guard));
        branches.flat_map(|branch| branch.slopes.iter().copied().chain([branch.value])).collect()
    }

    /// How often a row computes this node for one point.
    pub fn repeats(&self, id: Id) -> usize {
        self.graph.inside(id).map_or(1, |number| self.graph.kept_loop(number).usual_steps())
    }

    fn new(
        graph: Graph<'a>,
        constant: Id,
        branches: Vec<Branch>,
        quick: Option<QuickForm>,
    ) -> Self {
        let (row, shared) = hoisted(&graph, &branches, quick.as_ref());
        Plan {
            graph,
            constant,
            branches,
            quick,
            row,
            shared,
            has_domain: false,
            as_written: None,
            joint: None,
        }
    }
}

/// The derivative in one predictor. A derivative in a parameter is wanted for its value alone, so it gets 0.
fn slope_in(graph: &mut Graph, predictor: usize, x: Id) -> Id {
    if graph.is_in_parameter() { graph.number(0.0) } else { graph.derivative_in(predictor, x) }
}

fn guarded(graph: &mut Graph, terms: &[Term]) -> Vec<Term> {
    terms.iter().flat_map(|&term| graph.guard_against_zero(term)).collect()
}

/// Each guard, with the value and the slopes of its terms. One that always holds comes first.
fn sum_by_guard(
    graph: &mut Graph,
    terms: &[Term],
    further: Option<Id>,
    predictors: usize,
) -> Vec<Branch> {
    let mut guards: Vec<Id> = terms.iter().map(|term| term.guard).chain(further).collect();
    guards.sort_by_key(|&guard| (graph.level(guard) != Level::Constant, guard));
    guards.dedup();
    guards.retain(|&guard| !graph.is(guard, 0.0));

    let zero = graph.number(0.0);
    let sums = |guard| {
        let mut value = zero;
        let mut slopes = vec![zero; predictors];
        for term in terms.iter().filter(|term| term.guard == guard) {
            let merged = graph.merge_primitives(term.atom);
            let derivatives =
                Vec::from_iter((0..predictors).map(|j| slope_in(graph, j, term.atom)));
            let product = graph.raw(Op::Mul, &[term.coefficient, merged]);
            value = graph.raw(Op::Add, &[value, product]);
            for (slope, derivative) in slopes.iter_mut().zip(derivatives) {
                let product = graph.mul(term.coefficient, derivative);
                *slope = graph.add(*slope, product);
            }
        }
        Branch { guard, value, slopes, curvatures: Vec::new() }
    };
    guards.into_iter().map(sums).collect()
}

/// Returns the constant with what the terms add to it, and the branches.
fn differentiate(
    graph: &mut Graph,
    mut constant: Id,
    terms: &[Term],
    predictors: usize,
) -> (Id, Vec<Branch>) {
    let zero = graph.number(0.0);
    let below = (0..predictors).flat_map(|j| (0..j).map(move |other| (j, other)));
    let pairs: Vec<_> = (0..predictors).map(|j| (j, j)).chain(below).collect();
    let mut guards = Vec::new();
    let mut roots = Vec::new();
    for Branch { guard, value, slopes, .. } in sum_by_guard(graph, terms, None, predictors) {
        guards.push(guard);
        let curvatures =
            Vec::from_iter(pairs.iter().map(|&(j, other)| slope_in(graph, j, slopes[other])));
        // Merged primitives may have a part in common, as `ln mu` and `ln(1 - mu)` do.
        let regrouped = graph.terms(value, false);
        let extra = graph.select(guard, regrouped.constant, zero);
        constant = graph.raw(Op::Add, &[constant, extra]);
        roots.push(regrouped.terms.iter().fold(zero, |sum, term| {
            let product = graph.raw(Op::Mul, &[term.coefficient, term.atom]);
            graph.raw(Op::Add, &[sum, product])
        }));
        roots.extend(slopes.into_iter().chain(curvatures).map(|root| graph.merge_primitives(root)));
    }
    let roots = if predictors > 1 { graph.share_exponentials(&roots) } else { roots };
    let roots = graph.expand_products(&roots);
    // The value and the slopes are computed together, and the curvatures by themselves.
    let width = 1 + predictors;
    let (first, second): (Vec<_>, Vec<_>) =
        roots.chunks(width + pairs.len()).map(|all| all.split_at(width)).unzip();
    let first = graph.fuse(&first.concat());
    let second = graph.fuse(&second.concat());
    let branches = (guards.into_iter().zip(first.chunks(width)).zip(second.chunks(pairs.len())))
        .map(|((guard, first), second)| Branch {
            guard,
            value: first[0],
            slopes: first[1..].to_vec(),
            curvatures: second.to_vec(),
        })
        .collect();
    (constant, branches)
}

/// The quick form, if there is anything to gain.
fn quick_form(graph: &mut Graph, mut terms: Vec<Term>) -> Option<QuickForm> {
    let pool = graph.pool(&mut terms);
    let zero = graph.number(0.0);
    let terms = guarded(graph, &terms);
    let sums = sum_by_guard(graph, &terms, pool.as_ref().map(|pool| pool.guard), 1);
    let mut roots = Vec::new();
    for &Branch { guard, value, ref slopes, .. } in &sums {
        let pool = pool.as_ref().filter(|pool| pool.guard == guard);
        let slope = graph.raw(Op::Add, &[slopes[0], pool.map_or(zero, |pool| pool.slope)]);
        let odds = pool.map_or(zero, |pool| pool.odds);
        roots.extend([value, graph.merge_primitives(slope), graph.merge_primitives(odds)]);
    }
    let power = graph.factor_exponentials(&mut roots);
    let roots = graph.expand_products(&roots);
    let roots = graph.fuse(&roots);
    let branches = (sums.iter().zip(roots.chunks(3)))
        .map(|(&Branch { guard, .. }, parts)| QuickBranch {
            guard,
            value: parts[0],
            slope: parts[1],
            odds: Some(parts[2]).filter(|&odds| odds != zero),
        })
        .collect();
    let pool = pool.map(|pool| [pool.weight, graph.pooled_logarithm()]);
    (power.is_some() || pool.is_some()).then_some(QuickForm { branches, power, pool })
}

/// The fixed values that the code for each point reads, the careful form's first: those of a row, and
/// the shared ones. A sign costs nothing, so it is not stored.
fn hoisted(graph: &Graph, branches: &[Branch], quick: Option<&QuickForm>) -> (Vec<Id>, Vec<Id>) {
    let is_computed_late = |id| {
        graph.varies(id)
            || graph.negated(id).is_some()
            || matches!(graph.node(id), Node::Input(Input::Counter(_)))
    };
    let read_by = |roots: Vec<Id>| {
        let mut nodes = graph.reachable(&roots, is_computed_late);
        nodes.retain(|&id| !is_computed_late(id) && graph.level(id) != Level::Constant);
        nodes
    };
    let careful = read_by(branches.iter().flat_map(Branch::roots).collect());
    let roots = quick.into_iter().flat_map(|quick| {
        let parts = |b: &QuickBranch| [b.guard, b.value, b.slope].into_iter().chain(b.odds);
        quick.branches.iter().flat_map(parts).chain(quick.power.as_ref().map(|power| power.value))
    });
    let further = read_by(roots.collect());
    careful
        .iter()
        .chain(further.difference(&careful))
        .partition(|&&id| graph.level(id) == Level::Row)
}
