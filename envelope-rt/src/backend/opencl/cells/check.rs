//! Repeats a little of each of the sampler's kernels on the CPU.

use super::table::{OpenClTable, SEGMENT};
use crate::Error;
use crate::backend::Monitor;
use crate::backend::cells::{BLOCK_CELLS, CandidateBatch, HostCells, Repair, Tally};
use crate::backend::opencl::runner::is_unwritten;
use crate::backend::opencl::verify;
use crate::backend::results::Order;
use envelope_shards::log_acceptance;
use nalgebra::DMatrix;

/// Cells or candidates, next to each other, in one comparison.
const WINDOW: usize = 8;

/// Whether the device and the CPU agree, within rounding, on a sum that both computed from the same
/// numbers. `size` is the size of the sum's terms.
fn agree(got: f64, expected: f64, size: f64) -> bool {
    got == expected || (got - expected).abs() <= 1e-9 * (size + expected.abs()) || !size.is_finite()
}

impl OpenClTable {
    pub(super) fn check_cells(&self) -> Result<(), Error> {
        let runner = self.device.runner()?;
        let model = &self.grid.model;
        let count = self.count();
        let host = &self.device.host;
        let width = model.coefficients + 1;
        let length = WINDOW.min(count);
        for start in [verify::sample(count - length + 1, self.cells.start)[0], count - length] {
            let planes = runner.fetch(&self.planes, start * width..(start + length) * width)?;
            let weights = runner.fetch(&self.weights, start..start + length)?;
            if weights.iter().any(|&weight| is_unwritten(weight)) {
                return Err(self.device.unwritten());
            }
            let cell = |j: usize| self.cells.start + (start + j) as u64;
            let tangent = |j| {
                self.grid.partition.pieces_of(cell(j)).map(|(_, piece)| piece.tangent).collect()
            };
            let tangents: Vec<Vec<f64>> = (0..length).map(tangent).collect();
            let points = DMatrix::from_fn(length, model.coefficients, |j, k| tangents[j][k]);
            let expected = host.at_points(model, &points, Order::First, &Monitor::default());
            // An unusable plane is repaired on the host.
            for (j, plane) in
                planes.chunks(width).enumerate().filter(|(_, plane)| !plane[0].is_nan())
            {
                let rises = || plane[1..].iter().zip(&tangents[j]).map(|(slope, z)| slope * z);
                let size = 1.0 + rises().map(f64::abs).sum::<f64>();
                let expected: Vec<f64> = expected.row(j).iter().copied().collect();
                let value = plane[0] + rises().sum::<f64>();
                let value = if agree(value, expected[model.coefficients], 1e-3 * size) {
                    expected[model.coefficients]
                } else {
                    value
                };
                verify::results(
                    host.by_row(),
                    model,
                    &tangents[j],
                    &[&plane[1..], &[value]].concat(),
                    &expected,
                )
                .map_err(|what| self.device.mark_failed(format!("at cell {}, {what}", cell(j))))?;
                let weight = self.grid.partition.log_weight(cell(j), plane);
                self.device.require(
                    weights[j].is_nan() || agree(weights[j], weight, size),
                    "a cell's weight",
                )?;
            }
        }
        Ok(())
    }

    pub(super) fn check_repair(&self, (index, repair): &(usize, Repair)) -> Result<(), Error> {
        let width = repair.plane.len();
        let plane =
            self.device.runner()?.fetch(&self.planes, index * width..(index + 1) * width)?;
        self.device.require(plane == repair.plane, "a repaired plane")
    }

    /// Picks one block, and returns its index and its total weight as the CPU computes it.
    pub(super) fn sum_one_block(&self, log_unit: f64) -> Result<(usize, f64), Error> {
        let block = verify::sample(self.count().div_ceil(BLOCK_CELLS), self.cells.start)[0];
        let cells = block * BLOCK_CELLS..self.count().min((block + 1) * BLOCK_CELLS);
        let logs = self.device.runner()?.fetch(&self.weights, cells)?;
        Ok((block, logs.iter().map(|log| (log - log_unit).exp()).sum()))
    }

