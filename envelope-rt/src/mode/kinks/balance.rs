//! Tests for a minimum, where the rows' slopes cancel the prior's.

use crate::mode::rows::Rows;
use nalgebra::{DMatrix, DVector};
use std::ops::Range;

/// The error of a linear predictor or of the prior's slope, as a share of the sizes of its terms.
pub const ROUNDING: f64 = 16.0 * f64::EPSILON;
/// The prior's curvature alone puts a point within `|gradient| * sd` prior standard deviations of the
/// minimum. A point this close counts as the minimum, which decides the test where the likelihood is level
/// and the prior is almost flat.
const PRIOR_SDS: f64 = 1e-40;

/// What a block of rows brings to the test.
pub struct BlockSlopes {
    pub slopes: DVector<f64>,
    /// The sizes to which their errors are proportional.
    pub bulks: DVector<f64>,
    pub curvatures: DVector<f64>,
}

/// Whether the gradient along each axis of `basis` is within rounding and a `share` of the terms that it
/// sums. The test is free of units, so it is as strict on tiny data as on huge.
pub fn is_balanced(
    rows: &Rows,
    point: &DVector<f64>,
    basis: &DMatrix<f64>,
    share: f64,
    of_block: impl Fn(&Range<usize>) -> BlockSlopes,
) -> bool {
    let Rows { prior_root, prior_mean, model, .. } = rows;
    let mut gradient = prior_root.tr_mul(&(prior_root * (point - prior_mean)));
    let root_sizes = prior_root.abs();
    let prior_sizes = root_sizes.tr_mul(&(&root_sizes * (point.abs() + prior_mean.abs())));
    let mut slack = share * gradient.abs() + ROUNDING * prior_sizes;
    if !model.is_first_part() {
        gradient.fill(0.0);
        slack.fill(0.0);
    }
    for block in model.records.blocks() {
        let BlockSlopes { slopes, bulks, curvatures } = of_block(&block);
        let from_etas = model.records.eta_sizes(&block, point).component_mul(&curvatures.abs());
        let design = model.records.design(&block);
        gradient.gemv_tr(1.0, &design, &slopes, 1.0);
        slack.gemv_tr(1.0, &design.abs(), &(share * bulks + ROUNDING * from_etas), 1.0);
    }
    rows.monitor.add_up(gradient.as_mut_slice());
    rows.ranks().add_up(slack.as_mut_slice());
    let allowed = basis.abs().tr_mul(&slack);
    let is_within = |(slope, allowed): (&f64, &f64)| slope.abs() <= *allowed && allowed.is_finite();
    let is_slight = |slopes: DVector<f64>| slopes.iter().all(|slope| slope.abs() <= PRIOR_SDS);
    basis.tr_mul(&gradient).iter().zip(&allowed).all(is_within)
        || prior_root.tr_solve_upper_triangular(&gradient).is_some_and(is_slight)
}
