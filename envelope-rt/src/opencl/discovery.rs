//! Finds the devices of every platform, once per process: drivers misreport when threads race.

use super::api::{self, DeviceId};
use crate::{Error, ErrorKind, Precision};
use std::fmt;
use std::sync::OnceLock;

/// An OpenCL device. Its `Display` is one line for people.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    pub(super) index: usize,
    pub(super) name: String,
    pub(super) platform: String,
    pub(super) driver: String,
    pub(super) versions: String,
    pub(super) has_doubles: bool,
    pub(super) has_tensor_cores: bool,
    /// Whether it predates OpenCL 1.2.
    pub(super) is_outdated: bool,
    pub(super) is_gpu: bool,
    pub(super) has_own_memory: bool,
    pub(super) compute_units: u64,
    pub(super) memory: u64,
    pub(super) largest_buffer: u64,
}

impl DeviceInfo {
    /// Its place in [`devices`], by which it can be chosen.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The name that its driver gives it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name of its platform.
    pub fn platform(&self) -> &str {
        &self.platform
    }

    /// The version of its driver.
    pub fn driver(&self) -> &str {
        &self.driver
    }

    /// Whether it is a GPU.
    pub fn is_gpu(&self) -> bool {
        self.is_gpu
    }

    /// Whether it has double precision.
    pub fn has_fp64(&self) -> bool {
        self.has_doubles
    }

    /// Its memory, in bytes.
    pub fn memory(&self) -> u64 {
        self.memory
    }

    /// The most that it allocates at once, in bytes.
    pub fn largest_buffer(&self) -> u64 {
        self.largest_buffer
    }

    /// Why it cannot be used in this precision.
    pub(super) fn flaw(&self, precision: Precision) -> Option<&'static str> {
        let outdated = self.is_outdated.then_some("is older than OpenCL 1.2");
        (precision == Precision::Double && !self.has_doubles)
            .then_some("has no double precision")
            .or(outdated)
    }

    /// In order of importance. A discrete card outruns graphics that share the host's memory.
    fn merit(&self, precision: Precision) -> impl Ord + use<> {
        (
            self.flaw(precision).is_none(),
            self.is_gpu,
            self.has_own_memory,
            self.compute_units,
            std::cmp::Reverse(self.index),
        )
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DeviceInfo { index, name, driver, .. } = self;
        let kind = if self.is_gpu { "GPU" } else { "not a GPU" };
        let precision = if self.has_doubles { "fp64" } else { "no fp64" };
        let [memory, buffer] = [self.memory, self.largest_buffer].map(|bytes| bytes >> 20);
        write!(
            f,
            "{index}: {name} ({kind}, {precision}, {memory} MiB, at most {buffer} MiB at once, driver {driver})"
        )
    }
}

pub struct Platform {
    pub name: String,
    pub version: String,
    pub devices: Vec<(DeviceId, DeviceInfo)>,
    pub failures: Vec<String>,
}

/// Why there is no platform.
#[derive(Clone, Copy, PartialEq)]
#[allow(dead_code, reason = "each build makes only some")]
pub enum Absence {
    Feature,
    Library,
    Driver,
}

impl Absence {
    pub fn cause(self) -> &'static str {
        match self {
            Absence::Feature => "this build lacks the feature `opencl`",
            Absence::Library => "no OpenCL library is installed",
            Absence::Driver => "no OpenCL driver is installed",
        }
    }
}

pub type Found = &'static (DeviceId, DeviceInfo);

pub fn platforms() -> Result<&'static [Platform], Absence> {
    static PLATFORMS: OnceLock<Result<Vec<Platform>, Absence>> = OnceLock::new();
    let numbered = || {
        let mut platforms = api::platforms()?;
        let devices = platforms.iter_mut().flat_map(|platform| &mut platform.devices);
        devices.enumerate().for_each(|(index, (_, info))| info.index = index);
        Ok(platforms)
    };
    PLATFORMS.get_or_init(numbered).as_deref().map_err(|absence| *absence)
}

fn found() -> impl Iterator<Item = Found> {
    platforms().unwrap_or_default().iter().flat_map(|platform| &platform.devices)
}

/// Every OpenCL device, usable or not. The first call in a process loads the drivers.
pub fn devices() -> Vec<DeviceInfo> {
    found().map(|(_, info)| info.clone()).collect()
}

/// Whether there is a device with OpenCL 1.2 and double precision, GPU or not.
pub fn has_opencl() -> bool {
    found().any(|(_, info)| info.flaw(Precision::Double).is_none())
}

