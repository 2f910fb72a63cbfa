//! Declarations where `envelope_rt` names nothing, and there is no prelude either.

#![no_implicit_prelude]
#![forbid(unsafe_code)]
#![deny(unused_qualifications)]

use ::glm::nmath::dpois;

#[::glm::shard(crate = ::glm)]
fn poisson(y: f64, mu: f64) -> f64 {
    dpois(y, mu, true)
}

/// Shares its name with a keyword.
#[::glm::shard(crate = ::glm)]
fn identity(eta: f64) -> f64 {
    eta
}

/// Counts.
#[::glm::family(link = [log, self::identity], crate = ::glm)]
pub fn scaled(#[obs(y >= 0.0)] y: f64, mu: f64, #[param(k > 0.0)] k: f64) -> f64 {
    poisson(y, k * mu)
}

/// Holds one of them.
pub static TABLE: ::glm::DispatchTable = ::glm::dispatch_table![ScaledLog];

#[test]
fn a_renamed_dependency_works() {
    use ::glm::nalgebra::{DMatrix, DVector};

    let data = ::glm::Data::new(DMatrix::identity(1, 1), DVector::zeros(1));
    let prior = ::glm::Prior::normal(DVector::zeros(1), DMatrix::identity(1, 1)).unwrap();
    let model = TABLE.model("scaled", "log", &[("k", 2.0)], data, prior).unwrap();
    let out = ::glm::Engine::cpu().evaluate(&model, &DMatrix::zeros(1, 1)).unwrap();
    ::core::assert_eq!((out.values()[0], out.gradients()[0]), (2.0, 2.0));
}
