//! Printing: from a plan to the OpenCL program and the matching Rust code.

pub mod by_hand;
mod dialect;
mod functions;
mod names;
mod nodes;
mod pass;
mod polynomials;
mod single;
mod slots;
mod statements;
#[cfg(test)]
mod tests;

use crate::graph::{Graph, Id, Input, Node};
use crate::library::{Library, ShardId};
use crate::plan::Plan;
use crate::syntax::family::Declaration;
use dialect::Dialect;
use envelope_templates::{Forms, Heading, OpenCl, Rust, Sampler, Slot};
use functions::Functions;
pub use functions::PROBED;
use nodes::NodePrinter;
use pass::Pass;
use slots::Slots;
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Generated {
    pub program: String,
    pub single_program: String,
    /// The part of `program` that comes from the declaration.
    pub likelihood: String,
    pub rust: String,
    pub shards: Vec<String>,
    pub has_domain: bool,
    /// For each parameter: the code of the derivative in it, or why there is none.
    pub derivatives: Vec<Result<Generated, String>>,
}

/// `title` says what the plan computes.
pub fn generate(
    plan: &Plan,
    declaration: &Declaration,
    title: &str,
    link: &str,
) -> Result<Generated, envelope_templates::Error> {
    let graph = &plan.graph;
    let functions = Functions::new(graph.library);
    let slope = Pass::slope(plan);
    let curvature = Pass::curvature(plan);
    let quick = plan.quick.as_ref();
    let [quick_slope, power, pooled] = [
        quick.map(Pass::quick),
        quick.and_then(|quick| Some(Pass::result(quick.power.as_ref()?.value))),
        quick.and_then(|quick| Some(Pass::result(quick.pool?[1]))),
    ];
    let nodes = |passes: &[&Option<Pass>]| -> BTreeSet<Id> {
        passes.iter().copied().flatten().flat_map(|pass| pass.nodes(graph)).collect()
    };
    let first_order = &slope.nodes(graph) | &nodes(&[&quick_slope, &power, &pooled]);
    let per_point = calls(graph, &(&first_order | &curvature.nodes(graph)));
    let on_device = functions.load_order(per_point.clone());
    let careful = &slope.nodes(graph) | &curvature.nodes(graph);
    let in_single = functions.load_order(calls(graph, &careful));
    let results = [
        ("constant", Some(plan.constant)),
        ("weight", quick.and_then(|quick| Some(quick.pool?[0]))),
        ("reach", quick.and_then(|quick| Some(quick.power.as_ref()?.reach))),
    ];
    let slots = Slots::new(plan);
    let of_row = stores("row", &plan.row, &slots.row)
        .chain(results.iter().filter_map(|&(name, id)| Some((format!("summary.{name}"), id?))));
    let of_row: Vec<_> = of_row.collect();
    let of_model: Vec<_> = stores("shared", &plan.shared, &slots.shared).collect();
    let ahead: Vec<Id> =
        of_row.iter().chain(&of_model).map(|&(_, id)| id).chain(plan.as_written).collect();
    let ahead = calls(graph, &graph.reachable(&ahead, |_| true));

    let mut heading = Heading {
        title: names::comment(title),
        link: names::ascii(link),
        quotation: declaration.quotation.lines().map(names::comment).collect(),
        shards: on_device.iter().map(|id| functions.plain_name(id)).collect(),
        operations: functions.operations(graph, &slope.nodes(graph)),
        quick_operations: functions.operations(graph, &nodes(&[&quick_slope, &power])),
        row: slots.row.clone(),
        shared: slots.shared.clone(),
    };
    let forms = |dialect| {
        let print = |pass: &Pass| pass.print(plan, &slots, &functions, dialect);
        let [quick, power, pooled] = [&quick_slope, &power, &pooled].map(|pass| {
            pass.as_ref().filter(|_| dialect != Dialect::Single).map(print).unwrap_or_default()
        });
        Forms { slope: print(&slope), curvature: print(&curvature), quick, power, pooled }
    };
    // The forms are printed before the shards, so that all the polynomials that they call are known.
    let on_opencl = |heading: &Heading, shards: &[ShardId], dialect| OpenCl {
        heading: heading.clone(),
        max_coefficients: declaration.max_coefficients,
        forms: forms(dialect),
        shards: functions.print_with_polynomials(shards, dialect),
    };
    let in_double = on_opencl(&heading, &on_device, Dialect::OpenCl);

    let (in_lanes, one_at_a_time) = functions.for_cpu(per_point, ahead);
    let rust = Rust {
        heading: &heading,
        forms: forms(Dialect::Lanes),
        lane_shards: functions.print_with_polynomials(&in_lanes, Dialect::Lanes),
        scalar_shards: one_at_a_time
            .iter()
            .map(|id| functions.print(id, Dialect::Scalar))
            .collect(),
        share: once_per_model(graph, &functions, &of_model),
        hoist: once_per_model(graph, &functions, &of_row),
        as_written: plan
            .as_written
            .map(|root| as_written(graph, &functions, root))
            .unwrap_or_default(),
        is_derivative: graph.is_in_parameter(),
    }
    .render()?;
    let shards = in_single.iter().map(|id| functions.plain_name(id)).collect();
    let shards = std::mem::replace(&mut heading.shards, shards);
    let single_program = match single::lost_bound(graph, &careful) {
        Some(bound) => format!(
            "#error \"single precision would round this family's bound {bound} to a whole number\"\n"
        ),
        None => on_opencl(&heading, &in_single, Dialect::Single).render_single()?,
    };
    Ok(Generated {
        program: in_double.render()?,
        likelihood: in_double.render_likelihood()?,
        single_program,
        rust,
        shards,
        has_domain: plan.has_domain,
        derivatives: Vec::new(),
    })
}

