//! What the quick form of a likelihood is made of. These leave out the care that extreme arguments
//! need: there they give an infinity or NaN, and the runtime turns to the careful form.
//!
//! A function `*_by_odds` gives `(sign, odds, slope)` for a primitive that is `sign * ln(1 + odds)`.

use crate::*;
use std::f64::consts::{FRAC_1_PI, LOG2_E};

/// [`ROUNDING_SHIFT`], plus the bias of an exponent.
const BIASED_ROUNDING_SHIFT: f64 = 6755399441056767.0;
/// Here the nearest power of two is 2^-1023, which [`power_of_two`] makes 0.
const FLUSHED_EXPONENT: f64 = -709.0;
/// Not far above this, [`quick_quotient`] may flush the reciprocal to 0.
const LARGEST_ODDS: f64 = 1e300;

/// `e^x` for `|x| <= 708`, tested to 2 ulp.
pub fn bounded_exp(x: f64) -> f64 {
    let rounded = mad(x, LOG2_E, BIASED_ROUNDING_SHIFT);
    let k = rounded - BIASED_ROUNDING_SHIFT;
    let r = mad(k, -LN_2_TAIL, mad(k, -LN_2_HEAD, x));
    polynomial(r, &EXP_WHOLE) * power_of_two(rounded)
}

/// `ln(1 + odds)`, for the odds of several rows.
pub fn log_of_pooled(odds: f64) -> f64 {
    if odds < LARGEST_ODDS { log1p_of_finite(odds) } else { f64::NAN }
}

/// [`log1pexp`] through its odds.
pub fn softplus_by_odds(x: f64) -> (f64, f64, f64) {
    let odds = x.exp();
    (1.0, odds, quick_quotient(odds, 1.0 + odds))
}

/// [`log1p`] through its odds, where `x >= 0`.
pub fn log1p_by_odds(x: f64) -> (f64, f64, f64) {
    (1.0, x, 1.0 / (1.0 + x))
}

/// [`log_normal_cdf`] through its odds. Both tails are scaled by the denominator of Mills' ratio, which
/// saves a division.
pub fn normal_by_odds(z: f64) -> (f64, f64, f64) {
    let exponent = -0.5 * z * z;
    let bell = bounded_exp(if exponent < FLUSHED_EXPONENT { FLUSHED_EXPONENT } else { exponent });
    let whole = polynomial(z.abs(), &NORMAL_TAIL_DENOMINATOR);
    let tail = bell * polynomial(z.abs(), &NORMAL_TAIL_NUMERATOR);
    let (lower, upper) = if z < 0.0 { (tail, whole - tail) } else { (whole - tail, tail) };
    let reciprocal = quick_quotient(1.0, lower);
    (-1.0, upper * reciprocal, M_1_SQRT_2PI * (bell * whole * reciprocal))
}

/// [`log_cloglog`] through its odds.
pub fn cloglog_by_odds(x: f64) -> (f64, f64, f64) {
    let t = x.exp();
    let (k, m) = reduce_exponential(if -t < FLUSHED_EXPONENT { FLUSHED_EXPONENT } else { -t });
    let power = power_of_two(k + BIASED_ROUNDING_SHIFT);
    let odds = quick_quotient(mad(m, power, power), mad(-m, power, 1.0 - power));
    (-1.0, odds, t * odds)
}

/// [`log_cauchy_cdf`] through its odds.
pub fn cauchy_by_odds(x: f64) -> (f64, f64, f64) {
    let tail = cauchy_tail(x);
    let (lower, upper) = if x < 0.0 { (tail, 1.0 - tail) } else { (1.0 - tail, tail) };
    let spread = mad(x, x, 1.0);
    let reciprocal = quick_quotient(1.0, lower * spread);
    (-1.0, upper * (spread * reciprocal), FRAC_1_PI * reciprocal)
}
