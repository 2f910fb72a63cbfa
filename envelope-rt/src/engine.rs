//! Chooses where work runs.

use crate::cpu::Cpu;
use crate::evaluation::{Output, triangle, zeros};
use crate::opencl::{Device, Preference};
use crate::{Backend, Error, ErrorKind, Evaluation, Hessians, Model, Points, Report};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// Evaluates models. It keeps its OpenCL context and built programs, so make one and reuse it;
/// clones share them.
#[derive(Clone)]
pub struct Engine {
    cpu: Cpu,
    device: Option<Arc<Device>>,
    falls_back: bool,
    reason: String,
}

impl Engine {
    /// A GPU with double precision if there is one, and the CPU otherwise.
    ///
    /// What the GPU cannot run goes to the CPU, and the [`Report`] says why. OpenCL drivers for the
    /// CPU, such as PoCL, are never chosen: the generated Rust is faster.
    pub fn auto() -> Self {
        let (device, reason) = match Device::open(Preference::GpuOnly) {
            Ok(device) => (Some(Arc::new(device)), "it is a GPU with double precision".to_owned()),
            Err(absence) => (None, absence.to_string()),
        };
        Engine { device, falls_back: true, reason, ..Engine::cpu() }
    }

    /// The CPU, with the widest vectors it has, on rayon's current thread pool. No OpenCL library is
    /// loaded.
    pub fn cpu() -> Self {
        Engine {
            cpu: Cpu::best(),
            device: None,
            falls_back: false,
            reason: "it was asked for".to_owned(),
        }
    }

    /// An OpenCL device with double precision, from any platform, a GPU for preference. It never
    /// falls back: what the device cannot run is an error.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::NoDevice`] if there is no such device.
    pub fn opencl() -> Result<Self, Error> {
        Ok(Engine { device: Some(Arc::new(Device::open(Preference::GpuFirst)?)), ..Engine::cpu() })
    }

    /// `f` and its gradient at each of the [`Points`].
    ///
    /// # Errors
    ///
    /// If the points are of the wrong width or not finite, the result would not fit in memory or
    /// its gradients in 32 GiB, `f` is `-inf` or has an undefined gradient at one of them, or the device of
    /// [`Engine::opencl`] fails.
    pub fn evaluate<'a>(
        &self,
        model: &Model,
        points: impl Into<Points<'a>>,
    ) -> Result<Evaluation, Error> {
        self.evaluate_points(model, points.into())
    }

    /// The Hessian of `f` at each of the [`Points`]. Every engine computes these on the CPU.
    ///
    /// # Errors
    ///
    /// As for [`evaluate`](Self::evaluate).
    pub fn hessians<'a>(
        &self,
        model: &Model,
        points: impl Into<Points<'a>>,
    ) -> Result<Hessians, Error> {
        self.hessians_at_points(model, points.into())
    }

    pub(crate) fn host(&self) -> Cpu {
        self.cpu
    }

    pub(crate) fn host_site(&self, reason: &str) -> Site {
        Site { cpu: self.cpu, device: None, falls_back: false, reason: reason.to_owned() }
    }

    /// Where this model's work starts.
    pub(crate) fn site(&self, model: &Model) -> Result<Site, Error> {
        let Engine { cpu, device, falls_back, reason } = self.clone();
        let mut site = Site { cpu, device, falls_back, reason };
        if let (Some(_), Err(failure)) = (&site.device, Device::check_width(model)) {
            site.fall_back(failure)?;
        }
        Ok(site)
    }

    fn evaluate_points(&self, model: &Model, Points(source): Points) -> Result<Evaluation, Error> {
        let mut output = Output::new(source.checked_count(model.l2)?, model.l2)?;
        let mut reason = self.reason.clone();
        if let Some(device) = &self.device {
            match device.evaluate(model, source, &mut output) {
                Ok(()) => {
                    return output.finish(Report::new(
                        model,
                        Backend::OpenCl,
                        device.name(),
                        reason,
                    ));
                }
                Err(failure) if self.falls_back => reason = failure.to_string(),
                Err(failure) => return Err(failure),
            }
        }
        self.cpu.evaluate(model, source, &mut output);
        output.finish(Report::new(model, Backend::Cpu, self.cpu.name(), reason))
    }

    fn hessians_at_points(&self, model: &Model, points: Points) -> Result<Hessians, Error> {
        let mut triangles = zeros(points.0.checked_count(model.l2)?, triangle(model.l2))?;
        let on_cpu =
            Engine { cpu: self.cpu, reason: "Hessians run on the CPU".to_owned(), ..Engine::cpu() };
        let first_order = on_cpu.evaluate_points(model, points)?;
        self.cpu.hessians(model, points.0, &mut triangles);
        Hessians::new(first_order, triangles)
    }
}

/// Where one job runs, which may change if its device fails.
pub(crate) struct Site {
    cpu: Cpu,
    pub device: Option<Arc<Device>>,
    falls_back: bool,
    reason: String,
}

impl Site {
    pub fn is_gpu(&self) -> bool {
        self.device.as_ref().is_some_and(|device| device.is_gpu())
    }

    /// Moves to the CPU, or returns the failure if that is forbidden.
    pub fn fall_back(&mut self, failure: Error) -> Result<(), Error> {
        if !self.falls_back {
            return Err(failure);
        }
        (self.device, self.reason) = (None, failure.to_string());
        Ok(())
    }

    pub fn report(&self, model: &Model) -> Report {
        let (backend, name) = match &self.device {
            Some(device) => (Backend::OpenCl, device.name()),
            None => (Backend::Cpu, self.cpu.name()),
        };
        Report::new(model, backend, name, self.reason.clone())
    }
}

impl Default for Engine {
    /// [`Engine::auto`].
    fn default() -> Self {
        Engine::auto()
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let device = self.device.as_ref().map_or_else(|| self.cpu.name(), |device| device.name());
        f.debug_struct("Engine").field("device", &device).finish_non_exhaustive()
    }
}

/// One engine for each instruction set that this CPU has.
#[doc(hidden)]
pub fn cpu_engines() -> Vec<Engine> {
    Cpu::all().map(|cpu| Engine { cpu, ..Engine::cpu() }).collect()
}

/// Times launches over all the points, with inputs and outputs left on the device.
#[doc(hidden)]
pub fn time_resident(
    engine: &Engine,
    model: &Model,
    Points(source): Points,
    runs: usize,
) -> Result<(Evaluation, Vec<Duration>), Error> {
    let device =
        engine.device.as_ref().ok_or_else(|| Error::new(ErrorKind::NoDevice, &engine.reason))?;
    let mut output = Output::new(source.checked_count(model.l2)?, model.l2)?;
    let times = device.time_resident(model, source, &mut output, runs)?;
    let report = Report::new(model, Backend::OpenCl, device.name(), engine.reason.clone());
    Ok((output.finish(report)?, times))
}
