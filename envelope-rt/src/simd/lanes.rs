//! What every vector of doubles can do.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

/// The most lanes of any vector: four AVX-512 registers.
pub const MOST_LANES: usize = 32;
/// Added to a small whole number, this leaves that number's biased exponent in the low bits.
pub const TWO_TO_52_PLUS_BIAS: f64 = TWO_TO_52 + 1023.0;
pub const TWO_TO_52: f64 = (1_u64 << 52) as f64;

/// Several doubles, on which every operation works lane by lane.
///
/// Everything between a task and these methods must be `#[inline(always)]`: only inlined code
/// inherits the instruction set.
#[doc(hidden)]
pub trait Lanes:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    type Mask: Copy
        + BitAnd<Output = Self::Mask>
        + BitOr<Output = Self::Mask>
        + Not<Output = Self::Mask>;
    const LANES: usize;
    /// How many such registers the processor has.
    const REGISTERS: usize = 16;

    fn splat(value: f64) -> Self;
    fn load(source: &[f64]) -> Self;
    fn store(self, target: &mut [f64]);
    /// Computes `self * factor + addend`. It is fused where the hardware does that at no cost.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn binary_exponent(self) -> Self;
    fn power_of_two(self) -> Self;
    /// The sum of the lanes.
    fn total(self) -> f64;
    fn less(self, other: Self) -> Self::Mask;
    fn less_or_equal(self, other: Self) -> Self::Mask;
    fn equal(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    /// One bit for each lane, with the first lane in the lowest.
    fn bits(mask: Self::Mask) -> u32;

    /// Computes `self * 2^k` in two steps, so that neither power overflows.
    #[inline(always)]
    fn scale_binary(self, k: Self) -> Self {
        let half = (k * Self::splat(0.5)).floor();
        let bias = Self::splat(TWO_TO_52_PLUS_BIAS);
        self * (half + bias).power_of_two() * (k - half + bias).power_of_two()
    }

    #[inline(always)]
    fn flag(value: bool) -> Self::Mask {
        Self::splat(f64::from(value)).equal(Self::splat(1.0))
    }

    #[inline(always)]
    fn indicator(mask: Self::Mask) -> Self {
        Self::select(mask, Self::splat(1.0), Self::splat(0.0))
    }

    /// Applies a scalar function to one lane after another.
    #[inline(always)]
    fn each<const N: usize>(arguments: [Self; N], function: impl Fn([f64; N]) -> f64) -> Self {
        let mut inputs = [[0.0; MOST_LANES]; N];
        for index in 0..N {
            arguments[index].store(&mut inputs[index]);
        }
        let mut results = [0.0; MOST_LANES];
        for_each_lane(&inputs, &function, &mut results[..Self::LANES]);
        Self::load(&results)
    }
}

#[inline(never)]
fn for_each_lane<const N: usize>(
    inputs: &[[f64; MOST_LANES]; N],
    function: &dyn Fn([f64; N]) -> f64,
    results: &mut [f64],
) {
    for (lane, result) in results.iter_mut().enumerate() {
        *result = function(std::array::from_fn(|index| inputs[index][lane]));
    }
}

/// Makes the calling function align its stack to a cache line. LLVM does that only for a local that needs it, and
/// otherwise spills registers across lines.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn align_stack() {
    #[repr(align(64))]
    struct CacheLine(#[expect(dead_code)] u8);

    std::hint::black_box(&mut CacheLine(0));
}

/// Work that is compiled once for each instruction set. `R` is one register.
pub trait Task {
    fn run<R: Lanes>(self);
}
