//! Takes a range of candidates through screening and examination on a placement's devices, and decides on each.

use crate::Error;
use crate::backend::cells::Tally;
use crate::backend::cover::{CandidateTests, Cover, Fate, Finding, call};
use crate::backend::random::Stream;
use crate::backend::{Device, Pace};
use crate::engine::{Failures, Placement};
use crate::memory;
use crate::mode::refusals::{check_tally, false_claim, out_of_memory};
use crate::sampler::cost::OVERHEAD_ROWS;
use crate::sampler::tuning::Tuning;
use crate::threads::in_parallel;
use crate::threads::{at_once, share_columns};
use envelope_shards::log_acceptance;
use nalgebra::DMatrix;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

/// A thread decides on this many candidates at a time.
const SHARE: usize = 4096;

/// What some candidates have yielded.
#[derive(Default)]
pub struct Yield {
    /// The numbers of those that were accepted, in order.
    pub accepted: Vec<u64>,
    pub tally: Tally,
    pub examined: u64,
}

impl Yield {
    fn add(&mut self, later: Yield) {
        self.accepted.extend(later.accepted);
        self.tally.add(later.tally);
        self.examined += later.examined;
    }
}

/// The work of each step, in evaluations of `f`.
#[derive(Clone, Copy)]
pub struct Prices {
    pub candidate: f64,
    pub examination: f64,
}

impl Prices {
    /// For a model of this shape, whose rows have this much slack in all, and caps of this sum.
    pub fn new(rows: usize, coefficients: usize, slack: f64, caps: f64) -> Self {
        /// A row that is read at random takes as long as this many in an evaluation.
        const READ_ROWS: f64 = 5.0;
        // The reads end at the first that rejects.
        let reads = caps / slack.max(1.0);
        let evaluation = rows as f64 + OVERHEAD_ROWS;
        Prices {
            candidate: (OVERHEAD_ROWS + coefficients as f64 + READ_ROWS * reads) / evaluation,
            examination: rows as f64 / evaluation,
        }
    }

    pub fn of(self, done: &Yield) -> f64 {
        self.candidate * done.tally.candidates as f64 + self.examination * done.examined as f64
    }
}

pub struct Trials {
    pub cover: Arc<Cover>,
    pub prices: Prices,
    tuning: Tuning,
    devices: Vec<Arc<dyn Device>>,
    tests: Vec<Box<dyn CandidateTests>>,
    pace: Pace,
}

impl Trials {
    pub fn new(cover: Arc<Cover>, prices: Prices, tuning: Tuning) -> Self {
        let pace = Pace::on_threads(&cover.model);
        Trials { cover, prices, tuning, devices: Vec::new(), tests: Vec::new(), pace }
    }

    /// Gives the cover to the placement's devices, unless exactly those have it already.
    pub fn follow(&mut self, placement: &Placement) -> Result<(), Failures> {
        if !placement.has_devices(&self.devices) {
            self.devices.clear();
            self.tests.clear();
            let open =
                |device: &Arc<dyn Device>| device.clone().candidate_tests(self.cover.clone());
            self.tests = Failures::gather(placement.devices().iter().map(open))?;
            self.devices = placement.devices().to_vec();
            let wave = self.tests.iter().map(|tests| tests.wave()).sum();
            let most = self
                .devices
                .iter()
                .map(|device| device.chunk_numbers())
                .fold(usize::MAX, usize::min);
            self.pace =
                Pace::new(&self.cover.model, wave, 1).at_most(self.tuning.chunk.unwrap_or(most));
        }
        Ok(())
    }

    /// Tries these candidates, a slice at a time. `afford` is asked before any further evaluations. After an
    /// error, `done` holds the slices that were finished.
    pub fn run(
        &mut self,
        placement: &mut Placement,
        pass: u32,
        candidates: Range<u64>,
        done: &mut Yield,
        afford: &dyn Fn(f64) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let monitor = self.cover.monitor.clone();
        let mut first = candidates.start;
        while first < candidates.end {
            let part = placement.retry(|placement| {
                self.follow(placement)?;
                let for_pilot =
                    |work| ((work as f64 / self.prices.candidate) as usize).max(self.pace.wave);
                let size =
                    self.pace.points().min(monitor.pilot_slice().map_or(usize::MAX, for_pilot));
                let slice = first..candidates.end.min(first + monitor.ranks.fewest(size) as u64);
                let start = Instant::now();
                let part = self.try_slice(pass, slice, afford)?;
                self.pace.record(part.tally.candidates as usize, start.elapsed());
                Ok(part)
            })?;
            check_tally(&self.cover.model, &part.tally)?;
            first += part.tally.candidates;
            // The running total is rounded, so that the count does not depend on the slices.
            let before = self.prices.of(done) as usize;
            done.add(part);
            let work = self.prices.of(done) as usize - before;
            placement.count(work);
            monitor.advance(work)?;
        }
        Ok(())
    }

