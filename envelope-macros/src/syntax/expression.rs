//! Expressions and operators.

use super::body::{Parser, TUPLE_SIZES, assign};
use super::{Expr, Kind, Type};
use crate::op::Op;
use proc_macro2::Span;
use syn::BinOp;
use syn::spanned::Spanned;

impl Parser<'_> {
    pub fn expr(&mut self, expr: &syn::Expr) -> Expr {
        use syn::Expr as E;
        let kind = match expr {
            E::Group(inner) => return self.expr(&inner.expr),
            E::Paren(inner) => return self.expr(&inner.expr),
            E::Reference(inner) if inner.mutability.is_none() => return self.expr(&inner.expr),
            E::Block(inner) if inner.label.is_none() => return self.block(&inner.block),
            E::Lit(literal) => return self.literal(&literal.lit),
            E::Path(path) if path.qself.is_none() => return self.path(&path.path),
            E::Call(call) => return self.call(call),
            E::MethodCall(call) => return self.method_call(call),
            E::Binary(binary) => return self.binary(binary),
            E::ForLoop(each) if each.label.is_none() => return self.for_loop(each),
            E::Macro(call) => return self.refuse_macro(&call.mac),
            E::Assign(target) => {
                let value = self.expr(&target.right);
                return self.assignment(&target.left, value);
            }
            E::Unary(unary) => {
                let operand = self.expr(&unary.expr);
                match unary.op {
                    syn::UnOp::Neg(_) => return negate(operand),
                    syn::UnOp::Not(_) => Kind::Op(Op::Not, vec![operand]),
                    _ => return operand,
                }
            }
            E::Cast(cast) => Kind::Cast(self.boxed(&cast.expr), self.ty(&cast.ty)),
            E::If(choice) => Kind::If(
                self.boxed(&choice.cond),
                Box::new(self.block(&choice.then_branch)),
                match &choice.else_branch {
                    Some((_, otherwise)) => self.boxed(otherwise),
                    None => Box::new(Kind::Unit.at(choice.if_token.span)),
                },
            ),
            E::Return(syn::ExprReturn { expr: Some(value), .. }) => Kind::Return(self.boxed(value)),
            E::Break(exit) if exit.label.is_none() && self.loop_depth > 0 => Kind::Break,
            E::Continue(exit) if exit.label.is_none() && self.loop_depth > 0 => Kind::Continue,
            E::Tuple(tuple) if TUPLE_SIZES.contains(&tuple.elems.len()) => {
                Kind::Tuple(self.all(&tuple.elems))
            }
            E::Array(array) if !array.elems.is_empty() => Kind::Table(self.all(&array.elems)),
            E::Index(index) => Kind::Index(self.boxed(&index.expr), self.boxed(&index.index)),
            E::Field(syn::ExprField { base, member: syn::Member::Unnamed(index), .. }) => {
                Kind::Field(self.boxed(base), index.index as usize)
            }
            _ => return self.unsupported(expr),
        };
        kind.at(expr.span())
    }

    fn unsupported(&mut self, expr: &syn::Expr) -> Expr {
        const BOUND: &str = "a loop needs a fixed bound: write `for _ in 0..N` and `break` early";
        match expr {
            syn::Expr::While(each) => self.refuse(each.while_token, BOUND),
            syn::Expr::Loop(each) => self.refuse(each.loop_token, BOUND),
            syn::Expr::Match(choice) => {
                self.refuse(choice.match_token, "`match` is not supported: write `if` and `else`")
            }
            syn::Expr::ForLoop(syn::ExprForLoop { label: Some(label), .. }) => {
                self.refuse(label, "loops cannot have labels: set a flag, or `return` from a shard")
            }
            syn::Expr::Closure(_) => {
                self.refuse(expr, "closures are not supported: write a `#[shard]` function")
            }
            _ => self.refuse(
                expr,
                "unsupported syntax: use `let`, arithmetic, comparisons, `if`, `return`, `for`, \
                 methods of `f64`, and calls to `nmath` or to `#[shard]` functions",
            ),
        }
    }

    fn boxed(&mut self, expr: &syn::Expr) -> Box<Expr> {
        Box::new(self.expr(expr))
    }

    pub(super) fn all<'e>(&mut self, all: impl IntoIterator<Item = &'e syn::Expr>) -> Vec<Expr> {
        all.into_iter().map(|expr| self.expr(expr)).collect()
    }

    fn literal(&mut self, literal: &syn::Lit) -> Expr {
        let kind = match (literal, literal.suffix()) {
            (syn::Lit::Bool(flag), _) => Some(Kind::Flag(flag.value)),
            (_, "f32") => None,
            (syn::Lit::Float(number), _) => number.base10_parse().ok().map(Kind::Number),
            (syn::Lit::Int(number), "f64") => number.base10_parse().ok().map(Kind::Number),
            (syn::Lit::Int(number), _) => number.base10_parse().ok().map(Kind::Integer),
            _ => None,
        };
        match kind {
            Some(kind) => kind.at(literal.span()),
            None => self.refuse(literal, "unsupported literal: use `f64`, integers and `bool`"),
        }
    }

    fn assignment(&mut self, target: &syn::Expr, value: Expr) -> Expr {
        match self.expr(target).kind {
            Kind::Local(slot) => assign(slot, value),
            _ => self.refuse(target, "only a `let mut` variable can be assigned to, as a whole"),
        }
    }

    fn binary(&mut self, binary: &syn::ExprBinary) -> Expr {
        let span = binary.op.span();
        let outer_locals = self.locals.len();
        let left = self.expr(&binary.left);
        let right = self.expr(&binary.right);
        // Operands are not always evaluated in Rust's order.
        let assigns = |kind: &Kind| matches!(kind, Kind::Assign(slot, _) if *slot < outer_locals);
        if left.contains(&assigns) || right.contains(&assigns) {
            self.errors
                .at(span, "an operand cannot assign to a variable: do that on a line before");
        }
        let op = |op, first, second| Kind::Op(op, vec![first, second]).at(span);
        let flag = |value| Kind::Flag(value).at(span);
        let value = match binary.op {
            BinOp::Add(_) | BinOp::AddAssign(_) => op(Op::Add, left, right),
            BinOp::Sub(_) | BinOp::SubAssign(_) => op(Op::Add, left, negate(right)),
            BinOp::Mul(_) | BinOp::MulAssign(_) => op(Op::Mul, left, right),
            BinOp::Div(_) | BinOp::DivAssign(_) => op(Op::Div, left, right),
            BinOp::Rem(_) | BinOp::RemAssign(_) => self.operator("rem", vec![left, right], span),
            BinOp::Lt(_) => op(Op::Less, left, right),
            BinOp::Le(_) => op(Op::LessEq, left, right),
            BinOp::Gt(_) => op(Op::Less, right, left),
            BinOp::Ge(_) => op(Op::LessEq, right, left),
            BinOp::Eq(_) => op(Op::Equal, left, right),
            BinOp::Ne(_) => Kind::Op(Op::Not, vec![op(Op::Equal, left, right)]).at(span),
            BinOp::And(_) => choose(left, right, flag(false), span),
            BinOp::Or(_) => choose(left, flag(true), right, span),
            _ => self.refuse(binary.op, "no bit operators: write `&&`, `||`, or `.powi(n)`"),
        };
        match binary.op {
            BinOp::AddAssign(_)
            | BinOp::SubAssign(_)
            | BinOp::MulAssign(_)
            | BinOp::DivAssign(_)
            | BinOp::RemAssign(_) => self.assignment(&binary.left, value),
            _ => value,
        }
    }

    /// `(low..=high).contains(&value)`
    pub(super) fn contains(&mut self, range: &syn::ExprRange, value: Expr, span: Span) -> Expr {
        let mut steps = Vec::new();
        let value = match value.kind {
            Kind::Local(_) => value,
            _ => self.store(value, &mut steps),
        };
        let compare = |op, first, second| Kind::Op(op, vec![first, second]).at(span);
        let above =
            range.start.as_ref().map(|low| compare(Op::LessEq, self.expr(low), value.clone()));
        let closed = matches!(range.limits, syn::RangeLimits::Closed(_));
        let op = if closed { Op::LessEq } else { Op::Less };
        let below = range.end.as_ref().map(|high| compare(op, value, self.expr(high)));
        let or_true = |test: Option<Expr>| test.unwrap_or(Kind::Flag(true).at(span));
        let test = choose(or_true(above), or_true(below), Kind::Flag(false).at(span), span);
        if steps.is_empty() {
            return test;
        }
        steps.push(test);
        Kind::Block(steps).at(span)
    }
}

fn choose(condition: Expr, yes: Expr, no: Expr, span: Span) -> Expr {
    Kind::If(Box::new(condition), Box::new(yes), Box::new(no)).at(span)
}

pub(super) fn negate(operand: Expr) -> Expr {
    let span = operand.span;
    match operand.kind {
        Kind::Number(value) => Kind::Number(-value).at(span),
        Kind::Integer(value) => Kind::Integer(-value).at(span),
        _ => Kind::Op(Op::Neg, vec![operand]).at(span),
    }
}

pub(super) fn to_number(value: Expr) -> Expr {
    let span = value.span;
    Kind::Cast(Box::new(value), Type::Number).at(span)
}

pub(super) fn without_parentheses(expr: &syn::Expr) -> &syn::Expr {
    match expr {
        syn::Expr::Paren(inner) => without_parentheses(&inner.expr),
        syn::Expr::Group(inner) => without_parentheses(&inner.expr),
        _ => expr,
    }
}
