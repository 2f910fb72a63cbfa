//! Logarithms of differences of probabilities, which the compiler writes in place of a subtraction.
//!
//! A function `NAME_between` gives `ln(NAME(high) - NAME(low))` in both tails, and NaN if that
//! difference is negative. The compiler finds it by its name, and passes `gap = high - low` with the
//! parts that the two have in common already cancelled.

use crate::*;
use std::f64::consts::FRAC_PI_2;

/// A sum within this many roundings of 0 has no digit left.
const SUM_ROUNDING: f64 = 2.0 * f64::EPSILON;
/// Across a gap below this, the slope in the middle gives the rise of `ln Φ` to 1e-11. A subtraction
/// does as well across any wider one.
const NARROW_GAP: f64 = 2e-5;

/// `ln(e^larger - e^smaller)`.
pub fn log_difference(larger: f64, smaller: f64) -> f64 {
    larger + log1mexp(log_odds(larger, smaller))
}

/// `ln(e^high - e^low)`.
pub fn exp_between(high: f64, _low: f64, gap: f64) -> f64 {
    high + log1mexp(gap)
}

/// The logarithm of a difference of [`logistic`], which is `logistic(high) logistic(-low) (1 - e^-gap)`.
pub fn logistic_between(high: f64, low: f64, gap: f64) -> f64 {
    log1mexp(gap) - log1pexp(-high) - log1pexp(low)
}

/// `ln(Φ(high) - Φ(low))`. By symmetry it works in the lower tail, where `ln Φ` becomes ever straighter.
pub fn normal_cdf_between(high: f64, low: f64, gap: f64) -> f64 {
    let (near, far) = if high + low > 0.0 { (-low, -high) } else { (high, low) };
    let middle = 0.5 * (near + far);
    let ln_near = log_normal_cdf(near);
    let rise = if gap < NARROW_GAP * (1.0 + middle * middle) {
        gap * inverse_mills(middle)
    } else {
        log_odds(ln_near, log_normal_cdf(far))
    };
    ln_near + log1mexp(rise)
}

/// The logarithm of a difference of [`cauchy_cdf`]. The difference of two arc tangents has the tangent
/// `gap / (1 + high low)`.
pub fn cauchy_cdf_between(high: f64, low: f64, gap: f64) -> f64 {
    if gap < 0.0 {
        return f64::NAN;
    }
    if low == f64::NEG_INFINITY || high == f64::INFINITY {
        return log_cauchy_cdf(if high == f64::INFINITY { -low } else { high });
    }
    let base = 1.0 + high * low;
    let angle = if gap < base { atan(gap / base) } else { FRAC_PI_2 - atan(base / gap) };
    ln_as_written(angle) - M_LN_PI
}

/// `sum`, or 0 if it is only the rounding of terms whose sizes add up to `size`. With this, weights
/// such as `1/m` and `(m - 1)/m` come to exactly 1, as their author means.
#[cfg_attr(envelope, shard(derivative(sum = 1.0, size = 0.0)))]
pub fn unless_rounding(sum: f64, size: f64) -> f64 {
    if sum.abs() < SUM_ROUNDING * size { 0.0 } else { sum }
}
