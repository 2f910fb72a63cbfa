//! Estimates the posterior's mass and an envelope's weight from small samples, on the CPU.
//!
//! The estimates size the passes and predict their cost. No draw comes from them.

use super::repair::Policy;
use crate::backend::Monitor;
use crate::backend::cells::{CandidateBatch, CandidateRun, HostCells, Outcomes};
use crate::backend::partition::Partition;
use crate::backend::random::{PILOT_PASS, Purpose, Stream};
use crate::backend::results::Order;
use crate::mode::Standard;
use crate::mode::refusals::{check_tally, imprecise};
use crate::sampler::mass::{self, Estimate, GOOD_ERROR, USELESS_ERROR};
use crate::{Error, ErrorKind};
use std::sync::Arc;

/// With fewer candidates per draw than this, the envelope's own estimate is always worth having.
const CHEAP_CANDIDATES: f64 = 16.0;
/// `Survey::refine` starts with this many candidates, and doubles them until its estimate is good.
const FIRST_CANDIDATES: usize = 128;
const FIRST_REPAIRS: usize = 4;

/// The posterior's mass, by importance sampling.
pub fn rough_mass(standard: &Standard, seed: u64, points: usize) -> Result<Estimate, Error> {
    let Standard { rows, model, view, scaling } = standard;
    mass::rough_mass(rows, seed, points, |z| {
        let results = rows.host.at_points(model, z, Order::First, &Monitor::default());
        let rise = |(point, value): (usize, &f64)| {
            let z = z.row(point);
            let axes = z.iter().zip(&view.prior_slopes).zip(&scaling.precisions);
            value
                + axes.map(|((z, slope), precision)| z * (slope + 0.5 * precision * z)).sum::<f64>()
        };
        results.column(model.coefficients).iter().enumerate().map(rise).collect()
    })
}

/// A sample of an envelope's cells, repaired, and weighted to stand for all of them.
pub struct Survey {
    table: Box<dyn HostCells>,
    totals: Vec<f64>,
    pub log_weight: f64,
    weight_error: f64,
    pub is_whole: bool,
    /// The evaluations that repairing every bad cell would take, beyond those of the sample.
    pub repairs_left: f64,
}

impl Survey {
    /// Takes all cells if there are at most `size`, and otherwise picks them by their ideal weights.
    pub fn new(
        standard: &Arc<Standard>,
        partition: &Arc<Partition>,
        policy: &mut Policy,
        seed: u64,
        size: usize,
    ) -> Result<Survey, Error> {
        let is_whole = partition.cells <= size as u64;
        let cells =
            if is_whole { (0..partition.cells).collect() } else { pick(partition, seed, size) };
        let log_ideal: f64 = partition.axes.iter().map(|axis| axis.ideal().ln()).sum();
        let log_stands_for = |cell| match is_whole {
            true => 0.0,
            false => log_ideal - partition.log_ideal(cell) - (size as f64).ln(),
        };
        let mut table = standard.rows.host.cells(standard.grid(partition));
        let heavy = table.weigh_list(cells.clone(), policy.limit)?.into_iter();
        let mut bad: Vec<_> = heavy.map(|(index, weight)| (index, cells[index], weight)).collect();
        bad.retain(|&(_, cell, weight)| policy.is_bad(partition, cell, weight));
        let fresh = bad.iter().filter(|(_, cell, _)| !policy.known.contains_key(cell)).count();
        let before = standard.rows.evaluations();
        // The first few repairs tell what the rest would take.
        let (first, rest) = bad.split_at(bad.len().min(FIRST_REPAIRS));
        let mut repairs = policy.repair(standard, partition, first)?;
        let work =
            (standard.rows.evaluations() - before) as f64 * (rest.len() / FIRST_REPAIRS) as f64;
        if work > policy.rival_effort {
            return Err(Error::new(
                ErrorKind::OverBudget,
                "a survey would cost more than the draws",
            ));
        }
        repairs.extend(policy.repair(standard, partition, rest)?);
        let each = (standard.rows.evaluations() - before) as f64 / fresh.max(1) as f64;
        let all_bad: f64 = bad.iter().map(|&(_, cell, _)| log_stands_for(cell).exp()).sum();
        table.repair(&repairs);
        policy.known.extend(repairs.into_iter().map(|(index, repair)| (cells[index], repair)));

        let mut logs = Vec::new();
        let (listed, weights) = table.log_weights();
        for (&cell, weight) in listed.iter().zip(weights) {
            *weight += log_stands_for(cell);
            logs.push(if weight.is_nan() { f64::INFINITY } else { *weight });
        }
        let mean = Estimate::mean(&logs);
        let log_weight = mean.log + (logs.len() as f64).ln();
        if log_weight == f64::NEG_INFINITY {
            return Err(imprecise("no cell of the envelope has any weight"));
        }
        let totals = table.finish(&[], log_weight)?;
        Ok(Survey {
            table,
            totals,
            log_weight,
            is_whole,
            weight_error: if is_whole { 0.0 } else { mean.error },
            repairs_left: each * (all_bad - bad.len() as f64).max(0.0),
        })
    }

