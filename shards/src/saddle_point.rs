//! The parts of Loader's saddle-point form of a density, in which no large terms cancel.

use crate::*;

/// `ln(a/b)`, also where the ratio leaves the range of a double.
pub fn ln_ratio(a: f64, b: f64) -> f64 {
    let ratio = a / b;
    if ratio > NEAR_UNDERFLOW && ratio < NEAR_OVERFLOW { ratio.ln() } else { a.ln() - b.ln() }
}

/// [`bd0`] without its edge cases, given `ln(x/np)`.
pub fn deviance(x: f64, np: f64, ln_x_over_np: f64) -> f64 {
    let excess = (np - x) / x;
    if (-0.5..=1.0).contains(&excess) {
        -x * log1pmx(excess)
    } else {
        times_unless_zero(x, ln_x_over_np) + (np - x)
    }
}

/// The deviance term `x ln(x/np) + np - x`.
///
/// Near `np = x` it is `-x log1pmx((np - x)/x)`, which keeps full relative accuracy. The densities
/// need no extended-precision variant (R's `ebd0`) to meet the module's error bound.
#[cfg_attr(envelope, shard(formula = deviance(x, np, x.ln() - np.ln())))]
pub fn bd0(x: f64, np: f64) -> f64 {
    if !x.is_finite() || !np.is_finite() || np == 0.0 {
        return f64::NAN;
    }
    deviance(x, np, ln_ratio(x, np))
}

/// `ln(lambda^x e^-lambda / Γ(x + 1))` for finite `x >= 0` and `lambda > 0`.
pub fn log_poisson_term(x: f64, lambda: f64) -> f64 {
    if x < 1.0 {
        x * lambda.ln() - lambda - lgamma1p(x)
    } else {
        -stirlerr(x) - bd0(x, lambda) - 0.5 * x.ln() - M_LN_SQRT_2PI
    }
}

/// `ln p`, taken from whichever of `p` and `q = 1 - p` holds more of its digits.
pub fn ln_of_pair(p: f64, q: f64) -> f64 {
    if q < 0.5 { log1p(-q) } else { p.ln() }
}

/// The log binomial probability of `hits > 0` and `misses > 0`, over `√(n/(hits misses))`.
pub fn log_binomial_core(hits: f64, misses: f64, p: f64, q: f64) -> f64 {
    let n = hits + misses;
    let corrections = stirlerr(n) - stirlerr(hits) - stirlerr(misses);
    let hit_deviance = deviance(hits, n * p, ln_ratio(hits / n, p));
    let miss_deviance = deviance(misses, n * q, ln_ratio(misses / n, q));
    corrections - hit_deviance - miss_deviance - M_LN_SQRT_2PI
}
