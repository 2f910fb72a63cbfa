//! Leave-one-out cross-validation, and the ranking of models by it.

use super::pareto::leave_out;
use super::pointwise::Pointwise;
use super::responses::{check_frequencies, frequencies};
use super::sample::Sample;
use crate::error::{are_finite, require_finite};
use crate::{Engine, Error, ErrorKind, Model};
use nalgebra::DVector;
use std::borrow::Cow;

/// No number of draws makes a larger Pareto k reliable.
const LARGEST_K: f64 = 0.7;

/// How well a model predicts each row from the others, by Pareto-smoothed importance sampling.
///
/// The names and the numbers are those of R's loo package with `r_eff = 1`. A row whose weight is a
/// frequency gives the result of that many identical rows, which are left out one at a time.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Loo {
    /// The expected log predictive density, summed over the rows. Higher is better.
    pub elpd: f64,
    /// Its standard error.
    pub se: f64,
    /// The effective number of parameters.
    pub p_loo: f64,
    /// A row's estimate cannot be trusted if its Pareto k is above this. It depends on the number of draws.
    pub k_threshold: f64,
    /// The rows of the data that have any weight. The next three lists have an entry for each.
    pub rows: Vec<usize>,
    /// The number of observations that each row stands for, which is at least 1.
    pub frequencies: Vec<f64>,
    /// Each row's part of `elpd`.
    pub pointwise: Vec<f64>,
    /// Each row's Pareto k. It is infinite if it has no estimate, as with 20 draws or fewer.
    pub pareto_k: Vec<f64>,
}

impl Loo {
    /// The rows of the data whose Pareto k is above the threshold, the worst first.
    pub fn unreliable_rows(&self) -> Vec<usize> {
        let mut rows = Vec::from_iter(
            self.rows.iter().zip(&self.pareto_k).filter(|(_, k)| **k > self.k_threshold),
        );
        rows.sort_by(|a, b| b.1.total_cmp(a.1));
        rows.into_iter().map(|(&row, _)| row).collect()
    }
}

impl Engine {
    /// Cross-validates a model from draws of its posterior. It holds the log-likelihoods of only a few rows at a time.
    ///
    /// ```
    /// use envelope_rt::nalgebra::DMatrix;
    /// use envelope_rt::{Data, Engine, Model, Prior, Sampler, ToMatrix, ToVector, families};
    ///
    /// let data = Data::new(DMatrix::repeat(6, 1, 1.0), [3.0, 5.0, 4.0, 2.0, 6.0, 4.0].to_vector());
    /// let prior = Prior::normal([0.0].to_vector(), [[0.01]].to_matrix()?)?;
    /// let model = Model::new(families::PoissonLog, data, prior)?;
    /// let engine = Engine::cpu();
    /// let posterior = Sampler::new(4000).seed(1).run(&engine, &model)?;
    ///
    /// let loo = engine.loo(&model, &posterior)?;
    /// assert!((loo.elpd + 11.7).abs() < 0.2 && loo.unreliable_rows().is_empty());
    /// # Ok::<(), envelope_rt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails as [`pointwise`](Self::pointwise) does, and if a draw gives some row no likelihood at all.
    pub fn loo<'a>(&self, model: &Model, draws: impl Into<Sample<'a>>) -> Result<Loo, Error> {
        self.loo_with_frequencies(model, draws, &frequencies(model.family, &model.weights()))
    }

    /// Works like [`loo`](Self::loo), where the rows stand for these numbers of identical observations, as in
    /// [`Predictive::frequencies`](crate::Predictive::frequencies).
    ///
    /// # Errors
    ///
    /// Fails as those two do.
    pub fn loo_with_frequencies<'a>(
        &self,
        model: &Model,
        draws: impl Into<Sample<'a>>,
        frequencies: &DVector<f64>,
    ) -> Result<Loo, Error> {
        model.require_whole("cross-validation")?;
        check_frequencies(frequencies, &model.weights())?;
        // No more than the whole row can be left out.
        let frequencies = frequencies.map(|frequency| frequency.max(1.0));
        let mut single = Cow::Borrowed(model);
        if frequencies.max() > 1.0 {
            single.to_mut().set_weights(&model.weights().component_div(&frequencies))?;
        }
        cross_validate(Pointwise::new(self, &single, draws.into())?, &frequencies)
    }
}

