//! One pass over a range of cells, a chunk at a time: weigh, repair, count, and try the candidates.

use super::plan::Plan;
use super::split::SplitTable;
use crate::backend::cells::{BLOCK_CELLS, CandidateBatch, CandidateRun, Outcomes};
use crate::backend::random::{MOST_CANDIDATES, Purpose, Stream};
use crate::engine::{Failures, Placement};
use crate::mode::Standard;
use crate::mode::refusals::check_tally;
use crate::sampler::cost::{Budget, Cost};
use crate::sampler::method::DrawRequest;
use crate::sampler::tuning::Tuning;
use crate::{Error, ErrorKind};
use rand_distr::{Distribution, Poisson};
use std::ops::Range;
use std::sync::Arc;

/// Repairs are made this many at a time, between looks at the budget.
const REPAIRS_AT_ONCE: usize = 256;

/// One call's spending, and what a refusal should say of it.
pub struct Spending {
    pub draws: usize,
    /// The count of evaluations from which the budget runs.
    pub start: u64,
    pub candidates_per_draw: f64,
    pub on_repairs: u64,
}

#[derive(Clone, Copy)]
pub struct Pass {
    pub number: u32,
    /// The draws to expect if the planned mass is right.
    pub rate: f64,
}

pub struct Sweeper {
    pub plan: Plan,
    /// The model in the plan's coordinates.
    pub standard: Arc<Standard>,
    pub seed: u64,
    budget: Option<u64>,
    /// The default budget is larger on a GPU.
    has_gpu: bool,
    tuning: Tuning,
    table: SplitTable,
    /// The cells in the table, and the weights of their blocks.
    loaded: (Range<u64>, Vec<f64>),
}

impl Sweeper {
    pub fn new(
        plan: Plan,
        standard: Arc<Standard>,
        request: &DrawRequest,
        placement: &mut Placement,
    ) -> Result<Self, Error> {
        let mut sweeper = Sweeper {
            plan,
            standard,
            seed: request.seed,
            budget: request.budget,
            has_gpu: false,
            tuning: request.tuning,
            table: SplitTable::default(),
            loaded: Default::default(),
        };
        placement.retry(|placement| sweeper.follow(placement))?;
        Ok(sweeper)
    }

    /// Opens a table on the placement's devices, unless it already has one on exactly those.
    fn follow(&mut self, placement: &Placement) -> Result<(), Failures> {
        if !placement.has_devices(&self.table.devices) {
            self.loaded = Default::default();
            self.has_gpu = placement.has_gpu();
            // The old buffers are freed first, in case both sets do not fit.
            self.table = SplitTable::default();
            self.table =
                SplitTable::new(placement, &self.standard.grid(&self.plan.partition), self.tuning)?;
        }
        Ok(())
    }

    fn limits(&self) -> Budget {
        Budget::new(self.budget, self.has_gpu, &self.standard.model)
    }

    /// What the budget would have left after this many more evaluations.
    pub fn afford(&self, spending: &Spending, more: f64) -> Result<f64, Error> {
        let evaluations = (self.standard.rows.evaluations() - spending.start) as f64 + more;
        self.limits().allow(&Cost::of_grid(
            spending.draws,
            self.plan.tangents(),
            spending.candidates_per_draw,
            evaluations,
        ))
    }

    pub fn afford_repairs(&self, spending: &Spending, more: f64) -> Result<(), Error> {
        self.limits().allow_repairs(spending.on_repairs as f64 + more)?;
        self.afford(spending, more).map(drop)
    }

