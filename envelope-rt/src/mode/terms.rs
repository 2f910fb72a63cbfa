//! What Newton's method minimises, beside the prior.

use nalgebra::DVector;
use std::ops::Range;

/// A decrement this small means that the minimum is found to the last digit.
pub const EXACT: f64 = 1e-20;

/// A convex sum over rows. Each method takes a block of rows, and the linear predictors of just those.
pub trait Terms: Sync {
    fn derivatives(&self, block: &Range<usize>, etas: &DVector<f64>) -> RowTerms;

    fn value(&self, block: &Range<usize>, etas: &DVector<f64>) -> f64 {
        self.derivatives(block, etas).value
    }

    /// The value of Newton's decrement at which to stop. The decrement is the squared distance to the
    /// minimum, in standard deviations.
    fn enough(&self) -> f64 {
        EXACT
    }

    /// Whether a Hessian that curves downwards should be turned upwards, so that the descent goes on.
    fn is_cautious(&self) -> bool {
        false
    }
}

pub struct RowTerms {
    pub value: f64,
    /// The height here of a plane with these slopes that is nowhere above the likelihood's term.
    pub floor: f64,
    pub slopes: DVector<f64>,
    /// One for each slope. The mixed derivatives of a joint model follow, in the order of `pair`.
    pub curvatures: DVector<f64>,
}
