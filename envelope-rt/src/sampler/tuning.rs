//! Settings for this project's tests, which must be able to show that they can fail.

use super::back_end::{Batch, Harvest, Repair, Table};
use crate::cpu::CpuTable;
use crate::{Error, Sampler};
use std::ops::Range;

#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Tuning {
    /// The cells, and the candidates, that a back end takes at a time.
    pub chunk: Option<usize>,
    /// Multiplies the pilot's estimate of the evidence. Above 1, the first pass falls short.
    pub mass_factor: f64,
    /// Multiplies the weight of the first cell on the CPU, which makes the draws wrong.
    pub weight_factor: f64,
}

impl Default for Tuning {
    fn default() -> Self {
        Tuning { chunk: None, mass_factor: 1.0, weight_factor: 1.0 }
    }
}

impl Tuning {
    pub fn apply(self, sampler: Sampler) -> Sampler {
        Sampler { tuning: self, ..sampler }
    }

    pub(super) fn distort(self, table: CpuTable) -> Box<dyn Table> {
        if self.weight_factor == 1.0 {
            Box::new(table)
        } else {
            Box::new(Distorted(table, self.weight_factor))
        }
    }
}

struct Distorted(CpuTable, f64);

impl Table for Distorted {
    fn weigh(&mut self, cells: Range<u64>, limit: f64) -> Result<Vec<(usize, f64)>, Error> {
        self.0.weigh(cells, limit)
    }

    fn finish(&mut self, repairs: &[(usize, Repair)], log_unit: f64) -> Result<Vec<f64>, Error> {
        self.0.repair(repairs);
        self.0
            .log_weights()
            .filter(|(cell, _)| *cell == 0)
            .for_each(|(_, log)| *log += self.1.ln());
        self.0.finish(&[], log_unit)
    }

    fn try_candidates(&mut self, batch: &Batch, harvest: &mut Harvest) -> Result<(), Error> {
        self.0.try_candidates(batch, harvest)
    }
}
