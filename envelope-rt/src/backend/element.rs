//! The types that an array can hold.

use bytemuck::Pod;
use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};

/// A number that an [`Array`](crate::Array) can hold: `f32`, `f64`, or an integer of 8 to 64 bits.
pub trait Element: Copy + Default + Debug + PartialEq + Send + Sync + 'static + Sealed {}

/// An entry of a [`Batch`](crate::Batch): `f64` or `f32`.
pub trait Real: Element + nalgebra::RealField + Into<f64> {}

impl Real for f32 {}
impl Real for f64 {}

/// Other crates cannot name this, and so cannot add a type that has padding or invalid bit patterns.
pub trait Sealed: Pod + UnwindSafe + RefUnwindSafe {
    #[doc(hidden)]
    const RUST: &str;
    #[doc(hidden)]
    const OPENCL: &str;
}

/// An element of any type, as a kernel takes it by value.
#[derive(Clone, Copy)]
pub struct Number {
    bytes: [u8; 8],
    size: usize,
}

impl Number {
    pub fn new<T: Element>(value: T) -> Self {
        let mut bytes = [0; 8];
        bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
        Number { bytes, size: size_of::<T>() }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.size]
    }
}

macro_rules! elements {
    ($($rust:ident $opencl:ident,)*) => {$(
        impl Element for $rust {}

        impl Sealed for $rust {
            const RUST: &str = stringify!($rust);
            const OPENCL: &str = stringify!($opencl);
        }
    )*};
}

elements! {
    i8 char, u8 uchar, i16 short, u16 ushort, i32 int, u32 uint, i64 long, u64 ulong, f32 float, f64 double,
}
