//! Parsing: from the author's tokens to a small tree in which locals and callees are numbered.

mod arguments;
mod body;
mod expression;
pub mod family;
mod loops;
mod names;
mod quotation;
pub mod shard;
#[cfg(test)]
mod tests;
pub mod tokens;

use crate::op::Op;
use proc_macro2::Span;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Number,
    /// An integer is held as a double. Integers come only from constants and loop counters, so they are exact.
    Integer,
    Flag,
    Table,
    Tuple(usize),
    Unit,
    /// The type of `return`, and of anything already reported as wrong.
    Any,
}

#[derive(Clone)]
pub struct Expr {
    pub kind: Kind,
    pub span: Span,
}

#[derive(Clone)]
pub enum Kind {
    Number(f64),
    Integer(f64),
    Flag(bool),
    Local(usize),
    /// A named constant, by its index among the callees.
    Constant(usize),
    Call(usize, Vec<Expr>),
    Op(Op, Vec<Expr>),
    Cast(Box<Expr>, Type),
    Tuple(Vec<Expr>),
    Field(Box<Expr>, usize),
    Table(Vec<Expr>),
    Index(Box<Expr>, Box<Expr>),
    Len(Box<Expr>),
    If(Box<Expr>, Box<Expr>, Box<Expr>),
    /// A block has the value of its last expression.
    Block(Vec<Expr>),
    Assign(usize, Box<Expr>),
    For(Box<Loop>),
    Break,
    Continue,
    Return(Box<Expr>),
    Unit,
    Invalid,
}

/// Counts through `start..end`.
#[derive(Clone)]
pub struct Loop {
    pub counter: usize,
    pub start: Expr,
    pub end: Expr,
    pub reversed: bool,
    pub body: Expr,
}

impl Kind {
    pub fn at(self, span: Span) -> Expr {
        Expr { kind: self, span }
    }
}

impl Expr {
    pub fn children(&self) -> Vec<&Expr> {
        match &self.kind {
            Kind::Call(_, all) | Kind::Op(_, all) => all.iter().collect(),
            Kind::Tuple(all) | Kind::Table(all) | Kind::Block(all) => all.iter().collect(),
            Kind::Cast(one, _) | Kind::Field(one, _) | Kind::Assign(_, one) => vec![one],
            Kind::Len(one) | Kind::Return(one) => vec![one],
            Kind::Index(table, index) => vec![table, index],
            Kind::If(condition, yes, no) => vec![condition, yes, no],
            Kind::For(each) => vec![&each.start, &each.end, &each.body],
            _ => Vec::new(),
        }
    }

    pub fn contains(&self, wanted: &impl Fn(&Kind) -> bool) -> bool {
        wanted(&self.kind) || self.children().iter().any(|child| child.contains(wanted))
    }
}

#[derive(Clone)]
pub enum Callee {
    /// A method or operator, which no import can change.
    BuiltIn(String),
    /// The routine itself, in one of its options.
    Itself,
    /// A path for rustc to resolve.
    Path(syn::Path),
}

/// A parsed function or constant.
#[derive(Clone)]
pub struct Routine {
    pub name: String,
    pub built_in: bool,
    pub parameters: Vec<Type>,
    pub returns: Type,
    /// The names of the parameters, then of every other local.
    pub locals: Vec<String>,
    pub callees: Vec<Callee>,
    /// Paths taken for constants of `std::f64::consts`, which rustc is asked to confirm.
    pub standard_constants: Vec<(syn::Path, f64)>,
    pub body: Expr,
}

impl Routine {
    pub fn paths(&self) -> impl Iterator<Item = &syn::Path> {
        self.callees.iter().filter_map(|callee| match callee {
            Callee::Path(path) => Some(path),
            _ => None,
        })
    }
}

/// A path as the author typed it.
pub fn path_text(path: &syn::Path) -> String {
    let names: Vec<_> = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
    names.join("::")
}