    /// Each device takes an equal part of the slice.
    fn try_slice(
        &mut self,
        pass: u32,
        slice: Range<u64>,
        afford: &dyn Fn(f64) -> Result<(), Error>,
    ) -> Result<Yield, Failures> {
        let count = slice.end - slice.start;
        let share = count.div_ceil(self.tests.len() as u64);
        let screen = |(index, tests): (u64, &mut Box<dyn CandidateTests>)| {
            let own = |index: u64| slice.end.min(slice.start + index * share);
            tests.screen(pass, own(index)..own(index + 1))
        };
        let tasks = (0..).zip(&mut self.tests).map(|own| move || screen(own));
        let survivors = Failures::gather(at_once(tasks.collect()))?;
        let mut pending = vec![Vec::new(); survivors.len()];
        for (own, pending) in survivors.iter().zip(&mut pending) {
            pending.reserve(own.len());
            for &(candidate, fate) in own {
                match fate {
                    Fate::Refuting => return Err(self.refutation().into()),
                    Fate::Pending => pending.push(candidate),
                    _ => {}
                }
            }
        }
        let examined = pending.iter().map(Vec::len).sum::<usize>() as u64;
        afford(self.prices.candidate * count as f64 + self.prices.examination * examined as f64)?;
        let tasks = self
            .tests
            .iter_mut()
            .zip(&pending)
            .map(|(tests, own)| move || tests.examine(pass, own));
        let findings = Failures::gather(at_once(tasks.collect()))?;
        if findings.iter().flatten().any(|finding| finding.holders.is_nan()) {
            return Err(self.refutation().into());
        }
        let mut all = Yield::default();
        for ((survivors, pending), findings) in survivors.iter().zip(&pending).zip(&findings) {
            let decide = |survivors: &[(u64, Fate)]| {
                let earlier = pending.partition_point(|&candidate| candidate < survivors[0].0);
                self.decide(pass, survivors, &findings[earlier..])
            };
            let parts = in_parallel(survivors.chunks(SHARE), decide);
            parts.into_iter().for_each(|part| all.add(part));
        }
        all.tally.candidates = count;
        Ok(Yield { examined, ..all })
    }

    fn refutation(&self) -> Error {
        let evidence = "a candidate lies above the envelope, since one of its rows is outside its proved bounds";
        false_claim(&self.cover.model, evidence)
    }

    /// The findings start with that of the first pending survivor.
    fn decide(&self, pass: u32, survivors: &[(u64, Fate)], findings: &[Finding]) -> Yield {
        let mut findings = findings.iter();
        let mut part = Yield::default();
        for &(candidate, fate) in survivors {
            let tally = match (fate == Fate::Pending).then(|| findings.next()).flatten() {
                Some(finding) => self.verdict(pass, candidate, *finding),
                None => Tally::of_one(0.0, 0.0),
            };
            part.accepted.extend((tally.accepted == 1).then_some(candidate));
            part.tally.add(tally);
        }
        part
    }

    fn verdict(&self, pass: u32, candidate: u64, Finding { slack, holders }: Finding) -> Tally {
        let cover = &*self.cover;
        let mut stream = Stream::at(cover.seed, pass, candidate, call::REGION);
        let index = cover.pick(stream.uniforms()[0]);
        let uniform = stream.uniforms()[0];
        let region = &cover.regions[index];
        let dropped = self.tuning.dropped_region.map(|own| own.min(cover.regions.len() - 1));
        if (index > 0 && holders == 0.0) || dropped == Some(index) {
            return Tally::of_one(f64::NEG_INFINITY, uniform);
        }
        // The slack is a difference of bounds of about this size.
        let size = cover.centre.len() as f64 * region.outer.min(4.0 * region.inner).powi(2);
        let log_ratio = log_acceptance(0.0, size, slack, cover.tolerance);
        // A point that several half-spaces hold is proposed that many times as often.
        let is_shared =
            !region.half_spaces.is_empty() && log_ratio <= 0.0 && self.tuning.divides_by_holders;
        Tally::of_one(if is_shared { log_ratio - holders.ln() } else { log_ratio }, uniform)
    }

    /// The coefficients of these candidates, one set per row.
    pub fn locate(
        &mut self,
        placement: &mut Placement,
        pass: u32,
        candidates: &[u64],
    ) -> Result<DMatrix<f64>, Error> {
        let count = candidates.len();
        let coefficients = self.cover.centre.len();
        let mut numbers = memory::zeros::<f64>(count as u64, coefficients)
            .map_err(|needed| out_of_memory(count, &needed))?;
        placement.retry(|placement| {
            self.follow(placement)?;
            let share = count.div_ceil(self.tests.len()).max(1);
            let shares = share_columns(numbers.chunks_mut(count.max(1)), share);
            let tasks = self.tests.iter_mut().zip(candidates.chunks(share)).zip(shares);
            let tasks = tasks
                .map(|((tests, own), mut columns)| move || tests.locate(pass, own, &mut columns));
            Failures::gather(at_once(tasks.collect()))
        })?;
        Ok(DMatrix::from_vec(count, coefficients, numbers))
    }
}
