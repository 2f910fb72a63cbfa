//! The runtime on machines where things are missing, broken, small or shared.

#[cfg(target_os = "linux")]
mod absent;
#[cfg(target_os = "linux")]
mod child;
#[cfg(target_os = "linux")]
mod faults;
mod hooks;
#[cfg(target_os = "linux")]
mod oclgrind;
#[cfg(target_os = "linux")]
mod residence;
mod sizes;
mod updates;

use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Evaluation, Grid};
use envelope_tests::posterior::{Problem, Reference, design, outcomes};
use std::f64::consts::TAU;

const PRIOR_SD: f64 = 2.0;

/// A logistic regression on two coefficients, with its answers in plain formulas.
fn problem(rows: usize) -> Problem {
    let mut random = fastrand::Rng::with_seed(1);
    let x = design(rows, 2, &mut random);
    let y = outcomes(&(&x * DVector::repeat(2, 0.4)), &mut random);
    Problem::bernoulli(x, y, PRIOR_SD)
}

fn reference(problem: &Problem) -> Reference {
    problem.quadrature(&[(-3.0, 3.5); 2], 60)
}

fn square(side: usize) -> Grid {
    Grid::product(vec![(0..side).map(|i| 2.0 * i as f64 / side as f64 - 1.0).collect(); 2]).unwrap()
}

fn scattered(count: usize) -> DMatrix<f64> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    DMatrix::from_fn(count, 2, |_, _| 2.0 * random.f64() - 1.0)
}

/// Checks `f`, and its gradient by differences, at about `samples` of the points, the last included.
#[track_caller]
fn assert_right(
    problem: &Problem,
    out: &Evaluation,
    samples: usize,
    point: impl Fn(usize) -> [f64; 2],
) {
    let f = |[a, b]: [f64; 2]| -problem.log_density(&[a, b]) - (TAU * PRIOR_SD * PRIOR_SD).ln();
    let count = out.values().len();
    for j in (0..count).rev().step_by(count / samples + 1) {
        let [a, b] = point(j);
        let size = 1.0 + out.values()[j].abs();
        assert!((out.values()[j] - f([a, b])).abs() < 1e-11 * size, "point {j}: {}", out.report());
        let rises = [f([a + 1e-4, b]) - f([a - 1e-4, b]), f([a, b + 1e-4]) - f([a, b - 1e-4])];
        for (k, rise) in rises.into_iter().enumerate() {
            assert!(
                (out.gradients()[(j, k)] - rise / 2e-4).abs() < 1e-6 * size,
                "point {j}: {}",
                out.report()
            );
        }
    }
}

fn on_grid(grid: &Grid) -> impl Fn(usize) -> [f64; 2] {
    |j| grid.point(j as u64).unwrap().as_slice().try_into().unwrap()
}
