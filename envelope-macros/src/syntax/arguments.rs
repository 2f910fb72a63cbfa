//! What each argument of a `#[family]` function stands for, from its name and its mark.

use super::Type;
use super::body::{simple_name, supported_type};
use super::family::{Cut, LEVEL, LEVELS, Response, Role, Variable, WT, Y};
use crate::diagnostics::Diagnostics;
use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;

pub struct Arguments {
    pub response: Response,
    pub roles: Vec<Role>,
    pub observed: Vec<Variable>,
    pub params: Vec<Variable>,
    /// The link that each parameter names, if it does.
    pub parameter_links: Vec<Option<syn::Path>>,
}

/// What stands between a mark's brackets.
#[derive(Default)]
struct Mark {
    condition: Option<TokenStream>,
    link: Option<syn::Path>,
}

impl Arguments {
    pub fn new(response: Response) -> Self {
        let variable = |name: &&str| Variable {
            name: syn::Ident::new(name, Span::call_site()),
            condition: None,
            link: None,
        };
        let given = if response == Response::Number { LEVEL } else { LEVELS + 1 };
        let observed = ["y", "wt", "level", "levels"][..given].iter().map(variable).collect();
        Arguments {
            response,
            roles: Vec::new(),
            observed,
            params: Vec::new(),
            parameter_links: Vec::new(),
        }
    }

    /// The role of a name that has a fixed meaning for this response.
    fn fixed_role(&self, name: &str) -> Option<Role> {
        Some(match (name, self.response) {
            ("y", _) => Role::Observed(Y),
            ("wt", _) => Role::Observed(WT),
            ("level", Response::Ordinal | Response::Categorical) => Role::Observed(LEVEL),
            ("levels", Response::Ordinal | Response::Categorical) => Role::Observed(LEVELS),
            ("lower", Response::Ordinal) => Role::Cumulative(Cut::Lower),
            ("upper", Response::Ordinal) => Role::Cumulative(Cut::Upper),
            ("lower_eta", Response::Ordinal) => Role::CutLessEta(Cut::Lower),
            ("upper_eta", Response::Ordinal) => Role::CutLessEta(Cut::Upper),
            (_, Response::Ordinal) => return None,
            ("eta", _) => Role::Eta,
            ("mu", _) => Role::Mu,
            ("log_mu", _) => Role::LogMu,
            ("log1m_mu", _) => Role::Log1mMu,
            _ => return None,
        })
    }

    pub fn read(&mut self, argument: &mut syn::PatType, errors: &mut Diagnostics) {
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
        let Mark { condition, link } =
            mark.and_then(|mark| errors.keep(read_mark(mark, is_param))).unwrap_or_default();
        let variable = Variable { name: name.clone(), condition, link: None };
        let role = self.fixed_role(&name.unraw().to_string()).unwrap_or(match is_param {
            true => Role::Param(self.params.len()),
            false => Role::Observed(self.observed.len()),
        });
        match (role, mark) {
            (Role::Param(_), _) => {
                self.params.push(variable);
                self.parameter_links.push(link);
            }
            (Role::Observed(index), _) if !is_param && index < self.observed.len() => {
                self.observed[index] = variable;
            }
            (Role::Observed(_), Some(_)) if !is_param => self.observed.push(variable),
            (Role::Observed(_), None) => {
                let names = match self.response {
                    Response::Ordinal => "`lower`, `upper`, `lower_eta` or `upper_eta`",
                    _ => "`eta`, `mu`, `log_mu` or `log1m_mu`",
                };
                let known = format!(
                    "use `y`, `wt`, {names}, or mark it `#[param]` (one number) or `#[obs]` (a column)"
                );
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

fn read_mark(attribute: &syn::Attribute, is_param: bool) -> syn::Result<Mark> {
    let mut mark = Mark::default();
    if let syn::Meta::Path(_) = attribute.meta {
        return Ok(mark);
    }
    let mistake = |message| syn::Error::new_spanned(attribute, message);
    let one_condition = || mistake("write one condition, as in `(x > 0.0)`");
    let parts =
        attribute.parse_args_with(Punctuated::<syn::Expr, syn::Token![,]>::parse_terminated);
    for part in parts.ok().filter(|parts| !parts.is_empty()).ok_or_else(one_condition)? {
        match part {
            syn::Expr::Assign(option) if option.left.to_token_stream().to_string() == "link" => {
                let syn::Expr::Path(link) = *option.right else {
                    return Err(mistake("name one link without quotes, as in `link = log`"));
                };
                if !is_param || mark.link.replace(link.path).is_some() {
                    return Err(mistake("only a `#[param]` takes a link, and only one"));
                }
            }
            _ if mark.condition.is_some() => return Err(one_condition()),
            condition => mark.condition = Some(condition.to_token_stream()),
        }
    }
    // A message quotes the condition, and only the author's own tokens keep their spacing.
    let typed = &attribute.meta.require_list()?.tokens;
    if mark.link.is_none() && syn::parse2::<syn::Expr>(typed.clone()).is_ok() {
        mark.condition = Some(typed.clone());
    }
    Ok(mark)
}
