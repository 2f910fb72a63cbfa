//! Times the sampler, for `sampling.py`.

use crate::Outcome;
use envelope_rt::families::BinomialLogit;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, Engine, Model, Prior, Sampler};
use serde_json::{Value, json};
use std::time::Instant;

pub fn run(job: &Value, model: Model) -> Outcome<Value> {
    let engine = if job["device"] == "gpu" { Engine::opencl()? } else { Engine::cpu() };
    // A model of the same family and width, but without rows, builds the program.
    let start = Instant::now();
    let coefficients = model.coefficients();
    let prior =
        Prior::normal(DVector::zeros(coefficients), DMatrix::identity(coefficients, coefficients))?;
    let data = Data::new(DMatrix::zeros(0, coefficients), DVector::zeros(0));
    Sampler::new(1).run(&engine, &Model::new(BinomialLogit, data, prior)?)?;
    let cold_start = start.elapsed().as_secs_f64();

    let mut answer = Value::Null;
    let mut seconds = Vec::new();
    for seed in 1..=serde_json::from_value(job["runs"].clone())? {
        let start = Instant::now();
        let sampler = Sampler::new(serde_json::from_value(job["draws"].clone())?).seed(seed);
        let posterior = sampler.run(&engine, &model)?;
        seconds.push(start.elapsed().as_secs_f64());
        let summaries = posterior.summaries();
        answer = json!({
            "device": posterior.report().device(),
            "cells": posterior.cells(),
            "candidates": posterior.candidates(),
            "evaluations": posterior.evaluations(),
            "means": summaries.iter().map(|summary| summary.mean).collect::<Vec<_>>(),
            "sds": summaries.iter().map(|summary| summary.sd).collect::<Vec<_>>(),
            "seconds": seconds,
            "cold_start": cold_start,
        });
    }
    Ok(answer)
}
