//! The joint form of a family, in which a row has several predictors.

use super::constants::RowSummary;
use super::likelihood::{Round, Row};
use super::passes::{LONG_CODE, Panel};
use crate::simd::{Column, Isa, Lanes, Pair, Quad, Task, vectors};
use std::marker::PhantomData;

/// Up to this many operations, the slopes take several registers at once. That is faster, but every build of the
/// declaration pays for the copies.
const LONG_JOINT_CODE: usize = 3 * LONG_CODE;

/// What the Rust template implements for a joint form. The items that a [`Likelihood`](super::Likelihood) has
/// too mean the same here.
#[doc(hidden)]
pub trait JointLikelihood {
    const IS_DEBUG_BUILD: bool;
    const OPERATIONS: usize;
    const COST: usize = Self::OPERATIONS;
    const ROW_WIDTH: usize;
    const SHARED_WIDTH: usize;
    const PREDICTORS: usize;
    /// For each term that is free of eta, the observed columns that it reads. It is the same in all rows that
    /// agree in those and in the parameters' predictors, so one of them can take the sum of their coefficients.
    const MERGED_COLUMNS: &'static [&'static [usize]] = &[];

    fn share(_params: &[f64], _shared: &mut [f64]) {}
    /// The merged coefficients follow the row's own values in `obs`.
    fn hoist(_params: &[f64], _obs: &[f64], _row: &mut [f64], _: &mut RowSummary) {}
    /// The row's own coefficient of each merged term.
    fn merged_coefficients(_params: &[f64], _obs: &[f64], _coefficients: &mut [f64]) {}
    /// Replaces the predictors by the slopes in them, and returns the value.
    fn slopes<V: Lanes>(place: Place, row: impl Row<V>, shared: &[f64], memo: &mut Memo<V>) -> V;
    /// Replaces the predictors by the second derivatives, in the order of [`pair`].
    fn curvatures<V: Lanes>(place: Place, row: impl Row<V>, shared: &[f64]);

    fn as_written(_params: &[f64], _obs: &[f64], _etas: &[f64], _: Round) -> f64 {
        f64::NAN
    }
}

/// The place of one second derivative among those of this many predictors. The diagonal comes first, and then
/// what lies below it, row by row.
pub fn pair(predictors: usize, j: usize, other: usize) -> usize {
    let later = j.max(other);
    if j == other { j } else { predictors + later * (later - 1) / 2 + j.min(other) }
}

/// One vector in each of some columns that lie `stride` apart.
#[doc(hidden)]
pub struct Place<'a> {
    columns: &'a mut [Column],
    stride: usize,
    part: usize,
}

impl Place<'_> {
    #[inline(always)]
    pub fn load<V: Lanes, const N: usize>(&self) -> [V; N] {
        let mut vectors = [V::splat(0.0); N];
        for (index, vector) in vectors.iter_mut().enumerate() {
            *vector = self.columns[index * self.stride].get(self.part);
        }
        vectors
    }

    #[inline(always)]
    pub fn store<V: Lanes, const N: usize>(&mut self, vectors: [V; N]) {
        for (index, vector) in vectors.iter().enumerate() {
            self.columns[index * self.stride].set(self.part, *vector);
        }
    }
}

/// The compiler keeps no more results than this, and a row has fewer predictors.
const MEMO_CAPACITY: usize = 12;

/// Results that depend on the parameters' predictors alone, so that rows which agree in those share them.
#[doc(hidden)]
pub struct Memo<V> {
    keys: [V; MEMO_CAPACITY],
    pub results: [V; MEMO_CAPACITY],
}

impl<V: Lanes> Memo<V> {
    #[inline(always)]
    fn empty() -> Self {
        Memo { keys: [V::splat(f64::NAN); _], results: [V::splat(0.0); _] }
    }

    /// Takes these predictors, and says whether they differ from the last, so that the results must be renewed.
    #[inline(always)]
    pub fn moves_to<const N: usize>(&mut self, keys: [V; N]) -> bool {
        let mut differences = 0;
        for (index, key) in keys.iter().enumerate() {
            differences |= V::bits(!key.equal(self.keys[index]));
            self.keys[index] = *key;
        }
        differences != 0
    }
}

/// Rows of one panel, with lanes across a tile of points or, for one point, across the rows. One pass serves
/// both, since a second would add as much again to every declaration's build.
#[derive(Clone, Copy)]
pub struct JointPanel<'a> {
    pub hoisted: &'a [Column],
    pub shared: &'a [f64],
    /// The first row, if each has columns of its own. Otherwise each lane holds one row.
    pub first: Option<usize>,
    /// The columns that each predictor has: one for each row, or one for all.
    pub columns: usize,
    pub lanes: usize,
}

impl<'a> JointPanel<'a> {
    pub fn across_points(panel: Panel<'a>) -> Self {
        let Panel { hoisted, constants, first, rows, points, .. } = panel;
        JointPanel {
            hoisted,
            shared: &constants.shared,
            first: Some(first),
            columns: rows,
            lanes: points,
        }
    }

