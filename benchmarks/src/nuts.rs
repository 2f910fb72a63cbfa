//! The peer on the CPU: one nuts-rs chain per core, on a hand-written logistic or Poisson density.
//!
//! The job's design is already whitened. A logit's rows are multiplied by the signs of their outcomes, and a
//! Poisson's counts are part of the prior's slopes.

use crate::{Outcome, matrix, save, vector};
use envelope_rt::__private::shards::exp_of_negative;
use envelope_rt::nalgebra::{DMatrix, DVector};
use nuts_rs::rand::rngs::StdRng;
use nuts_rs::rand::{Rng, SeedableRng};
use nuts_rs::{
    Chain, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, LogpError, Settings,
};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::time::Instant;

const LANES: usize = 16;
/// A Poisson mean is computed from eta less this, which no useful eta exceeds.
const SHIFT: f64 = 40.0;
type Lanes = [f64; LANES];

#[derive(Clone)]
struct Glm {
    /// For each group of rows: its offsets, then its part of each column.
    groups: Vec<Vec<Lanes>>,
    prior_slopes: DVector<f64>,
    prior_precision: DMatrix<f64>,
    sums: Vec<Lanes>,
    is_poisson: bool,
}

impl Glm {
    #[inline(always)]
    fn log_density(&mut self, z: &[f64], gradient: &mut [f64]) -> f64 {
        if self.is_poisson {
            self.of_family::<true>(z, gradient)
        } else {
            self.of_family::<false>(z, gradient)
        }
    }

    /// The loop is vectorised across rows, and takes one logarithm for many of them.
    #[inline(always)]
    fn of_family<const IS_POISSON: bool>(&mut self, z: &[f64], gradient: &mut [f64]) -> f64 {
        let largest = SHIFT.exp();
        let mut linear = [0.0; LANES];
        let mut value = 0.0;
        self.sums.fill([0.0; LANES]);
        for groups in self.groups.chunks(512) {
            let mut products = [1.0; LANES];
            for group in groups {
                let mut etas = group[0];
                for (column, z) in group[1..].iter().zip(z) {
                    etas = std::array::from_fn(|lane| column[lane].mul_add(*z, etas[lane]));
                }
                let mut slopes = [0.0; LANES];
                for lane in 0..if IS_POISSON { LANES } else { 0 } {
                    slopes[lane] = -largest * exp_of_negative(etas[lane].min(SHIFT) - SHIFT);
                    linear[lane] += slopes[lane];
                }
                for lane in 0..if IS_POISSON { 0 } else { LANES } {
                    let small = exp_of_negative(-etas[lane].abs());
                    products[lane] *= 1.0 + small;
                    linear[lane] += if etas[lane] < 0.0 { etas[lane] } else { 0.0 };
                    slopes[lane] = if etas[lane] < 0.0 { 1.0 } else { small } / (1.0 + small);
                }
                for (sum, column) in self.sums.iter_mut().zip(&group[1..]) {
                    *sum =
                        std::array::from_fn(|lane| column[lane].mul_add(slopes[lane], sum[lane]));
                }
            }
            value -= products.iter().map(|product| product.ln()).sum::<f64>();
        }
        for (k, row) in self.prior_precision.as_slice().chunks(z.len()).enumerate() {
            let pull: f64 = row.iter().zip(z).map(|(p, z)| p * z).sum();
            value -= z[k] * (self.prior_slopes[k] + 0.5 * pull);
            gradient[k] = self.sums[k].iter().sum::<f64>() - self.prior_slopes[k] - pull;
        }
        value + linear.iter().sum::<f64>()
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512f,avx512dq,fma")]
    fn with_avx512(&mut self, z: &[f64], gradient: &mut [f64]) -> f64 {
        self.log_density(z, gradient)
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,fma")]
    fn with_avx2(&mut self, z: &[f64], gradient: &mut [f64]) -> f64 {
        self.log_density(z, gradient)
    }
}

#[derive(Debug)]
enum Never {}

impl std::fmt::Display for Never {
    fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {}
    }
}

impl std::error::Error for Never {}

impl LogpError for Never {
    fn is_recoverable(&self) -> bool {
        match *self {}
    }
}

impl HasDims for Glm {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::from([("unconstrained_parameter".to_owned(), self.dim() as u64)])
    }
}

impl CpuLogpFunc for Glm {
    type LogpError = Never;
    type ExpandedVector = Vec<f64>;
    type FlowParameters = ();

    fn dim(&self) -> usize {
        self.sums.len()
    }

    fn logp(&mut self, z: &[f64], gradient: &mut [f64]) -> Result<f64, Never> {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx512dq") {
            // SAFETY: the CPU has this feature, which implies the others.
            return Ok(unsafe { self.with_avx512(z, gradient) });
        } else if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: the CPU has both features.
            return Ok(unsafe { self.with_avx2(z, gradient) });
        }
        Ok(self.log_density(z, gradient))
    }

    fn expand_vector<R: Rng + ?Sized>(
        &mut self,
        _: &mut R,
        z: &[f64],
    ) -> Result<Vec<f64>, CpuMathError> {
        Ok(z.to_vec())
    }
}

fn density(job: &Value) -> Outcome<Glm> {
    let x = matrix(&job["x"])?;
    let offset = vector(&job["offset"])?;
    // A row past the end has no slope, and a constant value.
    let entry = |row: usize, k: usize| match k.checked_sub(1) {
        _ if row >= x.nrows() => 0.0,
        Some(k) => x[(row, k)],
        None => offset[row],
    };
    let group = |first: usize| {
        (0..=x.ncols()).map(|k| std::array::from_fn(|lane| entry(first + lane, k))).collect()
    };
    Ok(Glm {
        groups: (0..x.nrows()).step_by(LANES).map(group).collect(),
        prior_slopes: vector(&job["prior_slopes"])?,
        prior_precision: matrix(&job["precision"])?,
        is_poisson: job["family"] == "poisson",
        sums: vec![[0.0; LANES]; x.ncols()],
    })
}

/// Writes the draws to the job's file, chain after chain, as raw doubles.
pub fn run(job: &Value) -> Outcome<Value> {
    let density = density(job)?;
    let chains = std::thread::available_parallelism()?.get();
    let number = |key: &str| serde_json::from_value::<usize>(job[key].clone());
    let warm_up = number("warm_up")?;
    let length = number("draws")?.div_ceil(chains).max(number("shortest")?);
    let one_chain = |index: u64| -> Outcome<Vec<f64>> {
        let settings = DiagNutsSettings { num_tune: warm_up as u64, ..DiagNutsSettings::default() };
        let mut chain = settings.new_chain(
            index,
            CpuMath::new(density.clone()),
            &mut StdRng::seed_from_u64(index),
        )?;
        chain.set_position(&vec![0.1; density.dim()])?;
        let mut draws = Vec::new();
        for _ in 0..warm_up + length {
            draws.extend(chain.draw()?.0);
        }
        Ok(draws.split_off(warm_up * density.dim()))
    };
    let start = Instant::now();
    let draws = std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..chains as u64).map(|index| scope.spawn(move || one_chain(index))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().map_err(|_| "a chain panicked")?)
            .collect::<Outcome<Vec<_>>>()
    })?;
    let seconds = start.elapsed().as_secs_f64();
    save(job, draws.iter().flatten())?;
    Ok(json!({ "seconds": seconds, "chains": chains }))
}
