//! The normal distribution, built on its hazard `φ(t)/Φ(-t)`, which never underflows.

use crate::*;
use std::f64::consts::{LN_2, SQRT_2};

/// Beyond this many standard deviations, the quantile's asymptotic form is exact in a double.
const ASYMPTOTE_FROM: f64 = 1e10;
/// Newton's method needs no more steps than this from the asymptotic form.
const QUANTILE_STEPS: i32 = 6;

/// The hazard at `t >= 0`, less `t`: a polynomial in `(t - 5)/(t + 5)`.
pub fn hazard_excess(t: f64) -> f64 {
    let w = 1.0 / (t + 5.0);
    w * polynomial(mad(w, -10.0, 1.0), &HAZARD_EXCESS)
}

/// `|z|`, capped so that no product of it is 0 * inf.
#[inline]
pub fn finite_size(z: f64) -> f64 {
    if z.abs() > f64::MAX { f64::MAX } else { z.abs() }
}

/// At `t = |z|`: the hazard, the tail `Φ(-t)`, and `φ(t)/Φ(t)`. The last two share one division.
pub fn normal_parts(z: f64) -> (f64, f64, f64) {
    let t = finite_size(z);
    let hazard = t + hazard_excess(t);
    let density = M_1_SQRT_2PI * exp_of_negative(-0.5 * t * t);
    let rest = hazard - density;
    let reciprocal = 1.0 / (hazard * rest);
    (hazard, density * (rest * reciprocal), density * (hazard * reciprocal * hazard))
}

/// `Φ(z)`.
#[cfg_attr(envelope, shard(
    monotone,
    derivative = M_1_SQRT_2PI * (-0.5 * z * z).exp(),
    ln = log_normal_cdf(z),
    complement = normal_cdf(-z),
))]
#[inline]
pub fn normal_cdf(z: f64) -> f64 {
    let tail = if z == 0.0 { 0.5 } else { normal_parts(z).1 };
    if z < 0.0 { tail } else { 1.0 - tail }
}

/// `ln Φ(z)`.
#[cfg_attr(envelope, shard(monotone, derivative = inverse_mills(z), pooled = normal_by_odds(z)))]
#[inline]
pub fn log_normal_cdf(z: f64) -> f64 {
    let (hazard, tail, _) = normal_parts(z);
    // One logarithm serves both sides.
    let ln = log1p_of_finite(if z < 0.0 { hazard - 1.0 } else { -tail });
    if z < 0.0 { -0.5 * z * z - M_LN_SQRT_2PI - ln } else { ln }
}

/// `φ(z)/Φ(z)`.
#[cfg_attr(envelope, shard(
    derivative = -inverse_mills(z) * inverse_mills_excess(z),
    negligible = z > (-2.0 * NEGLIGIBLE_EXPONENT).sqrt(),
))]
#[inline]
pub fn inverse_mills(z: f64) -> f64 {
    let (hazard, _, ratio) = normal_parts(z);
    if z < 0.0 { hazard } else { ratio }
}

/// `z + φ(z)/Φ(z)`, whose two terms cancel in the left tail.
#[inline]
pub fn inverse_mills_excess(z: f64) -> f64 {
    let t = finite_size(z);
    if z < 0.0 { hazard_excess(t) } else { t + inverse_mills(z) }
}

/// The normal density.
///
/// Evaluated as defined; the division by `sigma` comes before any underflow.
#[cfg_attr(envelope, shard(formula = from_log(normal_log_form(x, mu, sigma), log)))]
pub fn dnorm4(x: f64, mu: f64, sigma: f64, log: bool) -> f64 {
    if (x - mu).is_nan() || sigma.is_nan() || sigma < 0.0 {
        return f64::NAN;
    }
    if sigma == 0.0 && x == mu {
        return f64::INFINITY;
    }
    if sigma == 0.0 || sigma == f64::INFINITY {
        return from_log(f64::NEG_INFINITY, log);
    }
    let z = (x - mu) / sigma;
    from_log_over(-0.5 * z * z - M_LN_SQRT_2PI, sigma, log)
}

/// The form of [`dnorm4`] that the compiler splits.
pub fn normal_log_form(x: f64, mu: f64, sigma: f64) -> f64 {
    let z = (x - mu) / sigma;
    -0.5 * z * z - M_LN_SQRT_2PI - sigma.ln()
}

/// The standard normal's lower and upper tail at `z`, or their logarithms.
///
/// The smaller tail is the density over the hazard, and the hazard is one polynomial in
/// `(|z| - 5)/(|z| + 5)`. The logarithm stays accurate where the tail underflows.
pub fn pnorm_both(z: f64, log: bool) -> (f64, f64) {
    if log { (log_normal_cdf(z), log_normal_cdf(-z)) } else { (normal_cdf(z), normal_cdf(-z)) }
}

/// The normal distribution function, by the method of [`pnorm_both`].
#[cfg_attr(envelope, shard(formula = normal_tail_form(x, mu, sigma, lower, log)))]
pub fn pnorm5(x: f64, mu: f64, sigma: f64, lower: bool, log: bool) -> f64 {
    // A point mass lies in the lower tail.
    let is_at_mass = sigma == 0.0 && x - mu == 0.0;
    normal_tail_form(if is_at_mass { f64::INFINITY } else { x }, mu, sigma, lower, log)
}

/// The form of [`pnorm5`] that the compiler sees through.
pub fn normal_tail_form(x: f64, mu: f64, sigma: f64, lower: bool, log: bool) -> f64 {
    if sigma < 0.0 {
        return f64::NAN;
    }
    let z = (x - mu) / sigma;
    let z = if lower { z } else { -z };
    if log { log_normal_cdf(z) } else { normal_cdf(z) }
}

/// The `z <= 0` at which `ln Φ(z) = ln_p`, for `ln_p <= -ln 2`.
#[cfg_attr(envelope, shard(derivative = 1.0 / inverse_mills(lower_normal_quantile(ln_p))))]
pub fn lower_normal_quantile(ln_p: f64) -> f64 {
    if ln_p == f64::NEG_INFINITY {
        return ln_p;
    }
    if ln_p == -LN_2 {
        return 0.0;
    }
    let t = SQRT_2 * (-ln_p).sqrt();
    let mut z = (t.ln() + M_LN_SQRT_2PI) / t - t;
    // The start is already exact where z^2 could overflow.
    if t < ASYMPTOTE_FROM {
        for _ in 0..QUANTILE_STEPS {
            z -= (log_normal_cdf(z) - ln_p) / inverse_mills(z);
        }
    }
    z
}

/// The normal quantile function.
///
/// Newton's method on the logarithm of the smaller tail, from its asymptotic inverse.
pub fn qnorm5(p: f64, mu: f64, sigma: f64, lower: bool, log: bool) -> f64 {
    if sigma < 0.0 {
        return f64::NAN;
    }
    let ln_p = if log { p } else { p.ln() };
    let ln_q = if log { log1mexp(-p) } else { (1.0 - p).ln() };
    let z = if ln_p < ln_q { lower_normal_quantile(ln_p) } else { -lower_normal_quantile(ln_q) };
    let z = if (ln_p + ln_q).is_nan() {
        f64::NAN
    } else if lower {
        z
    } else {
        -z
    };
    if sigma == 0.0 && z.is_infinite() { z } else { mu + sigma * z }
}
