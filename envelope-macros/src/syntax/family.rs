//! A `#[family]` declaration: its options, arguments and body.

use super::body::{Parser, simple_name, supported_type};
use super::quotation::quotation;
use super::shard::default_runtime;
use super::{Expr, Routine, Type, path_text};
use crate::diagnostics::Diagnostics;
use proc_macro2::{Span, TokenStream};
use std::rc::Rc;
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::parse::Parser as _;
use syn::spanned::Spanned;

pub const LINKS: &[&str] =
    &["identity", "log", "logit", "probit", "cloglog", "loglog", "cauchit", "inverse", "sqrt"];
const DEFAULT_MAX_COEFFICIENTS: usize = 64;
/// One record must fit the local memory that every OpenCL device has.
const LARGEST_MAX_COEFFICIENTS: usize = 1024;

/// What an argument stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Eta,
    Mu,
    LogMu,
    Log1mMu,
    /// An index into [`Declaration::observed`].
    Observed(usize),
    /// An index into [`Declaration::params`].
    Param(usize),
}

pub const Y: usize = 0;
pub const WT: usize = 1;

pub struct Variable {
    pub name: syn::Ident,
    pub condition: Option<TokenStream>,
}

pub struct Link {
    pub name: String,
    pub span: Span,
    /// The inverse link, among the routine's callees.
    pub callee: usize,
    pub log_concave: Option<Span>,
}

pub struct Declaration {
    /// The function as rustc is to see it, without the attributes on its arguments.
    pub function: syn::ItemFn,
    /// The function as its author typed it.
    pub quotation: String,
    pub routine: Rc<Routine>,
    pub roles: Vec<Role>,
    /// `y`, `wt`, then the further columns.
    pub observed: Vec<Variable>,
    pub params: Vec<Variable>,
    pub links: Vec<Link>,
    pub max_coefficients: usize,
    pub runtime: syn::Path,
    /// Whether the CPU code is compiled in the crates that use the family, and not where it is declared.
    pub is_on_demand: bool,
}

pub fn parse(
    options: TokenStream,
    mut function: syn::ItemFn,
    errors: &mut Diagnostics,
) -> Declaration {
    let mut read = Options { max_coefficients: DEFAULT_MAX_COEFFICIENTS, ..Options::default() };
    let options_parsed =
        errors.keep(syn::meta::parser(|option| read.option(option)).parse2(options));
    if options_parsed.is_some() && read.links.is_empty() {
        let message = format!("name a link, as in `#[family(link = log)]`: {}", LINKS.join(", "));
        errors.on(&function.sig.ident, message);
    }
    read.errors.drain(..).for_each(|error| errors.push(error));

    let quotation = quotation(&function);
    let mut arguments = Arguments::new();
    for input in &mut function.sig.inputs {
        if let syn::FnArg::Typed(typed) = input {
            arguments.read(typed, errors);
        }
    }
    if !arguments.roles.contains(&Role::Observed(Y)) {
        errors.on(&function.sig.ident, "the response is missing: add the argument `y: f64`");
    }

    let mut parser = Parser::new(&function.sig.ident, false, errors);
    if !matches!(parser.signature(&function.sig), Type::Number | Type::Any) {
        parser.errors.on(&function.sig.output, "return one row's log-likelihood, as `f64`");
    }
    let body = parser.body(&function.block);
    let links = read.resolve_links(&mut parser);
    let Arguments { roles, observed, params } = arguments;
    Declaration {
        routine: Rc::new(parser.finish(body, Type::Number)),
        function,
        quotation,
        roles,
        observed,
        params,
        links,
        max_coefficients: read.max_coefficients,
        runtime: read.runtime.unwrap_or_else(default_runtime),
        is_on_demand: read.is_on_demand,
    }
}

impl Declaration {
    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.observed.iter().chain(&self.params)
    }

    /// A condition as a routine of all [`Self::variables`]. rustc compiles conditions, so they may
    /// go beyond our language; the compiler then learns nothing from them.
    pub fn parse_condition(&self, condition: &TokenStream) -> Option<Routine> {
        let mut errors = Diagnostics::default();
        let mut parser = Parser::new(&self.function.sig.ident, false, &mut errors);
        for variable in self.variables() {
            parser.parameter(Some(&variable.name), Type::Number);
        }
        let body: Expr = parser.expr(&syn::parse2(condition.clone()).ok()?);
        let routine = parser.finish(body, Type::Flag);
        (errors.is_empty() && routine.paths().next().is_none()).then_some(routine)
    }
}

#[derive(Default)]
struct Options {
    links: Vec<syn::Path>,
    all_concave: Option<Span>,
    concave: Vec<syn::Path>,
    max_coefficients: usize,
    runtime: Option<syn::Path>,
    is_on_demand: bool,
    errors: Vec<syn::Error>,
}

impl Options {
    fn option(&mut self, option: ParseNestedMeta) -> syn::Result<()> {
        match path_text(&option.path).as_str() {
            "link" => self.links.extend(paths(&option)?),
            "log_concave" if option.input.peek(syn::Token![=]) => self.concave = paths(&option)?,
            "log_concave" => self.all_concave = Some(option.path.span()),
            "crate" => self.runtime = Some(option.value()?.parse()?),
            "__on_demand" => self.is_on_demand = true,
            "max_l2" => {
                let literal: syn::LitInt = option.value()?.parse()?;
                match literal.base10_parse() {
                    Ok(width @ 1..=LARGEST_MAX_COEFFICIENTS) => self.max_coefficients = width,
                    _ => self.reject(
                        literal,
                        format!("`max_l2` must be from 1 to {LARGEST_MAX_COEFFICIENTS}"),
                    ),
                }
            }
            name => {
                let known = "`link`, `log_concave`, `max_l2` and `crate`";
                self.reject(&option.path, format!("unknown option `{name}`: there are {known}"));
                while !option.input.is_empty() && !option.input.peek(syn::Token![,]) {
                    option.input.parse::<proc_macro2::TokenTree>()?;
                }
            }
        }
        Ok(())
    }

