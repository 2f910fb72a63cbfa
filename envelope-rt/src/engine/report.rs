//! What ran where, and why.

use crate::{Backend, Method, Model, Precision};
use std::fmt;
use std::time::Duration;

/// Where a call ran and why. Its `Display` is one line for people.
#[derive(Clone, Debug)]
pub struct Report {
    backend: Backend,
    pub(crate) device: String,
    reason: String,
    family: (&'static str, &'static str),
    shape: (usize, usize),
    pub(crate) points: u64,
    pub(crate) on_devices: u64,
    pub(crate) device_backend: Backend,
    pub(crate) device_precision: Precision,
    pub(crate) estimate: Option<Duration>,
    pub(crate) infinite_points: usize,
    pub(crate) method: Option<Method>,
    pub(crate) method_reason: Option<String>,
    /// Why Markov chains cannot be trusted, if they cannot.
    pub(crate) shortfall: Option<String>,
}

impl Report {
    pub(crate) fn new(model: &Model, backend: Backend, device: String, reason: String) -> Self {
        let family = (model.family.facts.name, model.family.facts.link);
        let shape = (model.all_rows(), model.coefficients());
        Report {
            backend,
            device,
            reason,
            family,
            shape,
            points: 0,
            on_devices: 0,
            device_backend: backend,
            device_precision: Precision::Double,
            estimate: None,
            infinite_points: 0,
            method: None,
            method_reason: None,
            shortfall: None,
        }
    }

    /// Which back end finished the work.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// The names of the OpenCL devices, or the CPU's instruction set and threads.
    pub fn device(&self) -> &str {
        &self.device
    }

    /// Why it ran there, with the whole log if a build failed.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// At how many points a device evaluated `f`. The CPU did the rest.
    pub fn device_points(&self) -> u64 {
        self.on_devices
    }

    /// The lowest precision in which any point was evaluated.
    pub fn precision(&self) -> Precision {
        if self.on_devices > 0 { self.device_precision } else { Precision::Double }
    }

    /// The time that the pilot expected the call to take, if one ran.
    pub fn estimate(&self) -> Option<Duration> {
        self.estimate
    }

    /// At how many points `f` is infinite.
    pub fn infinite_points(&self) -> usize {
        self.infinite_points
    }

    /// The method that made the draws, if the call was a sampler's.
    pub fn method(&self) -> Option<Method> {
        self.method
    }

    /// Why that method was chosen.
    pub fn method_reason(&self) -> Option<&str> {
        self.method_reason.as_deref()
    }
}

/// This is written by hand, so that the serialised names do not change when the fields do.
#[cfg(feature = "serde")]
impl serde::Serialize for Report {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeStruct;
        let mut fields =
            serializer.serialize_struct("Report", if self.method.is_some() { 15 } else { 12 })?;
        fields.serialize_field("family", self.family.0)?;
        fields.serialize_field("link", self.family.1)?;
        fields.serialize_field("rows", &self.shape.0)?;
        fields.serialize_field("coefficients", &self.shape.1)?;
        fields.serialize_field("backend", &self.backend)?;
        fields.serialize_field("device", &self.device)?;
        fields.serialize_field("reason", &self.reason)?;
        fields.serialize_field("precision", &self.precision())?;
        fields.serialize_field("points", &self.points)?;
        fields.serialize_field("device_points", &self.on_devices)?;
        fields.serialize_field("infinite_points", &self.infinite_points)?;
        fields
            .serialize_field("estimated_seconds", &self.estimate.map(|time| time.as_secs_f64()))?;
        if self.method.is_some() {
            fields.serialize_field("method", &self.method)?;
            fields.serialize_field("method_reason", &self.method_reason)?;
            fields.serialize_field("shortfall", &self.shortfall)?;
        }
        fields.end()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report {
            family: (family, link),
            shape: (rows, coefficients),
            points,
            device,
            reason,
            ..
        } = self;
        let backend = self.backend.name();
        write!(f, "{family} ({link}), {rows} x {coefficients}, at {points} points: ")?;
        // Only the first line is shown, since a build log has many.
        let reason = reason.lines().next().unwrap_or_default();
        let single =
            if self.precision() == Precision::Single { " in single precision" } else { "" };
        let own = if self.backend == Backend::Cpu { "" } else { single };
        write!(f, "ran on {backend} ({device}){own}, because {reason}")?;
        if self.backend == Backend::Cpu && self.on_devices > 0 {
            let earlier = self.device_backend.name();
            write!(f, "; {} of them had run on {earlier}{single}", self.on_devices)?;
        }
        if self.infinite_points > 0 {
            write!(
                f,
                "; f overflows or is outside its domain at {} of them",
                self.infinite_points
            )?;
        }
        if let Some((method, reason)) = self.method.zip(self.method_reason()) {
            write!(f, "; {}, because {reason}", method.description())?;
        }
        self.shortfall.as_ref().map_or(Ok(()), |shortfall| write!(f, "; WARNING: {shortfall}"))
    }
}
