//! Draws from a row-wise envelope by plain rejection.
//!
//! The candidates are independent and numbered, and the draws are the first that are accepted. How many are
//! tried at a time therefore changes no draw.

use super::trials::{Trials, Yield};
use crate::backend::Monitor;
use crate::backend::random::{MOST_CANDIDATES, Purpose, RANGE_PASS, Stream};
use crate::engine::Placement;
use crate::mode::Scaling;
use crate::sampler::cost::{Budget, Cost, ROWWISE_CELLS};
use crate::sampler::method::{DrawRequest, DrawSource};
use crate::sampler::posterior::{Evidence, Posterior};
use crate::{Error, ErrorKind, Method};
use nalgebra::DMatrix;
use rand_distr::{Distribution, Poisson};
use std::ops::Range;
use std::sync::Arc;

const DRAWING_PASS: u32 = 1;
/// The first range of candidates aims at no more than this many draws, and its outcome sizes the rest.
const FIRST_DRAWS: f64 = 4096.0;
/// At most this many draws are made ahead of demand.
const MOST_DRAWS_AHEAD: f64 = 256.0;

/// What the pilot has found out about an envelope.
#[derive(Clone, Copy)]
pub struct Forecast {
    pub log_weight: f64,
    pub candidates_per_draw: f64,
    /// The number of accepted candidates that this estimate is as good as.
    pub worth: f64,
    /// The evaluations for each candidate.
    pub price: f64,
}

impl Forecast {
    pub fn work(self, draws: f64) -> f64 {
        (draws + draws.sqrt()) * self.candidates_per_draw * self.price
    }
}

pub struct Rejection {
    trials: Trials,
    forecast: Forecast,
    scaling: Arc<Scaling>,
    placement: Placement,
    planned_draws: usize,
    budget: Option<u64>,
    /// All that has been tried. Its accepted candidates are those that have not been handed out.
    done: Yield,
}

impl Rejection {
    pub fn new(
        mut trials: Trials,
        forecast: Forecast,
        scaling: Arc<Scaling>,
        request: &DrawRequest,
        mut placement: Placement,
    ) -> Result<Self, Error> {
        placement.retry(|placement| trials.follow(placement))?;
        let DrawRequest { draws: planned_draws, budget, .. } = *request;
        Ok(Rejection {
            trials,
            forecast,
            scaling,
            placement,
            planned_draws,
            budget,
            done: Yield::default(),
        })
    }

    /// Returns a check that the budget, which runs from `start`, allows some more evaluations. The check gives
    /// what would then be left.
    fn allowance(&self, draws: usize, start: u64) -> impl Fn(f64) -> Result<f64, Error> + use<> {
        let cover = self.trials.cover.clone();
        let budget = Budget::new(self.budget, self.placement.has_gpu(), &cover.model);
        let each = self.candidates_per_draw();
        move |more| {
            budget.allow(&Cost::of_rows(draws, each, (cover.monitor.count() - start) as f64 + more))
        }
    }

    /// Tries one more range of candidates towards this many draws.
    fn advance(&mut self, draws: usize, start: u64) -> Result<(), Error> {
        let allow = self.allowance(draws, start);
        let Yield { accepted, tally, .. } = &self.done;
        let missing = (draws - accepted.len()) as f64;
        let so_far = tally.accepted as f64;
        let each = self.candidates_per_draw();
        let work_each = each * self.forecast.price;
        let affordable = allow(missing * work_each)? / work_each + missing;
        self.monitor().forecast(&self.trials.cover.model, (missing * work_each) as u64);

        // Drawing ahead keeps many small calls cheap. The counts so far tell how far the rate can be trusted.
        let ahead = (so_far - accepted.len() as f64).min(MOST_DRAWS_AHEAD);
        let trusted = FIRST_DRAWS.min(8.0 + self.forecast.worth.powi(2)) + 0.5 * so_far * so_far;
        let wanted = missing.max(ahead).min(trusted);
        let count = ((wanted + wanted.sqrt()).min(0.9 * affordable) * each).ceil() as u64;
        let candidates = tally.candidates..tally.candidates.saturating_add(count);
        let afford = |more| allow(more).map(drop);
        self.trials.run(&mut self.placement, DRAWING_PASS, candidates, &mut self.done, &afford)
    }
}

impl DrawSource for Rejection {
    fn method(&self) -> Method {
        Method::Rowwise
    }

    fn coefficients(&self) -> usize {
        self.trials.cover.centre.len()
    }

    fn monitor(&self) -> &Monitor {
        &self.trials.cover.monitor
    }

    fn candidates_per_draw(&self) -> f64 {
        let Forecast { candidates_per_draw, worth, .. } = self.forecast;
        let tally = self.done.tally;
        (tally.candidates as f64 + worth * candidates_per_draw) / (tally.accepted as f64 + worth)
    }

    fn draw(&mut self, draws: usize, start: u64) -> Result<Posterior, Error> {
        while self.done.accepted.len() < draws {
            self.advance(draws, start)?;
        }
        self.monitor().finish()?;
        let points =
            self.trials.locate(&mut self.placement, DRAWING_PASS, &self.done.accepted[..draws])?;
        self.done.accepted.drain(..draws);
        let (acceptance, se) = self.done.tally.acceptance();
        let log = self.scaling.log_scale + self.forecast.log_weight + acceptance.ln();
        let cover = &self.trials.cover;
        Ok(Posterior {
            draws: points,
            dispersions: None,
            mode: self.scaling.fit.mode.clone(),
            evidence: Evidence { log, se },
            cells: ROWWISE_CELLS,
            candidates: self.done.tally.candidates,
            evaluations: cover.monitor.count(),
            seed: cover.seed,
            convergence: None,
            report: self.report(&self.placement, &cover.model),
        })
    }

    fn cells(&self) -> u64 {
        ROWWISE_CELLS
    }

    /// A cell is an equal share of a Poisson number of candidates, which expects the planned draws.
    fn draw_cells(&mut self, cells: Range<u64>) -> Result<DMatrix<f64>, Error> {
        let allow = self.allowance(self.planned_draws, self.monitor().count());
        let mean =
            self.planned_draws as f64 * self.forecast.candidates_per_draw / ROWWISE_CELLS as f64;
        let work = (cells.end - cells.start) as f64 * mean * self.forecast.price;
        allow(work)?;
        self.monitor().forecast(&self.trials.cover.model, work as u64);
        let mut done = Yield::default();
        for cell in cells {
            let mut stream =
                Stream::new(self.trials.cover.seed, RANGE_PASS, cell as u32, Purpose::Count);
            let count = Poisson::new(mean).map_or(mean, |poisson| poisson.sample(&mut stream));
            if count > f64::from(MOST_CANDIDATES) {
                let message = "one cell needs over 2^32 candidates: draw fewer at a time";
                return Err(Error::new(ErrorKind::TooLarge, message));
            }
            let candidates = cell << 32..(cell << 32) + count as u64;
            let afford = |more| allow(more).map(drop);
            self.trials.run(&mut self.placement, RANGE_PASS, candidates, &mut done, &afford)?;
        }
        self.monitor().finish()?;
        self.trials.locate(&mut self.placement, RANGE_PASS, &done.accepted)
    }
}
