//! The CPU back end.

mod cells;
mod factored;
mod likelihood;
mod passes;
mod point;
mod rows;
pub mod simd;
mod tile;
mod work;
mod worker;

pub(crate) use cells::CpuTable;
pub use likelihood::{Code, Likelihood, Round, Row};
pub use rows::Probes;
pub(crate) use tile::{Column, PANEL_ROWS};

use crate::engine::Watch;
use crate::evaluation::settle_one;
use crate::points::Source;
use crate::{Error, Model};
use nalgebra::DMatrix;
use simd::Isa;
use std::ops::Range;
use tile::TILE_POINTS;
use work::{Method, Work};

/// Rows are summed in parts of this many, and the parts in order. One stays in the second-level cache.
const PART_ROWS: usize = 2048;
/// A share of less work than this, in multiply-adds, is not worth waking a thread for.
const LEAST_SHARE: usize = 1 << 20;
/// More shares than threads even out threads of unequal speed.
const SHARES_PER_THREAD: usize = 16;

#[derive(Clone, Copy)]
pub struct Cpu(Isa);

impl Cpu {
    pub fn all() -> impl Iterator<Item = Cpu> {
        Isa::available().map(Cpu)
    }

    pub fn best() -> Cpu {
        Cpu::all().next().unwrap_or(Cpu(Isa::PORTABLE))
    }

    pub fn name(self) -> String {
        format!("{}, up to {} threads", self.0.name(), rayon::current_num_threads())
    }

    pub(crate) fn points_at_once() -> usize {
        TILE_POINTS * rayon::current_num_threads()
    }

    /// One row for each point: its gradient, then its value. No bit depends on the other points.
    pub(crate) fn at_points(self, model: &Model, points: &DMatrix<f64>) -> DMatrix<f64> {
        self.watched(model, points, model.l2 + 1, &Watch::default())
    }

    /// The same, and then the Hessian's triangle if the width has room for it.
    pub(crate) fn watched(
        self,
        model: &Model,
        points: &DMatrix<f64>,
        width: usize,
        watch: &Watch,
    ) -> DMatrix<f64> {
        let mut results = DMatrix::zeros(points.nrows(), width);
        let mut columns: Vec<_> = results.as_mut_slice().chunks_mut(points.nrows()).collect();
        let source = Source::Matrix(points);
        Work { isa: self.0, model, source, method: Method::Tiles, watch }.fill_all(0, &mut columns);
        results
    }

    /// Fills the columns of a [`Sink`](crate::engine::Sink), for the source's points from an index on.
    pub(crate) fn fill(
        self,
        model: &Model,
        (source, first): (Source, u64),
        columns: &mut [&mut [f64]],
        watch: &Watch,
    ) -> Result<(), Error> {
        Work::first_order(self.0, model, source, watch).fill_all(first, columns);
        watch.check()
    }

    /// [`Engine::evaluate_one`](crate::Engine::evaluate_one).
    pub(crate) fn checked_at_point(
        self,
        model: &Model,
        point: &[f64],
        gradient: &mut [f64],
    ) -> Result<f64, Error> {
        model.check_point("point", point)?;
        model.check_length("gradient", gradient)?;
        settle_one(self.at_point(model, point, gradient), gradient)
    }

    /// On this thread, without allocating.
    pub(crate) fn at_point(self, model: &Model, point: &[f64], gradient: &mut [f64]) -> f64 {
        point::evaluate(self.0, model, 0..model.active_rows(), point, gradient)
    }
}

/// There is always one, since the first also takes the prior.
fn parts(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    (rows.start..rows.end.max(1))
        .step_by(PART_ROWS)
        .map(move |start| start..rows.end.min(start + PART_ROWS))
}

/// How many of `count` points, with `width` results each, a thread takes at a time, in whole tiles.
fn share(model: &Model, width: usize, count: usize) -> usize {
    let cost = model.work_per_point() + model.active_rows() * width.saturating_sub(model.l2);
    let even_share = count.div_ceil(SHARES_PER_THREAD * rayon::current_num_threads());
    even_share.max(LEAST_SHARE / cost).max(1).next_multiple_of(TILE_POINTS)
}
