//! One table of cells over all the devices of a placement, each of which takes an equal range of its blocks.

use crate::Error;
use crate::backend::Device;
use crate::backend::cells::{
    BLOCK_CELLS, CandidateBatch, CandidateRun, CellGrid, CellTable, Outcomes, Repair,
};
use crate::engine::{Failures, Placement};
use crate::sampler::tuning::Tuning;
use crate::threads::at_once;
use std::ops::Range;
use std::sync::Arc;

/// A table split among devices. Its methods do what those of a [`CellTable`] do, and say which devices have
/// failed.
#[derive(Default)]
pub struct SplitTable {
    pub devices: Vec<Arc<dyn Device>>,
    tables: Vec<Box<dyn CellTable>>,
    /// How many cells, and how many candidates, one device takes at a time.
    pub capacity: usize,
    /// The first cell that is loaded.
    first: u64,
    /// The cells in each table but the last.
    share: usize,
    /// How many tables have any cells.
    used: usize,
}

impl SplitTable {
    pub fn new(
        placement: &Placement,
        grid: &Arc<CellGrid>,
        tuning: Tuning,
    ) -> Result<Self, Failures> {
        let devices = placement.devices().to_vec();
        let numbers =
            devices.iter().map(|device| device.chunk_numbers()).fold(usize::MAX, usize::min);
        // A cell takes a weight, a constant and a slope on each axis.
        let fitting = numbers / (grid.partition.axes.len() + 2);
        let capacity = tuning.chunk.unwrap_or(fitting).max(1).next_multiple_of(BLOCK_CELLS);
        let open = |device: &Arc<dyn Device>| {
            let distorted = device.is_host().then(|| tuning.distorted(&**placement.host(), grid));
            distorted
                .flatten()
                .map_or_else(|| device.clone().cell_table(grid.clone(), capacity), Ok)
        };
        let tables = Failures::gather(devices.iter().map(open))?;
        Ok(SplitTable { devices, tables, capacity, ..SplitTable::default() })
    }

    /// The most cells that it holds.
    pub fn most_cells(&self) -> usize {
        self.capacity * self.tables.len()
    }

    /// Runs `work` on each table in use, and passes it the index of that table's first cell.
    fn each<T: Send>(
        &mut self,
        work: impl Fn(&mut dyn CellTable, usize) -> Result<T, Error> + Sync,
    ) -> Result<Vec<T>, Failures> {
        let tables = self.tables[..self.used].iter_mut().zip((0..).step_by(self.share));
        let work = &work;
        Failures::gather(at_once(
            tables.map(|(table, start)| move || work(&mut **table, start)).collect(),
        ))
    }

    pub fn weigh(&mut self, cells: Range<u64>, limit: f64) -> Result<Vec<(usize, f64)>, Failures> {
        let count = (cells.end - cells.start) as usize;
        let share = count.div_ceil(self.tables.len()).next_multiple_of(BLOCK_CELLS);
        self.first = cells.start;
        self.share = share;
        self.used = count.div_ceil(share);
        let parts = self.each(|table, start| {
            let first = cells.start + start as u64;
            let heavy = table.weigh(first..cells.end.min(first + share as u64), limit)?;
            Ok(heavy.into_iter().map(move |(index, weight)| (start + index, weight)))
        })?;
        Ok(parts.into_iter().flatten().collect())
    }

    pub fn finish(
        &mut self,
        repairs: &[(usize, Repair)],
        log_unit: f64,
    ) -> Result<Vec<f64>, Failures> {
        let share = self.share;
        let parts = self.each(|table, start| {
            let own = repairs.iter().filter(|(index, _)| (start..start + share).contains(index));
            table.finish(
                &own.map(|(index, repair)| (index - start, repair.clone())).collect::<Vec<_>>(),
                log_unit,
            )
        })?;
        Ok(parts.concat())
    }

    pub fn try_candidates(
        &mut self,
        batch: &CandidateBatch,
        outcomes: &mut Outcomes,
    ) -> Result<(), Failures> {
        if self.used == 1 {
            return Ok(self.tables[0].try_candidates(batch, outcomes)?);
        }
        let first = self.first;
        let share = self.share;
        let parts = self.each(|table, start| {
            let from = |cell: usize| {
                batch.runs.partition_point(|run| {
                    u64::from(run.block) * (BLOCK_CELLS as u64) < first + cell as u64
                })
            };
            let item = |run: usize| batch.runs.get(run).map_or(batch.count, |run| run.start);
            let own = from(start)..from(start + share);
            let mut part = Outcomes::default();
            let runs = batch.runs[own.clone()]
                .iter()
                .map(|run| CandidateRun { start: run.start - item(own.start), ..*run });
            let count = item(own.end) - item(own.start);
            if count > 0 {
                table.try_candidates(
                    &CandidateBatch {
                        runs: runs.collect(),
                        count,
                        wanted: batch.wanted.clone(),
                        ..*batch
                    },
                    &mut part,
                )?;
            }
            Ok(part)
        })?;
        parts.into_iter().for_each(|part| outcomes.add(part));
        Ok(())
    }
}
