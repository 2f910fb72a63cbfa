//! The beta distribution function, and those that follow from it.
//!
//! Each function takes `x` with its complement `y`, so that both keep their digits. The upper tail is the
//! lower one with these two swapped, and the shapes too.

use crate::*;

/// With both shapes above this, the normal approximation serves near the mean. Below it, the fraction needs
/// only half of [`MOST_FRACTION_TERMS`] there.
const NEARLY_NORMAL_FROM: f64 = 1e8;
const MOST_FRACTION_TERMS: i32 = 10_000;
/// The series' terms fall at least as fast as `(2/3)^n` in the end.
const MOST_SERIES_TERMS: i32 = 200;

/// `ln(x^a y^b / B(a, b))`, which is the log density of the log odds.
pub fn log_beta_term(x: f64, y: f64, ln_odds: f64, a: f64, b: f64) -> f64 {
    if a > 2.0 && b > 2.0 && x > NEAR_UNDERFLOW && y > NEAR_UNDERFLOW {
        return log_binomial_core(a, b, x, y) + 0.5 * (a / (a + b) * b).ln();
    }
    -a * log1pexp(-ln_odds) - b * log1pexp(ln_odds) - lbeta(a, b)
}

/// The lower tail's logarithm and its derivative in the log odds, for `a < 1` and `x` below about the mean.
/// Every term is proportional to `a`, so a tiny `a` leaves the upper tail its digits.
pub fn lower_beta_series(x: f64, ln_odds: f64, a: f64, b: f64) -> (f64, f64) {
    let mut power = 1.0;
    let mut bound = 1.0;
    let mut sum = 0.0;
    for count in 1..MOST_SERIES_TERMS {
        let n = count as f64;
        power *= (n - b) * x / n;
        sum += power / (a + n);
        // At a whole `b` the terms become 0, but their derivatives in `b` do not.
        bound *= ((n - b).abs() + 1.0) * x / n;
        if bound < NEGLIGIBLE_TERM {
            break;
        }
    }
    let ln_tail = lgamma_rise(b, a) - lgamma1p(a) - a * log1pexp(-ln_odds) + log1p(a * sum);
    (ln_tail, a * (-b * log1pexp(ln_odds)).exp() / (1.0 + a * sum))
}

/// The beta term over the lower tail, less `a y - b x`, for `x` below about the mean. This is the continued
/// fraction of DiDonato and Morris (1992), in Steed's form.
pub fn beta_fraction_excess(x: f64, y: f64, a: f64, b: f64) -> f64 {
    let gap = a * y - b * x;
    let mut excess = (a + b) * x / (a + 1.0);
    let mut ratio = 0.0;
    let mut correction = -1.0;
    let mut bound = 1.0;
    for count in 1..MOST_FRACTION_TERMS {
        let n = count as f64;
        let middle = a + (2.0 * n - 1.0);
        let share = n * x / middle;
        let weight = (a + (n - 1.0)) / middle * (a + b + (n - 1.0)) * x * share;
        let rest = (a + n) / (middle + 2.0) * (gap + 1.0 + n * (1.0 + y));
        let next = 1.0 / (n + (b - n) * share + rest + weight * (b - n) * ratio);
        let step = weight * next * if count == 1 { 1.0 } else { ratio };
        ratio = next;
        correction *= (n - b) * step;
        excess += correction;
        // At a whole `b` the corrections become 0, but their derivatives in `b` do not.
        bound *= ((n - b).abs() + 1.0) * step.abs();
        if bound <= NEGLIGIBLE_TERM * excess {
            break;
        }
    }
    excess
}

/// The normal score whose tail is that of `z` standard deviations, by the Cornish-Fisher expansion.
pub fn beta_normal_score(z: f64, a: f64, b: f64) -> f64 {
    let lean = (b - a) / (a + b);
    let size = a / (a + b) * b;
    let skewness = 2.0 * lean / size.sqrt();
    let kurtosis = 6.0 * (lean * lean / size - 1.0 / (a + b));
    let squared = skewness * skewness * (4.0 * z * z - 7.0) / 36.0;
    z - skewness * (z * z - 1.0) / 6.0 + z * (squared - kurtosis * (z * z - 3.0) / 24.0)
}

/// The lower tail's logarithm, and its first two derivatives in the log odds, for `x` below about the mean.
pub fn near_beta_tail(x: f64, y: f64, ln_odds: f64, a: f64, b: f64) -> (f64, f64, f64) {
    let gap = a * y - b * x;
    if a < 1.0 {
        let (ln_tail, slope) = lower_beta_series(x, ln_odds, a, b);
        return (ln_tail, slope, slope * (gap - slope));
    }
    let ln_term = log_beta_term(x, y, ln_odds, a, b);
    let z = -gap / (a / (a + b + 1.0) * b).sqrt();
    if a > NEARLY_NORMAL_FROM && b > NEARLY_NORMAL_FROM && z > -1.0 {
        let ln_tail = log_normal_cdf(beta_normal_score(z, a, b));
        let slope = (ln_term - ln_tail).exp();
        return (ln_tail, slope, slope * (gap - slope));
    }
    let excess = beta_fraction_excess(x, y, a, b);
    let slope = gap + excess;
    (ln_term - slope.ln(), slope, -slope * excess)
}

