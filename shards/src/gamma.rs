//! The gamma function.

use crate::*;
use std::f64::consts::PI;

/// From here on, asymptotic series take over from the fitted polynomials.
pub const STIRLING_FROM: f64 = 8.0;
/// `Γ(23) = 22!` is the last factorial that a double holds exactly.
const LAST_EXACT_GAMMA: i32 = 23;
/// This many steps of 1 take any positive number past [`STIRLING_FROM`].
const RECURRENCE_STEPS: i32 = 8;
/// The first node of Gauss's rule with two points, on the interval from 0 to 1.
const GAUSS_NODE: f64 = 0.2113248654051871;
/// Across a step below this, that rule gives the rise of [`stirlerr`] better than a subtraction.
const QUADRATURE_BELOW: f64 = 0.02;

/// The variable of the tables for 1 <= x <= 8. It sends the pole at 0, and infinity, to ∓1.
#[inline]
pub fn gamma_variable(x: f64) -> f64 {
    (x - 3.0) / (x + 3.0)
}

/// `sin(πx)`, exactly 0 at whole numbers.
pub fn sin_pi(x: f64) -> f64 {
    let whole = x.round();
    let sine = (PI * (x - whole)).sin();
    if whole % 2.0 == 0.0 { sine } else { -sine }
}

/// [`stirlerr`] for `x >= 8`.
#[inline]
pub fn stirlerr_far(x: f64) -> f64 {
    let w = 1.0 / x;
    w * polynomial(w * w, &STIRLERR_FAR)
}

/// `ln Γ(x)` for `x >= 0`.
pub fn lgamma_positive(x: f64) -> f64 {
    lgamma_by_log(x, x.ln())
}

/// [`lgamma_positive`], given `ln x` too.
#[cfg_attr(envelope, shard(derivative(x = 0.0, ln_x = lgamma_elasticity(x, ln_x))))]
pub fn lgamma_by_log(x: f64, ln_x: f64) -> f64 {
    // The zeros at 1 and 2 are exact factors, so the error stays relative beside them.
    let (shifted, zeros, recurrence) =
        if x < 1.0 { (x + 1.0, x * (x - 1.0), ln_x) } else { (x, (x - 1.0) * (x - 2.0), 0.0) };
    let near = zeros * polynomial(gamma_variable(shifted), &LGAMMA_MIDDLE) - recurrence;
    let far = mad(x - 0.5, ln_x - 1.0, M_LN_SQRT_2PI - 0.5 + stirlerr_far(x));
    if x < STIRLING_FROM { near } else { far }
}

/// `ln Γ(1 + x)` for `x >= 0`, without the rounding of `1 + x`.
pub fn lgamma1p(x: f64) -> f64 {
    if x < 1.0 {
        x * (x - 1.0) * polynomial(gamma_variable(x + 1.0), &LGAMMA_MIDDLE)
    } else {
        lgamma_positive(x + 1.0)
    }
}

/// `ln Γ(x + step) - ln Γ(x)` for `x > 0` and `step < 1`, with an error in proportion to `step`.
pub fn lgamma_rise(x: f64, step: f64) -> f64 {
    let mut far = x;
    let mut recurrence = 0.0;
    for _ in 0..RECURRENCE_STEPS {
        if far < STIRLING_FROM {
            recurrence += log1p(step / far);
            far += 1.0;
        }
    }
    let (left, right) = (far + GAUSS_NODE * step, far + (1.0 - GAUSS_NODE) * step);
    let corrections = if step < QUADRATURE_BELOW {
        0.5 * step * (stirlerr_elasticity_far(left) / left + stirlerr_elasticity_far(right) / right)
    } else {
        stirlerr_far(far + step) - stirlerr_far(far)
    };
    (far - 0.5) * log1p(step / far) + step * ((far + step).ln() - 1.0) + corrections - recurrence
}

/// `ln |Γ(x)|` for `x < 0`.
#[cfg_attr(envelope, shard(derivative = digamma(x)))]
pub fn lgamma_negative(x: f64) -> f64 {
    if x == x.floor() { f64::INFINITY } else { M_LN_PI - sin_pi(x).abs().ln() - lgamma1p(-x) }
}

/// `ln |Γ(x)|`.
///
/// A fitted polynomial times `(x - 1)(x - 2)` below 8, Stirling's series above, and the reflection
/// formula below 0.
pub fn lgammafn(x: f64) -> f64 {
    if x < 0.0 { lgamma_negative(x) } else { lgamma_positive(x) }
}

/// `Γ(x)` for `x <= 0`.
#[cfg_attr(envelope, shard(derivative = gamma_negative(x) * digamma(x)))]
pub fn gamma_negative(x: f64) -> f64 {
    if x == x.floor() { f64::NAN } else { scaled_exp(PI / sin_pi(x), -lgamma1p(-x)) }
}

/// The gamma function.
///
/// The exponential of [`lgammafn`], with the pole at 0 divided out; exact factorials up to 22!.
#[cfg_attr(envelope, shard(
    formula = if x >= 0.0 { lgamma_positive(x).exp() } else { gamma_negative(x) }
))]
pub fn gammafn(x: f64) -> f64 {
    if x <= 0.0 {
        return gamma_negative(x);
    }
    if x < 1.0 {
        return lgamma1p(x).exp() / x;
    }
    if x > LAST_EXACT_GAMMA as f64 || x != x.floor() {
        return lgamma_positive(x).exp();
    }
    let mut factorial = 1.0;
    for k in 2..LAST_EXACT_GAMMA {
        if (k as f64) < x {
            factorial *= k as f64;
        }
    }
    factorial
}

/// The error of Stirling's formula, `ln Γ(x + 1) - ln(√(2πx) (x/e)^x)`, and 0 at 0.
///
/// Fitted polynomials from 1 on, and the definition below 1, where little cancels.
#[cfg_attr(envelope, shard(derivative = stirlerr_elasticity(x) / x))]
pub fn stirlerr(x: f64) -> f64 {
    if x >= STIRLING_FROM {
        stirlerr_far(x)
    } else if x >= 1.0 {
        polynomial(gamma_variable(x), &STIRLERR_MIDDLE) / x
    } else if x == 0.0 {
        0.0
    } else {
        lgamma1p(x) - (x + 0.5) * x.ln() + x - M_LN_SQRT_2PI
    }
}
