//! The type that stands for a family with one link, and its implementation of `Family`.

use super::allow_lints;
use super::definition::definition;
use crate::emit::Generated;
use crate::plan::Freed;
use crate::syntax::family::{Declaration, Link};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};

/// All the code of one family and link.
#[derive(Default)]
pub struct Compiled {
    /// The form with fixed parameters. A response with levels has none.
    pub fixed: Option<Generated>,
    /// For each parameter: the code of the derivative in it, or why there is none.
    pub derivatives: Vec<Result<Generated, String>>,
    pub joint: Option<Generated>,
    /// For each parameter: how the joint form frees it, or why it does not.
    pub parameters: Vec<Result<Freed, String>>,
}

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
    compiled: Option<Compiled>,
    hidden_shard: &TokenStream,
) -> TokenStream {
    let name = type_name(declaration, link);
    let allow = allow_lints();
    let family = &declaration.routine.name;
    let link_name = &link.name;
    let max_coefficients = declaration.max_coefficients;
    let log_concave = link.log_concave.is_some();
    let params = declaration.params.iter().map(|param| &param.name);
    let definition = match &compiled {
        Some(compiled) => definition(declaration, link, compiled, hidden_shard),
        None => quote!(__envelope::Definition::REJECTED),
    };
    // rustc compiles all that a static refers to, but what a constant refers to only where that is used.
    let (storage, reference) = if declaration.is_on_demand {
        (TokenStream::new(), quote!(&#definition))
    } else {
        (quote!(static __DEFINITION: __envelope::Definition = #definition;), quote!(&__DEFINITION))
    };
    let Generated { program, single_program, likelihood, rust, shards, .. } =
        compiled.and_then(|compiled| compiled.fixed.or(compiled.joint)).unwrap_or_default();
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
