//! The engine's evaluations of a model.

use super::evaluation::{Evaluation, Hessians};
use super::handle::Engine;
use super::placement::Placement;
use super::report::Report;
use super::schedule::Schedule;
use super::sinks::{Chunks, Output, Sink};
use crate::backend::JobRequest;
use crate::backend::results::{Order, settle_one};
use crate::{Error, Model, Points};
use std::ops::ControlFlow;

/// A device checks the points while it copies them, if the job has at most this many multiply-adds. A longer job is
/// checked first, so that a bad point is refused quickly.
const BRIEF_WORK: f64 = 3e11;

impl Engine {
    /// `f` and its gradient at each of the [`Points`].
    ///
    /// # Errors
    ///
    /// Returns an error if the points have the wrong width or are not finite, if the result would not fit
    /// in memory or its gradients in 32 GiB, or if `f` is `-inf` or has an undefined gradient at a point.
    /// It also fails if the device of [`Engine::opencl`] fails, or a hook stops the call.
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
    /// let engine = Engine::cpu();
    /// let mut b = [0.0; 2];
    /// let mut gradient = [0.0; 2];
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
    /// Returns an error if either slice has the wrong length, the point is not finite, or `f` is `-inf` or
    /// has an undefined gradient there. The gradient's entries then mean nothing.
    pub fn evaluate_one(
        &self,
        model: &Model,
        point: &[f64],
        gradient: &mut [f64],
    ) -> Result<f64, Error> {
        self.call_on(model, |engine, model| {
            model.check_point("point", point)?;
            model.check_length("gradient", gradient)?;
            settle_one(engine.host.at_point(model, point, gradient), gradient)
        })
    }

    /// Works like [`evaluate`](Self::evaluate), but hands over the results in order, a chunk at a time, so
    /// that they need not fit in memory. `each` gets a chunk and the index of its first point.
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
    /// Fails as [`evaluate`](Self::evaluate) does, except that the results need not fit in memory. It
    /// returns [`Cancelled`](crate::ErrorKind::Cancelled) if `each` breaks.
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
    /// Fails as [`evaluate`](Self::evaluate) does.
    pub fn hessians<'a>(
        &self,
        model: &Model,
        points: impl Into<Points<'a>>,
    ) -> Result<Hessians, Error> {
        self.hessians_at_points(model, points.into())
    }

    // The public methods are generic, and these are not, so that they are compiled once.

    pub(super) fn evaluate_points(
        &self,
        model: &Model,
        points: Points,
    ) -> Result<Evaluation, Error> {
        let (output, report) = self.collect(model, points, Order::First)?;
        Ok(output.into_evaluation(report))
    }

    fn hessians_at_points(&self, model: &Model, points: Points) -> Result<Hessians, Error> {
        let (output, report) = self.collect(model, points, Order::Second)?;
        Ok(output.into_hessians(report))
    }

    pub(super) fn stream(
        &self,
        model: &Model,
        points: Points,
        each: &mut dyn FnMut(u64, &Evaluation) -> ControlFlow<()>,
    ) -> Result<Report, Error> {
        self.call_on(model, |engine, model| {
            // No chunk may reach the caller of a job that will be refused.
            let request = JobRequest::new(model, points, Order::First)?.checked()?;
            engine.run(request, &mut Chunks::new(model.coefficients, each))
        })
    }

    fn collect(
        &self,
        model: &Model,
        points: Points,
        order: Order,
    ) -> Result<(Output, Report), Error> {
        self.call_on(model, |engine, model| {
            let request = JobRequest::new(model, points, order)?;
            let mut output = Output::new(request)?;
            let report = engine.run(request, &mut output)?;
            Ok((output, report))
        })
    }

    pub(super) fn run(
        &self,
        mut request: JobRequest,
        sink: &mut dyn Sink,
    ) -> Result<Report, Error> {
        let count = request.source.count();
        let mut placement = Placement::new(self);
        if request.order == Order::Second {
            placement.keep_unsuitable_hessians(request.model);
        }
        placement.admit(request.model)?;
        placement.keep_if_small(request.model, count as f64);
        let work = count as f64 * request.model.work_per_point() as f64;
        if !request.is_checked && (placement.is_on_host() || work > BRIEF_WORK) {
            request = request.checked()?;
        }
        Schedule::new(request, count, sink, &self.monitor()).run(&mut placement)
    }
}
