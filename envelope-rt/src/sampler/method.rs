//! The traits that a sampling method implements.

use super::cost::Cost;
use super::posterior::Posterior;
use crate::backend::Monitor;
use crate::{Engine, Error, Model};
use nalgebra::DMatrix;
use std::ops::Range;

/// The inputs that every method gets. Settings that belong to one method are fields of that method.
#[derive(Clone, Copy)]
pub struct DrawRequest<'a> {
    pub engine: &'a Engine,
    pub model: &'a Model,
    pub draws: usize,
    pub seed: u64,
    /// Whether the user chose the seed. If so, no timing may affect the draws.
    pub is_seeded: bool,
    /// The most evaluations for one call, if the user has set that.
    pub budget: Option<u64>,
}

pub trait SamplingMethod {
    /// What the draws would cost, whatever the budget.
    fn predict(&self, request: DrawRequest) -> Result<Cost, Error>;

    /// Does the work that comes before any draw. If `will_draw`, the draws follow in the same call, and
    /// count towards its progress.
    fn build(&self, request: DrawRequest, will_draw: bool) -> Result<Box<dyn DrawSource>, Error>;
}

/// What a method has built for one model.
pub trait DrawSource: Send + Sync {
    fn coefficients(&self) -> usize;

    /// The monitor that counts every evaluation, in building and in drawing.
    fn monitor(&self) -> &Monitor;

    fn candidates_per_draw(&self) -> f64;

    /// Makes draws that are independent of all earlier ones. The budget runs from `start` evaluations.
    fn draw(&mut self, draws: usize, start: u64) -> Result<Posterior, Error>;

    /// The tangents on each axis, if the method has cells.
    fn tangents(&self) -> Vec<usize> {
        Vec::new()
    }

    fn cells(&self) -> u64 {
        0
    }

    fn draw_cells(&mut self, _cells: Range<u64>) -> Result<DMatrix<f64>, Error> {
        Err(Error::invalid("cells", "do not exist in a closed form: use `draw`"))
    }
}
