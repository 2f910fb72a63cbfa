//! One OpenCL device, with its context, its programs and the results of its probes.

use super::api::Pinned;
use super::discovery::Found;
use super::launch::Buffer;
use super::launch::layout::Matrices;
use super::probe::{self, MathErrors};
use super::runner::{Built, ProgramSource, Runner};
use crate::backend::{DeviceInfo, Host, Products, Settings};
use crate::{Error, ErrorKind, Model, Precision};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

/// Work goes in chunks, so that no buffer of points or results grows past this.
const CHUNK_NUMBERS: usize = (128 << 20) / size_of::<f64>();

/// A device as one engine uses it. Its context opens on first use.
pub struct OpenClDevice {
    found: Found,
    settings: Settings,
    /// The host, which checks this device's results.
    pub host: Arc<dyn Host>,
    /// Pinned memory that no job is using.
    pub stages: Mutex<Vec<Pinned>>,
    /// The buffers of dropped arrays, with their sizes in bytes. The oldest is first.
    pub spares: Mutex<Vec<(Buffer<Matrices>, usize)>>,
    products: OnceLock<Products>,
    runner: OnceLock<Result<Runner, Error>>,
    probes: OnceLock<Result<MathErrors, Error>>,
    /// Its first wrong result, after which it is given no more work.
    failure: OnceLock<Error>,
}

impl OpenClDevice {
    pub fn new(found: Found, settings: Settings, host: Arc<dyn Host>) -> Self {
        OpenClDevice {
            found,
            settings,
            host,
            stages: Mutex::default(),
            spares: Mutex::default(),
            products: OnceLock::new(),
            runner: OnceLock::new(),
            probes: OnceLock::new(),
            failure: OnceLock::new(),
        }
    }

    pub fn properties(&self) -> &'static DeviceInfo {
        &self.found.1
    }

    pub fn precision(&self) -> Precision {
        self.settings.precision
    }

    pub fn is_single(&self) -> bool {
        self.settings.precision == Precision::Single
    }

    pub fn runner(&self) -> Result<&Runner, Error> {
        self.runner
            .get_or_init(|| {
                Runner::new(self.found, self.settings.precision, self.settings.cache.clone())
            })
            .as_ref()
            .map_err(Error::clone)
    }

    pub fn probes(&self) -> Result<MathErrors, Error> {
        self.probes.get_or_init(|| probe::run(self.runner()?)).clone()
    }

    pub fn products(&self) -> Result<Products, Error> {
        if self.is_single() {
            return Ok(Products::Portable);
        }
        let runner = self.runner()?;
        let info = self.properties();
        let offered = info.instruction.map_or(Products::Portable, Products::TensorCores);
        let wanted = self.settings.products.unwrap_or(offered);
        let Products::TensorCores(instruction) = wanted else { return Ok(wanted) };
        Ok(*self.products.get_or_init(|| {
            let cause = match probe::tensor_cores(runner, instruction) {
                Ok(true) => return wanted,
                Ok(false) => "a wrong product".to_owned(),
                Err(error) => error.to_string(),
            };
            log::warn!(
                "not using the tensor cores of {}, because of their probe: {cause}",
                info.name
            );
            Products::Portable
        }))
    }

    /// How many numbers the largest buffer of a chunk may hold. A job has a few of that size.
    pub fn chunk_numbers(&self) -> usize {
        let DeviceInfo { largest_buffer, memory, .. } = self.properties();
        ((largest_buffer / 2).min(memory / 16) / 8).min(CHUNK_NUMBERS as u64) as usize
    }

    pub fn require_sound(&self) -> Result<(), Error> {
        self.failure.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Marks the device as failed.
    pub fn mark_failed(&self, what: impl std::fmt::Display) -> Error {
        let message = format!("{} gave a wrong result: {what}", self.properties().name);
        self.failure.get_or_init(|| Error::new(ErrorKind::Device, message)).clone()
    }

    /// The error for a result that differs from the CPU's. In single precision the model may be to blame,
    /// so the device then stays in use for other models.
    pub fn disagreement(&self, what: String) -> Error {
        if !self.is_single() {
            return self.mark_failed(what);
        }
        let message = format!(
            "single precision is too coarse for this model, or {} is faulty: {what}",
            self.properties().name
        );
        Error::new(ErrorKind::Device, message)
    }

    /// Marks the device as failed, unless one of its results has agreed with the CPU's.
    pub fn require(&self, agrees: bool, what: &str) -> Result<(), Error> {
        if agrees { Ok(()) } else { Err(self.mark_failed(format!("{what} is not the CPU's"))) }
    }

    pub fn unwritten(&self) -> Error {
        self.mark_failed("some of its output was never written")
    }

    /// The family's program for this width, with further options.
    pub fn program(&self, model: &Model, options: &str) -> Result<Arc<Built>, Error> {
        let facts = &model.compiled().facts;
        let mut options = format!("-D COEFFICIENTS={}{options}", model.coefficients);
        if let Some(joint) = &model.joint {
            let extent = |own: &Range<usize>| format!("{},{}", own.start, own.end);
            let extents = Vec::from_iter(model.records.extents.iter().map(extent)).join(",");
            let flag = |is_uniform| if is_uniform && !self.is_single() { "1" } else { "0" };
            let uniform = Vec::from_iter(joint.uniform().map(flag)).join(",");
            let rivals = joint.rivals();
            options += &format!(" -D RIVALS={rivals} -D EXTENTS={extents} -D UNIFORM={uniform}");
        }
        if self.is_single() {
            // A subnormal has few digits. Flushing it to 0 leads to a result that the CPU recomputes.
            return self.build(
                ProgramSource::new(facts.single_program, options + " -cl-denorms-are-zero"),
                &[],
            );
        }
        self.build(ProgramSource::new(facts.program, options), facts.shards)
    }

    /// Builds a program, with options that choose between the driver's functions and our shards of the same
    /// names.
    pub fn build(&self, mut source: ProgramSource, shards: &[&str]) -> Result<Arc<Built>, Error> {
        for (index, name) in probe::FUNCTIONS.iter().enumerate() {
            let is_trusted = || self.probes().map(|probes| probes.is_accurate(index));
            // The probe needs a build of its own, so it runs only if the program uses the function.
            if shards.contains(name) && self.settings.driver_math.map_or_else(is_trusted, Ok)? {
                source.options += &format!(" -DUSE_OPENCL_{}", name.to_uppercase());
            }
        }
        self.runner()?.program(&source)
    }
}
