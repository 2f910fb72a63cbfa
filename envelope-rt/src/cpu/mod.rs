//! The CPU back end: shares tiles of points among threads. Each point's sums run in one fixed order,
//! so results do not depend on the number of threads.

mod cells;
mod likelihood;
mod rows;
pub mod simd;
mod tile;
mod worker;

pub(crate) use cells::CpuTable;
pub use likelihood::{Code, Likelihood};
pub use rows::Probes;

use crate::engine::Watch;
use crate::points::Source;
use crate::{Error, Model};
use nalgebra::DMatrix;
use rayon::prelude::*;
use simd::Isa;
use tile::TILE_POINTS;
use worker::Worker;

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

    /// One row for each point: its gradient, then its value.
    pub(crate) fn at_points(self, model: &Model, points: &DMatrix<f64>) -> DMatrix<f64> {
        let mut results = DMatrix::zeros(points.nrows(), model.l2 + 1);
        let mut columns: Vec<_> = results.as_mut_slice().chunks_mut(points.nrows()).collect();
        self.fill_with(
            model,
            (Source::Matrix(points), 0),
            &mut columns,
            &Watch::default(),
            Worker::gradients_and_value,
        );
        results
    }

    /// Fills the columns of a [`Sink`](crate::engine::Sink), for the source's points from an index on.
    pub(crate) fn fill(
        self,
        model: &Model,
        points: (Source, u64),
        columns: &mut [&mut [f64]],
        watch: &Watch,
    ) -> Result<(), Error> {
        let (first_order, triangles) = columns.split_at_mut(model.l2 + 1);
        self.fill_with(model, points, first_order, watch, Worker::gradients_and_value);
        if !triangles.is_empty() {
            self.fill_with(model, points, triangles, watch, Worker::hessians);
        }
        watch.check()
    }

    /// Fills the columns, all of one length, with what `compute` leaves in a worker's sums.
    fn fill_with<'a>(
        self,
        model: &'a Model,
        (source, first): (Source, u64),
        columns: &mut [&mut [f64]],
        watch: &'a Watch,
        compute: fn(&mut Worker<'a>),
    ) {
        let (count, width) = (columns[0].len(), columns.len());
        let share = share(model, width, count);
        let mut shares: Vec<Vec<&mut [f64]>> =
            (0..count.div_ceil(share)).map(|_| Vec::new()).collect();
        for column in columns {
            shares.iter_mut().zip(column.chunks_mut(share)).for_each(|(all, part)| all.push(part));
        }
        shares.into_par_iter().enumerate().for_each(|(index, mut columns)| {
            let mut worker = Worker::new(self.0, model, width).watched_by(watch);
            let length = columns[0].len();
            for start in (0..length).step_by(TILE_POINTS) {
                let points = TILE_POINTS.min(length - start);
                worker.load(source, first + (index * share + start) as u64, points);
                compute(&mut worker);
                for (column, sum) in columns.iter_mut().zip(&worker.sums) {
                    column[start..start + points].copy_from_slice(&sum.0[..points]);
                }
            }
        });
    }
}

/// How many of `count` points, with `width` results each, a thread takes at a time.
fn share(model: &Model, width: usize, count: usize) -> usize {
    let cost = model.work_per_point() + model.active_rows() * width.saturating_sub(model.l2);
    let even_share = count.div_ceil(SHARES_PER_THREAD * rayon::current_num_threads());
    even_share.max(LEAST_SHARE / cost).max(1).next_multiple_of(TILE_POINTS)
}
