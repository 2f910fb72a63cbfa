//! Chooses an engine's devices.

use super::Engine;
use crate::opencl::discovery::{self, Wish};
use crate::opencl::{Device, Products, Settings, cache};
use crate::{Error, ErrorKind, Precision};
use std::path::PathBuf;
use std::sync::Arc;

/// Settings for an [`Engine`]. Left alone, they give [`Engine::auto`].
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
        // About ten milliseconds on two cores.
        let cpu_below = 1 << 22;
        EngineBuilder {
            choice: None,
            falls_back: true,
            cpu_below,
            settings: Settings { cache: cache::default_folder(), ..Settings::default() },
        }
    }
}

impl EngineBuilder {
    /// Names the device, in place of the variable `ENVELOPE_DEVICE`: its index in [`devices`](crate::devices),
    /// part of its name or its platform's, `gpu`, `cpu`, or `auto`. Devices separated by commas share each job.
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

    /// Whether a GPU's f64 tensor cores may be used. By default they are, on NVIDIA's Hopper generation.
    pub fn tensor_cores(self, may_be_used: bool) -> Self {
        self.products((!may_be_used).then_some(Products::Portable))
    }

    fn products(self, products: Option<Products>) -> Self {
        EngineBuilder { settings: Settings { products, ..self.settings }, ..self }
    }

    /// The engine.
    ///
    /// # Errors
    ///
    /// Only without [`fall_back`](Self::fall_back): [`ErrorKind::NoDevice`] if a device is missing or
    /// lacks the precision, and [`ErrorKind::Device`] if it fails to start.
    pub fn build(self) -> Result<Engine, Error> {
        let engine = self.lenient();
        match (self.falls_back, self.devices()) {
            (false, Err(absence)) => Err(absence),
            (false, _) => {
                engine.devices.iter().try_for_each(|device| device.open()).map(|()| engine)
            }
            (true, _) => Ok(engine),
        }
    }

    pub(super) fn lenient(&self) -> Engine {
        let base = Engine {
            falls_back: self.falls_back,
            cpu_below: self.cpu_below,
            precision: self.settings.precision,
            ..Engine::cpu()
        };
        let is_named = self.named().is_some();
        match self.devices() {
            Err(absence) => {
                if is_named && self.falls_back {
                    log::warn!("using the CPU, because {absence}");
                }
                Engine { reason: absence.to_string(), is_lacking: true, ..base }
            }
            Ok(devices) if is_named && self.choice.is_none() => {
                Engine { devices, reason: "ENVELOPE_DEVICE asks for it".to_owned(), ..base }
            }
            Ok(devices) if is_named || !self.falls_back => Engine { devices, ..base },
            Ok(devices) => {
                let kind =
                    if base.precision == Precision::Double { " with double precision" } else { "" };
                Engine { devices, reason: format!("it is a GPU{kind}"), ..base }
            }
        }
    }

    /// The choice, unless it leaves the matter open.
    pub(super) fn named(&self) -> Option<String> {
        let from_environment =
            || Some(std::env::var_os("ENVELOPE_DEVICE")?.to_string_lossy().into_owned());
        let choice = self.choice.clone().or_else(from_environment)?.trim().to_owned();
        (!choice.is_empty() && !choice.eq_ignore_ascii_case("auto")).then_some(choice)
    }

    fn devices(&self) -> Result<Vec<Arc<Device>>, Error> {
        let open = |wish| {
            Ok(Arc::new(Device::new(
                discovery::choose(wish, self.settings.precision)?,
                self.settings.clone(),
            )))
        };
        match self.named() {
            None => Ok(vec![open(if self.falls_back { Wish::Gpu } else { Wish::Any })?]),
            Some(choice) if !choice.eq_ignore_ascii_case("cpu") => {
                let names: Vec<_> = choice.split(',').map(str::trim).collect();
                if names.iter().any(|name| name.is_empty() || name.eq_ignore_ascii_case("cpu")) {
                    let message = format!(
                        "the list of devices {choice:?} has an empty entry or `cpu`, which must stand alone"
                    );
                    return Err(Error::new(ErrorKind::NoDevice, message));
                }
                let wish = |name: &str| name.eq_ignore_ascii_case("gpu").then_some(Wish::Gpu);
                names
                    .into_iter()
                    .map(|name| open(wish(name).unwrap_or(Wish::Named(name))))
                    .collect()
            }
            Some(_) if self.falls_back || self.choice.is_some() => Ok(Vec::new()),
            Some(_) => Err(Error::new(
                ErrorKind::NoDevice,
                "ENVELOPE_DEVICE is `cpu`, which rules out OpenCL",
            )),
        }
    }
}

/// Runs the tensor kernel on any device, slowly, with stand-ins for its instructions.
#[doc(hidden)]
pub fn emulating_tensor_cores(builder: EngineBuilder) -> EngineBuilder {
    builder.products(Some(Products::Emulated))
}
