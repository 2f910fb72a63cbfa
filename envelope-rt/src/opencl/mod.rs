//! The OpenCL back end. `api` makes the calls, `runner` owns a context, and the rest knows models.

pub mod algebra;
#[cfg_attr(not(feature = "opencl"), path = "absent.rs")]
mod api;
pub mod array;
pub mod batch_job;
pub mod by_hand;
pub mod cache;
mod cells;
pub mod diagnosis;
pub mod discovery;
mod evaluator;
pub mod job;
mod probe;
pub mod resident;
mod runner;
mod shape;
mod staging;
mod verify;

pub(crate) use cells::DeviceTable;
pub use cells::KERNELS as SAMPLER_KERNELS;
pub use runner::Argument;
pub use shape::Products;

use crate::{Error, ErrorKind, Model, Precision};
use discovery::{DeviceInfo, Found};
use probe::Probes;
use runner::{Built, ProgramSource, Runner};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

/// Work goes in chunks, so that no buffer of points or results grows past this.
const CHUNK_NUMBERS: usize = (128 << 20) / size_of::<f64>();

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub cache: Option<PathBuf>,
    pub precision: Precision,
    /// Whether to use the driver's `expm1` and `log1p`, if the probe is not to decide.
    pub driver_math: Option<bool>,
    /// Likewise.
    pub products: Option<Products>,
}

/// A device as one engine uses it. Its context opens on first use.
pub struct Device {
    found: Found,
    settings: Settings,
    /// Pinned memory that no job is using.
    stages: Mutex<Vec<api::Pinned>>,
    spares: array::Spares,
    products: OnceLock<Products>,
    runner: OnceLock<Result<Runner, Error>>,
    probes: OnceLock<Result<Probes, Error>>,
    /// A device that has given one wrong result is not trusted with more.
    disgrace: OnceLock<Error>,
}

impl Device {
    pub fn new(found: Found, settings: Settings) -> Self {
        let (stages, spares, products, runner, probes, disgrace) = Default::default();
        Device { found, settings, stages, spares, products, runner, probes, disgrace }
    }

    pub fn info(&self) -> &'static DeviceInfo {
        &self.found.1
    }

    pub fn is_single(&self) -> bool {
        self.settings.precision == Precision::Single
    }

    pub fn open(&self) -> Result<(), Error> {
        self.runner().map(drop)
    }

    fn runner(&self) -> Result<&Runner, Error> {
        self.runner
            .get_or_init(|| {
                Runner::new(self.found, self.settings.precision, self.settings.cache.clone())
            })
            .as_ref()
            .map_err(Error::clone)
    }

    fn probes(&self) -> Result<Probes, Error> {
        self.probes.get_or_init(|| probe::run(self.runner()?)).clone()
    }

    fn products(&self) -> Result<Products, Error> {
        if self.is_single() {
            return Ok(Products::Portable);
        }
        let (runner, info) = (self.runner()?, self.info());
        let probe = || match info.has_tensor_cores.then(|| probe::tensor_cores(runner)) {
            Some(Ok(true)) => Products::TensorCores,
            Some(outcome) => {
                let cause = outcome
                    .map_or_else(|error| error.to_string(), |_| "a wrong product".to_owned());
                log::warn!(
                    "not using the tensor cores of {}, because of their probe: {cause}",
                    info.name
                );
                Products::Portable
            }
            None => Products::Portable,
        };
        Ok(*self.products.get_or_init(|| self.settings.products.unwrap_or_else(probe)))
    }

    /// How many numbers the largest buffer of a chunk may hold. A job has a few of that size.
    pub fn chunk_numbers(&self) -> usize {
        let DeviceInfo { largest_buffer, memory, .. } = self.info();
        ((largest_buffer / 2).min(memory / 16) / 8).min(CHUNK_NUMBERS as u64) as usize
    }

    /// What rules the device out for this model, without any call to its driver.
    pub fn admit(&self, model: &Model) -> Result<(), Error> {
        let (l2, facts) = (model.l2, &model.family.facts);
        if l2 > facts.max_l2 {
            let limit =
                format!("the family {} has max_l2 = {} on a device", facts.name, facts.max_l2);
            return Err(Error::new(
                ErrorKind::Device,
                format!("the model has {l2} coefficients, and {limit}"),
            ));
        }
        if self.is_single() && model.scalars.vanish_in_single {
            let message = "the model's data or parameters give factors below 1e-38, which single precision cannot hold";
            return Err(Error::new(ErrorKind::Device, message));
        }
        self.require_trust()
    }

    pub fn require_trust(&self) -> Result<(), Error> {
        self.disgrace.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    fn wrong_result(&self, what: impl std::fmt::Display) -> Error {
        let message = format!("{} gave a wrong result: {what}", self.info().name);
        self.disgrace.get_or_init(|| Error::new(ErrorKind::Device, message)).clone()
    }

    /// In single precision the model may be to blame, so the device stays in use for others.
    fn disagreement(&self, what: String) -> Error {
        if !self.is_single() {
            return self.wrong_result(what);
        }
        let message = format!(
            "single precision is too coarse for this model, or {} is faulty: {what}",
            self.info().name
        );
        Error::new(ErrorKind::Device, message)
    }

    fn unwritten(&self) -> Error {
        self.wrong_result("some of its output was never written")
    }

    /// The family's program for this width, with further options.
    fn program(&self, model: &Model, options: &str) -> Result<Arc<Built>, Error> {
        let facts = &model.family.facts;
        let options = format!("-D L2={}{options}", model.l2);
        if self.is_single() {
            // A subnormal has few digits. As 0, it leads to a result that the CPU does again.
            return self.build(facts.single_program, options + " -cl-denorms-are-zero", &[]);
        }
        self.build(facts.program, options, facts.shards)
    }

    /// Adds the options that choose between the driver's functions and these shards.
    fn build(
        &self,
        text: &'static str,
        mut options: String,
        shards: &[&str],
    ) -> Result<Arc<Built>, Error> {
        for (index, name) in probe::FUNCTIONS.iter().enumerate() {
            let is_trusted = || self.probes().map(|probes| probes.is_accurate(index));
            // The probe is a build of its own, which a program without the function can skip.
            if shards.contains(name) && self.settings.driver_math.map_or_else(is_trusted, Ok)? {
                options += &format!(" -DUSE_OPENCL_{}", name.to_uppercase());
            }
        }
        self.runner()?.program(&ProgramSource { text, options })
    }
}
