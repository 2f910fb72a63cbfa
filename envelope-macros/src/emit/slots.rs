//! Names and explains the hoisted values, which the code for each point reads from `row` and `shared`.

use super::names::{Scope, comment};
use crate::graph::{Graph, Id, Input, Node};
use crate::op::{NATIVE, Op};
use crate::plan::Plan;
use envelope_templates::Slot;

/// A name that is made from a formula is of no help beyond this length.
const LONGEST_NAME: usize = 32;
/// A formula is spelt out this many operations deep.
const FORMULA_DEPTH: usize = 4;

/// The slots of `row` and of `shared`, in the plan's order.
pub struct Slots {
    pub row: Vec<Slot>,
    pub shared: Vec<Slot>,
}

impl Slots {
    pub fn new(plan: &Plan) -> Self {
        let graph = &plan.graph;
        let mut scope = Scope::default();
        let mut slots = |buffer: &str, stored: &[Id]| -> Vec<Slot> {
            let mut next = 0;
            let slot = |&id: &Id| {
                // What changes within a loop has a table, with an entry for each step.
                let width = graph.inside(id).map_or(1, |number| graph.kept_loop(number).steps);
                let index = next;
                next += width;
                let name = in_words(graph, id, FORMULA_DEPTH)
                    .filter(|words| graph.name(id).is_some() || words.len() <= LONGEST_NAME)
                    .unwrap_or_else(|| format!("{buffer}_{index}"));
                Slot {
                    name: scope.claim(&format!("AT_{name}")),
                    index,
                    width,
                    formula: comment(&formula(graph, id, FORMULA_DEPTH)),
                }
            };
            stored.iter().map(slot).collect()
        };
        Slots { row: slots("row", &plan.row), shared: slots("shared", &plan.shared) }
    }
}

/// The index of a stored node's value, as the generated code writes it.
pub fn index_of(graph: &Graph, id: Id, slot: &Slot) -> String {
    if graph.inside(id).is_some() { format!("{} + step", slot.name) } else { slot.name.clone() }
}

/// A shard's name as an author would call it.
fn callee(shard: &str) -> &str {
    shard.split('#').next().unwrap_or_default().trim_start_matches("f64_")
}

/// The node's own name, or one such as `wt_times_y` that is made from its operands' names.
fn in_words(graph: &Graph, id: Id, depth: usize) -> Option<String> {
    if let Some(value) = graph.constant(id) {
        let is_small_and_whole = value.fract() == 0.0 && value.abs() < 100.0;
        let sign = if value < 0.0 { "minus_" } else { "" };
        return is_small_and_whole.then(|| format!("{sign}{}", value.abs()));
    }
    if let Some(name) = graph.name(id) {
        return Some(name.to_owned());
    }
    let depth = depth.checked_sub(1)?;
    let operands = graph.operands(id);
    let words: Vec<String> =
        operands.iter().map(|&id| in_words(graph, id, depth)).collect::<Option<_>>()?;
    Some(match (graph.node(id), &words[..]) {
        (Node::Call(shard, _), [x]) => format!("{}_{x}", callee(shard)),
        (Node::Op(Op::Neg, _), [x]) => format!("minus_{x}"),
        (Node::Op(Op::Not, _), [x]) => match graph.node(operands[0]) {
            Node::Op(Op::Equal, _) if graph.name(operands[0]).is_none() => {
                x.replacen("_is_", "_is_not_", 1)
            }
            _ => format!("not_{x}"),
        },
        (Node::Op(Op::Abs, _), [x]) => format!("abs_{x}"),
        (Node::Op(Op::Sqrt, _), [x]) => format!("sqrt_{x}"),
        (Node::Op(Op::Power(2), _), [x]) => format!("{x}_squared"),
        (Node::Op(Op::Add, _), [a, b]) if graph.negated(operands[1]).is_some() => {
            format!("{a}_{b}")
        }
        (Node::Op(Op::Add, _), [a, b]) => format!("{a}_plus_{b}"),
        (Node::Op(Op::Mul, _), [a, b]) => format!("{a}_times_{b}"),
        (Node::Op(Op::Div, _), [a, b]) => format!("{a}_over_{b}"),
        (Node::Op(Op::Equal, _), [a, b]) => format!("{b}_is_{a}"),
        (Node::Op(Op::Less, _), [a, b]) => format!("{a}_below_{b}"),
        _ => return None,
    })
}

/// How the node is computed, in the author's names. What lies deeper than `depth` is shown as `..`.
fn formula(graph: &Graph, id: Id, depth: usize) -> String {
    let whole = |id| match (graph.constant(id), graph.name(id)) {
        (Some(value), _) => format!("{value:?}"),
        (_, Some(name)) => name.to_owned(),
        _ if depth == 1 => "..".to_owned(),
        _ => formula(graph, id, depth - 1),
    };
    let operand = |id| match whole(id) {
        text if text.contains(' ') => format!("({text})"),
        text => text,
    };
    let infix = |sign: &str, x: &[Id]| format!("{} {sign} {}", operand(x[0]), operand(x[1]));
    let call = |name: &str, x: &[Id]| {
        let arguments: Vec<_> = x.iter().map(|&id| whole(id)).collect();
        format!("{name}({})", arguments.join(", "))
    };
    let (op, x) = match graph.node(id) {
        Node::Op(op, operands) => (*op, operands),
        Node::Call(shard, arguments) => return call(callee(shard), arguments),
        Node::Input(Input::Counter(_)) => return "counter".to_owned(),
        _ => return graph.name(id).unwrap_or_default().to_owned(),
    };
    match op {
        Op::Neg => format!("-{}", operand(x[0])),
        Op::Not => format!("!{}", operand(x[0])),
        Op::Add => match graph.negated(x[1]) {
            Some(subtracted) => infix("-", &[x[0], subtracted]),
            None => infix("+", x),
        },
        Op::Mul => infix("*", x),
        Op::Div | Op::QuickQuotient => infix("/", x),
        Op::Less => infix("<", x),
        Op::LessEq => infix("<=", x),
        Op::Equal => infix("==", &[x[1], x[0]]),
        Op::And => infix("&&", x),
        Op::Or => infix("||", x),
        Op::Power(n) => format!("{}^{n}", operand(x[0])),
        Op::Select => format!("{} ? {} : {}", operand(x[0]), operand(x[1]), operand(x[2])),
        Op::Native(index) => call(NATIVE[index].method, x),
        _ => call(&format!("{op:?}").to_lowercase(), x),
    }
}
