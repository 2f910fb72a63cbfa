//! The logistic, lognormal and Weibull distributions, which have closed forms.

use crate::*;

/// `x`, or 0 if that is negative. NaN stays NaN.
pub fn positive_part(x: f64) -> f64 {
    if x < 0.0 { 0.0 } else { x }
}

/// The logistic density.
///
/// The product of the two tails, each from [`log1pexp`].
pub fn dlogis(x: f64, location: f64, scale: f64, log: bool) -> f64 {
    if scale <= 0.0 {
        return f64::NAN;
    }
    let z = (x - location) / scale;
    from_log(-log1pexp(z) - log1pexp(-z) - scale.ln(), log)
}

/// The logistic distribution function.
///
/// Its logarithm comes from [`log1pexp`].
pub fn plogis(x: f64, location: f64, scale: f64, lower: bool, log: bool) -> f64 {
    if scale <= 0.0 {
        return f64::NAN;
    }
    let z = (x - location) / scale;
    let z = if lower { z } else { -z };
    if log { -log1pexp(-z) } else { logistic(z) }
}

/// The lognormal density, by the method of [`dnorm4`].
pub fn dlnorm(x: f64, meanlog: f64, sdlog: f64, log: bool) -> f64 {
    if meanlog.is_nan() || sdlog.is_nan() || sdlog < 0.0 {
        return f64::NAN;
    }
    if x <= 0.0 {
        return from_log(f64::NEG_INFINITY, log);
    }
    from_log(dnorm4(x.ln(), meanlog, sdlog, true) - x.ln(), log)
}

/// The lognormal distribution function, by the method of [`pnorm5`].
pub fn plnorm(x: f64, meanlog: f64, sdlog: f64, lower: bool, log: bool) -> f64 {
    pnorm5(positive_part(x).ln(), meanlog, sdlog, lower, log)
}

/// The Weibull density.
///
/// Computed from the logarithm of the cumulative hazard `(x/scale)^shape`.
pub fn dweibull(x: f64, shape: f64, scale: f64, log: bool) -> f64 {
    if shape.is_nan() || scale.is_nan() || shape <= 0.0 || scale <= 0.0 {
        return f64::NAN;
    }
    if x < 0.0 || x == f64::INFINITY {
        return from_log(f64::NEG_INFINITY, log);
    }
    let ln_time = ln_of_ratio(x, scale);
    let ln_hazard = shape.ln() - scale.ln() + times_unless_zero(shape - 1.0, ln_time);
    from_log(ln_hazard - (shape * ln_time).exp(), log)
}

/// The Weibull distribution function, by the method of [`dweibull`].
#[cfg_attr(envelope, shard(formula = weibull_tail_form(x, shape, scale, lower, log)))]
pub fn pweibull(x: f64, shape: f64, scale: f64, lower: bool, log: bool) -> f64 {
    if lower && log && shape > 0.0 && scale > 0.0 {
        // The cumulative hazard may underflow where its logarithm does not.
        return log_cloglog(shape * ln_ratio(positive_part(x), scale));
    }
    weibull_tail_form(x, shape, scale, lower, log)
}

/// The form of [`pweibull`] that the compiler sees through.
pub fn weibull_tail_form(x: f64, shape: f64, scale: f64, lower: bool, log: bool) -> f64 {
    if shape <= 0.0 || scale <= 0.0 {
        return f64::NAN;
    }
    let cumulative = (shape * ln_of_ratio(positive_part(x), scale)).exp();
    if !lower {
        return from_log(-cumulative, log);
    }
    if log { log1mexp(cumulative) } else { one_minus_exp(-cumulative) }
}

/// [`ln_ratio`], which the compiler takes apart.
#[cfg_attr(envelope, shard(formula = a.ln() - b.ln()))]
pub fn ln_of_ratio(a: f64, b: f64) -> f64 {
    ln_ratio(a, b)
}
