//! Tests the sampler against independently computed answers.

mod calibration;
mod cases;
mod chains;
mod gaussian;
mod hard;
mod planner;
mod priors;
mod readings;
mod refusals;
mod reuse;
mod rowwise;
mod truncated;

use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Engine, Error, ErrorKind, Posterior, Sampler};
use envelope_tests::posterior::{Problem, design, normal, outcomes};
use std::fmt::Debug;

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

#[track_caller]
fn assert_refused(outcome: Result<impl Debug, Error>, kind: ErrorKind, words: &[&str]) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
}

/// The distribution functions of both coefficients of a skewed posterior, by quadrature.
struct Margins {
    problem: Problem,
    below: [Vec<f64>; 2],
}

impl Margins {
    const NODES: usize = 400;
    const RANGE: (f64, f64) = (-10.0, 14.0);

    fn new() -> Self {
        let problem = logit(8, 2, 3.0);
        let lattice = problem.lattice(&[Self::RANGE; 2], Self::NODES);
        let below = [0, 1].map(|k| {
            let mut below = vec![0.0; Self::NODES + 1];
            for (index, (_, log_mass)) in lattice.iter().enumerate() {
                below[1 + index / Self::NODES.pow(k) % Self::NODES] += log_mass.exp();
            }
            (1..=Self::NODES).for_each(|node| below[node] += below[node - 1]);
            below
        });
        Margins { problem, below }
    }

    /// Kolmogorov's statistic for the worse margin of this sampler's draws.
    fn statistic(&self, engine: &Engine, sampler: Sampler) -> f64 {
        let posterior = sampler.seed(1).run(engine, &self.problem.model).unwrap();
        let (lowest, highest) = Self::RANGE;
        let statistic = |k: usize| {
            let below = &self.below[k];
            kolmogorov(posterior.draws().column(k).iter().map(|b| {
                let place =
                    ((b - lowest) / (highest - lowest)).clamp(0.0, 0.9999) * Self::NODES as f64;
                let [low, high] = [below[place as usize], below[place as usize + 1]];
                (low + place.fract() * (high - low)) / below[Self::NODES]
            }))
        };
        statistic(0).max(statistic(1))
    }
}

/// Simulation-based calibration, on logistic models with few rows. Coefficients from the prior should rank
/// uniformly among the draws given their data, and so should their density. Returns the worst statistic.
fn calibration_statistic(trials: u64, sd: f64, sampler: Sampler) -> f64 {
    let mut random = fastrand::Rng::with_seed(1);
    let x = design(8, 2, &mut random);
    let mut shares = [const { Vec::new() }; 3];
    for seed in 0..trials {
        let truth = DVector::from_fn(2, |_, _| sd * normal(&mut random));
        let y = outcomes(&(&x * &truth), &mut random);
        let problem = Problem::bernoulli(x.clone(), y, sd);
        let posterior = sampler.clone().seed(seed).run(&Engine::cpu(), &problem.model).unwrap();
        let measures = |b: DVector<f64>| [b[0], b[1], problem.log_density(b.as_slice())];
        let drawn: Vec<_> = posterior.draws().row_iter().map(|b| measures(b.transpose())).collect();
        for (k, (shares, own)) in shares.iter_mut().zip(measures(truth)).enumerate() {
            let rank = drawn.iter().filter(|other| other[k] < own).count();
            shares.push((rank as f64 + random.f64()) / (drawn.len() + 1) as f64);
        }
    }
    shares.map(|shares| kolmogorov(shares.into_iter())).into_iter().fold(0.0, f64::max)
}

/// Checks a wide logistic regression, where quadrature is impossible, by Stein's identities: the gradient of `f`
/// has a mean of 0, and its product with a coefficient's distance from any fixed point has a mean of 1.
fn assert_stein(rows: usize, columns: usize, run: impl Fn(&Problem) -> Posterior) {
    const SD: f64 = 2.5;
    let mut random = fastrand::Rng::with_seed(1);
    let x = design(rows, columns, &mut random);
    let y = outcomes(&(&x * DVector::repeat(columns, (columns as f64).powf(-0.5))), &mut random);
    let posterior = run(&Problem::bernoulli(x.clone(), y.clone(), SD));
    let draws = posterior.draws();
    let etas = draws * x.transpose();
    let residuals =
        DMatrix::from_fn(draws.nrows(), rows, |j, i| 1.0 / (1.0 + (-etas[(j, i)]).exp()) - y[i]);
    let gradients = residuals * x + draws / (SD * SD);
    let products = DMatrix::from_fn(draws.nrows(), columns, |j, k| {
        gradients[(j, k)] * (draws[(j, k)] - posterior.mode()[k]) - 1.0
    });
    let size = draws.nrows() as f64 * if posterior.is_exact() { 1.0 } else { 0.5 };
    let total = products.column_sum();
    for series in gradients.column_iter().chain(products.column_iter()).chain([total.column(0)]) {
        let score = series.mean() / (series.variance() / size).sqrt();
        assert!(score.abs() < 4.5, "{score}: {posterior}");
    }
}
