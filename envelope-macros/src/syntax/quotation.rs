//! A declaration as its author typed it, for the comment that opens the generated code.

use proc_macro2::Span;
use quote::{ToTokens, quote};

/// The function's signature and body, without its own attributes and visibility.
pub fn quotation(function: &syn::ItemFn) -> String {
    let syn::Signature { ident, paren_token, inputs, .. } = &function.sig;
    let arguments = as_typed(paren_token.span.join(), quote!((#inputs)));
    let body = as_typed(function.block.brace_token.span.join(), &function.block);
    format!("fn {ident}{arguments} -> f64 {body}")
}

/// The source text of a group. The tokens stand in for it where rustc has none, or where a macro has
/// put other tokens into the group.
fn as_typed(span: Span, tokens: impl ToTokens) -> String {
    let printed = tokens.to_token_stream().to_string();
    let is_from_this_group =
        |text: &String| text.starts_with(&printed[..1]) && !text.lines().any(has_macro_variable);
    match span.source_text().filter(is_from_this_group) {
        Some(text) => without_indentation(&text),
        None => printed,
    }
}

fn has_macro_variable(line: &str) -> bool {
    line.split("//").next().is_some_and(|code| code.contains('$'))
}

/// Moves the lines to the left, until the closing bracket starts its line.
fn without_indentation(text: &str) -> String {
    let last = text.lines().last().unwrap_or_default();
    let indentation = &last[..last.len() - last.trim_start().len()];
    let lines: Vec<_> =
        text.lines().map(|line| line.strip_prefix(indentation).unwrap_or(line)).collect();
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_nested_declaration_is_moved_to_the_margin() {
        assert_eq!(super::without_indentation("{\n        y\n    }"), "{\n    y\n}");
    }
}
