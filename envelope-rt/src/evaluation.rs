//! Results, and the one place that decides what a NaN from a back end means.

use crate::engine::Sink;
use crate::error::are_finite;
use crate::{Error, ErrorKind, Report, memory};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use std::mem::take;
use std::ops::ControlFlow;

/// `f` and its gradient at each point.
#[derive(Clone, Debug)]
pub struct Evaluation {
    values: DVector<f64>,
    gradients: DMatrix<f64>,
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
    first_order: Evaluation,
    /// The lower triangles, row by row, as a column-major matrix with one triangle per row.
    triangles: Vec<f64>,
}

impl Hessians {
    /// The Hessian at this point. It is 0 wherever the value is infinite.
    ///
    /// # Panics
    ///
    /// If there is no such point, as indexing a slice does.
    pub fn matrix(&self, point: usize) -> DMatrix<f64> {
        let (count, l2) = self.first_order.gradients.shape();
        assert!(point < count, "there is no point {point} among {count}");
        DMatrix::from_fn(l2, l2, |i, j| self.entry(point, i, j))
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
    /// One row per point, and one column per parameter that was asked for. A row is 0 if the value is infinite.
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

    /// What ran, and why. If the derivatives took a different back end from `f`, this is about them.
    pub fn report(&self) -> &Report {
        self.evaluation.report()
    }
}

/// The entries in a triangle of this width.
pub(crate) fn triangle(width: usize) -> usize {
    width * (width + 1) / 2
}

/// The highest derivative that a job computes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    First,
    Second,
}

impl Order {
    /// The numbers for each point: a gradient, a value, and perhaps a Hessian's lower triangle.
    pub fn width(self, l2: usize) -> usize {
        match self {
            Order::First => l2 + 1,
            Order::Second => l2 + 1 + triangle(l2),
        }
    }
}

/// A whole job's results, as column-major matrices.
pub(crate) struct Output {
    gradients: Vec<f64>,
    values: Vec<f64>,
    triangles: Vec<f64>,
    l2: usize,
}

impl Output {
    pub fn new(count: u64, l2: usize, order: Order) -> Result<Self, Error> {
        let refusal = |needed| {
            let message = format!(
                "the result for {count} `points` needs {needed}: evaluate them in parts, as \
                 `Engine::evaluate_in_chunks` does"
            );
            Error::new(ErrorKind::TooLarge, message).about("points", None)
        };
        memory::check(count, order.width(l2)).map_err(refusal)?;
        let zeros = |width| memory::zeros(count, width).map_err(refusal);
        let triangles = zeros(order.width(l2) - l2 - 1)?;
        Ok(Output { gradients: zeros(l2)?, values: zeros(1)?, triangles, l2 })
    }

    pub fn part(&mut self, first: usize, count: usize) -> Vec<&mut [f64]> {
        let length = self.values.len();
        let matrices = [&mut self.gradients, &mut self.values, &mut self.triangles];
        let columns = matrices.into_iter().flat_map(|matrix| matrix.chunks_exact_mut(length));
        columns.map(|column| &mut column[first..][..count]).collect()
    }

    pub fn into_evaluation(self, report: Report) -> Evaluation {
        let gradients = DMatrix::from_vec(self.values.len(), self.l2, self.gradients);
        Evaluation { values: DVector::from_vec(self.values), gradients, report }
    }

    pub fn into_hessians(mut self, report: Report) -> Hessians {
        let triangles = std::mem::take(&mut self.triangles);
        Hessians { first_order: self.into_evaluation(report), triangles }
    }
}

impl Sink for &mut Output {
    fn columns(&mut self, first: u64, count: usize) -> Vec<&mut [f64]> {
        self.part(first as usize, count)
    }
}

/// Lends each round's results to the caller, and then uses their memory again.
pub(crate) struct Chunks<'a> {
    output: Output,
    each: &'a mut dyn FnMut(u64, &Evaluation) -> ControlFlow<()>,
}

