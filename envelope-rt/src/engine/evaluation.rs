//! The results of the engine's evaluations.

use super::report::Report;
use crate::backend::results::triangle;
use nalgebra::{DMatrix, DVector};

/// `f` and its gradient at each point.
#[derive(Clone, Debug)]
pub struct Evaluation {
    pub(super) values: DVector<f64>,
    pub(super) gradients: DMatrix<f64>,
    pub(crate) report: Report,
}

impl Evaluation {
    /// `f` at each point: never NaN or `-inf`, and `+inf` where it overflows, where eta is outside the link's
    /// domain, or where the likelihood is undefined.
    pub fn values(&self) -> &DVector<f64> {
        &self.values
    }

    /// One gradient per row. It is 0 wherever the value is infinite.
    pub fn gradients(&self) -> &DMatrix<f64> {
        &self.gradients
    }

    /// What ran, and why.
    pub fn report(&self) -> &Report {
        &self.report
    }
}

/// The second derivatives of `f` at each point.
#[derive(Clone, Debug)]
pub struct Hessians {
    pub(super) first_order: Evaluation,
    /// The lower triangles, row by row, as a column-major matrix with one triangle per row.
    pub(super) triangles: Vec<f64>,
}

impl Hessians {
    /// The Hessian at this point. It is 0 wherever the value is infinite.
    ///
    /// # Panics
    ///
    /// Panics if there is no such point, as indexing a slice does.
    pub fn matrix(&self, point: usize) -> DMatrix<f64> {
        let (count, coefficients) = self.first_order.gradients.shape();
        assert!(point < count, "there is no point {point} among {count}");
        DMatrix::from_fn(coefficients, coefficients, |i, j| self.entry(point, i, j))
    }

    pub(crate) fn entry(&self, point: usize, i: usize, j: usize) -> f64 {
        self.triangles[(triangle(i.max(j)) + i.min(j)) * self.first_order.values.len() + point]
    }

    /// `f` at each point, as in [`Evaluation::values`].
    pub fn values(&self) -> &DVector<f64> {
        self.first_order.values()
    }

    /// The gradients, as in [`Evaluation::gradients`].
    pub fn gradients(&self) -> &DMatrix<f64> {
        self.first_order.gradients()
    }

    /// What ran, and why.
    pub fn report(&self) -> &Report {
        self.first_order.report()
    }
}

/// The derivatives of `f` in some of a family's parameters, at each point.
#[derive(Clone, Debug)]
pub struct ParameterDerivatives {
    pub(crate) evaluation: Evaluation,
    pub(crate) derivatives: DMatrix<f64>,
}

impl ParameterDerivatives {
    /// One row per point, and one column per parameter that was asked for. A row is 0 if the value is
    /// infinite.
    pub fn derivatives(&self) -> &DMatrix<f64> {
        &self.derivatives
    }

    /// `f` at each point, as in [`Evaluation::values`].
    pub fn values(&self) -> &DVector<f64> {
        self.evaluation.values()
    }

    /// The gradients in the coefficients, as in [`Evaluation::gradients`].
    pub fn gradients(&self) -> &DMatrix<f64> {
        self.evaluation.gradients()
    }

    /// What ran, and why. If the derivatives ran on a different back end from `f`, the report describes the
    /// derivatives.
    pub fn report(&self) -> &Report {
        self.evaluation.report()
    }
}
