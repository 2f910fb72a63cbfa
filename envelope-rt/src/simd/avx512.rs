//! AVX-512 registers.
//!
//! The types are private, and reach other code only as the `R` of a task that [`run`] runs. So their
//! methods never execute on a CPU that lacks the instructions.

use super::intrinsics::{methods, operators};
use super::lanes::{Lanes, Task, align_stack};
use std::arch::x86_64::*;
use std::ops::{Add, Div, Mul, Neg, Sub};

#[target_feature(enable = "avx512f,avx512dq")]
pub fn run(task: impl Task) {
    align_stack();
    task.run::<Zmm>();
}

#[derive(Clone, Copy)]
struct Zmm(__m512d);

operators! {
    Add add for Zmm: _mm512_add_pd;
    Sub sub for Zmm: _mm512_sub_pd;
    Mul mul for Zmm: _mm512_mul_pd;
    Div div for Zmm: _mm512_div_pd;
}

impl Neg for Zmm {
    type Output = Self;
    methods!(
        fn neg(self) -> Self {
            Zmm(_mm512_xor_pd(self.0, _mm512_set1_pd(-0.0)))
        }
    );
}

impl Lanes for Zmm {
    type Mask = __mmask8;
    const LANES: usize = 8;
    const REGISTERS: usize = 32;

    methods! {
        fn splat(value: f64) -> Self { Zmm(_mm512_set1_pd(value)) }
        fn load(source: &[f64]) -> Self { Zmm(_mm512_loadu_pd(source[..8].as_ptr())) }
        fn store(self, target: &mut [f64]) { _mm512_storeu_pd(target[..8].as_mut_ptr(), self.0) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Zmm(_mm512_fmadd_pd(self.0, factor.0, addend.0)) }
        fn abs(self) -> Self { Zmm(_mm512_abs_pd(self.0)) }
        fn sqrt(self) -> Self { Zmm(_mm512_sqrt_pd(self.0)) }
        fn floor(self) -> Self { Zmm(_mm512_roundscale_pd::<_MM_FROUND_FLOOR>(self.0)) }
        fn less(self, other: Self) -> u8 { _mm512_cmp_pd_mask::<_CMP_LT_OQ>(self.0, other.0) }
        fn less_or_equal(self, other: Self) -> u8 { _mm512_cmp_pd_mask::<_CMP_LE_OQ>(self.0, other.0) }
        fn equal(self, other: Self) -> u8 { _mm512_cmp_pd_mask::<_CMP_EQ_OQ>(self.0, other.0) }
        fn select(mask: u8, yes: Self, no: Self) -> Self { Zmm(_mm512_mask_blend_pd(mask, no.0, yes.0)) }
        fn bits(mask: u8) -> u32 { _cvtmask8_u32(mask) }
        fn scale_binary(self, k: Self) -> Self { Zmm(_mm512_scalef_pd(self.0, k.0)) }
        fn power_of_two(self) -> Self { Zmm(_mm512_castsi512_pd(_mm512_slli_epi64::<52>(_mm512_castpd_si512(self.0)))) }
        fn total(self) -> f64 { _mm512_reduce_add_pd(self.0) }
        fn binary_exponent(self) -> Self { Zmm(_mm512_getexp_pd(self.0)) }
    }
}
