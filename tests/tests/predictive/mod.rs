//! Pointwise log-likelihoods, cross-validation, predictions and checks.

mod checks;
mod generators;
mod pointwise;

use envelope_rt::families::TABLE;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, FamilyInfo, Model, Prior};

fn vague(width: usize) -> Prior {
    Prior::normal(DVector::zeros(width), DMatrix::identity(width, width) * 1e-12).unwrap()
}

fn ones(rows: usize) -> DMatrix<f64> {
    DMatrix::repeat(rows, 1, 1.0)
}

/// A value that is neither 1 nor a half, so that no mistake in a formula hides.
fn value_of(parameter: &str) -> f64 {
    match parameter {
        "zero" | "quantile" => 0.3,
        "dispersion" | "sigma" => 0.6,
        _ => 4.5,
    }
}

fn built_in(family: FamilyInfo, data: Data, prior: Prior) -> Model {
    let values = Vec::from_iter(family.parameters().map(|name| (name, value_of(name))));
    TABLE.model(family.name(), family.link(), &values, data, prior).unwrap()
}

/// A linear predictor well inside the link's domain.
fn typical_eta(family: FamilyInfo) -> f64 {
    if family.name() == "binomial" { -0.9 } else { 0.9 }
}
