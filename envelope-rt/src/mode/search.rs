//! The mode of any posterior, log-concave or not.

use super::fit::Fit;
use super::frame::Frame;
use super::joint;
use super::kinks::{self, BlockSlopes, SearchEnd, is_balanced};
use super::newton::{Local, NEAR, View};
use super::rows::{LikelihoodTerms, Rows};
use super::smooth::{Curved, converge};
use super::start::{at_prior_mean, start, value_at};
use super::terms::{RowTerms, Terms};
use crate::ranks::digest;
use crate::{Engine, Error, Model};
use nalgebra::{DMatrix, DVector};
use std::ops::Range;

/// Where Newton's method has converged, the slopes must cancel to this share of their sizes.
const SMOOTH_BALANCE: f64 = 1e-9;
/// Newton's method gets this many more steps to balance the slopes, which is plenty if the likelihood is
/// smooth.
const CONFIRMING_STEPS: usize = 4;

/// Where `f` is least, and the posterior's normal approximation there.
#[derive(Clone, Debug)]
pub struct Mode {
    point: DVector<f64>,
    value: f64,
    scale: DMatrix<f64>,
    has_converged: bool,
}

impl Mode {
    /// The coefficients.
    pub fn point(&self) -> &DVector<f64> {
        &self.point
    }

    /// The value of `f` at the mode.
    pub fn value(&self) -> f64 {
        self.value
    }

    /// A matrix `B` such that `point + B z` is about the posterior, for a standard normal `z`. `B B'` is the
    /// inverse of the Hessian, unless the search met a kink or an edge of the domain.
    pub fn scale(&self) -> &DMatrix<f64> {
        &self.scale
    }

    /// Whether the point passed the test of a minimum: the rows' slopes cancel the prior's. On a kink or an
    /// edge of the domain, a row may take any slope that it has there. If not, the point is the lowest found.
    pub fn has_converged(&self) -> bool {
        self.has_converged
    }
}

impl Engine {
    /// Finds the posterior's mode, on the CPU. A family that is not log-concave may have several, and this is
    /// one of them.
    ///
    /// ```
    /// use envelope_rt::{Data, Engine, Model, Prior, ToMatrix, ToVector, families};
    ///
    /// let data = Data::new([[1.0]; 2].to_matrix()?, [3.0, 5.0].to_vector());
    /// let prior = Prior::normal([0.0].to_vector(), [[1e-12]].to_matrix()?)?;
    /// let mode = Engine::cpu().mode(&Model::new(families::PoissonLog, data, prior)?)?;
    /// assert!((mode.point()[0].exp() - 4.0).abs() < 1e-9);
    /// assert!((mode.scale()[0].powi(-2) - 8.0).abs() < 1e-9);
    /// # Ok::<(), envelope_rt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Returns [`Undefined`](crate::ErrorKind::Undefined) if no coefficients are found at which `f` is
    /// finite, and [`Cancelled`](crate::ErrorKind::Cancelled) if the progress hook stops the call.
    pub fn mode(&self, model: &Model) -> Result<Mode, Error> {
        self.call_on(model, |engine, model| engine.search(model, None))
    }

    /// Works like [`mode`](Self::mode), but from a start of your own, which is ignored if `f` is infinite
    /// there.
    ///
    /// # Errors
    ///
    /// Fails as [`mode`](Self::mode) does, and also if the start has the wrong length or is not finite.
    pub fn mode_near(&self, model: &Model, start: &[f64]) -> Result<Mode, Error> {
        self.call_on(model, |engine, model| {
            model.check_point("start", start)?;
            model.ranks().require_same("starts", digest(bytemuck::cast_slice::<_, u8>(start)))?;
            engine.search(model, Some(DVector::from_column_slice(start)))
        })
    }

