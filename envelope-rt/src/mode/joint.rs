//! The mode of a joint model.
//!
//! Newton's method does for most. Kinks and edges are in eta or in the prior, so a model with those goes through a
//! series of conditional models. Each keeps eta and the prior's rows as they are, and has a quadratic for all the
//! rest. That is a model with one predictor, which the other searches can solve.

use super::fit::Fit;
use super::frame::Frame;
use super::kinks;
use super::newton::{View, descend};
use super::refusals::imprecise;
use super::rows::{LikelihoodTerms, Rows};
use super::smooth::converge;
use super::start::{Towards, at_prior_mean, start, value_at};
use super::terms::{RowTerms, Terms};
use crate::family::{Response, pair};
use crate::model::Joint;
use crate::{Error, ErrorKind, Model};
use nalgebra::{DMatrix, DVector};
use std::ops::Range;

const MOST_CONDITIONALS: usize = 200;
const MOST_HALVINGS: i32 = 30;
/// The search has settled once a conditional model would lower `f` by less than this share of its size.
const SETTLED: f64 = 1e-13;
/// It also counts as settled at this share, if rounding allows no further step.
const STALLED: f64 = 1e-9;
/// A start without a slope is moved by about this much in each predictor.
const NUDGE: f64 = 1e-2;

/// Returns a fit at a mode, and whether the search converged.
pub fn search(
    rows: &Rows,
    joint: &Joint,
    given: Option<DVector<f64>>,
) -> Result<(Fit, bool), Error> {
    let towards = Towards(joint.starts().collect());
    let mut tame = at_prior_mean(rows);
    descend(rows, &towards, &mut tame, 1);
    let centre = given.map_or_else(|| first_point(rows, joint, &tame, &towards), Ok)?;
    let mut frame = with_slopes(rows, Frame { centre, ..tame.clone() })?;
    if converge(rows, &mut frame) {
        return Ok((Fit::at_mode(frame), true));
    }
    let mut frame = Frame { centre: frame.centre, ..tame };
    let has_settled = settle(rows, joint, &mut frame)?;
    let mut fit =
        Fit::within_edges(&conditional(rows, joint, &frame, &LikelihoodTerms::plain(rows))?)?;
    if value_at(rows, &fit.frame.centre).is_infinite() {
        fit.frame.centre.copy_from(&frame.centre);
    }
    Ok((Fit { mode: frame.centre, ..fit }, has_settled))
}

/// Fits eta with the parameters at their starting values. A joint step from far away would rather widen the
/// errors than move the mean.
fn first_point(
    rows: &Rows,
    joint: &Joint,
    tame: &Frame,
    towards: &Towards,
) -> Result<DVector<f64>, Error> {
    let mut point = tame.centre.clone();
    joint.order_cuts(&rows.model.observed, &mut point);
    if joint.response != Response::Number && value_at(rows, &point).is_finite() {
        return Ok(point);
    }
    let fixed = conditional(rows, joint, &Frame { centre: point, ..tame.clone() }, towards)?;
    let converged =
        start(&fixed).and_then(|mut frame| converge(&fixed, &mut frame).then_some(frame));
    converged.map_or_else(
        || Fit::within_edges(&fixed).map(|fit| fit.frame.centre),
        |frame| Ok(frame.centre),
    )
}

/// Moves a start off a value at which a parameter has a branch of its own, and so no slope.
fn with_slopes(rows: &Rows, mut frame: Frame) -> Result<Frame, Error> {
    let origin = DVector::zeros(frame.centre.len());
    let size = NUDGE * (rows.model.all_records() as f64).sqrt();
    let nudge = &frame.basis * DVector::from_fn(origin.len(), |k, _| size / (k as f64 + 1.3));
    let first = frame.centre.clone();
    for share in [0.0].into_iter().chain((0..MOST_HALVINGS).map(|count| (-0.5_f64).powi(count))) {
        frame.centre = &first + share * &nudge;
        if View::new(rows, &frame).local(&LikelihoodTerms::plain(rows), &origin).is_some() {
            return Ok(frame);
        }
    }
    rows.monitor.check()?;
    let message = "no coefficients were found at which f and its gradient are finite: check that each predictor's \
                   design and prior allow its parameter's starting value, and that any cuts can be in order";
    Err(Error::new(ErrorKind::Undefined, message))
}

