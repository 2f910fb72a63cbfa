//! Sums and differences of numbers held as logarithms.

use crate::*;
use std::f64::consts::LN_2;

/// Below this, exp is 0.
const EXP_UNDERFLOW: f64 = -746.0;
/// Below this, `ln(1 + e^x)` rounds to `e^x`.
pub const SOFTPLUS_IS_EXP_BELOW: f64 = -37.0;

/// `e^x` for `x <= 0`.
pub fn exp_of_negative(x: f64) -> f64 {
    let (k, m) = reduce_exponential(if x < EXP_UNDERFLOW { EXP_UNDERFLOW } else { x });
    scale_binary(1.0 + m, k)
}

/// `(1/(1 + e), e/(2 + e))` from one division, the slowest step of the logistic functions.
pub fn logistic_ratios(e: f64) -> (f64, f64) {
    let reciprocal = 1.0 / ((1.0 + e) * (2.0 + e));
    ((2.0 + e) * reciprocal, (1.0 + e) * reciprocal * e)
}

/// `ln(1 + e)` for `e` in [0, 1], given `s = e/(2 + e)`.
pub fn log1p_of_fraction(e: f64, s: f64) -> f64 {
    let z = s * s;
    mad(s, mad(z, polynomial(z, &WIDE_LN_SERIES), -e), e)
}

/// `ln(1 + e^x)`, the softplus.
///
/// Computed as `max(x, 0) + ln(1 + e^-|x|)`, so that nothing overflows.
#[cfg_attr(envelope, shard(
    monotone,
    derivative = logistic(x),
    ln = if x < SOFTPLUS_IS_EXP_BELOW { x } else { ln_as_written(log1pexp(x)) },
    pooled = softplus_by_odds(x),
))]
#[inline]
pub fn log1pexp(x: f64) -> f64 {
    let e = exp_of_negative(-x.abs());
    (if x > 0.0 { x } else { 0.0 }) + log1p_of_fraction(e, logistic_ratios(e).1)
}

/// `1/(1 + e^-x)`.
#[cfg_attr(envelope, shard(
    monotone,
    derivative = logistic(x) * logistic(-x),
    ln = -log1pexp(-x),
    complement = logistic(-x),
    negligible = x < NEGLIGIBLE_EXPONENT,
))]
#[inline]
pub fn logistic(x: f64) -> f64 {
    let e = exp_of_negative(-x.abs());
    let larger = logistic_ratios(e).0;
    if x > 0.0 { larger } else { e * larger }
}

/// `ln(1 - e^-x)` for `x > 0`.
///
/// Goes through `expm1` up to ln 2 and through `log1p` beyond it.
#[cfg_attr(envelope, shard(monotone, derivative = (-x).exp() / one_minus_exp(-x)))]
pub fn log1mexp(x: f64) -> f64 {
    if x <= LN_2 { (-expm1(-x)).ln() } else { log1p(-(-x).exp()) }
}

/// `ln(e^lx + e^ly)`.
///
/// Adds to the larger argument the softplus of minus their distance.
#[cfg_attr(envelope, shard(derivative(lx = logistic(lx - ly), ly = logistic(ly - lx))))]
#[inline]
pub fn logspace_add(lx: f64, ly: f64) -> f64 {
    (if lx > ly { lx } else { ly }) + log1pexp(-(lx - ly).abs())
}

/// `ln(e^lx - e^ly)`.
///
/// Adds [`log1mexp`] of their distance to the first argument.
pub fn logspace_sub(lx: f64, ly: f64) -> f64 {
    lx + log1mexp(lx - ly)
}

/// `lx - ly`, and 0 between the logarithms of two zeros.
#[inline]
pub fn log_odds(lx: f64, ly: f64) -> f64 {
    if lx == f64::NEG_INFINITY && ly == f64::NEG_INFINITY { 0.0 } else { lx - ly }
}

/// [`logspace_add`] without R's NaN for a sum of two zeros. The compiler writes sums with this.
#[cfg_attr(envelope, shard(derivative(
    lx = logistic(log_odds(lx, ly)),
    ly = logistic(-log_odds(lx, ly)),
)))]
#[inline]
pub fn log_sum(lx: f64, ly: f64) -> f64 {
    (if lx > ly { lx } else { ly }) + log1pexp(-log_odds(lx, ly).abs())
}

/// `ln(1 + x) - x`, without cancellation near 0.
///
/// From -1/2 to 1 it sums the series of atanh with the linear term removed by algebra.
#[cfg_attr(envelope, shard(derivative = -x / (1.0 + x)))]
pub fn log1pmx(x: f64) -> f64 {
    if (-0.5..=1.0).contains(&x) {
        let s = x / (2.0 + x);
        let z = s * s;
        s * mad(z, polynomial(z, &WIDE_LN_SERIES), -x)
    } else {
        log1p(x) - x
    }
}

/// `factor * x`, and 0 whenever `factor` is 0, even if `x` is infinite.
#[inline]
pub fn times_unless_zero(factor: f64, x: f64) -> f64 {
    if factor == 0.0 { 0.0 } else { factor * x }
}

/// `|x|`, or 1 if that is 0 or not finite. The compiler divides by it and multiplies by it again, so
/// it counts as a constant.
#[cfg_attr(envelope, shard(derivative = 0.0))]
pub fn size_or_one(x: f64) -> f64 {
    if x != 0.0 && x.is_finite() { x.abs() } else { 1.0 }
}

/// In a `formula`, whether `x` depends on eta. The compiler answers this itself.
pub fn depends_on_eta(_x: f64) -> bool {
    false
}

/// A value given by its logarithm, on the scale that `log` asks for.
#[inline]
pub fn from_log(ln_value: f64, log: bool) -> f64 {
    if log { ln_value } else { ln_value.exp() }
}

/// `e^ln_part / divisor` on the scale that `log` asks for. Keeping a huge or tiny divisor out of
/// the exponent keeps its digits.
pub fn from_log_over(ln_part: f64, divisor: f64, log: bool) -> f64 {
    if log {
        ln_part - divisor.ln()
    } else if divisor < NEAR_UNDERFLOW {
        (ln_part - divisor.ln()).exp()
    } else {
        scaled_exp(1.0 / divisor, ln_part)
    }
}
