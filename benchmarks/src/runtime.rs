//! Times one call on simulated data beside the pilot's estimate, for `runtime.py`.

use crate::Outcome;
use envelope_rt::families::BinomialLogit;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, Engine, Grid, Model, Prior, Report, Sampler};
use serde_json::{Value, json};
use std::ops::ControlFlow::Continue;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

fn simulated(rows: usize, coefficients: usize) -> Outcome<Model> {
    let mut random = fastrand::Rng::with_seed(1);
    let x = DMatrix::from_fn(rows, coefficients, |_, _| 2.0 * random.f64() - 1.0);
    let y = DVector::from_fn(rows, |_, _| f64::from(random.bool()));
    let prior = Prior::normal(
        DVector::zeros(coefficients),
        DMatrix::identity(coefficients, coefficients) / 100.0,
    )?;
    Ok(Model::new(BinomialLogit, Data::new(x, y), prior)?)
}

/// Makes one call of about `size` points or draws.
fn call(engine: &Engine, model: &Model, kind: &str, size: usize) -> Outcome<Report> {
    let length = |k| [1000, size.div_ceil(1000)].get(k).copied().unwrap_or(1);
    let axis = |k| (0..length(k)).map(|i| i as f64 / length(k) as f64).collect();
    let grid = Grid::product((0..model.coefficients()).map(axis).collect())?;
    Ok(match kind {
        "whole" => engine.evaluate(model, &grid)?.report().clone(),
        "chunks" => engine.evaluate_in_chunks(model, &grid, |_, _| Continue(()))?,
        _ => Sampler::new(size).seed(1).run(engine, model)?.report().clone(),
    })
}

pub fn run(job: &Value) -> Outcome<Value> {
    let number = |key: &str| serde_json::from_value::<usize>(job[key].clone());
    let kind = job["kind"].as_str().unwrap_or_default();
    let coefficients = number("coefficients")?;
    let engine = if job["device"] == "gpu" { Engine::opencl()? } else { Engine::cpu() };
    // This call builds the program, so that the timed call does not.
    call(&engine, &simulated(0, coefficients)?, kind, 1)?;

    let moments = Arc::new(Mutex::new(vec![Duration::ZERO]));
    let record = moments.clone();
    let engine = engine.on_progress(move |progress| {
        record.lock().map(|mut moments| moments.push(progress.elapsed())).ok();
        Continue(())
    });
    let model = simulated(number("rows")?, coefficients)?;
    let start = Instant::now();
    let report = call(&engine, &model, kind, number("size")?)?;
    let seconds = start.elapsed().as_secs_f64();
    let moments = moments.lock().map_err(|_| "the hook panicked")?;
    Ok(json!({
        "device": report.device(),
        "seconds": seconds,
        "estimate": report.estimate().map(|estimate| estimate.as_secs_f64()),
        "longest_silence": moments.windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64()).fold(0.0, f64::max),
    }))
}
