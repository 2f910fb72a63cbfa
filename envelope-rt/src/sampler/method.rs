//! The traits that a sampling method implements.

use super::cost::Cost;
use super::posterior::Posterior;
use super::tuning::Tuning;
use crate::backend::Monitor;
use crate::engine::Placement;
use crate::mode::{Fit, Rows, Scaling};
use crate::{Engine, Error, Method, Model, Report};
use nalgebra::DMatrix;
use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

/// The inputs that every method gets. Settings that belong to one method are fields of that method.
#[derive(Clone)]
pub struct DrawRequest<'a> {
    pub engine: &'a Engine,
    pub model: &'a Model,
    /// The model's rows, with the monitor that counts the planning of all methods.
    pub rows: Arc<Rows>,
    pub draws: usize,
    pub seed: u64,
    /// The most evaluations for one call, if the user has set that.
    pub budget: Option<u64>,
    pub tuning: Tuning,
    /// Whether the work would start on a GPU.
    pub has_gpu: bool,
    pub fit: OnceCell<Result<Fit, Error>>,
    pub scaling: OnceCell<Result<Arc<Scaling>, Error>>,
}

impl DrawRequest<'_> {
    /// The fit at the mode of a log-concave posterior. It is found once, however many methods ask.
    pub fn fit(&self) -> Result<Fit, Error> {
        self.fit.get_or_init(|| Fit::new(&self.rows)).clone()
    }

    /// The standard coordinates of that fit.
    pub fn scaling(&self) -> Result<Arc<Scaling>, Error> {
        self.scaling.get_or_init(|| Scaling::new(&self.rows, self.fit()?).map(Arc::new)).clone()
    }
}

pub trait SamplingMethod {
    /// Plans the draws. It stops early if they would take far more evaluations than `ceiling`.
    fn offer(&self, request: &DrawRequest, ceiling: f64) -> Result<Offer, Error>;
}

type Start = Box<dyn FnOnce(&DrawRequest, Placement) -> Result<Box<dyn DrawSource>, Error>>;

/// A method's plan for some draws.
pub struct Offer {
    /// The cost of what is left to do.
    pub cost: Cost,
    /// That cost with its risks and its slower evaluations weighed in, by which offers are compared.
    pub effort: f64,
    /// Does the work that comes before any draw. There is none if the planning stopped early.
    pub start: Option<Start>,
}

impl Offer {
    pub fn new(
        cost: Cost,
        effort: f64,
        start: impl FnOnce(&DrawRequest, Placement) -> Result<Box<dyn DrawSource>, Error> + 'static,
    ) -> Self {
        Offer { cost, effort, start: Some(Box::new(start)) }
    }

    pub fn declined(cost: Cost) -> Self {
        Offer { effort: cost.evaluations(), cost, start: None }
    }

    /// The better of two offers. One that can start beats one that cannot.
    pub fn or(self, other: Offer) -> Offer {
        let rank = |offer: &Offer| (offer.start.is_none(), offer.effort);
        if rank(&other) < rank(&self) { other } else { self }
    }
}

/// What a method has built for one model.
pub trait DrawSource: Send + Sync {
    fn method(&self) -> Method;

    fn coefficients(&self) -> usize;

    /// The monitor that counts every evaluation, in building and in drawing.
    fn monitor(&self) -> &Monitor;

    fn candidates_per_draw(&self) -> f64;

    /// Makes further draws. The budget runs from `start` evaluations.
    fn draw(&mut self, draws: usize, start: u64) -> Result<Posterior, Error>;

    fn cells(&self) -> u64 {
        0
    }

    /// The draws of a range of cells, all of which exist.
    fn draw_cells(&mut self, _cells: Range<u64>) -> Result<DMatrix<f64>, Error> {
        Err(Error::invalid(
            "cells",
            "do not exist in a closed form, or in Markov chains: use `draw`",
        ))
    }

    fn report(&self, placement: &Placement, model: &Model) -> Report {
        let mut report = placement.report(model, self.monitor().count());
        report.estimate = self.monitor().progress().estimate();
        report.method = Some(self.method());
        report
    }
}
