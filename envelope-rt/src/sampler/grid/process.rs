//! Draws from an envelope as a Poisson process.
//!
//! In a pass, each block of cells makes a Poisson number of candidates in proportion to its weight,
//! so no block needs any other. Given their number, the accepted points are independent draws. A
//! pass's rate may therefore depend on earlier counts, but never on where points fell or on their ratios.

use super::plan::Plan;
use super::pool::Pool;
use super::table::{BLOCK_CELLS, Batch, Harvest, Run, Table, Tally};
use crate::cpu::CpuTable;
use crate::engine::Site;
use crate::sampler::cost::Budget;
use crate::sampler::posterior::Evidence;
use crate::sampler::random::{MOST_CANDIDATES, Purpose, RANGE_PASS, Stream};
use crate::sampler::tuning::Tuning;
use crate::{Cost, Error, ErrorKind};
use nalgebra::DMatrix;
use rand_distr::{Distribution, Poisson};
use std::ops::Range;

/// An envelope of at most this many numbers, 32 MiB of them, is kept between passes.
const KEPT_NUMBERS: u64 = 1 << 22;
/// A kept envelope tries for this many draws first, and sizes the rest by the outcome.
const FIRST_DRAWS: f64 = 2048.0;
/// Repairs are made this many at a time, between looks at the budget.
const REPAIRS_AT_ONCE: usize = 256;

fn is_kept(plan: &Plan) -> bool {
    plan.partition.cells.saturating_mul(plan.partition.axes.len() as u64 + 2) <= KEPT_NUMBERS
}

/// How many draws to try for. A short pass is cheap to make up if the cells are kept, and dear if not.
pub fn aim(plan: &Plan, draws: f64) -> f64 {
    if is_kept(plan) {
        draws + draws.sqrt()
    } else {
        (draws + 4.0 * draws.sqrt() + 4.0) * (1.0 + 3.0 * plan.mass.error).min(1.5)
    }
}

pub struct Process {
    pub plan: Plan,
    pub site: Site,
    budget: Option<u64>,
    seed: u64,
    planned_draws: usize,
    tuning: Tuning,
    table: Box<dyn Table>,
    /// How many cells, and how many candidates, the table takes at a time.
    chunk: usize,
    /// The cells in the table, and the weights of their blocks.
    loaded: (Range<u64>, Vec<f64>),
    /// The weight of all cells over the planned mass, once a pass has summed it.
    weight: Option<f64>,
    passes: u32,
    /// The sum of the passes' rates. A rate is the draws to expect if the planned mass is right.
    rates: f64,
    pub tally: Tally,
    pool: Pool,
}

/// What one call may spend, and how to refuse it.
pub struct Call {
    draws: usize,
    start: u64,
    on_repairs: u64,
}

impl Process {
    pub fn new(
        mut plan: Plan,
        mut site: Site,
        budget: Option<u64>,
        seed: u64,
        draws: usize,
        tuning: Tuning,
    ) -> Result<Self, Error> {
        plan.mass.log += tuning.mass_factor.ln();
        let (table, chunk) = match open_table(&plan, &site, tuning) {
            Err(failure) => {
                site.fall_back(failure)?;
                open_table(&plan, &site, tuning)?
            }
            Ok(opened) => opened,
        };
        let mut process = Process {
            plan,
            site,
            budget,
            seed,
            planned_draws: draws,
            tuning,
            table,
            chunk,
            loaded: Default::default(),
            weight: None,
            passes: 0,
            rates: 0.0,
            tally: Tally::default(),
            pool: Pool::default(),
        };
        let mut call = Call { draws, start: 0, on_repairs: 0 };
        process.afford_repairs(&call, process.plan.repairs)?;
        if is_kept(&process.plan) {
            let all = 0..process.plan.partition.cells;
            process.weight = Some(process.pass(0, 0.0, all, &mut call, &mut Harvest::default())?);
            process.afford(&call, draws as f64 * process.candidates_per_draw())?;
        }
        Ok(process)
    }

    pub fn evaluations(&self) -> u64 {
        self.plan.standard.rows.evaluations()
    }

    /// Draws per unit of rate: the plan's 1, moved by the counts so far.
    fn fertility(&self) -> f64 {
        let trust = self.plan.mass.error.powi(-2).min(10.0);
        (self.tally.accepted as f64 + trust) / (self.rates + trust)
    }

    pub fn candidates_per_draw(&self) -> f64 {
        (self.weight.unwrap_or(self.plan.candidates_per_draw) / self.fertility()).max(1.0)
    }

    pub fn evidence(&self) -> Evidence {
        let (acceptance, se) = self.tally.acceptance();
        let log_weight = self.plan.mass.log + self.weight.unwrap_or(f64::NAN).ln();
        Evidence { log: self.plan.standard.log_scale + log_weight + acceptance.ln(), se }
    }

