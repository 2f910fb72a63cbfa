//! One lane, for any processor. The compiler may still pack neighbouring ones into vectors.

use super::Lanes;

impl Lanes for f64 {
    type Mask = bool;
    const LANES: usize = 1;

    #[inline(always)]
    fn splat(value: f64) -> Self {
        value
    }
    #[inline(always)]
    fn load(source: &[f64]) -> Self {
        source[0]
    }
    #[inline(always)]
    fn store(self, target: &mut [f64]) {
        target[0] = self;
    }
    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // Without the instruction, a fused multiply-add is a slow call.
        if cfg!(any(target_arch = "aarch64", target_feature = "fma")) {
            f64::mul_add(self, factor, addend)
        } else {
            self * factor + addend
        }
    }
    #[inline(always)]
    fn abs(self) -> Self {
        f64::abs(self)
    }
    #[inline(always)]
    fn sqrt(self) -> Self {
        f64::sqrt(self)
    }
    #[inline(always)]
    fn floor(self) -> Self {
        f64::floor(self)
    }
    #[inline(always)]
    fn scale_binary(self, k: Self) -> Self {
        envelope_shards::scale_binary(self, k)
    }
    #[inline(always)]
    fn binary_exponent(self) -> Self {
        envelope_shards::binary_exponent(self)
    }
    #[inline(always)]
    fn power_of_two(self) -> Self {
        envelope_shards::power_of_two(self)
    }
    #[inline(always)]
    fn total(self) -> f64 {
        self
    }
    #[inline(always)]
    fn less(self, other: Self) -> bool {
        self < other
    }
    #[inline(always)]
    fn less_or_equal(self, other: Self) -> bool {
        self <= other
    }
    #[inline(always)]
    fn equal(self, other: Self) -> bool {
        self == other
    }
    #[inline(always)]
    fn bits(mask: bool) -> u32 {
        mask.into()
    }
    #[inline(always)]
    fn select(mask: bool, yes: Self, no: Self) -> Self {
        std::hint::select_unpredictable(mask, yes, no)
    }
}
