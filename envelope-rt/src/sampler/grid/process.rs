//! Draws from an envelope as a Poisson process.
//!
//! In a pass, each block of cells makes a Poisson number of candidates in proportion to its weight,
//! so no block needs any other. Given their number, the accepted points are independent draws. A
//! pass's rate may therefore depend on earlier counts, but never on where points fell or on their ratios.

use super::plan::Plan;
use super::pool::Pool;
use super::sweep::{Pass, Spending, Sweeper};
use crate::backend::Monitor;
use crate::backend::cells::{Outcomes, Tally};
use crate::backend::random::{Purpose, RANGE_PASS, Stream};
use crate::engine::Placement;
use crate::sampler::method::DrawSource;
use crate::sampler::posterior::{Evidence, Posterior};
use crate::{Error, Method};
use nalgebra::DMatrix;
use std::ops::Range;

/// A kept envelope tries for this many draws first, and sizes the rest by the outcome.
const FIRST_DRAWS: f64 = 2048.0;
/// It tries for only this many if the pilot could not estimate the posterior's mass.
const FIRST_BLIND_DRAWS: f64 = 8.0;
/// A kept envelope's pass is sized to stay under this many candidates.
const MOST_PASS_CANDIDATES: f64 = 1e9;
/// A kept envelope draws at most this many points ahead of demand.
const MOST_DRAWS_AHEAD: f64 = 256.0;
/// The planned mass counts for at most this many draws, so the observed counts soon outweigh it.
const MOST_PLAN_WEIGHT: f64 = 10.0;

pub struct Process {
    sweeper: Sweeper,
    placement: Placement,
    planned_draws: usize,
    /// The weight of all cells over the planned mass, once a pass has summed it.
    weight: Option<f64>,
    passes: u32,
    /// The sum of the passes' rates.
    rates: f64,
    tally: Tally,
    pool: Pool,
}

impl Process {
    /// Weighs the cells if they are to be kept.
    pub fn new(
        sweeper: Sweeper,
        placement: Placement,
        planned_draws: usize,
    ) -> Result<Self, Error> {
        let mut process = Process {
            sweeper,
            placement,
            planned_draws,
            weight: None,
            passes: 0,
            rates: 0.0,
            tally: Tally::default(),
            pool: Pool::default(),
        };
        let mut spending = process.spending(planned_draws, 0);
        process.sweeper.afford_repairs(&spending, process.plan().repairs)?;
        if process.plan().is_kept() {
            // A pass at a rate of 0 makes no candidates, so it only weighs the cells.
            let pass = Pass { number: 0, rate: 0.0 };
            let all = 0..process.plan().partition.cells;
            process.weight = Some(process.sweeper.sweep(
                &mut process.placement,
                pass,
                all,
                &mut spending,
                &mut Outcomes::default(),
            )?);
            spending.candidates_per_draw = process.candidates_per_draw();
            process
                .sweeper
                .afford(&spending, planned_draws as f64 * spending.candidates_per_draw)?;
        }
        Ok(process)
    }

    fn plan(&self) -> &Plan {
        &self.sweeper.plan
    }

    fn spending(&self, draws: usize, start: u64) -> Spending {
        Spending { draws, start, candidates_per_draw: self.candidates_per_draw(), on_repairs: 0 }
    }

    /// The expected draws per unit of rate. It starts at the planned value of 1, and moves with the counts
    /// so far.
    fn draws_per_rate(&self) -> f64 {
        let plan_weight = self.plan().mass.error.powi(-2).min(MOST_PLAN_WEIGHT);
        (self.tally.accepted as f64 + plan_weight) / (self.rates + plan_weight)
    }

    fn evidence(&self) -> Evidence {
        let (acceptance, se) = self.tally.acceptance();
        let log_weight = self.plan().mass.log + self.weight.unwrap_or(f64::NAN).ln();
        Evidence { log: self.plan().scaling.log_scale + log_weight + acceptance.ln(), se }
    }

