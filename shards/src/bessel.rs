//! The modified Bessel functions. Each is computed as the logarithm of its scaled form, from `ln x`.
//!
//! The compiler derives all their derivatives from these steps. Whatever only chooses where to sum is rounded
//! down to a whole number, and so has no slope.

use crate::*;
use std::f64::consts::{FRAC_2_PI, LN_2};

/// From this `hypot(x, nu)` on, four terms of Debye's expansion are right to 2e-15.
const DEBYE_FROM: f64 = 3000.0;
/// Debye's polynomials in `(nu / hypot(x, nu))^2`.
const DEBYE_1: [f64; 2] = [-5.0 / 24.0, 3.0 / 24.0];
const DEBYE_2: [f64; 3] = [385.0 / 1152.0, -462.0 / 1152.0, 81.0 / 1152.0];
const DEBYE_3: [f64; 4] =
    [-425425.0 / 414720.0, 765765.0 / 414720.0, -369603.0 / 414720.0, 30375.0 / 414720.0];
/// From this logarithm on, `asinh(r)` rounds to `ln 2r`.
const ASINH_IS_LN_FROM: f64 = 20.0;
/// The exponential of this is still finite.
const LARGE_EXPONENT: f64 = 700.0;
/// Below [`DEBYE_FROM`], the series needs only a third as many terms on each side of its largest.
const MOST_BESSEL_TERMS: i32 = 1000;
/// The integral's steps on each side of its peak. With an order near 0, these reach down to `ln x = -8000`.
const MOST_BESSEL_STEPS: i32 = 50_000;

/// `asinh(nu / x)`.
pub fn bessel_angle(ln_x: f64, nu: f64) -> f64 {
    if nu > 0.0 && nu.ln() - ln_x > ASINH_IS_LN_FROM {
        return LN_2 + nu.ln() - ln_x;
    }
    (nu * (-ln_x).min(LARGE_EXPONENT).exp()).asinh()
}

/// Whether [`bessel_by_debye`] holds.
pub fn is_in_debye_range(ln_x: f64, nu: f64) -> bool {
    (2.0 * ln_x).exp() + nu * nu > DEBYE_FROM * DEBYE_FROM
}

/// `ln(e^-x I)` for a `sign` of 1, and `ln(e^x K / π)` for -1, by Debye's uniform expansion.
pub fn bessel_by_debye(ln_x: f64, nu: f64, sign: f64) -> f64 {
    let angle = bessel_angle(ln_x, nu);
    let ln_radius = ln_x + angle + log1pexp(-2.0 * angle) - LN_2;
    let w = sign * (-ln_radius).exp();
    let z = angle.tanh() * angle.tanh();
    let later = polynomial(z, &DEBYE_2) + w * polynomial(z, &DEBYE_3);
    let series = w * (polynomial(z, &DEBYE_1) + w * later);
    sign * nu * ((0.5 * angle).tanh() - angle) - 0.5 * ln_radius - M_LN_SQRT_2PI + log1p(series)
}

/// `ln(e^-x I)` for `nu > -1`. Each term of its series is a product of two Poisson probabilities.
#[cfg_attr(envelope, shard(derivative(), derives_rest))]
pub fn log_scaled_bessel_i(ln_x: f64, nu: f64) -> f64 {
    if (ln_x + nu).is_nan() {
        return f64::NAN;
    }
    if ln_x == f64::NEG_INFINITY {
        return times_unless_zero(nu, ln_x);
    }
    if is_in_debye_range(ln_x, nu) {
        return bessel_by_debye(ln_x, nu, 1.0);
    }
    let half = 0.5 * ln_x.exp();
    let peak = ((half * half + 0.25 * nu * nu).sqrt() - 0.5 * nu).floor();
    let mut sum = 1.0;
    let mut above = 1.0;
    let mut below = 1.0;
    for step in 0..MOST_BESSEL_TERMS {
        let high = peak + 1.0 + step as f64;
        let low = peak - step as f64;
        above *= half / high * half / (high + nu);
        below = if low > 0.0 { below * (low / half) * ((low + nu) / half) } else { 0.0 };
        sum += above + below;
        if above + below < NEGLIGIBLE_TERM * sum {
            break;
        }
    }
    if peak < 1.0 {
        return nu * (ln_x - LN_2) - lgamma_positive(nu + 1.0) - 2.0 * half + sum.ln();
    }
    log_poisson_term(peak, half) + log_poisson_term(peak + nu, half) + sum.ln()
}

