//! Derivatives of the log-gamma function.

use crate::*;
use std::f64::consts::PI;

/// The positive root of ψ, as the nearest double.
const DIGAMMA_ROOT_HEAD: f64 = 1.4616321449683622;
/// The rest of that root, which keeps the error relative beside it.
const DIGAMMA_ROOT_TAIL: f64 = 9.549995429965697e-17;
/// The zeta function sums this many terms directly.
const DIRECT_TERMS: i32 = 16;
/// B(2k)/(2k)! for k = 1 to 8.
const EULER_MACLAURIN: [f64; 8] = [
    1.0 / 12.0,
    -1.0 / 720.0,
    1.0 / 30240.0,
    -1.0 / 1209600.0,
    1.0 / 47900160.0,
    -691.0 / 1307674368000.0,
    1.0 / 74724249600.0,
    -3617.0 / 10670622842880000.0,
];

/// `π cot(πx)`.
pub fn pi_cot_pi(x: f64) -> f64 {
    PI / (PI * (x - x.round())).tan()
}

/// `ψ(x)` for `x >= 1`, and `ψ(x) + 1/x` below 1.
#[inline]
pub fn digamma_without_pole(x: f64, ln_x: f64) -> f64 {
    let w = 1.0 / x;
    let shifted = if x < 1.0 { x + 1.0 } else { x };
    let from_root = shifted - DIGAMMA_ROOT_HEAD - DIGAMMA_ROOT_TAIL;
    let near = from_root * polynomial(gamma_variable(shifted), &DIGAMMA_MIDDLE);
    let far = mad(w, mad(w, polynomial(w * w, &DIGAMMA_FAR), -0.5), ln_x);
    if x < STIRLING_FROM { near } else { far }
}

/// `ψ(x)` for `x > 0`.
#[cfg_attr(envelope, shard(derivative = trigamma_positive(x)))]
pub fn digamma_positive(x: f64) -> f64 {
    digamma_without_pole(x, x.ln()) - if x < 1.0 { 1.0 / x } else { 0.0 }
}

/// `x ψ(x)` for `x >= 0`.
#[cfg_attr(envelope, shard(derivative(
    x = 0.0,
    ln_x = lgamma_elasticity(x, ln_x) + lgamma_scaled_curvature(x),
)))]
pub fn lgamma_elasticity(x: f64, ln_x: f64) -> f64 {
    mad(x, digamma_without_pole(x, ln_x), if x < 1.0 { -1.0 } else { 0.0 })
}

/// `x^2 ψ'(x)` for `x >= 0`.
#[cfg_attr(envelope, shard(derivative()))]
pub fn lgamma_scaled_curvature(x: f64) -> f64 {
    mad(x, x * trigamma_without_pole(x), if x < 1.0 { 1.0 } else { 0.0 })
}

/// `ψ(x)` for `x <= 0`.
#[cfg_attr(envelope, shard(derivative = trigamma_negative(x)))]
pub fn digamma_negative(x: f64) -> f64 {
    if x == x.floor() { f64::NAN } else { digamma_positive(1.0 - x) - pi_cot_pi(x) }
}

/// The derivative of [`lgammafn`].
///
/// A fitted polynomial times the distance from the root below 8, the asymptotic series above, and
/// the reflection formula below 0.
pub fn digamma(x: f64) -> f64 {
    if x > 0.0 { digamma_positive(x) } else { digamma_negative(x) }
}

/// `ψ'(x)` for `x >= 1`, and `ψ'(x) - 1/x^2` below 1.
#[inline]
pub fn trigamma_without_pole(x: f64) -> f64 {
    let w = 1.0 / x;
    let shifted = if x < 1.0 { x + 1.0 } else { x };
    let leading = (shifted + 1.0) / (shifted * shifted);
    let near = leading * polynomial(gamma_variable(shifted), &TRIGAMMA_MIDDLE);
    let far = mad(w * w, mad(w, polynomial(w * w, &TRIGAMMA_FAR), 0.5), w);
    if x < STIRLING_FROM { near } else { far }
}