    pub(super) fn check_totals(
        &self,
        totals: &[f64],
        (block, expected): (usize, f64),
    ) -> Result<(), Error> {
        if totals.iter().any(|total| total.is_nan()) {
            return Err(self.device.unwritten());
        }
        self.device.require(agree(totals[block], expected, 1e-280), "a block's weight")
    }

    /// Repeats a few candidates on the CPU, from their random numbers to the `accepted` points. If any
    /// candidate seems to be above the envelope, one such is included, so that a faulty device cannot
    /// refute a true claim of log-concavity.
    pub(super) fn check_candidates(
        &self,
        batch: &CandidateBatch,
        tallies: &[Tally],
        starts: &[u64],
        accepted: &[f64],
    ) -> Result<(), Error> {
        let runner = self.device.runner()?;
        let model = &self.grid.model;
        let tolerance = self.grid.tolerance;
        let scattered = verify::sample(tallies.len(), self.grid.monitor.count())[0];
        let mut segments = (scattered..tallies.len()).chain(0..scattered);
        let worst = tallies.iter().position(|tally| tally.excess > 0.0);
        let segment = worst
            .or_else(|| segments.find(|&segment| tallies[segment].accepted > 0))
            .unwrap_or(scattered);

        let items = segment * SEGMENT..batch.count.min((segment + 1) * SEGMENT);
        let column = |index: usize| {
            runner.fetch(
                &self.candidates.trials,
                index * batch.count + items.start..index * batch.count + items.end,
            )
        };
        let [bounds, sizes, uniforms, values] = [column(0)?, column(1)?, column(2)?, column(3)?];
        let one = |i: usize| {
            Tally::of_one(log_acceptance(bounds[i], sizes[i], values[i], tolerance), uniforms[i])
        };
        let each: Vec<_> = (0..items.len()).map(one).collect();
        let mut sum = Tally::default();
        each.iter().for_each(|tally| sum.add(*tally));
        let got = tallies[segment];
        let is_same = got.accepted == sum.accepted && (got.excess > 0.0) == (sum.excess > 0.0);
        self.device.require(
            is_same && agree(got.ratios as f64, sum.ratios as f64, 1e12),
            "a tally of candidates",
        )?;

        let notable = |is_notable: fn(&Tally) -> bool| each.iter().position(is_notable);
        let offset = notable(|tally| tally.excess > 0.0)
            .or(notable(|tally| tally.accepted > 0))
            .unwrap_or(0);
        let first = items.start + offset;
        let run = batch.runs.partition_point(|run| run.start <= first);
        let end = batch
            .runs
            .get(run)
            .map_or(items.end, |next| next.start.min(items.end))
            .min(first + WINDOW);
        let twin = self.twin(batch.runs[run - 1].block)?;
        for (i, trial) in (offset..).zip(twin.trials(batch, first..end)) {
            let size = 1.0 + trial.size;
            self.device.require(
                uniforms[i] == trial.uniform && agree(bounds[i], trial.bound, size),
                "a candidate",
            )?;
            verify::results(
                self.device.host.by_row(),
                model,
                &trial.point,
                &[values[i]],
                &[trial.value],
            )
            .map_err(|what| self.device.mark_failed(format!("at a candidate, {what}")))?;
            if each[i].accepted > 0 {
                let row =
                    starts[segment] + each[..i].iter().map(|tally| tally.accepted).sum::<u64>();
                let mut pairs =
                    accepted[row as usize * model.coefficients..].iter().zip(&trial.point);
                self.device
                    .require(pairs.all(|(got, z)| agree(*got, *z, 1.0)), "an accepted point")?;
            }
        }
        Ok(())
    }

    /// A table on the CPU that holds a copy of one block.
    fn twin(&self, block: u32) -> Result<Box<dyn HostCells>, Error> {
        let runner = self.device.runner()?;
        let width = self.grid.model.coefficients + 1;
        let first = u64::from(block) * BLOCK_CELLS as u64;
        let start = (first - self.cells.start) as usize;
        let end = self.count().min(start + BLOCK_CELLS);
        let planes = runner.fetch(&self.planes, start * width..end * width)?;
        let sums = runner.fetch(&self.weights, start..end)?;
        let mut twin = self.device.host.cells(self.grid.clone());
        twin.hold(block, planes, sums);
        Ok(twin)
    }
}
