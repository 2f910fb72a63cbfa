//! The distribution function of Student's t. The beta tail that gives it has a corner at 0, so the derivatives
//! in `x` are stated apart from that.

use crate::*;
use std::f64::consts::LN_2;

/// The lower tail's logarithm, and its derivative in `x`.
pub fn t_tail_parts(x: f64, df: f64) -> (f64, f64) {
    if df == f64::INFINITY {
        return (if x == 0.0 { -LN_2 } else { log_normal_cdf(x) }, inverse_mills(x));
    }
    if df <= 0.0 {
        return (f64::NAN, f64::NAN);
    }
    let ratio = x * (x / df);
    let ln_odds = df.ln() - 2.0 * x.abs().ln();
    let (outer, inner) = if ratio < NEAR_OVERFLOW {
        (1.0 / (1.0 + ratio), ratio / (1.0 + ratio))
    } else {
        (0.0, 1.0)
    };
    let ln_beyond = beta_tail_by_odds(outer, inner, ln_odds, 0.5 * df, 0.5) - LN_2;
    if x < -1.0 {
        return (ln_beyond, -2.0 * beta_tail_slope(outer, inner, ln_odds, 0.5 * df, 0.5) / x);
    }
    let ln_tail = if x < 0.0 { ln_beyond } else { log1p(-ln_beyond.exp()) };
    (ln_tail, (log_t_peak(df) - 0.5 * (df + 1.0) * log1pexp(-ln_odds) - ln_tail).exp())
}

/// The logarithm of [`t_cdf`].
#[cfg_attr(envelope, shard(derivative(x = t_tail_slope(x, df)), derives_rest))]
pub fn log_t_cdf(x: f64, df: f64) -> f64 {
    t_tail_parts(x, df).0
}

/// The derivative of [`log_t_cdf`] in `x`.
#[cfg_attr(envelope, shard(
    derivative(x = t_tail_curvature(x, df)),
    derives_rest,
    negligible = x.is_infinite(),
))]
pub fn t_tail_slope(x: f64, df: f64) -> f64 {
    t_tail_parts(x, df).1
}

/// The second derivative of [`log_t_cdf`] in `x`.
#[cfg_attr(envelope, shard(derivative(), negligible = x.is_infinite()))]
pub fn t_tail_curvature(x: f64, df: f64) -> f64 {
    let slope = t_tail_parts(x, df).1;
    times_unless_zero(slope, -(1.0 + 1.0 / df) / (1.0 / x + x / df) - slope)
}

/// The lower tail.
#[cfg_attr(envelope, shard(ln = log_t_cdf(x, df), complement = t_cdf(-x, df)))]
pub fn t_cdf(x: f64, df: f64) -> f64 {
    log_t_cdf(x, df).exp()
}

/// The distribution function of Student's t, by the method of [`pbeta`].
pub fn pt(x: f64, df: f64, lower: bool, log: bool) -> f64 {
    let x = if lower { x } else { -x };
    if log { log_t_cdf(x, df) } else { t_cdf(x, df) }
}
