//! NEON registers. This module is compiled only for targets on which every processor has them.

use super::intrinsics::{methods, operators};
use super::lanes::{Lanes, TWO_TO_52, TWO_TO_52_PLUS_BIAS};
use std::arch::aarch64::*;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

#[derive(Clone, Copy)]
pub struct Neon(float64x2_t);

#[derive(Clone, Copy)]
pub struct NeonMask(uint64x2_t);

operators! {
    Add add for Neon: vaddq_f64;
    Sub sub for Neon: vsubq_f64;
    Mul mul for Neon: vmulq_f64;
    Div div for Neon: vdivq_f64;
    BitAnd bitand for NeonMask: vandq_u64;
    BitOr bitor for NeonMask: vorrq_u64;
}

impl Neg for Neon {
    type Output = Self;
    methods!(
        fn neg(self) -> Self {
            Neon(vnegq_f64(self.0))
        }
    );
}

impl Not for NeonMask {
    type Output = Self;
    methods!(
        fn not(self) -> Self {
            NeonMask(vceqzq_u64(self.0))
        }
    );
}

impl Lanes for Neon {
    type Mask = NeonMask;
    const LANES: usize = 2;
    const REGISTERS: usize = 32;

    methods! {
        fn splat(value: f64) -> Self { Neon(vdupq_n_f64(value)) }
        fn load(source: &[f64]) -> Self { Neon(vld1q_f64(source[..2].as_ptr())) }
        fn store(self, target: &mut [f64]) { vst1q_f64(target[..2].as_mut_ptr(), self.0) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Neon(vfmaq_f64(addend.0, self.0, factor.0)) }
        fn abs(self) -> Self { Neon(vabsq_f64(self.0)) }
        fn sqrt(self) -> Self { Neon(vsqrtq_f64(self.0)) }
        fn floor(self) -> Self { Neon(vrndmq_f64(self.0)) }
        fn less(self, other: Self) -> NeonMask { NeonMask(vcltq_f64(self.0, other.0)) }
        fn less_or_equal(self, other: Self) -> NeonMask { NeonMask(vcleq_f64(self.0, other.0)) }
        fn equal(self, other: Self) -> NeonMask { NeonMask(vceqq_f64(self.0, other.0)) }
        fn select(mask: NeonMask, yes: Self, no: Self) -> Self { Neon(vbslq_f64(mask.0, yes.0, no.0)) }
        fn bits(mask: NeonMask) -> u32 { (vgetq_lane_u64::<0>(mask.0) & 1 | vgetq_lane_u64::<1>(mask.0) & 2) as u32 }
        fn power_of_two(self) -> Self { Neon(vreinterpretq_f64_u64(vshlq_n_u64::<52>(vreinterpretq_u64_f64(self.0)))) }
        fn total(self) -> f64 { vaddvq_f64(self.0) }
        fn binary_exponent(self) -> Self {
            let biased = vshrq_n_u64::<52>(vreinterpretq_u64_f64(self.0));
            Neon(vreinterpretq_f64_u64(vorrq_u64(biased, vdupq_n_u64(TWO_TO_52.to_bits())))) - Self::splat(TWO_TO_52_PLUS_BIAS)
        }
    }
}
