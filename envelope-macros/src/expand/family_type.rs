//! The type that stands for a family with one link, and its implementation of `Family`.

use super::allow_lints;
use crate::emit::Generated;
use crate::syntax::Callee;
use crate::syntax::family::{Declaration, Link, Role, Variable, WT};
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;

fn type_name(declaration: &Declaration, link: &Link) -> syn::Ident {
    let words = declaration.routine.name.split('_').chain(link.name.split('_'));
    let capitalise = |word: &str| -> String {
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
    };
    let name: String = words.map(capitalise).collect();
    let mut name = syn::parse_str(&name).unwrap_or_else(|_| format_ident!("_{name}"));
    syn::Ident::set_span(&mut name, declaration.function.sig.ident.span());
    name
}

pub fn declare(declaration: &Declaration, link: &Link) -> TokenStream {
    let Declaration { function, runtime, params, .. } = declaration;
    let name = type_name(declaration, link);
    let visibility = &function.vis;
    let summary =
        format!(" The family `{}` with the link `{}`.", declaration.routine.name, link.name);
    let docs = function.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
    // Only the first paragraph is copied, since examples further down would run again for each link.
    let docs = docs.take_while(|doc| !quote!(#doc).to_string().contains("= \"\""));
    let header = quote! {
        #[doc = #summary]
        #[doc = ""]
        #(#docs)*
        #[derive(::core::clone::Clone, ::core::marker::Copy, ::core::fmt::Debug, ::core::cmp::PartialEq)]
        #[allow(dead_code)]
    };
    if params.is_empty() {
        return quote!(#header #[derive(::core::default::Default)] #visibility struct #name;);
    }
    let names: Vec<_> = params.iter().map(|param| &param.name).collect();
    // `new` uses the definition, so without `#[inline]` it would compile a family that is on demand.
    quote! {
        #header
        #visibility struct #name { #(#names: ::core::primitive::f64),* }

        #[allow(dead_code, clippy::too_many_arguments)]
        impl #name {
            /// The family with these parameters.
            ///
            /// # Errors
            ///
            /// If a parameter is not finite or breaks its condition.
            #[inline]
            #visibility fn new(#(#names: ::core::primitive::f64),*) -> ::core::result::Result<Self, #runtime::Error> {
                <Self as #runtime::Family>::__DEFINITION.check_params(&[#(#names),*])?;
                ::core::result::Result::Ok(Self { #(#names),* })
            }
        }
    }
}

/// A family that failed to compile gets an implementation too, so that its users add no errors.
pub fn implement(
    declaration: &Declaration,
    link: &Link,
    generated: Option<Generated>,
    hidden_shard: &TokenStream,
) -> TokenStream {
    let name = type_name(declaration, link);
    let allow = allow_lints();
    let family = &declaration.routine.name;
    let link_name = &link.name;
    let max_coefficients = declaration.max_coefficients;
    let log_concave = link.log_concave.is_some();
    let params = declaration.params.iter().map(|param| &param.name);
    let definition = match &generated {
        Some(generated) => definition(declaration, link, generated, hidden_shard),
        None => quote!(__envelope::Definition::REJECTED),
    };
    // rustc compiles all that a static refers to, but what a constant refers to only where that is used.
    let (storage, reference) = if declaration.is_on_demand {
        (TokenStream::new(), quote!(&#definition))
    } else {
        (quote!(static __DEFINITION: __envelope::Definition = #definition;), quote!(&__DEFINITION))
    };
    let Generated { program, single_program, likelihood, rust, shards, .. } =
        generated.unwrap_or_default();
    quote! {
        #allow
        const _: () = {
            type __Family = #name;
            #storage

            impl __envelope::Family for #name {
                const NAME: &'static ::core::primitive::str = #family;
                const LINK: &'static ::core::primitive::str = #link_name;
                const MAX_L2: ::core::primitive::usize = #max_coefficients;
                const LOG_CONCAVE: ::core::primitive::bool = #log_concave;
                const __MODULE: &'static ::core::primitive::str = ::core::module_path!();
                const SHARDS: &'static [&'static ::core::primitive::str] = &[#(#shards),*];
                const PROGRAM: &'static ::core::primitive::str = #program;
                const SINGLE_PRECISION_PROGRAM: &'static ::core::primitive::str = #single_program;
                const LIKELIHOOD_SOURCE: &'static ::core::primitive::str = #likelihood;
                const __RUST: &'static ::core::primitive::str = #rust;
                const __DEFINITION: &'static __envelope::Definition = #reference;

                fn __params(&self) -> __envelope::Params {
                    __envelope::params(&[#(self.#params),*])
                }
            }
        };
    }
}

fn definition(
    declaration: &Declaration,
    link: &Link,
    generated: &Generated,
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
    let has_domain = generated.has_domain;
    let code = code(generated, link);
    let derivatives = generated.derivatives.iter().map(|outcome| match outcome {
        Ok(generated) => derivative(generated, link),
        Err(cause) => quote!(::core::result::Result::Err(#cause)),
    });
    let (inverse_link, declared) = as_rustc_compiled(declaration, link);
    quote! {
        __envelope::Definition {
            facts: __envelope::Facts::of::<__Family>(),
            params: &[#(#param_list),*],
            observed: &[#(#observed_list),*],
            inverse_link: #inverse_link,
            has_domain: #has_domain,
            declared: #declared,
            hidden_shard: || #hidden_shard,
            derivatives: &[#(#derivatives),*],
            code: #code,
        }
    }
}

fn derivative(generated: &Generated, link: &Link) -> TokenStream {
    let Generated { program, single_program, shards, .. } = generated;
    let code = code(generated, link);
    let arguments = quote!([#program, #single_program], &[#(#shards),*], #code);
    quote!(::core::result::Result::Ok(__envelope::Definition::derivative::<__Family>(#arguments)))
}

fn code(generated: &Generated, link: &Link) -> TokenStream {
    let items: TokenStream = generated.rust.parse().unwrap_or_else(|error| {
        let message = format!("Envelope generated code that does not parse: {error}");
        syn::Error::new(link.span, message).into_compile_error()
    });
    quote!({
        use ::core::convert::From as _;
        use ::core::primitive::{bool, f64, usize};
        use __envelope as rt;
        #items
        rt::Code::of::<Generated>()
    })
}

/// A name that the author's own tokens cannot see.
fn local(name: &str) -> syn::Ident {
    syn::Ident::new(&format!("__{name}"), Span::mixed_site())
}

/// The inverse link and the weighted log-likelihood, with no part played by our compiler.
fn as_rustc_compiled(declaration: &Declaration, link: &Link) -> (TokenStream, TokenStream) {
    let inverse_link = match &declaration.routine.callees[link.callee] {
        Callee::Path(path) => quote!(#path),
        _ => {
            let name = format_ident!("{}_link", link.name);
            quote!(__envelope::shards::#name)
        }
    };
    let [params, obs, eta, mu] = ["params", "obs", "eta", "mu"].map(local);
    let arguments = declaration.roles.iter().map(|role| match role {
        Role::Eta => quote!(#eta),
        Role::Mu => quote!(#mu),
        Role::LogMu => quote!(#mu.ln()),
        Role::Log1mMu => quote!((-#mu).ln_1p()),
        Role::Observed(index) => quote!(#obs[#index]),
        Role::Param(index) => quote!(#params[#index]),
    });
    let weight = (!declaration.roles.contains(&Role::Observed(WT))).then(|| quote!(#obs[#WT] *));
    let function = &declaration.function.sig.ident;
    (inverse_link, quote!(|#params, #obs, #eta, #mu| #weight #function(#(#arguments),*)))
}
