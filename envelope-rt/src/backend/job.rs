//! The evaluation of one model at many points, as a back end sees it.

use super::monitor::Monitor;
use super::pace::Pace;
use super::points::{Points, Source};
use super::results::Order;
use crate::{Error, Model};
use std::time::{Duration, Instant};

/// What to evaluate. The points have the model's width.
#[derive(Clone, Copy)]
pub struct JobRequest<'a> {
    pub model: &'a Model,
    pub source: Source<'a>,
    pub order: Order,
    /// Whether all the points are known to be finite. If not, each range is checked when its turn comes.
    pub is_checked: bool,
}

impl<'a> JobRequest<'a> {
    pub fn new(model: &'a Model, Points(source): Points<'a>, order: Order) -> Result<Self, Error> {
        source.require_width(model.coefficients)?;
        Ok(JobRequest { model, source, order, is_checked: false })
    }

    /// Checks all the points now.
    pub fn checked(self) -> Result<Self, Error> {
        self.source.require_finite().map(|()| JobRequest { is_checked: true, ..self })
    }

    /// The number of [results](super::results) for each point.
    pub fn width(self) -> usize {
        self.order.width(self.model.coefficients)
    }
}

/// A request that one device is ready to run, a range of points at a time.
pub trait Job: Send {
    /// How many points to start with. The engine adjusts that by the time that each range takes.
    fn pace(&self) -> Pace;

    /// Fills the columns of [results](super::results), which all have one length, for the points from
    /// `first` on. It returns `true` only if it knows that every result is finite, which saves the engine a
    /// search. Long work should call [`Monitor::poll`], and end with its error.
    fn run(
        &mut self,
        first: u64,
        columns: &mut [&mut [f64]],
        monitor: &Monitor,
    ) -> Result<bool, Error>;

    /// Whether `run` itself refuses points that are not finite. Otherwise it never sees any.
    fn checks_points(&self) -> bool {
        false
    }
}

/// When a first run ended, and the times of the runs after it.
pub type Timing = (Instant, Vec<Duration>);
