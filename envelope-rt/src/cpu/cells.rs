//! The sampler's cells and candidates on the CPU. `templates/tera/sampler.cl.tera` is its twin.

use super::tile::TILE_POINTS;
use super::work::{Method, Work};
use super::worker::Worker;
use super::{Cpu, share};
use crate::Error;
use crate::engine::Pace;
use crate::points::Source;
use crate::sampler::back_end::*;
use envelope_shards::{log_acceptance, truncated_trial};
use rayon::prelude::*;
use std::ops::Range;
use std::sync::Arc;

pub struct CpuTable {
    cpu: Cpu,
    standard: Arc<Standard>,
    partition: Arc<Partition>,
    first_block: u32,
    cells: Vec<u64>,
    planes: Vec<f64>,
    /// Logarithms until the table is finished, and then running sums within each block.
    weights: Vec<f64>,
    /// For cells, and for candidates.
    paces: [Pace; 2],
}

/// One candidate, short of its verdict.
pub struct Trial {
    pub point: Vec<f64>,
    pub bound: f64,
    pub size: f64,
    pub hurdle: f64,
    pub value: f64,
}

impl CpuTable {
    pub fn new(standard: Arc<Standard>, partition: Arc<Partition>) -> Self {
        let (cells, planes, weights) = Default::default();
        let (cpu, paces) = (standard.rows.cpu, [Pace::on_cpu(&standard.model); 2]);
        CpuTable { cpu, standard, partition, first_block: 0, cells, planes, weights, paces }
    }

    /// The same, holding a copy of one finished block.
    pub fn holding(self, block: u32, planes: Vec<f64>, weights: Vec<f64>) -> Self {
        let cells = (u64::from(block) * BLOCK_CELLS as u64..).take(weights.len()).collect();
        CpuTable { first_block: block, cells, planes, weights, ..self }
    }

    /// As [`Table::weigh`], for any list of cells.
    pub fn weigh_list(&mut self, cells: Vec<u64>, limit: f64) -> Result<Vec<(usize, f64)>, Error> {
        self.weigh_cells(cells, limit, false)
    }

