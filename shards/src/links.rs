//! Inverse links. Each reaches stable `ln mu`, `1 - mu` and `ln(1 - mu)` through the identities that
//! its primitives state.

use crate::*;
use std::f64::consts::{FRAC_1_PI, LN_2};

/// Below this, `exp(-e^x)` is 1, while `e^x` is still a normal number to divide by.
const CLOGLOG_LOWEST: f64 = -700.0;
/// Above this, `exp(-e^x)` has underflowed to 0.
const CLOGLOG_HIGHEST: f64 = 7.0;
/// `(1 - t/2 - t/(e^t - 1))/t^2` as a polynomial in `t^2`, from the Bernoulli numbers.
const BERNOULLI_SERIES: [f64; 4] = [1.0 / 1209600.0, -1.0 / 30240.0, 1.0 / 720.0, -1.0 / 12.0];
/// Below this `t`, that series is more accurate than the subtraction.
const BERNOULLI_BELOW: f64 = 0.1;

/// `mu = eta`
pub fn identity_link(eta: f64) -> f64 {
    eta
}

/// `mu = e^eta`
pub fn log_link(eta: f64) -> f64 {
    eta.exp()
}

/// `mu = 1/(1 + e^-eta)`
pub fn logit_link(eta: f64) -> f64 {
    logistic(eta)
}

/// `mu = Φ(eta)`
pub fn probit_link(eta: f64) -> f64 {
    normal_cdf(eta)
}

/// `mu = 1 - exp(-e^eta)`
pub fn cloglog_link(eta: f64) -> f64 {
    one_minus_exp(-eta.exp())
}

/// `mu = exp(-e^-eta)`
pub fn loglog_link(eta: f64) -> f64 {
    (-(-eta).exp()).exp()
}

/// `mu = 1/2 + atan(eta)/π`
pub fn cauchit_link(eta: f64) -> f64 {
    cauchy_cdf(eta)
}

/// `mu = 1/eta`
#[cfg_attr(envelope, shard(domain = eta > 0.0))]
pub fn inverse_link(eta: f64) -> f64 {
    1.0 / eta
}

/// `mu = eta^2`
#[cfg_attr(envelope, shard(domain = eta > 0.0))]
pub fn sqrt_link(eta: f64) -> f64 {
    eta * eta
}

/// The smaller tail of the Cauchy distribution.
#[inline]
pub fn cauchy_tail(x: f64) -> f64 {
    FRAC_1_PI * atan(1.0 / x.abs())
}

/// The Cauchy distribution function.
#[cfg_attr(envelope, shard(
    monotone,
    derivative = FRAC_1_PI / (1.0 + x * x),
    ln = log_cauchy_cdf(x),
    complement = cauchy_cdf(-x),
))]
#[inline]
pub fn cauchy_cdf(x: f64) -> f64 {
    if x < 0.0 { cauchy_tail(x) } else { 1.0 - cauchy_tail(x) }
}

/// The logarithm of [`cauchy_cdf`].
#[cfg_attr(envelope, shard(
    monotone,
    derivative = FRAC_1_PI / (1.0 + x * x) / cauchy_cdf(x),
    pooled = cauchy_by_odds(x),
))]
#[inline]
pub fn log_cauchy_cdf(x: f64) -> f64 {
    if x < 0.0 { cauchy_tail(x).ln() } else { log1p_of_finite(-cauchy_tail(x)) }
}

/// `t = e^x`, `e^-t` and `(1 - e^-t)/t`. Beyond the clamp the last two no longer change.
pub fn cloglog_parts(x: f64) -> (f64, f64, f64) {
    let t = x.clamp(CLOGLOG_LOWEST, CLOGLOG_HIGHEST).exp();
    let (k, m) = reduce_exponential(-t);
    let power = scale_binary(1.0, k);
    (t, scale_binary(1.0 + m, k), mad(-m, power, 1.0 - power) / t)
}

/// `ln(1 - exp(-e^x))`.
#[cfg_attr(envelope, shard(monotone, derivative = cloglog_slope(x), pooled = cloglog_by_odds(x)))]
#[inline]
pub fn log_cloglog(x: f64) -> f64 {
    let (t, survival, ratio) = cloglog_parts(x);
    let (start, argument) = if t < LN_2 { (x, ratio - 1.0) } else { (0.0, -survival) };
    start + log1p_of_finite(argument)
}

/// The derivative of [`log_cloglog`].
#[cfg_attr(envelope, shard(
    monotone,
    derivative = cloglog_slope(x) * cloglog_slope_rate(x),
    negligible = x > (-NEGLIGIBLE_EXPONENT).ln(),
))]
#[inline]
pub fn cloglog_slope(x: f64) -> f64 {
    let (_, survival, ratio) = cloglog_parts(x);
    survival / ratio
}

/// The logarithmic derivative of [`cloglog_slope`].
#[inline]
pub fn cloglog_slope_rate(x: f64) -> f64 {
    let t = cloglog_parts(x).0;
    // The slope tends to 1, so the difference gives way to its Bernoulli series.
    let series = polynomial(t * t, &BERNOULLI_SERIES);
    if t < BERNOULLI_BELOW { t * (t * series - 0.5) } else { 1.0 - t - cloglog_slope(x) }
}
