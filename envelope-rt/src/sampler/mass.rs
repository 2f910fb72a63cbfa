//! Estimates the posterior's mass in standard coordinates from a small sample, to predict a cost.

use crate::Error;
use crate::backend::Pace;
use crate::backend::random::{PILOT_PASS, Purpose, Stream};
use crate::mode::Rows;
use envelope_shards::M_LN_SQRT_2PI;
use nalgebra::DMatrix;

/// An estimate of the mass with this relative error is good enough.
pub const GOOD_ERROR: f64 = 0.12;
/// An estimate with a larger relative error than this rests on a handful of points.
pub const USELESS_ERROR: f64 = 0.6;

#[derive(Clone, Copy)]
pub struct Estimate {
    pub log: f64,
    /// The standard error, as a share of the estimate.
    pub error: f64,
}

impl Estimate {
    /// The mean of numbers that are given by their logarithms.
    pub fn mean(logs: &[f64]) -> Estimate {
        let top = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        if !top.is_finite() {
            return Estimate { log: top, error: 1.0 };
        }
        let sum = |power: f64| logs.iter().map(|log| (power * (log - top)).exp()).sum::<f64>();
        let count = logs.len() as f64;
        let variance = sum(2.0) / (sum(1.0) * sum(1.0)) - 1.0 / count;
        Estimate { log: top + (sum(1.0) / count).ln(), error: variance.max(0.0).sqrt() }
    }

    pub fn is_good(self) -> bool {
        self.error <= GOOD_ERROR
    }

    pub fn is_useless(self) -> bool {
        self.error > USELESS_ERROR
    }
}

/// Samples from a normal a little wider than the fit. `rises` gives `f` at each row of a matrix, less its value
/// at the centre.
pub fn rough_mass(
    rows: &Rows,
    seed: u64,
    points: usize,
    rises: impl Fn(&DMatrix<f64>) -> Vec<f64>,
) -> Result<Estimate, Error> {
    let coefficients = rows.model.coefficients;
    let variance = 1.0 + 0.5 / (coefficients as f64).sqrt();
    let mut stream = Stream::new(seed, PILOT_PASS, 0, Purpose::PilotPoints);
    let z = DMatrix::from_fn(points, coefficients, |_, _| variance.sqrt() * stream.normal());
    let mut values = Vec::new();
    Pace::on_threads(&rows.model).each(points, &rows.monitor, |slice| {
        values.extend(rises(&z.rows_range(slice).into_owned()));
        Ok(())
    })?;
    let log_volume = coefficients as f64 * (M_LN_SQRT_2PI + 0.5 * variance.ln());
    let log_weight = |(point, value): (usize, &f64)| match value.is_finite() {
        true => log_volume - value + 0.5 * z.row(point).norm_squared() / variance,
        false => f64::NEG_INFINITY,
    };
    Ok(Estimate::mean(&values.iter().enumerate().map(log_weight).collect::<Vec<_>>()))
}