    /// `start` is the count of evaluations from which the budget runs.
    pub fn draw(&mut self, draws: usize, start: u64) -> Result<DMatrix<f64>, Error> {
        let mut call = Call { draws, start, on_repairs: 0 };
        let (cells, l2) = (self.plan.partition.cells, self.plan.partition.axes.len());
        while self.pool.len() < draws {
            let rate = self.next_rate(&call)?;
            let known = self.pool.points.len();
            let mut harvest =
                Harvest { points: std::mem::take(&mut self.pool.points), ..Harvest::default() };
            // Growing in steps would copy the points several times.
            let expected = (1.05 * rate * self.fertility()) as usize + 64;
            harvest.points.try_reserve(expected.saturating_mul(l2)).ok();
            self.passes += 1;
            let outcome = self.pass(self.passes, rate, 0..cells, &mut call, &mut harvest);
            self.pool.points = harvest.points;
            // Part of a pass covers part of the posterior.
            self.weight = Some(outcome.inspect_err(|_| self.pool.points.truncate(known))?);
            self.rates += rate;
            self.tally.add(harvest.tally);
            self.pool.shuffle_new(l2, Stream::new(self.seed, self.passes, 0, Purpose::Order));
        }
        let frame = &self.plan.standard.fit.frame;
        self.pool.take(draws, l2, |points, order| frame.coefficients(points, order))
    }

    /// The points of these cells in a pass of its own, which expects the planned draws from all cells.
    pub fn draw_cells(&mut self, cells: Range<u64>) -> Result<DMatrix<f64>, Error> {
        let mut call = Call { draws: self.planned_draws, start: self.evaluations(), on_repairs: 0 };
        let (mut harvest, mut pool) = (Harvest::default(), Pool::default());
        let stream = Stream::new(self.seed ^ cells.start, RANGE_PASS, 0, Purpose::Order);
        self.pass(RANGE_PASS, self.planned_draws as f64, cells, &mut call, &mut harvest)?;
        let (frame, l2) = (&self.plan.standard.fit.frame, self.plan.partition.axes.len());
        pool.points = harvest.points;
        pool.shuffle_new(l2, stream);
        pool.take(pool.len(), l2, |points, order| frame.coefficients(points, order))
    }

    fn next_rate(&self, call: &Call) -> Result<f64, Error> {
        let (missing, so_far) = ((call.draws - self.pool.len()) as f64, self.tally.accepted as f64);
        let (each, is_kept) = (self.candidates_per_draw(), is_kept(&self.plan));
        let cells =
            if is_kept { 0.0 } else { self.plan.partition.cells as f64 + self.plan.repairs };
        let left = self.afford(call, cells + missing * each)? + missing * each;
        // Drawing ahead keeps many small calls cheap.
        let wanted = if is_kept {
            let ahead = (so_far - self.pool.len() as f64).min(256.0);
            let reach = if self.plan.mass.is_useless() { 8.0 } else { FIRST_DRAWS };
            missing.max(ahead).min(reach + so_far * so_far / 2.0).min(1e9 / each)
        } else {
            missing.max((self.planned_draws as f64).min(cells / each))
        };
        let affordable = (left - 4.0 * left.sqrt()).max(0.5 * left) / each;
        Ok(aim(&self.plan, wanted).min(affordable) / self.fertility())
    }

    fn limits(&self) -> Budget {
        Budget::new(self.budget, &self.site, &self.plan.standard.model)
    }

    /// What the budget would have left after this many more evaluations.
    fn afford(&self, call: &Call, more: f64) -> Result<f64, Error> {
        let evaluations = (self.evaluations() - call.start) as f64 + more;
        let each = self.candidates_per_draw();
        self.limits().allow(&Cost::new(call.draws, self.plan.tangents(), each, evaluations))
    }

    fn afford_repairs(&self, call: &Call, more: f64) -> Result<(), Error> {
        self.limits().allow_repairs(call.on_repairs as f64 + more)?;
        self.afford(call, more).map(drop)
    }

    /// Returns the weight of the blocks that the cells touch. The CPU may take over from a failed device.
    fn pass(
        &mut self,
        pass: u32,
        rate: f64,
        cells: Range<u64>,
        call: &mut Call,
        harvest: &mut Harvest,
    ) -> Result<f64, Error> {
        let known = harvest.points.len();
        match self.sweep(pass, rate, &cells, call, harvest) {
            Err(failure) if failure.kind() == ErrorKind::Device => {
                self.site.fall_back(failure)?;
                (self.table, self.chunk) = open_table(&self.plan, &self.site, self.tuning)?;
                (self.loaded, harvest.tally) = Default::default();
                harvest.points.truncate(known);
                self.sweep(pass, rate, &cells, call, harvest)
            }
            outcome => outcome,
        }
    }

