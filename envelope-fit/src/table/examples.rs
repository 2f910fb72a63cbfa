//! A few cells that stand for a whole column, so that ranks can judge it without seeing each other's rows.

use super::Table;
use indexmap::IndexMap;
use std::hash::Hash;

/// The first cell of its class.
pub struct Example {
    pub line: usize,
    pub text: String,
    /// The number of cells in the class.
    pub count: usize,
}

impl Table {
    /// Sorts the cells of all ranks into classes, in the order of the file. Each of this rank's comes with its row and
    /// its class, which must be the one that `class_of` gives its text.
    pub(super) fn examples<'a, C: Hash + Eq>(
        &self,
        cells: impl Iterator<Item = (usize, &'a str, C)>,
        class_of: impl Fn(&str) -> C,
    ) -> IndexMap<C, Example> {
        let mut own: Vec<(C, Example)> = Vec::new();
        for (row, text, class) in cells {
            match own.iter_mut().find(|(known, _)| *known == class) {
                Some((_, example)) => example.count += 1,
                None => own.push((
                    class,
                    Example { line: self.lines[row], text: text.to_owned(), count: 1 },
                )),
            }
        }
        let numbers =
            self.ranks.gather(&Vec::from_iter(own.iter().map(|(_, own)| [own.line, own.count])));
        let texts = self.ranks.gather_texts(own.iter().map(|(_, own)| own.text.as_str()));
        let mut all = IndexMap::new();
        for ([line, count], text) in numbers.concat().into_iter().zip(texts) {
            all.entry(class_of(&text)).or_insert(Example { line, text, count: 0 }).count += count;
        }
        all
    }
}
