//! What a search keeps from round to round.

use super::proximal::Tangent;
use crate::mode::frame::Frame;
use crate::mode::rows::Rows;
use nalgebra::DMatrix;

/// A row within this many rounding errors of an edge may be pushed over it by rounding alone.
pub const NEAR_EDGE: f64 = 64.0;

#[derive(Clone, Copy, Default)]
pub struct RowState {
    pub weight: f64,
    /// This is added to the linear predictor, to keep the true one clear of an edge.
    pub nudge: f64,
    /// The linear predictor plus the nudge, when the round began.
    pub base: f64,
    /// How far the linear predictor has moved during the round.
    pub shift: f64,
    /// How far a whole step would move it further.
    pub stride: f64,
    /// The slope when the round began.
    pub multiplier: f64,
    pub tangent: Tangent,
    /// The curvature that the family's code gives, which ignores kinks.
    pub curvature: f64,
}

pub struct Search<'a> {
    pub rows: &'a Rows,
    pub states: Vec<RowState>,
    pub frame: Frame,
    /// A row of weight 1 has its kinks rounded off over this distance for each unit of slope.
    pub softness: f64,
    /// What `RIDGE` adds to the Hessian in the frame.
    pub ridge: DMatrix<f64>,
    /// The largest of the rounds' typical linear predictors. It gives a scale to a mode at which all are 0.
    pub largest: f64,
}
