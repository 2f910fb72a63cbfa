//! Where one job runs. That changes as devices fail, or prove slower than the host.

use super::handle::{Engine, names};
use super::report::Report;
use crate::backend::{Backend, Device, DeviceInfo, Host};
use crate::{Error, ErrorKind, Model, Precision};
use std::sync::Arc;

/// For fewer points than this, the host is done before a device has the model and its results are checked.
const FEWEST_POINTS: f64 = 256.0;

/// The errors of one attempt. Each comes with the index of its device in the placement.
pub struct Failures(Vec<(usize, Error)>);

impl Failures {
    /// Takes one outcome for each device, in their order.
    pub fn gather<T>(outcomes: impl IntoIterator<Item = Result<T, Error>>) -> Result<Vec<T>, Self> {
        let mut values = Vec::new();
        let mut failures = Vec::new();
        for (index, outcome) in outcomes.into_iter().enumerate() {
            match outcome {
                Ok(value) => values.push(value),
                Err(failure) => failures.push((index, failure)),
            }
        }
        if failures.is_empty() { Ok(values) } else { Err(Failures(failures)) }
    }
}

/// Blames the first device, if the error is a device's at all.
impl From<Error> for Failures {
    fn from(error: Error) -> Self {
        Failures(vec![(0, error)])
    }
}

pub struct Placement {
    host: Arc<dyn Host>,
    /// The devices that share the job. There is always at least one, and the host never shares a job.
    devices: Vec<Arc<dyn Device>>,
    reason: String,
    falls_back: bool,
    cpu_below: u64,
    precision: Precision,
    has_moved: bool,
    /// The evaluations that devices other than the host have made.
    device_points: u64,
    /// The back end that the job started on.
    first_backend: Backend,
}

impl Placement {
    /// A job starts on all of the engine's devices.
    pub fn new(engine: &Engine) -> Self {
        if engine.is_lacking {
            log::info!("using the CPU, because {}", engine.reason);
        }
        Placement::on(engine, engine.devices.clone(), engine.reason.clone())
    }

    pub fn on(engine: &Engine, devices: Vec<Arc<dyn Device>>, reason: String) -> Self {
        Placement {
            host: engine.host.clone(),
            first_backend: devices[0].backend(),
            devices,
            reason,
            falls_back: engine.falls_back,
            cpu_below: engine.cpu_below,
            precision: engine.precision,
            has_moved: false,
            device_points: 0,
        }
    }

    /// Makes the attempt until it succeeds. After each failure of a device, the job goes on without it: on
    /// the other devices, or else on the host. Any other error ends the job, and so does every error of an
    /// engine that may not fall back.
    ///
    /// An attempt that fails must leave nothing behind that the next one would count.
    pub fn retry<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Placement) -> Result<T, Failures>,
    ) -> Result<T, Error> {
        loop {
            // Another job may have caught one of the devices giving a wrong result.
            let soundness =
                Failures::gather(self.devices.iter().map(|device| device.require_sound()));
            let failures = match soundness.and_then(|_| attempt(self)) {
                Ok(value) => return Ok(value),
                Err(Failures(failures)) => failures,
            };
            // Devices are removed from the last to the first, so that the remaining indices stay valid.
            for (index, failure) in failures.into_iter().rev() {
                if !self.may_move() || failure.kind() != ErrorKind::Device {
                    return Err(failure);
                }
                self.leave(index, &failure);
            }
        }
    }

    fn leave(&mut self, index: usize, failure: &Error) {
        self.devices.remove(index);
        let successor = if self.devices.is_empty() { "the CPU" } else { "the other devices" };
        log::warn!("moving the work to {successor}, because {failure}");
        if self.devices.is_empty() {
            self.devices.push(self.host.clone());
        }
        let earlier = if self.has_moved { format!("{}; and ", self.reason) } else { String::new() };
        self.reason = format!("{earlier}{failure}");
        self.has_moved = true;
    }

    /// Removes from the job any device that refuses the model.
    pub fn admit(&mut self, model: &Model) -> Result<(), Error> {
        let ask = |device: &Arc<dyn Device>| device.admit(model);
        self.retry(|placement| Failures::gather(placement.devices.iter().map(ask))).map(drop)
    }

    /// Gives the host the Hessians that no kernel can compute, even if the engine may not fall back.
    pub fn keep_unsuitable_hessians(&mut self, model: &Model) {
        if self.is_on_host() {
            return;
        }
        if model.coefficients > model.family.facts.max_l2 {
            self.move_to_host("the model has more coefficients than its family's max_l2");
        } else if model.ranks().any(model.has_huge_design()) {
            self.move_to_host("the squares of the design's entries would overflow on a device");
        }
    }

    /// Moves a small job to the host. The choice depends on counts alone, so the same job always goes to
    /// the same place.
    pub fn keep_if_small(&mut self, model: &Model, points: f64) {
        let is_small = points < FEWEST_POINTS
            || points * (model.all_records() + 1) as f64 <= self.cpu_below as f64;
        if self.may_move() && self.cpu_below > 0 && is_small {
            self.move_to_host("the job is too small to gain from a device");
        }
    }

    /// Leaves the job to the first device alone.
    pub fn keep_first(&mut self) {
        self.devices.truncate(1);
    }

    pub fn move_to_host(&mut self, reason: &str) {
        log::info!("using the CPU, because {reason}");
        self.devices = vec![self.host.clone()];
        self.reason = reason.to_owned();
    }

    /// The same job on the host, for the pilot to time.
    pub fn trial_on_host(&self) -> Placement {
        Placement {
            host: self.host.clone(),
            devices: vec![self.host.clone()],
            reason: format!("the pilot is timing it against {}", self.name()),
            ..*self
        }
    }

    pub fn devices(&self) -> &[Arc<dyn Device>] {
        &self.devices
    }

    /// Whether it still has exactly these devices.
    pub fn has_devices(&self, devices: &[Arc<dyn Device>]) -> bool {
        devices.len() == self.devices.len()
            && devices.iter().zip(&self.devices).all(|(given, own)| Arc::ptr_eq(given, own))
    }

    pub fn host(&self) -> &Arc<dyn Host> {
        &self.host
    }

    pub fn is_on_host(&self) -> bool {
        self.devices[0].is_host()
    }

    /// Whether the job has somewhere else to go, and the engine allows that.
    pub fn may_move(&self) -> bool {
        self.falls_back && !self.is_on_host()
    }

    /// Whether the job may move, and the host might do it faster. No CPU outruns f64 tensor cores.
    pub fn may_be_slow(&self) -> bool {
        let is_fast =
            |device: &Arc<dyn Device>| device.info().is_some_and(DeviceInfo::has_tensor_cores);
        self.may_move() && !self.devices.iter().any(is_fast)
    }

    /// Whether a device has failed during this job.
    pub fn has_moved(&self) -> bool {
        self.has_moved
    }

    pub fn has_gpu(&self) -> bool {
        self.devices.iter().any(|device| device.info().is_some_and(|info| info.is_gpu()))
    }

    pub fn name(&self) -> String {
        names(&self.devices)
    }

    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Notes evaluations that its present devices have made.
    pub fn count(&mut self, evaluations: usize) {
        if !self.is_on_host() {
            self.device_points += evaluations as u64;
        }
    }

    pub fn report(&self, model: &Model, points: u64) -> Report {
        let backend = self.devices[0].backend();
        let mut report = Report::new(model, backend, self.name(), self.reason.clone());
        report.points = points;
        report.on_devices = self.device_points;
        report.device_backend = self.first_backend;
        report.device_precision = self.precision;
        report
    }
}
