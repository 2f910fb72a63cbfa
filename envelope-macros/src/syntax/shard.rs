//! A `#[shard]` item and its options.

use super::body::Parser;
use super::{Expr, Routine, Type};
use crate::diagnostics::Diagnostics;
use proc_macro2::TokenStream;
use std::rc::Rc;
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::parse::Parser as _;

const OPTIONS: &str = "`derivative`, `ln`, `complement`, `domain` and `crate`";

/// What a shard says about itself. The expressions are in terms of its parameters.
#[derive(Default)]
pub struct Stated {
    /// One entry per parameter. A shard that has this is never looked into.
    pub derivatives: Option<Vec<Option<Expr>>>,
    /// Whether a derivative that is not stated may be derived from the body's own steps.
    pub derives_rest: bool,
    /// For a shard that was derived in that way: from which shard, and in which argument.
    pub origin: Option<(Rc<str>, usize)>,
    pub ln: Option<Expr>,
    pub complement: Option<Expr>,
    pub domain: Option<Expr>,
    pub formula: Option<Expr>,
    pub pooled: Option<Expr>,
    pub negligible: Option<Expr>,
    pub monotone: bool,
    pub inline: bool,
}

impl Stated {
    pub fn derivative(&self, index: usize) -> Option<&Expr> {
        self.derivatives.as_ref()?[index].as_ref()
    }
}

pub struct ShardSource {
    pub routine: Routine,
    pub is_constant: bool,
    pub stated: Stated,
    /// The stated expressions as the author wrote them, for rustc to check.
    pub stated_syntax: Vec<syn::Expr>,
    pub runtime: syn::Path,
}

pub fn default_runtime() -> syn::Path {
    syn::parse_quote!(::envelope_rt)
}

/// Parses a function or a constant, and gives `None` for any other item.
pub fn parse(
    options: TokenStream,
    item: &syn::Item,
    built_in: bool,
    errors: &mut Diagnostics,
) -> Option<ShardSource> {
    let (mut parser, returns) = match item {
        syn::Item::Fn(function) => {
            let mut parser = Parser::new(&function.sig.ident, built_in, errors);
            let returns = parser.signature(&function.sig);
            if returns == Type::Table {
                parser
                    .errors
                    .on(&function.sig.output, "a shard cannot return a table: use a tuple");
            }
            (parser, returns)
        }
        syn::Item::Const(constant) => {
            let mut parser = Parser::new(&constant.ident, built_in, errors);
            let returns = parser.ty(&constant.ty);
            if matches!(returns, Type::Flag | Type::Tuple(_)) {
                parser.errors.on(&constant.ty, "a constant must be a number or a table of `f64`");
            }
            (parser, returns)
        }
        _ => return None,
    };
    let mut reader = OptionReader {
        arity: parser.locals.len(),
        gives_number: returns == Type::Number && matches!(item, syn::Item::Fn(_)),
        parser: &mut parser,
        stated: Stated::default(),
        syntax: Vec::new(),
        runtime: default_runtime(),
    };
    reader.parser.in_options = true;
    let outcome = syn::meta::parser(|option| reader.read(option)).parse2(options);
    let OptionReader { mut stated, syntax, runtime, .. } = reader;
    parser.errors.keep(outcome);
    parser.in_options = false;
    let body = match item {
        syn::Item::Fn(function) => {
            stated.inline = built_in && function.attrs.iter().any(|a| a.path().is_ident("inline"));
            parser.body(&function.block)
        }
        syn::Item::Const(constant) => parser.expr(&constant.expr),
        _ => return None,
    };
    Some(ShardSource {
        routine: parser.finish(body, returns),
        is_constant: matches!(item, syn::Item::Const(_)),
        stated,
        stated_syntax: syntax,
        runtime,
    })
}

struct OptionReader<'p, 'e> {
    parser: &'p mut Parser<'e>,
    arity: usize,
    gives_number: bool,
    stated: Stated,
    syntax: Vec<syn::Expr>,
    runtime: syn::Path,
}

impl OptionReader<'_, '_> {
    fn read(&mut self, option: ParseNestedMeta) -> syn::Result<()> {
        let name = super::path_text(&option.path);
        match name.as_str() {
            "crate" => self.runtime = option.value()?.parse()?,
            "derivative" | "ln" | "complement" | "domain" if !self.gives_number => {
                return Err(option.error(format!("`{name}` needs a function that returns `f64`")));
            }
            "derivative" => self.derivatives(&option)?,
            "ln" => self.stated.ln = Some(self.value(&option)?),
            "complement" => self.stated.complement = Some(self.value(&option)?),
            "domain" => self.stated.domain = Some(self.value(&option)?),
            "formula" if self.parser.built_in => self.stated.formula = Some(self.value(&option)?),
            "pooled" if self.parser.built_in => self.stated.pooled = Some(self.value(&option)?),
            "negligible" if self.parser.built_in => {
                self.stated.negligible = Some(self.value(&option)?);
            }
            "derives_rest" if self.parser.built_in => self.stated.derives_rest = true,
            "monotone" if self.parser.built_in => self.stated.monotone = true,
            _ => return Err(option.error(format!("unknown option `{name}`: there are {OPTIONS}"))),
        }
        Ok(())
    }

    fn value(&mut self, option: &ParseNestedMeta) -> syn::Result<Expr> {
        let syntax: syn::Expr = option.value()?.parse()?;
        let value = self.parser.expr(&syntax);
        self.syntax.push(syntax);
        Ok(value)
    }

    fn derivatives(&mut self, option: &ParseNestedMeta) -> syn::Result<()> {
        let mut derivatives = vec![None; self.arity];
        if option.input.peek(syn::token::Paren) {
            let list;
            syn::parenthesized!(list in option.input);
            let each = syn::meta::parser(|entry| {
                let name = entry.path.require_ident()?.unraw().to_string();
                let slot = self.parser.locals[..self.arity].iter().position(|known| *known == name);
                let slot =
                    slot.ok_or_else(|| entry.error(format!("no argument is named `{name}`")))?;
                derivatives[slot] = Some(self.value(&entry)?);
                Ok(())
            });
            each.parse2(list.parse()?)?;
        } else if self.arity == 1 {
            derivatives[0] = Some(self.value(option)?);
        } else {
            return Err(option.error("name the argument: `derivative(x = .., y = ..)`"));
        }
        self.stated.derivatives = Some(derivatives);
        Ok(())
    }
}
