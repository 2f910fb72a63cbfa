//! Draws from an envelope as a Poisson process.
//!
//! In a pass, each block of cells makes a Poisson number of candidates in proportion to its weight,
//! so no block needs any other. Given their number, the accepted points are independent draws. A
//! pass's rate may therefore depend on earlier counts, but never on where points fell or on their ratios.

use super::plan::Plan;
use super::pool::Pool;
use super::sweep::{Call, KEPT_NUMBERS, Pass, Sweeper};
use super::table::{Harvest, Tally};
use crate::Error;
use crate::engine::Watch;
use crate::sampler::posterior::Evidence;
use crate::sampler::random::{Purpose, RANGE_PASS, Stream};
use nalgebra::DMatrix;
use std::ops::Range;

/// A kept envelope tries for this many draws first, and sizes the rest by the outcome.
const FIRST_DRAWS: f64 = 2048.0;

pub fn is_kept(plan: &Plan) -> bool {
    plan.partition.cells.saturating_mul(plan.partition.axes.len() as u64 + 2) <= KEPT_NUMBERS as u64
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
    pub sweeper: Sweeper,
    planned_draws: usize,
    /// The weight of all cells over the planned mass, once a pass has summed it.
    weight: Option<f64>,
    passes: u32,
    /// The sum of the passes' rates.
    rates: f64,
    pub tally: Tally,
    pool: Pool,
}

impl Process {
    /// Weighs the cells if they are to be kept.
    pub fn new(sweeper: Sweeper, planned_draws: usize) -> Result<Self, Error> {
        let (tally, pool) = Default::default();
        let mut process =
            Process { sweeper, planned_draws, weight: None, passes: 0, rates: 0.0, tally, pool };
        let mut call = process.call(planned_draws, 0);
        process.sweeper.afford_repairs(&call, process.plan().repairs)?;
        if is_kept(process.plan()) {
            let (pass, all) = (Pass { number: 0, rate: 0.0 }, 0..process.plan().partition.cells);
            process.weight =
                Some(process.sweeper.sweep(pass, all, &mut call, &mut Harvest::default())?);
            call.candidates_per_draw = process.candidates_per_draw();
            process.sweeper.afford(&call, planned_draws as f64 * call.candidates_per_draw)?;
        }
        Ok(process)
    }

    pub fn plan(&self) -> &Plan {
        &self.sweeper.plan
    }

    pub fn watch(&self) -> &Watch {
        &self.sweeper.standard.rows.watch
    }

    fn call(&self, draws: usize, start: u64) -> Call {
        Call { draws, start, candidates_per_draw: self.candidates_per_draw(), on_repairs: 0 }
    }

    /// Draws per unit of rate: the plan's 1, moved by the counts so far.
    fn fertility(&self) -> f64 {
        let trust = self.plan().mass.error.powi(-2).min(10.0);
        (self.tally.accepted as f64 + trust) / (self.rates + trust)
    }

    pub fn candidates_per_draw(&self) -> f64 {
        (self.weight.unwrap_or(self.plan().candidates_per_draw) / self.fertility()).max(1.0)
    }

    pub fn evidence(&self) -> Evidence {
        let (acceptance, se) = self.tally.acceptance();
        let log_weight = self.plan().mass.log + self.weight.unwrap_or(f64::NAN).ln();
        Evidence { log: self.plan().scaling.log_scale + log_weight + acceptance.ln(), se }
    }

    /// `start` is the count of evaluations from which the budget runs.
    pub fn draw(&mut self, draws: usize, start: u64) -> Result<DMatrix<f64>, Error> {
        let mut call = self.call(draws, start);
        let (cells, l2) = (self.plan().partition.cells, self.plan().partition.axes.len());
        while self.pool.len() < draws {
            call.candidates_per_draw = self.candidates_per_draw();
            let (rate, known) = (self.next_rate(&call)?, self.pool.points.len());
            let mut harvest =
                Harvest { points: std::mem::take(&mut self.pool.points), ..Harvest::default() };
            // Growing in steps would copy the points several times.
            let expected = (1.05 * rate * self.fertility()) as usize + 64;
            harvest.points.try_reserve(expected.saturating_mul(l2)).ok();
            self.passes += 1;
            let outcome = self.sweeper.sweep(
                Pass { number: self.passes, rate },
                0..cells,
                &mut call,
                &mut harvest,
            );
            self.pool.points = harvest.points;
            // Part of a pass covers part of the posterior.
            self.weight = Some(outcome.inspect_err(|_| self.pool.points.truncate(known))?);
            self.rates += rate;
            self.tally.add(harvest.tally);
            self.pool
                .shuffle_new(l2, Stream::new(self.sweeper.seed, self.passes, 0, Purpose::Order));
        }
        self.watch().finish()?;
        let frame = &self.sweeper.plan.scaling.fit.frame;
        self.pool.take(draws, l2, |points, order| frame.coefficients(points, order))
    }

    /// The points of these cells in a pass of its own, which expects the planned draws from all cells.
    pub fn draw_cells(&mut self, cells: Range<u64>) -> Result<DMatrix<f64>, Error> {
        let mut call = self.call(self.planned_draws, self.watch().count());
        let (mut harvest, mut pool) = (Harvest::default(), Pool::default());
        let stream = Stream::new(self.sweeper.seed ^ cells.start, RANGE_PASS, 0, Purpose::Order);
        let pass = Pass { number: RANGE_PASS, rate: self.planned_draws as f64 };
        let share = (cells.end - cells.start) as f64 / self.plan().partition.cells as f64;
        self.watch().forecast(
            &self.sweeper.standard.model,
            (share * (self.weighing() + pass.rate * call.candidates_per_draw)) as u64,
        );
        self.sweeper.sweep(pass, cells, &mut call, &mut harvest)?;
        self.watch().finish()?;
        let (frame, l2) = (&self.plan().scaling.fit.frame, self.plan().partition.axes.len());
        pool.points = harvest.points;
        pool.shuffle_new(l2, stream);
        pool.take(pool.len(), l2, |points, order| frame.coefficients(points, order))
    }

    /// The evaluations that each pass spends on cells.
    fn weighing(&self) -> f64 {
        let plan = self.plan();
        if is_kept(plan) { 0.0 } else { plan.partition.cells as f64 + plan.repairs }
    }

    fn next_rate(&self, call: &Call) -> Result<f64, Error> {
        let (missing, so_far) = ((call.draws - self.pool.len()) as f64, self.tally.accepted as f64);
        let (each, cells, plan) = (call.candidates_per_draw, self.weighing(), self.plan());
        let left = self.sweeper.afford(call, cells + missing * each)? + missing * each;
        // Drawing ahead keeps many small calls cheap.
        let wanted = if is_kept(plan) {
            let ahead = (so_far - self.pool.len() as f64).min(256.0);
            let reach = if plan.mass.is_useless() { 8.0 } else { FIRST_DRAWS };
            missing.max(ahead).min(reach + so_far * so_far / 2.0).min(1e9 / each)
        } else {
            missing.max((self.planned_draws as f64).min(cells / each))
        };
        self.watch().forecast(
            &self.sweeper.standard.model,
            (cells + aim(plan, wanted.max(missing)) * each) as u64,
        );
        let affordable = (left - 4.0 * left.sqrt()).max(0.5 * left) / each;
        Ok(aim(plan, wanted).min(affordable) / self.fertility())
    }
}
