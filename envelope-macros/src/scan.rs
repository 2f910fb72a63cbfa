//! Evaluates a plan during expansion, one row and one eta at a time.

use crate::graph::{Graph, Id, Input, Node};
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
        let all = branches().flat_map(|b| [b.guard, b.value, b.slope, b.curvature]);
        Scan {
            plan,
            observed,
            values: HashMap::new(),
            fixed_nodes: nodes(all.chain([plan.constant]).collect(), false),
            slope_nodes: nodes(branches().flat_map(|b| [b.value, b.slope]).collect(), true),
            curvature_nodes: nodes(branches().map(|b| b.curvature).collect(), true),
        }
    }

    /// Takes a row's observed values and then the parameters, and returns the row's constant.
    pub fn load(&mut self, setting: &[f64]) -> f64 {
        run(&self.plan.graph, &mut self.values, &self.fixed_nodes, |input| match input {
            Input::Observed(index) => setting[index],
            Input::Param(index) => setting[self.observed + index],
            _ => f64::NAN,
        });
        self.values[&self.plan.constant]
    }

    /// The negative log-likelihood less its constant, and its slope.
    pub fn value_and_slope(&mut self, eta: f64) -> (f64, f64) {
        run(&self.plan.graph, &mut self.values, &self.slope_nodes, |_| eta);
        (self.total(|branch| branch.value), self.total(|branch| branch.slope))
    }

    pub fn curvature(&mut self, eta: f64) -> f64 {
        run(&self.plan.graph, &mut self.values, &self.curvature_nodes, |_| eta);
        self.total(|branch| branch.curvature)
    }

    fn total(&self, part: fn(&Branch) -> Id) -> f64 {
        let active = self.plan.branches.iter().filter(|branch| self.values[&branch.guard] != 0.0);
        active.map(|branch| self.values[&part(branch)]).sum()
    }
}

fn run(graph: &Graph, values: &mut HashMap<Id, f64>, nodes: &[Id], input: impl Fn(Input) -> f64) {
    for &id in nodes {
        let operands: Vec<f64> = graph.operands(id).iter().map(|id| values[id]).collect();
        let value = match graph.node(id) {
            Node::Input(which) => input(*which),
            _ => graph.apply(id, &operands),
        };
        values.insert(id, value);
    }
}
