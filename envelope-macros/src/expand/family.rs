//! `#[family]`: runs the compiler's stages for each link, and gathers their mistakes.

use super::family_type::{self, Compiled};
use crate::check::check;
use crate::concavity;
use crate::diagnostics::Diagnostics;
use crate::emit;
use crate::library::{Library, Shard, ShardId};
use crate::lookup::{self, Answer, ShardTokens};
use crate::plan::{Condition, ParameterLink, Plan, Source};
use crate::syntax::Type;
use crate::syntax::family::{self, Declaration, LINKS, Link, Response, Variable};
use crate::syntax::tokens::with_visible_groups;
use proc_macro2::TokenStream;
use quote::quote;
use std::rc::Rc;

pub fn start(options: TokenStream, item: TokenStream) -> TokenStream {
    let item = with_visible_groups(item);
    let mut errors = Diagnostics::default();
    let Ok(function) = syn::parse2::<syn::ItemFn>(item.clone()) else {
        errors.on(&item, "`#[family]` goes on a function that returns one row's log-likelihood");
        return [item, errors.into_tokens()].into_iter().collect();
    };
    let declaration = family::parse(options.clone(), function, &mut errors);
    let subject = ShardTokens { id: String::new(), options, item, targets: Vec::new() };
    let chain = lookup::tolerant_chain(
        &declaration.routine,
        &declaration.runtime,
        "finish_family",
        &subject,
    );
    let types = declaration.links.iter().map(|link| family_type::declare(&declaration, link));
    let function = &declaration.function;
    let errors = errors.into_tokens();
    quote!(#function #errors #(#types)* #chain)
}

pub fn finish(answer: Answer) -> TokenStream {
    let ShardTokens { options, item, .. } = &answer.subject;
    let Ok(function) = syn::parse2(item.clone()) else { return TokenStream::new() };
    // Mistakes of syntax were reported at the start.
    let mut earlier = Diagnostics::default();
    let declaration = family::parse(options.clone(), function, &mut earlier);
    let library = answer.library();
    let body = Shard::link(declaration.routine.clone(), None, &answer.subject.found());
    let mut errors = Diagnostics::default();
    check(&body, &library, &mut errors);
    let is_sound = earlier.is_empty() && errors.is_empty();

    let conditions = conditions(&declaration, &library);
    let compiler =
        Compiler { declaration: &declaration, body: &body, conditions, library: &library };
    let hidden_shard = lookup::hidden_shard(&body, &library);
    let named = |param: &Variable| {
        compiler.inverse_link(param.link.as_ref()?, &mut errors).map(ParameterLink::named)
    };
    let named: Vec<_> = declaration.params.iter().map(named).collect();
    let mut tokens = TokenStream::new();
    for link in &declaration.links {
        let inverse = compiler.inverse_link(link, &mut errors).filter(|_| is_sound);
        let compile = |inverse| compiler.compile(link, &inverse, &named);
        let compiled = inverse.map(compile).and_then(|outcome| {
            outcome
                .map_err(|failures| failures.into_iter().for_each(|failure| errors.push(failure)))
                .ok()
        });
        tokens.extend(family_type::implement(&declaration, link, compiled, &hidden_shard));
    }
    tokens.extend(errors.into_tokens());
    tokens
}

pub fn conditions(declaration: &Declaration, library: &Library) -> Vec<Condition> {
    let parse_condition = |condition| {
        let shard = Shard::link(Rc::new(declaration.parse_condition(condition)?), None, &[]);
        let mut errors = Diagnostics::default();
        check(&shard, library, &mut errors);
        errors.is_empty().then_some(shard)
    };
    declaration.variables().filter_map(|v| v.condition.as_ref()).map(parse_condition).collect()
}

struct Compiler<'a> {
    declaration: &'a Declaration,
    body: &'a Shard,
    conditions: Vec<Condition>,
    library: &'a Library,
}

impl Compiler<'_> {
    fn inverse_link(&self, link: &Link, errors: &mut Diagnostics) -> Option<ShardId> {
        let own = "a `#[shard] fn(eta: f64) -> f64` that returns `mu`";
        let problem = match self.library.callee(self.body, link.callee) {
            Some((id, shard))
                if shard.routine.parameters == [Type::Number]
                    && shard.routine.returns == Type::Number =>
            {
                return Some(id);
            }
            Some(_) => format!("a link is {own}"),
            None => {
                format!("unknown link `{}`: use one of {}, or {own}", link.name, LINKS.join(", "))
            }
        };
        errors.at(link.span, problem);
        None
    }

    /// `named` has the links that the parameters name.
    fn compile(
        &self,
        link: &Link,
        inverse: &ShardId,
        named: &[Option<ParameterLink>],
    ) -> Result<Compiled, Vec<syn::Error>> {
        let Compiler { declaration, body, conditions, library } = self;
        let source = Source { declaration, body, link: inverse, conditions, library };
        let routine = &declaration.routine;
        let signature =
            format!("{}({})", routine.name, routine.locals[..routine.parameters.len()].join(", "));
        let generate = |plan: &Plan, title: &str| {
            emit::generate(plan, declaration, title, &link.name)
                .map_err(|error| format!("Envelope could not render this family: {error}"))
        };
        let at_link = |problem| vec![syn::Error::new(link.span, problem)];

        let mut compiled = Compiled::default();
        if declaration.response == Response::Number {
            let plan = source.plan()?;
            self.test_claim(&plan, link).map_err(|error| vec![error])?;
            compiled.fixed = Some(generate(&plan, &signature).map_err(at_link)?);
            // A declaration compiles even if it has no derivative in a parameter.
            let in_parameter = |(index, parameter): (usize, &Variable)| {
                let title = format!("the derivative in {} of {signature}", parameter.name);
                generate(&source.in_parameter(index)?, &title)
            };
            compiled.derivatives =
                declaration.params.iter().enumerate().map(in_parameter).collect();
        }
        let (joint, parameters) = source.joint(named)?;
        let title = format!("the joint form of {signature}");
        compiled.joint = joint.map(|plan| generate(&plan, &title)).transpose().map_err(at_link)?;
        Ok(Compiled { parameters, ..compiled })
    }

    fn test_claim(&self, plan: &Plan, link: &Link) -> syn::Result<()> {
        let Some(claim) = link.log_concave else { return Ok(()) };
        let Some(place) = concavity::counterexample(plan, self.declaration, &self.conditions)
        else {
            return Ok(());
        };
        let family = &self.declaration.routine.name;
        let link = &link.name;
        let advice = "drop the claim, or rule this case out with a condition";
        let message =
            format!("`{family}` is not log-concave with the link `{link}`: {place}; {advice}");
        Err(syn::Error::new(claim, message))
    }
}
