//! Times one job that a script sends as JSON, and answers with times and some of the results.

#[cfg(feature = "mpi")]
mod cluster;
mod curvature;
mod evaluate;
mod loo;
mod nuts;
mod plain;
mod runtime;
mod sample;

use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, Model, Prior, families};
use serde_json::{Value, json};
use std::error::Error;
use std::io::{BufReader, Read};

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> Outcome<()> {
    #[cfg(feature = "mpi")]
    if let Some(job) = std::env::args().nth(1) {
        return cluster::run(&serde_json::from_str(&job)?);
    }
    let job: Value = serde_json::from_reader(std::io::stdin().lock())?;
    let mut answer = match job["task"].as_str() {
        Some("sample") => sample::run(&job, model(&job)?)?,
        Some("design") => sample::design(&job)?,
        Some("hessians") => curvature::hessians(&job, model(&job)?)?,
        Some("algebra") => curvature::algebra(&job)?,
        Some("loo") => loo::run(&job, model(&job)?)?,
        Some("plain") => plain::run(&job)?,
        Some("nuts") => nuts::run(&job)?,
        Some("runtime") => runtime::run(&job)?,
        _ => evaluate::run(&job, model(&job)?)?,
    };
    answer["peak_bytes"] = json!(peak_bytes());
    println!("{answer}");
    Ok(())
}

fn vector(list: &Value) -> Outcome<DVector<f64>> {
    let Some(path) = list["file"].as_str() else {
        return Ok(DVector::from_vec(serde_json::from_value(list.clone())?));
    };
    let file = std::fs::File::open(path)?;
    let mut bytes = [0; 8];
    let mut numbers = DVector::zeros(file.metadata()?.len() as usize / 8);
    let mut reader = BufReader::with_capacity(1 << 20, file);
    for number in &mut numbers {
        reader.read_exact(&mut bytes)?;
        *number = f64::from_ne_bytes(bytes);
    }
    Ok(numbers)
}

/// Reads a matrix from a list of rows, or from a file of columns.
fn matrix(rows: &Value) -> Outcome<DMatrix<f64>> {
    if let Some(count) = rows["rows"].as_u64().map(|count| count as usize) {
        let numbers: Vec<f64> = vector(rows)?.data.into();
        return Ok(DMatrix::from_vec(count, numbers.len() / count, numbers));
    }
    let rows: Vec<Vec<f64>> = serde_json::from_value(rows.clone())?;
    Ok(DMatrix::from_fn(rows.len(), rows.first().map_or(0, Vec::len), |i, k| rows[i][k]))
}

fn model(job: &Value) -> Outcome<Model> {
    let entries = |key: &str| job[key].as_object().into_iter().flatten();
    let prior = Prior::normal(vector(&job["mean"])?, matrix(&job["precision"])?)?;
    let x = matrix(&job["x"])?;
    let mut data = Data::new(x, vector(&job["y"])?);
    for (name, column) in entries("columns") {
        data = if name == "wt" {
            data.weights(vector(column)?)
        } else {
            data.column(name, vector(column)?)
        };
    }
    for (name, design) in entries("predictors") {
        data = data.predictor(name, matrix(design)?);
    }
    let parameters: Vec<_> = entries("parameters")
        .filter_map(|(name, value)| Some((name.as_str(), value.as_f64()?)))
        .collect();
    let name = |key: &str| job[key].as_str().unwrap_or_default();
    Ok(families::TABLE.model(name("family"), name("link"), &parameters, data, prior)?)
}

/// Writes raw doubles to the job's file.
fn save<'a>(job: &Value, numbers: impl IntoIterator<Item = &'a f64>) -> Outcome<()> {
    let bytes: Vec<u8> = numbers.into_iter().flat_map(|number| number.to_ne_bytes()).collect();
    Ok(std::fs::write(job["file"].as_str().ok_or("the job names no file")?, bytes)?)
}

/// The most memory that this process has held, where Linux reports it.
fn peak_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find(|line| line.starts_with("VmHWM:"))?;
    Some(line.split_whitespace().nth(1)?.parse::<u64>().ok()? * 1024)
}
