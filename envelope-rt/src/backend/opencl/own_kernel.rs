//! Builds and launches a user's own kernel.

use super::api::RawArgument;
use super::array::OpenClArray;
use super::device::OpenClDevice;
use super::runner::{Built, ProgramSource, usual_group};
use crate::backend::arrays::{BuiltKernel, KernelArgument, KernelSource};
use crate::{Error, ErrorKind};
use std::sync::Arc;

pub struct OwnKernel {
    device: Arc<OpenClDevice>,
    built: Arc<Built>,
    name: &'static str,
    group: usize,
}

impl OwnKernel {
    pub fn new(device: &Arc<OpenClDevice>, source: KernelSource) -> Result<Self, Error> {
        let KernelSource { text, shards, name, group } = source;
        let info = device.properties();
        device.require_sound()?;
        let built = if info.has_doubles {
            device.build(ProgramSource::new(text, String::new()), shards)?
        } else {
            // No shards are named, because the probe of the driver's own functions needs double precision.
            device.build(ProgramSource::new(text, String::new()), &[]).map_err(|failure| {
                let message = format!("the device has no double precision, and {failure}");
                Error::new(ErrorKind::Device, message)
            })?
        };
        let widest = device.runner()?.widest_group(&built, name)?;
        let group = group.unwrap_or(usual_group(widest));
        if group > widest {
            let message =
                format!("{} runs `{name}` in groups of at most {widest}, not {group}", info.name);
            return Err(Error::new(ErrorKind::Device, message));
        }
        Ok(OwnKernel { device: device.clone(), built, name, group })
    }
}

impl BuiltKernel for OwnKernel {
    unsafe fn run(&self, arguments: &[KernelArgument], items: usize) -> Result<(), Error> {
        let arguments = arguments.iter().map(|argument| match *argument {
            KernelArgument::Array(memory) => OpenClArray::of(memory).argument().into(),
            KernelArgument::Number(number) => number.into(),
        });
        let arguments: Vec<RawArgument> = arguments.collect();
        let mut pending = self.device.runner()?.pending();
        // SAFETY: the caller vouches for the arguments.
        unsafe {
            pending.launch_named(&self.built, self.name, &arguments, 0..items, Some(self.group))?
        };
        pending.wait()
    }
}
