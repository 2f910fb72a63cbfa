//! Builds and launches an author's own kernel.

use super::Device;
use super::runner::{Argument, Built, usual_group};
use crate::{Error, ErrorKind};
use std::sync::Arc;

/// Some drivers mishandle launches of more than 2^31 work items.
pub const MOST_ITEMS: usize = 1 << 30;

/// A kernel that is built, and suits its device.
pub struct Ready<'a> {
    device: &'a Device,
    built: Arc<Built>,
    name: &'static str,
    group: usize,
}

impl<'a> Ready<'a> {
    pub fn new(
        device: &'a Device,
        (text, shards): (&'static str, &[&str]),
        name: &'static str,
        group: Option<usize>,
    ) -> Result<Self, Error> {
        device.require_trust()?;
        // The probe of the driver's own functions needs double precision.
        let shards = if device.info().has_doubles { shards } else { &[] };
        let built = device.build(text, String::new(), shards).map_err(|failure| {
            match device.info().has_doubles {
                true => failure,
                false => Error::new(
                    ErrorKind::Device,
                    format!("the device has no double precision, and {failure}"),
                ),
            }
        })?;
        let widest = device.runner()?.widest_group(&built, name)?;
        match group.unwrap_or(usual_group(widest)) {
            group if group <= widest => Ok(Ready { device, built, name, group }),
            group => Err(Error::new(
                ErrorKind::Device,
                format!(
                    "{} runs `{name}` in groups of at most {widest}, not {group}",
                    device.info().name
                ),
            )),
        }
    }

    /// # Safety
    ///
    /// As for [`Runner::launch`](super::runner::Runner::launch).
    pub unsafe fn run(&self, arguments: &[Argument], items: usize) -> Result<(), Error> {
        let mut pending = self.device.runner()?.pending();
        // SAFETY: the caller vouches for the arguments.
        unsafe {
            pending.launch(&self.built, self.name, &[arguments], 0..items, Some(self.group))?
        };
        pending.wait()
    }
}
