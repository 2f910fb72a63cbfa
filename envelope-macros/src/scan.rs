//! Evaluates a plan during expansion, one row and one eta at a time.

use crate::graph::{Graph, Id, Input, Node};
use crate::interpret::MOST_ITERATIONS;
use crate::plan::{Branch, Plan};
use std::collections::HashMap;

pub struct Scan<'p, 'g> {
    plan: &'p Plan<'g>,
    observed: usize,
    values: HashMap<Id, f64>,
    fixed_nodes: Vec<Id>,
    slope_nodes: Vec<Id>,
    curvature_nodes: Vec<Id>,
}

impl<'p, 'g> Scan<'p, 'g> {
    /// For a declaration with this many observed columns.
    pub fn new(plan: &'p Plan<'g>, observed: usize) -> Self {
        let graph = &plan.graph;
        let nodes = |roots: Vec<Id>, varying: bool| -> Vec<Id> {
            let all = graph.reachable(&roots, |_| true).into_iter();
            all.filter(|&id| graph.varies(id) == varying).collect()
        };
        let branches = || plan.branches.iter();
        let all = branches().flat_map(Branch::roots);
        Scan {
            plan,
            observed,
            values: HashMap::new(),
            fixed_nodes: nodes(all.chain([plan.constant]).collect(), false),
            slope_nodes: nodes(
                branches().flat_map(|b| [&[b.value], &b.slopes[..]].concat()).collect(),
                true,
            ),
            curvature_nodes: nodes(branches().flat_map(|b| b.curvatures.clone()).collect(), true),
        }
    }

    /// The nodes that one curvature takes to compute.
    pub fn effort(&self) -> usize {
        self.curvature_nodes.iter().map(|&id| self.plan.repeats(id)).sum()
    }

    /// Takes a row's observed values and then the parameters, and returns the row's constant.
    pub fn load(&mut self, setting: &[f64]) -> f64 {
        self.run_fixed(&self.fixed_nodes.clone(), setting);
        self.values[&self.plan.constant]
    }

    /// The coefficients of any merged terms come after the parameters.
    fn run_fixed(&mut self, nodes: &[Id], setting: &[f64]) {
        let merged = self.plan.joint.as_ref().map_or(0, |joint| joint.merged.len());
        run(&self.plan.graph, &mut self.values, nodes, |input| match input {
            Input::Observed(index) if index < self.observed => setting[index],
            Input::Observed(index) => setting[setting.len() - merged + index - self.observed],
            Input::Param(index) => setting[self.observed + index],
            _ => f64::NAN,
        });
    }

    /// The negative log-likelihood less its constant, and its slope.
    pub fn value_and_slope(&mut self, eta: f64) -> (f64, f64) {
        run(&self.plan.graph, &mut self.values, &self.slope_nodes, |_| eta);
        (self.total(|branch| branch.value), self.total(|branch| branch.slopes[0]))
    }

    pub fn curvature(&mut self, eta: f64) -> f64 {
        run(&self.plan.graph, &mut self.values, &self.curvature_nodes, |_| eta);
        self.total(|branch| branch.curvatures[0])
    }

    /// The slopes and the curvatures of a joint form, after its value less its constant.
    #[cfg(test)]
    pub fn joint(&mut self, etas: &[f64]) -> Vec<f64> {
        let eta = |input| {
            if let Input::Eta(index) | Input::EtaInDomain(index) = input {
                etas[index]
            } else {
                f64::NAN
            }
        };
        run(&self.plan.graph, &mut self.values, &self.slope_nodes, eta);
        run(&self.plan.graph, &mut self.values, &self.curvature_nodes, eta);
        let count = self.plan.branches[0].roots().count();
        (1..count).map(|index| self.total(|branch| branch.roots().nth(index).unwrap())).collect()
    }

    /// A row's own coefficient of each term that a joint form merges.
    #[cfg(test)]
    pub fn merged(&mut self, setting: &[f64]) -> Vec<f64> {
        let graph = &self.plan.graph;
        let roots = Vec::from_iter(
            self.plan.joint.iter().flat_map(|joint| &joint.merged).map(|term| term.coefficient),
        );
        self.run_fixed(&Vec::from_iter(graph.reachable(&roots, |_| true)), setting);
        roots.iter().map(|root| self.values[root]).collect()
    }

    fn total(&self, part: impl Fn(&Branch) -> Id) -> f64 {
        let active = self.plan.branches.iter().filter(|branch| self.values[&branch.guard] != 0.0);
        active.map(|branch| self.values[&part(branch)]).sum()
    }
}

fn run(graph: &Graph, values: &mut HashMap<Id, f64>, nodes: &[Id], input: impl Fn(Input) -> f64) {
    for &id in nodes.iter().filter(|&&id| graph.inside(id).is_none()) {
        let value = match graph.node(id) {
            Node::Input(which) => input(*which),
            _ => run_loop(graph, values, id).unwrap_or_else(|| apply(graph, values, id)),
        };
        values.insert(id, value);
    }
}

fn apply(graph: &Graph, values: &HashMap<Id, f64>, id: Id) -> f64 {
    graph.apply(id, &Vec::from_iter(graph.operands(id).iter().map(|id| values[id])))
}

/// The node's value, if it is the result of a kept loop. That is NaN if the loop runs too long.
fn run_loop(graph: &Graph, values: &mut HashMap<Id, f64>, id: Id) -> Option<f64> {
    let (number, stop, recurrences) = graph.as_final(id)?;
    let kept = graph.kept_loop(number);
    let mut body = graph.reachable(graph.operands(id), |id| graph.inside(id).is_some());
    body.retain(|&id| graph.inside(id).is_some());
    let mut state = Vec::from_iter(recurrences.iter().map(|[_, initial, _]| values[initial]));
    for step in 0..kept.steps {
        if step == MOST_ITERATIONS {
            return Some(f64::NAN);
        }
        values.extend(recurrences.iter().map(|[input, ..]| *input).zip(state));
        for &id in &body {
            let value = match graph.node(id) {
                Node::Input(Input::Counter(_)) => kept.counter_at(step),
                Node::Input(_) => continue,
                _ => apply(graph, values, id),
            };
            values.insert(id, value);
        }
        state = recurrences.iter().map(|[.., next]| values[next]).collect();
        if values[&stop] != 0.0 {
            break;
        }
    }
    state.first().copied()
}
