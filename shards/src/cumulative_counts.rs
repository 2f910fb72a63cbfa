//! The distribution functions of counts, each a tail of a beta or a gamma distribution. A count outside the
//! support gives a shape of 0, so the compiler meets no choice that would hide the tail from it.

use crate::*;

/// The largest count that is at most `x`, where R allows for a little rounding, or -1 if there is none.
pub fn last_count(x: f64) -> f64 {
    if x < 0.0 { -1.0 } else { (x + COUNT_TOLERANCE).floor() }
}

/// The chance of at most `x` successes in `n` trials, by the method of [`pbeta`].
pub fn pbinom(x: f64, n: f64, p: f64, lower: bool, log: bool) -> f64 {
    let n = if n < 0.0 || !is_count(n) { f64::NAN } else { n.round() };
    let count = if last_count(x) > n { n } else { last_count(x) };
    either_beta_tail(1.0 - p, p, n - count, count + 1.0, lower, log)
}

/// The chance of a Poisson count of at most `x`, by the method of [`pgamma`].
#[cfg_attr(envelope, shard(formula = poisson_tail_form(x, lambda, lower, log)))]
pub fn ppois(x: f64, lambda: f64, lower: bool, log: bool) -> f64 {
    poisson_tail_form(x, if x < 0.0 && lambda == 0.0 { 1.0 } else { lambda }, lower, log)
}

/// The form of [`ppois`] that the compiler sees through.
pub fn poisson_tail_form(x: f64, lambda: f64, lower: bool, log: bool) -> f64 {
    if lambda < 0.0 {
        return f64::NAN;
    }
    pgamma(lambda, last_count(x) + 1.0, 1.0, !lower, log)
}

/// The chance of a negative binomial count of at most `x`, with the arguments of [`dnbinom_mu`], by the method
/// of [`pbeta`].
#[cfg_attr(envelope, shard(formula = negative_binomial_tail_form(x, size, mu, lower, log)))]
pub fn pnbinom_mu(x: f64, size: f64, mu: f64, lower: bool, log: bool) -> f64 {
    if size == 0.0 && mu >= 0.0 {
        return ppois(x, 0.0, lower, log);
    }
    // Where the odds are in range, they give the shares more exactly than their logarithm does.
    let odds = mu / size;
    if size > 0.0 && odds > NEAR_UNDERFLOW && odds < NEAR_OVERFLOW {
        let shares = (1.0 / (1.0 + odds), odds / (1.0 + odds));
        return either_beta_tail(shares.0, shares.1, size, last_count(x) + 1.0, lower, log);
    }
    negative_binomial_tail_form(x, size, mu, lower, log)
}

/// The form of [`pnbinom_mu`] that the compiler sees through.
pub fn negative_binomial_tail_form(x: f64, size: f64, mu: f64, lower: bool, log: bool) -> f64 {
    if size == f64::INFINITY {
        return ppois(x, mu, lower, log);
    }
    let ln_odds = ln_of_ratio(mu, size);
    either_beta_tail(logistic(-ln_odds), logistic(ln_odds), size, last_count(x) + 1.0, lower, log)
}
