//! `#[shard]`: the item stays, and gains a companion that hands its source to callers.

use super::allow_lints;
use crate::check::check;
use crate::diagnostics::Diagnostics;
use crate::lookup::{self, Answer, ShardTokens};
use crate::syntax::shard;
use crate::syntax::tokens::with_visible_groups;
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use std::hash::{DefaultHasher, Hash, Hasher};

/// `place` tells this shard from another with the same text.
pub fn start(options: TokenStream, tokens: TokenStream, place: &str) -> TokenStream {
    let mut errors = Diagnostics::default();
    let options = with_visible_groups(options);
    // rustc reports what does not parse.
    let Ok(mut item) = syn::parse2::<syn::Item>(with_visible_groups(tokens.clone())) else {
        return tokens;
    };
    let Some(source) = shard::parse(options.clone(), &item, false, &mut errors) else {
        errors.on(&tokens, "`#[shard]` goes on a function or a constant");
        return [tokens, errors.into_tokens()].into_iter().collect();
    };
    match &mut item {
        syn::Item::Fn(function) => function.attrs.clear(),
        syn::Item::Const(constant) => constant.attrs.clear(),
        _ => {}
    }
    let mut hasher = DefaultHasher::new();
    (place, options.to_string(), tokens.to_string()).hash(&mut hasher);
    let id = format!("{}#{:016x}", source.routine.name, hasher.finish());
    let entry = ShardTokens { id, options, item: item.to_token_stream(), targets: Vec::new() };

    // The companion must be defined at this level, where a lookup cannot fall back. So a second
    // chain, inside blocks, explains whatever goes wrong.
    let runtime = &source.runtime;
    let export = lookup::export_chain(&source.routine, runtime, &entry);
    let check = lookup::tolerant_chain(&source.routine, runtime, "check_shard", &entry);
    let stated = &source.stated_syntax;
    let stated = match &item {
        syn::Item::Fn(function) if errors.is_empty() && !stated.is_empty() => {
            let inputs = &function.sig.inputs;
            let allow = allow_lints();
            quote!(#allow const _: () = { fn __stated(#inputs) { #(let _ = #stated;)* } };)
        }
        _ => TokenStream::new(),
    };
    let errors = errors.into_tokens();
    quote!(#tokens #errors #stated #check #export)
}

pub fn export(answer: Answer) -> TokenStream {
    let Answer { subject, entries } = &answer;
    let (name, visibility) = match syn::parse2(subject.item.clone()) {
        Ok(syn::Item::Fn(function)) => (function.sig.ident, function.vis),
        Ok(syn::Item::Const(constant)) => (constant.ident, constant.vis),
        _ => return TokenStream::new(),
    };
    let id = &subject.id;
    let unique = format!("{:016x}", lookup::key(&subject.id));
    lookup::companion(&name, &unique, &visibility, quote!(#id #(#entries)* #subject))
}

pub fn finish(answer: Answer) -> TokenStream {
    let library = answer.library();
    let subject = &answer.subject;
    // Mistakes of syntax were reported at the start.
    let Some(shard) = subject.shard(&mut Diagnostics::default()) else { return TokenStream::new() };
    let shard = library.insert(subject.id.as_str().into(), shard);
    let mut errors = Diagnostics::default();
    check(&shard, &library, &mut errors);
    let hidden_shard = lookup::hidden_shard(&shard, &library);
    let allow = allow_lints();
    let identity = match syn::parse2::<syn::ItemFn>(subject.item.clone()) {
        Ok(function) => {
            let name = function.sig.ident;
            let key = lookup::key(&subject.id);
            quote! {
                pub struct __Local;
                impl __envelope::Identity<__Local> for __envelope::Key<#key> {
                    fn type_id() -> ::core::any::TypeId {
                        ::core::any::Any::type_id(&#name)
                    }
                    fn hidden_among_callees() -> __envelope::HiddenShard #hidden_shard
                }
            }
        }
        Err(_) => quote!(fn __check() -> __envelope::HiddenShard #hidden_shard),
    };
    let errors = errors.into_tokens();
    quote!(#errors #allow const _: () = { #identity };)
}

/// Re-exports built-in shards, each with a companion that replies with its name.
pub fn built_in(names: impl IntoIterator<Item = syn::Ident>) -> TokenStream {
    let export = |name: syn::Ident| {
        let id = name.to_string();
        let companion = lookup::companion(&name, &id, &syn::parse_quote!(pub), quote!(#id));
        quote!(#[doc(inline)] pub use ::envelope_shards::#name; #companion)
    };
    names.into_iter().map(export).collect()
}
