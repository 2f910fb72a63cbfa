//! Newton's method on a smooth posterior that need not be log-concave.

use super::frame::Frame;
use super::newton::{NEWTON_STEPS, View, descend};
use super::rows::{LikelihoodTerms, Rows};
use super::start::value_at;
use super::terms::{RowTerms, Terms};
use nalgebra::DVector;
use std::ops::Range;

/// The most rounds of cautious steps. Plain Newton steps are tried after each round.
const ROUNDS: usize = 25;
/// A joint model takes cautious steps throughout, and has a better way than further rounds to deal with a kink.
const JOINT_ROUNDS: usize = 2;
const CAUTIOUS_STEPS: usize = 20;

/// Runs Newton's method on the frame, and returns whether it converged.
pub fn converge(rows: &Rows, frame: &mut Frame) -> bool {
    let plain = LikelihoodTerms::plain(rows);
    if rows.model.is_log_concave() {
        return descend(rows, &plain, frame, NEWTON_STEPS) && !rows.overlooks_a_prior(frame);
    }
    // Far out, a heavy tail has negative curvature, but its magnitude still gives a useful step length.
    let cautious = Curved(plain, f64::abs);
    let exact = Curved(plain, std::convert::identity);
    // A coefficient's own prior often has a kink or a bound, at which further rounds would only stall.
    let most = if rows.model.joint.is_some() { JOINT_ROUNDS } else { ROUNDS };
    let rounds = if rows.model.prior_rows() > 0 { 1 } else { most };
    (0..rounds).any(|_| {
        descend(rows, &cautious, frame, CAUTIOUS_STEPS);
        let has_converged = descend(rows, &exact, frame, NEWTON_STEPS);
        if !has_converged && let Some(lower) = below_saddle(rows, &exact, frame) {
            frame.centre = lower;
        }
        has_converged && !rows.overlooks_a_prior(frame)
    })
}

/// Finds a lower point along the axis that curves most downwards, since the gradient at a saddle gives no
/// direction.
fn below_saddle(rows: &Rows, exact: &Curved, frame: &Frame) -> Option<DVector<f64>> {
    let origin = DVector::zeros(frame.centre.len());
    let eigen = View::new(rows, frame).local(exact, &origin)?.hessian.symmetric_eigen();
    let (steepest, curvature) = eigen.eigenvalues.argmin();
    let axis = &frame.basis * eigen.eigenvectors.column(steepest);
    let here = value_at(rows, &frame.centre);
    let mut tries = (0..20).map(|halvings| &frame.centre + &axis * (-0.5_f64).powi(halvings));
    (curvature < 0.0).then(|| tries.find(|point| value_at(rows, point) < here)).flatten()
}

/// The likelihood with a function of its true curvatures, which may be negative.
pub struct Curved<'a>(pub LikelihoodTerms<'a>, pub fn(f64) -> f64);

impl Terms for Curved<'_> {
    fn is_cautious(&self) -> bool {
        self.0.is_cautious()
    }

    fn value(&self, block: &Range<usize>, etas: &DVector<f64>) -> f64 {
        self.0.value(block, etas)
    }

    fn derivatives(&self, block: &Range<usize>, etas: &DVector<f64>) -> RowTerms {
        let Rows { by_row, model, .. } = self.0.rows;
        let mut terms = self.0.derivatives(block, etas);
        if self.is_cautious() {
            return terms;
        }
        by_row.curvatures(model, block.start, etas.as_slice(), terms.curvatures.as_mut_slice());
        terms.curvatures.apply(|c| *c = if c.is_finite() { self.1(*c) } else { 0.0 });
        terms
    }
}
