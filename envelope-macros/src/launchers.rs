//! The Rust side of the kernels' signatures, which `envelope-templates` describes.
//!
//! The code goes into the runtime's `launch.rs`, and uses the names that are in scope there.

use envelope_templates::layouts::{Element, LAYOUTS, Layout};
use envelope_templates::signatures::{Kind, Parameter, SIGNATURES};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};

pub fn expand() -> TokenStream {
    let layouts = LAYOUTS.iter().map(|&(layout, doc, element)| layout_type(layout, doc, element));
    let launchers =
        SIGNATURES.iter().map(|signature| launcher(signature.names[0], signature.parameters));
    quote!(pub mod layout { #(#layouts)* } #(#launchers)*)
}

fn layout_type(layout: Layout, doc: &str, element: Element) -> TokenStream {
    let name = format_ident!("{layout:?}");
    let is_real = element == Element::Real;
    let element = match element {
        Element::Real | Element::Doubles => quote!(f64),
        Element::Words => quote!(u64),
        Element::Counters => quote!(u32),
        Element::Bytes | Element::Entries => quote!(u8),
    };
    quote! {
        #[doc = #doc]
        pub enum #name {}

        impl super::Layout for #name {
            type Element = #element;
            const FOLLOWS_PRECISION: bool = #is_real;
        }
    }
}

fn launcher(kernel: &str, parameters: &[Parameter]) -> TokenStream {
    let words = kernel.split('_').map(|word| word[..1].to_uppercase() + &word[1..]);
    let name = format_ident!("{}Arguments", words.collect::<String>());
    let names: Vec<_> =
        parameters.iter().map(|parameter| format_ident!("{}", parameter.name)).collect();
    let docs = parameters.iter().map(|parameter| parameter.doc);
    let types = parameters.iter().map(|parameter| match parameter.kind {
        Kind::In(layout) | Kind::Out(layout) | Kind::Aliased(layout) => {
            let layout = format_ident!("{layout:?}");
            quote!(BufferRef<'a, layout::#layout>)
        }
        Kind::Count => quote!(u64),
        Kind::Small => quote!(u32),
        Kind::Double => quote!(f64),
        Kind::Entry => quote!(Number),
    });
    quote! {
        #[doc(hidden)]
        #[derive(Clone, Copy)]
        pub struct #name<'a> {
            #(#[doc = #docs] pub #names: #types,)*
        }

        impl<'a> Launch<'a> for #name<'a> {
            const KERNEL: &'static str = #kernel;

            fn arguments(self) -> Vec<RawArgument<'a>> {
                vec![#(self.#names.into()),*]
            }
        }
    }
}