#[derive(Clone, Copy)]
pub enum Wish<'a> {
    Gpu,
    Any,
    /// An index, or part of the name of a device or a platform.
    Named(&'a str),
}

pub fn choose(wish: Wish, precision: Precision) -> Result<Found, Error> {
    let absent = |reason: String| Error::new(ErrorKind::NoDevice, reason);
    platforms().map_err(|absence| absent(absence.cause().to_owned()))?;
    let all: Vec<Found> = found().collect();
    let infos: Vec<_> = all.iter().map(|(_, info)| info).collect();
    best(&infos, wish, precision).map(|index| all[index]).map_err(absent)
}

fn best(all: &[&DeviceInfo], wish: Wish, precision: Precision) -> Result<usize, String> {
    let is_wished = |info: &&&DeviceInfo| match wish {
        Wish::Gpu => info.is_gpu,
        Wish::Any => true,
        Wish::Named(name) => match name.parse::<usize>() {
            Ok(index) => index == info.index,
            Err(_) => [&info.name, &info.platform, &info.versions]
                .iter()
                .any(|own| own.to_lowercase().contains(&name.to_lowercase())),
        },
    };
    match (all.iter().filter(is_wished).max_by_key(|info| info.merit(precision)), wish) {
        (Some(info), _) => info
            .flaw(precision)
            .map_or(Ok(info.index), |flaw| Err(format!("the OpenCL device {} {flaw}", info.name))),
        (None, wish) => {
            let names: Vec<_> = all
                .iter()
                .map(|info| format!("{}: {} on {}", info.index, info.name, info.platform))
                .collect();
            let names = if names.is_empty() { "nothing".to_owned() } else { names.join(", ") };
            let kind = if precision == Precision::Double { " with double precision" } else { "" };
            let wanted = match wish {
                Wish::Gpu => format!("GPU{kind}"),
                Wish::Any => format!("device{kind}"),
                Wish::Named(name) => format!("device {name:?}"),
            };
            Err(format!("OpenCL has no {wanted} (it lists {names})"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each device's name, and whether it is a GPU, has doubles and has its own memory.
    fn pick(devices: &[(&str, [bool; 3])], wish: Wish) -> Result<usize, String> {
        let info = |(index, &(name, [is_gpu, has_doubles, has_own_memory])): (
            usize,
            &(&str, [bool; 3]),
        )| {
            DeviceInfo {
                index,
                name: name.to_owned(),
                platform: format!("Platform of {}", name.len()),
                driver: String::new(),
                versions: String::new(),
                has_doubles,
                is_outdated: false,
                has_tensor_cores: false,
                is_gpu,
                has_own_memory,
                compute_units: if has_own_memory { 20 } else { 96 },
                memory: 0,
                largest_buffer: 0,
            }
        };
        let infos: Vec<_> = devices.iter().enumerate().map(info).collect();
        best(&infos.iter().collect::<Vec<_>>(), wish, Precision::Double)
    }

    const POCL: (&str, [bool; 3]) = ("pthread", [false, true, false]);
    const CARD: (&str, [bool; 3]) = ("Card 100", [true, true, true]);
    const INTEGRATED: (&str, [bool; 3]) = ("Integrated", [true, true, false]);
    const SINGLE_PRECISION: (&str, [bool; 3]) = ("Single", [true, false, true]);

    #[test]
    fn a_card_with_doubles_wins_on_any_platform() {
        let all = [POCL, SINGLE_PRECISION, INTEGRATED, CARD, CARD];
        assert_eq!((pick(&all, Wish::Gpu), pick(&all, Wish::Any)), (Ok(3), Ok(3)));
    }

    #[test]
    fn a_cpu_driver_serves_only_when_opencl_is_demanded() {
        let all = [SINGLE_PRECISION, POCL];
        assert!(pick(&all, Wish::Gpu).unwrap_err().contains("Single has no double precision"));
        assert_eq!(pick(&all, Wish::Any), Ok(1));
    }

    #[test]
    fn a_device_is_named_by_index_name_or_platform() {
        let named = |name| pick(&[POCL, CARD, CARD], Wish::Named(name));
        assert_eq!(["2", "card", "of 7"].map(named), [Ok(2), Ok(1), Ok(0)]);
        assert!(
            named("100")
                .unwrap_err()
                .contains("no device \"100\" (it lists 0: pthread on Platform of 7, 1: Card")
        );
    }
}
