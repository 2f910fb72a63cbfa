//! Where one job runs. That changes as devices fail, or prove slower than the CPU.

use super::Engine;
use crate::cpu::Cpu;
use crate::opencl::Device;
use crate::{Backend, Error, ErrorKind, Model, Precision, Report};
use std::sync::Arc;

/// For fewer points than this, the CPU is done before a device has the model and its results are checked.
const FEWEST_POINTS: f64 = 256.0;

pub struct Site {
    pub cpu: Cpu,
    /// The CPU runs the job if there are none.
    pub devices: Vec<Arc<Device>>,
    pub falls_back: bool,
    cpu_below: u64,
    precision: Precision,
    reason: String,
    has_failures: bool,
    /// The evaluations that devices have made.
    pub on_devices: u64,
}

impl Site {
    pub fn new(engine: &Engine, model: &Model) -> Result<Self, Error> {
        let mut site =
            Site { devices: engine.devices.clone(), ..Site::host(engine, &engine.reason) };
        if engine.is_lacking {
            log::info!("using the CPU, because {}", engine.reason);
        }
        for index in (0..site.devices.len()).rev() {
            if let Err(failure) = site.devices[index].admit(model) {
                site.drop_device(index, failure)?;
            }
        }
        Ok(site)
    }

    pub fn host(engine: &Engine, reason: &str) -> Self {
        let Engine { cpu, falls_back, cpu_below, precision, .. } = *engine;
        Site {
            cpu,
            devices: Vec::new(),
            falls_back,
            cpu_below,
            precision,
            reason: reason.to_owned(),
            has_failures: false,
            on_devices: 0,
        }
    }

    pub fn is_gpu(&self) -> bool {
        self.devices.iter().any(|device| device.info().is_gpu())
    }

    /// Leaves the rest to the other devices or the CPU, or returns the failure if it must end the call.
    pub fn drop_device(&mut self, index: usize, failure: Error) -> Result<(), Error> {
        if !self.falls_back || failure.kind() != ErrorKind::Device {
            return Err(failure);
        }
        self.devices.remove(index);
        let heir = if self.devices.is_empty() { "the CPU" } else { "the other devices" };
        log::warn!("moving the work to {heir}, because {failure}");
        let earlier =
            if self.has_failures { format!("{}; and ", self.reason) } else { String::new() };
        (self.reason, self.has_failures) = (format!("{earlier}{failure}"), true);
        Ok(())
    }

    pub fn prefer_cpu(&mut self, reason: String) {
        log::info!("using the CPU, because {reason}");
        self.devices.clear();
        self.reason = reason;
    }

    /// Goes by counts alone, so that the same job always goes to the same place.
    pub fn keep_if_small(&mut self, model: &Model, points: f64) {
        let is_small = points < FEWEST_POINTS
            || points * (model.active_rows() + 1) as f64 <= self.cpu_below as f64;
        if self.falls_back && self.cpu_below > 0 && is_small && !self.devices.is_empty() {
            self.prefer_cpu("the job is too small to gain from a device".to_owned());
        }
    }

    pub fn report(&self, model: &Model, points: u64) -> Report {
        let (backend, name) = match self.devices.as_slice() {
            [] => (Backend::Cpu, self.cpu.name()),
            devices => (Backend::OpenCl, names(devices)),
        };
        let mut report = Report::new(model, backend, name, self.reason.clone());
        (report.points, report.on_devices) = (points, self.on_devices);
        report.device_precision = self.precision;
        report
    }
}

pub fn names(devices: &[Arc<Device>]) -> String {
    devices.iter().map(|device| device.info().name()).collect::<Vec<_>>().join(" + ")
}
