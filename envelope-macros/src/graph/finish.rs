//! The last rewrites, after differentiation: they turn mathematics into cheap instructions.

use super::{Graph, Id, Node, Property};
use crate::op::Op;
use std::collections::HashMap;

impl Graph<'_> {
    /// Rebuilds the varying nodes under `roots`, operands first, keeping their names.
    pub(super) fn rebuild(
        &mut self,
        roots: &[Id],
        mut build: impl FnMut(&mut Self, Id, &[Id]) -> Id,
    ) -> Vec<Id> {
        let mut rebuilt: HashMap<Id, Id> = HashMap::new();
        for id in self.reachable(roots, |id| self.varies(id)) {
            let new = if self.varies(id) && !self.operands(id).is_empty() {
                let operands: Vec<Id> = self.operands(id).iter().map(|old| rebuilt[old]).collect();
                build(self, id, &operands)
            } else {
                id
            };
            if self.name(new).is_none() {
                self.entries[new.0].name = self.entries[id.0].name.clone();
            }
            rebuilt.insert(id, new);
        }
        roots.iter().map(|root| rebuilt[root]).collect()
    }

    pub(super) fn copy(&mut self, id: Id, operands: &[Id]) -> Id {
        match self.node(id).clone() {
            Node::Op(op, _) => self.raw(op, operands),
            Node::Call(shard, _) => self.intern(Node::Call(shard, operands.to_vec())),
            _ => id,
        }
    }

    /// Merges the bodies of `#[inline]` primitives into `root`, so that related ones share work.
    pub fn merge_primitives(&mut self, root: Id) -> Id {
        self.rebuild(&[root], |graph, id, operands| {
            let merged = graph.remember(Property::Merged, id, |graph| {
                let Node::Call(shard, original) = graph.node(id).clone() else { return None };
                let shard = graph.library.get(&shard)?;
                let body = &shard.routine.body;
                graph.at_site_of(id, |graph| {
                    if shard.stated.derivatives.is_none() {
                        // It was kept only for the sake of its stated `ln` or `complement`.
                        let seen_through = graph.instantiate(&shard, body, &original);
                        return Some(graph.merge_primitives(seen_through));
                    }
                    let merge = |graph: &mut Self| graph.instantiate(&shard, body, operands);
                    shard.stated.inline.then(|| graph.exactly(merge))
                })
            });
            merged.unwrap_or_else(|| graph.copy(id, operands))
        })[0]
    }

    /// Turns `e^(a + b)` into `scaled_exp(e^a, b)` if `e^a` is a free parameter and `e^b` is needed anyway, so that
    /// one series serves both. That holds wherever the parameter is a normal number, as a fixed one must be.
    pub fn share_exponentials(&mut self, roots: &[Id]) -> Vec<Id> {
        let nodes = self.reachable(roots, |id| self.varies(id));
        let needed = Vec::from_iter(nodes.into_iter().filter_map(|id| self.exponent_of(id)));
        self.rebuild(roots, |graph, id, operands| {
            let terms = graph.exponent_of(id).and_then(|_| graph.as_op::<2>(operands[0], Op::Add));
            let scaled = |[a, b]: [Id; 2]| {
                let &(_, parameter) =
                    graph.freed.iter().find(|(_, value)| graph.exponent_of(*value) == Some(a))?;
                needed.contains(&b).then(|| Node::Call("scaled_exp".into(), vec![parameter, b]))
            };
            match terms.and_then(|[a, b]| scaled([a, b]).or_else(|| scaled([b, a]))) {
                Some(node) => graph.intern(node),
                None => graph.copy(id, operands),
            }
        })
    }

    /// Spells out powers, and scales exponentials before they can overflow.
    pub fn expand_products(&mut self, roots: &[Id]) -> Vec<Id> {
        self.rebuild(roots, |graph, id, operands| match (graph.node(id).clone(), operands) {
            (Node::Op(Op::Power(n), _), &[base]) => graph.repeated_product(base, n),
            (Node::Op(Op::Mul, _), &[factor, core]) if !graph.varies(factor) => {
                if let Some(exponent) = graph.exponent_of(core) {
                    graph.intern(Node::Call("scaled_exp".into(), vec![factor, exponent]))
                } else if let Some([base, _]) = graph.as_op(core, Op::Mul).filter(|[a, b]| a == b) {
                    // A small factor goes in first, so that the square overflows only if it must.
                    let half = graph.raw(Op::Mul, &[factor, base]);
                    graph.raw(Op::Mul, &[half, base])
                } else {
                    graph.copy(id, operands)
                }
            }
            _ => graph.copy(id, operands),
        })
    }

    fn repeated_product(&mut self, base: Id, n: i32) -> Id {
        let one = self.number(1.0);
        let mut square = if n < 0 { self.raw(Op::Div, &[one, base]) } else { base };
        let mut product = one;
        let mut bits = n.unsigned_abs();
        while bits > 0 {
            if bits % 2 == 1 {
                product = self.raw(Op::Mul, &[product, square]);
            }
            square = self.raw(Op::Mul, &[square, square]);
            bits /= 2;
        }
        product
    }

    /// Fuses each product that only one sum uses into that sum.
    pub fn fuse(&mut self, roots: &[Id]) -> Vec<Id> {
        let uses = self.uses(roots, |id| self.varies(id));
        self.rebuild(roots, |graph, id, operands| {
            let fusible = |side: usize| {
                let old = graph.as_op::<2>(id, Op::Add)?[side];
                let is_private = [Some(old), graph.negated(old)]
                    .iter()
                    .flatten()
                    .all(|id| uses.get(id) == Some(&1));
                let negated = graph.negated(operands[side]);
                let factors = graph.as_op::<2>(negated.unwrap_or(operands[side]), Op::Mul)?;
                (is_private && graph.varies(old)).then_some((
                    factors,
                    negated.is_some(),
                    operands[1 - side],
                ))
            };
            match fusible(1).or_else(|| fusible(0)) {
                Some(([a, b], is_negated, addend)) => {
                    let a = if is_negated { graph.neg(a) } else { a };
                    graph.raw(Op::Mad, &[a, b, addend])
                }
                None => graph.copy(id, operands),
            }
        })
    }

    /// How often each node is a root or an operand.
    pub fn uses(&self, roots: &[Id], enter: impl Fn(Id) -> bool) -> HashMap<Id, usize> {
        let users = self.reachable(roots, &enter).into_iter().filter(|&id| enter(id));
        let mut uses = HashMap::new();
        for &id in users.flat_map(|id| self.operands(id)).chain(roots) {
            *uses.entry(id).or_default() += 1;
        }
        uses
    }
}
