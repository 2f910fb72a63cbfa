//! `f` at one point, for traits whose methods are given no engine.

use crate::{Engine, Error, Model};
use std::sync::LazyLock;

static ENGINE: LazyLock<Engine> = LazyLock::new(Engine::cpu);

pub fn evaluate_one(model: &Model, point: &[f64], gradient: &mut [f64]) -> Result<f64, Error> {
    ENGINE.evaluate_one(model, point, gradient)
}
