//! Finds the coefficients on which the prior has a large effect.

use crate::failure::Result;
use envelope_fit::__private::NormalPriors;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Mode, ToVector};

/// Fewer draws than this are too few to tell what the prior did.
const FEWEST_DRAWS: usize = 100;
/// If the prior's shares of the coefficients' precisions sum to less than this, the first-order shift is
/// within about this share of the true one.
const SLIGHT: f64 = 0.05;
/// Where the data have less than this share of the precision, they say nothing of where a coefficient belongs.
const NEGLIGIBLE: f64 = 1e-8;
/// A shift of this many posterior standard deviations is reported.
const NOTABLE_SHIFT: f64 = 0.5;
/// A posterior sd above this share of the prior's owes the prior over a quarter of its precision.
const NOTABLE_SD_RATIO: f64 = 0.5;

pub struct PriorInfluence {
    /// The coefficients that the prior moves by half their standard deviation.
    pub moved: Vec<usize>,
    /// The others that owe it a quarter of their precision.
    pub narrowed: Vec<usize>,
    /// The coefficients whose own priors may be the cause.
    pub uncentred: Vec<usize>,
}

/// What the prior does to each coefficient, and the posterior's standard deviations.
struct Shifts {
    distances: DVector<f64>,
    sds: DVector<f64>,
}

impl PriorInfluence {
    /// Judges the prior from the draws. `mode` is called only if the draws cannot tell.
    pub fn of(
        prior: &NormalPriors,
        draws: &DMatrix<f64>,
        mode: impl FnOnce() -> Result<Mode>,
    ) -> Result<PriorInfluence> {
        let mut shifts = Shifts::of_draws(prior, draws);
        let has_enough = draws.nrows() >= FEWEST_DRAWS;
        if !has_enough || shifts.sds.component_div(&prior.sds.to_vector()).norm_squared() > SLIGHT {
            let at_mode = Shifts::at_mode(prior, &mode()?);
            shifts.distances = at_mode.distances;
            if !has_enough {
                shifts.sds = at_mode.sds;
            }
        }
        let Shifts { distances, sds } = shifts;
        let (mut moved, mut narrowed): (Vec<_>, Vec<_>) =
            (0..sds.len()).partition(|&k| distances[k].abs() > NOTABLE_SHIFT * sds[k]);
        // A coefficient with a prior of its own is as the user meant it to be.
        moved.retain(|&k| !prior.is_own(k));
        narrowed.retain(|&k| !prior.is_own(k) && sds[k] > NOTABLE_SD_RATIO * prior.sds[k]);
        Ok(PriorInfluence { moved, narrowed, uncentred: prior.uncentred.clone() })
    }
}

impl Shifts {
    /// To first order, a coefficient's shift is its covariance with the prior's pull.
    fn of_draws(prior: &NormalPriors, draws: &DMatrix<f64>) -> Self {
        let count = draws.nrows() as f64;
        let means = draws.row_mean_tr();
        let mut pulls = draws * prior.at(&means).1;
        pulls.add_scalar_mut(-pulls.mean());
        let deviations = |k: usize| draws.column(k).add_scalar(-means[k]);
        Shifts {
            distances: DVector::from_fn(means.len(), |k, _| deviations(k).dot(&pulls) / count),
            sds: DVector::from_fn(means.len(), |k, _| deviations(k).norm() / count.sqrt()),
        }
    }

    /// Takes Newton's step from the posterior's mode towards the likelihood's. The first order would miss most of
    /// it where the prior pins an intercept, and so drags the slope of a column far from 0.
    fn at_mode(prior: &NormalPriors, mode: &Mode) -> Self {
        let scale = mode.scale();
        let width = scale.nrows();
        // In coordinates that make the posterior's curvature the identity, the data's is what the prior's leaves.
        let root = scale.map_with_location(|k, _, entry| entry / prior.sds[k]);
        let curvature =
            DMatrix::identity(width, width) * (1.0 + NEGLIGIBLE) - root.transpose() * &root;
        let mut step = scale.tr_mul(&prior.at(mode.point()).1);
        // A likelihood that curves the wrong way leaves the step at its first order.
        if let Some(factor) = curvature.cholesky() {
            factor.solve_mut(&mut step);
        }
        Shifts { distances: scale * step, sds: DVector::from_fn(width, |k, _| scale.row(k).norm()) }
    }
}
