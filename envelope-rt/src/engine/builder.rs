//! Makes engines. This is the only file of the engine that names the back ends.

use super::handle::{Engine, Splitter};
use crate::backend::{Device, Host, Instruction, Products, Selector, Settings, cpu, opencl, ranks};
use crate::ranks::digest;
use crate::{Error, ErrorKind, Model, Precision};
use std::path::PathBuf;
use std::sync::Arc;

/// The default for `cpu_below`, which is about ten milliseconds of work on two cores.
const SMALL_JOB: u64 = 1 << 22;

impl Engine {
    /// The device that `ENVELOPE_DEVICE` names, or else a GPU with double precision, or else the CPU.
    ///
    /// Work that the device cannot do, or does more slowly, goes to the CPU, and the
    /// [`Report`](crate::Report) says why.
    /// OpenCL drivers for the CPU, such as PoCL, are not chosen unless named: the generated Rust is faster.
    pub fn auto() -> Self {
        Engine::builder().lenient()
    }

    /// The CPU, with the widest vectors it has, on rayon's current thread pool. No OpenCL library is
    /// loaded.
    pub fn cpu() -> Self {
        Engine::of_host(cpu::best())
    }

    /// The device that `ENVELOPE_DEVICE` names, or else any OpenCL device with double precision, a GPU
    /// for preference. It never falls back: what the device cannot run is an error.
    ///
    /// # Errors
    ///
    /// Returns [`NoDevice`](crate::ErrorKind::NoDevice) if there is no such device, and
    /// [`Device`](crate::ErrorKind::Device) if it fails to start.
    pub fn opencl() -> Result<Self, Error> {
        Engine::builder().fall_back(false).build()
    }

    /// Starts building an engine with other devices or settings.
    pub fn builder() -> EngineBuilder {
        EngineBuilder::default()
    }

    /// Makes a call on a model. If its rows are split, all ranks make it together, each with an engine whose host and
    /// first device are wrapped in the ranks' back end.
    pub(crate) fn call_on<T>(
        &self,
        model: &Model,
        call: impl FnOnce(&Engine, &Model) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let split = self.splitter.map(|split| split(model)).transpose()?;
        let model = split.as_ref().unwrap_or(model);
        if !model.is_split() || !self.ranks.is_alone() {
            return call(self, model);
        }
        let all = model.ranks();
        all.together(|| {
            model.require_same_on_all_ranks()?;
            let settings = (self.falls_back, self.cpu_below, self.precision == Precision::Double);
            all.require_same(
                "engines: `fall_back`, `cpu_below` and `precision` must be the same",
                digest(settings),
            )?;
            let (host, device) = ranks::wrap(all, &self.host, &self.devices[0]);
            call(
                &Engine {
                    host,
                    devices: vec![device],
                    ranks: all.clone(),
                    splitter: None,
                    ..self.clone()
                },
                model,
            )
        })
    }

    /// Whether `ENVELOPE_DEVICE` names a device that it could not find.
    pub(crate) fn is_misdirected(&self) -> bool {
        self.is_lacking && Engine::builder().named().is_some()
    }
}

impl Default for Engine {
    /// [`Engine::auto`].
    fn default() -> Self {
        Engine::auto()
    }
}

/// Settings for an [`Engine`]. The defaults give [`Engine::auto`].
///
/// ```
/// let engine = envelope_rt::Engine::builder().device("cpu").build()?;
/// assert!(engine.devices().is_empty());
/// # Ok::<(), envelope_rt::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct EngineBuilder {
    choice: Option<String>,
    falls_back: bool,
    cpu_below: u64,
    settings: Settings,
}

impl Default for EngineBuilder {
    fn default() -> Self {
        EngineBuilder {
            choice: None,
            falls_back: true,
            cpu_below: SMALL_JOB,
            settings: Settings { cache: opencl::default_cache(), ..Settings::default() },
        }
    }
}

impl EngineBuilder {
    /// Names the device, in place of the variable `ENVELOPE_DEVICE`: its index in
    /// [`devices`](crate::devices), part of its name or its platform's, `gpu`, `cpu`, or `auto`. Devices
    /// separated by commas share each job.
    pub fn device(self, choice: impl ToString) -> Self {
        EngineBuilder { choice: Some(choice.to_string()), ..self }
    }

    /// Whether the CPU takes what a device cannot do, or does more slowly. It does by default. If not,
    /// all work goes to the devices, and their failures are errors.
    pub fn fall_back(self, falls_back: bool) -> Self {
        EngineBuilder { falls_back, ..self }
    }

    /// Jobs of at most this many points times rows stay on the CPU, as do those of under 256 points.
    /// The default is 2^22, and 0 turns both rules off.
    pub fn cpu_below(self, point_rows: u64) -> Self {
        EngineBuilder { cpu_below: point_rows, ..self }
    }

    /// Where built programs are kept between processes, in place of `ENVELOPE_CACHE` or the user's
    /// cache folder. `None` keeps none.
    pub fn cache(self, folder: Option<PathBuf>) -> Self {
        EngineBuilder { settings: Settings { cache: folder, ..self.settings }, ..self }
    }

    /// Whether kernels use the driver's `expm1` and `log1p` rather than Envelope's. By default, each is
    /// used if a probe finds it accurate.
    pub fn driver_math(self, is_used: bool) -> Self {
        EngineBuilder { settings: Settings { driver_math: Some(is_used), ..self.settings }, ..self }
    }