    fn search(&self, model: &Model, given: Option<DVector<f64>>) -> Result<Mode, Error> {
        let rows = Rows::new(self, model)?;
        let given = given.filter(|centre| value_at(&rows, centre).is_finite());
        let (SearchEnd { point, is_proved }, scale) = match &model.joint {
            Some(own) => {
                let (fit, is_proved) = joint::search(&rows, own, given)?;
                (SearchEnd { point: fit.mode, is_proved }, fit.frame.basis)
            }
            None => with_one_predictor(&rows, given)?,
        };
        let value = value_at(&rows, &point) + model.whole_constant();
        rows.monitor.check().map(|()| Mode { point, value, scale, has_converged: is_proved })
    }
}

/// The mode, and a scale.
fn with_one_predictor(
    rows: &Rows,
    given: Option<DVector<f64>>,
) -> Result<(SearchEnd, DMatrix<f64>), Error> {
    let is_given = given.is_some();
    let mut first =
        given.map(|centre| Frame { centre, ..at_prior_mean(rows) }).or_else(|| start(rows));
    let is_smooth = first.as_mut().is_some_and(|frame| converge(rows, frame));
    match first {
        Some(frame) if is_smooth => Ok((confirmed(rows, frame.clone()), frame.basis)),
        stalled => at_edge_or_kink(rows, stalled.filter(|_| is_given)),
    }
}

/// Confirms a minimum by checking that the slopes balance. Newton's decrement alone relies on the
/// curvature, which can mislead if a kink is near, or if the data are so small that all of `f` is tiny.
fn confirmed(rows: &Rows, mut frame: Frame) -> SearchEnd {
    let exact = Curved(LikelihoodTerms::plain(rows), std::convert::identity);
    for _ in 0..CONFIRMING_STEPS {
        let slopes = |block: &Range<usize>| {
            let etas = rows.model.records.etas(block, &frame.centre);
            let RowTerms { slopes, curvatures, .. } = exact.derivatives(block, &etas);
            BlockSlopes { bulks: slopes.abs(), slopes, curvatures }
        };
        if is_balanced(rows, &frame.centre, &frame.basis, SMOOTH_BALANCE, slopes) {
            return SearchEnd { point: frame.centre, is_proved: true };
        }
        let view = View::new(rows, &frame);
        let step = |local: Local| {
            local.step(&-local.factor()?.solve(&local.gradient), |z| view.value(&exact, z))
        };
        let Some(step) = view.local(&exact, &DVector::zeros(frame.centre.len())).and_then(step)
        else {
            break;
        };
        frame.centre += &frame.basis * step;
    }
    let outcome = kinks::minimise(rows, &frame.centre);
    // A formula that cancels may have slopes too noisy to balance, so Newton's result stands unless a
    // clearly lower point was found.
    let value = value_at(rows, &frame.centre);
    let is_refuted = value_at(rows, &outcome.point) < value - NEAR * (1.0 + value.abs());
    if outcome.is_proved || is_refuted {
        outcome
    } else {
        SearchEnd { point: frame.centre, is_proved: true }
    }
}

/// The mode and a scale where Newton's method fails. `stalled` is where it ended from the user's start.
fn at_edge_or_kink(
    rows: &Rows,
    stalled: Option<Frame>,
) -> Result<(SearchEnd, DMatrix<f64>), Error> {
    let mut fit = Fit::against_barrier(rows)?;
    let tame = start(rows);
    // Newton's method may have drifted far along a direction that only a vague prior holds.
    let own = stalled.filter(|_| !rows.model.is_log_concave());
    let first =
        own.or_else(|| tame.clone().filter(|_| fit.has_kinks || rows.model.is_log_concave()));
    let outcome = match first.map(|frame| kinks::minimise(rows, &frame.centre)) {
        Some(outcome) if outcome.is_proved => outcome,
        Some(outcome) if value_at(rows, &outcome.point) < value_at(rows, &fit.mode) => {
            kinks::minimise(rows, &outcome.point)
        }
        _ => kinks::minimise(rows, &fit.mode),
    };
    if fit.has_kinks {
        // Between kinks, the only curvature may be the prior's, whose scale can be too wide to shrink from.
        if let Some(tame) = tame.filter(|_| !fit.has_edges) {
            fit.frame = Frame { centre: outcome.point.clone(), ..tame };
        }
        fit = fit.smoothed(rows)?;
    }
    Ok((outcome, fit.frame.basis))
}
