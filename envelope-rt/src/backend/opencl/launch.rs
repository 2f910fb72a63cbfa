//! Typed buffers, and one struct for each kernel's arguments.
//!
//! `templates/src/signatures.rs` describes each kernel once. The kernel's C signature is printed from that,
//! and so are the `layout` module and the structs here.

use super::api::{RawArgument, RawBuffer};
use crate::backend::Number;
use bytemuck::Pod;
use std::marker::PhantomData;

/// The meaning and the order of a buffer's elements.
pub trait Layout {
    /// The elements as the host holds them.
    type Element: Pod + Default;
    /// Whether they are doubles that a device in single precision holds as floats.
    const FOLLOWS_PRECISION: bool;
}

/// Device memory in the layout `L`.
pub struct Buffer<L>(RawBuffer, PhantomData<L>);

impl<L> Buffer<L> {
    pub(super) fn new(raw: RawBuffer) -> Self {
        Buffer(raw, PhantomData)
    }

    pub(super) fn raw(&self) -> &RawBuffer {
        &self.0
    }

    pub(super) fn argument(&self) -> BufferRef<'_, L> {
        BufferRef(&self.0, PhantomData)
    }
}

/// A buffer as a kernel's argument.
pub struct BufferRef<'a, L>(&'a RawBuffer, PhantomData<L>);

impl<L> Clone for BufferRef<'_, L> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<L> Copy for BufferRef<'_, L> {}

/// Says that a buffer in this layout may also be passed as one in the layout `Other`.
pub trait Serves<Other> {}

// The evaluation writes its results wherever they are needed next.
impl Serves<layout::Results> for layout::Partials {}
impl Serves<layout::Results> for layout::Planes {}
impl Serves<layout::Results> for layout::Trials {}
// Points are searched for numbers that are not finite just as results are.
impl Serves<layout::Results> for layout::Coordinates {}
// A user's array holds whatever the last operation put there.
impl Serves<layout::Results> for layout::Matrices {}
impl Serves<layout::Coordinates> for layout::Matrices {}
impl Serves<layout::Counters> for layout::Matrices {}
impl Serves<layout::Flags> for layout::Matrices {}

impl<'a, L> BufferRef<'a, L> {
    pub(super) fn serving<Other>(self) -> BufferRef<'a, Other>
    where
        L: Serves<Other>,
    {
        BufferRef(self.0, PhantomData)
    }
}

/// The arguments of one kernel.
pub trait Launch<'a> {
    const KERNEL: &'static str;

    /// The arguments in the order of the kernel's parameters.
    fn arguments(self) -> Vec<RawArgument<'a>>;
}

impl<'a, L> From<BufferRef<'a, L>> for RawArgument<'a> {
    fn from(buffer: BufferRef<'a, L>) -> Self {
        RawArgument::Buffer(buffer.0)
    }
}

impl From<Number> for RawArgument<'_> {
    fn from(number: Number) -> Self {
        RawArgument::Number(number)
    }
}

impl From<f64> for RawArgument<'_> {
    fn from(number: f64) -> Self {
        Number::new(number).into()
    }
}

impl From<u64> for RawArgument<'_> {
    fn from(number: u64) -> Self {
        Number::new(number).into()
    }
}

impl From<u32> for RawArgument<'_> {
    fn from(number: u32) -> Self {
        Number::new(number).into()
    }
}

envelope_macros::launchers!();
