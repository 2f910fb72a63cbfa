//! Searches tokens, and reveals what `macro_rules!` leaves in them that their text does not show.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};

/// Puts parentheses around each compound `$e:expr`. rustc forgets the invisible ones once a proc
/// macro has handled them, which would turn `y * $e` into `y * a + b`.
pub fn with_visible_groups(tokens: TokenStream) -> TokenStream {
    let reveal = |token| match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::None && is_compound(&group) => {
            regroup(&group, Delimiter::Parenthesis)
        }
        TokenTree::Group(group) if has_invisible_group(&group) => {
            regroup(&group, group.delimiter())
        }
        other => other,
    };
    tokens.into_iter().map(reveal).collect()
}

fn regroup(old: &Group, delimiter: Delimiter) -> TokenTree {
    let mut new = Group::new(delimiter, with_visible_groups(old.stream()));
    new.set_span(old.span());
    new.into()
}

fn has_invisible_group(group: &Group) -> bool {
    let is_or_has = |token| matches!(token, TokenTree::Group(inner) if has_invisible_group(&inner));
    group.delimiter() == Delimiter::None || group.stream().into_iter().any(is_or_has)
}

fn is_compound(group: &Group) -> bool {
    use syn::Expr::{Binary, Cast, If, Range, Unary};
    matches!(syn::parse2(group.stream()), Ok(Binary(_) | Cast(_) | If(_) | Range(_) | Unary(_)))
}

/// Tells apart equal names from different macro expansions. Stable Rust shows this only in the
/// debug form of a span, `#3 bytes(..)`; should that change, names are matched by their text alone.
pub fn hygiene(span: Span) -> Option<u64> {
    format!("{span:?}").strip_prefix('#')?.split(' ').next()?.parse().ok()
}

/// Whether this name occurs anywhere in the tokens.
pub fn mentions(tokens: TokenStream, name: &str) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => mentions(group.stream(), name),
        TokenTree::Ident(ident) => syn::ext::IdentExt::unraw(&ident) == name,
        _ => false,
    })
}
