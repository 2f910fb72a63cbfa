//! The gamma distribution function. Each method returns the logarithm of the tail that it computes
//! well, and the size of that logarithm's elasticity: `x` times the density, over the tail.

use crate::*;

/// Below this shape, the series and the fraction converge in under a thousand terms.
const TEMME_FROM: f64 = 1e4;
/// Temme's expansion is used within this share of the shape.
const TEMME_WIDTH: f64 = 0.25;
/// The series and the fraction need only half as many terms as this.
const MOST_TERMS: i32 = 2000;
/// A term below this share of its sum changes nothing.
pub const NEGLIGIBLE_TERM: f64 = 1e-18;
/// For `x < 1`, the terms from this one on are below 1/22!, which is negligible.
const NEAR_ZERO_TERMS: i32 = 22;

/// The lower tail for `x < 1`, in which every term is proportional to `a`: a tiny `a` leaves the
/// upper tail its digits.
pub fn lower_gamma_near_zero(x: f64, ln_x: f64, a: f64) -> (f64, f64) {
    let mut power = 1.0;
    let mut sum = 0.0;
    for n in 1..NEAR_ZERO_TERMS {
        power *= -x / n as f64;
        sum += power / (a + n as f64);
    }
    let ln_tail = a * ln_x - lgamma1p(a) + log1p(a * sum);
    (ln_tail, a * (-x).exp() / (1.0 + a * sum))
}

/// The lower tail for `x < a`, by its series of positive terms.
pub fn lower_gamma_series(x: f64, a: f64) -> (f64, f64) {
    let mut term = 1.0;
    let mut sum = 1.0;
    for n in 1..MOST_TERMS {
        term *= x / (a + n as f64);
        sum += term;
        if term < NEGLIGIBLE_TERM * sum {
            break;
        }
    }
    (log_poisson_term(a, x) + sum.ln(), a / sum)
}

/// The upper tail for `x >= max(a, 1)`, by Legendre's continued fraction. The third result is the
/// second less `x - a`, which a subtraction would lose at a large `x`.
pub fn upper_gamma_fraction(x: f64, a: f64) -> (f64, f64, f64) {
    // Steed's form adds corrections rather than multiplying them, so rounding does not build up.
    let mut denominator = x - a + 3.0;
    let mut ratio = 1.0 / denominator;
    let mut correction = (a - 1.0) * ratio;
    let mut corrections = correction;
    let mut bound = ((a - 1.0).abs() + 1.0) * ratio;
    for k in 2..MOST_TERMS {
        denominator += 2.0;
        let numerator = k as f64 * (a - k as f64) * ratio;
        // At a whole `a` the corrections become 0, but their derivatives in `a` do not.
        bound *= numerator.abs() + k as f64 * ratio;
        ratio = 1.0 / (denominator + numerator);
        correction *= -numerator * ratio;
        corrections += correction;
        bound *= ratio;
        if bound < NEGLIGIBLE_TERM * (x - a + 1.0) {
            break;
        }
    }
    let fraction = x - a + 1.0 + corrections;
    (log_poisson_term(a, x) + ln_ratio(a, fraction), fraction, 1.0 + corrections)
}

/// `-2 log1pmx(z) / z^2` for `z` from -1/2 to 1, which is smooth through 0.
pub fn deviance_per_square(z: f64) -> f64 {
    let w = 1.0 / (2.0 + z);
    let s = z * w;
    2.0 * w * (1.0 - s * w * polynomial(s * s, &WIDE_LN_SERIES))
}

/// The smaller tail for a large `a` and `x` within a quarter of it, by Temme's uniform expansion.
pub fn gamma_tail_temme(x: f64, a: f64) -> (f64, f64) {
    let z = (x - a) / a;
    let half_square = -a * log1pmx(z);
    let t = (a * deviance_per_square(z)).sqrt() * if x < a { -z } else { z };
    let later_terms = (polynomial(z, &TEMME_1) + polynomial(z, &TEMME_2) / a) / a;
    let series = (polynomial(z, &TEMME_0) + later_terms) / a.sqrt();
    let mills = 1.0 / (t + hazard_excess(t)) + if x < a { -series } else { series };
    (mills.ln() - half_square - M_LN_SQRT_2PI, a.sqrt() * (-stirlerr_far(a)).exp() / mills)
}

