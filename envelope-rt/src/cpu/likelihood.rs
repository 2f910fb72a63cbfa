//! The only pass that is compiled for each family: from eta to the likelihood's derivatives.

use super::simd::{Isa, Lanes, Quad, Task};
use super::tile::{Block, Column};
use std::marker::PhantomData;

/// What the Rust template implements. `row` holds a row's hoisted values, and `shared` those that
/// depend on the parameters alone.
pub trait Likelihood {
    /// Of the crate that holds the declaration.
    const IS_DEBUG_BUILD: bool;
    const OPERATIONS: usize;
    const ROW_WIDTH: usize;
    const SHARED_WIDTH: usize;

    fn share(params: &[f64], shared: &mut [f64]);
    /// Fills `row`, and returns the part of the negative log-likelihood that is free of eta.
    fn hoist(params: &[f64], obs: &[f64], row: &mut [f64]) -> f64;
    /// `value` plus the other part, and its derivative.
    fn slope<V: Lanes>(eta: V, row: &[f64], shared: &[f64], value: V) -> (V, V);
    fn curvature<V: Lanes>(eta: V, row: &[f64], shared: &[f64]) -> V;
}

/// A [`Likelihood`] with its type erased, so that a model need not be generic.
pub struct Code {
    pub(crate) row_width: usize,
    pub(crate) shared_width: usize,
    pub(crate) share: fn(&[f64], &mut [f64]),
    pub(crate) hoist: fn(&[f64], &[f64], &mut [f64]) -> f64,
    /// Replaces each eta by its slope, and adds the block's values to the last argument.
    pub(super) slopes: fn(Isa, Block, &mut [Column], &mut Column),
    /// Replaces each eta by its curvature.
    pub(super) curvatures: fn(Isa, Block, &mut [Column]),
}

impl Code {
    pub(crate) const REJECTED: Code = Code {
        row_width: 0,
        shared_width: 0,
        share: |_, _| {},
        hoist: |_, _, _| f64::NAN,
        slopes: |_, _, _, _| {},
        curvatures: |_, _, _| {},
    };

    pub const fn of<L: Likelihood>() -> Code {
        Code {
            row_width: L::ROW_WIDTH,
            shared_width: L::SHARED_WIDTH,
            share: L::share,
            hoist: L::hoist,
            slopes: |isa, block, etas, values| {
                isa.run(Slopes::<L> { block, etas, values, family: PhantomData })
            },
            curvatures: |isa, block, etas| {
                isa.run(Curvatures::<L> { block, etas, family: PhantomData })
            },
        }
    }
}

struct Slopes<'a, L> {
    block: Block<'a>,
    etas: &'a mut [Column],
    values: &'a mut Column,
    family: PhantomData<L>,
}

/// Past this many operations, narrower vectors keep compile time and stack use in bounds.
const LONG_CODE: usize = 300;

/// An unoptimised build gives every temporary its own place on the stack.
const fn needs_scalars<L: Likelihood>() -> bool {
    L::IS_DEBUG_BUILD && L::OPERATIONS > LONG_CODE
}

impl<L: Likelihood> Task for Slopes<'_, L> {
    #[inline(always)]
    fn run<R: Lanes>(self) {
        if const { needs_scalars::<L>() } {
            self.on::<f64>();
        } else if const { L::IS_DEBUG_BUILD || L::OPERATIONS > LONG_CODE } {
            self.on::<R>();
        } else {
            self.on::<Quad<R>>();
        }
    }
}

impl<L: Likelihood> Slopes<'_, L> {
    #[inline(always)]
    fn on<V: Lanes>(self) {
        let Slopes { block, etas, values, .. } = self;
        let shared = &block.shared[..L::SHARED_WIDTH];
        for part in 0..block.parts::<V>() {
            let mut value = V::splat(0.0);
            for (record, eta) in block.records().zip(&mut *etas) {
                let row = &record[block.l2 + 1..][..L::ROW_WIDTH];
                let slope;
                (value, slope) = L::slope(eta.get(part), row, shared, value);
                eta.set(part, slope);
            }
            values.set(part, value + values.get(part));
        }
    }
}

struct Curvatures<'a, L> {
    block: Block<'a>,
    etas: &'a mut [Column],
    family: PhantomData<L>,
}

impl<L: Likelihood> Task for Curvatures<'_, L> {
    /// One register at a time compiles faster, and the outer products dominate anyway.
    #[inline(always)]
    fn run<R: Lanes>(self) {
        if const { needs_scalars::<L>() } { self.on::<f64>() } else { self.on::<R>() }
    }
}

impl<L: Likelihood> Curvatures<'_, L> {
    #[inline(always)]
    fn on<V: Lanes>(self) {
        let Curvatures { block, etas, .. } = self;
        for (record, eta) in block.records().zip(etas) {
            for part in 0..block.parts::<V>() {
                eta.set(
                    part,
                    L::curvature::<V>(eta.get(part), &record[block.l2 + 1..], block.shared),
                );
            }
        }
    }
}
