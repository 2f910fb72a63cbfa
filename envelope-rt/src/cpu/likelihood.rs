//! What the Rust template implements, and the same with its type erased.

use super::passes::{Across, Curvatures, Factors, Panel, Powers, Quick, Run, Slopes};
use super::simd::{Isa, Lanes};
use super::tile::Column;
use crate::model::RowSummary;
use std::marker::PhantomData;

/// The hoisted values of one row, or of one row in each lane.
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
pub trait Likelihood {
    /// Of the crate that holds the declaration.
    const IS_DEBUG_BUILD: bool;
    /// Whether a short build matters more than speed.
    const IS_MINOR: bool = false;
    const OPERATIONS: usize;
    /// 0 if there is no quick form.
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

    /// As [`slope`](Self::slope), from eta and its power, with one term kept apart as odds.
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

/// A [`Likelihood`] with its type erased, so that a model need not be generic. The functions that take
/// an instruction set run the passes of the same names.
pub struct Code {
    pub(crate) row_width: usize,
    pub(crate) shared_width: usize,
    pub(crate) operations: usize,
    pub(crate) has_quick: bool,
    pub(crate) share: fn(&[f64], &mut [f64]),
    pub(crate) hoist: fn(&[f64], &[f64], &mut [f64], &mut RowSummary),
    pub(crate) as_written: fn(&[f64], &[f64], f64, Round) -> f64,
    pub(super) slopes: fn(Isa, Panel, &mut [Column], &mut Column),
    pub(super) quick: fn(Isa, Panel, Option<Factors>, &mut [Column], &mut Column),
    pub(super) powers: fn(Isa, Panel, &[Column], &mut [Column]),
    pub(super) curvatures: fn(Isa, Panel, &mut [Column]),
    pub(super) across: fn(Isa, Run, &mut [Column], &mut f64),
}

impl Code {
    pub(crate) const REJECTED: Code = Code {
        row_width: 0,
        shared_width: 0,
        operations: 0,
        has_quick: false,
        share: |_, _| {},
        hoist: |_, _, _, _| {},
        as_written: |_, _, _, _| f64::NAN,
        slopes: |_, _, _, _| {},
        quick: |_, _, _, _, _| {},
        powers: |_, _, _, _| {},
        curvatures: |_, _, _| {},
        across: |_, _, _, _| {},
    };

    pub const fn of<L: Likelihood>() -> Code {
        Code {
            row_width: L::ROW_WIDTH,
            shared_width: L::SHARED_WIDTH,
            operations: L::OPERATIONS,
            has_quick: L::QUICK_OPERATIONS > 0,
            share: L::share,
            hoist: L::hoist,
            as_written: L::as_written,
            slopes: |isa, panel, etas, values| {
                isa.run(Slopes::<L> { panel, etas, values, family: PhantomData });
            },
            quick: |isa, panel, factors, etas, values| {
                if const { L::QUICK_OPERATIONS > 0 } {
                    isa.run(Quick::<L> { panel, factors, etas, values, family: PhantomData });
                }
            },
            powers: |isa, panel, etas, powers| {
                if const { L::HAS_POWER } {
                    isa.run(Powers::<L> { panel, etas, powers, family: PhantomData });
                }
            },
            curvatures: |isa, panel, etas| {
                isa.run(Curvatures::<L> { panel, etas, family: PhantomData });
            },
            across: |isa, run, etas, value| {
                isa.run(Across::<L> { run, etas, value, family: PhantomData });
            },
        }
    }
}
