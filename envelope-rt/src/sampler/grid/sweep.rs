//! One pass over a range of cells, a chunk at a time: weigh, repair, count, and try the candidates.

use super::plan::Plan;
use super::shared::Shared;
use super::table::{BLOCK_CELLS, Batch, Harvest, Run, Table};
use crate::cpu::CpuTable;
use crate::engine::Site;
use crate::opencl::DeviceTable;
use crate::sampler::cost::Budget;
use crate::sampler::fit::standard::Standard;
use crate::sampler::random::{MOST_CANDIDATES, Purpose, Stream};
use crate::sampler::tuning::Tuning;
use crate::{Cost, Error, ErrorKind};
use rand_distr::{Distribution, Poisson};
use std::ops::Range;
use std::sync::Arc;

/// A chunk on the CPU has at most this many numbers, 32 MiB of them. A grid that fits is kept.
pub const KEPT_NUMBERS: usize = 1 << 22;
/// Repairs are made this many at a time, between looks at the budget.
const REPAIRS_AT_ONCE: usize = 256;

/// One call's spending, and what a refusal should say of it.
pub struct Call {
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
    pub site: Site,
    pub seed: u64,
    budget: Option<u64>,
    tuning: Tuning,
    table: Box<dyn Table>,
    /// How many cells, and how many candidates, the table takes at a time.
    chunk: usize,
    /// The cells in the table, and the weights of their blocks.
    loaded: (Range<u64>, Vec<f64>),
}

impl Sweeper {
    pub fn new(
        plan: Plan,
        standard: Arc<Standard>,
        mut site: Site,
        seed: u64,
        budget: Option<u64>,
        tuning: Tuning,
    ) -> Result<Self, Error> {
        let (table, chunk) = open_table(&plan, &standard, &mut site, tuning)?;
        Ok(Sweeper {
            plan,
            standard,
            site,
            seed,
            budget,
            tuning,
            table,
            chunk,
            loaded: Default::default(),
        })
    }

    fn limits(&self) -> Budget {
        Budget::new(self.budget, &self.site, &self.standard.model)
    }

    /// What the budget would have left after this many more evaluations.
    pub fn afford(&self, call: &Call, more: f64) -> Result<f64, Error> {
        let evaluations = (self.standard.rows.evaluations() - call.start) as f64 + more;
        self.limits().allow(&Cost::new(
            call.draws,
            self.plan.tangents(),
            call.candidates_per_draw,
            evaluations,
        ))
    }

    pub fn afford_repairs(&self, call: &Call, more: f64) -> Result<(), Error> {
        self.limits().allow_repairs(call.on_repairs as f64 + more)?;
        self.afford(call, more).map(drop)
    }