    /// The format in which devices evaluate models. Only this call chooses [`Precision::Single`], which
    /// admits devices without `f64`, and which the [`Sampler`](crate::Sampler) refuses.
    pub fn precision(self, precision: Precision) -> Self {
        EngineBuilder { settings: Settings { precision, ..self.settings }, ..self }
    }

    /// Whether a GPU's f64 tensor cores may be used. By default they are, on NVIDIA's compute
    /// capabilities 8.0, 9.0 and 10.0.
    pub fn tensor_cores(self, may_be_used: bool) -> Self {
        self.products((!may_be_used).then_some(Products::Portable))
    }

    fn products(self, products: Option<Products>) -> Self {
        EngineBuilder { settings: Settings { products, ..self.settings }, ..self }
    }

    /// Builds the engine.
    ///
    /// # Errors
    ///
    /// This can fail only if [`fall_back`](Self::fall_back) is off. It then returns [`ErrorKind::NoDevice`]
    /// if a device is missing or lacks the precision, and [`ErrorKind::Device`] if one fails to start.
    pub fn build(self) -> Result<Engine, Error> {
        if self.falls_back {
            return Ok(self.lenient());
        }
        let host = cpu::best();
        let devices = self.devices(&host)?;
        devices.iter().try_for_each(|device| device.open())?;
        Ok(self.with_devices(host, devices))
    }

    /// The engine, which uses the host if the devices are missing.
    fn lenient(&self) -> Engine {
        let host = cpu::best();
        match self.devices(&host) {
            Ok(devices) => self.with_devices(host, devices),
            Err(absence) => {
                if self.named().is_some() {
                    log::warn!("using the CPU, because {absence}");
                }
                let on_host = self.with_devices(host.clone(), vec![host]);
                Engine { reason: absence.to_string(), is_lacking: true, ..on_host }
            }
        }
    }

    fn with_devices(&self, host: Arc<dyn Host>, devices: Vec<Arc<dyn Device>>) -> Engine {
        let precision = self.settings.precision;
        let reason = match (self.named().is_some(), precision) {
            (true, _) if self.choice.is_none() => "ENVELOPE_DEVICE asks for it",
            (false, Precision::Double) if self.falls_back => "it is a GPU with double precision",
            (false, Precision::Single) if self.falls_back => "it is a GPU",
            _ => "it was asked for",
        };
        Engine {
            devices,
            reason: reason.to_owned(),
            falls_back: self.falls_back,
            cpu_below: self.cpu_below,
            precision,
            ..Engine::of_host(host)
        }
    }

    /// The devices that the user has named, if any.
    fn named(&self) -> Option<String> {
        let from_environment =
            || Some(std::env::var_os("ENVELOPE_DEVICE")?.to_string_lossy().into_owned());
        let choice = self.choice.clone().or_else(from_environment)?.trim().to_owned();
        (!choice.is_empty() && !choice.eq_ignore_ascii_case("auto")).then_some(choice)
    }

    fn devices(&self, host: &Arc<dyn Host>) -> Result<Vec<Arc<dyn Device>>, Error> {
        match self.named() {
            None => {
                let selector = if self.falls_back { Selector::Gpu } else { Selector::Any };
                Ok(vec![opencl::choose(selector, &self.settings, host)?])
            }
            Some(choice) if !choice.eq_ignore_ascii_case("cpu") => {
                let names: Vec<_> = choice.split(',').map(str::trim).collect();
                if names.iter().any(|name| name.is_empty() || name.eq_ignore_ascii_case("cpu")) {
                    let message = format!(
                        "the list of devices {choice:?} has an empty entry or `cpu`, which must stand alone"
                    );
                    return Err(Error::new(ErrorKind::NoDevice, message));
                }
                names.into_iter().map(|name| self.device_named(name, host)).collect()
            }
            Some(_) if self.falls_back || self.choice.is_some() => Ok(vec![host.clone()]),
            Some(_) => Err(Error::new(
                ErrorKind::NoDevice,
                "ENVELOPE_DEVICE is `cpu`, which rules out OpenCL",
            )),
        }
    }

    /// The device that one entry of the user's list stands for.
    fn device_named(&self, name: &str, host: &Arc<dyn Host>) -> Result<Arc<dyn Device>, Error> {
        match name.to_lowercase().as_str() {
            "gpu" => opencl::choose(Selector::Gpu, &self.settings, host),
            _ => opencl::choose(Selector::Named(name), &self.settings, host),
        }
    }
}

/// Runs the tensor kernel on any device, slowly, with stand-ins for its instructions.
#[doc(hidden)]
pub fn emulating_tensor_cores(builder: EngineBuilder) -> EngineBuilder {
    builder.products(Some(Products::Emulated))
}

/// Runs the tensor kernel with the A100's instruction, which later cards have too.
#[doc(hidden)]
pub fn with_older_instruction(builder: EngineBuilder) -> EngineBuilder {
    builder.products(Some(Products::TensorCores(Instruction::M8n8k4)))
}

#[doc(hidden)]
pub fn splitting(engine: Engine, splitter: Splitter) -> Engine {
    Engine { splitter: Some(splitter), ..engine }
}

/// One engine for each instruction set that this CPU has.
#[doc(hidden)]
pub fn cpu_engines() -> Vec<Engine> {
    cpu::all().map(Engine::of_host).collect()
}
