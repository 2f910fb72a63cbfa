//! The tokens that each macro produces, before and after its callees are looked up.

mod definition;
pub mod family;
mod family_type;
pub mod shard;

use proc_macro2::TokenStream;
use quote::quote;

/// Turns off the lints for generated code, since its author cannot change it.
fn allow_lints() -> TokenStream {
    quote!(#[allow(warnings, unused, unused_qualifications, nonstandard_style, clippy::all, clippy::pedantic, clippy::nursery)])
}