    /// Returns the weight of the blocks that the cells touch. If a device fails, others redo its chunk.
    pub fn sweep(
        &mut self,
        placement: &mut Placement,
        pass: Pass,
        cells: Range<u64>,
        spending: &mut Spending,
        outcomes: &mut Outcomes,
    ) -> Result<f64, Error> {
        let block = BLOCK_CELLS as u64;
        let end = cells.end.next_multiple_of(block).min(self.plan.partition.cells);
        let mut first = cells.start / block * block;
        let mut weight = 0.0;
        while first < end {
            let known = outcomes.points.len();
            let tally = outcomes.tally;
            let outcome = placement.retry(|placement| {
                outcomes.points.truncate(known);
                outcomes.tally = tally;
                self.follow(placement)?;
                self.load(
                    placement,
                    first..end.min(first + self.table.most_cells() as u64),
                    spending,
                )?;
                self.try_loaded(placement, pass, &cells, spending, outcomes)
            });
            // A later call must not rely on what a device held when it failed.
            if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Device) {
                self.loaded = Default::default();
            }
            outcome?;
            let (chunk, totals) = &self.loaded;
            weight = totals.iter().fold(weight, |sum, total| sum + total);
            first = chunk.end;
        }
        Ok(weight)
    }

    fn load(
        &mut self,
        placement: &mut Placement,
        cells: Range<u64>,
        spending: &mut Spending,
    ) -> Result<(), Failures> {
        if self.loaded.0 == cells {
            return Ok(());
        }
        self.loaded = Default::default();
        let Plan { partition, policy, mass, .. } = &self.plan;
        let standard = &self.standard;
        let count = (cells.end - cells.start) as usize;
        self.afford(spending, count as f64)?;
        let heavy = self.table.weigh(cells.clone(), policy.limit)?.into_iter();
        let heavy = heavy.map(|(index, weight)| (index, cells.start + index as u64, weight));
        let bad: Vec<_> =
            heavy.filter(|&(_, cell, weight)| policy.is_bad(partition, cell, weight)).collect();
        let mut repairs = Vec::new();
        for (done, group) in (1..).zip(bad.chunks(REPAIRS_AT_ONCE)) {
            let before = standard.rows.evaluations();
            repairs.extend(policy.repair(standard, partition, group)?);
            let spent = standard.rows.evaluations() - before;
            spending.on_repairs += spent;
            let left = bad.len().saturating_sub(done * REPAIRS_AT_ONCE);
            self.afford_repairs(spending, (spent as usize * left / group.len()) as f64)?;
        }
        self.loaded = (cells, self.table.finish(&repairs, mass.log)?);
        placement.count(count);
        Ok(())
    }

    fn try_loaded(
        &mut self,
        placement: &mut Placement,
        pass: Pass,
        wanted: &Range<u64>,
        spending: &Spending,
        outcomes: &mut Outcomes,
    ) -> Result<(), Failures> {
        let blocks = (self.loaded.0.start / BLOCK_CELLS as u64) as u32..=u32::MAX;
        let count = |(block, total): (u32, &f64)| {
            let mut stream = Stream::new(self.seed, pass.number, block, Purpose::Count);
            let mean = pass.rate * total;
            Poisson::new(mean).map_or(mean, |poisson| poisson.sample(&mut stream))
        };
        let counts: Vec<f64> = blocks.clone().zip(&self.loaded.1).map(count).collect();
        let all: f64 = counts.iter().sum();
        self.afford(spending, if all.is_nan() { f64::INFINITY } else { all })?;
        if counts.iter().any(|&count| count > f64::from(MOST_CANDIDATES)) {
            let message = "one block of cells needs over 2^32 candidates: draw fewer at a time";
            return Err(Error::new(ErrorKind::TooLarge, message).into());
        }
        let mut batch = CandidateBatch {
            seed: self.seed,
            pass: pass.number,
            wanted: wanted.clone(),
            runs: Vec::new(),
            count: 0,
        };
        let most = self.table.capacity;
        for (block, count) in blocks.zip(counts) {
            let mut first_candidate = 0;
            let count = count as u32;
            while first_candidate < count {
                let taken = ((count - first_candidate) as usize).min(most - batch.count);
                batch.runs.push(CandidateRun { block, first_candidate, start: batch.count });
                first_candidate += taken as u32;
                batch.count += taken;
                if batch.count == most {
                    self.try_batch(placement, &mut batch, outcomes)?;
                }
            }
        }
        if batch.count > 0 { self.try_batch(placement, &mut batch, outcomes) } else { Ok(()) }
    }

    fn try_batch(
        &mut self,
        placement: &mut Placement,
        batch: &mut CandidateBatch,
        outcomes: &mut Outcomes,
    ) -> Result<(), Failures> {
        let known = outcomes.points.len();
        self.table.try_candidates(batch, outcomes)?;
        placement.count(std::mem::take(&mut batch.count));
        batch.runs.clear();
        check_tally(&self.standard.model, &outcomes.tally)?;
        Ok(self.standard.check_reach(&outcomes.points[known..])?)
    }
}