fn cross_validate(pointwise: Pointwise, frequencies: &DVector<f64>) -> Result<Loo, Error> {
    let isa = pointwise.by_row.0;
    let rows = pointwise.map(0..pointwise.rows.len(), |row, values| {
        if !are_finite(values) {
            let message = format!(
                "row {row} is impossible at some of the draws, so they are not of this posterior"
            );
            return Err(Error::new(ErrorKind::Undefined, message).about("y", Some(row)));
        }
        Ok(leave_out(isa, values))
    })?;
    let frequencies = Vec::from_iter(pointwise.rows.iter().map(|&row| frequencies[row]));
    let counted = || rows.iter().zip(&frequencies);
    let parts = Vec::from_iter(counted().map(|(row, frequency)| frequency * row.elpd));
    let [elpd, se] = total(&parts, &frequencies);
    Ok(Loo {
        elpd,
        se,
        p_loo: counted().map(|(row, frequency)| frequency * (row.within_sample - row.elpd)).sum(),
        k_threshold: (1.0 - 1.0 / (pointwise.draws() as f64).log10()).clamp(0.0, LARGEST_K),
        pointwise: parts,
        pareto_k: rows.iter().map(|row| row.pareto_k).collect(),
        rows: pointwise.rows,
        frequencies,
    })
}

/// Returns the sum of the rows' parts, and its standard error.
fn total(parts: &[f64], frequencies: &[f64]) -> [f64; 2] {
    let count: f64 = frequencies.iter().sum();
    let sum: f64 = parts.iter().sum();
    let square =
        |(part, frequency): (&f64, &f64)| frequency * (part / frequency - sum / count).powi(2);
    let squares: f64 = parts.iter().zip(frequencies).map(square).sum();
    [sum, (squares * count / (count - 1.0).max(1.0)).sqrt()]
}

/// One model's place among several that were fitted to the same rows.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ranking {
    /// The model's position in the list that was given.
    pub model: usize,
    /// Its elpd less that of the best model.
    pub elpd_diff: f64,
    /// The standard error of that difference, from the rows' differences.
    pub se_diff: f64,
}

impl Ranking {
    /// Ranks models by their [`Loo::pointwise`], the best first. It is for you to see that their rows are the same,
    /// and have these [`Loo::frequencies`].
    ///
    /// ```
    /// let ranked = envelope_rt::Ranking::of(&[&[-2.0, -4.0], &[-1.0, -1.0]], &[1.0, 1.0])?;
    /// assert_eq!((ranked[0].model, ranked[1].elpd_diff, ranked[1].se_diff), (1, -4.0, 2.0));
    /// # Ok::<(), envelope_rt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Returns an error if the lists differ in length, a value is not finite, or a frequency is under 1.
    pub fn of(models: &[&[f64]], frequencies: &[f64]) -> Result<Vec<Ranking>, Error> {
        if !frequencies.iter().all(|frequency| (1.0..f64::INFINITY).contains(frequency)) {
            return Err(Error::invalid("frequencies", "must be finite, and at least 1"));
        }
        for model in models {
            if model.len() != frequencies.len() {
                let rows = model.len();
                let problem = format!(
                    "has one with {rows} rows, but there are {} frequencies",
                    frequencies.len()
                );
                return Err(Error::invalid("models", problem));
            }
            require_finite("models", model, model.len())?;
        }
        let sums = Vec::from_iter(models.iter().map(|model| model.iter().sum::<f64>()));
        let mut order = Vec::from_iter(0..models.len());
        order.sort_by(|&a, &b| sums[b].total_cmp(&sums[a]));
        let rank = |&model: &usize| {
            let differences =
                models[model].iter().zip(models[order[0]]).map(|(own, best)| own - best);
            let [elpd_diff, se_diff] = total(&Vec::from_iter(differences), frequencies);
            Ranking { model, elpd_diff, se_diff }
        };
        Ok(order.iter().map(rank).collect())
    }
}