/// `nu t - x (cosh t - 1)`.
pub fn bessel_k_exponent(t: f64, ln_x: f64, nu: f64) -> f64 {
    let shortfall = expm1(-t.abs());
    nu * t - 0.5 * (ln_x + t.abs()).exp() * shortfall * shortfall
}

/// `ln(e^x K)` for `nu >= 0`. It is half the integral of the exponential of [`bessel_k_exponent`], on which
/// the trapezoid rule converges geometrically.
#[cfg_attr(envelope, shard(derivative(), derives_rest))]
pub fn log_scaled_bessel_k(ln_x: f64, nu: f64) -> f64 {
    if (ln_x + nu).is_nan() {
        return f64::NAN;
    }
    if ln_x == f64::NEG_INFINITY {
        return f64::INFINITY;
    }
    if is_in_debye_range(ln_x, nu) {
        return M_LN_PI + bessel_by_debye(ln_x, nu, -1.0);
    }
    // This many steps for each unit of `t` leave an error below 1e-19, for a narrow peak as for a wide one.
    let density = (2.5 * (ln_x.exp() + nu) + 36.0).sqrt().floor();
    let centre = (bessel_angle(ln_x, nu) * density).floor();
    let height = bessel_k_exponent(centre / density, ln_x, nu).floor();
    let mut sum = 0.0;
    for side in 0..2 {
        for step in 0..MOST_BESSEL_STEPS {
            let place = if side == 0 { centre - step as f64 } else { centre + 1.0 + step as f64 };
            let term = (bessel_k_exponent(place / density, ln_x, nu) - height).exp();
            sum += term;
            if term < NEGLIGIBLE_TERM * sum {
                break;
            }
            if step + 1 == MOST_BESSEL_STEPS {
                return f64::NAN;
            }
        }
    }
    height + (0.5 * sum / density).ln()
}

/// The modified Bessel function of the first kind, times `e^-x` if `scaled`.
///
/// Its power series, summed outwards from the largest term, or Debye's expansion if `hypot(x, nu)` is above
/// 3,000. An order of -1 or less is reflected through [`bessel_k`].
#[cfg_attr(envelope, shard(formula = bessel_i_form(x, nu, scaled)))]
pub fn bessel_i(x: f64, nu: f64, scaled: bool) -> f64 {
    if x == f64::INFINITY && nu.is_finite() && !scaled { x } else { bessel_i_form(x, nu, scaled) }
}

/// The form of [`bessel_i`] that the compiler sees through.
pub fn bessel_i_form(x: f64, nu: f64, scaled: bool) -> f64 {
    let growth = if scaled { 0.0 } else { x };
    if nu > -1.0 {
        return (log_scaled_bessel_i(x.ln(), nu) + growth).exp();
    }
    let falling = (log_scaled_bessel_k(x.ln(), -nu) - if scaled { 2.0 * x } else { x }).exp();
    (log_scaled_bessel_i(x.ln(), -nu) + growth).exp()
        + times_unless_zero(FRAC_2_PI * sin_pi(-nu), falling)
}

/// The modified Bessel function of the second kind, times `e^x` if `scaled`.
///
/// The trapezoid rule on its integral over `cosh`, or Debye's expansion if `hypot(x, nu)` is above 3,000.
pub fn bessel_k(x: f64, nu: f64, scaled: bool) -> f64 {
    (log_scaled_bessel_k(x.ln(), nu.abs()) - if scaled { 0.0 } else { x }).exp()
}
