//! The only loops that are compiled for each family: from eta to the likelihood's derivatives.

use super::constants::ModelConstants;
use super::likelihood::{Likelihood, Row};
use crate::simd::{Column, Lanes, PANEL_ROWS, Pair, Quad, Task, vectors};
use std::marker::PhantomData;

/// Past this many operations, narrower vectors keep compile time and stack use in bounds.
pub const LONG_CODE: usize = 300;

/// An unoptimised build gives every temporary its own place on the stack.
const fn needs_scalars<L: Likelihood>() -> bool {
    L::IS_DEBUG_BUILD && (L::OPERATIONS > LONG_CODE || L::QUICK_OPERATIONS > LONG_CODE)
}

/// Runs `self.on` with this vector, unless the code is too long for it.
macro_rules! on_at_most {
    ($task:ident, $vector:ty) => {
        if const { needs_scalars::<L>() } {
            $task.on::<f64>()
        } else if const { L::IS_DEBUG_BUILD || L::IS_MINOR || L::OPERATIONS > LONG_CODE } {
            $task.on::<R>()
        } else {
            $task.on::<$vector>()
        }
    };
}

/// The rows of a panel from `first` on, to be applied to the first `points` points of a tile.
#[derive(Clone, Copy)]
pub struct Panel<'a> {
    pub x: &'a [Column],
    pub offset: &'a Column,
    pub hoisted: &'a [Column],
    pub constants: &'a ModelConstants,
    pub first: usize,
    pub rows: usize,
    pub points: usize,
}

impl<'a> Panel<'a> {
    pub fn with_points(self, points: usize) -> Self {
        Panel { points, ..self }
    }

    #[inline(always)]
    fn row<L: Likelihood>(self, index: usize) -> OneRow<'a> {
        OneRow(&self.hoisted[..L::ROW_WIDTH], (self.first + index) % PANEL_ROWS)
    }
}

#[derive(Clone, Copy)]
struct OneRow<'a>(&'a [Column], usize);

impl<V: Lanes> Row<V> for OneRow<'_> {
    #[inline(always)]
    fn get(self, index: usize) -> V {
        V::splat(self.0[index].0[self.1])
    }
    #[inline(always)]
    fn flag(self, index: usize) -> V::Mask {
        V::flag(Row::<V>::any(self, index))
    }
    #[inline(always)]
    fn any(self, index: usize) -> bool {
        self.0[index].0[self.1] != 0.0
    }
    #[inline(always)]
    fn choose(self, _: usize, new: V, _: V) -> V {
        new
    }
}

#[derive(Clone, Copy)]
struct RowPerLane<'a>(&'a [Column], usize);

impl<V: Lanes> Row<V> for RowPerLane<'_> {
    #[inline(always)]
    fn get(self, index: usize) -> V {
        self.0[index].get(self.1)
    }
    #[inline(always)]
    fn flag(self, index: usize) -> V::Mask {
        !V::splat(0.0).equal(self.get(index))
    }
    #[inline(always)]
    fn any(self, _: usize) -> bool {
        true
    }
    #[inline(always)]
    fn choose(self, index: usize, new: V, old: V) -> V {
        V::select(Row::<V>::flag(self, index), new, old)
    }
}

/// Replaces each eta by its slope, and adds the rows' values to `values`.
pub struct Slopes<'a, L> {
    pub panel: Panel<'a>,
    pub etas: &'a mut [Column],
    pub values: &'a mut Column,
    pub family: PhantomData<L>,
}

impl<L: Likelihood> Task for Slopes<'_, L> {
    #[inline(always)]
    fn run<R: Lanes>(self) {
        on_at_most!(self, Quad<R>);
    }
}

impl<L: Likelihood> Slopes<'_, L> {
    #[inline(always)]
    fn on<V: Lanes>(self) {
        let Slopes { panel, etas, values, .. } = self;
        let shared = &panel.constants.shared[..L::SHARED_WIDTH];
        for part in 0..vectors::<V>(panel.points) {
            let mut value = V::splat(0.0);
            for (index, eta) in etas.iter_mut().enumerate() {
                let slope;
                (value, slope) = L::slope(eta.get(part), panel.row::<L>(index), shared, value);
                eta.set(part, slope);
            }
            values.set(part, value + values.get(part));
        }
    }
}

