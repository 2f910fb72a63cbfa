//! Damped Newton steps on a sum over rows plus the prior, in coordinates of the caller's choice.

use super::frame::Frame;
use super::rows::Rows;
use nalgebra::{Cholesky, DMatrix, DVector, Dyn};

/// The share of the predicted fall that a step must achieve.
const SUFFICIENT_FALL: f64 = 1e-4;
/// A quadratic achieves 0.5 and an exponential 0.63, which takes longer steps to get down.
const GENEROUS_FALL: f64 = 0.6;
/// The relative rounding error of a sum over rows.
const ROUNDING: f64 = 1e-14;

pub const EXACT: f64 = 1e-20;

/// A convex sum over rows, at their linear predictors.
pub trait Terms {
    fn derivatives(&self, etas: &DVector<f64>) -> RowTerms;

    fn value(&self, etas: &DVector<f64>) -> f64 {
        self.derivatives(etas).value
    }

    /// Newton's decrement, the squared distance to the minimum in standard deviations, at which to stop.
    fn enough(&self) -> f64 {
        EXACT
    }
}

pub struct RowTerms {
    pub value: f64,
    /// The height here of a plane with these slopes that is nowhere above the likelihood's term.
    pub floor: f64,
    pub slopes: DVector<f64>,
    pub curvatures: DVector<f64>,
}

/// The design and the prior in a frame.
pub struct View {
    pub design: DMatrix<f64>,
    pub offset: DVector<f64>,
    pub prior_value: f64,
    pub prior_slopes: DVector<f64>,
    pub prior_precision: DMatrix<f64>,
}

/// The objective around one point.
pub struct Local {
    pub value: f64,
    /// How much of a change in the value may be rounding.
    pub noise: f64,
    pub gradient: DVector<f64>,
    pub hessian: DMatrix<f64>,
    /// The rows' part of the gradient, and their floor.
    pub plane: (DVector<f64>, f64),
}

impl View {
    pub fn new(rows: &Rows, frame: &Frame) -> View {
        let root = &rows.prior_root * &frame.basis;
        let distance = &rows.prior_root * (&frame.centre - &rows.prior_mean);
        View {
            design: &rows.design * &frame.basis,
            offset: &rows.offset + &rows.design * &frame.centre,
            prior_value: 0.5 * distance.norm_squared(),
            prior_slopes: root.tr_mul(&distance),
            prior_precision: root.transpose() * root,
        }
    }

    /// The standard deviation of each linear predictor when `z` is standard normal.
    pub fn spreads(&self) -> DVector<f64> {
        self.design.map(|x| x * x).column_sum().map(f64::sqrt)
    }

    fn etas(&self, z: &DVector<f64>) -> DVector<f64> {
        &self.offset + &self.design * z
    }

    /// The prior counts from its value at the centre.
    pub fn value(&self, terms: &impl Terms, z: &DVector<f64>) -> f64 {
        let prior = z.dot(&(&self.prior_slopes + 0.5 * (&self.prior_precision * z)));
        terms.value(&self.etas(z)) + prior
    }

    /// `None` where anything is not finite.
    pub fn local(&self, terms: &impl Terms, z: &DVector<f64>) -> Option<Local> {
        let RowTerms { value, floor, slopes, curvatures } = terms.derivatives(&self.etas(z));
        let mut weighted = self.design.clone();
        weighted.column_iter_mut().for_each(|mut column| column.component_mul_assign(&curvatures));
        let pull = &self.prior_precision * z;
        let prior = z.dot(&(&self.prior_slopes + 0.5 * &pull));
        let from_rows = self.design.tr_mul(&slopes);
        let local = Local {
            value: value + prior,
            noise: ROUNDING * (value.abs() + prior.abs()),
            gradient: &from_rows + &self.prior_slopes + pull,
            hessian: weighted.transpose() * &self.design + &self.prior_precision,
            plane: (from_rows, floor),
        };
        let is_finite =
            local.gradient.iter().chain(&local.hessian).all(|number| number.is_finite());
        (is_finite && local.value.is_finite()).then_some(local)
    }
}

impl Local {
    /// The Hessian's factor. The ridge keeps rounding from passing for a direction of descent.
    pub fn factor(&self) -> Option<Cholesky<f64, Dyn>> {
        [1e-12, 1e-8, 1e-4].into_iter().find_map(|ridge| {
            let mut hessian = self.hessian.clone();
            hessian.set_diagonal(&(self.hessian.diagonal() * (1.0 + ridge)));
            hessian.cholesky()
        })
    }

    /// A multiple of `direction` that lowers `value`, which takes a displacement.
    pub fn step(
        &self,
        direction: &DVector<f64>,
        value: impl Fn(&DVector<f64>) -> f64,
    ) -> Option<DVector<f64>> {
        let predicted = -self.gradient.dot(direction);
        let fall = |length: f64| self.value - value(&(direction * length));
        let (mut length, mut achieved) = (1.0, fall(1.0));
        if achieved > GENEROUS_FALL * predicted + self.noise {
            while let further = fall(2.0 * length)
                && further > achieved
            {
                (length, achieved) = (2.0 * length, further);
            }
        }
        while achieved.is_nan() || achieved < SUFFICIENT_FALL * length * predicted - self.noise {
            length *= if achieved > -10.0 * length * predicted { 0.5 } else { 0.125 };
            if !(length * predicted > self.noise && length > 0.0) {
                return None;
            }
            achieved = fall(length);
        }
        Some(direction * length)
    }
}
