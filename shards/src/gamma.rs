//! The gamma and beta functions.

use crate::*;
use std::f64::consts::PI;

/// From here on, asymptotic series take over from the fitted polynomials.
pub const STIRLING_FROM: f64 = 8.0;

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
#[cfg_attr(envelope, shard(derivative = digamma_positive(x)))]
pub fn lgamma_positive(x: f64) -> f64 {
    let ln = x.ln();
    // The zeros at 1 and 2 are exact factors, so the error stays relative beside them.
    let (shifted, zeros, recurrence) =
        if x < 1.0 { (x + 1.0, x * (x - 1.0), ln) } else { (x, (x - 1.0) * (x - 2.0), 0.0) };
    let near = zeros * polynomial(gamma_variable(shifted), &LGAMMA_MIDDLE) - recurrence;
    let far = mad(x - 0.5, ln - 1.0, M_LN_SQRT_2PI - 0.5 + stirlerr_far(x));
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
    if x > 23.0 || x != x.floor() {
        return lgamma_positive(x).exp();
    }
    let mut factorial = 1.0;
    for k in 2..23 {
        if (k as f64) < x {
            factorial *= k as f64;
        }
    }
    factorial
}

/// The error of Stirling's formula, `ln Γ(x + 1) - ln(√(2πx) (x/e)^x)`, and 0 at 0.
///
/// Fitted polynomials from 1 on, and the definition below 1, where little cancels.
#[cfg_attr(envelope, shard(derivative = stirlerr_slope(x)))]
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

/// `ln B(a, b)`.
///
/// The log-gammas of large arguments are cancelled by algebra, which leaves their [`stirlerr`]s.
#[cfg_attr(envelope, shard(derivative(a = -digamma_rise(a, b), b = -digamma_rise(b, a))))]
pub fn lbeta(a: f64, b: f64) -> f64 {
    let (small, large) = if a < b { (a, b) } else { (b, a) };
    let sum = a + b;
    if sum.is_nan() || small < 0.0 {
        return f64::NAN;
    }
    if small == 0.0 {
        return f64::INFINITY;
    }
    if large == f64::INFINITY {
        return f64::NEG_INFINITY;
    }
    if large < STIRLING_FROM {
        return lgamma_positive(small) + (lgamma_positive(large) - lgamma_positive(sum));
    }
    let ratio = small / large;
    let shared = stirlerr_far(large) - stirlerr_far(sum) - (large - 0.5) * log1p(ratio);
    if small < STIRLING_FROM {
        lgamma_positive(small) + (shared + small) - small * sum.ln()
    } else {
        let ln_share = ratio.ln() - log1p(ratio);
        M_LN_SQRT_2PI + stirlerr_far(small) + shared + small * ln_share - 0.5 * small.ln()
    }
}

/// `ln(Γ(n + 1) / (Γ(x + 1) Γ(n - x + 1)))` for real `0 <= x <= n`.
pub fn log_binomial(n: f64, x: f64) -> f64 {
    if x == 0.0 || x == n { 0.0 } else { -log1p(n) - lbeta(x + 1.0, n - x + 1.0) }
}

/// The derivative of [`lchoose`] in `n`. The sum runs over the factors `n, n - 1, .., n - k + 1`.
pub fn lchoose_slope(n: f64, k: f64) -> f64 {
    if n < 0.0 {
        -digamma_rise(-n, k) } else if n > k - 1.0 { digamma_rise(n - k + 1.0, k) } else {
        digamma_positive(n + 1.0) - digamma(n - k + 1.0)
    }
}

/// `ln |choose(n, k)|` for any real `n`; `k` is rounded to a whole number and has no derivative.
///
/// Goes through [`lbeta`], after reflecting a negative `n`.
#[cfg_attr(envelope, shard(derivative(n = lchoose_slope(n, k.round()))))]
pub fn lchoose(n: f64, k: f64) -> f64 {
    let k = k.round();
    if n.is_nan() || k.is_nan() {
        f64::NAN
    } else if k < 0.0 {
        f64::NEG_INFINITY
    } else if k == 0.0 {
        0.0
    } else if k == 1.0 || n.is_infinite() {
        n.abs().ln()
    } else if n < 0.0 {
        -k.ln() - lbeta(k, -n)
    } else if n > k - 1.0 {
        log_binomial(n, k)
    } else {
        sin_pi(n).abs().ln() - M_LN_PI + lbeta(n + 1.0, k - n)
    }
}
