//! Probabilities of counts. Each has an accurate body and a log-scale form for the compiler.

use crate::*;

/// R allows a count this much relative error.
pub const COUNT_TOLERANCE: f64 = 1e-7;

/// Whether `x` is within 1e-7, relatively, of a whole number, as a product like `wt * y` may be.
pub fn is_count(x: f64) -> bool {
    (x - x.round()).abs() <= COUNT_TOLERANCE * x.abs().max(1.0)
}

/// The binomial probability for real `x` and `n`, with `q = 1 - p` given separately.
///
/// Loader's saddle-point form, from [`stirlerr`] and [`bd0`].
#[cfg_attr(envelope, shard(formula = from_log(binomial_log_form(x, n, p, q), log)))]
pub fn dbinom_raw(x: f64, n: f64, p: f64, q: f64, log: bool) -> f64 {
    if x < 0.0 || x > n {
        return from_log(f64::NEG_INFINITY, log);
    }
    let misses = n - x;
    let ln = if x == 0.0 || misses == 0.0 || p == 0.0 || q == 0.0 {
        times_unless_zero(x, ln_of_pair(p, q)) + times_unless_zero(misses, ln_of_pair(q, p))
    } else {
        log_binomial_core(x, misses, p, q) + 0.5 * (n / x / misses).ln()
    };
    from_log(ln, log)
}

/// The form of [`dbinom_raw`] that the compiler splits.
pub fn binomial_log_form(x: f64, n: f64, p: f64, q: f64) -> f64 {
    if x < 0.0 || x > n {
        return f64::NEG_INFINITY;
    }
    if p < 0.0 || q < 0.0 {
        return f64::NAN;
    }
    log_binomial(n, x) + times_unless_zero(x, p.ln()) + times_unless_zero(n - x, q.ln())
}

/// The binomial probability of `x` successes in `n` trials, by the method of [`dbinom_raw`].
pub fn dbinom(x: f64, n: f64, p: f64, log: bool) -> f64 {
    if x.is_nan() || n < 0.0 || !is_count(n) || !(0.0..=1.0).contains(&p) {
        return f64::NAN;
    }
    if !is_count(x) {
        return from_log(f64::NEG_INFINITY, log);
    }
    dbinom_raw(x.round(), n.round(), p, 1.0 - p, log)
}

/// The Poisson probability for real `x`.
///
/// Loader's saddle-point form, from [`stirlerr`] and [`bd0`].
#[cfg_attr(envelope, shard(formula = from_log(poisson_log_form(x, lambda), log)))]
pub fn dpois_raw(x: f64, lambda: f64, log: bool) -> f64 {
    let ln = if x == 0.0 && lambda >= 0.0 {
        -lambda
    } else if x < 0.0 || x == f64::INFINITY || lambda == 0.0 || lambda == f64::INFINITY {
        f64::NEG_INFINITY
    } else {
        log_poisson_term(x, lambda)
    };
    from_log(ln, log)
}

/// The form of [`dpois_raw`] that the compiler splits.
pub fn poisson_log_form(x: f64, lambda: f64) -> f64 {
    if x < 0.0 {
        return f64::NEG_INFINITY;
    }
    if lambda < 0.0 {
        return f64::NAN;
    }
    times_unless_zero(x, lambda.ln()) - lambda - lgamma_positive(x + 1.0)
}

/// The Poisson probability of the count `x`, by the method of [`dpois_raw`].
pub fn dpois(x: f64, lambda: f64, log: bool) -> f64 {
    if x.is_nan() || lambda.is_nan() || lambda < 0.0 {
        return f64::NAN;
    }
    if !is_count(x) {
        return from_log(f64::NEG_INFINITY, log);
    }
    dpois_raw(x.round(), lambda, log)
}

/// The negative binomial probability of the count `x`, with mean `mu` and variance
/// `mu + mu^2/size`.
///
/// The binomial saddle-point form, which stays accurate as `size` grows to the Poisson limit.
#[cfg_attr(envelope, shard(formula = from_log(negative_binomial_log_form(x, size, mu), log)))]
pub fn dnbinom_mu(x: f64, size: f64, mu: f64, log: bool) -> f64 {
    if x.is_nan() || size.is_nan() || mu.is_nan() || size < 0.0 || mu < 0.0 {
        return f64::NAN;
    }
    if x < 0.0 || !is_count(x) {
        return from_log(f64::NEG_INFINITY, log);
    }
    let x = x.round();
    if size == 0.0 {
        return dpois_raw(x, 0.0, log);
    }
    if size == f64::INFINITY || mu == 0.0 || mu == f64::INFINITY {
        return dpois_raw(x, mu, log);
    }
    if x == 0.0 {
        let ln_total = if mu < size { log1p(mu / size) } else { log1pexp(ln_ratio(mu, size)) };
        return from_log(-size * ln_total, log);
    }
    let core = log_binomial_core(size, x, size / (size + mu), mu / (size + mu));
    from_log(core + 0.5 * (size / (size + x) / x).ln(), log)
}

/// The form of [`dnbinom_mu`] that the compiler splits.
pub fn negative_binomial_log_form(x: f64, size: f64, mu: f64) -> f64 {
    if size < 0.0 || mu < 0.0 {
        return f64::NAN;
    }
    if x < 0.0 || !is_count(x) {
        return f64::NEG_INFINITY;
    }
    if size == f64::INFINITY {
        return poisson_log_form(x, mu);
    }
    // lgamma(x + size) - lgamma(size) would cancel at a huge size.
    let constant = if x == 0.0 { 0.0 } else { -x.ln() - lbeta(size, x) };
    let odds = mu / size;
    constant - size * log1p(odds) - times_unless_zero(x, log1pexp(-odds.ln()))
}
