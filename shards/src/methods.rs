//! What the methods of `f64` mean to the compiler: `x.name(..)` calls `f64_name(x, ..)`.
//!
//! Inside its own function, a method stands for the platform's routine of that name.

use crate::*;
use std::f64::consts::{LN_2, LOG2_E, LOG10_E, PI};

/// [`f64::recip`]
#[inline]
pub fn f64_recip(x: f64) -> f64 {
    1.0 / x
}

/// [`f64::log`]
#[inline]
pub fn f64_log(x: f64, base: f64) -> f64 {
    x.ln() / base.ln()
}

/// [`f64::log2`]
#[inline]
pub fn f64_log2(x: f64) -> f64 {
    x.ln() * LOG2_E
}

/// [`f64::log10`]
#[inline]
pub fn f64_log10(x: f64) -> f64 {
    x.ln() * LOG10_E
}

/// [`f64::exp2`]
#[inline]
pub fn f64_exp2(x: f64) -> f64 {
    (x * LN_2).exp()
}

/// [`f64::max`]
#[inline]
pub fn f64_max(x: f64, y: f64) -> f64 {
    let larger = if x > y { x } else { y };
    if y.is_nan() { x } else { larger }
}

/// [`f64::min`]
#[inline]
pub fn f64_min(x: f64, y: f64) -> f64 {
    let smaller = if x < y { x } else { y };
    if y.is_nan() { x } else { smaller }
}

/// [`f64::clamp`]
#[inline]
pub fn f64_clamp(x: f64, low: f64, high: f64) -> f64 {
    let raised = if x < low { low } else { x };
    if raised > high { high } else { raised }
}

/// [`f64::copysign`]
#[inline]
pub fn f64_copysign(x: f64, sign: f64) -> f64 {
    if sign < 0.0 || 1.0 / sign < 0.0 { -x.abs() } else { x.abs() }
}

/// [`f64::signum`]
#[inline]
pub fn f64_signum(x: f64) -> f64 {
    if x.is_nan() { x } else { 1.0_f64.copysign(x) }
}

/// [`f64::ceil`]
#[inline]
pub fn f64_ceil(x: f64) -> f64 {
    -(-x).floor()
}

/// [`f64::trunc`]
#[inline]
pub fn f64_trunc(x: f64) -> f64 {
    if x < 0.0 { x.ceil() } else { x.floor() }
}

/// [`f64::fract`]
#[inline]
pub fn f64_fract(x: f64) -> f64 {
    x - x.trunc()
}

/// [`f64::round`]
#[inline]
pub fn f64_round(x: f64) -> f64 {
    let below = x.abs().floor();
    let size = if x.abs() - below >= 0.5 { below + 1.0 } else { below };
    if x < 0.0 { -size } else { size }
}

/// [`f64::to_radians`]
#[inline]
pub fn f64_to_radians(x: f64) -> f64 {
    x * (PI / 180.0)
}

/// [`f64::to_degrees`]
#[inline]
pub fn f64_to_degrees(x: f64) -> f64 {
    x * (180.0 / PI)
}

/// [`f64::is_finite`]
#[inline]
pub fn f64_is_finite(x: f64) -> bool {
    x.abs() < f64::INFINITY
}

/// [`f64::is_infinite`]
#[inline]
pub fn f64_is_infinite(x: f64) -> bool {
    x.abs() == f64::INFINITY
}

/// [`f64::cosh`]
#[inline]
pub fn f64_cosh(x: f64) -> f64 {
    0.5 * (x.exp() + (-x).exp())
}

/// [`f64::sinh`]
#[cfg_attr(envelope, shard(monotone, derivative = x.cosh()))]
#[inline]
pub fn f64_sinh(x: f64) -> f64 {
    0.5 * (expm1(x) - expm1(-x))
}

/// [`f64::tanh`]
#[cfg_attr(envelope, shard(
    monotone,
    derivative = 4.0 * logistic(2.0 * x) * logistic(-2.0 * x),
    complement = 2.0 * logistic(-2.0 * x),
))]
#[inline]
pub fn f64_tanh(x: f64) -> f64 {
    let m = expm1(-2.0 * x.abs());
    let size = -m / (2.0 + m);
    if x < 0.0 { -size } else { size }
}

/// [`f64::sin`]
#[cfg_attr(envelope, shard(derivative = x.cos()))]
#[inline]
pub fn f64_sin(x: f64) -> f64 {
    x.sin()
}

/// [`f64::cos`]
#[cfg_attr(envelope, shard(derivative = -x.sin()))]
#[inline]
pub fn f64_cos(x: f64) -> f64 {
    x.cos()
}

/// [`f64::tan`]
#[cfg_attr(envelope, shard(derivative = 1.0 + x.tan().powi(2)))]
#[inline]
pub fn f64_tan(x: f64) -> f64 {
    x.tan()
}

/// [`f64::asin`]
#[cfg_attr(envelope, shard(derivative = 1.0 / (1.0 - x * x).sqrt()))]
#[inline]
pub fn f64_asin(x: f64) -> f64 {
    x.asin()
}

/// [`f64::acos`]
#[cfg_attr(envelope, shard(derivative = -1.0 / (1.0 - x * x).sqrt()))]
#[inline]
pub fn f64_acos(x: f64) -> f64 {
    x.acos()
}

/// [`f64::asinh`]
#[cfg_attr(envelope, shard(derivative = 1.0 / x.hypot(1.0)))]
#[inline]
pub fn f64_asinh(x: f64) -> f64 {
    x.asinh()
}

/// [`f64::acosh`]
#[cfg_attr(envelope, shard(derivative = 1.0 / (x - 1.0).sqrt() / (x + 1.0).sqrt()))]
#[inline]
pub fn f64_acosh(x: f64) -> f64 {
    x.acosh()
}

/// [`f64::atanh`]
#[cfg_attr(envelope, shard(derivative = 1.0 / (1.0 - x * x)))]
#[inline]
pub fn f64_atanh(x: f64) -> f64 {
    x.atanh()
}

/// [`f64::cbrt`]
#[cfg_attr(envelope, shard(derivative = 1.0 / (3.0 * x.cbrt().powi(2))))]
#[inline]
pub fn f64_cbrt(x: f64) -> f64 {
    x.cbrt()
}

/// [`f64::hypot`]
#[cfg_attr(envelope, shard(derivative(x = x / x.hypot(y), y = y / x.hypot(y))))]
#[inline]
pub fn f64_hypot(x: f64, y: f64) -> f64 {
    x.hypot(y)
}

/// [`f64::atan2`]
#[cfg_attr(envelope, shard(derivative(y = x / (x * x + y * y), x = -y / (x * x + y * y))))]
#[inline]
pub fn f64_atan2(y: f64, x: f64) -> f64 {
    y.atan2(x)
}

/// [`f64::powf`]
#[cfg_attr(envelope, shard(derivative(
    x = times_unless_zero(power, x.powf(power - 1.0)),
    power = times_unless_zero(x.powf(power), x.ln()),
)))]
#[inline]
pub fn f64_powf(x: f64, power: f64) -> f64 {
    x.powf(power)
}

/// `x % y`
#[cfg_attr(envelope, shard(derivative(x = 1.0, y = -(x / y).trunc())))]
#[inline]
pub fn f64_rem(x: f64, y: f64) -> f64 {
    x % y
}
