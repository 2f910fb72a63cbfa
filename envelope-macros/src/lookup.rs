//! Finds callees, by letting rustc resolve their names.
//!
//! A proc macro sees only its own tokens. So every shard comes with a companion `macro_rules!` of
//! the same name, which one `use` imports along with it. To find its callees, a macro invokes their
//! companions in a chain. Each adds a reply to the tokens and passes them on, and the last one calls
//! the macro back. A shard looks up its own callees where it is defined and replies with all of
//! them, so the caller need not be able to name them.

use crate::diagnostics::Diagnostics;
use crate::library::{Library, Shard, ShardId, is_authors};
use crate::syntax::{Callee, Routine, Type, path_text, shard};
use crate::{check, interpret};
use proc_macro2::{Group, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;

/// An author's shard, as it travels through companions.
pub struct ShardTokens {
    pub id: String,
    pub options: TokenStream,
    pub item: TokenStream,
    /// What each of its paths resolved to: nothing is the empty string.
    pub targets: Vec<String>,
}

/// The tokens at the end of a chain: `; "id" { options } { item }`, then one reply per path.
pub struct Answer {
    pub subject: ShardTokens,
    /// The author's shards among the callees and their callees, dependencies first.
    pub entries: Vec<ShardTokens>,
}

impl ToTokens for ShardTokens {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let ShardTokens { id, options, item, targets } = self;
        tokens.extend(quote!(#id { #options } { #item } #([#targets])*));
    }
}

impl Parse for ShardTokens {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let id = input.parse::<syn::LitStr>()?.value();
        let options = input.parse::<Group>()?.stream();
        let item = input.parse::<Group>()?.stream();
        let mut targets = Vec::new();
        while input.peek(syn::token::Bracket) {
            targets.push(syn::parse2::<syn::LitStr>(input.parse::<Group>()?.stream())?.value());
        }
        Ok(ShardTokens { id, options, item, targets })
    }
}

impl Parse for Answer {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        input.parse::<syn::Token![;]>()?;
        let mut answer = Answer { subject: input.parse()?, entries: Vec::new() };
        while !input.is_empty() {
            let reply;
            syn::braced!(reply in input);
            answer.subject.targets.push(reply.parse::<syn::LitStr>()?.value());
            while !reply.is_empty() {
                let entry: ShardTokens = reply.parse()?;
                if answer.entries.iter().all(|known| known.id != entry.id) {
                    answer.entries.push(entry);
                }
            }
        }
        Ok(answer)
    }
}

impl ShardTokens {
    pub fn found(&self) -> Vec<Option<ShardId>> {
        self.targets.iter().map(|id| (!id.is_empty()).then(|| id.as_str().into())).collect()
    }

    pub fn shard(&self, errors: &mut Diagnostics) -> Option<Shard> {
        let item = errors.keep(syn::parse2(self.item.clone()))?;
        let source = shard::parse(self.options.clone(), &item, false, errors)?;
        Some(Shard::from_source(source, &self.id.as_str().into(), &self.found()))
    }
}

impl Answer {
    /// The callees that have no errors. The others report theirs where they are defined.
    pub fn library(&self) -> Library {
        let library = Library::default();
        for entry in &self.entries {
            let mut errors = Diagnostics::default();
            if let Some(shard) = entry.shard(&mut errors) {
                check::check(
                    &library.insert(entry.id.as_str().into(), shard),
                    &library,
                    &mut errors,
                );
            }
            if !errors.is_empty() {
                library.remove(&entry.id);
            }
        }
        library
    }
}

