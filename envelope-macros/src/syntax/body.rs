//! Signatures, blocks, statements and the scopes of locals.

use super::tokens::hygiene;
use super::{Callee, Expr, Kind, Routine, Type};
use crate::diagnostics::Diagnostics;
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::spanned::Spanned;

const INTEGERS: &[&str] = &["i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize"];
/// OpenCL's vector types hold a tuple.
pub(super) const TUPLE_SIZES: std::ops::RangeInclusive<usize> = 2..=4;

pub struct Parser<'a> {
    pub errors: &'a mut Diagnostics,
    pub(super) name: String,
    pub(super) built_in: bool,
    /// Whether the routine may name itself, as it may in its options.
    pub(super) in_options: bool,
    pub(super) loop_depth: usize,
    pub(super) locals: Vec<String>,
    /// The locals in scope, innermost last.
    pub(super) visible: Vec<usize>,
    /// The macro expansion that each local's name comes from.
    hygiene: Vec<Option<u64>>,
    pub(super) callees: Vec<Callee>,
    pub(super) standard_constants: Vec<(syn::Path, f64)>,
    parameters: Vec<Type>,
}

impl<'a> Parser<'a> {
    pub fn new(name: &syn::Ident, built_in: bool, errors: &'a mut Diagnostics) -> Self {
        Parser {
            errors,
            name: name.unraw().to_string(),
            built_in,
            in_options: false,
            loop_depth: 0,
            locals: Vec::new(),
            visible: Vec::new(),
            hygiene: Vec::new(),
            callees: Vec::new(),
            standard_constants: Vec::new(),
            parameters: Vec::new(),
        }
    }

    pub fn finish(self, body: Expr, returns: Type) -> Routine {
        let Parser { name, built_in, parameters, locals, callees, standard_constants, .. } = self;
        Routine { name, built_in, parameters, returns, locals, callees, standard_constants, body }
    }

    /// Declares the parameters and returns the type of the result.
    pub fn signature(&mut self, signature: &syn::Signature) -> Type {
        if !signature.generics.params.is_empty() {
            self.errors.on(&signature.generics, "generics are not supported: use `f64`");
        }
        if signature.asyncness.is_some() || matches!(signature.safety, syn::Safety::Unsafe(_)) {
            self.errors.on(signature.fn_token, "write a plain `fn`, neither `async` nor `unsafe`");
        }
        for input in &signature.inputs {
            let (name, ty) = match input {
                syn::FnArg::Typed(typed) => (simple_name(&typed.pat), self.ty(&typed.ty)),
                syn::FnArg::Receiver(_) => (None, Type::Any),
            };
            if name.is_none() {
                self.errors.on(input, "give each argument a plain name, as in `x: f64`");
            }
            self.parameter(name, ty);
        }
        match &signature.output {
            syn::ReturnType::Type(_, ty) => self.ty(ty),
            syn::ReturnType::Default => {
                self.errors.on(&signature.ident, "this function needs a result: add `-> f64`");
                Type::Any
            }
        }
    }

    pub fn parameter(&mut self, name: Option<&syn::Ident>, ty: Type) {
        self.declare(name);
        self.parameters.push(ty);
    }

    pub fn ty(&mut self, ty: &syn::Type) -> Type {
        supported_type(ty).unwrap_or_else(|| {
            self.errors.on(
                ty,
                "unsupported type: use `f64`, `bool`, an integer, `[f64; N]`, `&[f64]` or a tuple \
                 of two to four `f64`",
            );
            Type::Any
        })
    }

    pub fn body(&mut self, block: &syn::Block) -> Expr {
        self.refuse_cfg(block.to_token_stream());
        self.block(block)
    }

    /// rustc would drop what `cfg` rules out, but a macro is handed all of it.
    fn refuse_cfg(&mut self, tokens: TokenStream) {
        let mut follows_hash = false;
        for token in tokens {
            match &token {
                TokenTree::Group(group)
                    if follows_hash && group.stream().to_string().starts_with("cfg") =>
                {
                    self.errors.on(group, "`cfg` cannot be used here: put it on a whole shard");
                }
                TokenTree::Group(group) => self.refuse_cfg(group.stream()),
                _ => {}
            }
            follows_hash = matches!(token, TokenTree::Punct(mark) if mark.as_char() == '#');
        }
    }

    pub(super) fn block(&mut self, block: &syn::Block) -> Expr {
        let outer = self.visible.len();
        let mut steps = Vec::new();
        // Constants are items, so they are visible before their line and to each other.
        for constant in constants_in_order(block) {
            self.ty(&constant.ty);
            let value = self.expr(&constant.expr);
            let slot = self.declare(Some(&constant.ident));
            steps.push(assign(slot, value));
        }
        for statement in &block.stmts {
            self.statement(statement, &mut steps);
        }
        if !matches!(block.stmts.last(), Some(syn::Stmt::Expr(_, None))) {
            steps.push(Kind::Unit.at(block.span()));
        }
        self.visible.truncate(outer);
        if steps.len() == 1 { steps.remove(0) } else { Kind::Block(steps).at(block.span()) }
    }

