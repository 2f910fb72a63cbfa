//! Finds coefficients at which `f` is finite, for Newton's method to start from.

use super::domain::{Edge, Pull};
use super::frame::Frame;
use super::newton::{NEWTON_STEPS, View, descend};
use super::rows::{LikelihoodTerms, Rows};
use super::terms::{RowTerms, Terms};
use crate::{Error, ErrorKind};
use nalgebra::{DMatrix, DVector};
use std::ops::Range;

/// `f` less its constant, with `+inf` for NaN.
pub fn value_at(rows: &Rows, b: &DVector<f64>) -> f64 {
    let prior = 0.5 * (&rows.prior_root * (b - &rows.prior_mean)).norm_squared();
    let records = &rows.model.records;
    let of_block = |block| LikelihoodTerms::plain(rows).value(&block, &records.etas(&block, b));
    let mut of_rows = [records.blocks().map(of_block).sum()];
    rows.monitor.add_up(&mut of_rows);
    let value = prior + of_rows[0];
    if value.is_nan() { f64::INFINITY } else { value }
}

pub fn at_prior_mean(rows: &Rows) -> Frame {
    let size = |k: usize| rows.spans[k].max(rows.prior_root.column(k).amax());
    let scales = DVector::from_fn(rows.prior_mean.len(), |k, _| 1.0 / size(k));
    Frame {
        centre: rows.prior_mean.clone(),
        basis: DMatrix::from_diagonal(&scales),
        log_determinant: scales.map(f64::ln).sum(),
    }
}

/// A penalty that draws each of a row's predictors to a value of its own. Most likelihoods are well behaved at 0.
pub struct Towards(pub Vec<f64>);

impl Terms for Towards {
    fn derivatives(&self, block: &Range<usize>, etas: &DVector<f64>) -> RowTerms {
        let slopes = etas.map_with_location(|index, _, eta| eta - self.0[index / block.len()]);
        let value = 0.5 * slopes.norm_squared();
        let curvatures = DVector::repeat(etas.len(), 1.0);
        RowTerms { value, floor: value, slopes, curvatures }
    }
}

/// The best of the user's guess, the prior's mean and the point nearest to eta = 0, if `f` is finite at any.
pub fn start(rows: &Rows) -> Option<Frame> {
    let prior = at_prior_mean(rows);
    let mut tame = prior.clone();
    descend(rows, &Towards(vec![0.0]), &mut tame, 1);
    let guess = rows.guess.clone().map(|centre| Frame { centre, ..tame.clone() });
    let frames = [tame, prior].into_iter().chain(guess);
    let valued = frames.map(|frame| (value_at(rows, &frame.centre), frame));
    let finite = valued.filter(|(value, _)| value.is_finite());
    finite.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, frame)| frame)
}

/// Pulls ever harder, to ever smaller margins, until every row is inside its edges.
pub fn start_inside(rows: &Rows, edges: &[Edge]) -> Result<Frame, Error> {
    let mut frame = start(rows).unwrap_or_else(|| at_prior_mean(rows));
    let terms = LikelihoodTerms { edges, barrier: 1.0, ..LikelihoodTerms::plain(rows) };
    let origin = DVector::zeros(frame.centre.len());
    for stage in 0..16 {
        rows.monitor.check()?;
        let pull = Pull { edges, margin: 0.25_f64.powi(stage), strength: 1e3_f64.powi(stage) };
        if rows.ranks().any(!edges.is_empty()) {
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
