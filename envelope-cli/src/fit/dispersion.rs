//! A Gaussian model's unknown dispersion: its prior, and its part in NUTS.

use envelope_fit::__private::{NormalPriors, ranks, response_spread, total_weight, weighted_rows};
use envelope_fit::Design;
use envelope_rt::nalgebra::DVector;
use envelope_rt::{DispersionPrior, Engine, Model, Sampler};

const VAGUE_SHAPE: f64 = 1e-3;
/// The rate is this share of the response's variance, so that even very precise data outweigh it.
const VAGUE_RATE: f64 = 1e-20;
/// The prior matters once it adds this share to the residuals' sum of squares.
const NOTABLE_SHARE: f64 = 0.01;
/// Chains are compared with this many exact draws, and have missed a mode if `FEWEST_MISSED` lie far from theirs.
const EXACT_DRAWS: usize = 1000;
const FEWEST_MISSED: usize = 5;

/// A gamma prior on the precision that is close to `1 / dispersion`, yet proper.
#[derive(Clone, Copy, serde::Serialize)]
pub struct PrecisionPrior {
    pub shape: f64,
    pub rate: f64,
}

impl PrecisionPrior {
    pub fn vague(design: &Design) -> Self {
        let mean_weight = total_weight(design) / ranks(design).total(design.weights().len()) as f64;
        PrecisionPrior {
            shape: VAGUE_SHAPE,
            rate: VAGUE_RATE * mean_weight * response_spread(design).powi(2),
        }
    }

    /// Whether the residuals are too few or too small to outweigh this prior.
    pub fn outweighs_data(&self, freedom: usize, median: f64) -> bool {
        2.0 * self.rate > NOTABLE_SHARE * freedom as f64 * median
    }
}

/// All that the dispersion's likelihood needs of the rows that have any weight.
#[derive(Clone, Copy)]
pub struct WeightSummary {
    count: f64,
    mean_log: f64,
}

impl WeightSummary {
    pub fn of(design: &Design) -> Self {
        let count = weighted_rows(design) as f64;
        let logs =
            design.weights().iter().filter(|&&weight| weight > 0.0).map(|weight| weight.ln());
        WeightSummary { count, mean_log: ranks(design).sum(logs.sum()) / count }
    }
}

/// One more coordinate `z`, about standard normal, which rescales the dispersion that the model was built with.
pub struct Rescaling<'a> {
    normals: &'a NormalPriors,
    built_with: f64,
    /// The part of `f` that no coefficient changes.
    constant: f64,
    /// The precision's shape given the data, and its prior's rate in units of `built_with`.
    shape: f64,
    rate: f64,
}

impl<'a> Rescaling<'a> {
    pub fn new(
        weights: WeightSummary,
        normals: &'a NormalPriors,
        prior: PrecisionPrior,
        built_with: f64,
    ) -> Self {
        Rescaling {
            normals,
            built_with,
            constant: 0.5
                * weights.count
                * ((std::f64::consts::TAU * built_with).ln() - weights.mean_log),
            shape: prior.shape + 0.5 * weights.count,
            rate: prior.rate / built_with,
        }
    }

    pub fn dispersion(&self, z: f64) -> f64 {
        self.built_with * (z / self.shape.sqrt()).exp()
    }

    /// Turns the model's log density and its gradient into the joint ones, and gives the slope in `z` too.
    pub fn apply(
        &self,
        z: f64,
        point: &DVector<f64>,
        value: f64,
        gradient: &mut DVector<f64>,
    ) -> (f64, f64) {
        let (prior, pulls) = self.normals.at(point);
        let root = self.shape.sqrt();
        let factor = self.built_with / self.dispersion(z);
        let misfit = factor * ((-value - prior - self.constant).max(0.0) + self.rate);
        gradient.zip_apply(&pulls, |slope, pull| *slope = factor * (*slope + pull) - pull);
        (-prior - misfit - root * z, misfit / root - root)
    }
}

/// Whether the posterior has weight far outside the dispersions that chains have visited.
///
/// Data that lie far from the prior can be explained by the coefficients or by a huge dispersion. Chains stay
/// in one of those modes and pass every diagnostic, but a few exact draws are cheap and find both.
pub fn misses_a_mode(model: &Model, prior: PrecisionPrior, visited: &[f64], seed: u64) -> bool {
    let lowest = visited.iter().copied().fold(f64::INFINITY, f64::min);
    let highest = visited.iter().copied().fold(0.0, f64::max);
    // The margin on each side is as wide, on the log scale, as the range itself.
    let near = lowest * (lowest / highest)..=highest * (highest / lowest);
    let exact = DispersionPrior::independent(prior.shape, prior.rate).and_then(|prior| {
        Sampler::new(EXACT_DRAWS).seed(seed).unknown_dispersion(prior).run(&Engine::cpu(), model)
    });
    // A model that the exact sampler refuses leaves nothing to compare with.
    exact.is_ok_and(|exact| {
        let dispersions = exact.dispersions().into_iter().flatten();
        dispersions.filter(|dispersion| !near.contains(*dispersion)).count() >= FEWEST_MISSED
    })
}
