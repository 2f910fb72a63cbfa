//! The log evidence, by the bridge sampling of Meng and Wong (1996) between the chains and a normal.

use super::ensemble::Ensemble;
use super::mixing::variance;
use super::warm_up::{SNAPSHOT_CHAINS, Warmed};
use crate::Error;
use crate::backend::chains::Snapshot;
use crate::backend::random::{PILOT_PASS, Purpose, Stream};
use crate::engine::Placement;
use crate::sampler::posterior::Evidence;
use crate::threads::in_parallel;
use envelope_shards::M_LN_SQRT_2PI;
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

/// The first round takes this many points from each side, and each later one as many as all before.
pub const FIRST_POINTS: usize = 2048;
const MOST_POINTS: usize = 1 << 16;
/// Rounds go on until the standard error is below this.
const GOOD_ERROR: f64 = 0.015;
/// A thread makes this many of the normal's points at a time.
const SHARE: usize = 256;
const BRIDGE_STEPS: usize = 200;

/// A normal in standard coordinates, as its mean and the lower triangular root of its covariance.
struct Proposal {
    mean: DVector<f64>,
    root: DMatrix<f64>,
}

impl Proposal {
    /// The logarithm of the posterior's unscaled density over this one's, at each of these states.
    fn log_ratios(&self, Snapshot { points, values, .. }: &Snapshot) -> Vec<f64> {
        let log_scale =
            self.mean.len() as f64 * M_LN_SQRT_2PI + self.root.diagonal().map(f64::ln).sum();
        let ratio = |(index, value): (usize, &f64)| {
            let mut noise = points.row(index).transpose() - &self.mean;
            self.root.solve_lower_triangular_mut(&mut noise);
            if value.is_finite() {
                log_scale + 0.5 * noise.norm_squared() - value
            } else {
                f64::NEG_INFINITY
            }
        };
        values.par_iter().enumerate().with_min_len(SHARE).map(ratio).collect()
    }

    /// This many points, one in each row. `salt` tells their random numbers from those of other calls.
    fn points(&self, count: usize, seed: u64, salt: u32) -> DMatrix<f64> {
        let share = |index: usize| {
            let mut stream = Stream::new(seed, PILOT_PASS, salt, Purpose::Candidate(index as u32));
            &self.root * DMatrix::from_fn(self.mean.len(), SHARE, |_, _| stream.normal())
        };
        let shares = in_parallel(0..count.div_ceil(SHARE), share);
        DMatrix::from_fn(count, self.mean.len(), |row, k| {
            self.mean[k] + shares[row / SHARE][(k, row % SHARE)]
        })
    }
}

/// Takes further states of the chains, so that the estimate is independent of the draws that tuned the normal.
/// `has_time` is asked before each round after the first.
pub fn estimate(
    warmed: &mut Warmed,
    placement: &mut Placement,
    has_time: impl Fn(f64) -> bool,
) -> Result<Evidence, Error> {
    let Warmed { ensemble, scaling, tuner, thinning, approximation: (mean, covariance) } = warmed;
    let width = mean.len();
    let root = covariance
        .clone()
        .cholesky()
        .map_or_else(|| DMatrix::identity(width, width), |factor| factor.unpack());
    let proposal = Proposal { mean: mean.clone(), root };
    let chains = ensemble.count().min(SNAPSHOT_CHAINS);
    let spacing = spacing(*thinning);
    let mut at_chains = Vec::new();
    let mut at_normal = Vec::new();
    loop {
        let snapshots = at_chains.len().max(FIRST_POINTS).div_ceil(chains);
        for _ in 0..snapshots {
            ensemble.skip(placement, tuner.motion(), spacing)?;
            at_chains.extend(proposal.log_ratios(&ensemble.snapshot(placement, chains)?));
        }
        let points =
            proposal.points(snapshots * chains, ensemble.target.seed, ensemble.transitions);
        let states =
            Ensemble::new(ensemble.target.clone(), points, 0).snapshot(placement, usize::MAX)?;
        at_normal.extend(proposal.log_ratios(&states));
        let Evidence { log, se } = bridge(&at_chains, &at_normal, chains);
        let transitions = at_chains.len() / chains * ensemble.count() * spacing;
        let next = (transitions * tuner.motion().steps as usize + at_normal.len()) as f64;
        if se < GOOD_ERROR || at_chains.len() >= MOST_POINTS || !has_time(next) {
            return Ok(Evidence { log: scaling.log_scale + log, se });
        }
    }
}

/// The transitions between two snapshots.
pub fn spacing(thinning: f64) -> usize {
    thinning.min(64.0).round() as usize
}

/// Solves for the optimal bridge, from equally many log ratios on each side. Those of the chains come a snapshot
/// at a time. Its error is that of Frühwirth-Schnatter (2004), with each chain as one independent unit.
fn bridge(at_chains: &[f64], at_normal: &[f64], chains: usize) -> Evidence {
    let logistic = |x: f64| 1.0 / (1.0 + (-x).exp());
    let sides = |log: f64| -> [Vec<f64>; 2] {
        [
            at_normal.iter().map(|ratio| logistic(ratio - log)).collect(),
            at_chains.iter().map(|ratio| logistic(log - ratio)).collect(),
        ]
    };
    let mean = |terms: &[f64]| terms.iter().sum::<f64>() / terms.len() as f64;
    let mut log = mean(at_chains);
    for _ in 0..BRIDGE_STEPS {
        let [above, below] = sides(log);
        // Half of Meng and Wong's step keeps it from swinging back and forth where the two sides barely overlap.
        let overlap = mean(&above) + mean(&below);
        let step = (mean(&above) / mean(&below)).ln().clamp(-20.0, 20.0)
            * if overlap > 0.5 { 1.0 } else { 0.5 };
        log += step;
        if step.abs() < 1e-6 {
            break;
        }
    }
    let [above, below] = sides(log);
    let of_chain =
        |chain: usize| mean(&below[chain..].iter().step_by(chains).copied().collect::<Vec<_>>());
    let by_chain: Vec<f64> = (0..chains).map(of_chain).collect();
    let relative = |terms: &[f64]| variance(terms) / (terms.len() as f64 * mean(terms).powi(2));
    let se = (relative(&above) + relative(&by_chain)).sqrt();
    // With less than one point's worth of overlap, the sample's own spread says nothing of the error.
    let overlap = above.iter().sum::<f64>();
    Evidence {
        log,
        se: if overlap < 1.0 { (1.0 - overlap.max(f64::MIN_POSITIVE).ln()).max(se) } else { se },
    }
}
