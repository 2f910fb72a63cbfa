//! Keeps one standardised copy of a model at a time, however many fits are compared.

use crate::Error;
use crate::mode::{Rows, Scaling, Standard};
use std::sync::Arc;

pub struct Workspace {
    pub rows: Arc<Rows>,
    held: Option<Arc<Standard>>,
}

impl Workspace {
    pub fn new(rows: Arc<Rows>) -> Self {
        Workspace { rows, held: None }
    }

    /// The model in these coordinates. A copy in any others is dropped before this one is made.
    pub fn standard(&mut self, scaling: &Arc<Scaling>) -> Result<&Arc<Standard>, Error> {
        let standard = match self.held.take().filter(|held| Arc::ptr_eq(&held.scaling, scaling)) {
            Some(held) => held,
            None => Arc::new(Standard::new(self.rows.clone(), scaling.clone())?),
        };
        Ok(self.held.insert(standard))
    }

    /// Drops the copy, to make room for work that does not need it.
    pub fn clear(&mut self) {
        self.held = None;
    }
}
