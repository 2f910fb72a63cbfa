//! Branch-free exp, ln and atan: each reduces its argument and evaluates one polynomial.

use crate::*;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LOG2_E};

/// The first 32 bits of ln 2, so that its product with an exponent is exact.
pub const LN_2_HEAD: f64 = 0.6931471803691238;
/// The rest of ln 2.
pub const LN_2_TAIL: f64 = 1.9082149292705877e-10;
/// Adding and then subtracting 1.5 * 2^52 rounds to a whole number.
pub const ROUNDING_SHIFT: f64 = 6755399441055744.0;
/// The widest argument whose binary exponent `scale_binary` accepts.
const EXP_REACH: f64 = 1416.0;
/// The exponential of this stays 0 even when it is multiplied by several of the largest doubles.
pub const NEGLIGIBLE_EXPONENT: f64 = -1e4;
/// Multiplying by 2^54 makes any subnormal number normal.
const TWO_TO_54: f64 = 18014398509481984.0;
/// Below this, `e^x - 1` rounds to -1.
const EXPM1_FLAT_BELOW: f64 = -40.0;
/// At this, `e^x` has overflowed.
const EXP_OVERFLOW: f64 = 710.0;

/// The polynomial with these coefficients, highest power first, by Horner's rule.
pub fn polynomial(x: f64, coefficients: &[f64]) -> f64 {
    let mut sum = coefficients[0];
    for coefficient in coefficients.iter().skip(1) {
        sum = mad(sum, x, *coefficient);
    }
    sum
}

/// The Chebyshev series `a[0]/2 + a[1] T1(x) + a[2] T2(x) + ..` for `x` in [-1, 1].
///
/// Clenshaw's recurrence. Its rounding error is a small multiple of 2^-53 times the sum of the
/// `|a[k]|`, growing with the square of the degree at the ends of the interval.
pub fn chebyshev_eval(x: f64, a: &[f64]) -> f64 {
    let mut current = 0.0;
    let mut previous = 0.0;
    let mut oldest = 0.0;
    for coefficient in a.iter().rev() {
        oldest = previous;
        previous = current;
        current = 2.0 * x * previous - oldest + coefficient;
    }
    0.5 * (current - oldest)
}

/// `(k, m)` such that `exp(x) = 2^k (1 + m)`.
pub fn reduce_exponential(x: f64) -> (f64, f64) {
    let k = mad(x, LOG2_E, ROUNDING_SHIFT) - ROUNDING_SHIFT;
    let r = mad(k, -LN_2_TAIL, mad(k, -LN_2_HEAD, x));
    (k, mad(r * r, polynomial(r, &EXP_SERIES), r))
}

/// `e^x`.
#[cfg_attr(envelope, shard(
    monotone,
    derivative = exp(x),
    ln = x,
    complement = one_minus_exp(x),
    negligible = x < NEGLIGIBLE_EXPONENT,
))]
pub fn exp(x: f64) -> f64 {
    let (k, m) = reduce_exponential(x.clamp(-EXP_REACH, EXP_REACH));
    scale_binary(1.0 + m, k)
}

/// `factor * e^x`, which is finite whenever the product is, even if `e^x` is not.
pub fn scaled_exp(factor: f64, x: f64) -> f64 {
    let (k, m) = reduce_exponential(x.clamp(-EXP_REACH, EXP_REACH));
    scale_binary(factor * (1.0 + m), k)
}

/// `e^x - 1`, without cancellation near 0.
///
/// Subtracts 1 from the power of two rather than from the sum, after the reduction that `exp` uses.
#[cfg_attr(envelope, shard(formula = -one_minus_exp(x)))]
pub fn expm1(x: f64) -> f64 {
    let (k, m) = reduce_exponential(x.clamp(EXPM1_FLAT_BELOW, EXP_OVERFLOW));
    scale_binary(m + (1.0 - scale_binary(1.0, -k)), k)
}

/// `1 - e^x`.
#[cfg_attr(
    envelope,
    shard(monotone, derivative = -exp(x), ln = log1mexp(-x), complement = exp(x))
)]
#[inline]
pub fn one_minus_exp(x: f64) -> f64 {
    -expm1(x)
}

/// `ln(2^k (1 + f))` for `1 + f` within a factor √2 of 1, as `2 atanh(f/(2 + f))`.
pub fn ln_reduced(k: f64, f: f64) -> f64 {
    let s = f / (2.0 + f);
    let z = s * s;
    // 2s = f - sf leaves the leading term exact.
    let correction = mad(s, mad(z, polynomial(z, &LN_SERIES), -f), k * LN_2_TAIL);
    mad(k, LN_2_HEAD, f + correction)
}

/// `result` if `x` is positive and finite, and otherwise the logarithm of `x`.
#[inline]
pub fn with_ln_edges(x: f64, result: f64) -> f64 {
    let edge = if x == 0.0 { f64::NEG_INFINITY } else { f64::NAN };
    let finite = if x < f64::INFINITY { result } else { x };
    if x > 0.0 { finite } else { edge }
}

/// The natural logarithm.
#[cfg_attr(envelope, shard(monotone, derivative = 1.0 / x))]
pub fn ln(x: f64) -> f64 {
    let (normal, shift) = if x < NEAR_UNDERFLOW { (x * TWO_TO_54, 54.0) } else { (x, 0.0) };
    let k = binary_exponent(normal * FRAC_1_SQRT_2) + 1.0;
    with_ln_edges(x, ln_reduced(k - shift, scale_binary(normal, -k) - 1.0))
}

/// A logarithm that the compiler does not rewrite, for use in a stated `ln`.
#[cfg_attr(envelope, shard(monotone, derivative = 1.0 / x))]
#[inline]
pub fn ln_as_written(x: f64) -> f64 {
    x.ln()
}

/// `ln(1 + x)`, without the rounding of `1 + x`.
///
/// Scales `x` and 1 by a power of two apart from each other, then sums the series of atanh.
#[cfg_attr(envelope, shard(monotone, derivative = 1.0 / (1.0 + x), pooled = log1p_by_odds(x)))]
pub fn log1p(x: f64) -> f64 {
    with_ln_edges(1.0 + x, log1p_of_finite(x))
}

/// [`log1p`] for a finite `x > -1`.
#[inline]
pub fn log1p_of_finite(x: f64) -> f64 {
    let k = binary_exponent((1.0 + x) * FRAC_1_SQRT_2) + 1.0;
    let scale = scale_binary(1.0, -k);
    ln_reduced(k, mad(x, scale, scale - 1.0))
}

/// The arc tangent. Arguments above 1 are inverted.
#[cfg_attr(envelope, shard(monotone, derivative = 1.0 / (1.0 + x * x)))]
pub fn atan(x: f64) -> f64 {
    let size = x.abs();
    let s = if size > 1.0 { 1.0 / size } else { size };
    let z = s * s;
    let small = mad(s * z, polynomial(z, &ATAN_SERIES), s);
    let angle = if size > 1.0 { FRAC_PI_2 - small } else { small };
    if x < 0.0 { -angle } else { angle }
}
