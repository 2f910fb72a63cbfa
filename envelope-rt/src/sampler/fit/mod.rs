//! Finds a centre and a scale for the posterior. A poor fit costs candidates, never exactness.

mod domain;
pub mod frame;
mod kinks;
pub mod mode;
mod moments;
pub mod newton;
pub mod rows;
pub mod standard;

use crate::{Error, ErrorKind};
use domain::{Edge, Pull};
use frame::Frame;
use nalgebra::{DMatrix, DVector};
use newton::{RowTerms, Terms, View};
use rows::{Likelihood, Rows};
use std::ops::Range;

const NEWTON_STEPS: usize = 80;
/// Newton's decrement that counts as converged once rounding keeps it from falling further.
const NEAR: f64 = 1e-9;
const SMOOTHING_ROUNDS: usize = 120;

/// A frame in which the posterior is about standard normal.
#[derive(Clone)]
pub struct Fit {
    pub frame: Frame,
    pub mode: DVector<f64>,
    /// Whether the fit, and so a repair, has to respect the edges of the rows' domains.
    pub has_edges: bool,
    /// Whether Newton's method needed a blur.
    pub has_kinks: bool,
    pub scale: Scale,
}

/// Where a fit's centre and scale come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    AtMode,
    Smoothed,
    Moments,
}

impl Fit {
    /// The normal approximation at the mode, or the smoothed one if the mode is on a kink.
    pub fn new(rows: &Rows) -> Result<Fit, Error> {
        if let Some(mut frame) = start(rows)
            && descend(rows, &Likelihood::plain(rows), &mut frame, NEWTON_STEPS)
        {
            let mode = frame.centre.clone();
            return Ok(Fit {
                frame,
                mode,
                has_edges: false,
                has_kinks: false,
                scale: Scale::AtMode,
            });
        }
        Fit::within_edges(rows)
    }

    /// The mode may lie on an edge, so the centre and the scale come from a barrier there.
    pub fn within_edges(rows: &Rows) -> Result<Fit, Error> {
        let fit = Fit::against_barrier(rows)?;
        if fit.has_kinks { fit.smoothed(rows)?.with_sharpened_mode(rows) } else { Ok(fit) }
    }

    /// As far as Newton's method gets with that barrier. If it stalls, the fit has kinks and no usable scale.
    fn against_barrier(rows: &Rows) -> Result<Fit, Error> {
        let edges = rows.edges()?;
        let mut frame = start_inside(rows, edges)?;
        let follow = |frame: &mut Frame, barrier| {
            let terms = Likelihood { edges, barrier, ..Likelihood::plain(rows) };
            descend(rows, &terms, frame, NEWTON_STEPS)
        };
        let (mut barrier, weakest) = (1.0, 1.0 / edges.len().max(1) as f64);
        while barrier > weakest {
            follow(&mut frame, barrier);
            barrier /= 8.0;
        }
        let has_converged = follow(&mut frame, weakest);
        let mut at_mode = frame.clone();
        for stage in 1..=if edges.is_empty() { 0 } else { 5 } {
            follow(&mut at_mode, weakest * 0.01_f64.powi(stage));
        }
        let mode = at_mode.centre;
        Ok(Fit {
            frame,
            mode,
            has_edges: !edges.is_empty(),
            has_kinks: !has_converged,
            scale: Scale::AtMode,
        })
    }

    pub fn likelihood<'a>(&self, rows: &'a Rows) -> Result<Likelihood<'a>, Error> {
        let edges = if self.has_edges { rows.edges()? } else { &[] };
        Ok(Likelihood { rows, blur: None, edges, barrier: 1.0 / edges.len().max(1) as f64 })
    }

    /// The same, with the posterior's mean and covariance in place of its mode and curvature.
    pub fn with_moments(&self, rows: &Rows) -> Result<Fit, Error> {
        let blur = (self.scale == Scale::Smoothed).then(|| View::new(rows, &self.frame).spreads());
        let terms = Likelihood { blur: blur.as_ref(), ..self.likelihood(rows)? };
        let frame = moments::matched(&terms, self.frame.clone());
        Ok(Fit { frame, scale: Scale::Moments, ..self.clone() })
    }

    /// Blurs each row by the spread of its own eta, until that and the curvature agree. This is the
    /// normal variational fit, which finds the scale of a posterior that is made of kinks.
    pub fn smoothed(&self, rows: &Rows) -> Result<Fit, Error> {
        let (mut frame, sharp) = (self.frame.clone(), self.likelihood(rows)?);
        let view = View::new(rows, &frame);
        let mut etas = view.all_offsets();
        let mut blur = view.spreads();
        for _ in 0..SMOOTHING_ROUNDS {
            rows.watch.check()?;
            shrink_until_moderate(sharp, &etas, &mut blur);
            descend(rows, &Likelihood { blur: Some(&blur), ..sharp }, &mut frame, 12);
            let view = View::new(rows, &frame);
            let before = std::mem::replace(&mut etas, view.all_offsets());
            let spreads = view.spreads();
            let change =
                |row: usize| (etas[row] - before[row]).abs() + (blur[row] - spreads[row]).abs();
            if (0..etas.len()).all(|row| change(row) <= 0.1 * spreads[row]) {
                break;
            }
            // Any faster, and the nodes lose sight of the kinks.
            blur.zip_apply(&spreads, |blur, spread| {
                *blur = (*blur * spread).sqrt().max(0.5 * *blur).min(1.5 * *blur);
            });
        }
        Ok(Fit { frame, scale: Scale::Smoothed, has_kinks: true, ..self.clone() })
    }

    /// Follows the minimum as a blur and the barrier vanish.
    fn with_sharpened_mode(self, rows: &Rows) -> Result<Fit, Error> {
        let (mut frame, mut terms) = (self.frame.clone(), self.likelihood(rows)?);
        let mut blur = View::new(rows, &frame).spreads();
        shrink_until_moderate(terms, &View::new(rows, &frame).all_offsets(), &mut blur);
        for _ in 0..12 {
            blur /= 2.0;
            terms.barrier /= 2.0;
            descend(rows, &Likelihood { blur: Some(&blur), ..terms }, &mut frame, 6);
        }
        let value = |b| value_at(rows, b);
        let mode = if value(&frame.centre) < value(&self.mode) { frame.centre } else { self.mode };
        Ok(Fit { mode, ..self })
    }
}

