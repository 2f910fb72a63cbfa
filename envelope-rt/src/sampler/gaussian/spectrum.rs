//! Finds axes that are independent under both the prior and the data, whatever the dispersion.
//!
//! This is the singular value decomposition of the design in the prior's units. Jacobi's rotations of pairs
//! of columns find each singular value to its own precision, however much larger the others are.

use super::sums::{dot, length};
use crate::Error;
use crate::mode::Rows;
use crate::mode::refusals::imprecise;
use nalgebra::{DMatrix, DVector};

/// An image within this many rounding errors of 0 belongs to an axis that the data leave open.
const OPEN: f64 = 8.0 * f64::EPSILON;
/// Images are computed afresh if that would cut an error by more than this factor.
const STALE: f64 = 64.0;
/// Each round gains about 14 digits on a small image, and doubles span about 600.
const MOST_ROUNDS: usize = 48;
const MOST_SWEEPS: usize = 60;

/// A move of one prior standard deviation, and what it does to the triangle's residuals.
pub struct Direction {
    /// The move of the coefficients.
    pub step: DVector<f64>,
    /// The triangle times the step, at length 1. It is 0 on an axis that the data leave open.
    pub image: DVector<f64>,
    /// That product's length, the singular value.
    pub gain: f64,
    /// The size of the terms that the product was summed from.
    bulk: f64,
}

/// The length of each column of a matrix.
pub fn column_lengths(matrix: &DMatrix<f64>) -> DVector<f64> {
    DVector::from_iterator(matrix.ncols(), matrix.as_slice().chunks(matrix.nrows()).map(length))
}

/// The steps are orthonormal under the prior, and their images orthogonal. An error in a gain
/// of less than `negligible` does not matter to the caller.
pub fn diagonalise(
    rows: &Rows,
    triangle: &DMatrix<f64>,
    negligible: f64,
) -> Result<Vec<Direction>, Error> {
    let lengths = column_lengths(triangle);
    let bulk = |step: &DVector<f64>| step.abs().dot(&lengths);
    let mut steps = first_steps(&rows.prior_root, triangle);
    for _ in 0..MOST_ROUNDS {
        let images = triangle * &steps;
        let direction = |k| {
            let step: DVector<f64> = steps.column(k).into();
            let image: DVector<f64> = images.column(k).into();
            let unit = length(image.as_slice()).max(f64::MIN_POSITIVE);
            let mut direction =
                Direction { bulk: bulk(&step), step, image: image / unit, gain: unit };
            direction.normalise();
            direction
        };
        let mut directions: Vec<_> = (0..steps.ncols()).map(direction).collect();
        if !directions.iter().all(|direction| direction.bulk.is_finite()) {
            break;
        }
        orthogonalise(rows, &mut directions)?;
        let is_stale = |direction: &Direction| {
            direction.bulk > STALE * bulk(&direction.step)
                && f64::EPSILON * direction.bulk > negligible
        };
        if !directions.iter().any(is_stale) {
            return Ok(directions);
        }
        directions
            .iter()
            .enumerate()
            .for_each(|(k, direction)| steps.set_column(k, &direction.step));
    }
    Err(failure())
}

fn failure() -> Error {
    imprecise("the design and the prior cannot be diagonalised together")
}

/// Starts from the eigenvectors of the squared problem. They are inaccurate, but save most of the sweeps.
fn first_steps(prior_root: &DMatrix<f64>, triangle: &DMatrix<f64>) -> DMatrix<f64> {
    let coefficients = triangle.ncols();
    let mut steps = DMatrix::identity(coefficients, coefficients);
    prior_root.solve_upper_triangular_mut(&mut steps);
    let images = triangle * &steps;
    let images = &images / images.amax();
    let squared = images.transpose() * images;
    let is_finite = |matrix: &DMatrix<f64>| matrix.iter().all(|entry| entry.is_finite());
    let eigen =
        is_finite(&squared).then(|| squared.try_symmetric_eigen(f64::EPSILON, 30 * coefficients));
    let is_orthogonal = |turn: &DMatrix<f64>| {
        is_finite(turn)
            && (turn.transpose() * turn).is_identity(16.0 * f64::EPSILON * coefficients as f64)
    };
    match eigen.flatten().map(|eigen| eigen.eigenvectors).filter(is_orthogonal) {
        Some(turn) => steps * turn,
        None => steps,
    }
}

fn orthogonalise(rows: &Rows, directions: &mut [Direction]) -> Result<(), Error> {
    let tolerance = 4.0 * f64::EPSILON * (directions.len() as f64).sqrt();
    for _ in 0..MOST_SWEEPS {
        directions.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        let mut has_turned = false;
        let mut rest = &mut *directions;
        while let [first, later @ ..] = rest {
            rows.monitor.poll()?;
            for second in later.iter_mut() {
                let cosine = dot(first.image.as_slice(), second.image.as_slice());
                if cosine.abs() > tolerance {
                    if second.gain > first.gain {
                        std::mem::swap(first, second);
                    }
                    rotate(first, second, cosine);
                    has_turned = true;
                }
            }
            rest = later;
        }
        if !has_turned {
            return Ok(());
        }
    }
    Err(failure())
}

/// Turns two directions until their images, which start at this cosine, are at right angles.
fn rotate(large: &mut Direction, small: &mut Direction, cosine: f64) {
    let ratio = small.gain / large.gain;
    let gap = 1.0 - ratio * ratio;
    // This is the tangent of the angle divided by the ratio, so it stays in range when the ratio is tiny.
    let lean = -2.0 * cosine / (gap + gap.hypot(2.0 * ratio * cosine));
    let tangent = lean * ratio;
    let shrink = 1.0 / (1.0 + tangent * tangent).sqrt();
    let mix = |large: &mut DVector<f64>, small: &mut DVector<f64>, to_large: f64, to_small: f64| {
        for (a, b) in large.as_mut_slice().iter_mut().zip(small.as_mut_slice()) {
            (*a, *b) = (shrink * (*a - to_large * *b), shrink * (*b + to_small * *a));
        }
    };
    mix(&mut large.step, &mut small.step, tangent, tangent);
    mix(&mut large.image, &mut small.image, tangent * ratio, lean);
    let large_bulk = large.bulk;
    large.bulk = shrink * large_bulk.hypot(tangent * small.bulk);
    small.bulk = shrink * small.bulk.hypot(tangent * large_bulk);
    large.normalise();
    small.normalise();
}

impl Direction {
    /// Moves the image's length into the gain.
    fn normalise(&mut self) {
        let length = dot(self.image.as_slice(), self.image.as_slice()).sqrt();
        self.gain *= length;
        let is_open = self.gain <= OPEN * self.bulk;
        let factor = if is_open { 0.0 } else { 1.0 / length };
        self.image.as_mut_slice().iter_mut().for_each(|entry| *entry *= factor);
        if is_open {
            self.gain = 0.0;
        }
    }
}
