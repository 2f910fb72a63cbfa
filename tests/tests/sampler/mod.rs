//! Tests the sampler against independently computed answers.

mod calibration;
mod cases;
mod gaussian;
mod hard;
mod readings;
mod refusals;
mod reuse;
mod truncated;

use envelope_rt::nalgebra::DVector;
use envelope_tests::posterior::{Problem, design, outcomes};

/// A logistic regression on simulated data.
fn logit(rows: usize, columns: usize, sd: f64) -> Problem {
    let mut random = fastrand::Rng::with_seed(1);
    let x = design(rows, columns, &mut random);
    let y = outcomes(&(&x * DVector::repeat(columns, 0.4)), &mut random);
    Problem::bernoulli(x, y, sd)
}

/// Kolmogorov's statistic for uniformity, times the root of the count.
fn kolmogorov(shares: impl Iterator<Item = f64>) -> f64 {
    let mut shares: Vec<f64> = shares.collect();
    shares.sort_by(f64::total_cmp);
    let count = shares.len() as f64;
    let gap = |(i, share): (usize, &f64)| (share - (i as f64 + 0.5) / count).abs() + 0.5 / count;
    shares.iter().enumerate().map(gap).fold(0.0, f64::max) * count.sqrt()
}

/// The statistic of uniform numbers exceeds this once in 10,000 times.
const KOLMOGOROV_LIMIT: f64 = 2.23;