    /// The panel must start at its first row.
    pub fn across_rows(panel: Panel<'a>) -> Self {
        JointPanel { first: None, columns: 1, lanes: panel.rows, ..Self::across_points(panel) }
    }
}

#[derive(Clone, Copy)]
struct EitherRow<'a> {
    hoisted: &'a [Column],
    row: Option<usize>,
    part: usize,
}

impl<V: Lanes> Row<V> for EitherRow<'_> {
    #[inline(always)]
    fn get(self, index: usize) -> V {
        let column = &self.hoisted[index];
        match self.row {
            Some(row) => V::splat(column.0[row % column.0.len()]),
            None => column.get(self.part),
        }
    }
    #[inline(always)]
    fn flag(self, index: usize) -> V::Mask {
        !V::splat(0.0).equal(self.get(index))
    }
    #[inline(always)]
    fn any(self, index: usize) -> bool {
        let column = &self.hoisted[index].0;
        match self.row {
            Some(row) => column[row % column.len()] != 0.0,
            None => V::bits(Row::<V>::flag(self, index)) != 0,
        }
    }
    #[inline(always)]
    fn choose(self, index: usize, new: V, old: V) -> V {
        V::select(Row::<V>::flag(self, index), new, old)
    }
}

/// Computes the slopes and adds the values to `values` or, at second order, computes the curvatures.
struct JointPass<'a, L, const IS_SECOND: bool> {
    panel: JointPanel<'a>,
    etas: &'a mut [Column],
    values: &'a mut Column,
    family: PhantomData<L>,
}

impl<L: JointLikelihood, const IS_SECOND: bool> Task for JointPass<'_, L, IS_SECOND> {
    #[inline(always)]
    fn run<R: Lanes>(self) {
        // An unoptimised build gives every temporary its own place on the stack.
        if const { L::IS_DEBUG_BUILD && L::OPERATIONS > LONG_CODE } {
            self.on::<f64>()
        } else if const {
            L::IS_DEBUG_BUILD || IS_SECOND || R::LANES == 1 || L::OPERATIONS > LONG_JOINT_CODE
        } {
            self.on::<R>()
        } else if const { L::OPERATIONS > LONG_CODE } {
            self.on::<Pair<R>>()
        } else {
            self.on::<Quad<R>>()
        }
    }
}

impl<L: JointLikelihood, const IS_SECOND: bool> JointPass<'_, L, IS_SECOND> {
    #[inline(always)]
    fn on<V: Lanes>(self) {
        let JointPass { panel, etas, values, .. } = self;
        let hoisted = &panel.hoisted[..L::ROW_WIDTH];
        let shared = &panel.shared[..L::SHARED_WIDTH];
        for part in 0..vectors::<V>(panel.lanes) {
            let mut memo = Memo::empty();
            let mut value = values.get::<V>(part);
            for column in 0..panel.columns {
                let row = EitherRow { hoisted, row: panel.first.map(|first| first + column), part };
                let place = Place { columns: &mut etas[column..], stride: panel.columns, part };
                if const { IS_SECOND } {
                    L::curvatures::<V>(place, row, shared);
                } else {
                    value = value + L::slopes::<V>(place, row, shared, &mut memo);
                }
            }
            values.set(part, value);
        }
    }
}

type JointLoop = fn(Isa, JointPanel, &mut [Column], &mut Column);

#[inline(never)]
fn pass<L: JointLikelihood, const IS_SECOND: bool>(
    isa: Isa,
    panel: JointPanel,
    etas: &mut [Column],
    values: &mut Column,
) {
    let pass = JointPass::<L, IS_SECOND> { panel, etas, values, family: PhantomData };
    // The curvatures are the longest code, and their outer products take most of the time anyway.
    if const { IS_SECOND } { isa.run_minor(pass) } else { isa.run(pass) }
}

/// A [`JointLikelihood`]'s loops, with its type erased.
#[derive(Clone, Copy)]
pub struct JointCode {
    pub predictors: usize,
    pub slopes: JointLoop,
    pub curvatures: JointLoop,
}

impl JointCode {
    pub const fn of<L: JointLikelihood>() -> Self {
        JointCode {
            predictors: L::PREDICTORS,
            slopes: pass::<L, false>,
            curvatures: pass::<L, true>,
        }
    }

    /// Runs a pass for the first predictor alone. The panel's last hoisted values are the other predictors.
    pub(super) fn frozen(
        self,
        pass: JointLoop,
        isa: Isa,
        panel: Panel,
        etas: &mut [Column],
        values: &mut Column,
    ) {
        let rows = etas.len();
        let mut all = etas.to_vec();
        for frozen in &panel.hoisted[panel.hoisted.len() + 1 - self.predictors..] {
            all.extend(frozen.0[panel.first..][..rows].iter().map(|&eta| Column([eta; _])));
        }
        all.resize(rows * self.predictors * (self.predictors + 1) / 2, Column::ZERO);
        pass(isa, JointPanel::across_points(Panel { rows, ..panel }), &mut all, values);
        etas.copy_from_slice(&all[..rows]);
    }
}
