//! Chooses where work runs, and watches over it.

mod builder;
mod pace;
mod parameters;
mod schedule;
mod site;
pub mod timing;
mod watch;

pub use builder::{EngineBuilder, emulating_tensor_cores};
pub(crate) use pace::Pace;
pub(crate) use schedule::{Sink, race};
pub(crate) use site::Site;
pub(crate) use watch::Watch;
pub use watch::{Progress, ask_on_terminal};

use crate::cpu::Cpu;
use crate::evaluation::{Chunks, Order, Output};
use crate::opencl::Device;

use crate::points::Source;
use crate::{DeviceInfo, Error, Evaluation, Hessians, Model, Points, Precision, Report};
use schedule::Schedule;
use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;
use watch::Hooks;

/// Evaluates models. It keeps its OpenCL contexts and built programs, so make one and reuse it. Threads
/// may share it, and clones share what it keeps while having hooks of their own.
#[derive(Clone)]
pub struct Engine {
    pub(crate) cpu: Cpu,
    devices: Vec<Arc<Device>>,
    pub(crate) falls_back: bool,
    pub(crate) precision: Precision,
    cpu_below: u64,
    pub(crate) reason: String,
    /// Whether it wanted a device, and found none.
    is_lacking: bool,
    pub(crate) hooks: Hooks,
}

impl Engine {
    /// The device that `ENVELOPE_DEVICE` names, or else a GPU with double precision, or else the CPU.
    ///
    /// What the device cannot do, or does more slowly, goes to the CPU, and the [`Report`] says why.
    /// OpenCL drivers for the CPU, such as PoCL, are not chosen unless named: the generated Rust is faster.
    pub fn auto() -> Self {
        Engine::builder().lenient()
    }

    /// The CPU, with the widest vectors it has, on rayon's current thread pool. No OpenCL library is
    /// loaded.
    pub fn cpu() -> Self {
        Engine {
            cpu: Cpu::best(),
            devices: Vec::new(),
            falls_back: false,
            precision: Precision::Double,
            cpu_below: 0,
            reason: "it was asked for".to_owned(),
            is_lacking: false,
            hooks: Hooks::default(),
        }
    }

    /// The device that `ENVELOPE_DEVICE` names, or else any OpenCL device with double precision, a GPU
    /// for preference. It never falls back: what the device cannot run is an error.
    ///
    /// # Errors
    ///
    /// [`NoDevice`](crate::ErrorKind::NoDevice) if there is no such device, and [`Device`](crate::ErrorKind::Device) if it fails to start.
    pub fn opencl() -> Result<Self, Error> {
        Engine::builder().fall_back(false).build()
    }

    /// For an engine on other devices, or with other settings.
    pub fn builder() -> EngineBuilder {
        EngineBuilder::default()
    }

    /// The OpenCL devices that it uses, if any.
    pub fn devices(&self) -> Vec<DeviceInfo> {
        self.devices.iter().map(|device| device.info().clone()).collect()
    }

    /// Calls the hook after each slice of work, about ten times a second, from any thread but never from
    /// two at once for one call. If it breaks, the call ends with [`Cancelled`](crate::ErrorKind::Cancelled). A hook may use
    /// the engine, and its panic passes to the caller.
    #[must_use]
    pub fn on_progress(
        mut self,
        hook: impl Fn(&Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.progress = Some(Arc::new(hook));
        self
    }

    /// Asks the hook before going on with a job that the pilot expects to be long. If it says no, the
    /// call ends with [`Cancelled`](crate::ErrorKind::Cancelled). Without a hook, every job goes on. See [`ask_on_terminal`].
    #[must_use]
    pub fn confirm_with(
        mut self,
        hook: impl Fn(&Progress) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.hooks.confirm = Some(Arc::new(hook));
        self
    }

    /// Sets what counts as long: five minutes by default.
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

    /// `f` and its gradient at each of the [`Points`].
    ///
    /// # Errors
    ///
    /// If the points are of the wrong width or not finite, the result would not fit in memory or
    /// its gradients in 32 GiB, `f` is `-inf` or has an undefined gradient at one of them, the device of
    /// [`Engine::opencl`] fails, or a hook stops the call.
    pub fn evaluate<'a>(
        &self,
        model: &Model,
        points: impl Into<Points<'a>>,
    ) -> Result<Evaluation, Error> {
        self.evaluate_points(model, points.into())
    }

