//! Finds the devices of every platform, once per process: drivers misreport when threads race.

use crate::{Error, ErrorKind};
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU, Device};
use opencl3::error_codes::{ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform::get_platforms;
use std::sync::OnceLock;

#[derive(Clone, Copy, PartialEq)]
pub enum Preference {
    GpuOnly,
    GpuFirst,
}

pub struct Found {
    pub device: Device,
    pub name: String,
    traits: Traits,
}

impl Found {
    pub fn is_gpu(&self) -> bool {
        self.traits.is_gpu
    }
}

/// In order of importance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Traits {
    has_doubles: bool,
    is_gpu: bool,
    /// A discrete card outruns graphics that share the host's memory.
    has_own_memory: bool,
    compute_units: u32,
}

pub fn choose(preference: Preference) -> Result<&'static Found, Error> {
    static FOUND: OnceLock<Result<Vec<Found>, &str>> = OnceLock::new();
    let absent = |reason: String| Error::new(ErrorKind::NoDevice, reason);
    let all =
        FOUND.get_or_init(discover).as_ref().map_err(|reason| absent((*reason).to_owned()))?;
    best(all.iter().map(|found| found.traits), preference).map(|index| &all[index]).ok_or_else(
        || {
            let wanted = if preference == Preference::GpuOnly { "GPU" } else { "device" };
            let names: Vec<_> = all.iter().map(|found| found.name.as_str()).collect();
            let names = if names.is_empty() { "nothing".to_owned() } else { names.join(", ") };
            absent(format!("OpenCL has no {wanted} with double precision (it lists {names})"))
        },
    )
}

fn best(all: impl Iterator<Item = Traits>, preference: Preference) -> Option<usize> {
    let is_usable = |traits: &Traits| {
        traits.has_doubles && (traits.is_gpu || preference == Preference::GpuFirst)
    };
    let usable = all.enumerate().filter(|(_, traits)| is_usable(traits));
    usable.min_by_key(|(_, traits)| std::cmp::Reverse(*traits)).map(|(index, _)| index)
}

fn discover() -> Result<Vec<Found>, &'static str> {
    let platforms = match get_platforms() {
        Ok(platforms) if !platforms.is_empty() => platforms,
        Err(ClError(DLOPEN_RUNTIME_LOAD_FAILED)) => return Err("no OpenCL library is installed"),
        _ => return Err("no OpenCL driver is installed"),
    };
    // One broken platform or device must not hide the others.
    let ids = platforms
        .iter()
        .flat_map(|platform| platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default());
    Ok(ids.filter_map(|id| describe(Device::new(id)).ok()).collect())
}

fn describe(device: Device) -> Result<Found, ClError> {
    let traits = Traits {
        has_doubles: device.extensions()?.split_whitespace().any(|name| name == "cl_khr_fp64"),
        is_gpu: device.dev_type()? & CL_DEVICE_TYPE_GPU != 0,
        has_own_memory: !device.host_unified_memory().unwrap_or(false),
        compute_units: device.max_compute_units()?,
    };
    Ok(Found { name: device.name()?.trim().to_owned(), device, traits })
}

#[cfg(test)]
mod tests {
    use super::*;

    const POCL: Traits =
        Traits { has_doubles: true, is_gpu: false, has_own_memory: false, compute_units: 256 };
    const CARD: Traits = Traits { is_gpu: true, has_own_memory: true, compute_units: 20, ..POCL };
    const INTEGRATED: Traits = Traits { is_gpu: true, compute_units: 96, ..POCL };
    const SINGLE_PRECISION: Traits = Traits { has_doubles: false, ..CARD };

    #[test]
    fn a_card_with_doubles_wins_on_any_platform() {
        let all = [POCL, SINGLE_PRECISION, INTEGRATED, CARD, CARD];
        assert_eq!(best(all.into_iter(), Preference::GpuOnly), Some(3));
        assert_eq!(best(all.into_iter(), Preference::GpuFirst), Some(3));
    }

    #[test]
    fn a_cpu_driver_serves_only_when_opencl_is_demanded() {
        let all = [SINGLE_PRECISION, POCL];
        assert_eq!(best(all.into_iter(), Preference::GpuOnly), None);
        assert_eq!(best(all.into_iter(), Preference::GpuFirst), Some(1));
    }
}
