//! Finds Horner's rule on a named table, and prints it as one function that has the table's name.
//!
//! The function spells out each step with its coefficient as a literal, and is always inlined. So a
//! compiler sees the same arithmetic as if the steps stood in the caller, and no load from memory.

use super::dialect::{Dialect, Fragment};
use super::names::Scope;
use crate::graph::constants::NamedTable;
use crate::graph::{Graph, Id, Node};
use crate::op::Op;
use crate::syntax::Type;
use envelope_templates::Function;

/// A shorter table reads well enough in place.
const FEWEST_COEFFICIENTS: usize = 3;

/// One use of Horner's rule.
pub struct Polynomial<'g> {
    pub table: &'g NamedTable,
    pub variable: Id,
    /// The partial sums, which the function computes in place of its caller.
    pub steps: Vec<Id>,
}

/// The polynomial whose last step is `id`. `is_private` tells whether a node has just one use.
pub fn ending_at<'g>(
    graph: &'g Graph,
    id: Id,
    is_private: impl Fn(Id) -> bool,
) -> Option<Polynomial<'g>> {
    let Node::Op(Op::Mad, operands) = graph.node(id) else { return None };
    let tables =
        graph.constants.tables.iter().filter(|table| table.values.len() >= FEWEST_COEFFICIENTS);
    let mut candidates = tables.flat_map(|table| operands[..2].iter().map(move |&z| (table, z)));
    candidates.find_map(|(table, variable)| {
        let mut steps = Vec::new();
        let mut sum = id;
        for &coefficient in table.values[1..].iter().rev() {
            if sum != id {
                steps.push(Some(sum).filter(|&step| is_private(step))?);
            }
            sum = step_before(graph, sum, variable, coefficient)?;
        }
        graph.is(sum, table.values[0]).then_some(Polynomial { table, variable, steps })
    })
}

/// The `earlier` for which `sum` is `earlier * variable + coefficient`.
fn step_before(graph: &Graph, sum: Id, variable: Id, coefficient: f64) -> Option<Id> {
    let Node::Op(Op::Mad, operands) = graph.node(sum) else { return None };
    match operands[..] {
        [earlier, z, addend] | [z, earlier, addend]
            if z == variable && graph.is(addend, coefficient) =>
        {
            Some(earlier)
        }
        _ => None,
    }
}

/// The polynomials that one program calls.
#[derive(Default)]
pub struct Polynomials {
    scope: Scope,
    called: Vec<(NamedTable, String)>,
}

impl Polynomials {
    /// The name of the table's function.
    pub fn name(&mut self, table: &NamedTable) -> String {
        if let Some((_, name)) = self.called.iter().find(|(known, _)| known == table) {
            return name.clone();
        }
        let name = self.scope.claim(&format!("polynomial_{}", table.name));
        self.called.push((table.clone(), name.clone()));
        name
    }

    pub fn print(self, dialect: Dialect) -> Vec<Function> {
        let function = |(table, name): (NamedTable, String)| Function {
            name,
            parameters: vec![dialect.typed("v_z", Type::Number)],
            returns: dialect.type_name(Type::Number),
            body: horner(&table.values, dialect),
            is_inlined: true,
        };
        self.called.into_iter().map(function).collect()
    }
}

fn horner(coefficients: &[f64], dialect: Dialect) -> Vec<String> {
    let declared = if dialect.is_c() { dialect.real() } else { "let mut" };
    let mut lines = vec![format!("{declared} v_sum = {};", dialect.number(coefficients[0]).text)];
    for &coefficient in &coefficients[1..] {
        let operands =
            [Fragment::atom("v_sum"), Fragment::atom("v_z"), dialect.number(coefficient)];
        lines.push(format!("v_sum = {};", dialect.op(Op::Mad, &operands).text));
    }
    lines.push(dialect.result("v_sum"));
    lines
}
