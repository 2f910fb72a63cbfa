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

use crate::Model;
use crate::evaluation::{Output, triangle};
use crate::points::Source;
use rayon::prelude::*;
use simd::Isa;
use tile::TILE_POINTS;
use worker::Worker;

/// A share of less work than this, in multiply-adds, is not worth waking a thread for.
const LEAST_SHARE: usize = 1 << 20;
/// More shares than threads even out threads of unequal speed.
const SHARES_PER_THREAD: usize = 16;
/// About what a row's likelihood costs, in multiply-adds.
const LIKELIHOOD_COST: usize = 32;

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

    pub(crate) fn evaluate(self, model: &Model, source: Source, output: &mut Output) {
        let count = output.values.len();
        if count > 0 {
            let columns = output.gradients.chunks_exact_mut(count).chain([&mut output.values[..]]);
            self.fill(model, source, columns.collect(), Worker::gradients_and_value);
        }
    }

    pub(crate) fn hessians(self, model: &Model, source: Source, triangles: &mut [f64]) {
        let count = triangles.len() / triangle(model.l2);
        if count > 0 {
            self.fill(model, source, triangles.chunks_exact_mut(count).collect(), Worker::hessians);
        }
    }

    /// Fills the columns, all of one length, with what `compute` leaves in a worker's sums.
    fn fill<'a>(
        self,
        model: &'a Model,
        source: Source<'a>,
        columns: Vec<&mut [f64]>,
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
            let mut worker = Worker::new(self.0, model, width);
            let length = columns[0].len();
            for start in (0..length).step_by(TILE_POINTS) {
                let points = TILE_POINTS.min(length - start);
                worker.load(source, index * share + start, points);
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
    let cost = (model.active_rows() + 1) * (width + model.l2 + LIKELIHOOD_COST);
    let even_share = count.div_ceil(SHARES_PER_THREAD * rayon::current_num_threads());
    even_share.max(LEAST_SHARE / cost).max(1).next_multiple_of(TILE_POINTS)
}