/// The logarithm of either tail at unit scale, and its first two derivatives in `ln x`.
pub fn gamma_tail_parts(x: f64, ln_x: f64, a: f64, lower: bool) -> (f64, f64, f64) {
    if x.is_nan() || a.is_nan() || a < 0.0 {
        return (f64::NAN, f64::NAN, f64::NAN);
    }
    let is_lower_first = x < 1.0 || x < a;
    let (ln_tail, size) = if is_outside_support(ln_x) || (a == f64::INFINITY && x < a) {
        (f64::NEG_INFINITY, 0.0)
    } else if a == 0.0 && x < 1.0 {
        (0.0, 0.0)
    } else if a == 0.0 || x == f64::INFINITY {
        (f64::NEG_INFINITY, x.min(f64::MAX))
    } else if x < 1.0 {
        lower_gamma_near_zero(x, ln_x, a)
    } else if a >= TEMME_FROM && (x - a).abs() <= TEMME_WIDTH * a {
        gamma_tail_temme(x, a)
    } else if x < a {
        lower_gamma_series(x, a)
    } else {
        let (ln_upper, fraction, excess) = upper_gamma_fraction(x, a);
        if !lower {
            return (ln_upper, -fraction, -fraction * excess);
        }
        (ln_upper, fraction)
    };
    let (ln_tail, size) = if lower == is_lower_first {
        (ln_tail, size)
    } else {
        let ln_other = log1mexp(-ln_tail);
        (ln_other, size * (ln_tail - ln_other).exp())
    };
    let slope = if lower { size } else { -size };
    (ln_tail, slope, times_unless_zero(slope, a - x - slope))
}

/// Whether the number with this logarithm is 0 or negative, rather than too small for a double.
#[inline]
pub fn is_outside_support(ln_x: f64) -> bool {
    ln_x.is_nan() || ln_x == f64::NEG_INFINITY
}

/// The logarithm of either tail at unit scale, given `ln x` too.
#[cfg_attr(envelope, shard(
    derivative(x = 0.0, ln_x = gamma_tail_elasticity(x, ln_x, shape, lower)),
    derives_rest,
))]
pub fn gamma_tail_by_log(x: f64, ln_x: f64, shape: f64, lower: bool) -> f64 {
    gamma_tail_parts(x, ln_x, shape, lower).0
}

/// The derivative of [`gamma_tail_by_log`] in `ln x`.
#[cfg_attr(envelope, shard(
    derivative(x = 0.0, ln_x = gamma_tail_second_elasticity(x, ln_x, shape, lower)),
    derives_rest,
    negligible = is_outside_support(ln_x),
))]
pub fn gamma_tail_elasticity(x: f64, ln_x: f64, shape: f64, lower: bool) -> f64 {
    gamma_tail_parts(x, ln_x, shape, lower).1
}

/// The second derivative of [`gamma_tail_by_log`] in `ln x`.
#[cfg_attr(envelope, shard(derivative()))]
pub fn gamma_tail_second_elasticity(x: f64, ln_x: f64, shape: f64, lower: bool) -> f64 {
    gamma_tail_parts(x, ln_x, shape, lower).2
}

/// The logarithm of [`gamma_tail`].
pub fn log_gamma_tail(x: f64, shape: f64, lower: bool) -> f64 {
    gamma_tail_by_log(x, x.ln(), shape, lower)
}

/// Either tail at unit scale.
#[cfg_attr(envelope, shard(
    ln = log_gamma_tail(x, shape, lower),
    complement = gamma_tail(x, shape, !lower),
))]
pub fn gamma_tail(x: f64, shape: f64, lower: bool) -> f64 {
    log_gamma_tail(x, shape, lower).exp()
}

/// The gamma distribution function.
///
/// A power series below the mean, Legendre's continued fraction above it, and Temme's uniform
/// expansion near the mean when `shape` is 10,000 or more. All work on the log scale.
pub fn pgamma(x: f64, shape: f64, scale: f64, lower: bool, log: bool) -> f64 {
    if scale <= 0.0 {
        return f64::NAN;
    }
    if log { log_gamma_tail(x / scale, shape, lower) } else { gamma_tail(x / scale, shape, lower) }
}