/// For each row of a panel: the etas of a tile of a grid's factors, and their powers.
#[derive(Clone, Default)]
pub struct FactorTable {
    pub etas: [Column; PANEL_ROWS],
    pub powers: [Column; PANEL_ROWS],
}

/// A tile of points, each the sum of one of the low factors and of the high one in this lane.
#[derive(Clone, Copy)]
pub struct Factors<'a> {
    pub low: &'a FactorTable,
    pub high: &'a FactorTable,
    pub lane: usize,
}

/// Works like [`Slopes`], but in the quick form. If there are `factors`, it takes the etas from them.
pub struct Quick<'a, L> {
    pub panel: Panel<'a>,
    pub factors: Option<Factors<'a>>,
    pub etas: &'a mut [Column],
    pub values: &'a mut Column,
    pub family: PhantomData<L>,
}

impl<L: Likelihood> Task for Quick<'_, L> {
    #[inline(always)]
    fn run<R: Lanes>(self) {
        // Only AVX-512 and NEON have enough registers to work on four vectors at once.
        if const { R::REGISTERS == 32 } {
            on_at_most!(self, Quad<R>)
        } else {
            on_at_most!(self, Pair<R>)
        }
    }
}

impl<L: Likelihood> Quick<'_, L> {
    #[inline(always)]
    fn on<V: Lanes>(self) {
        let Quick { panel, factors, etas, values, .. } = self;
        let shared = &panel.constants.shared[..L::SHARED_WIDTH];
        for part in 0..vectors::<V>(panel.points) {
            let mut sums = [V::splat(0.0); 2];
            for (index, eta) in (0..PANEL_ROWS).zip(&mut *etas) {
                let row = panel.row::<L>(index);
                let inputs = match factors {
                    Some(Factors { low, high, lane }) => [
                        V::splat(high.etas[index].0[lane % PANEL_ROWS]) + low.etas[index].get(part),
                        V::splat(high.powers[index].0[lane % PANEL_ROWS])
                            * low.powers[index].get(part),
                    ],
                    None => [eta.get(part), L::power(eta.get(part), row, shared)],
                };
                let slope;
                (sums, slope) = L::quick(inputs, row, shared, sums);
                eta.set(part, slope);
            }
            values.set(part, unpool::<L, V>(panel.constants, sums) + values.get(part));
        }
    }
}

#[inline(always)]
fn unpool<L: Likelihood, V: Lanes>(constants: &ModelConstants, [value, odds]: [V; 2]) -> V {
    V::splat(constants.whole.weight).mul_add(L::pooled(odds), value)
}

pub struct Powers<'a, L> {
    pub panel: Panel<'a>,
    pub etas: &'a [Column],
    pub powers: &'a mut [Column],
    pub family: PhantomData<L>,
}

impl<L: Likelihood> Task for Powers<'_, L> {
    #[inline(always)]
    fn run<R: Lanes>(self) {
        let Powers { panel, etas, powers, .. } = self;
        for (index, (eta, power)) in etas.iter().zip(powers).enumerate() {
            for part in 0..vectors::<R>(panel.points) {
                power.set(
                    part,
                    L::power::<R>(eta.get(part), panel.row::<L>(index), &panel.constants.shared),
                );
            }
        }
    }
}

/// Replaces each eta by its curvature.
pub struct Curvatures<'a, L> {
    pub panel: Panel<'a>,
    pub etas: &'a mut [Column],
    pub family: PhantomData<L>,
}

impl<L: Likelihood> Task for Curvatures<'_, L> {
    /// One register at a time compiles faster, and the outer products dominate anyway.
    #[inline(always)]
    fn run<R: Lanes>(self) {
        on_at_most!(self, R);
    }
}

