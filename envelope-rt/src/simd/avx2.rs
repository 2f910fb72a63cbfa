//! AVX2 registers.
//!
//! The types are private, and reach other code only as the `R` of a task that [`run`] runs. So their
//! methods never execute on a CPU that lacks the instructions.

use super::intrinsics::{methods, operators};
use super::lanes::{Lanes, TWO_TO_52, TWO_TO_52_PLUS_BIAS, Task, align_stack};
use std::arch::x86_64::*;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

#[target_feature(enable = "avx2,fma")]
pub fn run(task: impl Task) {
    align_stack();
    task.run::<Ymm>();
}

#[derive(Clone, Copy)]
struct Ymm(__m256d);

#[derive(Clone, Copy)]
struct YmmMask(__m256d);

operators! {
    Add add for Ymm: _mm256_add_pd;
    Sub sub for Ymm: _mm256_sub_pd;
    Mul mul for Ymm: _mm256_mul_pd;
    Div div for Ymm: _mm256_div_pd;
    BitAnd bitand for YmmMask: _mm256_and_pd;
    BitOr bitor for YmmMask: _mm256_or_pd;
}

impl Neg for Ymm {
    type Output = Self;
    methods!(
        fn neg(self) -> Self {
            Ymm(_mm256_xor_pd(self.0, _mm256_set1_pd(-0.0)))
        }
    );
}

impl Not for YmmMask {
    type Output = Self;
    methods!(
        fn not(self) -> Self {
            YmmMask(_mm256_xor_pd(self.0, _mm256_castsi256_pd(_mm256_set1_epi64x(-1))))
        }
    );
}

impl Lanes for Ymm {
    type Mask = YmmMask;
    const LANES: usize = 4;

    methods! {
        fn splat(value: f64) -> Self { Ymm(_mm256_set1_pd(value)) }
        fn load(source: &[f64]) -> Self { Ymm(_mm256_loadu_pd(source[..4].as_ptr())) }
        fn store(self, target: &mut [f64]) { _mm256_storeu_pd(target[..4].as_mut_ptr(), self.0) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Ymm(_mm256_fmadd_pd(self.0, factor.0, addend.0)) }
        fn abs(self) -> Self { Ymm(_mm256_andnot_pd(_mm256_set1_pd(-0.0), self.0)) }
        fn sqrt(self) -> Self { Ymm(_mm256_sqrt_pd(self.0)) }
        fn floor(self) -> Self { Ymm(_mm256_floor_pd(self.0)) }
        fn less(self, other: Self) -> YmmMask { YmmMask(_mm256_cmp_pd::<_CMP_LT_OQ>(self.0, other.0)) }
        fn less_or_equal(self, other: Self) -> YmmMask { YmmMask(_mm256_cmp_pd::<_CMP_LE_OQ>(self.0, other.0)) }
        fn equal(self, other: Self) -> YmmMask { YmmMask(_mm256_cmp_pd::<_CMP_EQ_OQ>(self.0, other.0)) }
        fn select(mask: YmmMask, yes: Self, no: Self) -> Self { Ymm(_mm256_blendv_pd(no.0, yes.0, mask.0)) }
        fn bits(mask: YmmMask) -> u32 { _mm256_movemask_pd(mask.0) as u32 }
        fn power_of_two(self) -> Self { Ymm(_mm256_castsi256_pd(_mm256_slli_epi64::<52>(_mm256_castpd_si256(self.0)))) }
        fn total(self) -> f64 {
            let halves = _mm_add_pd(_mm256_castpd256_pd128(self.0), _mm256_extractf128_pd::<1>(self.0));
            _mm_cvtsd_f64(_mm_hadd_pd(halves, halves))
        }
        fn binary_exponent(self) -> Self {
            let biased = _mm256_castsi256_pd(_mm256_srli_epi64::<52>(_mm256_castpd_si256(self.0)));
            Ymm(_mm256_or_pd(biased, _mm256_set1_pd(TWO_TO_52))) - Self::splat(TWO_TO_52_PLUS_BIAS)
        }
    }
}
