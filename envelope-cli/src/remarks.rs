//! The notes and warnings of one fit.

use crate::{terminal, wording};
use envelope_fit::{Remark, RemarkKind};

/// What the user should know about how the request was understood.
#[derive(Default)]
pub struct Remarks {
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

impl Remarks {
    /// Runs a step of the library, and keeps its remarks whether or not it fails.
    pub fn collect_from<T>(&mut self, step: impl FnOnce(&mut Vec<Remark>) -> T) -> T {
        let mut remarks = Vec::new();
        let result = step(&mut remarks);
        for remark in remarks {
            let text = wording::of_remark(&remark);
            match remark.kind() {
                // The file's layout is no part of the result, which is the same for a clean file.
                RemarkKind::Layout => terminal::note(&text),
                RemarkKind::Warning => self.warnings.push(text),
                _ => self.notes.push(text),
            }
        }
        result
    }
}