fn shrink_until_moderate(sharp: Likelihood, etas: &DVector<f64>, blur: &mut DVector<f64>) {
    for _ in 0..64 {
        let terms = Likelihood { blur: Some(blur), ..sharp };
        let value =
            |block: Range<usize>| terms.value(&block, &etas.rows_range(block.clone()).into());
        if sharp.rows.model.records.blocks().map(value).sum::<f64>() < 1e100 {
            break;
        }
        *blur /= 4.0;
    }
}

/// Newton's method. Each step also rescales the frame to the Hessian, so that no matrix is as badly
/// conditioned as a collinear design under a vague prior. Says whether it converged.
fn descend(rows: &Rows, terms: &impl Terms, frame: &mut Frame, steps: usize) -> bool {
    let l2 = frame.centre.len();
    let (origin, mut least, mut stalls) = (DVector::zeros(l2), f64::INFINITY, 0);
    let mut last_usable = frame.centre.clone();
    for _ in 0..steps {
        if rows.watch.check().is_err() {
            return false;
        }
        let view = View::new(rows, frame);
        let Some((local, factor)) =
            view.local(terms, &origin).and_then(|local| local.factor().map(|f| (local, f)))
        else {
            frame.centre = last_usable;
            return false;
        };
        last_usable.copy_from(&frame.centre);
        let direction = -factor.solve(&local.gradient);
        let decrement = -local.gradient.dot(&direction);
        let is_near = decrement < NEAR.max(100.0 * local.noise);
        stalls += usize::from(is_near && decrement > 0.5 * least);
        least = least.min(decrement);
        let is_done = decrement < terms.enough() || (is_near && stalls > 2);
        let step = if is_done { None } else { local.step(&direction, |z| view.value(terms, z)) };
        if let Some(step) = &step {
            frame.centre += &frame.basis * step;
        }
        frame.whiten(&factor);
        if step.is_none() && (local.hessian - DMatrix::identity(l2, l2)).amax() < 0.5 {
            return is_near;
        }
    }
    false
}

/// `f` less its constant, with `+inf` for NaN.
fn value_at(rows: &Rows, b: &DVector<f64>) -> f64 {
    let prior = 0.5 * (&rows.prior_root * (b - &rows.prior_mean)).norm_squared();
    let records = &rows.model.records;
    let of_block = |block| Likelihood::plain(rows).value(&block, &records.etas(&block, b));
    let value = prior + records.blocks().map(of_block).sum::<f64>();
    if value.is_nan() { f64::INFINITY } else { value }
}

fn at_prior_mean(rows: &Rows) -> Frame {
    let size = |k: usize| rows.model.records.spans[k].max(rows.prior_root.column(k).amax());
    let scales = DVector::from_fn(rows.prior_mean.len(), |k, _| 1.0 / size(k));
    Frame {
        centre: rows.prior_mean.clone(),
        basis: DMatrix::from_diagonal(&scales),
        log_determinant: scales.map(f64::ln).sum(),
    }
}

/// Draws every linear predictor to 0, where most likelihoods are tame.
struct TowardsZero;

impl Terms for TowardsZero {
    fn derivatives(&self, _: &Range<usize>, etas: &DVector<f64>) -> RowTerms {
        let value = 0.5 * etas.norm_squared();
        let curvatures = DVector::repeat(etas.len(), 1.0);
        RowTerms { value, floor: value, slopes: etas.clone(), curvatures }
    }
}

/// The better of the prior's mean and the point nearest to eta = 0, if `f` is finite at either.
fn start(rows: &Rows) -> Option<Frame> {
    let prior = at_prior_mean(rows);
    let mut tame = prior.clone();
    descend(rows, &TowardsZero, &mut tame, 1);
    let valued = [tame, prior].map(|frame| (value_at(rows, &frame.centre), frame));
    let finite = valued.into_iter().filter(|(value, _)| value.is_finite());
    finite.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, frame)| frame)
}

/// Pulls ever harder, to ever smaller margins, until every row is inside its edges.
fn start_inside(rows: &Rows, edges: &[Edge]) -> Result<Frame, Error> {
    let mut frame = start(rows).unwrap_or_else(|| at_prior_mean(rows));
    let terms = Likelihood { edges, barrier: 1.0, ..Likelihood::plain(rows) };
    let origin = DVector::zeros(frame.centre.len());
    for stage in 0..16 {
        rows.watch.check()?;
        let pull = Pull { edges, margin: 0.25_f64.powi(stage), strength: 1e3_f64.powi(stage) };
        if !edges.is_empty() {
            descend(rows, &pull, &mut frame, NEWTON_STEPS);
        }
        if View::new(rows, &frame).local(&terms, &origin).is_some() {
            return Ok(frame);
        }
        // The slope may be undefined at just this point, as on a kink at the data's round numbers.
        frame.centre +=
            &frame.basis * DVector::from_fn(origin.len(), |k, _| 1e-3 / (k as f64 + 1.3));
    }
    let message = "no coefficients were found at which f and its gradient are finite: check that \
                   the design can put every row's linear predictor inside the link's domain";
    Err(Error::new(ErrorKind::Undefined, message))
}