    fn sweep(
        &mut self,
        pass: u32,
        rate: f64,
        cells: &Range<u64>,
        call: &mut Call,
        harvest: &mut Harvest,
    ) -> Result<f64, Error> {
        let block = BLOCK_CELLS as u64;
        let end = cells.end.next_multiple_of(block).min(self.plan.partition.cells);
        let mut weight = 0.0;
        for first in (cells.start / block * block..end).step_by(self.chunk) {
            self.load(first..end.min(first + self.chunk as u64), call)?;
            let totals = &self.loaded.1;
            weight = totals.iter().fold(weight, |sum, total| sum + total);
            let first_block = (first / block) as u32;
            let count = |(block, total): (u32, &f64)| {
                let mut stream = Stream::new(self.seed, pass, block, Purpose::Count);
                Poisson::new(rate * total)
                    .map_or(rate * total, |poisson| poisson.sample(&mut stream))
            };
            let counts: Vec<f64> = (first_block..=u32::MAX).zip(totals).map(count).collect();
            let all: f64 = counts.iter().sum();
            self.afford(call, if all.is_nan() { f64::INFINITY } else { all })?;
            if counts.iter().any(|&count| count > f64::from(MOST_CANDIDATES)) {
                let message = "one block of cells needs over 2^32 candidates: draw fewer at a time";
                return Err(Error::new(ErrorKind::TooLarge, message));
            }
            let batch =
                Batch { seed: self.seed, pass, wanted: cells.clone(), runs: Vec::new(), count: 0 };
            self.try_counts(batch, (first_block..=u32::MAX).zip(counts), harvest)?;
        }
        Ok(weight)
    }

    fn try_counts(
        &mut self,
        mut batch: Batch,
        counts: impl Iterator<Item = (u32, f64)>,
        harvest: &mut Harvest,
    ) -> Result<(), Error> {
        for (block, count) in counts {
            let (mut first_candidate, count) = (0, count as u32);
            while first_candidate < count {
                let taken = ((count - first_candidate) as usize).min(self.chunk - batch.count);
                batch.runs.push(Run { block, first_candidate, start: batch.count });
                first_candidate += taken as u32;
                batch.count += taken;
                if batch.count == self.chunk {
                    self.try_batch(&mut batch, harvest)?;
                }
            }
        }
        if batch.count > 0 { self.try_batch(&mut batch, harvest) } else { Ok(()) }
    }

    fn try_batch(&mut self, batch: &mut Batch, harvest: &mut Harvest) -> Result<(), Error> {
        let (standard, known) = (&self.plan.standard, harvest.points.len());
        self.table.try_candidates(batch, harvest)?;
        standard.rows.count(std::mem::take(&mut batch.count));
        batch.runs.clear();
        standard.check_tally(&harvest.tally)?;
        standard.check_reach(&harvest.points[known..])
    }

    fn load(&mut self, cells: Range<u64>, call: &mut Call) -> Result<(), Error> {
        if self.loaded.0 == cells {
            return Ok(());
        }
        self.loaded = Default::default();
        let Plan { standard, partition, policy, mass, .. } = &self.plan;
        let count = (cells.end - cells.start) as usize;
        self.afford(call, count as f64)?;
        let heavy = self.table.weigh(cells.clone(), policy.limit)?.into_iter();
        standard.rows.count(count);
        let heavy = heavy.map(|(index, weight)| (index, cells.start + index as u64, weight));
        let bad: Vec<_> =
            heavy.filter(|&(_, cell, weight)| policy.is_bad(partition, cell, weight)).collect();
        let mut repairs = Vec::new();
        for (done, group) in (1..).zip(bad.chunks(REPAIRS_AT_ONCE)) {
            let before = standard.rows.evaluations();
            repairs.extend(policy.repair(standard, partition, group)?);
            let spent = standard.rows.evaluations() - before;
            call.on_repairs += spent;
            let left = bad.len().saturating_sub(done * REPAIRS_AT_ONCE);
            self.afford_repairs(call, (spent as usize * left / group.len()) as f64)?;
        }
        self.loaded = (cells, self.table.finish(&repairs, mass.log)?);
        Ok(())
    }
}

fn open_table(plan: &Plan, site: &Site, tuning: Tuning) -> Result<(Box<dyn Table>, usize), Error> {
    let (standard, partition) = (plan.standard.clone(), plan.partition.clone());
    let chunk = |numbers: usize| {
        let cells = tuning.chunk.unwrap_or(numbers / (partition.axes.len() + 2));
        cells.max(1).next_multiple_of(BLOCK_CELLS)
    };
    Ok(match &site.device {
        Some(device) => {
            let chunk = chunk(device.table_numbers());
            (Box::new(device.table(&standard, &partition, chunk)?), chunk)
        }
        None => {
            let chunk = chunk(KEPT_NUMBERS as usize);
            (tuning.distort(CpuTable::new(standard, partition)), chunk)
        }
    })
}