    fn weigh_cells(
        &mut self,
        cells: Vec<u64>,
        limit: f64,
        are_consecutive: bool,
    ) -> Result<Vec<(usize, f64)>, Error> {
        let (model, watch, partition) =
            (&self.standard.model, &self.standard.rows.watch, &self.partition);
        let (width, tangents) = (model.l2 + 1, partition.tangents()?);
        let on_grid = Work::first_order(self.cpu.0, model, Source::Grid(&tangents), watch);
        let work =
            if are_consecutive { on_grid } else { Work { method: Method::Tiles, ..on_grid } };
        self.planes.resize(cells.len() * width, 0.0);
        self.weights.resize(cells.len(), 0.0);
        self.paces[0].each(cells.len(), watch, |slice| {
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

    pub fn repair(&mut self, repairs: &[(usize, Repair)]) {
        for (index, Repair { log_weight, plane }) in repairs {
            self.weights[*index] = *log_weight;
            self.planes[index * plane.len()..][..plane.len()].copy_from_slice(plane);
        }
    }

    /// Each cell and its log weight, before the table is finished.
    pub fn log_weights(&mut self) -> impl Iterator<Item = (u64, &mut f64)> {
        self.cells.iter().copied().zip(&mut self.weights)
    }

    /// Puts a candidate in a lane, and returns its bound, the size of that, and its hurdle.
    fn propose(&self, batch: &Batch, item: usize, worker: &mut Worker, lane: usize) -> [f64; 3] {
        let run = batch.runs[batch.runs.partition_point(|run| run.start <= item) - 1];
        let candidate = Purpose::Candidate(run.first_candidate + (item - run.start) as u32);
        let mut stream = Stream::new(batch.seed, batch.pass, run.block, candidate);
        let [choice, hurdle] = stream.uniforms();

        let start = (run.block - self.first_block) as usize * BLOCK_CELLS;
        let sums = &self.weights[start..self.weights.len().min(start + BLOCK_CELLS)];
        let target = choice * sums[sums.len() - 1];
        let index = start + sums.partition_point(|&sum| sum < target).min(sums.len() - 1);
        let (cell, width) = (self.cells[index], self.partition.axes.len() + 1);
        let plane = &self.planes[index * width..][..width];

        let (mut bound, mut size) = (plane[0], plane[0].abs());
        for (((axis, piece), slope), column) in
            self.partition.pieces_of(cell).zip(&plane[1..]).zip(&mut worker.b)
        {
            let trial = |_| {
                let ([u, v], slope) = (stream.uniforms(), slope + axis.prior_slope);
                truncated_trial(slope, axis.precision, piece.low, piece.high, u, v)
            };
            let z = (0..MOST_TRIALS).map(trial).find(|z| !z.is_nan()).unwrap_or(f64::NAN);
            column.0[lane] = z;
            bound += slope * z;
            size += (slope * z).abs();
        }
        [bound, size, if batch.wanted.contains(&cell) { hurdle } else { f64::INFINITY }]
    }

    /// At most one tile of them.
    pub fn trials(&self, batch: &Batch, items: Range<usize>) -> Vec<Trial> {
        let mut worker = Worker::new(self.cpu.0, &self.standard.model, 1);
        worker.points = items.len();
        let proposed: Vec<_> = items
            .enumerate()
            .map(|(lane, item)| self.propose(batch, item, &mut worker, lane))
            .collect();
        let values = worker.likelihood();
        let trial = |(lane, [bound, size, hurdle]): (usize, [f64; 3])| {
            let point = worker.b.iter().map(|column| column.0[lane]).collect();
            Trial { point, bound, size, hurdle, value: values.0[lane] }
        };
        proposed.into_iter().enumerate().map(trial).collect()
    }

    fn try_share(&self, batch: &Batch, items: Range<usize>) -> Harvest {
        let mut worker =
            Worker::new(self.cpu.0, &self.standard.model, 1).watched_by(&self.standard.rows.watch);
        let (mut harvest, mut trials) = (Harvest::default(), Vec::new());
        let tolerance = self.standard.tolerance();
        for first in items.clone().step_by(TILE_POINTS) {
            let points = TILE_POINTS.min(items.end - first);
            worker.points = points;
            trials.clear();
            trials.extend(
                (0..points).map(|lane| self.propose(batch, first + lane, &mut worker, lane)),
            );
            let values = worker.likelihood();
            for (lane, &[bound, size, hurdle]) in trials.iter().enumerate() {
                let log_ratio = log_acceptance(bound, size, values.0[lane], tolerance);
                let tally = Tally::of_one(log_ratio, hurdle);
                if tally.accepted == 1 {
                    harvest.points.extend(worker.b.iter().map(|column| column.0[lane]));
                }
                harvest.tally.add(tally);
            }
        }
        harvest
    }
}

/// Fills the gradients' columns and then the values', for scattered cells.
fn at_tangents(work: Work, partition: &Partition, cells: &[u64], columns: &mut [&mut [f64]]) {
    let mut worker = Worker::new(work.isa, work.model, columns.len()).watched_by(work.watch);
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

/// From the gradient and then the value at the cell's tangent.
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

impl Table for CpuTable {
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

    fn try_candidates(&mut self, batch: &Batch, harvest: &mut Harvest) -> Result<(), Error> {
        let mut pace = self.paces[1];
        pace.each(batch.count, &self.standard.rows.watch, |slice| {
            let share = share(&self.standard.model, 1, slice.len());
            let starts = slice.clone().into_par_iter().step_by(share);
            let parts =
                starts.map(|start| self.try_share(batch, start..slice.end.min(start + share)));
            parts.collect::<Vec<_>>().into_iter().for_each(|part| harvest.add(part));
            Ok(())
        })?;
        self.paces[1] = pace;
        Ok(())
    }
}
