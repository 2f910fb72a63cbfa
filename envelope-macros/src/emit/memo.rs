//! What a joint form computes from its parameters alone. Most models have one value of a parameter for all rows,
//! so the CPU keeps these results until the parameters' predictors change. A kernel is told when they do.

use super::dialect::Dialect;
use super::nodes::NodePrinter;
use super::varying;
use crate::graph::{Graph, Id, Input, Level, Node};
use crate::op::Op;
use crate::plan::Plan;
use std::collections::BTreeSet;

/// The runtime's `Memo` has room for this many predictors, and as many results.
const CAPACITY: usize = 12;

#[derive(Default)]
pub struct Memo {
    /// The predictors that the results depend on.
    keys: BTreeSet<usize>,
    pub results: Vec<Id>,
}

impl Memo {
    /// Finds the costly parts of the slopes that read neither eta nor the row.
    pub fn of(plan: &Plan) -> Memo {
        let graph = &plan.graph;
        let roots = plan.roots_of_each_row();
        let has_loop = || varying(graph, &roots).iter().any(|&id| graph.as_final(id).is_some());
        if plan.joint.is_none() || has_loop() {
            return Memo::default();
        }
        let is_costly = |&id: &Id| {
            graph.varies(id) && matches!(graph.node(id), Node::Call(..) | Node::Op(Op::Div, _))
        };
        let is_kept = |id: Id| {
            if !graph.varies(id) || graph.reads_eta(id) || graph.is_flag(id) {
                return false;
            }
            let sources = graph.reachable(&[id], |id| graph.varies(id));
            sources.iter().all(|&id| graph.level(id) != Level::Row) && sources.iter().any(is_costly)
        };
        let outermost = graph.reachable(&roots, |id| graph.varies(id) && !is_kept(id));
        let results =
            Vec::from_iter(outermost.into_iter().filter(|&id| is_kept(id)).take(CAPACITY));
        let key = |id| match graph.node(id) {
            Node::Input(Input::Eta(index) | Input::EtaInDomain(index)) => Some(*index),
            _ => None,
        };
        Memo { keys: varying(graph, &results).into_iter().filter_map(key).collect(), results }
    }

    /// Where a result is kept.
    pub fn place(index: usize, dialect: Dialect) -> String {
        if dialect == Dialect::Lanes {
            format!("memo.results[{index}]")
        } else {
            format!("memo[{index}]")
        }
    }

    /// The statement that brings the results up to date.
    pub fn print(&self, graph: &Graph, dialect: Dialect, mut printer: NodePrinter) -> Vec<String> {
        printer.define(&varying(graph, &self.results));
        for (index, &result) in self.results.iter().enumerate() {
            let text = printer.text(result);
            printer.lines.push(format!("{} = {text};", Memo::place(index, dialect)));
        }
        let keys = Vec::from_iter(self.keys.iter().map(|index| format!("etas[{index}]")));
        let opening = match dialect {
            Dialect::Lanes => format!("if memo.moves_to([{}]) {{", keys.join(", ")),
            _ => dialect.open_if("has_moved"),
        };
        let inner = printer.finish().into_iter().map(|line| format!("    {line}"));
        [opening].into_iter().chain(inner).chain(["}".to_owned()]).collect()
    }
}