    /// Returns the weight of the blocks that the cells touch. If a device fails, others redo its chunk.
    pub fn sweep(
        &mut self,
        pass: Pass,
        cells: Range<u64>,
        call: &mut Call,
        harvest: &mut Harvest,
    ) -> Result<f64, Error> {
        let block = BLOCK_CELLS as u64;
        let end = cells.end.next_multiple_of(block).min(self.plan.partition.cells);
        let (mut first, mut weight) = (cells.start / block * block, 0.0);
        while first < end {
            let (chunk, before) =
                (first..end.min(first + self.chunk as u64), (harvest.points.len(), harvest.tally));
            let outcome = self
                .load(chunk.clone(), call)
                .and_then(|()| self.try_loaded(pass, &cells, call, harvest));
            match outcome {
                Ok(()) => {
                    weight = self.loaded.1.iter().fold(weight, |sum, total| sum + total);
                    first = chunk.end;
                }
                Err(failure) if failure.kind() == ErrorKind::Device => {
                    self.loaded = Default::default();
                    self.site.drop_device(self.table.culprit(), failure)?;
                    (self.table, self.chunk) =
                        open_table(&self.plan, &self.standard, &mut self.site, self.tuning)?;
                    harvest.points.truncate(before.0);
                    harvest.tally = before.1;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(weight)
    }

    fn note_work(&mut self, evaluations: usize) {
        if !self.site.devices.is_empty() {
            self.site.on_devices += evaluations as u64;
        }
    }

    fn load(&mut self, cells: Range<u64>, call: &mut Call) -> Result<(), Error> {
        if self.loaded.0 == cells {
            return Ok(());
        }
        self.loaded = Default::default();
        let Plan { partition, policy, mass, .. } = &self.plan;
        let standard = &self.standard;
        let count = (cells.end - cells.start) as usize;
        self.afford(call, count as f64)?;
        let heavy = self.table.weigh(cells.clone(), policy.limit)?.into_iter();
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
        self.note_work(count);
        Ok(())
    }

    fn try_loaded(
        &mut self,
        pass: Pass,
        wanted: &Range<u64>,
        call: &Call,
        harvest: &mut Harvest,
    ) -> Result<(), Error> {
        let blocks = (self.loaded.0.start / BLOCK_CELLS as u64) as u32..=u32::MAX;
        let count = |(block, total): (u32, &f64)| {
            let (mut stream, mean) =
                (Stream::new(self.seed, pass.number, block, Purpose::Count), pass.rate * total);
            Poisson::new(mean).map_or(mean, |poisson| poisson.sample(&mut stream))
        };
        let counts: Vec<f64> = blocks.clone().zip(&self.loaded.1).map(count).collect();
        let all: f64 = counts.iter().sum();
        self.afford(call, if all.is_nan() { f64::INFINITY } else { all })?;
        if counts.iter().any(|&count| count > f64::from(MOST_CANDIDATES)) {
            let message = "one block of cells needs over 2^32 candidates: draw fewer at a time";
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let mut batch = Batch {
            seed: self.seed,
            pass: pass.number,
            wanted: wanted.clone(),
            runs: Vec::new(),
            count: 0,
        };
        let most = self.chunk / self.site.devices.len().max(1);
        for (block, count) in blocks.zip(counts) {
            let (mut first_candidate, count) = (0, count as u32);
            while first_candidate < count {
                let taken = ((count - first_candidate) as usize).min(most - batch.count);
                batch.runs.push(Run { block, first_candidate, start: batch.count });
                first_candidate += taken as u32;
                batch.count += taken;
                if batch.count == most {
                    self.try_batch(&mut batch, harvest)?;
                }
            }
        }
        if batch.count > 0 { self.try_batch(&mut batch, harvest) } else { Ok(()) }
    }

    fn try_batch(&mut self, batch: &mut Batch, harvest: &mut Harvest) -> Result<(), Error> {
        let known = harvest.points.len();
        self.table.try_candidates(batch, harvest)?;
        self.note_work(std::mem::take(&mut batch.count));
        batch.runs.clear();
        self.standard.check_tally(&harvest.tally)?;
        self.standard.check_reach(&harvest.points[known..])
    }
}

/// The table, and the size of its chunks.
fn open_table(
    plan: &Plan,
    standard: &Arc<Standard>,
    site: &mut Site,
    tuning: Tuning,
) -> Result<(Box<dyn Table>, usize), Error> {
    let partition = &plan.partition;
    let chunk = |numbers: usize| {
        tuning
            .chunk
            .unwrap_or(numbers / (partition.axes.len() + 2))
            .max(1)
            .next_multiple_of(BLOCK_CELLS)
    };
    let each = chunk(
        site.devices.iter().map(|device| device.chunk_numbers()).min().unwrap_or(KEPT_NUMBERS),
    );
    let mut tables = Vec::new();
    while let Some(device) = site.devices.get(tables.len()) {
        match DeviceTable::new(device, standard, partition, each) {
            Ok(table) => tables.push(table),
            Err(failure) => site.drop_device(tables.len(), failure)?,
        }
    }
    Ok(match tables.len() {
        0 => (
            tuning.distort(CpuTable::new(standard.clone(), partition.clone())),
            chunk(KEPT_NUMBERS),
        ),
        devices => (Box::new(Shared::new(tables)), devices * each),
    })
}
