//! The trait that the Rust template implements for each family and link.

use super::constants::RowSummary;
use crate::simd::Lanes;

/// The hoisted values of one row, or of one row in each lane.
#[doc(hidden)]
pub trait Row<V: Lanes>: Copy {
    fn get(self, index: usize) -> V;
    fn flag(self, index: usize) -> V::Mask;
    /// Whether the flag may be set in some lane.
    fn any(self, index: usize) -> bool;
    /// `new` where the flag is set, given that [`any`](Self::any) holds.
    fn choose(self, index: usize, new: V, old: V) -> V;
}

/// Sees the result of each step of a calculation, and may change it as rounding would.
pub type Round<'a> = &'a mut dyn FnMut(f64) -> f64;

/// One family and link. `shared` holds the values that depend on the parameters alone.
#[doc(hidden)]
pub trait Likelihood {
    /// Whether the crate that holds the declaration is built in debug mode.
    const IS_DEBUG_BUILD: bool;
    /// Whether a short build matters more than speed.
    const IS_MINOR: bool = false;
    const OPERATIONS: usize;
    /// What a row takes to run, in operations. Loops and scalar code make that more than the length of its code.
    const COST: usize = Self::OPERATIONS;
    /// The number of operations in the quick form, or 0 if there is none.
    const QUICK_OPERATIONS: usize = 0;
    const HAS_POWER: bool = false;
    const ROW_WIDTH: usize;
    const SHARED_WIDTH: usize;

    fn share(params: &[f64], shared: &mut [f64]);
    fn hoist(params: &[f64], obs: &[f64], row: &mut [f64], summary: &mut RowSummary);
    /// `value` plus the part of the negative log-likelihood that depends on eta, and its derivative.
    fn slope<V: Lanes>(eta: V, row: impl Row<V>, shared: &[f64], value: V) -> (V, V);
    fn curvature<V: Lanes>(eta: V, row: impl Row<V>, shared: &[f64]) -> V;

    /// The negative log-likelihood by the plain function's own steps, without any rewrite.
    fn as_written(_params: &[f64], _obs: &[f64], _eta: f64, _: Round) -> f64 {
        f64::NAN
    }

    /// Works like [`slope`](Self::slope), but takes eta and its power, and accumulates one term separately
    /// as odds.
    #[inline(always)]
    fn quick<V: Lanes>(_: [V; 2], _: impl Row<V>, _: &[f64], sums: [V; 2]) -> ([V; 2], V) {
        (sums, V::splat(f64::NAN))
    }

    /// An exponential of eta, so that the power of a sum is the product of the powers.
    #[inline(always)]
    fn power<V: Lanes>(_eta: V, _: impl Row<V>, _shared: &[f64]) -> V {
        V::splat(0.0)
    }

    /// `ln(1 + odds)`
    #[inline(always)]
    fn pooled<V: Lanes>(_odds: V) -> V {
        V::splat(0.0)
    }
}
