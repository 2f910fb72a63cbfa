//! The sampler's cells and candidates on the CPU. `templates/tera/sampler.cl.tera` does the same on a
//! device.

use super::sharing::share;
use super::work::{Strategy, Work};
use super::worker::Worker;
use crate::Error;
use crate::backend::cells::{
    BLOCK_CELLS, CandidateBatch, CellGrid, CellTable, HostCells, LARGEST_PLANE, MOST_TRIALS,
    Outcomes, Repair, Tally, Trial,
};
use crate::backend::partition::Partition;
use crate::backend::random::{Purpose, Stream};
use crate::backend::{Pace, Source};
use crate::simd::{Isa, TILE_POINTS};
use crate::threads::in_parallel;
use envelope_shards::{log_acceptance, truncated_trial};
use rayon::prelude::*;
use std::ops::Range;
use std::sync::Arc;

pub struct CpuTable {
    isa: Isa,
    grid: Arc<CellGrid>,
    first_block: u32,
    cells: Vec<u64>,
    planes: Vec<f64>,
    /// These are logarithms until the table is finished, and then running sums within each block.
    weights: Vec<f64>,
    cell_pace: Pace,
    candidate_pace: Pace,
}

impl CpuTable {
    pub fn new(isa: Isa, grid: Arc<CellGrid>) -> Self {
        let pace = Pace::on_threads(&grid.model);
        CpuTable {
            isa,
            grid,
            first_block: 0,
            cells: Vec::new(),
            planes: Vec::new(),
            weights: Vec::new(),
            cell_pace: pace,
            candidate_pace: pace,
        }
    }

    fn weigh_cells(
        &mut self,
        cells: Vec<u64>,
        limit: f64,
        are_consecutive: bool,
    ) -> Result<Vec<(usize, f64)>, Error> {
        let CellGrid { model, monitor, partition, .. } = &*self.grid;
        let width = model.coefficients + 1;
        let tangents = partition.tangents()?;
        let on_grid = Work::first_order(self.isa, model, Source::Grid(&tangents), monitor);
        let work =
            if are_consecutive { on_grid } else { Work { strategy: Strategy::Tiles, ..on_grid } };
        self.planes.resize(cells.len() * width, 0.0);
        self.weights.resize(cells.len(), 0.0);
        self.cell_pace.each(cells.len(), monitor, |slice| {
            let share = work.share(width, slice.len());
            let planes =
                self.planes[slice.start * width..slice.end * width].par_chunks_mut(share * width);
            let results = planes.zip(self.weights[slice.clone()].par_chunks_mut(share));
            results.zip(cells[slice.clone()].par_chunks(share)).for_each(
                |((planes, weights), cells)| {
                    let mut sums = vec![0.0; planes.len()];
                    let mut columns: Vec<_> = sums.chunks_mut(cells.len()).collect();
                    if are_consecutive {
                        work.one_share(0..model.active_rows(), cells[0], &mut columns);
                    } else {
                        at_tangents(work, partition, cells, &mut columns);
                    }
                    for (index, (plane, weight)) in
                        planes.chunks_mut(width).zip(weights).enumerate()
                    {
                        make_plane(
                            partition,
                            cells[index],
                            columns.iter().map(|column| column[index]),
                            plane,
                        );
                        *weight = partition.log_weight(cells[index], plane);
                    }
                },
            );
            Ok(())
        })?;
        self.cells = cells;
        let all = self.weights.iter().copied().enumerate();
        Ok(all.filter(|(_, weight)| weight.is_nan() || *weight > limit).collect())
    }

    /// Puts a candidate in a lane, and returns its bound, the size of that bound's terms, and its uniform
    /// variate.
    fn propose(
        &self,
        batch: &CandidateBatch,
        item: usize,
        worker: &mut Worker,
        lane: usize,
    ) -> [f64; 3] {
        let run = batch.runs[batch.runs.partition_point(|run| run.start <= item) - 1];
        let candidate = Purpose::Candidate(run.first_candidate + (item - run.start) as u32);
        let mut stream = Stream::new(batch.seed, batch.pass, run.block, candidate);
        let [choice, uniform] = stream.uniforms();

        let start = (run.block - self.first_block) as usize * BLOCK_CELLS;
        let sums = &self.weights[start..self.weights.len().min(start + BLOCK_CELLS)];
        let target = choice * sums[sums.len() - 1];
        let index = start + sums.partition_point(|&sum| sum < target).min(sums.len() - 1);
        let cell = self.cells[index];
        let width = self.grid.partition.axes.len() + 1;
        let plane = &self.planes[index * width..][..width];

        let mut bound = plane[0];
        let mut size = plane[0].abs();
        for (((axis, piece), slope), column) in
            self.grid.partition.pieces_of(cell).zip(&plane[1..]).zip(&mut worker.b)
        {
            let trial = |_| {
                let [u, v] = stream.uniforms();
                let slope = slope + axis.prior_slope;
                truncated_trial(slope, axis.precision, piece.low, piece.high, u, v)
            };
            let z = (0..MOST_TRIALS).map(trial).find(|z| !z.is_nan()).unwrap_or(f64::NAN);
            column.0[lane] = z;
            bound += slope * z;
            size += (slope * z).abs();
        }
        [bound, size, if batch.wanted.contains(&cell) { uniform } else { f64::INFINITY }]
    }

