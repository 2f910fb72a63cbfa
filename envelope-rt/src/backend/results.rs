//! The layout of a back end's results, and the one place that decides what a NaN among them means.
//!
//! The results for some points are columns of one length: one for each entry of the gradient, then one
//! for `f`, and then, at second order, one for each entry of the Hessian's lower triangle, row by row.

use crate::error::are_finite;
use crate::{Error, ErrorKind};
use rayon::prelude::*;

/// Fewer numbers than this are searched faster on one thread.
const FEW_NUMBERS: usize = 1 << 17;

/// The entries in a triangle of this width.
pub fn triangle(width: usize) -> usize {
    width * (width + 1) / 2
}

/// The highest derivative that a job computes.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    First,
    Second,
}

impl Order {
    /// The numbers for each point: a gradient, a value, and perhaps a Hessian's lower triangle.
    pub fn width(self, coefficients: usize) -> usize {
        match self {
            Order::First => coefficients + 1,
            Order::Second => coefficients + 1 + triangle(coefficients),
        }
    }
}

fn all_finite(columns: &[&mut [f64]]) -> bool {
    let is_finite = |column: &&mut [f64]| are_finite(column);
    if columns.len() * columns[0].len() < FEW_NUMBERS {
        columns.iter().all(is_finite)
    } else {
        columns.par_iter().all(is_finite)
    }
}

const POLE: &str =
    ": the likelihood has a pole there, or divides by a probability that has rounded to 0";
pub const KINK: &str = " is undefined, though f is finite there: the likelihood is not differentiable, or its \
                    derivative is 0 times an overflow";

/// Applies the rules of [`settle`] to one point, and returns its value.
pub fn settle_one(value: f64, gradient: &mut [f64]) -> Result<f64, Error> {
    let undefined = |what: &str, cause: &str| {
        Err(Error::new(ErrorKind::Undefined, format!("{what} at `point`{cause}"))
            .about("point", None))
    };
    if value == f64::NEG_INFINITY {
        undefined("f is -inf", POLE)
    } else if !value.is_finite() {
        gradient.fill(0.0);
        Ok(f64::INFINITY)
    } else if gradient.iter().any(|slope| slope.is_nan()) {
        undefined("the gradient", KINK)
    } else {
        Ok(value)
    }
}

/// Turns a NaN value into `+inf`, clears the derivatives there, and counts such points. A NaN
/// derivative elsewhere is an error. The columns hold the points from `first` on.
pub fn settle(coefficients: usize, first: u64, columns: &mut [&mut [f64]]) -> Result<usize, Error> {
    if all_finite(columns) {
        return Ok(0);
    }
    let undefined = |point: usize, what: &str, cause: &str| {
        let row = first + point as u64;
        let message = format!("{what} at row {row} of `points`{cause}");
        Err(Error::new(ErrorKind::Undefined, message).about("points", usize::try_from(row).ok()))
    };
    let values = &mut *columns[coefficients];
    values.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = f64::INFINITY);
    if let Some(point) = values.iter().position(|&value| value == f64::NEG_INFINITY) {
        return undefined(point, "f is -inf", POLE);
    }
    let infinite: Vec<usize> =
        (0..values.len()).filter(|&point| values[point].is_infinite()).collect();
    for (k, column) in columns.iter_mut().enumerate().filter(|(k, _)| *k != coefficients) {
        infinite.iter().for_each(|&point| column[point] = 0.0);
        if let Some(point) = column.iter().position(|entry| entry.is_nan()) {
            return undefined(
                point,
                if k < coefficients { "the gradient" } else { "the Hessian" },
                KINK,
            );
        }
    }
    Ok(infinite.len())
}
