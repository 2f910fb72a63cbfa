//! The shards that remain functions in the generated code: their names, form and order.

use super::dialect::{Dialect, Fragment, list};
use super::names::{Scope, ascii};
use super::nodes::NodePrinter;
use super::polynomials::Polynomials;
use super::{calls, statements, varying};
use crate::graph::constants::NamedTable;
use crate::graph::range::Range;
use crate::graph::{CallSite, Graph, Id, Input, Node};
use crate::library::{Library, Shard, ShardId, is_authors};
use crate::syntax::{Expr, Kind, Type};
use envelope_templates::Function;
use proc_macro2::Span;
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

/// Straight-line code evaluates every branch. Past this many operations, real branches on one lane
/// at a time run about as fast and compile far faster.
const MOST_OPERATIONS: usize = 400;

/// A shard that the CPU runs point by point takes about as long as this many operations on vectors.
const POINT_BY_POINT_COST: usize = 2000;

/// These shards give way to the driver's own function if the runtime's probe finds that accurate.
pub const PROBED: [&str; 2] = ["expm1", "log1p"];

/// A shard without branches or loops, which can run on all lanes at once.
struct StraightLine<'a> {
    graph: Graph<'a>,
    root: Id,
    operations: usize,
}

pub struct Functions<'a> {
    pub library: &'a Library,
    forms: RefCell<HashMap<ShardId, Option<Rc<StraightLine<'a>>>>>,
    names: RefCell<Vec<(ShardId, String)>>,
    polynomials: RefCell<Polynomials>,
}

impl<'a> Functions<'a> {
    pub fn new(library: &'a Library) -> Self {
        Functions {
            library,
            forms: RefCell::default(),
            names: RefCell::default(),
            polynomials: RefCell::default(),
        }
    }

    /// The shard's own name, with a number if another shard has taken that.
    pub fn plain_name(&self, id: &ShardId) -> String {
        let mut names = self.names.borrow_mut();
        if let Some((_, name)) = names.iter().find(|(known, _)| known == id) {
            return name.clone();
        }
        let own = ascii(id.split('#').next().unwrap_or_default());
        let mut name = own.clone();
        for copy in 2.. {
            if names.iter().all(|(_, taken)| *taken != name) {
                break;
            }
            name = format!("{own}_{copy}");
        }
        names.push((id.clone(), name.clone()));
        name
    }

    fn name(&self, id: &ShardId, dialect: Dialect) -> String {
        match dialect {
            Dialect::Scalar if is_authors(id) => format!("scalar_{}", self.plain_name(id)),
            Dialect::Scalar => format!("rt::shards::{id}"),
            _ => format!("shard_{}", self.plain_name(id)),
        }
    }

    pub fn call(&self, id: &ShardId, arguments: &[Fragment], dialect: Dialect) -> Fragment {
        let name = self.name(id, dialect);
        match (dialect, self.library.get(id)) {
            (Dialect::Lanes, Some(shard)) if self.straight(id).is_none() => {
                let name = self.name(id, Dialect::Scalar);
                let routine = &shard.routine;
                dialect.each_lane(&name, arguments, &routine.parameters, routine.returns)
            }
            (Dialect::Lanes, _) => Fragment::atom(format!("{name}::<V>({})", list(arguments))),
            _ => Fragment::atom(format!("{name}({})", list(arguments))),
        }
    }

    pub fn call_polynomial(&self, table: &NamedTable, variable: &Fragment) -> Fragment {
        let name = self.polynomials.borrow_mut().name(table);
        Fragment::atom(format!("{name}({})", variable.text))
    }

    /// Prints these shards for one program, after every polynomial that has been called since the last
    /// program was printed. So the program's other code must be printed first.
    pub fn print_with_polynomials(&self, ids: &[ShardId], dialect: Dialect) -> Vec<Function> {
        let shards: Vec<_> = ids.iter().map(|id| self.print(id, dialect)).collect();
        let mut all = self.polynomials.take().print(dialect);
        all.extend(shards);
        all
    }

