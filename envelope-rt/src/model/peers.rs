//! What a model knows of the other ranks' parts.

use crate::Ranks;

#[derive(Clone, Default)]
pub struct Peers {
    pub ranks: Ranks,
    /// The hash of all that the parts have in common.
    pub digest: u64,
    /// The rows of data, and the records, that the other ranks have.
    pub other_rows: usize,
    pub other_records: usize,
    /// The records of the ranks before this one.
    pub earlier_records: usize,
}

impl Peers {
    pub fn of(ranks: &Ranks) -> Self {
        Peers { ranks: ranks.clone(), ..Peers::default() }
    }
}
