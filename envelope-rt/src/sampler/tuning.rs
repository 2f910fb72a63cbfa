//! Settings for this project's tests, which must be able to show that they can fail.

use crate::Error;
use crate::backend::Host;
use crate::backend::cells::{CandidateBatch, CellGrid, CellTable, HostCells, Outcomes, Repair};
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Tuning {
    /// The cells, and the candidates, that a back end takes at a time.
    pub chunk: Option<usize>,
    /// Multiplies the pilot's estimate of the evidence. Above 1, the first pass falls short.
    pub mass_factor: f64,
    /// Multiplies the weight of the first cell on the CPU, which makes the draws wrong.
    pub weight_factor: f64,
    /// The reach of a row-wise envelope's first region.
    pub first_reach: Option<f64>,
    /// Whether that region is screened as on tall data, whatever that costs.
    pub thins_wholly: bool,
    /// Whether the shells end as soon as there can be a tail, however heavy that is.
    pub takes_first_tail: bool,
    /// A region whose candidates are all rejected, which makes the draws wrong. Past the shells, it is the tail.
    pub dropped_region: Option<usize>,
    /// Without this, a shell's candidates are accepted too often.
    pub divides_by_holders: bool,
    /// Without this, Markov chains accept every path.
    pub has_metropolis_step: bool,
}

impl Default for Tuning {
    fn default() -> Self {
        Tuning {
            chunk: None,
            mass_factor: 1.0,
            weight_factor: 1.0,
            first_reach: None,
            thins_wholly: false,
            takes_first_tail: false,
            dropped_region: None,
            divides_by_holders: true,
            has_metropolis_step: true,
        }
    }
}

impl Tuning {
    /// A table on the host whose first cell has the wrong weight, if a test has asked for that.
    pub(super) fn distorted(
        self,
        host: &dyn Host,
        grid: &Arc<CellGrid>,
    ) -> Option<Box<dyn CellTable>> {
        let distort = || Box::new(Distorted(host.cells(grid.clone()), self.weight_factor)) as _;
        (self.weight_factor != 1.0).then(distort)
    }
}

struct Distorted(Box<dyn HostCells>, f64);

impl CellTable for Distorted {
    fn weigh(&mut self, cells: Range<u64>, limit: f64) -> Result<Vec<(usize, f64)>, Error> {
        self.0.weigh(cells, limit)
    }

    fn finish(&mut self, repairs: &[(usize, Repair)], log_unit: f64) -> Result<Vec<f64>, Error> {
        self.0.repair(repairs);
        if let ([0, ..], [first, ..]) = self.0.log_weights() {
            *first += self.1.ln();
        }
        self.0.finish(&[], log_unit)
    }

    fn try_candidates(
        &mut self,
        batch: &CandidateBatch,
        outcomes: &mut Outcomes,
    ) -> Result<(), Error> {
        self.0.try_candidates(batch, outcomes)
    }
}
