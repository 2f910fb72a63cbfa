//! Printing: from a plan to the OpenCL program and the matching Rust code.

mod dialect;
mod functions;
mod nodes;
mod statements;

use crate::graph::{Graph, Id, Input, Level, Node};
use crate::library::{Library, ShardId};
use crate::plan::{Branch, Plan};
use dialect::Dialect;
use envelope_templates::{Function, Heading, OpenCl, Rust, Sampler};
use functions::Functions;
use nodes::Printer;
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Generated {
    pub program: String,
    pub rust: String,
    pub shards: Vec<String>,
    pub has_domain: bool,
}

/// A sum that the generated code adds to, and the part of each branch that goes into it.
type Output = (&'static str, fn(&Branch) -> Id);
const SLOPE: &[Output] = &[("value", |branch| branch.value), ("slope", |branch| branch.slope)];
const CURVATURE: &[Output] = &[("curvature", |branch| branch.curvature)];

pub fn generate(
    plan: &Plan,
    declaration: String,
    link: &str,
    max_l2: usize,
) -> Result<Generated, envelope_templates::Error> {
    let graph = &plan.graph;
    let functions = Functions::new(graph.library, "shard");
    let varying_nodes = |outputs: &[Output]| {
        let roots: Vec<Id> = plan.branches.iter().flat_map(|b| parts(b, outputs)).collect();
        varying(graph, &roots)
    };
    let slope_nodes = varying_nodes(SLOPE);
    let on_device = functions.load_order(calls(graph, &slope_nodes));
    let on_cpu = calls(graph, &(&slope_nodes | &varying_nodes(CURVATURE)));
    let ahead = [&plan.row[..], &plan.shared, &[plan.constant]].concat();
    let ahead = calls(graph, &graph.reachable(&ahead, |_| true));

    let heading = Heading {
        declaration,
        link: functions::ascii(link),
        shards: on_device.iter().map(|id| functions.plain_name(id)).collect(),
        operations: functions.operations(graph, &slope_nodes),
        row_width: plan.row.len(),
        shared_width: plan.shared.len(),
    };
    let shards: Vec<_> = on_device.iter().map(|id| functions.print(id, Dialect::OpenCl)).collect();
    let slope = per_point(plan, &functions, Dialect::OpenCl, SLOPE);
    let [scales, takes_exponents] = intrinsics_used(&shards, &slope);
    let program =
        OpenCl { heading: &heading, max_l2, scales, takes_exponents, shards, slope }.render()?;

    let (in_lanes, one_at_a_time) = functions.for_cpu(on_cpu, ahead);
    let rust = Rust {
        heading: &heading,
        lane_shards: in_lanes.iter().map(|id| functions.print(id, Dialect::Lanes)).collect(),
        scalar_shards: one_at_a_time
            .iter()
            .map(|id| functions.print(id, Dialect::Scalar))
            .collect(),
        share: once_per_model(graph, &functions, "shared", &plan.shared, None),
        hoist: once_per_model(graph, &functions, "row", &plan.row, Some(plan.constant)),
        slope: per_point(plan, &functions, Dialect::Lanes, SLOPE),
        curvature: per_point(plan, &functions, Dialect::Lanes, CURVATURE),
    }
    .render()?;
    Ok(Generated { program, rust, shards: heading.shards, has_domain: plan.has_domain })
}

/// The sampler's kernels. Their shards have a prefix of their own, since the family may have them too.
pub fn sampler() -> Result<String, envelope_templates::Error> {
    let library = Library::default();
    let functions = Functions::new(&library, "sampler");
    let roots = ["exp", "truncated_log_mass", "truncated_trial", "log_acceptance"];
    let order = functions.load_order(roots.map(ShardId::from).to_vec());
    let shards: Vec<_> = order.iter().map(|id| functions.print(id, Dialect::OpenCl)).collect();
    let [scales, takes_exponents] = intrinsics_used(&shards, &[]);
    Sampler { scales, takes_exponents, shards }.render()
}

fn intrinsics_used(shards: &[Function], other_lines: &[String]) -> [bool; 2] {
    let lines = || shards.iter().flat_map(|shard| &shard.body).chain(other_lines);
    ["scale_binary(", "binary_exponent("].map(|call| lines().any(|line| line.contains(call)))
}

fn parts(branch: &Branch, outputs: &[Output]) -> Vec<Id> {
    outputs.iter().map(|(_, part)| part(branch)).collect()
}

fn varying(graph: &Graph, roots: &[Id]) -> BTreeSet<Id> {
    let mut nodes = graph.reachable(roots, |id| graph.varies(id));
    nodes.retain(|&id| graph.varies(id));
    nodes
}

fn calls(graph: &Graph, nodes: &BTreeSet<Id>) -> Vec<ShardId> {
    let called =
        |&id| if let Node::Call(shard, _) = graph.node(id) { Some(shard.clone()) } else { None };
    nodes.iter().filter_map(called).collect()
}

/// Scalar code that fills `buffer` with `stored`.
fn once_per_model(
    graph: &Graph,
    functions: &Functions,
    buffer: &str,
    stored: &[Id],
    result: Option<Id>,
) -> Vec<String> {
    let roots: Vec<Id> = stored.iter().copied().chain(result).collect();
    let leaf = |id| match graph.node(id) {
        Node::Input(Input::Observed(index)) => Some(format!("obs[{index}]")),
        Node::Input(Input::Param(index)) => Some(format!("params[{index}]")),
        _ => None,
    };
    let mut printer = Printer::new(graph, functions, Dialect::Scalar, &roots, &leaf);
    printer.define(&graph.reachable(&roots, |_| true));
    for (index, &id) in stored.iter().enumerate() {
        let text = printer.text(id);
        let number = if graph.is_flag(id) { format!("f64::from({text})") } else { text };
        printer.lines.push(format!("{buffer}[{index}] = {number};"));
    }
    if let Some(result) = result {
        printer.lines.push(printer.text(result));
    }
    printer.lines
}

/// The code for one point and row. What only one branch needs is computed inside that branch.
fn per_point(
    plan: &Plan,
    functions: &Functions,
    dialect: Dialect,
    outputs: &[Output],
) -> Vec<String> {
    let graph = &plan.graph;
    let slot = |id| {
        let find = |buffer: &str, stored: &[Id]| {
            stored.iter().position(|&other| other == id).map(|index| format!("{buffer}[{index}]"))
        };
        find("row", &plan.row).or_else(|| find("shared", &plan.shared))
    };
    let leaf = |id| match graph.node(id) {
        Node::Input(Input::Eta | Input::EtaInDomain) => Some("eta".to_owned()),
        _ => slot(id).map(|slot| dialect.load(&slot, graph.is_flag(id))),
    };
    let branches: Vec<_> = plan.branches.iter().map(|b| (b.guard, parts(b, outputs))).collect();
    let roots: Vec<Id> = branches.iter().flat_map(|(_, parts)| parts.clone()).collect();
    let mut printer = Printer::new(graph, functions, dialect, &roots, &leaf);
    let needs: Vec<_> = branches.iter().map(|(_, parts)| varying(graph, parts)).collect();
    let mut common = varying(graph, &roots);
    common.retain(|id| needs.iter().filter(|nodes| nodes.contains(id)).count() > 1);
    printer.define(&common);

    for ((guard, parts), nodes) in branches.iter().zip(&needs) {
        let is_unconditional = graph.level(*guard) == Level::Constant;
        let first_line = printer.lines.len();
        printer.define(&(nodes - &common));
        for (&(sum, _), &part) in
            outputs.iter().zip(parts).filter(|(_, part)| !graph.is(**part, 0.0))
        {
            // The unconditional branch comes first, when only the value has anything to add to.
            let line = if is_unconditional && sum != "value" {
                format!("{sum} = {};", printer.text(part))
            } else {
                format!("{sum} = {sum} + {};", printer.operand(part))
            };
            printer.lines.push(line);
        }
        if let Some(slot) = slot(*guard) {
            let inner = printer.lines.split_off(first_line);
            printer.lines.push(dialect.open_if(&format!("{slot} != 0.0")));
            printer.lines.extend(inner.iter().map(|line| format!("    {line}")));
            printer.lines.push("}".to_owned());
        }
    }
    printer.lines
}
