//! Times the sampler, for `sampling.py`.

use crate::{Outcome, save};
use envelope_fit::{Design, Sheet, Specification};
use envelope_rt::{Engine, Method, Model, Sampler, families};
use serde_json::{Value, json};
use std::time::Instant;

/// The effective size is judged from this many chains, whose draws go to the job's file.
const SAVED_CHAINS: usize = 4096;

pub fn run(job: &Value, model: Model) -> Outcome<Value> {
    let engine = if job["device"] == "gpu" { Engine::opencl()? } else { Engine::cpu() };
    let method: Method = serde_json::from_value(job["method"].clone())?;
    let draws = serde_json::from_value(job["draws"].clone())?;
    let mut answer = Value::Null;
    let mut times = Vec::new();
    // The first run also builds the programs.
    for seed in 0..=serde_json::from_value(job["runs"].clone())? {
        let sampler = Sampler::new(draws).seed(seed).method(method);
        let start = Instant::now();
        let envelope =
            (method == Method::Chains).then(|| sampler.build(&engine, &model)).transpose()?;
        let warm_up = start.elapsed();
        let posterior = match envelope {
            Some(mut chains) => chains.draw(draws)?,
            None => sampler.run(&engine, &model)?,
        };
        times.push([start.elapsed(), warm_up].map(|time| time.as_secs_f64()));
        if job["runs"] != seed {
            continue;
        }
        let moments =
            posterior.draws().column_iter().map(|own| [own.mean(), own.variance().sqrt()]);
        answer = json!({
            "device": posterior.report().device(),
            "method": posterior.method(),
            "candidates": posterior.candidates(),
            "evaluations": posterior.evaluations(),
            "moments": moments.collect::<Vec<_>>(),
            "times": times,
        });
        if let Some(chains) = posterior.convergence() {
            let saved = chains.chains().min(SAVED_CHAINS);
            let columns = posterior.draws().as_slice().chunks(draws);
            save(
                job,
                columns
                    .flat_map(|column| column.chunks_exact(chains.chains()))
                    .flat_map(|row| &row[..saved]),
            )?;
            answer["chains"] = json!({
                "count": chains.chains(),
                "saved": saved,
                "steps": chains.steps(),
                "thinning": chains.thinning(),
                "shortfall": chains.shortfall(),
            });
        }
    }
    Ok(answer)
}

/// Writes the response and then the columns of a formula's design to the job's file.
pub fn design(job: &Value) -> Outcome<Value> {
    let text = |key: &str| job[key].as_str().unwrap_or_default();
    let family = families::TABLE.entry(text("family"), text("link"))?;
    let design = Design::new(
        Sheet::open(text("data"))?,
        &Specification::new(text("formula"))?,
        family,
        &mut Vec::new(),
    )?;
    save(job, design.y().iter().chain(design.x()))?;
    Ok(json!({ "rows": design.y().len() }))
}