    fn statement(&mut self, statement: &syn::Stmt, steps: &mut Vec<Expr>) {
        match statement {
            syn::Stmt::Expr(expr, _) => steps.push(self.expr(expr)),
            syn::Stmt::Local(local) => {
                let value = match &local.init {
                    Some(init) if init.diverge.is_none() => self.expr(&init.expr),
                    _ => self.refuse(local, "write `let name = value;`, with `if` inside the value"),
                };
                self.bind(&local.pat, value, steps);
            }
            syn::Stmt::Item(syn::Item::Const(_)) => {}
            syn::Stmt::Item(item) => steps.push(self.refuse(
                item,
                "only `const` items may stand here: move this outside, and mark a helper `#[shard]`",
            )),
            syn::Stmt::Macro(call) => steps.push(self.refuse_macro(&call.mac)),
        }
    }

    pub(super) fn bind(&mut self, pattern: &syn::Pat, value: Expr, steps: &mut Vec<Expr>) {
        match pattern {
            syn::Pat::Wild(_) => steps.push(value),
            syn::Pat::Reference(inner) => self.bind(&inner.pat, value, steps),
            syn::Pat::Paren(inner) => self.bind(&inner.pat, value, steps),
            syn::Pat::Type(typed) => {
                self.ty(&typed.ty);
                self.bind(&typed.pat, value, steps);
            }
            syn::Pat::Tuple(tuple) => {
                let whole = self.store(value, steps);
                for (index, part) in tuple.elems.iter().enumerate() {
                    let field = Kind::Field(Box::new(whole.clone()), index).at(part.span());
                    self.bind(part, field, steps);
                }
            }
            _ => match simple_name(pattern) {
                Some(name) => steps.push(assign(self.declare(Some(name)), value)),
                None => self.errors.on(pattern, "unsupported pattern: bind a name or a tuple"),
            },
        }
    }

    /// Evaluates `value` once, into a local that the author cannot name.
    pub(super) fn store(&mut self, value: Expr, steps: &mut Vec<Expr>) -> Expr {
        let slot = self.declare(None);
        let span = value.span;
        steps.push(assign(slot, value));
        Kind::Local(slot).at(span)
    }

    pub(super) fn declare(&mut self, name: Option<&syn::Ident>) -> usize {
        self.locals.push(name.map_or_else(String::new, |name| name.unraw().to_string()));
        self.hygiene.push(name.and_then(|name| hygiene(name.span())));
        self.visible.push(self.locals.len() - 1);
        self.locals.len() - 1
    }

    pub(super) fn local(&self, path: &syn::Path) -> Option<usize> {
        let ident = path.get_ident()?;
        let name = ident.unraw().to_string();
        let origin = hygiene(ident.span());
        let namesakes =
            || self.visible.iter().rev().copied().filter(|&slot| self.locals[slot] == name);
        // Constants have no hygiene.
        namesakes().find(|&slot| self.hygiene[slot] == origin).or_else(|| namesakes().next())
    }

    pub(super) fn refuse(&mut self, tokens: impl ToTokens, advice: &str) -> Expr {
        self.errors.on(tokens, advice);
        Kind::Invalid.at(Span::call_site())
    }

    pub(super) fn refuse_macro(&mut self, call: &syn::Macro) -> Expr {
        self.refuse(
            &call.path,
            "macros cannot run on a device: state conditions in `#[obs(..)]` or `#[param(..)]`, and \
             put shared code in a `#[shard]` function",
        )
    }
}

pub(super) fn assign(slot: usize, value: Expr) -> Expr {
    let span = value.span;
    Kind::Assign(slot, Box::new(value)).at(span)
}

pub fn simple_name(pattern: &syn::Pat) -> Option<&syn::Ident> {
    match pattern {
        syn::Pat::Ident(name) if name.subpat.is_none() => Some(&name.ident),
        _ => None,
    }
}

fn constants_in_order(block: &syn::Block) -> Vec<&syn::ItemConst> {
    let constants: Vec<_> = (block.stmts.iter())
        .filter_map(|statement| match statement {
            syn::Stmt::Item(syn::Item::Const(constant)) => Some(constant),
            _ => None,
        })
        .collect();
    let needs = |&user: &usize| {
        let text = constants[user].expr.to_token_stream().to_string();
        let words: Vec<_> = text.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let is_used = |&other: &usize| words.iter().any(|word| constants[other].ident == word);
        (0..constants.len()).filter(|&other| other != user).filter(is_used).collect()
    };
    match envelope_shards::load_order(0..constants.len(), needs) {
        Ok(order) => order.into_iter().map(|index| constants[index]).collect(),
        // rustc reports the cycle.
        Err(_) => constants,
    }
}

pub(super) fn supported_type(ty: &syn::Type) -> Option<Type> {
    let is_number = |ty: &syn::Type| supported_type(ty) == Some(Type::Number);
    match ty {
        syn::Type::Group(inner) => supported_type(&inner.elem),
        syn::Type::Paren(inner) => supported_type(&inner.elem),
        syn::Type::Reference(inner) if inner.mutability.is_none() => supported_type(&inner.elem),
        syn::Type::Array(array) if is_number(&array.elem) => Some(Type::Table),
        syn::Type::Slice(slice) if is_number(&slice.elem) => Some(Type::Table),
        syn::Type::Tuple(tuple) if tuple.elems.iter().all(is_number) => {
            TUPLE_SIZES.contains(&tuple.elems.len()).then_some(Type::Tuple(tuple.elems.len()))
        }
        syn::Type::Path(path) => match path.path.segments.last()?.ident.to_string().as_str() {
            "f64" => Some(Type::Number),
            "bool" => Some(Type::Flag),
            name => INTEGERS.contains(&name).then_some(Type::Integer),
        },
        _ => None,
    }
}
