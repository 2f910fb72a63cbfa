//! Evaluates a grid from tables of its factors. Each point is the sum of a low factor, from the grid's
//! first axes, and a high factor, from the rest. So eta is a sum of two numbers, and its exponential is a
//! product of two. One tile of each kind of factor supplies those numbers for all their pairs.

use super::tile::{Accumulate, Predict};
use super::worker::{Worker, combinations};
use crate::backend::Split;
use crate::family::{FactorTable, Factors, Panel};
use crate::simd::{Column, TILE_POINTS};
use crate::{Grid, Model};
use std::ops::Range;

/// A slice of work should cover several high factors, so the number of low factors times the rows is
/// limited to this.
const MOST_LOW_ROWS: usize = 1 << 23;
const MOST_LOWS: usize = 4096;
const FEWEST_HIGHS: u64 = 8;

/// Chooses the first split that leaves few lanes idle, or else one that is still worth using.
pub fn split(grid: &Grid, model: &Model) -> Option<Split> {
    if model.prior_rows() > 0 || model.joint.is_some() {
        return None;
    }
    let most = MOST_LOWS.min(MOST_LOW_ROWS / model.active_rows().max(1));
    let splits = || grid.splits().filter(|split| split.lows <= most && split.highs >= FEWEST_HIGHS);
    let fills = |share: f64| {
        splits().find(|split| {
            split.lows as f64 >= share * split.lows.next_multiple_of(TILE_POINTS) as f64
        })
    };
    fills(0.97)
        .filter(|split| split.highs >= 32 * FEWEST_HIGHS)
        .or_else(|| fills(0.9))
        .or_else(|| fills(0.75))
}

pub struct Factored<'a> {
    worker: Worker<'a>,
    grid: &'a Grid,
    split: Split,
    /// The coordinates of a tile of high factors. The worker has those of the low ones.
    highs: Vec<Column>,
    tables: Box<[FactorTable; 2]>,
    /// The worker's sums, for each high factor.
    sums: Vec<Vec<Column>>,
}

impl<'a> Factored<'a> {
    pub fn new(worker: Worker<'a>, grid: &'a Grid, split: Split) -> Self {
        let highs = vec![Column::ZERO; grid.axes.len() - split.axes];
        Factored { worker, grid, split, highs, tables: Box::default(), sums: Vec::new() }
    }

    /// Delivers these rows' sums for the points from `first` on.
    pub fn run(&mut self, rows: Range<usize>, first: u64, columns: &mut [&mut [f64]], adds: bool) {
        let lows = self.split.lows as u64;
        let end = first + columns[0].len() as u64;
        for low in (0..lows).step_by(TILE_POINTS) {
            let width = (lows - low).min(TILE_POINTS as u64);
            let highs = (first + 1).saturating_sub(low + width).div_ceil(lows)
                ..end.saturating_sub(low).div_ceil(lows);
            let count = (highs.end - highs.start) as usize;
            let group = count.div_ceil(count.div_ceil(TILE_POINTS).max(1)).max(1);
            self.worker.points = width as usize;
            combinations(
                &self.grid.axes[..self.split.axes],
                low,
                width as usize,
                &mut self.worker.b,
            );
            for high in highs.clone().step_by(group) {
                let count = group.min((highs.end - high) as usize);
                combinations(&self.grid.axes[self.split.axes..], high, count, &mut self.highs);
                self.sum_rows(rows.clone(), count);
                for lane in 0..count {
                    self.finish(rows.clone(), lane);
                    let origin = (high + lane as u64) * lows + low;
                    let start = origin.max(first);
                    let end = end.min(origin + width);
                    let lanes = (start - origin) as usize..(end - origin) as usize;
                    self.worker.deliver(lanes, columns, (start - first) as usize, adds);
                }
            }
        }
    }

    fn sum_rows(&mut self, rows: Range<usize>, highs: usize) {
        let Worker { isa, model, points, .. } = self.worker;
        let code = &model.family.code;
        let is_quick = model.is_quick();
        self.sums.resize(highs.max(self.sums.len()), self.worker.sums.clone());
        self.sums[..highs].iter_mut().for_each(|sums| sums.fill(Column::ZERO));
        for panel in self.worker.panels(rows) {
            self.tabulate(panel, highs);
            let [low, high] = &*self.tables;
            let etas = &mut self.worker.etas[..panel.rows];
            for (lane, sums) in self.sums[..highs].iter_mut().enumerate() {
                let (sums, values) = sums.split_at_mut(model.coefficients);
                if is_quick {
                    (code.quick)(
                        isa,
                        panel,
                        Some(Factors { low, high, lane }),
                        etas,
                        &mut values[0],
                    );
                } else {
                    isa.widely(
                        #[inline(always)]
                        || {
                            for ((etas, low), high) in
                                etas.iter_mut().zip(&low.etas).zip(&high.etas)
                            {
                                let high = high.0[lane];
                                etas.0
                                    .iter_mut()
                                    .zip(&low.0)
                                    .for_each(|(eta, low)| *eta = low + high);
                            }
                        },
                    );
                    (code.slopes)(isa, panel, etas, &mut values[0]);
                }
                isa.run(Accumulate { x: panel.x, weights: etas, sums, points });
            }
        }
    }

    /// Fills the tables of the low and the high factors for one panel. The offset is added to the low
    /// factors.
    fn tabulate(&mut self, panel: Panel, highs: usize) {
        let Worker { isa, model, b, .. } = &self.worker;
        let (low, high) = panel.x.split_at(self.split.axes);
        let sides =
            [(low, panel.offset, b, panel.points), (high, &Column::ZERO, &self.highs, highs)];
        for (FactorTable { etas, powers }, (x, offset, b, points)) in
            self.tables.iter_mut().zip(sides)
        {
            let etas = &mut etas[..panel.rows];
            isa.run(Predict { x, offset, b, etas, points });
            if model.is_quick() {
                (model.family.code.powers)(*isa, panel.with_points(points), etas, powers);
            }
        }
    }

    /// Leaves one high factor's points and their final sums with the worker.
    fn finish(&mut self, rows: Range<usize>, lane: usize) {
        let worker = &mut self.worker;
        std::mem::swap(&mut worker.sums, &mut self.sums[lane]);
        for (b, highs) in worker.b[self.split.axes..].iter_mut().zip(&self.highs) {
            b.0.fill(highs.0[lane]);
        }
        if worker.model.is_quick() {
            worker.redo_carefully(rows.clone(), worker.out_of_reach());
        }
        if rows.start == 0 {
            worker.complete();
        }
    }
}
