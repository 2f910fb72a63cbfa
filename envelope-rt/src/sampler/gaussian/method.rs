//! Draws from a Gaussian model in closed form.

use super::prior::DispersionPrior;
use super::unknown::Unknown;
use crate::backend::Monitor;
use crate::backend::random::{Purpose, Stream};
use crate::engine::Placement;
use crate::mode::refusals::imprecise;
use crate::mode::{Fit, Frame, Scaling};
use crate::sampler::cost::Cost;
use crate::sampler::method::{DrawRequest, DrawSource, Offer, SamplingMethod};
use crate::sampler::posterior::{Evidence, Posterior};
use crate::{Error, Method, Report};
use envelope_shards::M_LN_SQRT_2PI;
use nalgebra::DVector;
use rayon::prelude::*;
use std::sync::Arc;

/// The progress hook gets a chance to stop the call after this many draws.
const DRAWS_PER_POLL: usize = 4096;
/// A thread makes at least this many draws at a time.
const LEAST_SHARE: usize = 1024;

pub struct ClosedForm {
    /// The prior of the dispersion, if that is unknown.
    pub prior: Option<DispersionPrior>,
}

impl SamplingMethod for ClosedForm {
    fn offer(&self, request: &DrawRequest, _: f64) -> Result<Offer, Error> {
        let gaussian = Gaussian::new(request, self.prior)?;
        let cost = Cost::of_closed_form(request.draws, gaussian.candidates_per_draw());
        Ok(Offer::new(cost, 0.0, |_, _| Ok(Box::new(gaussian))))
    }
}

enum Dispersion {
    /// The posterior is standard normal in this frame.
    Known(f64, Frame),
    Unknown(Box<Unknown>),
}

struct Gaussian {
    dispersion: Dispersion,
    monitor: Arc<Monitor>,
    mode: DVector<f64>,
    log_evidence: f64,
    seed: u64,
    report: Report,
    drawn: u64,
    candidates: u64,
}

impl Gaussian {
    fn new(request: &DrawRequest, prior: Option<DispersionPrior>) -> Result<Self, Error> {
        let DrawRequest { engine, model, seed, ref rows, .. } = *request;
        let monitor = rows.monitor.clone();
        let (mode, log_evidence, dispersion) = match prior {
            Some(prior) => {
                let unknown = Unknown::new(rows, prior)?;
                (unknown.mode(), unknown.log_evidence, Dispersion::Unknown(Box::new(unknown)))
            }
            None => {
                let Scaling { fit, log_scale, .. } = Scaling::new(rows, Fit::new(rows)?)?;
                let log_evidence = log_scale + model.coefficients as f64 * M_LN_SQRT_2PI;
                (fit.mode, log_evidence, Dispersion::Known(model.params[0], fit.frame))
            }
        };
        let mut report = Placement::new(&engine.on_host("the posterior has a closed form"))
            .report(model, monitor.count());
        report.method = Some(Method::Exact);
        Ok(Gaussian {
            dispersion,
            monitor,
            mode,
            log_evidence,
            seed,
            report,
            drawn: 0,
            candidates: 0,
        })
    }
}

impl DrawSource for Gaussian {
    fn method(&self) -> Method {
        Method::Exact
    }

    fn coefficients(&self) -> usize {
        self.mode.len()
    }

    fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    fn candidates_per_draw(&self) -> f64 {
        match &self.dispersion {
            Dispersion::Known(..) => 1.0,
            Dispersion::Unknown(unknown) => unknown.candidates_per_draw(),
        }
    }

    fn draw(&mut self, draws: usize, _: u64) -> Result<Posterior, Error> {
        let coefficients = self.coefficients();
        let mut points = vec![0.0; draws * coefficients];
        let one = |(index, z): (usize, &mut [f64])| {
            if index.is_multiple_of(DRAWS_PER_POLL) {
                self.monitor().poll()?;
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
        let outcomes =
            points.par_chunks_mut(coefficients).with_min_len(LEAST_SHARE).enumerate().map(one);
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
            evaluations: self.monitor().count(),
            seed: self.seed,
            convergence: None,
            report: self.report.clone(),
        })
    }
}