/// Moves the frame's centre towards the minimum of one conditional model after another, and returns whether it
/// came to rest at one.
fn settle(rows: &Rows, joint: &Joint, frame: &mut Frame) -> Result<bool, Error> {
    for _ in 0..MOST_CONDITIONALS {
        let inner = conditional(rows, joint, frame, &LikelihoodTerms::plain(rows))?;
        let end = kinks::minimise(&inner, &frame.centre);
        let here = value_at(rows, &frame.centre);
        let fall =
            (value_at(&inner, &frame.centre) - value_at(&inner, &end.point)) / (1.0 + here.abs());
        let mut tries =
            (0..MOST_HALVINGS).map(|count| frame.centre.lerp(&end.point, 0.5_f64.powi(count)));
        let lower = tries.find(|point| value_at(rows, point) < here);
        rows.monitor.check()?;
        let Some(lower) = lower else { return Ok(end.is_proved && fall < STALLED) };
        frame.centre = lower;
        if fall < SETTLED {
            return Ok(end.is_proved);
        }
    }
    Ok(false)
}

/// The model whose first `kept` rows vary in their first predictor alone. Its normal prior takes in what else
/// `terms` has, to second order at the frame's centre.
fn conditional(
    rows: &Rows,
    joint: &Joint,
    frame: &Frame,
    terms: &impl Terms,
) -> Result<Rows, Error> {
    let model = &rows.model;
    let width = model.coefficients;
    // The predictors of a row with levels are too closely tied for one to move by itself.
    let kept =
        if joint.response == Response::Number { model.active_rows() } else { model.prior_rows() };
    let view = View::new(rows, frame);
    let unusable = || {
        rows.monitor
            .check()
            .err()
            .unwrap_or_else(|| imprecise("the slopes in the parameters are not finite"))
    };
    let rest = view.local(&Rest { terms, kept }, &DVector::zeros(width)).ok_or_else(unusable)?;
    let inverse = frame.basis.clone().try_inverse().ok_or_else(unusable)?;
    let eigen = (rest.hessian - view.prior_precision)
        .try_symmetric_eigen(f64::EPSILON, 100 * width)
        .ok_or_else(unusable)?;
    let scales = DMatrix::from_diagonal(&eigen.eigenvalues.abs().map(f64::sqrt));
    let mut roots = rows.prior_root.clone().resize_vertically(2 * width, 0.0);
    roots.rows_mut(width, width).copy_from(&(scales * eigen.eigenvectors.tr_mul(&inverse)));
    let root = roots.qr().unpack_r();
    let half_way = root.tr_solve_upper_triangular(&inverse.tr_mul(&rest.gradient));
    let step = half_way.and_then(|half| root.solve_upper_triangular(&half)).ok_or_else(unusable)?;
    let frozen = Model {
        family: model.compiled(),
        records: model.records.frozen_at(&frame.centre, kept)?,
        joint: None,
        ..model.detached()
    };
    Ok(rows.replaced(frozen, &frame.centre - step, root))
}

/// Some terms without what the first predictor adds to their derivatives in the first `kept` rows.
struct Rest<'a, T> {
    terms: &'a T,
    kept: usize,
}

impl<T: Terms> Terms for Rest<'_, T> {
    fn derivatives(&self, block: &Range<usize>, etas: &DVector<f64>) -> RowTerms {
        let mut terms = self.terms.derivatives(block, etas);
        let kept = self.kept.clamp(block.start, block.end) - block.start;
        let size = etas.len() / block.len();
        terms.slopes.rows_mut(0, kept).fill(0.0);
        for first in (0..size).map(|other| pair(size, 0, other) * block.len()) {
            terms
                .curvatures
                .as_mut_slice()
                .get_mut(first..first + kept)
                .unwrap_or_default()
                .fill(0.0);
        }
        terms
    }
}
