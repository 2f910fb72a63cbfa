//! The shards that one expansion can see: the built-ins, parsed on demand, and the author's.

use crate::diagnostics::Diagnostics;
use crate::syntax::shard::{self, Stated};
use crate::syntax::{Callee, Routine};
use envelope_shards::SOURCES;
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::LazyLock;

/// A built-in's name, or an author's shard's name followed by `#` and a hash of where it stands. A derived
/// shard counts as an author's, since rustc has not compiled it either.
pub type ShardId = Rc<str>;

pub fn is_authors(id: &str) -> bool {
    id.contains('#')
}

/// A routine whose callees are resolved. Families and conditions take this form too.
pub struct Shard {
    pub routine: Rc<Routine>,
    pub is_constant: bool,
    pub stated: Stated,
    /// One entry per callee of the routine: `None` for what is not a shard.
    pub targets: Vec<Option<ShardId>>,
}

impl Shard {
    /// Joins a routine to its callees. `found` holds what each of its paths resolved to.
    pub fn link(routine: Rc<Routine>, id: Option<&ShardId>, found: &[Option<ShardId>]) -> Shard {
        let mut found = found.iter().cloned();
        let targets = (routine.callees.iter())
            .map(|callee| match callee {
                Callee::BuiltIn(name) => Some(name.as_str().into()),
                Callee::Itself => id.cloned(),
                Callee::Path(_) => found.next().flatten(),
            })
            .collect();
        Shard { routine, is_constant: false, stated: Stated::default(), targets }
    }

    pub fn from_source(
        source: shard::ShardSource,
        id: &ShardId,
        found: &[Option<ShardId>],
    ) -> Shard {
        let linked = Shard::link(Rc::new(source.routine), Some(id), found);
        Shard { is_constant: source.is_constant, stated: source.stated, ..linked }
    }
}

#[derive(Default)]
pub struct Library {
    shards: RefCell<HashMap<ShardId, Rc<Shard>>>,
}

impl Library {
    pub fn insert(&self, id: ShardId, shard: Shard) -> Rc<Shard> {
        let shard = Rc::new(shard);
        self.shards.borrow_mut().insert(id, shard.clone());
        shard
    }

    pub fn remove(&self, id: &str) {
        self.shards.borrow_mut().remove(id);
    }

    pub fn get(&self, id: &str) -> Option<Rc<Shard>> {
        if let Some(shard) = self.shards.borrow().get(id) {
            return Some(shard.clone());
        }
        let source = parse_built_in(id, &mut Diagnostics::default())?;
        Some(self.insert(id.into(), Shard::from_source(source, &id.into(), &[])))
    }

    /// The shard that `caller` names by `index`.
    pub fn callee(&self, caller: &Shard, index: usize) -> Option<(ShardId, Rc<Shard>)> {
        let id = caller.targets[index].clone()?;
        let shard = self.get(&id)?;
        Some((id, shard))
    }
}

pub fn is_built_in(name: &str) -> bool {
    built_in_text(name).is_some()
}

/// The text of one item with its attributes. Parsing no more than that keeps expansion quick.
fn built_in_text(name: &str) -> Option<&'static str> {
    // Tokens cannot outlive one expansion, whereas their text can.
    static ITEMS: LazyLock<HashMap<String, String>> =
        LazyLock::new(|| SOURCES.iter().flat_map(|source| named_items(source)).collect());
    ITEMS.get(name).map(String::as_str)
}

/// The name and the text of each function and constant of a file.
fn named_items(source: &str) -> Vec<(String, String)> {
    let tokens = Vec::from_iter(source.parse::<TokenStream>().into_iter().flatten());
    let ends_item = |token: &TokenTree| match token {
        TokenTree::Punct(sign) => sign.as_char() == ';',
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        _ => false,
    };
    let named = |item: &[TokenTree]| {
        let name = item.windows(2).find_map(|pair| match pair {
            [TokenTree::Ident(kind), name] if kind == "fn" || kind == "const" => Some(name),
            _ => None,
        })?;
        Some((name.to_string(), TokenStream::from_iter(without_docs(item)).to_string()))
    };
    tokens.split_inclusive(ends_item).filter_map(named).collect()
}

/// Drops the comments before an item, which include its file's if it is the first.
fn without_docs(mut item: &[TokenTree]) -> Vec<TokenTree> {
    let is_doc = |group: &Group| matches!(group.stream().into_iter().next(), Some(TokenTree::Ident(name)) if name == "doc");
    while let [_, TokenTree::Group(group), rest @ ..] | [_, _, TokenTree::Group(group), rest @ ..] =
        item
        && is_doc(group)
    {
        item = rest;
    }
    item.to_vec()
}

fn parse_built_in(name: &str, errors: &mut Diagnostics) -> Option<shard::ShardSource> {
    let item: syn::Item = errors.keep(syn::parse_str(built_in_text(name)?))?;
    let mut options = TokenStream::new();
    if let syn::Item::Fn(function) = &item
        && let Some(hidden) = function.attrs.iter().find(|a| a.path().is_ident("cfg_attr"))
    {
        errors.keep(hidden.parse_nested_meta(|part| {
            if part.path.is_ident("shard") {
                options = part.input.parse::<Group>()?.stream();
            }
            Ok(())
        }));
    }
    shard::parse(options, &item, true, errors)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_is_in_the_language() {
        let library = Library::default();
        let lines = SOURCES.iter().flat_map(|source| source.lines());
        let items = lines.filter_map(|line| {
            let line = line.strip_prefix("pub ").unwrap_or(line);
            line.strip_prefix("fn ").or(line.strip_prefix("const "))?.split(['(', ':']).next()
        });
        let mut count = 0;
        for name in items {
            let mut errors = Diagnostics::default();
            assert!(parse_built_in(name, &mut errors).is_some(), "{name} was not found");
            crate::check::check(&library.get(name).unwrap(), &library, &mut errors);
            assert_eq!(errors.into_tokens().to_string(), "", "in {name}");
            count += 1;
        }
        assert!(count > 100);
    }
}
