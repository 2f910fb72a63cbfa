//! One table over several devices, each of which takes an equal range of its blocks.

use super::repair::Repair;
use super::table::{BLOCK_CELLS, Batch, Harvest, Run, Table};
use crate::Error;
use crate::engine::at_once;
use crate::opencl::DeviceTable;
use std::ops::Range;

pub struct Shared {
    tables: Vec<DeviceTable>,
    first: u64,
    /// The cells of each table but the last.
    share: usize,
    /// How many tables have any.
    used: usize,
    culprit: usize,
}

impl Shared {
    pub fn new(tables: Vec<DeviceTable>) -> Self {
        Shared { tables, first: 0, share: 0, used: 0, culprit: 0 }
    }

    /// Gives the work each table in use, and the index of its first cell.
    fn each<T: Send>(
        &mut self,
        work: impl Fn(&mut DeviceTable, usize) -> Result<T, Error> + Sync,
    ) -> Result<Vec<T>, Error> {
        let tables = self.tables[..self.used].iter_mut().zip((0..).step_by(self.share));
        let work = &work;
        let outcomes = at_once(tables.map(|(table, start)| move || work(table, start)).collect());
        self.culprit = outcomes.iter().position(Result::is_err).unwrap_or(0);
        outcomes.into_iter().collect()
    }
}

impl Table for Shared {
    fn weigh(&mut self, cells: Range<u64>, limit: f64) -> Result<Vec<(usize, f64)>, Error> {
        let count = (cells.end - cells.start) as usize;
        let share = count.div_ceil(self.tables.len()).next_multiple_of(BLOCK_CELLS);
        (self.first, self.share, self.used) = (cells.start, share, count.div_ceil(share));
        let parts = self.each(|table, start| {
            let first = cells.start + start as u64;
            let heavy = table.weigh(first..cells.end.min(first + share as u64), limit)?;
            Ok(heavy.into_iter().map(move |(index, weight)| (start + index, weight)))
        })?;
        Ok(parts.into_iter().flatten().collect())
    }

    fn finish(&mut self, repairs: &[(usize, Repair)], log_unit: f64) -> Result<Vec<f64>, Error> {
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

    fn try_candidates(&mut self, batch: &Batch, harvest: &mut Harvest) -> Result<(), Error> {
        if self.used == 1 {
            return self.tables[0].try_candidates(batch, harvest);
        }
        let (first, share) = (self.first, self.share);
        let parts = self.each(|table, start| {
            let from = |cell: usize| {
                batch.runs.partition_point(|run| {
                    u64::from(run.block) * (BLOCK_CELLS as u64) < first + cell as u64
                })
            };
            let item = |run: usize| batch.runs.get(run).map_or(batch.count, |run| run.start);
            let (own, mut part) = (from(start)..from(start + share), Harvest::default());
            let runs = batch.runs[own.clone()]
                .iter()
                .map(|run| Run { start: run.start - item(own.start), ..*run });
            let count = item(own.end) - item(own.start);
            if count > 0 {
                table.try_candidates(
                    &Batch { runs: runs.collect(), count, wanted: batch.wanted.clone(), ..*batch },
                    &mut part,
                )?;
            }
            Ok(part)
        })?;
        parts.into_iter().for_each(|part| harvest.add(part));
        Ok(())
    }

    fn culprit(&self) -> usize {
        self.culprit
    }
}