    /// `start` is the count of evaluations from which the budget runs.
    fn points(&mut self, draws: usize, start: u64) -> Result<DMatrix<f64>, Error> {
        let mut spending = self.spending(draws, start);
        let cells = self.plan().partition.cells;
        let coefficients = self.plan().partition.axes.len();
        while self.pool.len() < draws {
            spending.candidates_per_draw = self.candidates_per_draw();
            let rate = self.next_rate(&spending)?;
            let known = self.pool.points.len();
            let mut outcomes =
                Outcomes { points: std::mem::take(&mut self.pool.points), ..Outcomes::default() };
            // Growing in steps would copy the points several times.
            let expected = (1.05 * rate * self.draws_per_rate()) as usize + 64;
            outcomes.points.try_reserve(expected.saturating_mul(coefficients)).ok();
            self.passes += 1;
            let outcome = self.sweeper.sweep(
                &mut self.placement,
                Pass { number: self.passes, rate },
                0..cells,
                &mut spending,
                &mut outcomes,
            );
            self.pool.points = outcomes.points;
            // A failed pass covers only part of the posterior, so its points are discarded.
            self.weight = Some(outcome.inspect_err(|_| self.pool.points.truncate(known))?);
            self.rates += rate;
            self.tally.add(outcomes.tally);
            self.pool.shuffle_new(
                coefficients,
                Stream::new(self.sweeper.seed, self.passes, 0, Purpose::Order),
            );
        }
        self.monitor().finish()?;
        let frame = &self.sweeper.plan.scaling.fit.frame;
        self.pool.take(draws, coefficients, |points, order| frame.coefficients(points, order))
    }

    /// The evaluations that each pass spends on cells.
    fn weighing(&self) -> f64 {
        let plan = self.plan();
        if plan.is_kept() { 0.0 } else { plan.partition.cells as f64 + plan.repairs }
    }

    fn next_rate(&self, spending: &Spending) -> Result<f64, Error> {
        let missing = (spending.draws - self.pool.len()) as f64;
        let so_far = self.tally.accepted as f64;
        let each = spending.candidates_per_draw;
        let cells = self.weighing();
        let plan = self.plan();
        let left = self.sweeper.afford(spending, cells + missing * each)? + missing * each;
        // Drawing ahead keeps many small calls cheap.
        let wanted = if plan.is_kept() {
            let ahead = (so_far - self.pool.len() as f64).min(MOST_DRAWS_AHEAD);
            let reach = if plan.mass.is_useless() { FIRST_BLIND_DRAWS } else { FIRST_DRAWS };
            // The draws so far tell how far the rate can be trusted, so a pass may grow with their square.
            missing.max(ahead).min(reach + so_far * so_far / 2.0).min(MOST_PASS_CANDIDATES / each)
        } else {
            missing.max((self.planned_draws as f64).min(cells / each))
        };
        self.monitor().forecast(
            &self.sweeper.standard.model,
            (cells + plan.aim(wanted.max(missing)) * each) as u64,
        );
        let affordable = (left - 4.0 * left.sqrt()).max(0.5 * left) / each;
        Ok(plan.aim(wanted).min(affordable) / self.draws_per_rate())
    }
}

impl DrawSource for Process {
    fn method(&self) -> Method {
        Method::Grid
    }

    fn coefficients(&self) -> usize {
        self.plan().partition.axes.len()
    }

    fn monitor(&self) -> &Monitor {
        &self.sweeper.standard.rows.monitor
    }

    fn candidates_per_draw(&self) -> f64 {
        (self.weight.unwrap_or(self.plan().candidates_per_draw) / self.draws_per_rate()).max(1.0)
    }

    fn draw(&mut self, draws: usize, start: u64) -> Result<Posterior, Error> {
        let draws = self.points(draws, start)?;
        let standard = &self.sweeper.standard;
        Ok(Posterior {
            draws,
            dispersions: None,
            mode: standard.scaling.fit.mode.clone(),
            evidence: self.evidence(),
            cells: self.cells(),
            candidates: self.tally.candidates,
            evaluations: self.monitor().count(),
            seed: self.sweeper.seed,
            convergence: None,
            report: self.report(&self.placement, &standard.model),
        })
    }

    fn cells(&self) -> u64 {
        self.plan().partition.cells
    }

    /// The points of these cells in a pass of its own, which expects the planned draws from all cells.
    fn draw_cells(&mut self, cells: Range<u64>) -> Result<DMatrix<f64>, Error> {
        let mut spending = self.spending(self.planned_draws, self.monitor().count());
        let mut outcomes = Outcomes::default();
        let mut pool = Pool::default();
        let stream = Stream::new(self.sweeper.seed ^ cells.start, RANGE_PASS, 0, Purpose::Order);
        let pass = Pass { number: RANGE_PASS, rate: self.planned_draws as f64 };
        let share = (cells.end - cells.start) as f64 / self.plan().partition.cells as f64;
        self.monitor().forecast(
            &self.sweeper.standard.model,
            (share * (self.weighing() + pass.rate * spending.candidates_per_draw)) as u64,
        );
        self.sweeper.sweep(&mut self.placement, pass, cells, &mut spending, &mut outcomes)?;
        self.monitor().finish()?;
        let frame = &self.plan().scaling.fit.frame;
        let coefficients = self.plan().partition.axes.len();
        pool.points = outcomes.points;
        pool.shuffle_new(coefficients, stream);
        pool.take(pool.len(), coefficients, |points, order| frame.coefficients(points, order))
    }
}
