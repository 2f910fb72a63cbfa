//! The density `exp(-slope z - precision z²/2)` on an interval: one axis of a cell of an envelope.
//!
//! Everything is measured from the density's peak in the interval. Under a vague prior the normal's
//! own centre lies millions of standard deviations away, where its CDF keeps no digits.

use crate::*;

/// Where the logarithm falls by less than this, the closed form cancels and a series takes over.
const SLIGHT_FALL: f64 = 0.01;
/// A peak in an interval narrower than this many standard deviations is flat enough for uniform trials.
const FLAT_WIDTH: f64 = 2.5;
/// Rounding may move a bound by this share of the size of its terms.
const BOUND_ROUNDING: f64 = 1e-12;

/// The mass from 0 to `width`, for `slope >= 0`. The measured relative error is below 1e-12.
pub fn falling_mass(slope: f64, precision: f64, width: f64) -> f64 {
    if width == 0.0 {
        return 0.0;
    }
    let root = precision.sqrt();
    let whole = 1.0 / (slope + root * hazard_excess(slope / root));
    if width == f64::INFINITY {
        return whole;
    }
    let fall = width * (slope + 0.5 * precision * width);
    if fall < SLIGHT_FALL {
        // Hermite polynomials about the midpoint, in a = (its slope * width/2)² and b.
        let a = 0.25 * fall * fall;
        let b = 0.25 * precision * width * width;
        let second = (a * a - 6.0 * a * b + 3.0 * b * b) / 120.0;
        let third = (a * a * (a - 15.0 * b) + b * b * (45.0 * a - 15.0 * b)) / 5040.0;
        return width * (0.5 * (b - fall)).exp() * (1.0 + (a - b) / 6.0 + second + third);
    }
    let end_slope = slope + precision * width;
    whole - (-fall).exp() / (end_slope + root * hazard_excess(end_slope / root))
}

/// The logarithm of the mass from `low` to `high`. Either may be infinite.
pub fn truncated_log_mass(slope: f64, precision: f64, low: f64, high: f64) -> f64 {
    let peak = (-slope / precision).max(low).min(high);
    let tilt = if peak > low && peak < high { 0.0 } else { (slope + precision * peak).abs() };
    let mass =
        falling_mass(tilt, precision, high - peak) + falling_mass(tilt, precision, peak - low);
    mass.ln() - peak * (slope + 0.5 * precision * peak)
}

/// One trial of a rejection sampler, from two uniforms in (0, 1): an exact draw, or NaN if rejected.
///
/// The proposal replaces the quadratic by its tangent. At least a third of the trials succeed.
pub fn truncated_trial(slope: f64, precision: f64, low: f64, high: f64, u: f64, v: f64) -> f64 {
    let peak = (-slope / precision).max(low).min(high);
    let width = high - low;
    let (z, from_tangent) = if peak <= low || peak >= high {
        let tilt = (slope + precision * peak).abs();
        let tangent = (2.0 / (tilt + (tilt * tilt + 4.0 * precision).sqrt())).min(0.5 * width);
        let rate = tilt + precision * tangent;
        let offset = -(u * (-rate * width).exp_m1()).ln_1p() / rate;
        (if peak <= low { low + offset } else { high - offset }, offset - tangent)
    } else if precision * width * width < FLAT_WIDTH * FLAT_WIDTH {
        (low + u * width, low + u * width - peak)
    } else {
        let sd = 1.0 / precision.sqrt();
        let offset = -sd * (2.0 * u.min(1.0 - u)).ln();
        (if u < 0.5 { peak - offset } else { peak + offset }, offset - sd)
    };
    let chance = (-0.5 * precision * from_tangent * from_tangent).exp();
    if z >= low && z <= high && v < chance { z } else { f64::NAN }
}

/// The logarithm of a candidate's chance, where the negative log-likelihood is `value` and its lower
/// `bound` is a sum of terms of this `size`. A result above 0 is more than rounding can explain.
pub fn log_acceptance(bound: f64, size: f64, value: f64, tolerance: f64) -> f64 {
    let excess = bound - value;
    if excess.is_nan() {
        return f64::NEG_INFINITY;
    }
    if excess > tolerance + BOUND_ROUNDING * size { excess } else { excess.min(0.0) }
}
