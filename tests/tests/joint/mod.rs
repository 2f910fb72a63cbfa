//! Models whose rows have several predictors: free parameters, and responses with levels.

mod authors;
mod bad_input;
mod posteriors;
mod reference;
mod routes;

use envelope_rt::Prior;
use envelope_rt::nalgebra::{DMatrix, DVector};

fn ones(rows: usize) -> DMatrix<f64> {
    DMatrix::repeat(rows, 1, 1.0)
}

/// Independent normals around 0.
fn normals(width: usize, sd: f64) -> Prior {
    Prior::normal(DVector::zeros(width), DMatrix::identity(width, width) / sd / sd).unwrap()
}

/// A prior that adds nothing to anything tested.
fn flat(width: usize) -> Prior {
    normals(width, 1e150)
}
