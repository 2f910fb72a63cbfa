//! Densities of continuous responses. Each has an accurate body and a log-scale form for the
//! compiler.

use crate::*;

/// A shape that depends on eta can grow without bound. Past this, the plain sum of logarithms loses
/// digits, and no hoisting makes up for it.
const LARGE_SHAPE: f64 = 100.0;
/// Adding 1 to the square of a number above this changes nothing.
const ONE_IS_LOST_FROM: f64 = 1e8;

/// The gamma density.
///
/// A Poisson term in saddle-point form (see [`dpois_raw`]), times `shape/x`.
#[cfg_attr(envelope, shard(formula = from_log(gamma_log_form(x, shape, scale), log)))]
pub fn dgamma(x: f64, shape: f64, scale: f64, log: bool) -> f64 {
    if x.is_nan() || shape.is_nan() || scale.is_nan() || shape < 0.0 || scale <= 0.0 {
        return f64::NAN;
    }
    if x == 0.0 && shape < 1.0 {
        return f64::INFINITY;
    }
    let z = x / scale;
    if x >= 0.0 && shape == 1.0 {
        return from_log_over(-z, scale, log);
    }
    if x <= 0.0 || shape == 0.0 || z == f64::INFINITY || shape == f64::INFINITY {
        return from_log(f64::NEG_INFINITY, log);
    }
    if z < NEAR_UNDERFLOW || x / shape < NEAR_UNDERFLOW || x / shape > NEAR_OVERFLOW {
        return from_log(gamma_log_form(x, shape, scale), log);
    }
    from_log_over(log_poisson_term(shape, z), x / shape, log)
}

/// The form of [`dgamma`] that the compiler splits.
pub fn gamma_log_form(x: f64, shape: f64, scale: f64) -> f64 {
    if shape < 0.0 {
        return f64::NAN;
    }
    if x < 0.0 {
        return f64::NEG_INFINITY;
    }
    if depends_on_eta(shape) && shape > LARGE_SHAPE {
        let saddle = -stirlerr(shape) - bd0(shape, x / scale) - M_LN_SQRT_2PI;
        return saddle + 0.5 * shape.ln() - x.ln();
    }
    times_unless_zero(shape - 1.0, x.ln()) - shape * scale.ln() - x / scale - lgamma_positive(shape)
}

/// The beta density.
///
/// The binomial saddle-point form when both shapes exceed 2, and the definition otherwise.
#[cfg_attr(envelope, shard(formula = from_log(beta_log_form(x, a, b), log)))]
pub fn dbeta(x: f64, a: f64, b: f64, log: bool) -> f64 {
    if x.is_nan() || a.is_nan() || b.is_nan() || a < 0.0 || b < 0.0 {
        return f64::NAN;
    }
    if a == 0.0 || b == 0.0 || a + b == f64::INFINITY {
        let at_mass = if a == 0.0 || b == 0.0 {
            (a == 0.0 && x == 0.0) || (b == 0.0 && x == 1.0)
        } else if a == b {
            x == 0.5
        } else {
            x == if a < b { 0.0 } else { 1.0 }
        };
        return from_log(if at_mass { f64::INFINITY } else { f64::NEG_INFINITY }, log);
    }
    if !(0.0..=1.0).contains(&x) {
        return from_log(f64::NEG_INFINITY, log);
    }
    if x == 0.0 || x == 1.0 {
        let (near, far) = if x == 0.0 { (a, b) } else { (b, a) };
        let density = if near == 1.0 {
            far
        } else if near < 1.0 {
            f64::INFINITY
        } else {
            0.0
        };
        return if log { density.ln() } else { density };
    }
    if a > 2.0 && b > 2.0 {
        let core = log_binomial_core(a, b, x, 1.0 - x);
        return from_log_over(core + 0.5 * (a / (a + b) * b).ln(), x * (1.0 - x), log);
    }
    let rest = (b - 1.0) * log1p(-x) - lbeta(a, b);
    if a < 0.5 && !log {
        from_log_over(a * x.ln() + rest, x, log)
    } else {
        from_log((a - 1.0) * x.ln() + rest, log)
    }
}

/// The form of [`dbeta`] that the compiler splits.
pub fn beta_log_form(x: f64, a: f64, b: f64) -> f64 {
    if a < 0.0 || b < 0.0 {
        return f64::NAN;
    }
    if !(0.0..=1.0).contains(&x) {
        return f64::NEG_INFINITY;
    }
    if depends_on_eta(a + b) && a + b > LARGE_SHAPE && a > 0.0 && b > 0.0 {
        let core = log_binomial_core(a, b, x, 1.0 - x);
        return core + 0.5 * (a.ln() + b.ln() - (a + b).ln()) - x.ln() - log1p(-x);
    }
    let normaliser = lgamma_positive(a + b) - lgamma_positive(a) - lgamma_positive(b);
    times_unless_zero(a - 1.0, x.ln()) + times_unless_zero(b - 1.0, log1p(-x)) + normaliser
}

/// The log density of Student's t at 0, in which the log-gammas are cancelled by algebra.
pub fn log_t_peak(df: f64) -> f64 {
    let half = 0.5 * df;
    let corrections = stirlerr(half + 0.5) - stirlerr(half);
    corrections + (half * log1p(1.0 / df) - 0.5) - M_LN_SQRT_2PI
}

/// The density of Student's t.
///
/// Its constant comes from [`stirlerr`], so a huge `df` loses nothing.
#[cfg_attr(envelope, shard(formula = from_log(t_log_form(x, df), log)))]
pub fn dt(x: f64, df: f64, log: bool) -> f64 {
    let ratio = x.abs() / df.sqrt();
    if ratio > ONE_IS_LOST_FROM && ratio < f64::INFINITY {
        // The 1 in 1 + x^2/df is lost, and the square may overflow.
        let correction = 0.5 * (df + 1.0) / ratio / ratio;
        return from_log_over(log_t_peak(df) - df * ratio.ln() - correction, ratio, log);
    }
    from_log(t_log_form(x, df), log)
}

/// The form of [`dt`] that the compiler splits.
pub fn t_log_form(x: f64, df: f64) -> f64 {
    if df <= 0.0 {
        return f64::NAN;
    }
    if df == f64::INFINITY {
        return normal_log_form(x, 0.0, 1.0);
    }
    log_t_peak(df) - 0.5 * (df + 1.0) * log1p(x * x / df)
}
