//! Times the value and the gradient, for `compare.py`.

use crate::Outcome;
use envelope_rt::nalgebra::DMatrix;
use envelope_rt::{__private, Engine, Evaluation, Grid, Model, Points};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

pub fn run(job: &Value, model: Model) -> Outcome<Value> {
    let grid = Grid::product(serde_json::from_value(job["axes"].clone())?)?;
    let matrix = (job["points"] == "given").then(|| stored(&grid, model.coefficients()));
    let points = matrix.as_ref().map_or(Points::from(&grid), Points::from);
    let runs = serde_json::from_value(job["runs"].clone())?;
    let (out, times) = match job["device"].as_str() {
        Some("gpu") => __private::time_resident(&Engine::auto(), &model, points, runs)?,
        _ => time_on_cpu(&model, points, runs)?,
    };
    let sample: Vec<usize> = serde_json::from_value(job["sample"].clone())?;
    let gradient = |&j: &usize| out.gradients().row(j).iter().copied().collect::<Vec<_>>();
    Ok(json!({
        "device": out.report().device(),
        "seconds": times.iter().map(Duration::as_secs_f64).collect::<Vec<_>>(),
        "values": sample.iter().map(|&j| out.values()[j]).collect::<Vec<_>>(),
        "gradients": sample.iter().map(gradient).collect::<Vec<_>>(),
    }))
}

fn stored(grid: &Grid, l2: usize) -> DMatrix<f64> {
    let mut matrix = DMatrix::zeros(grid.count() as usize, l2);
    for (j, point) in (0..).map_while(|index| grid.point(index)).enumerate() {
        matrix.set_row(j, &point.transpose());
    }
    matrix
}

/// The first call, which starts the threads, is not timed.
fn time_on_cpu(model: &Model, points: Points, runs: usize) -> Outcome<(Evaluation, Vec<Duration>)> {
    let engine = Engine::cpu();
    let mut out = engine.evaluate(model, points)?;
    let mut times = Vec::new();
    for _ in 0..runs {
        drop(out);
        let start = Instant::now();
        out = engine.evaluate(model, points)?;
        times.push(start.elapsed());
    }
    Ok((out, times))
}