/// Imports each of the routine's paths under an alias. When rustc cannot find a companion it prints
/// only the macro's name, so the alias is the advice.
fn import_callees(routine: &Routine, advice: &str) -> (Vec<syn::Ident>, TokenStream) {
    let alias = |path: &syn::Path| {
        let name = path_text(path).replace("r#", "").replace("::", "__");
        syn::Ident::new(&format!("{name}_{advice}"), path.span())
    };
    let import = |path: &syn::Path| {
        let alias = alias(path);
        quote_spanned!(path.span()=> #[allow(unused_imports, unused_qualifications)] use #path as #alias;)
    };
    (routine.paths().map(alias).collect(), routine.paths().map(import).collect())
}

/// Asks these companions about `subject`, and hands the [`Answer`] to the macro `finish`.
fn chain(companions: &[syn::Ident], finish: TokenStream, subject: &ShardTokens) -> TokenStream {
    let mut macros = companions.iter().map(ToTokens::to_token_stream).chain([finish]);
    let first = macros.next();
    quote!(#first! { #([#macros])* ; #subject })
}

/// A chain beside a shard, which ends by defining the shard's own companion there.
pub fn export_chain(routine: &Routine, runtime: &syn::Path, subject: &ShardTokens) -> TokenStream {
    let advice = format!("must_be_marked_shard_and_must_not_call_{}", routine.name);
    let (aliases, imports) = import_callees(routine, &advice);
    let chain = chain(&aliases, quote!(#runtime::__private::export_shard), subject);
    quote!(#imports #chain)
}

/// A chain inside blocks, where a name without a companion falls back on one that says so. The
/// inner `use` shadows the outer only in those namespaces in which the author's path exists.
pub fn tolerant_chain(
    routine: &Routine,
    runtime: &syn::Path,
    finish: &str,
    subject: &ShardTokens,
) -> TokenStream {
    let (aliases, imports) = import_callees(routine, "must_be_marked_shard");
    let finish = format_ident!("{finish}");
    let chain = chain(&aliases, quote!(__envelope::#finish), subject);
    quote! {
        #[allow(unused_imports)]
        const _: () = {
            use #runtime::__private as __envelope;
            #(use __envelope::not_a_shard as #aliases;)*
            const _: () = {
                #imports
                const _: () = { #chain };
            };
        };
    }
}

/// A macro that answers a chain with `reply`, importable as `name`.
pub fn companion(
    name: &syn::Ident,
    unique: &str,
    visibility: &syn::Visibility,
    reply: TokenStream,
) -> TokenStream {
    let hidden = syn::Ident::new(&format!("__envelope_shard_{unique}"), Span::call_site());
    quote! {
        #[doc(hidden)]
        #[macro_export]
        #[allow(non_local_definitions)]
        macro_rules! #hidden {
            ([$($next:tt)*] $([$($rest:tt)*])* ; $($so_far:tt)*) => {
                $($next)*! { $([$($rest)*])* ; $($so_far)* { #reply } }
            };
        }
        #[doc(hidden)]
        #[allow(unused_imports)]
        #visibility use #hidden as #name;
    }
}

/// The hash in an author's shard's id.
pub fn key(id: &str) -> u64 {
    id.rsplit('#').next().and_then(|hash| u64::from_str_radix(hash, 16).ok()).unwrap_or(0)
}

/// A plain item can shadow a glob-imported shard without shadowing its companion. This expression
/// proves that each path means what was compiled for it: at compile time where rustc can tell, and
/// otherwise by naming the hidden shard when a model is built.
pub fn hidden_shard(shard: &Shard, library: &Library) -> TokenStream {
    let mut proofs = Vec::new();
    let mut run_time_checks = Vec::new();
    let same_values = |path: &syn::Path, seen: TokenStream, values: &[f64]| {
        let bits = values.iter().map(|value| value.to_bits());
        let message = format!(
            "`{}` is not the constant that Envelope knows by that name: rename it",
            path_text(path)
        );
        quote_spanned!(path.span()=> const _: () = ::core::assert!(__envelope::has_bits(#seen, &[#(#bits),*]), #message);)
    };
    for (path, value) in &shard.routine.standard_constants {
        proofs.push(same_values(path, quote!(&[#path]), &[*value]));
    }
    for (index, callee) in shard.routine.callees.iter().enumerate() {
        let (Callee::Path(path), Some((id, target))) = (callee, library.callee(shard, index))
        else {
            continue;
        };
        if target.is_constant {
            let is_table = target.routine.returns == Type::Table;
            let seen =
                if is_table { quote!(&#path) } else { quote!(&[#path as ::core::primitive::f64]) };
            proofs.extend(
                interpret::run(library, &target, &[])
                    .map(|value| same_values(path, seen, value.numbers())),
            );
        } else if is_authors(&id) {
            let key = key(&id);
            let name = path_text(path);
            run_time_checks.push(
                quote!(<__envelope::Key<#key> as __envelope::Identity<_>>::hidden_shard(&#path, #name)),
            );
        } else {
            let built_in = format_ident!("{id}");
            proofs.push(quote_spanned!(path.span()=> __envelope::is_built_in(&__envelope::shards::#built_in, &#path);));
        }
    }
    quote!({ #(#proofs)* ::core::option::Option::None #(.or(#run_time_checks))* })
}
