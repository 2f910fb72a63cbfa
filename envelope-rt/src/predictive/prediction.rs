//! Expected and new responses, as draws and as summaries.

use super::responses::{Predictive, RowResponses};
use super::sample::draws_by_rows;
use crate::family::{FamilyInfo, Response};
use crate::threads::try_in_parallel;
use crate::{Engine, Error, Summary};
use nalgebra::DMatrix;

pub const MEAN_EXAMPLE: &str = "mean = mu";
pub const GENERATOR_EXAMPLE: &str = "generate = |random| random.poisson(mu)";
/// A thread takes rows that have about this many draws together.
const SHARE_DRAWS: usize = 1 << 16;

/// What the posterior says about one row's response.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// The expected response. Its mean and sd are infinite if it is so at any draw. Unordered levels have none.
    pub mean: Option<Summary>,
    /// The inverse link of the linear predictor, unless that is the expected response or the response has levels.
    pub mu: Option<Summary>,
    /// The central 95% of a new observation. Unordered levels have none, and nor has a family without a generator.
    pub interval: Option<[f64; 2]>,
    /// The chance of each level in ascending order, if the response has levels.
    pub chances: Vec<Summary>,
    /// The number of draws that are left out because the family is undefined at them, as a binomial one is where a
    /// log link gives a chance above 1. If that is all of them, the other fields are empty.
    pub undefined: usize,
}

impl Predictive<'_> {
    /// Summarises each row. It holds the draws of only a few rows at a time.
    ///
    /// # Errors
    ///
    /// Returns an error if the family has no mean, or a hook stops the call.
    pub fn predictions(&self, engine: &Engine) -> Result<Vec<Prediction>, Error> {
        self.require(FamilyInfo(self.family).has_mean(), MEAN_EXAMPLE)?;
        let shares =
            self.by_shares(engine, &mut vec![(); self.rows()], |row, ()| self.predict(row))?;
        Ok(shares.into_iter().flatten().collect())
    }

    /// The expected response at each draw, with a column for each row. For levels it is the mean of their values.
    /// Where the family is undefined, it is whatever the declaration gives.
    ///
    /// # Errors
    ///
    /// Fails as [`predictions`](Self::predictions) does, and if the result would not fit in memory.
    pub fn means(&self, engine: &Engine) -> Result<DMatrix<f64>, Error> {
        self.require(FamilyInfo(self.family).has_mean(), MEAN_EXAMPLE)?;
        self.fill(engine, |responses| responses.mean())
    }

    /// A new response at each draw, with a column for each row. Each row of the result is thus a replicated data set.
    ///
    /// # Errors
    ///
    /// Returns an error if the family has no generator or is undefined at a draw, if the result would not fit in
    /// memory, or if a hook stops the call.
    pub fn replicates(&self, engine: &Engine) -> Result<DMatrix<f64>, Error> {
        self.require(FamilyInfo(self.family).has_generator(), GENERATOR_EXAMPLE)?;
        self.fill(engine, |responses| responses.generate())
    }

    fn fill(
        &self,
        engine: &Engine,
        value: fn(&mut RowResponses) -> f64,
    ) -> Result<DMatrix<f64>, Error> {
        let points = self.sample.points;
        let mut all = draws_by_rows(points.nrows(), self.rows())?;
        let mut columns = Vec::from_iter(all.as_mut_slice().chunks_mut(points.nrows()));
        self.by_shares(engine, &mut columns, |row, column| {
            let mut responses = self.of_row(row, points, 1);
            for (draw, entry) in column.iter_mut().enumerate() {
                responses.go_to(draw)?;
                *entry = self.defined(row, value(&mut responses))?;
            }
            Ok(())
        })?;
        Ok(all)
    }

    pub(super) fn defined(&self, row: usize, value: f64) -> Result<f64, Error> {
        if !value.is_nan() {
            return Ok(value);
        }
        let message = format!(
            "the family {} has no response for row {row} at some of the draws",
            self.family.facts.name
        );
        Err(Error::new(crate::ErrorKind::Undefined, message).about("x", Some(row)))
    }

    /// Runs `work` on each row and its slot, on all threads.
    fn by_shares<S: Send, T: Send>(
        &self,
        engine: &Engine,
        slots: &mut [S],
        work: impl Fn(usize, &mut S) -> Result<T, Error> + Sync,
    ) -> Result<Vec<Vec<T>>, Error> {
        let monitor = engine.monitor();
        monitor.expect(slots.len() as u64);
        let length = SHARE_DRAWS.div_ceil(self.sample.points.nrows());
        try_in_parallel((0..).step_by(length).zip(slots.chunks_mut(length)), |(first, slots)| {
            monitor.add(slots.len());
            monitor.poll()?;
            (first..).zip(slots).map(|(row, slot)| work(row, slot)).collect()
        })
    }

    fn predict(&self, row: usize) -> Result<Prediction, Error> {
        let points = self.sample.points;
        let has_generator = FamilyInfo(self.family).has_generator();
        let mut responses = self.of_row(row, points, 1);
        let [mut means, mut mus, mut new] = [const { Vec::new() }; 3];
        let mut chances = vec![Vec::new(); self.levels.len()];
        for draw in 0..points.nrows() {
            responses.go_to(draw)?;
            let mean = responses.mean();
            let generated = has_generator.then(|| responses.generate());
            if !mean.is_nan() && !generated.is_some_and(f64::is_nan) {
                means.push(mean);
                mus.push(responses.mu());
                new.extend(generated);
                chances.iter_mut().zip(&responses.chances).for_each(|(all, &own)| all.push(own));
            }
        }
        let is_ordered = self.family.response != Response::Categorical;
        Ok(Prediction {
            undefined: points.nrows() - means.len(),
            mu: (self.levels.is_empty() && mus != means).then(|| summary(&mut mus)).flatten(),
            mean: summary(&mut means).filter(|_| is_ordered),
            interval: (is_ordered && !new.is_empty())
                .then(|| [0.025, 0.975].map(|share| quantile(&mut new, share))),
            chances: chances.iter_mut().filter_map(|own| summary(own)).collect(),
        })
    }
}

fn summary(values: &mut [f64]) -> Option<Summary> {
    let total = values.iter().copied().reduce(|a, b| a + b)?;
    Some(Summary::of(values).unwrap_or_else(|_| {
        let [q025, q50, q975] = [0.025, 0.5, 0.975].map(|share| quantile(values, share));
        let mean = if total < 0.0 { f64::NEG_INFINITY } else { f64::INFINITY };
        Summary { mean, mean_se: f64::INFINITY, sd: f64::INFINITY, q025, q50, q975 }
    }))
}

/// The least of the values that has this share of them at or below it. A count's quantile is thus a count.
pub fn quantile(values: &mut [f64], share: f64) -> f64 {
    let rank = ((share * values.len() as f64).ceil() as usize).max(1) - 1;
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}
