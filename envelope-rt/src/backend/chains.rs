//! Hamiltonian chains as a back end sees them.
//!
//! In standard coordinates, `f` is `|z|^2 / 2` plus a rest. The first part turns a point and its momentum through
//! an exact rotation, and the gradient of the rest gives the *kicks* in between.

use super::monitor::Monitor;
use crate::{Error, Model};
use nalgebra::{DMatrix, DVector};
use std::sync::Arc;

/// A path along which the energy varies by more than this has diverged.
pub const DIVERGENCE: f64 = 1000.0;
/// A cautious transition's steps are shorter by a factor whose logarithm is up to this.
pub const CAUTION_RANGE: f64 = 4.0;

/// What each call of a transition's random stream decides.
pub mod call {
    /// The length of the path, and whether the transition is cautious.
    pub const PATH: u32 = 0;
    /// The acceptance, and how cautious the transition is.
    pub const ACCEPTANCE: u32 = 1;
    /// Each pair of the momentum's entries takes a call from this one on.
    pub const MOMENTUM: u32 = 2;
}

/// A posterior in standard coordinates.
pub struct ChainTarget {
    /// The model whose `f` is the negative log-likelihood. The next two fields give the prior on each axis.
    pub model: Model,
    pub prior_slopes: Vec<f64>,
    pub precisions: Vec<f64>,
    /// The coefficients are `centre + basis z`.
    pub centre: DVector<f64>,
    pub basis: DMatrix<f64>,
    /// How far rounding may move `f`.
    pub tolerance: f64,
    pub seed: u64,
    pub monitor: Arc<Monitor>,
}

/// How the chains move in one transition.
#[derive(Clone, Copy, Debug)]
pub struct Motion {
    /// The gradients on each path.
    pub steps: u32,
    /// Each path turns through an angle that is uniform between these two.
    pub angles: [f64; 2],
    /// The share of transitions that take far shorter steps, so that a chain can leave a steep place.
    pub caution: f64,
    /// Without this, every finite path is accepted, which makes the draws wrong.
    pub is_corrected: bool,
}

/// Counts over some transitions of all chains. The kernel keeps them in this order, after its own count of steps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Events {
    /// The transitions that were not cautious.
    pub usual: u64,
    /// Those among them that were accepted, and those that met a point where `f` is not finite.
    pub accepted: u64,
    pub walls: u64,
    pub divergences: u64,
}

impl std::ops::Add for Events {
    type Output = Events;

    fn add(self, other: Events) -> Events {
        Events {
            usual: self.usual + other.usual,
            accepted: self.accepted + other.accepted,
            walls: self.walls + other.walls,
            divergences: self.divergences + other.divergences,
        }
    }
}

/// The states of some chains, one in each row.
pub struct Snapshot {
    pub points: DMatrix<f64>,
    /// The gradient of `f`, less the point.
    pub kicks: DMatrix<f64>,
    /// `f`, less its value at the centre.
    pub values: Vec<f64>,
}

/// Chains on one device. The number of a transition and of a chain give the address of its random numbers.
pub trait ChainSet: Send + Sync {
    /// Makes one transition for each entry of `keeps`, numbered from `first`. After each entry that is true, the
    /// coefficients of all chains go into the next places of the columns. After an error, the set is unusable.
    fn advance(
        &mut self,
        motion: Motion,
        first: u32,
        keeps: &[bool],
        columns: &mut [&mut [f64]],
    ) -> Result<Events, Error>;

    /// The states of the first `count` chains.
    fn snapshot(&self, count: usize) -> Result<Snapshot, Error>;
}
