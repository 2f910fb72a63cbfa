//! Times the value and the gradient, for `compare.py`.

use crate::Outcome;
use envelope_rt::nalgebra::DMatrix;
use envelope_rt::{__private, Engine, Evaluation, Grid, Model, PointBuffer, Points, ResultBuffer};
use serde_json::{Value, json};
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Adds up the allocations on a device that the runtime logs.
struct DeviceBytes(AtomicU64);

static DEVICE_BYTES: DeviceBytes = DeviceBytes(AtomicU64::new(0));

impl log::Log for DeviceBytes {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        let line = record.args().to_string();
        let bytes =
            line.strip_prefix("allocating ").and_then(|rest| rest.split(' ').next()?.parse().ok());
        self.0.fetch_add(bytes.unwrap_or(0), Relaxed);
    }

    fn flush(&self) {}
}

pub fn run(job: &Value, model: Model) -> Outcome<Value> {
    let axes = axes(job)?;
    let runs = serde_json::from_value(job["runs"].clone())?;
    let matrix = (job["points"] != "grid").then(|| stored(&axes));
    let grid = Grid::product(axes)?;
    let points = matrix.as_ref().map_or(Points::from(&grid), Points::from);
    log::set_logger(&DEVICE_BYTES).map_err(|error| error.to_string())?;
    log::set_max_level(log::LevelFilter::Trace);

    let start = Instant::now();
    let builder = Engine::builder().cache(None).tensor_cores(job["tensor_cores"] != false);
    let engine =
        if job["device"] == "gpu" { builder.fall_back(false).build()? } else { Engine::cpu() };
    let kind = job["points"].as_str().unwrap_or_default();
    let of_whole = |(out, first, times): (Evaluation, Instant, Vec<Duration>)| {
        let row = |j| out.gradients().row(j).iter().copied().chain([out.values()[j]]).collect();
        answer(job, out.report().device(), &times, row).map(|answer| (answer, first))
    };
    let (mut answer, first) = match kind {
        "reused" => time_reuse(job, &engine, &model, points, ResultBuffer::pinned(), runs)?,
        "pinned" => {
            let matrix = matrix.as_ref().ok_or("the points are a grid")?;
            let mut points = PointBuffer::pinned(&engine, matrix.nrows(), matrix.ncols())?;
            points.matrix_mut().copy_from(matrix);
            time_reuse(job, &engine, &model, (&points).into(), ResultBuffer::pinned(), runs)?
        }
        "given" | "grid" if job["device"] == "gpu" => {
            of_whole(__private::time_resident(&engine, &model, points, runs)?)?
        }
        _ => of_whole(time_whole_calls(&engine, &model, points, runs)?)?,
    };
    answer["first_seconds"] = json!((first - start).as_secs_f64());
    answer["device_bytes"] = json!(DEVICE_BYTES.0.load(Relaxed));
    if job["one_point"] == true {
        answer["one_point"] = json!(time_one_point(&engine, &model, &grid)?);
    }
    Ok(answer)
}

/// `row` gives a point's gradient and then its value.
pub fn answer(
    job: &Value,
    device: &str,
    times: &[Duration],
    row: impl Fn(usize) -> Vec<f64>,
) -> Outcome<Value> {
    let sample: Vec<usize> = serde_json::from_value(job["sample"].clone())?;
    Ok(json!({
        "device": device,
        "seconds": times.iter().map(Duration::as_secs_f64).collect::<Vec<_>>(),
        "results": sample.into_iter().map(row).collect::<Vec<_>>(),
    }))
}

pub fn axes(job: &Value) -> Outcome<Vec<Vec<f64>>> {
    Ok(serde_json::from_value(job["axes"].clone())?)
}

pub fn stored(axes: &[Vec<f64>]) -> DMatrix<f64> {
    let count = axes.iter().map(Vec::len).product();
    let mut numbers = Vec::with_capacity(count * axes.len());
    let mut run = 1;
    for axis in axes {
        let column = axis.iter().flat_map(|&value| std::iter::repeat_n(value, run));
        numbers.extend(column.cycle().take(count));
        run *= axis.len();
    }
    DMatrix::from_vec(count, axes.len(), numbers)
}

/// Returns the last result, when the first call ended, and the times of the others.
fn time_whole_calls(
    engine: &Engine,
    model: &Model,
    points: Points,
    runs: usize,
) -> Outcome<(Evaluation, Instant, Vec<Duration>)> {
    let mut out = engine.evaluate(model, points)?;
    let first = Instant::now();
    let mut times = Vec::new();
    log::set_max_level(log::LevelFilter::Off);
    for _ in 0..runs {
        drop(out);
        let start = Instant::now();
        out = engine.evaluate(model, points)?;
        times.push(start.elapsed());
    }
    Ok((out, first, times))
}

/// Times calls that share one buffer. Returns the answer, and when the first call ended.
fn time_reuse(
    job: &Value,
    engine: &Engine,
    model: &Model,
    points: Points,
    mut out: ResultBuffer,
    runs: usize,
) -> Outcome<(Value, Instant)> {
    let report = engine.evaluate_into(model, points, &mut out)?;
    let first = Instant::now();
    let mut times = Vec::new();
    log::set_max_level(log::LevelFilter::Off);
    for _ in 0..runs {
        let start = Instant::now();
        engine.evaluate_into(model, points, &mut out)?;
        times.push(start.elapsed());
    }
    let row = |j| out.gradients().row(j).iter().copied().chain([out.values()[j]]).collect();
    Ok((answer(job, report.device(), &times, row)?, first))
}

/// Seconds for each call of `evaluate_one`, and of `evaluate` with one row.
fn time_one_point(engine: &Engine, model: &Model, grid: &Grid) -> Outcome<[f64; 2]> {
    const CALLS: u32 = 200_000;
    let point = grid.point(0).ok_or("the grid is empty")?;
    let row = DMatrix::from_row_slice(1, point.len(), point.as_slice());
    let mut gradient = point.clone();
    let start = Instant::now();
    for _ in 0..CALLS {
        black_box(engine.evaluate_one(
            model,
            black_box(point.as_slice()),
            gradient.as_mut_slice(),
        )?);
    }
    let middle = Instant::now();
    for _ in 0..CALLS {
        black_box(engine.evaluate(model, black_box(&row))?);
    }
    Ok([middle - start, middle.elapsed()].map(|time| time.as_secs_f64() / f64::from(CALLS)))
}