    fn try_share(&self, batch: &CandidateBatch, items: Range<usize>) -> Outcomes {
        let mut worker =
            Worker::new(self.isa, &self.grid.model, 1).monitored_by(&self.grid.monitor);
        let mut outcomes = Outcomes::default();
        let mut trials = Vec::new();
        let tolerance = self.grid.tolerance;
        for first in items.clone().step_by(TILE_POINTS) {
            let points = TILE_POINTS.min(items.end - first);
            worker.points = points;
            trials.clear();
            trials.extend(
                (0..points).map(|lane| self.propose(batch, first + lane, &mut worker, lane)),
            );
            let values = worker.likelihood();
            for (lane, &[bound, size, uniform]) in trials.iter().enumerate() {
                let log_ratio = log_acceptance(bound, size, values.0[lane], tolerance);
                let tally = Tally::of_one(log_ratio, uniform);
                if tally.accepted == 1 {
                    outcomes.points.extend(worker.b.iter().map(|column| column.0[lane]));
                }
                outcomes.tally.add(tally);
            }
        }
        outcomes
    }
}

/// Evaluates the tangents of cells that are not consecutive. The columns receive the gradients and then the
/// values.
fn at_tangents(work: Work, partition: &Partition, cells: &[u64], columns: &mut [&mut [f64]]) {
    let mut worker = Worker::new(work.isa, work.model, columns.len()).monitored_by(work.monitor);
    for (tile, cells) in cells.chunks(TILE_POINTS).enumerate() {
        worker.points = cells.len();
        for (lane, &cell) in cells.iter().enumerate() {
            let pieces = partition.pieces_of(cell).zip(&mut worker.b);
            pieces.for_each(|((_, piece), column)| column.0[lane] = piece.tangent);
        }
        worker.likelihood();
        worker.deliver(0..cells.len(), columns, tile * TILE_POINTS, false);
    }
}

/// Builds a cell's plane from `sums`, which yields the gradient and then the value at the cell's tangent.
fn make_plane(
    partition: &Partition,
    cell: u64,
    sums: impl Iterator<Item = f64>,
    plane: &mut [f64],
) {
    plane.iter_mut().zip(sums).for_each(|(slot, sum)| *slot = sum);
    plane.rotate_right(1);
    let rises =
        partition.pieces_of(cell).zip(&plane[1..]).map(|((_, piece), slope)| slope * piece.tangent);
    let constant = rises.fold(plane[0], |constant, rise| constant - rise);
    plane[0] = if plane[0].abs() + constant.abs() < LARGEST_PLANE { constant } else { f64::NAN };
}

impl CellTable for CpuTable {
    fn weigh(&mut self, cells: Range<u64>, limit: f64) -> Result<Vec<(usize, f64)>, Error> {
        self.first_block = (cells.start / BLOCK_CELLS as u64) as u32;
        self.weigh_cells(cells.collect(), limit, true)
    }

    fn finish(&mut self, repairs: &[(usize, Repair)], log_unit: f64) -> Result<Vec<f64>, Error> {
        self.repair(repairs);
        let total = |block: &mut [f64]| {
            block.iter_mut().fold(0.0, |sum, weight| {
                *weight = sum + (*weight - log_unit).exp();
                *weight
            })
        };
        Ok(self.weights.chunks_mut(BLOCK_CELLS).map(total).collect())
    }

    fn try_candidates(
        &mut self,
        batch: &CandidateBatch,
        outcomes: &mut Outcomes,
    ) -> Result<(), Error> {
        let mut pace = self.candidate_pace;
        pace.each(batch.count, &self.grid.monitor, |slice| {
            let share = share(&self.grid.model, 1, slice.len());
            let starts = slice.clone().step_by(share);
            let parts = in_parallel(starts, |start| {
                self.try_share(batch, start..slice.end.min(start + share))
            });
            parts.into_iter().for_each(|part| outcomes.add(part));
            Ok(())
        })?;
        self.candidate_pace = pace;
        Ok(())
    }
}

impl HostCells for CpuTable {
    fn weigh_list(&mut self, cells: Vec<u64>, limit: f64) -> Result<Vec<(usize, f64)>, Error> {
        self.weigh_cells(cells, limit, false)
    }

    fn repair(&mut self, repairs: &[(usize, Repair)]) {
        for (index, Repair { log_weight, plane }) in repairs {
            self.weights[*index] = *log_weight;
            self.planes[index * plane.len()..][..plane.len()].copy_from_slice(plane);
        }
    }

    fn log_weights(&mut self) -> (&[u64], &mut [f64]) {
        (&self.cells, &mut self.weights)
    }

    fn hold(&mut self, block: u32, planes: Vec<f64>, sums: Vec<f64>) {
        self.first_block = block;
        self.cells = (u64::from(block) * BLOCK_CELLS as u64..).take(sums.len()).collect();
        self.planes = planes;
        self.weights = sums;
    }

    fn trials(&self, batch: &CandidateBatch, items: Range<usize>) -> Vec<Trial> {
        let mut worker = Worker::new(self.isa, &self.grid.model, 1);
        worker.points = items.len();
        let proposed: Vec<_> = items
            .enumerate()
            .map(|(lane, item)| self.propose(batch, item, &mut worker, lane))
            .collect();
        let values = worker.likelihood();
        let trial = |(lane, [bound, size, uniform]): (usize, [f64; 3])| {
            let point = worker.b.iter().map(|column| column.0[lane]).collect();
            Trial { point, bound, size, uniform, value: values.0[lane] }
        };
        proposed.into_iter().enumerate().map(trial).collect()
    }
}
