//! A likelihood's loops behind function pointers.

use super::constants::{ModelConstants, RowSummary};
use super::likelihood::{Likelihood, Round};
use super::passes::{Across, Curvatures, Factors, Panel, PanelRun, Powers, Quick, Slopes, Values};
use crate::simd::{Column, Isa};
use std::marker::PhantomData;

/// A [`Likelihood`] with its type erased, so that a model need not be generic. The functions that take
/// an instruction set run the passes of the same names.
pub struct Code {
    pub(crate) row_width: usize,
    pub(crate) shared_width: usize,
    pub(crate) operations: usize,
    pub(crate) cost: usize,
    pub(crate) has_quick: bool,
    pub(crate) share: fn(&[f64], &mut [f64]),
    pub(crate) hoist: fn(&[f64], &[f64], &mut [f64], &mut RowSummary),
    pub(crate) as_written: fn(&[f64], &[f64], f64, Round) -> f64,
    pub(crate) slopes: fn(Isa, Panel, &mut [Column], &mut Column),
    pub(crate) quick: fn(Isa, Panel, Option<Factors>, &mut [Column], &mut Column),
    pub(crate) powers: fn(Isa, Panel, &[Column], &mut [Column]),
    pub(crate) curvatures: fn(Isa, Panel, &mut [Column]),
    pub(crate) across: fn(Isa, PanelRun, &mut [Column], &mut f64),
    pub(crate) values: fn(Isa, &[Column], &ModelConstants, &mut Column),
}

impl Code {
    pub(crate) const REJECTED: Code = Code {
        row_width: 0,
        shared_width: 0,
        operations: 0,
        cost: 0,
        has_quick: false,
        share: |_, _| {},
        hoist: |_, _, _, _| {},
        as_written: |_, _, _, _| f64::NAN,
        slopes: |_, _, _, _| {},
        quick: |_, _, _, _, _| {},
        powers: |_, _, _, _| {},
        curvatures: |_, _, _| {},
        across: |_, _, _, _| {},
        values: |_, _, _, _| {},
    };

    /// The loops of this likelihood.
    pub const fn of<L: Likelihood>() -> Code {
        Code {
            row_width: L::ROW_WIDTH,
            shared_width: L::SHARED_WIDTH,
            operations: L::OPERATIONS,
            cost: L::COST,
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
            values: |isa, hoisted, constants, etas| {
                if const { !L::IS_MINOR } {
                    isa.run(Values::<L> { hoisted, constants, etas, family: PhantomData });
                }
            },
        }
    }
}