impl<L: Likelihood> Curvatures<'_, L> {
    #[inline(always)]
    fn on<V: Lanes>(self) {
        let Curvatures { panel, etas, .. } = self;
        for (index, eta) in etas.iter_mut().enumerate() {
            for part in 0..vectors::<V>(panel.points) {
                eta.set(
                    part,
                    L::curvature::<V>(
                        eta.get(part),
                        panel.row::<L>(index),
                        &panel.constants.shared,
                    ),
                );
            }
        }
    }
}

/// Replaces each eta by its value, with one row in each lane. The rows need not be neighbours.
pub struct Values<'a, L> {
    pub hoisted: &'a [Column],
    pub constants: &'a ModelConstants,
    pub etas: &'a mut Column,
    pub family: PhantomData<L>,
}

impl<L: Likelihood> Task for Values<'_, L> {
    #[inline(always)]
    fn run<R: Lanes>(self) {
        on_at_most!(self, R);
    }
}

impl<L: Likelihood> Values<'_, L> {
    #[inline(always)]
    fn on<V: Lanes>(self) {
        let Values { hoisted, constants, etas, .. } = self;
        let shared = &constants.shared[..L::SHARED_WIDTH];
        for part in 0..vectors::<V>(PANEL_ROWS) {
            let row = RowPerLane(&hoisted[..L::ROW_WIDTH], part);
            etas.set(part, L::slope(etas.get::<V>(part), row, shared, V::splat(0.0)).0);
        }
    }
}

/// Consecutive panels, to be applied to one point.
#[derive(Clone, Copy)]
pub struct PanelRun<'a> {
    pub constants: &'a ModelConstants,
    pub panels: &'a [Column],
    /// The columns in each panel.
    pub width: usize,
    pub coefficients: usize,
    pub rows: usize,
    pub is_quick: bool,
}

/// Replaces each eta by its slope and sums the values, with one row in each lane. In the quick form, that
/// sum is finite only if the slopes are.
pub struct Across<'a, L> {
    pub run: PanelRun<'a>,
    pub etas: &'a mut [Column],
    pub value: &'a mut f64,
    pub family: PhantomData<L>,
}

impl<L: Likelihood> Task for Across<'_, L> {
    #[inline(always)]
    fn run<R: Lanes>(self) {
        on_at_most!(self, R);
    }
}

impl<L: Likelihood> Across<'_, L> {
    #[inline(always)]
    fn on<V: Lanes>(self) {
        let Across { run, etas, value, .. } = self;
        let PanelRun { constants, panels, width, coefficients, rows, is_quick } = run;
        let shared = &constants.shared[..L::SHARED_WIDTH];
        let zero = V::splat(0.0);
        let mut sums = [zero; 2];
        // This becomes NaN if any slope is not finite.
        let mut finite_check = zero;
        for (index, (panel, etas)) in panels.chunks_exact(width).zip(etas).enumerate() {
            let hoisted = &panel[coefficients + 1..][..L::ROW_WIDTH];
            let left = rows - index * PANEL_ROWS;
            for part in 0..vectors::<V>(left) {
                let eta = etas.get(part);
                let row = RowPerLane(hoisted, part);
                let (new, slope) = if const { L::QUICK_OPERATIONS > 0 } && is_quick {
                    L::quick([eta, L::power(eta, row, shared)], row, shared, sums)
                } else {
                    let (value, slope) = L::slope(eta, row, shared, sums[0]);
                    ([value, zero], slope)
                };
                let is_row = PLACES.get::<V>(part).less(V::splat(left as f64));
                sums = [V::select(is_row, new[0], sums[0]), V::select(is_row, new[1], sums[1])];
                let slope = V::select(is_row, slope, zero);
                finite_check = slope.mul_add(zero, finite_check);
                etas.set(part, slope);
            }
        }
        *value =
            if is_quick { unpool::<L, V>(constants, sums) + finite_check } else { sums[0] }.total();
    }
}

/// Each lane's index.
const PLACES: Column = {
    let mut places = Column::ZERO;
    let mut lane = 0;
    while lane < PANEL_ROWS {
        places.0[lane] = lane as f64;
        lane += 1;
    }
    places
};
