//! What a kernel takes, as a device and as its twin on the CPU see it.

use crate::backend::arrays::KernelArgument;
use crate::backend::{Device, Element, Number};
use crate::{Array, Error};
use std::sync::Arc;

/// A tuple of 1 to 16 arguments for a [`Kernel`](crate::Kernel), in the order of its parameters.
///
/// | Argument | The kernel declares | The twin gets |
/// |---|---|---|
/// | `&Array<T>` | `__global const T *`, or `__constant T *` | `&[T]` |
/// | `&mut Array<T>` | `__global T *` | `&mut [T]` |
/// | `T` | `T` | `T` |
///
/// `T` is an [`Element`]. OpenCL calls `u8` `uchar`, `u32` `uint`, `u64` `ulong`, `f64` `double`, and so on.
pub trait Arguments: for<'a> OnHost<'a> + List {}

impl<A: for<'a> OnHost<'a> + List> Arguments for A {}

pub trait OnHost<'a> {
    type View;
}

pub type TwinArguments<'a, A> = <A as OnHost<'a>>::View;

pub struct Described<'a> {
    /// How it is passed, in a signature's words: `read`, `write` or `value`.
    pub passing: &'static str,
    /// The type of number, in Rust and in OpenCL.
    pub number: [&'static str; 2],
    /// Where it lives, if it is an array.
    pub device: Option<&'a Arc<dyn Device>>,
    pub value: KernelArgument<'a>,
}

pub trait List: for<'a> OnHost<'a> {
    fn describe(&self) -> Vec<Described<'_>>;
    /// Runs the twin, on copies of any arrays that are on a device.
    fn lend(&mut self, twin: impl FnOnce(TwinArguments<'_, Self>)) -> Result<(), Error>;
}

pub trait Argument: for<'a> OnHost<'a> {
    /// The copy that the host needs in order to see the argument, if any.
    type Copied;

    fn describe(&self) -> Described<'_>;
    fn fetch(&self) -> Result<Self::Copied, Error>;
    fn view<'a>(&'a mut self, copied: &'a mut Self::Copied) -> TwinArguments<'a, Self>;

    fn store(&mut self, _: Self::Copied) -> Result<(), Error> {
        Ok(())
    }
}

impl<T: Element> Array<T> {
    fn described(&self, passing: &'static str) -> Described<'_> {
        let value = KernelArgument::Array(&*self.memory);
        Described { passing, number: [T::RUST, T::OPENCL], device: Some(&self.device), value }
    }

    fn copy_from_device(&self) -> Result<Option<Vec<T>>, Error> {
        self.on_host().is_none().then(|| self.to_vec()).transpose()
    }
}

impl<'a, T: Element> OnHost<'a> for &Array<T> {
    type View = &'a [T];
}

impl<T: Element> Argument for &Array<T> {
    type Copied = Option<Vec<T>>;

    fn describe(&self) -> Described<'_> {
        self.described("read")
    }

    fn fetch(&self) -> Result<Self::Copied, Error> {
        self.copy_from_device()
    }

    fn view<'a>(&'a mut self, copied: &'a mut Self::Copied) -> &'a [T] {
        self.on_host().or(copied.as_deref()).unwrap_or_default()
    }
}

impl<'a, T: Element> OnHost<'a> for &mut Array<T> {
    type View = &'a mut [T];
}

impl<T: Element> Argument for &mut Array<T> {
    type Copied = Option<Vec<T>>;

    fn describe(&self) -> Described<'_> {
        self.described("write")
    }

    fn fetch(&self) -> Result<Self::Copied, Error> {
        self.copy_from_device()
    }

    fn view<'a>(&'a mut self, copied: &'a mut Self::Copied) -> &'a mut [T] {
        self.on_host_mut().or(copied.as_deref_mut()).unwrap_or_default()
    }

    fn store(&mut self, copied: Self::Copied) -> Result<(), Error> {
        copied.map_or(Ok(()), |elements| self.copy_from(&elements))
    }
}

macro_rules! numbers {
    ($($number:ident)*) => {$(
        impl OnHost<'_> for $number {
            type View = $number;
        }

        impl Argument for $number {
            type Copied = ();

            fn describe(&self) -> Described<'_> {
                use crate::backend::Sealed;
                let number = [Self::RUST, Self::OPENCL];
                let value = KernelArgument::Number(Number::new(*self));
                Described { passing: "value", number, device: None, value }
            }

            fn fetch(&self) -> Result<(), Error> {
                Ok(())
            }

            fn view(&mut self, (): &mut ()) -> $number {
                *self
            }
        }
    )*};
}

numbers!(i8 u8 i16 u16 i32 u32 i64 u64 f32 f64);

/// Implements the traits for the tuple of the first list, and then for longer ones.
macro_rules! tuples {
    ([$($name:ident $index:tt)*] $($rest:tt)*) => {
        impl<'a, $($name: Argument),*> OnHost<'a> for ($($name,)*) {
            type View = ($(TwinArguments<'a, $name>,)*);
        }

        impl<$($name: Argument),*> List for ($($name,)*) {
            fn describe(&self) -> Vec<Described<'_>> {
                vec![$(self.$index.describe()),*]
            }

            fn lend(&mut self, twin: impl FnOnce(TwinArguments<'_, Self>)) -> Result<(), Error> {
                let mut copied = ($(self.$index.fetch()?,)*);
                twin(($(self.$index.view(&mut copied.$index),)*));
                $(self.$index.store(copied.$index)?;)*
                Ok(())
            }
        }

        tuples!(@longer [$($name $index)*] $($rest)*);
    };
    (@longer [$($known:tt)*] $name:ident $index:tt $($rest:tt)*) => {
        tuples!([$($known)* $name $index] $($rest)*);
    };
    (@longer $known:tt) => {};
}

tuples!([A 0] B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11 M 12 N 13 O 14 P 15);
