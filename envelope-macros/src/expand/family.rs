//! `#[family]`: runs the compiler's stages for each link, and gathers their mistakes.

use super::family_type;
use crate::check::check;
use crate::concavity;
use crate::diagnostics::Diagnostics;
use crate::emit::{self, Generated};
use crate::library::{Library, Shard, ShardId};
use crate::lookup::{self, Answer, ShardTokens};
use crate::plan::{self, Condition, Plan};
use crate::syntax::Type;
use crate::syntax::family::{self, Declaration, LINKS, Link, Variable};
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
    let mut tokens = TokenStream::new();
    for link in &declaration.links {
        let inverse = compiler.inverse_link(link, &mut errors).filter(|_| is_sound);
        let generated = inverse.and_then(|inverse| compiler.compile(link, &inverse, &mut errors));
        tokens.extend(family_type::implement(&declaration, link, generated, &hidden_shard));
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

    fn compile(
        &self,
        link: &Link,
        inverse: &ShardId,
        errors: &mut Diagnostics,
    ) -> Option<Generated> {
        let Compiler { declaration, body, conditions, library } = self;
        let plan = plan::plan(declaration, body, inverse, conditions, library)
            .map_err(|failures| failures.into_iter().for_each(|failure| errors.push(failure)))
            .ok()?;
        if let Some(claim) = link.log_concave
            && let Some(place) = concavity::counterexample(&plan, declaration, conditions)
        {
            let family = &declaration.routine.name;
            let link = &link.name;
            let advice = "drop the claim, or rule this case out with a condition";
            errors.at(
                claim,
                format!("`{family}` is not log-concave with the link `{link}`: {place}; {advice}"),
            );
            return None;
        }
        let routine = &declaration.routine;
        let signature =
            format!("{}({})", routine.name, routine.locals[..routine.parameters.len()].join(", "));
        let generate = |plan: &Plan, title: String| {
            emit::generate(plan, declaration, &title, &link.name)
                .map_err(|error| format!("Envelope could not render this family: {error}"))
        };
        // A declaration compiles even if it has no derivative in a parameter.
        let in_parameter = |(index, parameter): (usize, &Variable)| {
            let plan = plan::in_parameter(index, declaration, body, inverse, conditions, library)?;
            generate(&plan, format!("the derivative in {} of {signature}", parameter.name))
        };
        let derivatives = declaration.params.iter().enumerate().map(in_parameter).collect();
        let generated =
            generate(&plan, signature).map_err(|problem| errors.at(link.span, problem)).ok()?;
        Some(Generated { derivatives, ..generated })
    }
}
