//! The beta function and binomial coefficients.

use crate::*;

/// A ratio below this is lost beside 1.
const LOST_RATIO: f64 = 1e-17;

/// `ln B(a, b)`.
///
/// The log-gammas of large arguments are cancelled by algebra, which leaves their [`stirlerr`]s.
pub fn lbeta(a: f64, b: f64) -> f64 {
    lbeta_by_log(a, b, a.ln(), b.ln())
}

/// [`lbeta`], given the arguments' logarithms too.
#[cfg_attr(envelope, shard(derivative(
    a = 0.0,
    b = 0.0,
    ln_a = lbeta_elasticity(a, b, ln_a, ln_b),
    ln_b = lbeta_elasticity(b, a, ln_b, ln_a),
)))]
pub fn lbeta_by_log(a: f64, b: f64, ln_a: f64, ln_b: f64) -> f64 {
    if ln_a.is_nan() || ln_b.is_nan() {
        return f64::NAN;
    }
    let (small, large, ln_small, ln_large) =
        if ln_a < ln_b { (a, b, ln_a, ln_b) } else { (b, a, ln_b, ln_a) };
    if ln_small == f64::NEG_INFINITY {
        return f64::INFINITY;
    }
    if ln_large == f64::INFINITY || small == f64::INFINITY {
        return f64::NEG_INFINITY;
    }
    let of_small = lgamma_by_log(small, ln_small);
    if large == f64::INFINITY {
        return of_small - small * ln_large;
    }
    let sum = a + b;
    let ln_sum = if sum < f64::MIN_POSITIVE { log_sum(ln_a, ln_b) } else { sum.ln() };
    if large < STIRLING_FROM {
        return of_small + (lgamma_by_log(large, ln_large) - lgamma_by_log(sum, ln_sum));
    }
    let ratio = small / large;
    let shared = stirlerr_far(large) - stirlerr_far(sum) - (large - 0.5) * log1p(ratio);
    if small < STIRLING_FROM {
        of_small + (shared + small) - small * ln_sum
    } else {
        let ln_share = ratio.ln() - log1p(ratio);
        M_LN_SQRT_2PI + stirlerr_far(small) + shared + small * ln_share - 0.5 * ln_small
    }
}

/// `a/(a + b)`, `b/(a + b)` and `ab/(a + b)`, also where `a` or `b` is out of range.
pub fn beta_shares(a: f64, b: f64, ln_a: f64, ln_b: f64) -> (f64, f64, f64) {
    let of_a = logistic(ln_a - ln_b);
    let of_b = logistic(ln_b - ln_a);
    (of_a, of_b, if ln_a < ln_b { a * of_b } else { b * of_a })
}

/// `a (ψ(a) - ψ(a + b))`. At a large `a` the leading terms are cancelled by algebra.
#[cfg_attr(envelope, shard(derivative(
    a = 0.0,
    b = 0.0,
    ln_a = lbeta_elasticity(a, b, ln_a, ln_b) + lbeta_scaled_curvature(a, b, ln_a, ln_b),
    ln_b = lbeta_scaled_cross(a, b, ln_a, ln_b),
)))]
pub fn lbeta_elasticity(a: f64, b: f64, ln_a: f64, ln_b: f64) -> f64 {
    let sum = a + b;
    let (share, rest, _) = beta_shares(a, b, ln_a, ln_b);
    if a < STIRLING_FROM {
        let of_sum = a * digamma_without_pole(sum, log_sum(ln_a, ln_b));
        return lgamma_elasticity(a, ln_a) - of_sum + if sum < 1.0 { share } else { 0.0 };
    }
    let ratio = b / a;
    let ln_growth = if ratio < f64::INFINITY { log1p(ratio) } else { ln_b - ln_a };
    let leading = if ratio < LOST_RATIO { b } else { a * ln_growth };
    stirlerr_elasticity_far(a) - share * stirlerr_elasticity_far(sum) - 0.5 * rest - leading
}

/// `a^2 (ψ'(a) - ψ'(a + b))`, by the method of [`lbeta_elasticity`].
#[cfg_attr(envelope, shard(derivative()))]
pub fn lbeta_scaled_curvature(a: f64, b: f64, ln_a: f64, ln_b: f64) -> f64 {
    let sum = a + b;
    let (share, rest, product) = beta_shares(a, b, ln_a, ln_b);
    if a < STIRLING_FROM {
        let poles = (if a < 1.0 { 1.0 } else { 0.0 }) - if sum < 1.0 { share * share } else { 0.0 };
        return a * a * (trigamma_without_pole(a) - trigamma_without_pole(sum)) + poles;
    }
    let of_sum = share * share * stirlerr_scaled_curvature_far(sum);
    product + 0.5 * rest * (1.0 + share) + (stirlerr_scaled_curvature_far(a) - of_sum)
}

/// `-a b ψ'(a + b)`.
#[cfg_attr(envelope, shard(derivative()))]
pub fn lbeta_scaled_cross(a: f64, b: f64, ln_a: f64, ln_b: f64) -> f64 {
    let sum = a + b;
    let (share, rest, product) = beta_shares(a, b, ln_a, ln_b);
    if sum < STIRLING_FROM {
        -a * b * trigamma_without_pole(sum) - if sum < 1.0 { share * rest } else { 0.0 }
    } else {
        -product - share * rest * (0.5 + stirlerr_scaled_curvature_far(sum))
    }
}

/// `ψ(x + step) - ψ(x)`.
pub fn digamma_rise(x: f64, step: f64) -> f64 {
    -lbeta_elasticity(x, step, x.ln(), step.ln()) / x
}

/// `ln(Γ(n + 1) / (Γ(x + 1) Γ(n - x + 1)))` for real `0 <= x <= n`.
pub fn log_binomial(n: f64, x: f64) -> f64 {
    if x == 0.0 || x == n { 0.0 } else { -log1p(n) - lbeta(x + 1.0, n - x + 1.0) }
}

/// The derivative of [`lchoose`] in `n`. The sum runs over the factors `n, n - 1, .., n - k + 1`.
pub fn lchoose_slope(n: f64, k: f64) -> f64 {
    if n < 0.0 {
        -digamma_rise(-n, k)
    } else if n > k - 1.0 {
        digamma_rise(n - k + 1.0, k)
    } else {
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
