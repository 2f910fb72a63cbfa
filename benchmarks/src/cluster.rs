//! Times a simulated logit whose rows are split over the ranks of an MPI job, for `cluster.py`.

use crate::{Outcome, peak_bytes};
use envelope_rt::mpi::{Threading, initialize_with_threading};
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, Engine, Method, Model, Prior, Ranks, Sampler, families};
use serde_json::{Value, json};
use std::ops::Range;
use std::time::Instant;

const POINTS: usize = 1024;
const DRAWS: usize = 4000;

/// Each row has a seed of its own, so the data do not depend on the number of ranks.
fn simulate(rows: Range<usize>, width: usize) -> Data {
    let mut x = DMatrix::zeros(rows.len(), width);
    let mut y = DVector::zeros(rows.len());
    for (index, row) in rows.enumerate() {
        let mut random = fastrand::Rng::with_seed(fastrand::Rng::with_seed(row as u64).u64(..));
        x.row_mut(index).apply(|entry| *entry = 2.0 * random.f64() - 1.0);
        let eta = 0.3 * x.row(index).sum();
        y[index] = f64::from(random.f64() * (1.0 + (-eta).exp()) < 1.0);
    }
    Data::new(x, y)
}

/// Every rank gets the job as its argument, and prints its own answer.
pub fn run(job: &Value) -> Outcome<()> {
    let (universe, _) = initialize_with_threading(Threading::Serialized).ok_or("MPI is running")?;
    let ranks = Ranks::new(&universe.world())?;
    let [rows, width]: [usize; 2] = serde_json::from_value(job["shape"].clone())?;
    let [first, end] = [0, 1].map(|next| rows * (ranks.rank() + next) / ranks.count());
    let prior = Prior::normal(DVector::zeros(width), DMatrix::identity(width, width))?;
    let model =
        Model::new(families::BinomialLogit, simulate(first..end, width).split_over(&ranks), prior)?;
    let engine = Engine::cpu();

    let points = DMatrix::from_fn(POINTS, width, |point, _| 0.3 + 1e-6 * point as f64);
    let draw = |method| Sampler::new(DRAWS).seed(1).method(method).run(&engine, &model);
    let mut seconds = Vec::new();
    let mut result = 0.0;
    for _ in 0..job["runs"].as_u64().unwrap_or(1) {
        let start = Instant::now();
        result = match job["work"].as_str() {
            Some("evaluation") => engine.evaluate(&model, &points)?.values()[0],
            Some("mode") => engine.mode(&model)?.value(),
            Some("exact draws") => draw(Method::Exact)?.log_evidence(),
            _ => draw(Method::Chains)?.log_evidence(),
        };
        seconds.push(start.elapsed().as_secs_f64());
    }
    println!("{}", json!({ "seconds": seconds, "result": result, "peak_bytes": peak_bytes() }));
    Ok(())
}