/// The lower tail's logarithm, and its first two derivatives in the log odds.
pub fn beta_tail_parts(x: f64, y: f64, ln_odds: f64, a: f64, b: f64) -> (f64, f64, f64) {
    if ln_odds.is_nan() || (a + b).is_nan() || a < 0.0 || b < 0.0 {
        return (f64::NAN, f64::NAN, f64::NAN);
    }
    if a == 0.0 || b == 0.0 || a + b == f64::INFINITY {
        // All the mass is at one end, or equally at both, or in the middle.
        let is_above = if a == b { ln_odds >= 0.0 } else { a < b };
        let share: f64 = if a + b == 0.0 { 0.5 } else { f64::from(is_above) };
        return (share.ln(), 0.0, 0.0);
    }
    if ln_odds.is_infinite() {
        return (ln_odds.min(0.0), 0.0, 0.0);
    }
    if (b + 1.0) * x < (a + 1.0) * y {
        return near_beta_tail(x, y, ln_odds, a, b);
    }
    let (ln_upper, size, _) = near_beta_tail(y, x, -ln_odds, b, a);
    let ln_tail = log1mexp(-ln_upper);
    let slope = size * (ln_upper - ln_tail).exp();
    (ln_tail, slope, slope * (a * y - b * x - slope))
}

/// The lower tail's logarithm, given the log odds `ln(x/y)` too. Its whole derivative in `x` is stated in those.
#[cfg_attr(envelope, shard(
    derivative(x = 0.0, y = 0.0, ln_odds = beta_tail_slope(x, y, ln_odds, a, b)),
    derives_rest,
))]
pub fn beta_tail_by_odds(x: f64, y: f64, ln_odds: f64, a: f64, b: f64) -> f64 {
    beta_tail_parts(x, y, ln_odds, a, b).0
}

/// The derivative of [`beta_tail_by_odds`] in the log odds.
#[cfg_attr(envelope, shard(
    derivative(x = 0.0, y = 0.0, ln_odds = beta_tail_curvature(x, y, ln_odds, a, b)),
    derives_rest,
    negligible = ln_odds.is_infinite(),
))]
pub fn beta_tail_slope(x: f64, y: f64, ln_odds: f64, a: f64, b: f64) -> f64 {
    beta_tail_parts(x, y, ln_odds, a, b).1
}

/// The second derivative of [`beta_tail_by_odds`] in the log odds.
#[cfg_attr(envelope, shard(derivative(), negligible = ln_odds.is_infinite()))]
pub fn beta_tail_curvature(x: f64, y: f64, ln_odds: f64, a: f64, b: f64) -> f64 {
    beta_tail_parts(x, y, ln_odds, a, b).2
}

/// The logarithm of [`beta_tail`].
pub fn log_beta_tail(x: f64, y: f64, a: f64, b: f64) -> f64 {
    beta_tail_by_odds(x, y, x.ln() - y.ln(), a, b)
}

/// The lower tail.
#[cfg_attr(envelope, shard(ln = log_beta_tail(x, y, a, b), complement = beta_tail(y, x, b, a)))]
pub fn beta_tail(x: f64, y: f64, a: f64, b: f64) -> f64 {
    log_beta_tail(x, y, a, b).exp()
}

/// Either tail, on either scale.
pub fn either_beta_tail(x: f64, y: f64, a: f64, b: f64, lower: bool, log: bool) -> f64 {
    let (x, y, a, b) = if lower { (x, y, a, b) } else { (y, x, b, a) };
    if log { log_beta_tail(x, y, a, b) } else { beta_tail(x, y, a, b) }
}

/// The beta distribution function.
///
/// A power series for a shape below 1, and otherwise a continued fraction. Within one standard deviation of
/// the mean, shapes that are both above 1e8 take the Cornish-Fisher expansion. All work on the log scale.
#[cfg_attr(envelope, shard(formula = beta_tail_form(x, a, b, lower, log)))]
pub fn pbeta(x: f64, a: f64, b: f64, lower: bool, log: bool) -> f64 {
    // At an end of the support, R's answer is the same for shapes of 0 as for any others.
    let is_at_end = (x <= 0.0 || x >= 1.0) && a >= 0.0 && b >= 0.0;
    let (a, b) = if is_at_end { (1.0, 1.0) } else { (a, b) };
    beta_tail_form(x, a, b, lower, log)
}

/// The form of [`pbeta`] that the compiler sees through.
pub fn beta_tail_form(x: f64, a: f64, b: f64, lower: bool, log: bool) -> f64 {
    let x = x.clamp(0.0, 1.0);
    either_beta_tail(x, 1.0 - x, a, b, lower, log)
}
