//! Times Hessians and algebra on batches, for `curvature.py`.

use crate::evaluate::{answer, axes, stored};
use crate::{Outcome, vector};
use envelope_rt::nalgebra::DMatrix;
use envelope_rt::{__private, Batch, Engine, Hessians, Model};
use serde_json::Value;
use std::time::{Duration, Instant};

fn engine(job: &Value) -> Outcome<Engine> {
    let builder = Engine::builder().cache(None).tensor_cores(job["tensor_cores"] != false);
    Ok(if job["device"] == "gpu" { builder.fall_back(false).build()? } else { Engine::cpu() })
}

/// Returns the last result, and the times of all calls but the first.
fn time<T>(
    job: &Value,
    call: impl Fn() -> Result<T, envelope_rt::Error>,
) -> Outcome<(T, Vec<Duration>)> {
    let mut last = call()?;
    let mut times = Vec::new();
    for _ in 0..job["runs"].as_u64().unwrap_or(1) {
        drop(last);
        let start = Instant::now();
        last = call()?;
        times.push(start.elapsed());
    }
    Ok((last, times))
}

/// A point's results are its value, its gradient and its whole Hessian.
pub fn hessians(job: &Value, model: Model) -> Outcome<Value> {
    let engine = engine(job)?;
    let points = stored(&axes(job)?);
    let report = |out: Hessians, times: Vec<Duration>| {
        let row = |j| {
            [out.values()[j]]
                .iter()
                .chain(&out.gradients().row(j))
                .chain(&out.matrix(j))
                .copied()
                .collect()
        };
        answer(job, out.report().device(), &times, row)
    };
    match job["points"].as_str() {
        Some("resident") => {
            let runs = serde_json::from_value(job["runs"].clone())?;
            let (out, _, times) =
                __private::time_resident_hessians(&engine, &model, (&points).into(), runs)?;
            report(out, times)
        }
        Some("batch") => {
            let batch = engine.batch_of_rows(&points)?;
            let (out, times) = time(job, || engine.batch_hessians(&model, &batch))?;
            let parts =
                [out.values().to_rows()?, out.gradients().to_rows()?, out.matrices().to_rows()?];
            let own = |part: &DMatrix<f64>, j| part.row(j).iter().copied().collect::<Vec<_>>();
            answer(job, out.report().device(), &times, |j| {
                parts.iter().flat_map(|part| own(part, j)).collect()
            })
        }
        _ => time(job, || engine.hessians(&model, &points))
            .and_then(|(out, times)| report(out, times)),
    }
}

pub fn algebra(job: &Value) -> Outcome<Value> {
    let engine = engine(job)?;
    let side: usize = serde_json::from_value(job["side"].clone())?;
    let batch = |key: &str| -> Outcome<Batch> {
        Ok(Batch::new(engine.array(vector(&job[key])?.as_slice())?, side, side)?)
    };
    let a = batch("a")?;
    let b = batch("b")?;
    let (out, times) = match job["operation"].as_str() {
        Some("product") => time(job, || a.product(&b))?,
        _ => time(job, || a.inverse()?.into_result())?,
    };
    let entries = out.array().to_vec()?;
    let device =
        engine.devices().first().map_or("the CPU".to_owned(), |device| device.name().to_owned());
    answer(job, &device, &times, |index| entries[index * side * side..][..side * side].to_vec())
}
