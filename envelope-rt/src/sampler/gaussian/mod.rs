//! Gaussian models, which need no grid: given the dispersion, the posterior is normal.

mod marginal;

use super::fit::standard::{Standard, imprecise};
use super::posterior::{Evidence, Posterior};
use super::random::{Purpose, Stream};
use crate::engine::{Site, Watch};
use crate::families::GaussianIdentity;
use crate::{Engine, Error, Family, Model, Report};
use envelope_shards::lgammafn;
use marginal::{Axis, Marginal};
use nalgebra::DVector;
use rayon::prelude::*;
use std::sync::Arc;

/// A gamma prior on the precision `1 / dispersion` of a Gaussian model, for
/// [`Sampler::unknown_dispersion`](crate::Sampler::unknown_dispersion).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DispersionPrior {
    shape: f64,
    rate: f64,
    is_conjugate: bool,
}

impl DispersionPrior {
    /// The precision is independent of the coefficients, which keep the model's prior.
    ///
    /// # Errors
    ///
    /// If the shape or the rate is not positive and finite.
    pub fn independent(shape: f64, rate: f64) -> Result<Self, Error> {
        let bad = [("shape", shape), ("rate", rate)]
            .into_iter()
            .find(|(_, x)| !(*x > 0.0 && x.is_finite()));
        match bad {
            Some((name, value)) => {
                Err(Error::invalid(name, format!("is {value:?}, but must be positive and finite")))
            }
            None => Ok(DispersionPrior { shape, rate, is_conjugate: false }),
        }
    }

    /// The normal-gamma prior: the covariance of the model's prior is multiplied by the dispersion.
    ///
    /// # Errors
    ///
    /// As for [`independent`](Self::independent).
    pub fn conjugate(shape: f64, rate: f64) -> Result<Self, Error> {
        Ok(DispersionPrior { is_conjugate: true, ..DispersionPrior::independent(shape, rate)? })
    }
}

pub fn is_gaussian(model: &Model) -> bool {
    std::ptr::eq(model.family, GaussianIdentity::__DEFINITION)
}

pub struct Gaussian {
    /// At the known dispersion, or at one near the posterior's.
    standard: Standard,
    /// The posterior of the precision, as a multiple of that one's, if it is unknown.
    marginal: Option<Marginal>,
    mode: DVector<f64>,
    log_evidence: f64,
    seed: u64,
    report: Report,
    drawn: u64,
    candidates: u64,
}

impl Gaussian {
    pub fn new(
        engine: &Engine,
        model: &Model,
        prior: Option<DispersionPrior>,
        seed: u64,
    ) -> Result<Self, Error> {
        let watch = Arc::new(Watch::new(engine.hooks.clone()));
        let standard = match prior {
            Some(prior) => near_posterior(engine, model, prior, &watch)?,
            None => super::standardise(engine, model.clone(), watch)?,
        };
        let mut log_evidence = standard.log_scale + standard.log_normal_mass();
        let mut mode = standard.fit.mode.clone();
        let marginal = prior.map(|prior| marginal(&standard, prior)).transpose()?;
        if let (Some(marginal), Some(DispersionPrior { shape, rate, .. })) = (&marginal, prior) {
            let rate = rate / standard.model.params[0];
            log_evidence += marginal.log_mass + shape * rate.ln() - rate - lgammafn(shape);
            let centres = marginal.conditional(marginal.mode).map(|(mean, _)| mean);
            mode += &standard.fit.frame.basis * DVector::from_iterator(model.l2, centres);
        }
        let report = Site::host(engine, "the posterior has a closed form")
            .report(model, standard.rows.evaluations());
        Ok(Gaussian {
            standard,
            marginal,
            mode,
            log_evidence,
            seed,
            report,
            drawn: 0,
            candidates: 0,
        })
    }

    pub fn coefficients(&self) -> usize {
        self.standard.model.l2
    }

    pub fn watch(&self) -> &Watch {
        &self.standard.rows.watch
    }

    pub fn candidates_per_draw(&self) -> f64 {
        self.marginal.as_ref().map_or(1.0, Marginal::candidates_per_draw)
    }