    fn straight(&self, id: &ShardId) -> Option<Rc<StraightLine<'a>>> {
        if let Some(known) = self.forms.borrow().get(id) {
            return known.clone();
        }
        let form = self.library.get(id).and_then(|shard| self.straighten(&shard)).map(Rc::new);
        self.forms.borrow_mut().insert(id.clone(), form.clone());
        form
    }

    fn straighten(&self, shard: &Shard) -> Option<StraightLine<'a>> {
        let routine = &shard.routine;
        let is_compound = |ty: &Type| matches!(ty, Type::Table | Type::Tuple(_));
        // A shard that is differentiated by its own steps has loops, which it would take long to try to unroll.
        if shard.stated.derives_rest
            || routine.parameters.iter().chain([&routine.returns]).any(is_compound)
        {
            return None;
        }
        let mut graph =
            Graph::new(self.library, CallSite { span: Span::call_site(), name: "".into() });
        let arguments: Vec<Id> = (routine.parameters.iter().enumerate())
            .map(|(index, &ty)| Input::Argument { index, is_flag: ty == Type::Flag })
            .map(|input| graph.input(input, Range::UNKNOWN))
            .collect();
        let root = graph.exactly(|graph| graph.instantiate(shard, &routine.body, &arguments));
        let root = graph.expand_products(&[root])[0];
        let nodes = graph.reachable(&[root], |_| true);
        let is_straight = graph.failures.is_empty()
            && nodes.len() <= 2 * MOST_OPERATIONS
            && calls(&graph, &nodes).iter().all(|callee| self.straight(callee).is_some());
        let operations = self.operations(&graph, &varying(&graph, &[root]));
        (is_straight && operations <= MOST_OPERATIONS).then_some(StraightLine {
            graph,
            root,
            operations,
        })
    }

    /// Counts the operations of these nodes. A change of sign is not counted, and a shard with loops
    /// counts as the longest straight-line shard that is allowed.
    pub fn operations(&self, graph: &Graph, nodes: &BTreeSet<Id>) -> usize {
        let cost = |&id: &Id| match graph.node(id) {
            Node::Call(shard, _) => self.straight(shard).map_or(MOST_OPERATIONS, |s| s.operations),
            Node::Op(..) => usize::from(graph.negated(id).is_none()),
            _ => 0,
        };
        nodes.iter().map(cost).sum()
    }

    /// What one node takes to run, in operations on vectors.
    pub fn cost(&self, graph: &Graph, id: Id) -> usize {
        match graph.node(id) {
            Node::Call(shard, _) if self.straight(shard).is_none() => POINT_BY_POINT_COST,
            _ => self.operations(graph, &BTreeSet::from([id])),
        }
    }

    fn needs(&self, id: &ShardId) -> Vec<ShardId> {
        match self.straight(id) {
            Some(form) => calls(&form.graph, &form.graph.reachable(&[form.root], |_| true)),
            None => self.written_calls(id),
        }
    }

    fn written_calls(&self, id: &ShardId) -> Vec<ShardId> {
        fn gather(expr: &Expr, shard: &Shard, found: &mut Vec<ShardId>) {
            if let Kind::Call(callee, _) = expr.kind {
                found.extend(shard.targets[callee].clone());
            }
            expr.children().into_iter().for_each(|child| gather(child, shard, found));
        }
        let mut found = Vec::new();
        if let Some(shard) = self.library.get(id) {
            gather(&shard.routine.body, &shard, &mut found);
        }
        found
    }

    /// The functions of the OpenCL program.
    pub fn load_order(&self, roots: Vec<ShardId>) -> Vec<ShardId> {
        ordered(roots, |id| self.needs(id))
    }

    /// The functions of the Rust code: those on lanes, and the author's scalar ones. Scalar
    /// built-ins are already compiled.
    pub fn for_cpu(
        &self,
        per_point: Vec<ShardId>,
        ahead: Vec<ShardId>,
    ) -> (Vec<ShardId>, Vec<ShardId>) {
        let (straight, mut scalar): (Vec<_>, Vec<_>) =
            per_point.into_iter().partition(|id| self.straight(id).is_some());
        scalar.extend(ahead);
        let authors = |mut ids: Vec<ShardId>| {
            ids.retain(|id| is_authors(id));
            ids
        };
        (self.load_order(straight), ordered(authors(scalar), |id| authors(self.written_calls(id))))
    }

    pub fn print(&self, id: &ShardId, dialect: Dialect) -> Function {
        let Some(shard) = self.library.get(id) else { return Function::default() };
        let (parameters, mut body) = match self.straight(id).filter(|_| dialect != Dialect::Scalar)
        {
            Some(form) => self.print_straight(&shard, &form, dialect),
            None => statements::print(&shard, self, dialect),
        };
        if dialect == Dialect::OpenCl && PROBED.contains(&&**id) {
            let flag = id.to_uppercase();
            let argument = Scope::default().variable(&shard.routine.locals[0]);
            let built_in = [
                format!("#ifdef USE_OPENCL_{flag}"),
                format!("return {id}({argument});"),
                "#else".to_owned(),
            ];
            body = built_in.into_iter().chain(body).chain(["#endif".to_owned()]).collect();
        }
        let returns = dialect.type_name(shard.routine.returns);
        Function { name: self.name(id, dialect), parameters, returns, body, is_inlined: false }
    }

    fn print_straight(
        &self,
        shard: &Shard,
        form: &StraightLine,
        dialect: Dialect,
    ) -> (Vec<String>, Vec<String>) {
        let types = &shard.routine.parameters;
        let mut scope = Scope::default();
        let names: Vec<_> =
            shard.routine.locals[..types.len()].iter().map(|name| scope.variable(name)).collect();
        let leaf = |id| match form.graph.node(id) {
            Node::Input(Input::Argument { index, .. }) => Some(names[*index].clone()),
            _ => None,
        };
        let roots = [form.root];
        let mut printer = NodePrinter::new(&form.graph, self, dialect, &roots, &leaf);
        printer.scope = scope;
        printer.define(&form.graph.reachable(&roots, |_| true));
        let result = printer.text(form.root);
        printer.lines.push(dialect.result(&result));
        let parameters = names.iter().zip(types).map(|(name, &ty)| dialect.typed(name, ty));
        (parameters.collect(), printer.finish())
    }
}

/// Shards cannot form a cycle, since each is resolved before any that calls it.
fn ordered(roots: Vec<ShardId>, needs: impl FnMut(&ShardId) -> Vec<ShardId>) -> Vec<ShardId> {
    envelope_shards::load_order(roots, needs).unwrap_or_default()
}
