//! Prints part of a graph as statements.

mod loops;

use super::dialect::{Dialect, Fragment};
use super::functions::Functions;
use super::names::Scope;
use super::polynomials::{self, Polynomial};
use crate::graph::{Graph, Id, Input, Node};
use crate::op::Op;
use crate::syntax::Type;
use std::collections::{BTreeSet, HashMap};

/// A longer expression gets a line of its own.
const LONGEST_NESTED: usize = 44;

/// A way to print one node.
type Define<P> = fn(&mut P, Id);

pub struct NodePrinter<'p, 'l> {
    graph: &'p Graph<'p>,
    functions: &'p Functions<'l>,
    dialect: Dialect,
    /// Gives the text of the nodes that the surrounding code supplies.
    leaf: &'p dyn Fn(Id) -> Option<String>,
    roots: &'p [Id],
    uses: HashMap<Id, usize>,
    printed: HashMap<Id, Fragment>,
    /// Each is listed under its last step.
    polynomials: HashMap<Id, Polynomial<'p>>,
    pub scope: Scope,
    pub lines: Vec<String>,
}

impl<'p, 'l> NodePrinter<'p, 'l> {
    pub fn new(
        graph: &'p Graph<'p>,
        functions: &'p Functions<'l>,
        dialect: Dialect,
        roots: &'p [Id],
        leaf: &'p dyn Fn(Id) -> Option<String>,
    ) -> Self {
        let uses = graph.uses(roots, |id| leaf(id).is_none());
        let is_private = |id| uses.get(&id) == Some(&1) && leaf(id).is_none();
        // Scalar code runs once for each row, and calls the shards that hold polynomials.
        let ends = uses.keys().filter(|&&id| dialect != Dialect::Scalar && leaf(id).is_none());
        let polynomials = ends
            .filter_map(|&id| Some((id, polynomials::ending_at(graph, id, is_private)?)))
            .collect();
        NodePrinter {
            graph,
            functions,
            dialect,
            leaf,
            roots,
            uses,
            polynomials,
            printed: HashMap::new(),
            scope: Scope::default(),
            lines: Vec::new(),
        }
    }

    /// The lines so far, after the definitions of the constants that they use.
    pub fn finish(self) -> Vec<String> {
        self.scope.with_constants(self.lines, self.dialect)
    }

    /// Prints these nodes. Those that are shared, named or long become variables.
    pub fn define(&mut self, nodes: &BTreeSet<Id>) {
        self.define_outside(nodes, Self::define_plain);
    }

    /// Prints these nodes as variables, and passes each that may be rounded through `round`.
    pub fn define_rounded(&mut self, nodes: &BTreeSet<Id>) {
        self.define_outside(nodes, Self::define_with_rounding);
    }

    /// Prints those of the nodes that lie in no loop. The others are printed with the results of their loops.
    fn define_outside(&mut self, nodes: &BTreeSet<Id>, define: Define<Self>) {
        for &id in nodes {
            if self.printed.contains_key(&id) || self.graph.inside(id).is_some() {
                continue;
            }
            match self.graph.as_final(id) {
                Some((number, stop, _)) => self.define_loop(number, stop, nodes, define),
                None => define(self, id),
            }
        }
    }

    fn define_plain(&mut self, id: Id) {
        let is_step = self.polynomials.values().any(|polynomial| polynomial.steps.contains(&id));
        let is_named_input =
            matches!(self.graph.node(id), Node::Input(Input::Observed(_) | Input::Param(_)));
        let is_operation = !self.graph.operands(id).is_empty() && self.graph.negated(id).is_none();
        if is_step || (!is_named_input && !is_operation) {
            return;
        }
        let mut code = self.code(id);
        let is_long = code.text.len() > LONGEST_NESTED && !self.roots.contains(&id);
        if self.is_shared(id) || is_long || self.graph.name(id).is_some() {
            let name = self.fresh_name(id);
            let ty = if self.graph.is_flag(id) { Type::Flag } else { Type::Number };
            self.lines.push(self.dialect.define(&name, ty, &code.text));
            code = Fragment::atom(name);
        }
        self.printed.insert(id, code);
    }

    fn define_with_rounding(&mut self, id: Id) {
        if self.graph.operands(id).is_empty() {
            return;
        }
        let is_exact = self.graph.is_flag(id)
            || matches!(
                self.graph.node(id),
                Node::Op(Op::Neg | Op::Abs | Op::Floor | Op::Select, _)
            );
        let text = self.text(id);
        let name = self.fresh_name(id);
        self.lines.push(format!(
            "let {name} = {};",
            if is_exact { text } else { format!("round({text})") }
        ));
        self.printed.insert(id, Fragment::atom(name));
    }

    /// A sign is printed at each use, so its uses count for what it negates.
    fn is_shared(&self, id: Id) -> bool {
        let shares = |(&user, &count): (&Id, &usize)| {
            count > 1 && (user == id || self.graph.negated(user) == Some(id))
        };
        self.uses.iter().any(shares)
    }

    fn fresh_name(&mut self, id: Id) -> String {
        match (self.polynomials.get(&id), self.graph.name(id)) {
            // Every polynomial would otherwise be called `sum`.
            (Some(polynomial), Some("sum")) => {
                self.scope.variable(&polynomial.table.name.to_lowercase())
            }
            (_, Some(name)) => self.scope.variable(name),
            (_, None) => self.scope.temporary(),
        }
    }

    pub fn text(&mut self, id: Id) -> String {
        self.code(id).text
    }

    pub fn operand(&mut self, id: Id) -> String {
        self.code(id).operand()
    }

    fn code(&mut self, id: Id) -> Fragment {
        if let Some(known) =
            self.printed.get(&id).cloned().or_else(|| (self.leaf)(id).map(Fragment::atom))
        {
            return known;
        }
        if let Some(&Polynomial { table, variable, .. }) = self.polynomials.get(&id) {
            let variable = self.code(variable);
            return self.functions.call_polynomial(table, &variable);
        }
        let graph = self.graph;
        match graph.node(id) {
            Node::Flag(flag) => self.dialect.flag(*flag),
            Node::Number(_) | Node::Input(_) => {
                let value = graph.apply(id, &[]);
                self.scope.number(value, graph.constants.find(value), self.dialect)
            }
            Node::Call(shard, arguments) => {
                let arguments = self.codes(arguments);
                self.functions.call(shard, &arguments, self.dialect)
            }
            Node::Op(op, operands) => match self.as_difference(*op, operands) {
                Some(sides) => {
                    let sides = self.codes(&sides);
                    self.dialect.subtract(&sides[0], &sides[1])
                }
                None => {
                    let operands = self.codes(operands);
                    self.dialect.op(*op, &operands)
                }
            },
        }
    }

    fn codes(&mut self, ids: &[Id]) -> Vec<Fragment> {
        ids.iter().map(|&id| self.code(id)).collect()
    }

    /// The two sides of a subtraction, if this is a sum with a negated term.
    fn as_difference(&self, op: Op, operands: &[Id]) -> Option<[Id; 2]> {
        let (Op::Add, &[a, b]) = (op, operands) else { return None };
        // Looking behind the sign of a kept result would compute it again.
        let is_kept = |id| self.dialect == Dialect::Lanes && (self.leaf)(id).is_some();
        let difference =
            |plus, minus| Some([plus, self.graph.negated(minus).filter(|_| !is_kept(minus))?]);
        difference(a, b).or_else(|| difference(b, a))
    }
}
