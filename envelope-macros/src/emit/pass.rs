//! The code for one point and row. What only one branch needs is computed inside that branch.

use super::dialect::Dialect;
use super::functions::Functions;
use super::memo::Memo;
use super::nodes::NodePrinter;
use super::slots::{Slots, index_of};
use super::{predictor, varying, varying_given};
use crate::graph::{Graph, Id, Input, Node};
use crate::plan::{Branch, Plan, QuickForm};
use envelope_templates::Slot;
use std::collections::BTreeSet;

#[derive(Clone, Copy)]
enum Target {
    /// A sum that comes from the rows before.
    Total(&'static str),
    /// A sum that starts at 0. In a joint form, it is one entry of an array.
    Sum(&'static str, Option<usize>),
    /// A variable that the part replaces.
    State(&'static str),
    Result,
}

/// Parts of the graph, and where they go.
type Parts = Vec<(Target, Id)>;

/// Each set of parts may have a condition on the row.
pub struct Pass(Vec<(Option<Id>, Parts)>);

const VALUE: Target = Target::Total("value");
const SLOPE: Target = Target::Sum("slope", None);

impl Pass {
    pub fn slope(plan: &Plan) -> Pass {
        let parts = |b: &Branch| {
            [(VALUE, b.value)].into_iter().chain(sums(plan, "slope", &b.slopes)).collect()
        };
        Pass(plan.branches.iter().map(|b| (Some(b.guard), parts(b))).collect())
    }

    pub fn curvature(plan: &Plan) -> Pass {
        let branches = plan.branches.iter();
        Pass(branches.map(|b| (Some(b.guard), sums(plan, "curvature", &b.curvatures))).collect())
    }

    pub fn quick(quick: &QuickForm) -> Pass {
        let branches = quick.branches.iter().map(|b| {
            let odds = b.odds.map(|odds| (Target::State("odds"), odds));
            (Some(b.guard), [(VALUE, b.value), (SLOPE, b.slope)].into_iter().chain(odds).collect())
        });
        Pass(branches.collect())
    }

    pub fn result(root: Id) -> Pass {
        Pass(vec![(None, vec![(Target::Result, root)])])
    }

    pub fn nodes(&self, graph: &Graph) -> BTreeSet<Id> {
        varying(graph, &self.roots())
    }

    fn roots(&self) -> Vec<Id> {
        self.0.iter().flat_map(|(_, parts)| roots_of(parts)).collect()
    }

    pub fn print(
        &self,
        plan: &Plan,
        slots: &Slots,
        functions: &Functions,
        dialect: Dialect,
        memo: &Memo,
    ) -> Vec<String> {
        let graph = &plan.graph;
        let in_row = |id| slot_of(graph, id, &plan.row, &slots.row);
        let shared = |id| {
            slot_of(graph, id, &plan.shared, &slots.shared).map(|slot| format!("shared[{slot}]"))
        };
        let input = |id| match (graph.node(id), in_row(id)) {
            (Node::Input(Input::Eta(index) | Input::EtaInDomain(index)), _) => {
                Some(predictor(plan, *index))
            }
            (Node::Input(Input::Power), _) => Some("power".to_owned()),
            (Node::Input(Input::Odds), _) => Some("odds".to_owned()),
            (_, Some(slot)) => Some(dialect.load_from_row(&slot, graph.is_flag(id))),
            (_, None) => shared(id).map(|place| dialect.load(&place, graph.is_flag(id))),
        };
        let kept = |id| memo.results.iter().position(|&result| result == id);
        let leaf = |id| kept(id).map(|index| Memo::place(index, dialect)).or_else(|| input(id));
        let computed = |roots: &[Id]| varying_given(graph, roots, &memo.results);
        let roots = self.roots();
        let mut printer = NodePrinter::new(graph, functions, dialect, &roots, &leaf);
        if !memo.results.is_empty() {
            let ahead = NodePrinter::new(graph, functions, dialect, &memo.results, &input);
            printer.lines = memo.print(graph, dialect, ahead);
        }
        let needs: Vec<_> = self.0.iter().map(|(_, parts)| computed(&roots_of(parts))).collect();
        let mut common = computed(&roots);
        common.retain(|id| needs.iter().filter(|nodes| nodes.contains(id)).count() > 1);
        printer.define(&common);

        for ((guard, parts), nodes) in self.0.iter().zip(&needs) {
            let in_row = guard.and_then(in_row);
            let mask = in_row.clone().filter(|_| dialect == Dialect::Lanes);
            let condition = match (&mask, in_row) {
                (Some(index), _) => Some(format!("row.any({index})")),
                (_, Some(index)) => Some(dialect.is_set(&format!("row[{index}]"))),
                _ => guard.and_then(shared).map(|slot| dialect.is_set(&slot)),
            };
            let first_line = printer.lines.len();
            printer.define(&(nodes - &common));
            for &(target, part) in parts.iter().filter(|(_, part)| !graph.is(*part, 0.0)) {
                let name = match target {
                    Target::Result => {
                        let result = printer.text(part);
                        printer.lines.push(format!("return {result};"));
                        continue;
                    }
                    Target::Sum(name, Some(index)) => format!("{name}s[{index}]"),
                    Target::Sum(name, None) | Target::State(name) | Target::Total(name) => {
                        name.to_owned()
                    }
                };
                let new = match target {
                    // The unconditional branch comes first.
                    Target::Sum(..) if condition.is_none() => printer.text(part),
                    Target::State(_) => printer.text(part),
                    _ => format!("{name} + {}", printer.operand(part)),
                };
                printer.lines.push(match &mask {
                    Some(index) => format!("{name} = row.choose({index}, {new}, {name});"),
                    None => format!("{name} = {new};"),
                });
            }
            if let Some(condition) = condition {
                let inner = printer.lines.split_off(first_line);
                printer.lines.push(dialect.open_if(&condition));
                printer.lines.extend(inner.iter().map(|line| format!("    {line}")));
                printer.lines.push("}".to_owned());
            }
        }
        printer.finish()
    }
}

fn sums(plan: &Plan, name: &'static str, parts: &[Id]) -> Parts {
    let target = |index| Target::Sum(name, plan.joint.as_ref().map(|_| index));
    (0..).map(target).zip(parts.iter().copied()).collect()
}

/// The index of a node's value, if it is one of those that are stored.
fn slot_of(graph: &Graph, id: Id, stored: &[Id], slots: &[Slot]) -> Option<String> {
    stored.iter().position(|&other| other == id).map(|index| index_of(graph, id, &slots[index]))
}

fn roots_of(parts: &[(Target, Id)]) -> Vec<Id> {
    parts.iter().map(|&(_, part)| part).collect()
}
