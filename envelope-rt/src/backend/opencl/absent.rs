//! Replaces this whole folder when the feature `opencl` is off.

use crate::backend::{Device, DeviceInfo, Diagnosis, Host, Selector, Settings};
use crate::{Error, ErrorKind, Model};
use std::path::PathBuf;
use std::sync::Arc;

const CAUSE: &str = "this build lacks the feature `opencl`";

pub mod for_tests {}

pub fn choose(_: Selector, _: &Settings, _: &Arc<dyn Host>) -> Result<Arc<dyn Device>, Error> {
    Err(Error::new(ErrorKind::NoDevice, CAUSE))
}

pub fn default_cache() -> Option<PathBuf> {
    None
}

/// Every OpenCL device. This build lacks the feature `opencl`, so there are none.
pub fn devices() -> Vec<DeviceInfo> {
    Vec::new()
}

/// Whether there is a device with OpenCL 1.2 and double precision. This build has none.
pub fn has_opencl() -> bool {
    false
}

pub fn examine(diagnosis: &mut Diagnosis, _: &Arc<dyn Host>, _: &Model) {
    diagnosis.findings.push(format!("Loader: {CAUSE}"));
    let advice = "To use a GPU, turn on the feature `opencl` of envelope-rt, and rebuild.";
    diagnosis.advice.push(advice.to_owned());
}
