//! What devices keep of a model between calls.
//!
//! Each part of a model carries its own copies. A part that is changed starts again without any, and the
//! other parts stay shared with the model's clones. The types are erased, so the model knows no back end.

use crate::Error;
use crate::threads::lock;
use std::any::Any;
use std::sync::{Arc, Mutex, Weak};

type Erased = dyn Any + Send + Sync;
/// A device, and its copy.
type Entry = (Weak<Erased>, Arc<Erased>);

/// The copies of one part, with at most one on each device.
#[derive(Clone, Default)]
pub struct Copies(Arc<Mutex<Vec<Entry>>>);

impl Copies {
    /// This device's copy, which `upload` makes if there is none yet.
    pub fn on<D: Any + Send + Sync, C: Any + Send + Sync>(
        &self,
        device: &Arc<D>,
        upload: impl FnOnce() -> Result<C, Error>,
    ) -> Result<Arc<C>, Error> {
        let mut entries = lock(&self.0);
        entries.retain(|(owner, _)| owner.strong_count() > 0);
        let own = entries.iter().find(|(owner, _)| std::ptr::addr_eq(owner.as_ptr(), &**device));
        if let Some(known) = own.and_then(|(_, copy)| copy.clone().downcast().ok()) {
            return Ok(known);
        }
        let fresh = Arc::new(upload()?);
        entries.push((Arc::<D>::downgrade(device), fresh.clone()));
        Ok(fresh)
    }
}

#[derive(Clone, Default)]
pub struct ModelCopies {
    pub design: Copies,
    pub offsets: Copies,
    pub hoisted: Copies,
    pub constants: Copies,
    pub spans: Copies,
    pub mean: Copies,
    pub precision: Copies,
}