    /// `f` at one point, for optimisers and Gibbs samplers. It stores the gradient, which is 0 if `f` is
    /// infinite. Every engine does this on the calling thread, without allocating or calling a hook.
    ///
    /// ```
    /// # use envelope_rt::nalgebra::{DMatrix, DVector};
    /// # use envelope_rt::{Data, Engine, Model, Prior, families};
    /// # let data = Data::new(DMatrix::identity(2, 2), DVector::from_vec(vec![1.0, 3.0]));
    /// # let prior = Prior::normal(DVector::zeros(2), DMatrix::identity(2, 2))?;
    /// # let model = Model::new(families::PoissonLog, data, prior)?;
    /// let (engine, mut b, mut gradient) = (Engine::cpu(), [0.0; 2], [0.0; 2]);
    /// for _ in 0..100 {
    ///     engine.evaluate_one(&model, &b, &mut gradient)?;
    ///     b = [0, 1].map(|k| b[k] - 0.2 * gradient[k]);
    /// }
    /// assert!((b[1].exp() + b[1] - 3.0).abs() < 1e-12);
    /// # Ok::<(), envelope_rt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If either slice has the wrong length, the point is not finite, or `f` is `-inf` or has an undefined
    /// gradient there. The gradient's entries then mean nothing.
    pub fn evaluate_one(
        &self,
        model: &Model,
        point: &[f64],
        gradient: &mut [f64],
    ) -> Result<f64, Error> {
        self.cpu.checked_at_point(model, point, gradient)
    }

