//! `for` loops, all reduced to counting through a range.

use super::body::Parser;
use super::expression::{negate, without_parentheses};
use super::{Expr, Kind, Loop};
use crate::op::Op;
use syn::spanned::Spanned;

struct Sequence {
    start: Expr,
    end: Expr,
    reversed: bool,
    table: Option<Expr>,
    /// Whether the counter still equals the position in the sequence.
    counts_from_zero: bool,
    enumerated: bool,
}

impl Parser<'_> {
    pub(super) fn for_loop(&mut self, each: &syn::ExprForLoop) -> Expr {
        let span = each.for_token.span;
        let outer = self.visible.len();
        let mut steps = Vec::new();
        let Some(sequence) = self.sequence(&each.expr, &mut steps) else {
            return self.refuse(
                &each.expr,
                "loop over a range or a table, with at most `.iter()`, `.rev()`, `.skip(n)` and, \
                 directly on a table, `.enumerate()`",
            );
        };
        let counter = self.declare(None);
        let position = Kind::Local(counter).at(span);
        let item = match sequence.table {
            Some(table) => Kind::Index(Box::new(table), Box::new(position.clone())).at(span),
            None => position.clone(),
        };
        let mut body = Vec::new();
        match &*each.pat {
            syn::Pat::Tuple(pair) if sequence.enumerated && pair.elems.len() == 2 => {
                self.bind(&pair.elems[0], position, &mut body);
                self.bind(&pair.elems[1], item, &mut body);
            }
            other if sequence.enumerated => self.errors.on(other, "write `for (index, value) in`"),
            other => self.bind(other, item, &mut body),
        }
        self.loop_depth += 1;
        body.push(self.block(&each.body));
        self.loop_depth -= 1;
        self.visible.truncate(outer);
        let Sequence { start, end, reversed, .. } = sequence;
        let body = Kind::Block(body).at(span);
        steps.push(Kind::For(Box::new(Loop { counter, start, end, reversed, body })).at(span));
        Kind::Block(steps).at(span)
    }

    fn sequence(&mut self, source: &syn::Expr, steps: &mut Vec<Expr>) -> Option<Sequence> {
        let span = source.span();
        let add = |a, b| Kind::Op(Op::Add, vec![a, b]).at(span);
        let (start, end, table) = match without_parentheses(source) {
            syn::Expr::MethodCall(call) => {
                let mut inner = self.sequence(&call.receiver, steps)?;
                match (call.method.to_string().as_str(), self.all(&call.args).pop()) {
                    ("iter" | "into_iter" | "copied" | "cloned", None) => return Some(inner),
                    ("enumerate", None) if inner.counts_from_zero => inner.enumerated = true,
                    ("rev", None) => inner.reversed = !inner.reversed,
                    ("skip", Some(n)) if inner.reversed => inner.end = add(inner.end, negate(n)),
                    ("skip", Some(n)) => inner.start = add(inner.start, n),
                    _ => return None,
                }
                return Some(Sequence { counts_from_zero: false, ..inner });
            }
            syn::Expr::Range(range) => {
                let start = self.expr(range.start.as_ref()?);
                let mut end = self.expr(range.end.as_ref()?);
                if matches!(range.limits, syn::RangeLimits::Closed(_)) {
                    end = add(end, Kind::Integer(1.0).at(span));
                }
                (start, end, None)
            }
            table => {
                let table = self.expr(table);
                let table = self.store(table, steps);
                let length = Kind::Len(Box::new(table.clone())).at(span);
                (Kind::Integer(0.0).at(span), length, Some(table))
            }
        };
        let counts_from_zero = table.is_some();
        Some(Sequence { start, end, reversed: false, table, counts_from_zero, enumerated: false })
    }
}
