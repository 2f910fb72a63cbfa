//! The value of type `Definition`, through which the runtime sees a family.

use super::family_type::Compiled;
use crate::emit::Generated;
use crate::plan::{Freed, ParameterLink};
use crate::syntax::Callee;
use crate::syntax::family::{
    Cut, Declaration, LEVEL, LEVELS, Link, Outcome, Response, Role, Variable, WT,
};
use crate::syntax::tokens::mentions;
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;

pub fn definition(
    declaration: &Declaration,
    link: &Link,
    compiled: &Compiled,
    hidden_shard: &TokenStream,
) -> TokenStream {
    let params = local("params");
    let obs = local("obs");
    let bind = |variables: &[Variable], values: &syn::Ident| {
        let names = variables.iter().map(|variable| &variable.name);
        let indices = 0..variables.len();
        quote!(#(let #names = #values[#indices];)*)
    };
    let bind_params = bind(&declaration.params, &params);
    let bind_all = [bind_params.clone(), bind(&declaration.observed, &obs)].into_iter().collect();
    let describe = |variable: &Variable, bindings: &TokenStream| {
        let name = variable.name.unraw().to_string();
        let condition = variable.condition.clone().unwrap_or_else(|| quote!(true));
        let text = condition.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        quote!(__envelope::Variable { name: #name, condition: #text, holds: |#params, #obs| { #bindings #condition } })
    };
    let param_list = declaration.params.iter().map(|param| describe(param, &bind_params));
    let observed_list = declaration.observed.iter().map(|column| describe(column, &bind_all));
    let has_domain = compiled.fixed.as_ref().is_some_and(|fixed| fixed.has_domain);
    let code = match &compiled.fixed {
        Some(fixed) => with_items(fixed, link, quote!(rt::Code::of::<Generated>())),
        None => quote!(__envelope::Definition::REJECTED.code),
    };
    let derivatives = compiled.derivatives.iter().map(|outcome| {
        result(outcome, |generated| {
            let programs = programs(generated);
            let code = with_items(generated, link, quote!(rt::Code::of::<Generated>()));
            quote!(__envelope::Definition::derivative::<__Family>(#programs, #code))
        })
    });
    let joint = compiled.joint.as_ref().map_or(quote!(::core::option::Option::None), |generated| {
        let programs = programs(generated);
        let has_domain = generated.has_domain;
        let form = quote!(rt::JointForm::of::<__Family, Generated>(#programs, #has_domain));
        let form = with_items(generated, link, form);
        quote!(::core::option::Option::Some(&#form))
    });
    let links = compiled
        .parameters
        .iter()
        .map(|outcome| result(outcome, |freed| parameter_link(declaration, freed)));
    let response = match declaration.response {
        Response::Number => quote!(Number),
        Response::Ordinal => quote!(Ordinal),
        Response::Categorical => quote!(Categorical),
    };
    let inverse_link = inverse_link(declaration, link);
    let arguments = arguments(declaration, &inverse_link);
    let declared = as_rustc_compiled(declaration, &arguments);
    let outcome = outcome(declaration, &arguments);
    quote! {
        __envelope::Definition {
            facts: __envelope::Facts::of::<__Family>(),
            response: __envelope::Response::#response,
            params: &[#(#param_list),*],
            observed: &[#(#observed_list),*],
            inverse_link: #inverse_link,
            has_domain: #has_domain,
            declared: #declared,
            outcome: #outcome,
            hidden_shard: || #hidden_shard,
            derivatives: &[#(#derivatives),*],
            links: &[#(#links),*],
            joint: #joint,
            code: #code,
        }
    }
}

fn result<T>(outcome: &Result<T, String>, tokens: impl Fn(&T) -> TokenStream) -> TokenStream {
    match outcome.as_ref().map(tokens) {
        Ok(value) => quote!(::core::result::Result::Ok(#value)),
        Err(cause) => quote!(::core::result::Result::Err(#cause)),
    }
}

fn programs(Generated { program, single_program, shards, .. }: &Generated) -> TokenStream {
    quote!([#program, #single_program], &[#(#shards),*])
}

/// An expression that can see the generated items.
fn with_items(generated: &Generated, link: &Link, value: TokenStream) -> TokenStream {
    let items: TokenStream = generated.rust.parse().unwrap_or_else(|error| {
        let message = format!("Envelope generated code that does not parse: {error}");
        syn::Error::new(link.span, message).into_compile_error()
    });
    quote!({
        use ::core::convert::From as _;
        use ::core::primitive::{bool, f64, usize};
        use __envelope as rt;
        #items
        #value
    })
}

fn parameter_link(declaration: &Declaration, freed: &Freed) -> TokenStream {
    let arguments = match (&freed.link, &declaration.params[freed.index].link) {
        (ParameterLink::Exponential { bound, sign }, _) => quote!(__exponential(#bound, #sign)),
        (ParameterLink::Logistic([low, high]), _) => quote!(__logistic(#low, #high)),
        (ParameterLink::Shard(_), Some(link)) => {
            let name = &link.name;
            let inverse = inverse_link(declaration, link);
            quote!(__named(#name, #inverse))
        }
        _ => quote!(__IDENTITY),
    };
    quote!(__envelope::ParameterLink::#arguments)
}

/// A name that the author's own tokens cannot see.
fn local(name: &str) -> syn::Ident {
    syn::Ident::new(&format!("__{name}"), Span::mixed_site())
}

fn inverse_link(declaration: &Declaration, link: &Link) -> TokenStream {
    match &declaration.routine.callees[link.callee] {
        Callee::Path(path) => quote!(#path),
        _ => {
            let name = format_ident!("{}_link", link.name);
            quote!(__envelope::shards::#name)
        }
    }
}

/// The value of each of the function's arguments, from the parameters, the observed values and the predictors.
fn arguments(declaration: &Declaration, inverse_link: &TokenStream) -> Vec<TokenStream> {
    let [params, obs, etas] = ["params", "obs", "etas"].map(local);
    let mu = quote!(#inverse_link(#etas[0]));
    let at_cut = |cut: Cut, beyond: TokenStream, function: &TokenStream| {
        let is_highest = quote!(#obs[#LEVEL] == #obs[#LEVELS]);
        let (is_missing, eta) = match cut {
            Cut::Upper => (is_highest, quote!(#etas[0])),
            Cut::Lower => (
                quote!(#obs[#LEVEL] == 1.0),
                quote!(if #is_highest { #etas[0] } else { #etas[0] - #etas[1] }),
            ),
        };
        quote!(if #is_missing { #beyond } else { #function(#eta) })
    };
    let infinity = quote!(::core::primitive::f64::INFINITY);
    let arguments = declaration.roles.iter().map(|role| match *role {
        Role::Eta => quote!(#etas[0]),
        Role::Mu => quote!(#mu),
        Role::LogMu => quote!(#mu.ln()),
        Role::Log1mMu => quote!((-#mu).ln_1p()),
        Role::Cumulative(Cut::Upper) => at_cut(Cut::Upper, quote!(1.0), inverse_link),
        Role::Cumulative(Cut::Lower) => at_cut(Cut::Lower, quote!(0.0), inverse_link),
        Role::CutLessEta(Cut::Upper) => at_cut(Cut::Upper, quote!(#infinity), &quote!()),
        Role::CutLessEta(Cut::Lower) => at_cut(Cut::Lower, quote!(-#infinity), &quote!()),
        Role::Observed(index) => quote!(#obs[#index]),
        Role::Param(index) => quote!(#params[#index]),
    });
    arguments.collect()
}

/// The weighted log-likelihood, with no part played by our compiler.
fn as_rustc_compiled(declaration: &Declaration, arguments: &[TokenStream]) -> TokenStream {
    let [params, obs, etas] = ["params", "obs", "etas"].map(local);
    let weight = (!declaration.roles.contains(&Role::Observed(WT))).then(|| quote!(#obs[#WT] *));
    let function = &declaration.function.sig.ident;
    quote!(|#params, #obs, #etas| #weight #function(#(#arguments),*))
}

/// The options `mean`, `generate` and `interval`, as functions that see the declaration's arguments.
fn outcome(declaration: &Declaration, arguments: &[TokenStream]) -> TokenStream {
    let [params, obs, etas, random] = ["params", "obs", "etas", "random"].map(local);
    let Outcome { mean, generate, interval } = &declaration.outcome;
    let patterns = declaration.function.sig.inputs.iter().filter_map(|input| match input {
        syn::FnArg::Typed(typed) => Some(&typed.pat),
        syn::FnArg::Receiver(_) => None,
    });
    let bindings = quote!(#(let #patterns = #arguments;)*);
    let function = |more: TokenStream, body: Option<TokenStream>| match body {
        Some(body) => {
            quote!(::core::option::Option::Some(|#params, #obs, #etas #more| { #bindings #body }))
        }
        None => quote!(::core::option::Option::None),
    };
    let is_read = |&index: &usize| match declaration.response {
        Response::Number => {
            mentions(quote!(#mean #generate), &declaration.observed[index].name.unraw().to_string())
        }
        _ => index > LEVELS,
    };
    let reads = Vec::from_iter((0..declaration.observed.len()).filter(is_read));
    let takes_weight = declaration.roles.contains(&Role::Observed(WT));
    let [mean, interval] =
        [mean, interval].map(|body| function(quote!(), body.as_ref().map(|body| quote!(#body))));
    let generate = generate.as_ref().map(|closure| quote!(__envelope::generate(#random, #closure)));
    let generate = function(quote!(, #random), generate);
    quote! {
        __envelope::Outcome {
            mean: #mean,
            generate: #generate,
            interval: #interval,
            reads: &[#(#reads),*],
            takes_weight: #takes_weight,
        }
    }
}
