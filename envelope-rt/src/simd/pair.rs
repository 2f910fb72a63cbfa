//! Two vectors, or two masks, used as one.

use super::Lanes;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

/// Four registers in step, so that their chains of dependent instructions overlap.
pub type Quad<R> = Pair<Pair<R>>;

#[derive(Clone, Copy)]
pub struct Pair<T>(T, T);

macro_rules! on_both_halves {
    ($(fn $name:ident($($other:ident),*) -> $output:ty;)*) => {$(
        #[inline(always)]
        fn $name(self $(, $other: Self)*) -> $output {
            Pair(self.0.$name($($other.0),*), self.1.$name($($other.1),*))
        }
    )*};
}

macro_rules! operators {
    ($($operator:ident $name:ident($($other:ident)?);)*) => {$(
        impl<T: $operator<Output = T>> $operator for Pair<T> {
            type Output = Self;
            on_both_halves!(fn $name($($other)?) -> Self;);
        }
    )*};
}

operators! {
    Add add(other);
    Sub sub(other);
    Mul mul(other);
    Div div(other);
    BitAnd bitand(other);
    BitOr bitor(other);
    Neg neg();
    Not not();
}

impl<T: Lanes> Lanes for Pair<T> {
    type Mask = Pair<T::Mask>;
    const LANES: usize = 2 * T::LANES;

    on_both_halves! {
        fn mul_add(factor, addend) -> Self;
        fn abs() -> Self;
        fn sqrt() -> Self;
        fn floor() -> Self;
        fn scale_binary(k) -> Self;
        fn binary_exponent() -> Self;
        fn power_of_two() -> Self;
        fn less(other) -> Self::Mask;
        fn less_or_equal(other) -> Self::Mask;
        fn equal(other) -> Self::Mask;
    }

    #[inline(always)]
    fn total(self) -> f64 {
        (self.0 + self.1).total()
    }
    #[inline(always)]
    fn splat(value: f64) -> Self {
        let half = T::splat(value);
        Pair(half, half)
    }
    #[inline(always)]
    fn load(source: &[f64]) -> Self {
        Pair(T::load(source), T::load(&source[T::LANES..]))
    }
    #[inline(always)]
    fn store(self, target: &mut [f64]) {
        self.0.store(target);
        self.1.store(&mut target[T::LANES..]);
    }
    #[inline(always)]
    fn bits(mask: Self::Mask) -> u32 {
        T::bits(mask.0) | T::bits(mask.1) << T::LANES
    }
    #[inline(always)]
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
        Pair(T::select(mask.0, yes.0, no.0), T::select(mask.1, yes.1, no.1))
    }
}
