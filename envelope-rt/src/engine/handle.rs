//! The engine itself: the back ends that it holds, and its settings.

use crate::backend::{Device, DeviceInfo, Hooks, Host, Monitor, Progress};
use crate::{Error, Model, Precision, Ranks};
use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

/// Evaluates models. It keeps its OpenCL contexts and built programs, so make one and reuse it. Threads
/// may share it, and clones share what it keeps while having hooks of their own.
#[derive(Clone)]
pub struct Engine {
    pub(crate) host: Arc<dyn Host>,
    /// The devices on which its jobs start. There is always at least one, which may be the host.
    pub(super) devices: Vec<Arc<dyn Device>>,
    /// Why it has those devices.
    pub(super) reason: String,
    /// Whether it wanted another device than the host, and found none.
    pub(super) is_lacking: bool,
    pub(super) falls_back: bool,
    pub(super) cpu_below: u64,
    pub(crate) precision: Precision,
    pub(crate) hooks: Hooks,
    /// The ranks whose back ends it wraps. They are several only within a call on a model with split rows.
    pub(super) ranks: Ranks,
    pub(super) splitter: Option<Splitter>,
}

/// Replaces each whole model by a split one, so that tests of the other back ends can run on ranks.
pub type Splitter = fn(&Model) -> Result<Model, Error>;

impl Engine {
    /// The OpenCL devices that it uses, if any.
    pub fn devices(&self) -> Vec<DeviceInfo> {
        self.devices.iter().filter_map(|device| device.info().cloned()).collect()
    }

    /// Calls the hook after each slice of work, about ten times a second, from any thread but never from
    /// two at once for one call. If it breaks, the call ends with
    /// [`Cancelled`](crate::ErrorKind::Cancelled). A hook may use the engine, and its panic passes to the
    /// caller.
    #[must_use]
    pub fn on_progress(
        mut self,
        hook: impl Fn(&Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.progress = Some(Arc::new(hook));
        self
    }

    /// Asks the hook before going on with a job that the pilot expects to be long. If it says no, the
    /// call ends with [`Cancelled`](crate::ErrorKind::Cancelled). Without a hook, every job goes on. See
    /// [`ask_on_terminal`](crate::ask_on_terminal).
    #[must_use]
    pub fn confirm_with(
        mut self,
        hook: impl Fn(&Progress) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.hooks.confirm = Some(Arc::new(hook));
        self
    }

    /// Sets the expected time above which the confirmation hook is asked. The default is five minutes.
    #[must_use]
    pub fn confirm_above(mut self, time: Duration) -> Self {
        self.hooks.confirm_above = time;
        self
    }

    /// Sets the number of points above which a pilot times the job: 50,000 by default. Past 100,000
    /// rows it falls in proportion, but not below 4,096.
    #[must_use]
    pub fn pilot_above(mut self, points: u64) -> Self {
        self.hooks.pilot_above = points;
        self
    }

    /// An engine that runs everything on this host.
    pub(crate) fn of_host(host: Arc<dyn Host>) -> Self {
        Engine {
            devices: vec![host.clone()],
            host,
            reason: "it was asked for".to_owned(),
            is_lacking: false,
            falls_back: false,
            cpu_below: 0,
            precision: Precision::Double,
            hooks: Hooks::default(),
            ranks: Ranks::default(),
            splitter: None,
        }
    }

    /// The same engine, but with all its jobs on the host.
    pub(crate) fn on_host(&self, reason: impl Into<String>) -> Engine {
        let devices = vec![self.host.clone() as _];
        Engine { devices, reason: reason.into(), is_lacking: false, ..self.clone() }
    }

    /// A monitor for one call.
    pub(crate) fn monitor(&self) -> Monitor {
        Monitor::new(self.hooks.clone(), self.ranks.clone())
    }

    /// What it uses, and why.
    pub(crate) fn choice(&self) -> String {
        let name =
            if self.devices[0].is_host() { "the CPU".to_owned() } else { names(&self.devices) };
        format!("{name}, because {}", self.reason)
    }
}

pub fn names(devices: &[Arc<dyn Device>]) -> String {
    devices.iter().map(|device| device.name()).collect::<Vec<_>>().join(" + ")
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("device", &names(&self.devices)).finish_non_exhaustive()
    }
}