impl<'a> Chunks<'a> {
    pub fn new(l2: usize, each: &'a mut dyn FnMut(u64, &Evaluation) -> ControlFlow<()>) -> Self {
        let (gradients, values, triangles) = Default::default();
        Chunks { output: Output { gradients, values, triangles, l2 }, each }
    }
}

impl Sink for Chunks<'_> {
    fn columns(&mut self, _: u64, count: usize) -> Vec<&mut [f64]> {
        self.output.gradients.resize(count * self.output.l2, 0.0);
        self.output.values.resize(count, 0.0);
        self.output.part(0, count)
    }

    fn accept(&mut self, first: u64, report: impl FnOnce() -> Report) -> Result<(), Error> {
        let Output { gradients, values, l2, .. } = &mut self.output;
        let lent = Output {
            gradients: take(gradients),
            values: take(values),
            triangles: Vec::new(),
            l2: *l2,
        };
        let chunk = lent.into_evaluation(report());
        let verdict = (self.each)(first, &chunk);
        (*gradients, *values) = (chunk.gradients.data.into(), chunk.values.data.into());
        if verdict.is_break() {
            let message =
                format!("the job was cancelled after {} points", first + values.len() as u64);
            return Err(Error::new(ErrorKind::Cancelled, message));
        }
        Ok(())
    }
}

fn all_finite(columns: &[&mut [f64]]) -> bool {
    let is_finite = |column: &&mut [f64]| are_finite(column);
    if columns.len() * columns[0].len() < 1 << 17 {
        columns.iter().all(is_finite)
    } else {
        columns.par_iter().all(is_finite)
    }
}

const POLE: &str =
    ": the likelihood has a pole there, or divides by a probability that has rounded to 0";
pub(crate) const KINK: &str = " is undefined, though f is finite there: the likelihood is not differentiable, or its \
                    derivative is 0 times an overflow";

/// As [`settle`], for one point. It returns the value.
pub(crate) fn settle_one(value: f64, gradient: &mut [f64]) -> Result<f64, Error> {
    let undefined = |what: &str, cause: &str| {
        Err(Error::new(ErrorKind::Undefined, format!("{what} at `point`{cause}"))
            .about("point", None))
    };
    if value == f64::NEG_INFINITY {
        undefined("f is -inf", POLE)
    } else if !value.is_finite() {
        gradient.fill(0.0);
        Ok(f64::INFINITY)
    } else if gradient.iter().any(|slope| slope.is_nan()) {
        undefined("the gradient", KINK)
    } else {
        Ok(value)
    }
}

/// Turns a NaN value into `+inf`, clears the derivatives there, and counts such points. A NaN
/// derivative elsewhere is an error. The columns are those of a [`Sink`], from the point `first` on.
pub(crate) fn settle(l2: usize, first: u64, columns: &mut [&mut [f64]]) -> Result<usize, Error> {
    if all_finite(columns) {
        return Ok(0);
    }
    let undefined = |point: usize, what: &str, cause: &str| {
        let row = first + point as u64;
        let message = format!("{what} at row {row} of `points`{cause}");
        Err(Error::new(ErrorKind::Undefined, message).about("points", usize::try_from(row).ok()))
    };
    let values = &mut *columns[l2];
    values.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = f64::INFINITY);
    if let Some(point) = values.iter().position(|&value| value == f64::NEG_INFINITY) {
        return undefined(point, "f is -inf", POLE);
    }
    let infinite: Vec<usize> =
        (0..values.len()).filter(|&point| values[point].is_infinite()).collect();
    for (k, column) in columns.iter_mut().enumerate().filter(|(k, _)| *k != l2) {
        infinite.iter().for_each(|&point| column[point] = 0.0);
        if let Some(point) = column.iter().position(|entry| entry.is_nan()) {
            return undefined(point, if k < l2 { "the gradient" } else { "the Hessian" }, KINK);
        }
    }
    Ok(infinite.len())
}
