//! Times one job that `compare.py` sends as JSON, and answers with times and some of the results.

use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{__private, Data, Engine, Evaluation, Grid, Model, Points, Prior, families};
use serde_json::{Value, json};
use std::error::Error;
use std::time::{Duration, Instant};

type Outcome<T> = Result<T, Box<dyn Error>>;

fn main() -> Outcome<()> {
    let job: Value = serde_json::from_reader(std::io::stdin().lock())?;
    let model = model(&job)?;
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
    let answer = json!({
        "device": out.report().device(),
        "seconds": times.iter().map(Duration::as_secs_f64).collect::<Vec<_>>(),
        "values": sample.iter().map(|&j| out.values()[j]).collect::<Vec<_>>(),
        "gradients": sample.iter().map(gradient).collect::<Vec<_>>(),
        "peak_bytes": peak_bytes(),
    });
    println!("{answer}");
    Ok(())
}

fn model(job: &Value) -> Outcome<Model> {
    let rows: Vec<Vec<f64>> = serde_json::from_value(job["x"].clone())?;
    let l2 = rows.first().map_or(0, Vec::len);
    let x = DMatrix::from_fn(rows.len(), l2, |i, k| rows[i][k]);
    let y = DVector::from_vec(serde_json::from_value(job["y"].clone())?);
    let precision: Vec<f64> = serde_json::from_value(job["precision"].clone())?;
    let prior = Prior::normal(DVector::zeros(l2), DMatrix::from_vec(l2, l2, precision))?;
    let name = |key: &str| job[key].as_str().unwrap_or_default();
    Ok(families::TABLE.model(name("family"), name("link"), &[], Data::new(x, y), prior)?)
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

/// The most memory that this process has held, where Linux reports it.
fn peak_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find(|line| line.starts_with("VmHWM:"))?;
    Some(line.split_whitespace().nth(1)?.parse::<u64>().ok()? * 1024)
}
