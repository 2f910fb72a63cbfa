//! Envelope's compiler. Use its macros through `envelope-rt`, which documents them.
//!
//! A declaration passes through `syntax` (parse), `lookup` (find callees), `check`, `plan` (lower
//! to a `graph`, differentiate, hoist), `concavity` and `emit`. `expand` strings them together.
//! `program` assembles hand-written kernels.

mod check;
mod concavity;
mod diagnostics;
mod emit;
mod expand;
mod graph;
mod interpret;
mod launchers;
mod library;
mod lookup;
mod op;
mod partial;
mod plan;
mod program;
mod scan;
mod syntax;
#[cfg(test)]
mod tests;

use proc_macro::TokenStream;
use syn::parse_macro_input;

/// Implemented in `envelope-macros`; use it as `envelope_rt::family`.
#[proc_macro_attribute]
pub fn family(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::family::start(options.into(), item.into()).into()
}

/// As [`macro@family`], but the CPU code is compiled only in the crates that use the family.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn family_on_demand(options: TokenStream, item: TokenStream) -> TokenStream {
    let options = proc_macro2::TokenStream::from(options);
    expand::family::start(quote::quote!(__on_demand, #options), item.into()).into()
}

/// Implemented in `envelope-macros`; use it as `envelope_rt::shard`.
#[proc_macro_attribute]
pub fn shard(options: TokenStream, item: TokenStream) -> TokenStream {
    let package = ["CARGO_PKG_NAME", "CARGO_PKG_VERSION"].map(|name| std::env::var(name).ok());
    let spans = item.clone().into_iter().map(|token| token.span());
    let positions: Vec<_> = spans.map(|span| (span.file(), span.line(), span.column())).collect();
    expand::shard::start(options.into(), item.into(), &format!("{package:?}{positions:?}")).into()
}

#[doc(hidden)]
#[proc_macro]
pub fn finish_family(answer: TokenStream) -> TokenStream {
    expand::family::finish(parse_macro_input!(answer)).into()
}

#[doc(hidden)]
#[proc_macro]
pub fn check_shard(answer: TokenStream) -> TokenStream {
    expand::shard::finish(parse_macro_input!(answer)).into()
}

#[doc(hidden)]
#[proc_macro]
pub fn export_shard(answer: TokenStream) -> TokenStream {
    expand::shard::export(parse_macro_input!(answer)).into()
}

#[doc(hidden)]
#[proc_macro]
pub fn built_in_shards(_: TokenStream) -> TokenStream {
    expand::shard::built_in(
        envelope_shards::NMATH.iter().map(|name| quote::format_ident!("{name}")),
    )
    .into()
}

#[doc(hidden)]
#[proc_macro]
pub fn assemble(request: TokenStream) -> TokenStream {
    let root = std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default();
    program::expand(&parse_macro_input!(request), root.as_ref()).into()
}

/// The text of one of the runtime's own programs.
#[doc(hidden)]
#[proc_macro]
pub fn program_text(name: TokenStream) -> TokenStream {
    let name = parse_macro_input!(name as syn::Ident);
    let text = envelope_templates::fixed_program(&name.to_string())
        .or_else(|| (name == "sampler").then(emit::sampler));
    let problem = match text {
        Some(Ok(text)) => return quote::quote!(#text).into(),
        Some(Err(error)) => error.to_string(),
        None => "there is no such program".to_owned(),
    };
    syn::Error::new(name.span(), problem).into_compile_error().into()
}

/// A type for each layout of a buffer, and a struct that launches each kernel.
#[doc(hidden)]
#[proc_macro]
pub fn launchers(_: TokenStream) -> TokenStream {
    launchers::expand().into()
}
