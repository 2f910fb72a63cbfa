//! Gaussian models, which need no grid: given the dispersion, the posterior is normal.

mod marginal;
mod spectrum;
mod sums;
mod triangle;
mod unknown;

use super::fit::Fit;
use super::fit::frame::Frame;
use super::fit::rows::Rows;
use super::fit::standard::{Scaling, imprecise};
use super::posterior::{Evidence, Posterior};
use super::random::{Purpose, Stream};
use crate::engine::{Site, Watch};
use crate::families::GaussianIdentity;
use crate::{Engine, Error, Family, Model, Report};
use envelope_shards::M_LN_SQRT_2PI;
use nalgebra::DVector;
use rayon::prelude::*;
use std::sync::Arc;
use unknown::Unknown;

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

enum Dispersion {
    /// The posterior is standard normal in this frame.
    Known(f64, Frame),
    Unknown(Box<Unknown>),
}

pub struct Gaussian {
    dispersion: Dispersion,
    watch: Arc<Watch>,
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
        let rows = Rows::new(engine.cpu, model.clone(), watch.clone())?;
        let (mode, log_evidence, dispersion) = match prior {
            Some(prior) => {
                let unknown = Unknown::new(&rows, prior)?;
                (unknown.mode(), unknown.log_evidence, Dispersion::Unknown(Box::new(unknown)))
            }
            None => {
                let Scaling { fit, log_scale, .. } = Scaling::new(&rows, Fit::new(&rows)?)?;
                let log_evidence = log_scale + model.l2 as f64 * M_LN_SQRT_2PI;
                (fit.mode, log_evidence, Dispersion::Known(model.params[0], fit.frame))
            }
        };
        let report =
            Site::host(engine, "the posterior has a closed form").report(model, watch.count());
        Ok(Gaussian {
            dispersion,
            watch,
            mode,
            log_evidence,
            seed,
            report,
            drawn: 0,
            candidates: 0,
        })
    }

    pub fn coefficients(&self) -> usize {
        self.mode.len()
    }

    pub fn watch(&self) -> &Watch {
        &self.watch
    }

    pub fn candidates_per_draw(&self) -> f64 {
        match &self.dispersion {
            Dispersion::Known(..) => 1.0,
            Dispersion::Unknown(unknown) => unknown.candidates_per_draw(),
        }
    }

    pub fn draw(&mut self, draws: usize) -> Result<Posterior, Error> {
        let coefficients = self.coefficients();
        let mut points = vec![0.0; draws * coefficients];
        let one = |(index, z): (usize, &mut [f64])| {
            if index.is_multiple_of(4096) {
                self.watch().poll()?;
            }
            let index = self.drawn + index as u64;
            let mut stream =
                Stream::new(self.seed, (index >> 32) as u32, index as u32, Purpose::Candidate(0));
            match &self.dispersion {
                Dispersion::Known(dispersion, _) => {
                    z.fill_with(|| stream.normal());
                    Ok((*dispersion, 1))
                }
                Dispersion::Unknown(unknown) => unknown.draw(&mut stream, z),
            }
        };
        let outcomes = points.par_chunks_mut(coefficients).with_min_len(1024).enumerate().map(one);
        let outcomes: Vec<(f64, u64)> = outcomes.collect::<Result<_, Error>>()?;
        if !outcomes.iter().all(|(dispersion, _)| dispersion.is_normal()) {
            return Err(imprecise("a draw of the dispersion is out of range"));
        }
        self.drawn += draws as u64;
        self.candidates += outcomes.iter().map(|(_, candidates)| candidates).sum::<u64>();
        let dispersions =
            || DVector::from_iterator(draws, outcomes.iter().map(|outcome| outcome.0));
        let (frame, dispersions) = match &self.dispersion {
            Dispersion::Known(_, frame) => (frame, None),
            Dispersion::Unknown(unknown) => (unknown.frame(), Some(dispersions())),
        };
        Ok(Posterior {
            draws: frame.coefficients(&points, &(0..draws).collect::<Vec<_>>())?,
            dispersions,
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
