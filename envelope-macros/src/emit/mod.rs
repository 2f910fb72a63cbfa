//! Printing: from a plan to the OpenCL program and the matching Rust code.

pub mod by_hand;
mod dialect;
mod functions;
mod memo;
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
use memo::Memo;
use nodes::NodePrinter;
use pass::Pass;
use slots::{Slots, index_of};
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
    let of_row = stores(graph, "row", &plan.row, &slots.row)
        .chain(results.iter().filter_map(|&(name, id)| Some((format!("summary.{name}"), id?))));
    let of_row: Vec<_> = of_row.collect();
    let of_model: Vec<_> = stores(graph, "shared", &plan.shared, &slots.shared).collect();
    let merged = plan.joint.iter().flat_map(|joint| &joint.merged);
    let of_terms = merged
        .clone()
        .enumerate()
        .map(|(index, term)| (format!("coefficients[{index}]"), term.coefficient));
    let of_terms: Vec<_> = of_terms.collect();
    let places = of_row.iter().chain(&of_model).chain(&of_terms);
    let ahead: Vec<Id> = places.map(|&(_, id)| id).chain(plan.as_written).collect();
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
        row_width: slots.row.iter().map(|slot| slot.width).sum(),
        shared_width: slots.shared.iter().map(|slot| slot.width).sum(),
        predictors: plan.joint.as_ref().map(|joint| joint.predictors),
    };
    let forms = |dialect| {
        let print = |pass: &Pass| pass.print(plan, &slots, &functions, dialect, &Memo::default());
        let memo = Memo::of(plan);
        let slope = slope.print(plan, &slots, &functions, dialect, &memo);
        let [quick, power, pooled] = [&quick_slope, &power, &pooled].map(|pass| {
            pass.as_ref().filter(|_| dialect != Dialect::Single).map(print).unwrap_or_default()
        });
        Forms {
            slope,
            memo_width: memo.results.len(),
            curvature: print(&curvature),
            quick,
            power,
            pooled,
        }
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
        share: once_per_model(plan, &functions, &of_model),
        hoist: once_per_model(plan, &functions, &of_row),
        as_written: plan
            .as_written
            .map(|root| as_written(plan, &functions, root))
            .unwrap_or_default(),
        merged_coefficients: once_per_model(plan, &functions, &of_terms),
        merged_columns: merged.map(|term| term.columns.iter().copied().collect()).collect(),
        cost: cost(plan, &functions),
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
    varying_given(graph, roots, &[])
}

/// The varying nodes that must still be computed once these are known.
fn varying_given(graph: &Graph, roots: &[Id], known: &[Id]) -> BTreeSet<Id> {
    let is_computed = |id| graph.varies(id) && !known.contains(&id);
    let mut nodes = graph.reachable(roots, is_computed);
    nodes.retain(|&id| is_computed(id));
    nodes
}

fn calls(graph: &Graph, nodes: &BTreeSet<Id>) -> Vec<ShardId> {
    let called =
        |&id| if let Node::Call(shard, _) = graph.node(id) { Some(shard.clone()) } else { None };
    nodes.iter().filter_map(called).collect()
}

fn stores(
    graph: &Graph,
    buffer: &str,
    stored: &[Id],
    slots: &[Slot],
) -> impl Iterator<Item = (String, Id)> {
    slots
        .iter()
        .zip(stored)
        .map(move |(slot, &id)| (format!("{buffer}[{}]", index_of(graph, id, slot)), id))
}

/// What a row takes to run, in operations.
fn cost(plan: &Plan, functions: &Functions) -> usize {
    let roots = plan.roots_of_each_row();
    let of_node = |id| functions.cost(&plan.graph, id).saturating_mul(plan.repeats(id));
    varying(&plan.graph, &roots).into_iter().map(of_node).fold(0, usize::saturating_add)
}

/// Scalar code that gives each place its value.
fn once_per_model(plan: &Plan, functions: &Functions, places: &[(String, Id)]) -> Vec<String> {
    let graph = &plan.graph;
    let roots: Vec<Id> = places.iter().map(|&(_, id)| id).collect();
    let leaf = |id| scalar_input(plan, id);
    let mut printer = NodePrinter::new(graph, functions, Dialect::Scalar, &roots, &leaf);
    printer.define(&graph.reachable(&roots, |_| true));
    let store = |printer: &mut NodePrinter, inside: Option<usize>| {
        for (place, id) in places.iter().filter(|(_, id)| graph.inside(*id) == inside) {
            let text = printer.text(*id);
            let number = if graph.is_flag(*id) { format!("f64::from({text})") } else { text };
            printer.lines.push(format!("{place} = {number};"));
        }
    };
    store(&mut printer, None);
    for number in BTreeSet::from_iter(roots.iter().filter_map(|&id| graph.inside(id))) {
        let own =
            Vec::from_iter(roots.iter().copied().filter(|&id| graph.inside(id) == Some(number)));
        printer.fill_tables(number, &own, |printer| store(printer, Some(number)));
    }
    printer.finish()
}

/// Scalar code that passes the result of each step that depends on eta through `round`.
fn as_written(plan: &Plan, functions: &Functions, root: Id) -> Vec<String> {
    let graph = &plan.graph;
    let roots = [root];
    let leaf = |id| scalar_input(plan, id);
    let mut printer = NodePrinter::new(graph, functions, Dialect::Scalar, &roots, &leaf);
    let nodes = graph.reachable(&roots, |_| true);
    let (steps, fixed) = nodes.into_iter().partition(|&id| graph.varies(id));
    printer.define(&fixed);
    printer.define_rounded(&steps);
    let result = printer.text(root);
    printer.lines.push(result);
    printer.finish()
}

fn predictor(plan: &Plan, index: usize) -> String {
    if plan.joint.is_some() { format!("etas[{index}]") } else { "eta".to_owned() }
}

fn scalar_input(plan: &Plan, id: Id) -> Option<String> {
    match plan.graph.node(id) {
        Node::Input(Input::Observed(index)) => Some(format!("obs[{index}]")),
        Node::Input(Input::Param(index)) => Some(format!("params[{index}]")),
        Node::Input(Input::Eta(index) | Input::EtaInDomain(index)) => Some(predictor(plan, *index)),
        _ => None,
    }
}