/// The sampler's kernels.
pub fn sampler() -> Result<String, envelope_templates::Error> {
    let library = Library::default();
    let functions = Functions::new(&library);
    let roots = ["exp", "truncated_log_mass", "truncated_trial", "log_acceptance"];
    let order = functions.load_order(roots.map(ShardId::from).to_vec());
    Sampler { shards: functions.print_with_polynomials(&order, Dialect::OpenCl) }.render()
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

fn stores(buffer: &str, stored: &[Id], slots: &[Slot]) -> impl Iterator<Item = (String, Id)> {
    slots.iter().zip(stored).map(move |(slot, &id)| (format!("{buffer}[{}]", slot.name), id))
}

/// Scalar code that gives each place its value.
fn once_per_model(graph: &Graph, functions: &Functions, places: &[(String, Id)]) -> Vec<String> {
    let roots: Vec<Id> = places.iter().map(|&(_, id)| id).collect();
    let leaf = |id| scalar_input(graph, id);
    let mut printer = NodePrinter::new(graph, functions, Dialect::Scalar, &roots, &leaf);
    printer.define(&graph.reachable(&roots, |_| true));
    for (place, id) in places {
        let text = printer.text(*id);
        let number = if graph.is_flag(*id) { format!("f64::from({text})") } else { text };
        printer.lines.push(format!("{place} = {number};"));
    }
    printer.finish()
}

/// Scalar code that passes the result of each step that depends on eta through `round`.
fn as_written(graph: &Graph, functions: &Functions, root: Id) -> Vec<String> {
    let roots = [root];
    let leaf = |id| scalar_input(graph, id);
    let mut printer = NodePrinter::new(graph, functions, Dialect::Scalar, &roots, &leaf);
    let nodes = graph.reachable(&roots, |_| true);
    let (steps, fixed) = nodes.into_iter().partition(|&id| graph.varies(id));
    printer.define(&fixed);
    printer.define_rounded(&steps);
    let result = printer.text(root);
    printer.lines.push(result);
    printer.finish()
}

fn scalar_input(graph: &Graph, id: Id) -> Option<String> {
    match graph.node(id) {
        Node::Input(Input::Observed(index)) => Some(format!("obs[{index}]")),
        Node::Input(Input::Param(index)) => Some(format!("params[{index}]")),
        Node::Input(_) => Some("eta".to_owned()),
        _ => None,
    }
}