/// `ψ'(x)` for `x > 0`.
#[cfg_attr(envelope, shard(derivative = tetragamma(x)))]
pub fn trigamma_positive(x: f64) -> f64 {
    let w = 1.0 / x;
    trigamma_without_pole(x) + if x < 1.0 { w * w } else { 0.0 }
}

/// `ψ'(x)` for `x <= 0`.
#[cfg_attr(envelope, shard(derivative = tetragamma(x)))]
pub fn trigamma_negative(x: f64) -> f64 {
    (PI / sin_pi(x)).powi(2) - trigamma_positive(1.0 - x)
}

/// The second derivative of [`lgammafn`], by the method of [`digamma`].
pub fn trigamma(x: f64) -> f64 {
    if x > 0.0 { trigamma_positive(x) } else { trigamma_negative(x) }
}

/// The sum of `(x + k)^-s` over `k >= 0`, by Euler-Maclaurin summation after 16 terms.
pub fn hurwitz_zeta(s: f64, x: f64) -> f64 {
    let far = x + DIRECT_TERMS as f64;
    let mut sum = far.powf(1.0 - s) * (1.0 / (s - 1.0) + 0.5 / far);
    let mut derivative = s * far.powf(-s - 1.0);
    let mut order = s + 1.0;
    for weight in EULER_MACLAURIN {
        sum += weight * derivative;
        derivative *= order * (order + 1.0) / (far * far);
        order += 2.0;
    }
    for k in (0..DIRECT_TERMS).rev() {
        sum += (x + k as f64).powf(-s);
    }
    sum
}

/// `ψ''(x)`.
#[cfg_attr(envelope, shard(derivative = pentagamma(x)))]
pub fn tetragamma(x: f64) -> f64 {
    if x > 0.0 {
        return -2.0 * hurwitz_zeta(3.0, x);
    }
    let c = pi_cot_pi(x);
    -2.0 * (hurwitz_zeta(3.0, 1.0 - x) + c * (PI * PI + c * c))
}

/// `ψ'''(x)`.
#[cfg_attr(envelope, shard(derivative()))]
pub fn pentagamma(x: f64) -> f64 {
    if x > 0.0 {
        return 6.0 * hurwitz_zeta(4.0, x);
    }
    let c = pi_cot_pi(x);
    2.0 * (PI * PI + c * c) * (PI * PI + 3.0 * c * c) - 6.0 * hurwitz_zeta(4.0, 1.0 - x)
}

/// [`stirlerr_elasticity`] for `x >= 8`.
#[inline]
pub fn stirlerr_elasticity_far(x: f64) -> f64 {
    let w = 1.0 / x;
    w * polynomial(w * w, &DIGAMMA_FAR)
}

/// [`stirlerr_scaled_curvature`] for `x >= 8`.
#[inline]
pub fn stirlerr_scaled_curvature_far(x: f64) -> f64 {
    let w = 1.0 / x;
    w * polynomial(w * w, &TRIGAMMA_FAR)
}

/// `x` times the derivative of [`stirlerr`].
#[cfg_attr(envelope, shard(derivative = (stirlerr_elasticity(x) + stirlerr_scaled_curvature(x)) / x))]
pub fn stirlerr_elasticity(x: f64) -> f64 {
    let ln_x = x.ln();
    let near = lgamma_elasticity(x, ln_x) - x * ln_x + 0.5;
    if x < STIRLING_FROM { near } else { stirlerr_elasticity_far(x) }
}

/// `x^2` times the second derivative of [`stirlerr`].
#[cfg_attr(envelope, shard(derivative()))]
pub fn stirlerr_scaled_curvature(x: f64) -> f64 {
    let near = lgamma_scaled_curvature(x) - x - 0.5;
    if x < STIRLING_FROM { near } else { stirlerr_scaled_curvature_far(x) }
}
