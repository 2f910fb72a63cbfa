//! Times cross-validation, for `loo.py`.

use crate::{Outcome, matrix};
use envelope_rt::{Engine, Model};
use serde_json::{Value, json};
use std::time::Instant;

const RUNS: usize = 3;

pub fn run(job: &Value, model: Model) -> Outcome<Value> {
    let draws = matrix(&job["draws"])?;
    let engine = Engine::cpu();
    let mut answer = Value::Null;
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let start = Instant::now();
        let loo = engine.loo(&model, &draws)?;
        times.push(start.elapsed().as_secs_f64());
        answer = json!({ "pointwise": loo.pointwise, "pareto_k": loo.pareto_k, "times": times });
    }
    Ok(answer)
}
