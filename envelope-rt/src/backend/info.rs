//! What users are told about back ends and devices.

use super::settings::Instruction;
use crate::Precision;
use std::fmt;

/// The kind of code that did the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "lowercase")
)]
#[non_exhaustive]
pub enum Backend {
    /// The generated Rust function.
    Cpu,
    /// The generated OpenCL program.
    OpenCl,
}

impl Backend {
    /// What a report calls it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Backend::Cpu => "the CPU",
            Backend::OpenCl => "OpenCL",
        }
    }
}

/// An OpenCL device. Its `Display` is one line for people.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    pub(super) index: usize,
    pub(super) name: String,
    pub(super) platform: String,
    pub(super) driver: String,
    pub(super) versions: String,
    pub(super) has_doubles: bool,
    /// The instruction of its f64 tensor cores, if it has any.
    pub(super) instruction: Option<Instruction>,
    /// Whether it predates OpenCL 1.2.
    pub(super) is_outdated: bool,
    pub(super) is_gpu: bool,
    pub(super) has_own_memory: bool,
    pub(super) compute_units: u64,
    pub(super) memory: u64,
    pub(super) largest_buffer: u64,
}

impl DeviceInfo {
    /// Its place in [`devices`](crate::devices), by which it can be chosen.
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

    pub(crate) fn has_tensor_cores(&self) -> bool {
        self.instruction.is_some()
    }

    /// Returns the reason why the device cannot be used in this precision, if there is one.
    pub(super) fn flaw(&self, precision: Precision) -> Option<&'static str> {
        let outdated = self.is_outdated.then_some("is older than OpenCL 1.2");
        (precision == Precision::Double && !self.has_doubles)
            .then_some("has no double precision")
            .or(outdated)
    }

    /// The key by which devices are ranked, with the most important part first. A discrete card is faster
    /// than a GPU that shares the host's memory.
    pub(super) fn rank(&self, precision: Precision) -> impl Ord + use<> {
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
