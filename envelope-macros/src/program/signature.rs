//! The parameters that each kernel declares, so that the runtime can check its arguments.

use super::source::{Token, parenthesised};
use proc_macro2::TokenStream;
use quote::quote;

const NUMBERS: [&str; 10] =
    ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "float", "double"];
const QUALIFIERS: [&str; 8] =
    ["const", "restrict", "volatile", "global", "constant", "local", "private", "signed"];

/// For each kernel: its name, and its parameters unless a directive hides them.
pub fn kernels(tokens: &[Token]) -> Vec<TokenStream> {
    let starts = (0..tokens.len())
        .filter(|&index| matches!(tokens[index].text.as_str(), "kernel" | "__kernel"));
    starts.filter_map(|index| kernel(&tokens[index + 1..])).collect()
}

fn kernel(mut rest: &[Token]) -> Option<TokenStream> {
    while matches!(rest.first()?.text.as_str(), "void" | "__attribute__") {
        rest = parenthesised(&rest[1..]).map_or(&rest[1..], |(_, after)| after);
    }
    let name = &rest[0].text;
    let (list, _) = parenthesised(&rest[1..])?;
    let words = |tokens: &'_ [Token]| {
        tokens.iter().map(|token| token.text.trim_matches('_').to_owned()).collect::<Vec<_>>()
    };
    let each = list.split(|token| token.text == ",").filter(
        |tokens| !matches!(tokens, [] | [_] if words(tokens).iter().all(|word| word == "void")),
    );
    let is_plain = list.iter().all(|token| !token.is_in_directive && token.text != "(");
    let parameters: Option<Vec<_>> =
        each.map(|tokens| parameter(&words(tokens)).filter(|_| is_plain)).collect();
    Some(match parameters {
        Some(parameters) => quote!((#name, ::core::option::Option::Some(&[#(#parameters),*]))),
        None => quote!((#name, ::core::option::Option::None)),
    })
}

/// Its name, how it is passed, and its type of number, which is empty for a type of the author's.
fn parameter(words: &[String]) -> Option<TokenStream> {
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let (name, declared) = words.split(|&word| word == "[").next()?.split_last()?;
    let pointee = declared.split(|&word| word == "*").next()?;
    let is_pointer = words.contains(&"*") || words.contains(&"[");
    let passing = match is_pointer {
        false => "value",
        true if pointee.contains(&"local") => "local",
        true if pointee.contains(&"const") || pointee.contains(&"constant") => "read",
        true => "write",
    };
    let spelt: Vec<&str> =
        pointee.iter().copied().filter(|word| !QUALIFIERS.contains(word)).collect();
    let number = match spelt.as_slice() {
        // A macro stands for the whole parameter.
        [] if !pointee.contains(&"signed") => return None,
        [] => "int".to_owned(),
        ["unsigned"] => "uint".to_owned(),
        ["unsigned", base, ..] => format!("u{base}"),
        // An array of vectors is one of their numbers.
        [base, ..] if is_pointer => base.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned(),
        [base, ..] => (*base).to_owned(),
    };
    let number = if NUMBERS.contains(&number.as_str()) { number } else { String::new() };
    Some(quote!([#name, #passing, #number]))
}
