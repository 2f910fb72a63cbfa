//! A `#[family]` declaration: its options, arguments and body.

use super::arguments::Arguments;
use super::body::Parser;
use super::quotation::quotation;
use super::shard::default_runtime;
use super::tokens::mentions;
use super::{Expr, Routine, Type, path_text};
use crate::diagnostics::Diagnostics;
use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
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
    /// An ordinal row's chance of a level below its own (`lower`), or of one up to its own (`upper`).
    Cumulative(Cut),
    /// That cut less eta, before the inverse link is applied.
    CutLessEta(Cut),
    /// An index into [`Declaration::observed`].
    Observed(usize),
    /// An index into [`Declaration::params`].
    Param(usize),
}

/// The cuts on either side of an ordinal row's level.
#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    Upper,
    Lower,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Response {
    #[default]
    Number,
    Ordinal,
    Categorical,
}

pub const Y: usize = 0;
pub const WT: usize = 1;
/// A response with levels has two more columns, which the runtime fills.
pub const LEVEL: usize = 2;
pub const LEVELS: usize = 3;

pub struct Variable {
    pub name: syn::Ident,
    pub condition: Option<TokenStream>,
    /// The link that a parameter names for its predictor.
    pub link: Option<Link>,
}

pub struct Link {
    pub name: String,
    pub span: Span,
    /// The inverse link, among the routine's callees.
    pub callee: usize,
    pub log_concave: Option<Span>,
}

/// The options that describe the response. Only rustc compiles them, so they may be any Rust.
#[derive(Default)]
pub struct Outcome {
    pub mean: Option<syn::Expr>,
    pub generate: Option<syn::Expr>,
    pub interval: Option<syn::Expr>,
}

pub struct Declaration {
    /// The function as rustc is to see it, without the attributes on its arguments.
    pub function: syn::ItemFn,
    /// The function as its author typed it.
    pub quotation: String,
    pub routine: Rc<Routine>,
    pub roles: Vec<Role>,
    pub response: Response,
    pub outcome: Outcome,
    /// `y`, `wt`, perhaps `level` and `levels`, and then the further columns.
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
    read.check_outcome();
    read.errors.drain(..).for_each(|error| errors.push(error));

    let quotation = quotation(&function);
    let mut arguments = Arguments::new(read.response);
    for input in &mut function.sig.inputs {
        if let syn::FnArg::Typed(typed) = input {
            arguments.read(typed, errors);
        }
    }
    if read.response == Response::Number && !arguments.roles.contains(&Role::Observed(Y)) {
        errors.on(&function.sig.ident, "the response is missing: add the argument `y: f64`");
    }

    let mut parser = Parser::new(&function.sig.ident, false, errors);
    if !matches!(parser.signature(&function.sig), Type::Number | Type::Any) {
        parser.errors.on(&function.sig.output, "return one row's log-likelihood, as `f64`");
    }
    let body = parser.body(&function.block);
    let links = read.resolve_links(&mut parser);
    let Arguments { response, roles, observed, mut params, parameter_links } = arguments;
    for (param, path) in params.iter_mut().zip(parameter_links) {
        param.link = path.and_then(|path| resolve_link(&path, &mut parser));
    }
    Declaration {
        routine: Rc::new(parser.finish(body, Type::Number)),
        function,
        quotation,
        roles,
        response,
        outcome: read.outcome,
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
    response: Response,
    outcome: Outcome,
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
            "response" => {
                let kind: syn::Path = option.value()?.parse()?;
                match path_text(&kind).as_str() {
                    "ordinal" => self.response = Response::Ordinal,
                    "categorical" => self.response = Response::Categorical,
                    _ => self.reject(kind, "`response` is `ordinal` or `categorical`".to_owned()),
                }
            }
            "mean" => self.outcome.mean = Some(option.value()?.parse()?),
            "generate" => self.outcome.generate = Some(option.value()?.parse()?),
            "interval" => self.outcome.interval = Some(option.value()?.parse()?),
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
                let known = "`link`, `log_concave`, `response`, `mean`, `generate`, `interval`, `max_l2` and `crate`";
                self.reject(&option.path, format!("unknown option `{name}`: there are {known}"));
                while !option.input.is_empty() && !option.input.peek(syn::Token![,]) {
                    option.input.parse::<proc_macro2::TokenTree>()?;
                }
            }
        }
        Ok(())
    }

    /// Rejects and drops the options that rustc would only give obscure errors for.
    fn check_outcome(&mut self) {
        let Outcome { mean, generate, interval } = &mut self.outcome;
        let mut reject = |option: Option<syn::Expr>, message: &str| {
            self.errors.extend(option.map(|option| syn::Error::new_spanned(option, message)));
        };
        if self.response != Response::Number {
            for option in [&mut *mean, generate, interval] {
                reject(
                    option.take(),
                    "the chances of a response's levels follow from its likelihood, so drop this",
                );
            }
        }
        let is_misshapen = |option: &mut syn::Expr| !matches!(option, syn::Expr::Closure(_));
        reject(
            generate.take_if(is_misshapen),
            "write a closure, as in `generate = |random| random.poisson(mu)`",
        );
        for option in [mean, generate] {
            let reads_response = |option: &mut syn::Expr| mentions(option.to_token_stream(), "y");
            reject(
                option.take_if(reads_response),
                "a new row has no response, so this cannot use `y`",
            );
        }
    }

    fn reject(&mut self, tokens: impl ToTokens, message: String) {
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
            let claimed = self.concave.iter().find(|claimed| last_name(claimed) == name);
            let log_concave = claimed.map(Spanned::span).or(self.all_concave);
            if let Some(claim) = log_concave.filter(|_| self.response != Response::Number) {
                let message = "a response with levels has no exact draws, so drop this claim";
                parser.errors.at(claim, message);
            }
            if self.response == Response::Categorical && path_text(path) != "logit" {
                let message = "a categorical family's eta is a log odds, so its link is `logit`";
                parser.errors.on(path, message);
            }
            links.extend(resolve_link(path, parser).map(|link| Link { log_concave, ..link }));
        }
        for claimed in &self.concave {
            if !self.links.iter().any(|link| last_name(link) == last_name(claimed)) {
                parser.errors.on(claimed, "this is not one of the family's links");
            }
        }
        links
    }
}

fn resolve_link(path: &syn::Path, parser: &mut Parser) -> Option<Link> {
    let name = last_name(path);
    let callee = if LINKS.contains(&path_text(path).as_str()) {
        parser.built_in_callee(format!("{name}_link"))
    } else {
        parser.callee(path)?
    };
    Some(Link { name, span: path.span(), callee, log_concave: None })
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
