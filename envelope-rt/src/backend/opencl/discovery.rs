//! Finds the devices of every platform, once per process: drivers misreport when threads race.

use super::api::{self, Absence, DeviceId, Platform};
use crate::backend::{DeviceInfo, Selector};
use crate::{Error, ErrorKind, Precision};
use std::sync::OnceLock;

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

/// The best device that the selector allows.
pub fn select(selector: Selector, precision: Precision) -> Result<Found, Error> {
    let absent = |reason: String| Error::new(ErrorKind::NoDevice, reason);
    platforms().map_err(|absence| absent(absence.cause().to_owned()))?;
    let all: Vec<Found> = found().collect();
    let infos: Vec<_> = all.iter().map(|(_, info)| info).collect();
    best(&infos, selector, precision).map(|index| all[index]).map_err(absent)
}

fn best(all: &[&DeviceInfo], selector: Selector, precision: Precision) -> Result<usize, String> {
    let is_selected = |info: &&&DeviceInfo| match selector {
        Selector::Gpu => info.is_gpu,
        Selector::Any => true,
        Selector::Named(name) => match name.parse::<usize>() {
            Ok(index) => index == info.index,
            Err(_) => [&info.name, &info.platform, &info.versions]
                .iter()
                .any(|own| own.to_lowercase().contains(&name.to_lowercase())),
        },
    };
    match (all.iter().filter(is_selected).max_by_key(|info| info.rank(precision)), selector) {
        (Some(info), _) => info
            .flaw(precision)
            .map_or(Ok(info.index), |flaw| Err(format!("the OpenCL device {} {flaw}", info.name))),
        (None, selector) => {
            let names: Vec<_> = all
                .iter()
                .map(|info| format!("{}: {} on {}", info.index, info.name, info.platform))
                .collect();
            let names = if names.is_empty() { "nothing".to_owned() } else { names.join(", ") };
            let kind = if precision == Precision::Double { " with double precision" } else { "" };
            let wanted = match selector {
                Selector::Gpu => format!("GPU{kind}"),
                Selector::Any => format!("device{kind}"),
                Selector::Named(name) => format!("device {name:?}"),
            };
            Err(format!("OpenCL has no {wanted} (it lists {names})"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs the selection. Each device is given by its name, and by whether it is a GPU, has doubles and
    /// has its own memory.
    fn pick(devices: &[(&str, [bool; 3])], selector: Selector) -> Result<usize, String> {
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
                instruction: None,
                is_gpu,
                has_own_memory,
                compute_units: if has_own_memory { 20 } else { 96 },
                memory: 0,
                largest_buffer: 0,
            }
        };
        let infos: Vec<_> = devices.iter().enumerate().map(info).collect();
        best(&infos.iter().collect::<Vec<_>>(), selector, Precision::Double)
    }

    const POCL: (&str, [bool; 3]) = ("pthread", [false, true, false]);
    const CARD: (&str, [bool; 3]) = ("Card 100", [true, true, true]);
    const INTEGRATED: (&str, [bool; 3]) = ("Integrated", [true, true, false]);
    const SINGLE_PRECISION: (&str, [bool; 3]) = ("Single", [true, false, true]);

    #[test]
    fn a_card_with_doubles_wins_on_any_platform() {
        let all = [POCL, SINGLE_PRECISION, INTEGRATED, CARD, CARD];
        assert_eq!((pick(&all, Selector::Gpu), pick(&all, Selector::Any)), (Ok(3), Ok(3)));
    }

    #[test]
    fn a_cpu_driver_serves_only_when_opencl_is_demanded() {
        let all = [SINGLE_PRECISION, POCL];
        assert!(pick(&all, Selector::Gpu).unwrap_err().contains("Single has no double precision"));
        assert_eq!(pick(&all, Selector::Any), Ok(1));
    }

    #[test]
    fn a_device_is_named_by_index_name_or_platform() {
        let named = |name| pick(&[POCL, CARD, CARD], Selector::Named(name));
        assert_eq!(["2", "card", "of 7"].map(named), [Ok(2), Ok(1), Ok(0)]);
        assert!(
            named("100")
                .unwrap_err()
                .contains("no device \"100\" (it lists 0: pthread on Platform of 7, 1: Card")
        );
    }
}
