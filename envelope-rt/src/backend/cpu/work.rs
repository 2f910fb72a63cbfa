//! Shares points, and the parts of tall data, among threads. Each point's sums run in one fixed order,
//! so results do not depend on the number of threads.

use super::factored::{self, Factored};
use super::point;
use super::sharing::{LEAST_SHARE, PART_ROWS, parts, share};
use super::worker::Worker;
use crate::Model;
use crate::backend::{Monitor, Source, Split};
use crate::simd::{Isa, TILE_POINTS};
use crate::threads::share_columns;
use rayon::prelude::*;
use std::ops::Range;

/// The most partial sums to hold in memory before they are added over the parts.
const WAITING_NUMBERS: usize = 1 << 20;

#[derive(Clone, Copy)]
pub enum Strategy {
    OneByOne,
    Tiles,
    Factored(Split),
    Hessians,
}

#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub isa: Isa,
    pub model: &'a Model,
    pub source: Source<'a>,
    pub strategy: Strategy,
    pub monitor: &'a Monitor,
}

impl<'a> Work<'a> {
    /// Chooses the strategy from the whole source, so that no result depends on how the source is sliced.
    pub fn first_order(
        isa: Isa,
        model: &'a Model,
        source: Source<'a>,
        monitor: &'a Monitor,
    ) -> Self {
        let strategy = match source {
            // With so few points, the four registers of a tile would be at least half empty.
            _ if source.count() <= 2 * isa.lanes() as u64 => Strategy::OneByOne,
            Source::Matrix(_) => Strategy::Tiles,
            Source::Grid(grid) => {
                factored::split(grid, model).map_or(Strategy::Tiles, Strategy::Factored)
            }
        };
        Work { isa, model, source, strategy, monitor }
    }

    /// Works like [`fill`](Self::fill), and also puts Hessians in any columns after the values.
    pub fn fill_all(self, first: u64, columns: &mut [&mut [f64]]) {
        let (first_order, triangles) = columns.split_at_mut(self.model.coefficients + 1);
        self.fill(first, first_order);
        if !triangles.is_empty() {
            Work { strategy: Strategy::Hessians, ..self }.fill(first, triangles);
        }
    }

    /// Fills the columns, all of one length, for the points from `first` on.
    pub fn fill(self, first: u64, columns: &mut [&mut [f64]]) {
        let count = columns[0].len();
        let width = columns.len();
        let rows = self.model.active_rows();
        let is_short = rows <= PART_ROWS || count * self.model.work_per_point() <= LEAST_SHARE;
        // Each share reads all the rows from memory, which is slow unless it has many points.
        let has_many_points = count >= 4 * TILE_POINTS * rayon::current_num_threads()
            && count * width > WAITING_NUMBERS / 8;
        if is_short || has_many_points {
            return self.by_shares(0..rows, first, columns);
        }
        let parts: Vec<_> = parts(0..rows).collect();
        let at_once = (WAITING_NUMBERS / (count * width)).clamp(1, parts.len());
        let mut waiting = vec![0.0; at_once * count * width];
        for parts in parts.chunks(at_once) {
            waiting.par_chunks_mut(count * width).zip(parts).for_each(|(sums, rows)| {
                self.by_shares(
                    rows.clone(),
                    first,
                    &mut sums.chunks_mut(count).collect::<Vec<_>>(),
                );
            });
            for (sums, rows) in waiting.chunks(count * width).zip(parts) {
                for (slot, sum) in columns.iter_mut().flat_map(|column| &mut **column).zip(sums) {
                    *slot = if rows.start == 0 { *sum } else { *slot + sum };
                }
            }
        }
    }

    /// How many of `count` points, with `width` results each, a thread takes at a time.
    pub fn share(self, width: usize, count: usize) -> usize {
        let usual = share(self.model, width, count);
        let Strategy::Factored(split) = self.strategy else { return usual };
        // Building the tables is only worthwhile if a share covers many high factors.
        usual.max(count.div_ceil(2 * rayon::current_num_threads()).min(TILE_POINTS * split.lows))
    }

    fn by_shares(self, rows: Range<usize>, first: u64, columns: &mut [&mut [f64]]) {
        let count = columns[0].len();
        let share = self.share(columns.len(), columns[0].len());
        if count <= share {
            return self.one_share(rows, first, columns);
        }
        let shares = share_columns(columns, share);
        shares.into_par_iter().with_max_len(1).enumerate().for_each(|(index, mut columns)| {
            self.one_share(rows.clone(), first + (index * share) as u64, &mut columns);
        });
    }

    /// Evaluates one thread's share of the points. The sums for the first part of `rows` are stored, and
    /// those for later parts are added to them.
    pub fn one_share(self, rows: Range<usize>, first: u64, columns: &mut [&mut [f64]]) {
        let Work { isa, model, source, strategy, monitor } = self;
        let count = columns[0].len();
        let width = columns.len();
        let worker = || Worker::new(isa, model, width).monitored_by(monitor);
        let parts = parts(rows.clone())
            .take_while(|_| monitor.poll().is_ok())
            .map(|part| (part.clone(), part.start > rows.start));
        match (strategy, source) {
            (Strategy::OneByOne, _) => {
                parts.for_each(|(rows, adds)| self.one_by_one(rows, first, columns, adds))
            }
            (Strategy::Factored(split), Source::Grid(grid)) => {
                let mut factored = Factored::new(worker(), grid, split);
                parts.for_each(|(rows, adds)| factored.run(rows, first, columns, adds));
            }
            _ => {
                let mut worker = worker();
                for (rows, adds) in parts {
                    for start in (0..count).step_by(TILE_POINTS) {
                        worker.load(source, first + start as u64, TILE_POINTS.min(count - start));
                        if let Strategy::Hessians = strategy {
                            worker.hessians(rows.clone());
                        } else {
                            worker.sum_rows(rows.clone());
                            if rows.start == 0 {
                                worker.complete();
                            }
                        }
                        worker.deliver(0..worker.points, columns, start, adds);
                    }
                }
            }
        }
    }

    fn one_by_one(self, rows: Range<usize>, first: u64, columns: &mut [&mut [f64]], adds: bool) {
        let mut sums = vec![0.0; columns.len()];
        for index in 0..columns[0].len() {
            let b = self.source.point(first + index as u64);
            let gradient = &mut sums[..self.model.coefficients];
            sums[self.model.coefficients] =
                point::evaluate(self.isa, self.model, rows.clone(), &b, gradient);
            for (column, sum) in columns.iter_mut().zip(&sums) {
                column[index] = if adds { column[index] + sum } else { *sum };
            }
        }
    }
}
