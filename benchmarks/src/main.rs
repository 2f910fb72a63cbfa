//! Times one job that a script sends as JSON, and answers with times and some of the results.

mod evaluate;
mod nuts;
mod runtime;
mod sample;

use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, Model, Prior, families};
use serde_json::{Value, json};
use std::error::Error;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> Outcome<()> {
    let job: Value = serde_json::from_reader(std::io::stdin().lock())?;
    let mut answer = match job["task"].as_str() {
        Some("sample") => sample::run(&job, model(&job)?)?,
        Some("nuts") => nuts::run(&job)?,
        Some("runtime") => runtime::run(&job)?,
        _ => evaluate::run(&job, model(&job)?)?,
    };
    answer["peak_bytes"] = json!(peak_bytes());
    println!("{answer}");
    Ok(())
}

fn vector(list: &Value) -> Outcome<DVector<f64>> {
    Ok(DVector::from_vec(serde_json::from_value(list.clone())?))
}

fn matrix(rows: &Value) -> Outcome<DMatrix<f64>> {
    let rows: Vec<Vec<f64>> = serde_json::from_value(rows.clone())?;
    Ok(DMatrix::from_fn(rows.len(), rows.first().map_or(0, Vec::len), |i, k| rows[i][k]))
}

fn model(job: &Value) -> Outcome<Model> {
    let data = Data::new(matrix(&job["x"])?, vector(&job["y"])?);
    let prior = Prior::normal(vector(&job["mean"])?, matrix(&job["precision"])?)?;
    let name = |key: &str| job[key].as_str().unwrap_or_default();
    Ok(families::TABLE.model(name("family"), name("link"), &[], data, prior)?)
}

/// The most memory that this process has held, where Linux reports it.
fn peak_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find(|line| line.starts_with("VmHWM:"))?;
    Some(line.split_whitespace().nth(1)?.parse::<u64>().ok()? * 1024)
}