    /// As [`evaluate`](Self::evaluate), but hands over the results in order, a chunk at a time, so that
    /// they need not fit in memory. `each` gets a chunk and the index of its first point.
    ///
    /// ```
    /// # use envelope_rt::nalgebra::{DMatrix, DVector};
    /// # use envelope_rt::{Data, Engine, Grid, Model, Prior, families};
    /// # use std::ops::ControlFlow;
    /// # let data = Data::new(DMatrix::identity(2, 2), DVector::from_vec(vec![1.0, 1.0]));
    /// # let prior = Prior::normal(DVector::zeros(2), DMatrix::identity(2, 2))?;
    /// # let model = Model::new(families::PoissonLog, data, prior)?;
    /// let grid = Grid::product(vec![(-500..=500).map(|i| f64::from(i) / 100.0).collect(); 2])?;
    /// let mut best = (f64::INFINITY, 0);
    /// Engine::auto().evaluate_in_chunks(&model, &grid, |first, chunk| {
    ///     let (index, value) = chunk.values().argmin();
    ///     if value < best.0 {
    ///         best = (value, first + index as u64);
    ///     }
    ///     ControlFlow::Continue(())
    /// })?;
    /// assert_eq!(grid.point(best.1).unwrap().as_slice(), [0.0, 0.0]);
    /// # Ok::<(), envelope_rt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`evaluate`](Self::evaluate), but for memory. [`Cancelled`](crate::ErrorKind::Cancelled) if `each` breaks.
    pub fn evaluate_in_chunks<'a>(
        &self,
        model: &Model,
        points: impl Into<Points<'a>>,
        mut each: impl FnMut(u64, &Evaluation) -> ControlFlow<()>,
    ) -> Result<Report, Error> {
        self.stream(model, points.into(), &mut each)
    }

    /// The Hessian of `f` at each of the [`Points`]. For a model that is wider than its family's `max_l2`,
    /// every engine uses the CPU.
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

    fn schedule(
        &self,
        model: &Model,
        points: (Source, u64),
        order: Order,
        sink: impl Sink,
    ) -> Result<Report, Error> {
        let watch = Watch::new(self.hooks.clone());
        let mut site = match order {
            Order::Second if !self.devices.is_empty() && model.l2 > model.family.facts.max_l2 => {
                Site::host(self, "the model has more coefficients than its family's max_l2")
            }
            Order::Second if !self.devices.is_empty() && model.has_huge_design() => {
                Site::host(self, "the squares of the design's entries would overflow on a device")
            }
            _ => Site::new(self, model)?,
        };
        site.keep_if_small(model, points.1 as f64);
        Schedule::new(&mut site, &watch, model, points, order, sink)?.run()
    }

    fn evaluate_points(&self, model: &Model, Points(source): Points) -> Result<Evaluation, Error> {
        let count = source.checked_count(model.l2)?;
        let mut output = Output::new(count, model.l2, Order::First)?;
        let report = self.schedule(model, (source, count), Order::First, &mut output)?;
        Ok(output.into_evaluation(report))
    }

    fn stream(
        &self,
        model: &Model,
        Points(source): Points,
        each: &mut dyn FnMut(u64, &Evaluation) -> ControlFlow<()>,
    ) -> Result<Report, Error> {
        self.schedule(
            model,
            (source, source.checked_count(model.l2)?),
            Order::First,
            Chunks::new(model.l2, each),
        )
    }

    fn hessians_at_points(&self, model: &Model, Points(source): Points) -> Result<Hessians, Error> {
        let count = source.checked_count(model.l2)?;
        let mut output = Output::new(count, model.l2, Order::Second)?;
        let report = self.schedule(model, (source, count), Order::Second, &mut output)?;
        Ok(output.into_hessians(report))
    }

    pub(crate) fn on_cpu(&self, reason: String) -> Engine {
        Engine { devices: Vec::new(), reason, ..self.clone() }
    }

    /// The device that holds its arrays, or else why the host does.
    pub(crate) fn home(&self) -> Result<&Arc<Device>, String> {
        let device = self.devices.first().ok_or_else(|| self.reason.clone())?;
        // An engine that may not fall back has opened its devices.
        let trust = || if self.falls_back { device.require_trust() } else { Ok(()) };
        device.open().and_then(|()| trust()).map(|()| device).map_err(|failure| failure.to_string())
    }

    pub(crate) fn is_misdirected(&self) -> bool {
        self.is_lacking && Engine::builder().named().is_some()
    }

    /// What it uses, and why.
    pub(crate) fn choice(&self) -> String {
        let name =
            if self.devices.is_empty() { "the CPU".to_owned() } else { site::names(&self.devices) };
        format!("{name}, because {}", self.reason)
    }
}

/// Runs each task on a thread of its own, since each waits for a device.
pub(crate) fn at_once<T: Send>(mut tasks: Vec<impl FnOnce() -> T + Send>) -> Vec<T> {
    let Some(last) = tasks.pop() else { return Vec::new() };
    std::thread::scope(|scope| {
        let threads: Vec<_> = tasks.into_iter().map(|task| scope.spawn(task)).collect();
        let last = last();
        // Those threads give work to rayon's, so one of rayon's must not sleep until they end.
        while threads.iter().any(|thread| !thread.is_finished()) {
            match rayon::yield_now() {
                Some(rayon::Yield::Executed) => {}
                Some(rayon::Yield::Idle) => std::thread::sleep(Duration::from_micros(50)),
                None => break,
            }
        }
        let joined = threads.into_iter().map(|thread| thread.join());
        joined
            .map(|outcome| outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .chain([last])
            .collect()
    })
}

impl Default for Engine {
    /// [`Engine::auto`].
    fn default() -> Self {
        Engine::auto()
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let device =
            if self.devices.is_empty() { self.cpu.name() } else { site::names(&self.devices) };
        f.debug_struct("Engine").field("device", &device).finish_non_exhaustive()
    }
}

/// One engine for each instruction set that this CPU has.
#[doc(hidden)]
pub fn cpu_engines() -> Vec<Engine> {
    Cpu::all().map(|cpu| Engine { cpu, ..Engine::cpu() }).collect()
}
