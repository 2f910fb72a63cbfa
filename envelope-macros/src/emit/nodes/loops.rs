//! Prints the loops that the graph has kept.

use super::{Define, NodePrinter};
use crate::emit::dialect::{Dialect, Fragment};
use crate::graph::{Id, Input, Node};
use crate::op::Op;
use crate::syntax::Type;
use std::collections::{BTreeMap, BTreeSet};

impl NodePrinter<'_, '_> {
    /// Prints one loop that gives all of its results among `nodes`.
    pub(super) fn define_loop(
        &mut self,
        number: usize,
        stop: Id,
        nodes: &BTreeSet<Id>,
        define: Define<Self>,
    ) {
        let graph = self.graph;
        let of_loop =
            |&id: &Id| graph.as_final(id).filter(|own| own.0 == number).map(|own| (id, own.2));
        let results: Vec<_> = nodes.iter().filter_map(of_loop).collect();
        let recurrences: BTreeMap<Id, [Id; 2]> = results
            .iter()
            .flat_map(|(_, own)| *own)
            .map(|&[input, initial, next]| (input, [initial, next]))
            .collect();
        let roots = Vec::from_iter(recurrences.values().flatten().copied().chain([stop]));
        self.define_outside(&(&graph.reachable(&roots, |_| true) & nodes), define);

        let dialect = self.dialect;
        let start = if dialect.is_c() { "" } else { "let mut " };
        for (&input, &[initial, _]) in &recurrences {
            let name = self.scope.variable("carried");
            let value = self.text(initial);
            self.lines.push(format!("{start}{} = {value};", dialect.typed(&name, Type::Number)));
            self.printed.insert(input, Fragment::atom(name));
        }
        for (id, own) in results {
            self.printed.insert(id, self.printed[&own[0][0]].clone());
        }
        let may_stop = !graph.is(stop, 0.0);
        // Each lane stops by itself, so that no result depends on its neighbours.
        let done = (may_stop && dialect == Dialect::Lanes).then(|| self.scope.variable("done"));
        self.lines.extend(done.iter().map(|done| format!("let mut {done} = V::flag(false);")));
        self.within_loop(number, &roots, define, |printer| {
            let mut ends = Vec::new();
            for (input, &[_, next]) in &recurrences {
                let carried = printer.printed[input].clone();
                let mut value = printer.code(next);
                if let Some(done) = &done {
                    value = dialect.op(Op::Select, &[Fragment::atom(done), carried.clone(), value]);
                }
                let name = printer.scope.temporary();
                printer.lines.push(dialect.define(&name, Type::Number, &value.text));
                ends.push(format!("{} = {name};", carried.text));
            }
            if may_stop {
                let stops = printer.scope.variable("stops");
                let condition = printer.text(stop);
                printer.lines.push(dialect.define(&stops, Type::Flag, &condition));
                ends.extend(done.iter().map(|done| format!("{done} = {done} | {stops};")));
                let is_over = done.as_ref().map_or(stops, |done| format!("V::bits(!{done}) == 0"));
                ends.push(format!("{} break; }}", dialect.open_if(&is_over)));
            }
            printer.lines.extend(ends);
        });
    }

    /// Prints a loop that stores these nodes, one for each step, from the start of their places on.
    pub fn fill_tables(&mut self, number: usize, roots: &[Id], store: impl FnOnce(&mut Self)) {
        self.within_loop(number, roots, Self::define_plain, store);
    }

    /// Prints a loop over `step` that computes what `roots` need within it, and ends with what `end` prints.
    fn within_loop(
        &mut self,
        number: usize,
        roots: &[Id],
        define: Define<Self>,
        end: impl FnOnce(&mut Self),
    ) {
        let graph = self.graph;
        let dialect = self.dialect;
        let kept = graph.kept_loop(number);
        let is_computed = |id| graph.inside(id).is_some() && (self.leaf)(id).is_none();
        let mut body = graph.reachable(roots, is_computed);
        body.retain(|&id| is_computed(id));
        let steps = kept.steps;
        self.lines.push(match dialect.is_c() {
            true => format!("for (int step = 0; step < {steps}; step++) {{"),
            false => format!("for step in 0..{steps}_usize {{"),
        });
        let first_line = self.lines.len();
        for &id in &body {
            if *graph.node(id) == Node::Input(Input::Counter(number)) {
                let step = if dialect.is_c() {
                    format!("({})step", dialect.real())
                } else {
                    "(step as f64)".to_owned()
                };
                let sign = if kept.stride < 0.0 { '-' } else { '+' };
                let value = format!(
                    "{} {sign} {}",
                    dialect.number(kept.first).text,
                    dialect.scalar(step).text
                );
                let name = self.scope.variable("counter");
                self.lines.push(dialect.define(&name, Type::Number, &value));
                self.printed.insert(id, Fragment::atom(name));
            } else {
                define(self, id);
            }
        }
        end(self);
        self.lines[first_line..].iter_mut().for_each(|line| line.insert_str(0, "    "));
        self.lines.push("}".to_owned());
        self.printed.retain(|id, _| !body.contains(id));
    }
}
