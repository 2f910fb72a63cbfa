//! The operations that each back end supplies in its own way.

const EXPONENT_BIAS: i64 = 1023;
const MANTISSA_BITS: u32 = 52;

/// `a * b + c`, fused where the hardware does so at no cost. Callers must be accurate either way.
#[inline(always)]
pub fn mad(a: f64, b: f64, c: f64) -> f64 {
    a * b + c
}

/// `x * 2^k` for a whole `k` within ±2044. Two factors reach the subnormals and overflow properly.
#[inline(always)]
pub fn scale_binary(x: f64, k: f64) -> f64 {
    let power_of_two = |k: i64| f64::from_bits(((k + EXPONENT_BIAS) as u64) << MANTISSA_BITS);
    let k = i64::from(k as i32);
    x * power_of_two(k >> 1) * power_of_two(k - (k >> 1))
}

/// `floor(log2(x))` for a positive normal `x`.
#[inline(always)]
pub fn binary_exponent(x: f64) -> f64 {
    ((x.to_bits() >> MANTISSA_BITS) as i64 - EXPONENT_BIAS) as f64
}

/// `2^k`, given `k + 1023` in the last bits of a double. It is 0 at `k = -1023`.
#[inline(always)]
pub fn power_of_two(biased: f64) -> f64 {
    f64::from_bits(biased.to_bits() << MANTISSA_BITS)
}

/// `a / b` to 2 ulp. It may be NaN if `b` is infinite or subnormal, and 0 if `1 / b` is subnormal.
#[inline(always)]
pub fn quick_quotient(a: f64, b: f64) -> f64 {
    a / b
}
