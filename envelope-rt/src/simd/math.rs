//! The few elementary functions that the runtime's own loops need on vectors.

use super::lanes::Lanes;
use envelope_shards::{EXP_SERIES, LN_2_HEAD, LN_2_TAIL};
use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

/// Eleven terms of each series leave an error under 1e-17 on the range where it is used.
pub const TERMS: usize = 11;
/// The series of `atanh(s) / s` in `s^2`.
const ATANH: [f64; TERMS] = {
    let mut terms = [0.0; TERMS];
    let mut power = 0;
    while power < TERMS {
        terms[power] = 1.0 / (2 * power + 1) as f64;
        power += 1;
    }
    terms
};
/// Below this, the exponential is 0.
const UNDERFLOW: f64 = -746.0;

#[inline(always)]
pub fn series<V: Lanes>(terms: &[f64; TERMS], x: V) -> V {
    let mut sum = V::splat(terms[TERMS - 1]);
    for power in (0..TERMS - 1).rev() {
        sum = sum.mul_add(x, V::splat(terms[power]));
    }
    sum
}

/// The logarithm of a positive number that is not subnormal.
#[inline(always)]
pub fn logarithm<V: Lanes>(x: V) -> V {
    let exponent = (x * V::splat(SQRT_2)).binary_exponent();
    let near_one = x.scale_binary(-exponent);
    let s = (near_one - V::splat(1.0)) / (near_one + V::splat(1.0));
    exponent.mul_add(V::splat(LN_2), (s + s) * series(&ATANH, s * s))
}

/// The exponential of a number that is not positive.
#[inline(always)]
pub fn exponential<V: Lanes>(x: V) -> V {
    let x = V::select(x.less(V::splat(UNDERFLOW)), V::splat(UNDERFLOW), x);
    let k = x.mul_add(V::splat(LOG2_E), V::splat(0.5)).floor();
    let r = k.mul_add(V::splat(-LN_2_TAIL), k.mul_add(V::splat(-LN_2_HEAD), x));
    let mut sum = V::splat(EXP_SERIES[0]);
    for coefficient in &EXP_SERIES[1..] {
        sum = sum.mul_add(r, V::splat(*coefficient));
    }
    ((r * r).mul_add(sum, r) + V::splat(1.0)).scale_binary(k)
}