    pub fn draw(&mut self, draws: usize) -> Result<Posterior, Error> {
        let (l2, dispersion) = (self.coefficients(), self.standard.model.params[0]);
        let mut points = vec![0.0; draws * l2];
        let one = |(index, z): (usize, &mut [f64])| {
            if index.is_multiple_of(4096) {
                self.watch().poll()?;
            }
            let index = self.drawn + index as u64;
            let mut stream =
                Stream::new(self.seed, (index >> 32) as u32, index as u32, Purpose::Candidate(0));
            let Some(marginal) = &self.marginal else {
                z.fill_with(|| stream.normal());
                return Ok((dispersion, 1));
            };
            let (log_ratio, candidates) = marginal.draw(&mut stream)?;
            for (z, (mean, sd)) in z.iter_mut().zip(marginal.conditional(log_ratio)) {
                *z = mean + sd * stream.normal();
            }
            Ok((dispersion * (-log_ratio).exp(), candidates))
        };
        let outcomes = points.par_chunks_mut(l2).with_min_len(1024).enumerate().map(one);
        let outcomes: Vec<(f64, u64)> = outcomes.collect::<Result<_, Error>>()?;
        if !outcomes.iter().all(|(dispersion, _)| dispersion.is_normal()) {
            return Err(imprecise("a draw of the dispersion is out of range"));
        }
        self.drawn += draws as u64;
        self.candidates += outcomes.iter().map(|(_, candidates)| candidates).sum::<u64>();
        let dispersions =
            || DVector::from_iterator(draws, outcomes.iter().map(|outcome| outcome.0));
        Ok(Posterior {
            draws: self
                .standard
                .fit
                .frame
                .coefficients(&points, &(0..draws).collect::<Vec<_>>())?,
            dispersions: self.marginal.is_some().then(dispersions),
            mode: self.mode.clone(),
            evidence: Evidence { log: self.log_evidence, se: 0.0 },
            cells: 0,
            candidates: self.candidates,
            evaluations: self.watch().count(),
            seed: self.seed,
            report: self.report.clone(),
        })
    }
}

/// Half the weighted sum of squared residuals.
fn half_squares(model: &Model, etas: impl Iterator<Item = f64>) -> f64 {
    let (y, weights) = (model.observed.y(), model.observed.weights());
    let rows = model.observed.active_rows().zip(etas);
    0.5 * rows.map(|(row, eta)| weights[row] * (y[row] - eta).powi(2)).sum::<f64>()
}

/// Standardises at a dispersion near the posterior's. Any would be exact, but for rounding.
fn near_posterior(
    engine: &Engine,
    model: &Model,
    prior: DispersionPrior,
    watch: &Arc<Watch>,
) -> Result<Standard, Error> {
    if model.active_rows() == 0 {
        return Err(Error::invalid("unknown_dispersion", "needs a row of positive weight"));
    }
    let estimate =
        |squares: f64| (prior.rate + squares) / (prior.shape + 0.5 * model.active_rows() as f64);
    let offsets = (0..model.active_rows()).map(|row| model.records.get(row, model.l2));
    let (mut dispersion, mut rounds) = (estimate(half_squares(model, offsets)), 0);
    loop {
        if !dispersion.is_normal() {
            return Err(imprecise("the dispersion is out of range"));
        }
        let mut given = model.detached();
        given.set_parameter("dispersion", dispersion)?;
        if prior.is_conjugate {
            given.prior[model.l2..].iter_mut().for_each(|entry| *entry /= dispersion);
        }
        let standard = super::standardise(engine, given, watch.clone())?;
        let from_prior =
            if prior.is_conjugate { standard.view.prior_value * dispersion } else { 0.0 };
        let next = estimate(half_squares(model, standard.view.offset.iter().copied()) + from_prior);
        if (next / dispersion).ln().abs() < 1.0 || rounds == 8 {
            return Ok(standard);
        }
        (dispersion, rounds) = (next, rounds + 1);
    }
}

fn marginal(standard: &Standard, prior: DispersionPrior) -> Result<Marginal, Error> {
    let Standard { model, view, .. } = standard;
    let dispersion = model.params[0];
    let squares = half_squares(model, view.offset.iter().copied()) / dispersion;
    let weights: Vec<f64> =
        model.observed.active_rows().map(|row| model.observed.weights()[row]).collect();
    let rows = model.observed.active_rows().zip(&view.offset).zip(&weights);
    let pulls =
        rows.map(|((row, eta), weight)| weight * (eta - model.observed.y()[row]) / dispersion);
    let pulls = DVector::from_iterator(weights.len(), pulls);
    let axis = |k: usize| {
        let column = view.design.column(k);
        let data =
            column.iter().zip(&weights).map(|(x, weight)| weight * x * x).sum::<f64>() / dispersion;
        let prior = standard.precisions[k];
        // At the mode the two slopes cancel. Along an axis that the data leave open, the prior's is all rounding.
        let slope = if data < 1e-10 * prior { column.dot(&pulls) } else { -view.prior_slopes[k] };
        Axis { data, prior, slope }
    };
    let (power, rate) = (prior.shape + 0.5 * weights.len() as f64, prior.rate / dispersion);
    if prior.is_conjugate {
        // Prior and data scale together, so the marginal is a gamma and the centre stays.
        let axes = vec![Axis { data: 1.0, prior: 0.0, slope: 0.0 }; model.l2];
        Marginal::new(power + 0.5 * model.l2 as f64, rate + squares + view.prior_value, 0.0, axes)
    } else {
        Marginal::new(power, rate, squares, (0..model.l2).map(axis).collect())
    }
}
