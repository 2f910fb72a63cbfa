//! Prints part of a graph as straight-line code.

use super::dialect::{Dialect, Fragment};
use super::functions::{Functions, ascii};
use crate::graph::{Graph, Id, Node};
use crate::op::Op;
use crate::syntax::Type;
use std::collections::{BTreeSet, HashMap};

/// A longer expression gets a line of its own.
const LONGEST_NESTED: usize = 44;

pub struct NodePrinter<'p, 'l> {
    graph: &'p Graph<'p>,
    functions: &'p Functions<'l>,
    dialect: Dialect,
    /// The text of the nodes that the surrounding code supplies.
    leaf: &'p dyn Fn(Id) -> Option<String>,
    roots: &'p [Id],
    uses: HashMap<Id, usize>,
    printed: HashMap<Id, Fragment>,
    names: Vec<String>,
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
        let (printed, names, lines) = Default::default();
        NodePrinter { graph, functions, dialect, leaf, roots, uses, printed, names, lines }
    }

    /// Prints these nodes. Those that are shared, named or long become variables.
    pub fn define(&mut self, nodes: &BTreeSet<Id>) {
        for &id in nodes {
            if self.graph.operands(id).is_empty() || self.graph.negated(id).is_some() {
                continue;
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
    }

    /// Prints these nodes as variables, and passes each that may be rounded through `round`.
    pub fn define_rounded(&mut self, nodes: &BTreeSet<Id>) {
        for &id in nodes.iter().filter(|&&id| !self.graph.operands(id).is_empty()) {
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
    }

    /// A sign is printed at each use, so its uses count for what it negates.
    fn is_shared(&self, id: Id) -> bool {
        let shares = |(&user, &count): (&Id, &usize)| {
            count > 1 && (user == id || self.graph.negated(user) == Some(id))
        };
        self.uses.iter().any(shares)
    }

    /// The prefix keeps an author's `half` or `local` clear of OpenCL's own words.
    fn fresh_name(&mut self, id: Id) -> String {
        let count = self.names.len() + 1;
        let name = match self.graph.name(id).map(|name| format!("v_{}", ascii(name))) {
            Some(name) if self.names.contains(&name) => format!("v{count}{}", &name[1..]),
            Some(name) => name,
            None => format!("t{count}"),
        };
        self.names.push(name.clone());
        name
    }

    pub fn text(&self, id: Id) -> String {
        self.code(id).text
    }

    pub fn operand(&self, id: Id) -> String {
        self.code(id).operand()
    }

    fn code(&self, id: Id) -> Fragment {
        if let Some(known) =
            self.printed.get(&id).cloned().or_else(|| (self.leaf)(id).map(Fragment::atom))
        {
            return known;
        }
        let operands = || -> Vec<Fragment> {
            self.graph.operands(id).iter().map(|&id| self.code(id)).collect()
        };
        match self.graph.node(id) {
            Node::Flag(flag) => self.dialect.flag(*flag),
            Node::Number(_) | Node::Input(_) => self.dialect.number(self.graph.apply(id, &[])),
            Node::Call(shard, _) => self.functions.call(shard, &operands(), self.dialect),
            Node::Op(op, parts) => {
                let difference = |plus: usize| {
                    let minus = self.graph.negated(parts[1 - plus])?;
                    Some(self.dialect.subtract(&self.code(parts[plus]), &self.code(minus)))
                };
                let as_difference =
                    (*op == Op::Add).then(|| difference(0).or_else(|| difference(1)));
                as_difference.flatten().unwrap_or_else(|| self.dialect.op(*op, &operands()))
            }
        }
    }
}
