//! Where a job's results go: into one whole, or to the caller a chunk at a time.

use super::evaluation::{Evaluation, Hessians};
use super::report::Report;
use crate::backend::JobRequest;
use crate::{Error, ErrorKind, memory};
use nalgebra::{DMatrix, DVector};
use std::mem::take;
use std::ops::ControlFlow;

/// Takes the results of each round.
pub trait Sink {
    /// Returns the columns that will receive the [results](crate::backend::results) of these points.
    fn columns(&mut self, first: u64, count: usize) -> Vec<&mut [f64]>;

    /// Whether it has room for the whole job, so that a larger round takes no more memory.
    fn is_whole(&self) -> bool {
        true
    }

    /// The schedule calls this once the results in those columns are final.
    fn accept(&mut self, _first: u64, _report: &dyn Fn() -> Report) -> Result<(), Error> {
        Ok(())
    }
}

/// Makes the error for results that do not fit, from the memory that they need.
pub fn too_large(count: u64) -> impl Fn(String) -> Error + Copy {
    move |needed| {
        let message = format!(
            "the result for {count} `points` needs {needed}: evaluate them in parts, as \
             `Engine::evaluate_in_chunks` does"
        );
        Error::new(ErrorKind::TooLarge, message).about("points", None)
    }
}

/// A whole job's results, as column-major matrices.
pub struct Output {
    gradients: Vec<f64>,
    values: Vec<f64>,
    triangles: Vec<f64>,
    coefficients: usize,
}

impl Output {
    pub fn new(request: JobRequest) -> Result<Self, Error> {
        let count = request.source.count();
        let coefficients = request.model.coefficients;
        let refusal = too_large(count);
        memory::check(count, request.width()).map_err(refusal)?;
        let zeros = |width| memory::zeros(count, width).map_err(refusal);
        let triangles = zeros(request.width() - coefficients - 1)?;
        Ok(Output { gradients: zeros(coefficients)?, values: zeros(1)?, triangles, coefficients })
    }

    pub fn part(&mut self, first: usize, count: usize) -> Vec<&mut [f64]> {
        let length = self.values.len();
        let matrices = [&mut self.gradients, &mut self.values, &mut self.triangles];
        let columns = matrices.into_iter().flat_map(|matrix| matrix.chunks_exact_mut(length));
        columns.map(|column| &mut column[first..][..count]).collect()
    }

    pub fn into_evaluation(self, report: Report) -> Evaluation {
        let gradients = DMatrix::from_vec(self.values.len(), self.coefficients, self.gradients);
        Evaluation { values: DVector::from_vec(self.values), gradients, report }
    }

    pub fn into_hessians(mut self, report: Report) -> Hessians {
        let triangles = std::mem::take(&mut self.triangles);
        Hessians { first_order: self.into_evaluation(report), triangles }
    }
}

impl Sink for Output {
    fn columns(&mut self, first: u64, count: usize) -> Vec<&mut [f64]> {
        self.part(first as usize, count)
    }
}

/// Lends each round's results to the caller, and then uses their memory again.
pub struct Chunks<'a> {
    output: Output,
    each: &'a mut dyn FnMut(u64, &Evaluation) -> ControlFlow<()>,
}

impl<'a> Chunks<'a> {
    pub fn new(
        coefficients: usize,
        each: &'a mut dyn FnMut(u64, &Evaluation) -> ControlFlow<()>,
    ) -> Self {
        let output = Output {
            gradients: Vec::new(),
            values: Vec::new(),
            triangles: Vec::new(),
            coefficients,
        };
        Chunks { output, each }
    }
}

impl Sink for Chunks<'_> {
    fn is_whole(&self) -> bool {
        false
    }

    fn columns(&mut self, _: u64, count: usize) -> Vec<&mut [f64]> {
        self.output.gradients.resize(count * self.output.coefficients, 0.0);
        self.output.values.resize(count, 0.0);
        self.output.part(0, count)
    }

    fn accept(&mut self, first: u64, report: &dyn Fn() -> Report) -> Result<(), Error> {
        let Output { gradients, values, coefficients, .. } = &mut self.output;
        let lent = Output {
            gradients: take(gradients),
            values: take(values),
            triangles: Vec::new(),
            coefficients: *coefficients,
        };
        let chunk = lent.into_evaluation(report());
        let answer = (self.each)(first, &chunk);
        *gradients = chunk.gradients.data.into();
        *values = chunk.values.data.into();
        if answer.is_break() {
            let message =
                format!("the job was cancelled after {} points", first + values.len() as u64);
            return Err(Error::new(ErrorKind::Cancelled, message));
        }
        Ok(())
    }
}