    fn reject(&mut self, tokens: impl quote::ToTokens, message: String) {
        self.errors.push(syn::Error::new_spanned(tokens, message));
    }

    fn resolve_links(&self, parser: &mut Parser) -> Vec<Link> {
        let mut links: Vec<Link> = Vec::new();
        for path in &self.links {
            let name = last_name(path);
            if links.iter().any(|link| link.name == name) {
                parser.errors.on(path, format!("the link `{name}` is listed twice"));
                continue;
            }
            let callee = if LINKS.contains(&path_text(path).as_str()) {
                Some(parser.built_in_callee(format!("{name}_link")))
            } else {
                parser.callee(path)
            };
            let claimed = self.concave.iter().find(|claimed| last_name(claimed) == name);
            let log_concave = claimed.map(Spanned::span).or(self.all_concave);
            links.extend(callee.map(|callee| Link {
                name,
                span: path.span(),
                callee,
                log_concave,
            }));
        }
        for claimed in &self.concave {
            if !self.links.iter().any(|link| last_name(link) == last_name(claimed)) {
                parser.errors.on(claimed, "this is not one of the family's links");
            }
        }
        links
    }
}

fn last_name(path: &syn::Path) -> String {
    path.segments.last().map_or_else(String::new, |last| last.ident.unraw().to_string())
}

/// `= path` or `= [path, ..]`
fn paths(option: &ParseNestedMeta) -> syn::Result<Vec<syn::Path>> {
    let value = option.value()?;
    let one = |input: syn::parse::ParseStream| {
        input.parse().map_err(|error| {
            syn::Error::new(error.span(), "name a link without quotes, as in `log`")
        })
    };
    if !value.peek(syn::token::Bracket) {
        return Ok(vec![one(value)?]);
    }
    let list;
    syn::bracketed!(list in value);
    Ok(list.parse_terminated(one, syn::Token![,])?.into_iter().collect())
}

struct Arguments {
    roles: Vec<Role>,
    observed: Vec<Variable>,
    params: Vec<Variable>,
}

impl Arguments {
    fn new() -> Self {
        let variable =
            |name| Variable { name: syn::Ident::new(name, Span::call_site()), condition: None };
        let observed = vec![variable("y"), variable("wt")];
        Arguments { roles: Vec::new(), observed, params: Vec::new() }
    }

    fn read(&mut self, argument: &mut syn::PatType, errors: &mut Diagnostics) {
        let is_ours = |attribute: &mut syn::Attribute| {
            attribute.path().is_ident("obs") || attribute.path().is_ident("param")
        };
        let marks: Vec<_> = argument.attrs.extract_if(.., is_ours).collect();
        if let Some(extra) = marks.get(1) {
            errors.on(extra, "one attribute is enough: join conditions with `&&`");
        }
        if supported_type(&argument.ty).is_some_and(|ty| ty != Type::Number)
            || matches!(*argument.ty, syn::Type::Reference(_))
        {
            errors.on(&argument.ty, "a family's arguments are `f64`: pass an indicator as 0 or 1");
        }
        let Some(name) = simple_name(&argument.pat) else { return };
        let mark = marks.first();
        let is_param = mark.is_some_and(|mark| mark.path().is_ident("param"));
        let condition = mark.and_then(|mark| errors.keep(condition(mark)).flatten());
        let variable = Variable { name: name.clone(), condition };
        let role = match name.unraw().to_string().as_str() {
            "y" => Role::Observed(Y),
            "wt" => Role::Observed(WT),
            "eta" => Role::Eta,
            "mu" => Role::Mu,
            "log_mu" => Role::LogMu,
            "log1m_mu" => Role::Log1mMu,
            _ if is_param => Role::Param(self.params.len()),
            _ => Role::Observed(self.observed.len()),
        };
        match (role, mark) {
            (Role::Param(_), _) => self.params.push(variable),
            (Role::Observed(index @ (Y | WT)), _) if !is_param => self.observed[index] = variable,
            (Role::Observed(_), Some(_)) if !is_param => self.observed.push(variable),
            (Role::Observed(_), None) => {
                let known = "use `y`, `wt`, `eta`, `mu`, `log_mu` or `log1m_mu`, or mark it \
                             `#[param]` (one number) or `#[obs]` (a column)";
                errors.on(name, format!("unknown argument `{name}`: {known}"));
                self.observed.push(variable);
            }
            (_, Some(mark)) => {
                errors.on(mark, format!("`{name}` has a fixed meaning and cannot be marked so"));
            }
            (_, None) => {}
        }
        self.roles.push(role);
    }
}

fn condition(mark: &syn::Attribute) -> syn::Result<Option<TokenStream>> {
    if let syn::Meta::Path(_) = mark.meta {
        return Ok(None);
    }
    let tokens = &mark.meta.require_list()?.tokens;
    match syn::parse2::<syn::Expr>(tokens.clone()) {
        Ok(_) => Ok(Some(tokens.clone())),
        Err(_) => Err(syn::Error::new_spanned(mark, "write one condition, as in `(x > 0.0)`")),
    }
}
