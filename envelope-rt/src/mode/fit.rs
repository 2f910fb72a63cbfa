//! Finds a centre and a scale for the posterior. A poor fit costs candidates, never exactness.

use super::frame::Frame;
use super::moments;
use super::newton::{NEWTON_STEPS, View, descend};
use super::rows::{LikelihoodTerms, Rows};
use super::start::{start, start_inside, value_at};
use super::terms::Terms;
use crate::Error;
use nalgebra::DVector;
use std::ops::Range;

const SMOOTHING_ROUNDS: usize = 120;
/// Smoothing ends once no row's eta and blur change by more than this share of its spread.
const SMOOTHING_SETTLED: f64 = 0.1;
/// A blur is shrunk until the blurred objective is below this, which is far from overflow.
const LARGEST_BLURRED_VALUE: f64 = 1e100;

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
    pub fn at_mode(frame: Frame) -> Fit {
        let mode = frame.centre.clone();
        Fit { frame, mode, has_edges: false, has_kinks: false, scale: Scale::AtMode }
    }

    /// The normal approximation at the mode, or the smoothed one if the mode is on a kink.
    pub fn new(rows: &Rows) -> Result<Fit, Error> {
        if let Some(mut frame) = start(rows)
            && descend(rows, &LikelihoodTerms::plain(rows), &mut frame, NEWTON_STEPS)
            && !rows.overlooks_a_prior(&frame)
        {
            return Ok(Fit::at_mode(frame));
        }
        Fit::within_edges(rows)
    }

    /// Fits a posterior whose mode may lie on an edge. The centre and the scale come from a barrier at the
    /// edges.
    pub fn within_edges(rows: &Rows) -> Result<Fit, Error> {
        let fit = Fit::against_barrier(rows)?;
        if fit.has_kinks { fit.smoothed(rows)?.with_sharpened_mode(rows) } else { Ok(fit) }
    }

    /// Runs Newton's method with a barrier at the edges. If it stalls, the fit has kinks and no usable
    /// scale.
    pub(super) fn against_barrier(rows: &Rows) -> Result<Fit, Error> {
        let edges = rows.edges()?;
        let count = rows.ranks().total(edges.len());
        let mut frame = start_inside(rows, edges)?;
        let follow = |frame: &mut Frame, barrier| {
            let terms = LikelihoodTerms { edges, barrier, ..LikelihoodTerms::plain(rows) };
            descend(rows, &terms, frame, NEWTON_STEPS)
        };
        let mut barrier = 1.0;
        let weakest = 1.0 / count.max(1) as f64;
        while barrier > weakest {
            follow(&mut frame, barrier);
            barrier /= 8.0;
        }
        let has_converged = follow(&mut frame, weakest) && !rows.overlooks_a_prior(&frame);
        let mut at_mode = frame.clone();
        for stage in 1..=if count == 0 { 0 } else { 5 } {
            follow(&mut at_mode, weakest * 0.01_f64.powi(stage));
        }
        let mode = at_mode.centre;
        Ok(Fit {
            frame,
            mode,
            has_edges: count > 0,
            has_kinks: !has_converged,
            scale: Scale::AtMode,
        })
    }

    pub fn likelihood<'a>(&self, rows: &'a Rows) -> Result<LikelihoodTerms<'a>, Error> {
        let edges = if self.has_edges { rows.edges()? } else { &[] };
        Ok(LikelihoodTerms {
            rows,
            blur: None,
            edges,
            barrier: 1.0 / rows.ranks().total(edges.len()).max(1) as f64,
        })
    }

    /// Returns this fit with the posterior's mean and covariance in place of its mode and curvature.
    pub fn with_moments(&self, rows: &Rows) -> Result<Fit, Error> {
        let blur = (self.scale == Scale::Smoothed).then(|| View::new(rows, &self.frame).spreads());
        let terms = LikelihoodTerms { blur: blur.as_ref(), ..self.likelihood(rows)? };
        let frame = moments::matched(&terms, self.frame.clone());
        Ok(Fit { frame, scale: Scale::Moments, ..self.clone() })
    }

    /// Blurs each row by the spread of its own eta, until that and the curvature agree. This is the
    /// normal variational fit, which finds the scale of a posterior that is made of kinks.
    pub fn smoothed(&self, rows: &Rows) -> Result<Fit, Error> {
        let mut frame = self.frame.clone();
        let sharp = self.likelihood(rows)?;
        let view = View::new(rows, &frame);
        let mut etas = view.all_offsets();
        let mut blur = view.spreads();
        for _ in 0..SMOOTHING_ROUNDS {
            rows.monitor.check()?;
            shrink_until_moderate(sharp, &etas, &mut blur);
            descend(rows, &LikelihoodTerms { blur: Some(&blur), ..sharp }, &mut frame, 12);
            let view = View::new(rows, &frame);
            let before = std::mem::replace(&mut etas, view.all_offsets());
            let spreads = view.spreads();
            let change =
                |row: usize| (etas[row] - before[row]).abs() + (blur[row] - spreads[row]).abs();
            if rows
                .ranks()
                .all((0..etas.len()).all(|row| change(row) <= SMOOTHING_SETTLED * spreads[row]))
            {
                break;
            }
            // If the blur changed any faster, the quadrature nodes would miss the kinks.
            blur.zip_apply(&spreads, |blur, spread| {
                *blur = (*blur * spread).sqrt().max(0.5 * *blur).min(1.5 * *blur);
            });
        }
        Ok(Fit { frame, scale: Scale::Smoothed, has_kinks: true, ..self.clone() })
    }

    /// Follows the minimum as a blur and the barrier vanish.
    fn with_sharpened_mode(self, rows: &Rows) -> Result<Fit, Error> {
        let mut frame = self.frame.clone();
        let mut terms = self.likelihood(rows)?;
        let mut blur = View::new(rows, &frame).spreads();
        shrink_until_moderate(terms, &View::new(rows, &frame).all_offsets(), &mut blur);
        for _ in 0..12 {
            blur /= 2.0;
            terms.barrier /= 2.0;
            descend(rows, &LikelihoodTerms { blur: Some(&blur), ..terms }, &mut frame, 6);
        }
        let value = |b| value_at(rows, b);
        let mode = if value(&frame.centre) < value(&self.mode) { frame.centre } else { self.mode };
        Ok(Fit { mode, ..self })
    }
}

fn shrink_until_moderate(sharp: LikelihoodTerms, etas: &DVector<f64>, blur: &mut DVector<f64>) {
    for _ in 0..64 {
        let terms = LikelihoodTerms { blur: Some(blur), ..sharp };
        let value =
            |block: Range<usize>| terms.value(&block, &etas.rows_range(block.clone()).into());
        if sharp.rows.ranks().sum(sharp.rows.model.records.blocks().map(value).sum())
            < LARGEST_BLURRED_VALUE
        {
            break;
        }
        *blur /= 4.0;
    }
}