    /// Improves a poor estimate of the posterior's mass with at most about this many candidates.
    pub fn refine(
        &mut self,
        standard: &Standard,
        rough: Estimate,
        seed: u64,
        most: usize,
    ) -> Result<Estimate, Error> {
        let is_cheap = self.log_weight - rough.log < CHEAP_CANDIDATES.ln();
        if (rough.is_good() && !is_cheap) || !self.log_weight.is_finite() {
            return Ok(rough);
        }
        let mut outcomes = Outcomes::default();
        let mut count = FIRST_CANDIDATES;
        let mut used = vec![0; self.totals.len()];
        while outcomes.tally.acceptance().1 > 0.5 * GOOD_ERROR
            && count <= most.max(FIRST_CANDIDATES)
        {
            let mut batch =
                CandidateBatch { seed, pass: PILOT_PASS, wanted: 0..0, runs: Vec::new(), count: 0 };
            for ((block, total), used) in (0..).zip(&self.totals).zip(&mut used) {
                let more = (total * count as f64).round() as u32;
                batch.runs.extend((more > 0).then_some(CandidateRun {
                    block,
                    first_candidate: *used,
                    start: batch.count,
                }));
                *used += more;
                batch.count += more as usize;
            }
            self.table.try_candidates(&batch, &mut outcomes)?;
            count *= 2;
        }
        check_tally(&standard.model, &outcomes.tally)?;
        let (acceptance, error) = outcomes.tally.acceptance();
        let refined = Estimate {
            log: self.log_weight + acceptance.ln(),
            error: error.hypot(self.weight_error),
        };
        // Importance weights have heavy tails, and so understate their error.
        let best =
            if refined.error < (3.0 * rough.error).min(USELESS_ERROR) { refined } else { rough };
        // Without a usable estimate, be optimistic. The passes will correct it, and they stop at the
        // budget.
        let optimistic = self.log_weight - (outcomes.tally.candidates as f64).ln();
        Ok(if best.is_useless() { Estimate { log: optimistic, error: 1.0 } } else { best })
    }
}

fn pick(partition: &Partition, seed: u64, count: usize) -> Vec<u64> {
    let mut stream = Stream::new(seed, PILOT_PASS, 0, Purpose::PilotCells);
    let mut cells = vec![0; count];
    for axis in partition.axes.iter().rev() {
        let mut sums = Vec::new();
        let mut sum = 0.0;
        for piece in &axis.pieces {
            sum += piece.log_ideal.exp();
            sums.push(sum);
        }
        for cell in &mut cells {
            let choice = stream.uniforms()[0] * sum;
            let digit = sums.partition_point(|&sum| sum < choice);
            *cell = *cell * sums.len() as u64 + digit as u64;
        }
    }
    cells
}
