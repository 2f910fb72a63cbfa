//! Owns opencl3's objects without their destructors, which panic when a lost device fails to release them.

use opencl3::command_queue::{CommandQueue, release_command_queue};
use opencl3::context::{Context, context::release_context};
use opencl3::event::{Event, release_event};
use opencl3::kernel::{Kernel, release_kernel};
use opencl3::memory::{Buffer, ClMem, release_mem_object};
use opencl3::program::{Program, release_program};
use std::mem::ManuallyDrop;
use std::ops::Deref;

pub trait Release {
    /// Gives up the object's reference. If that fails, there is nothing left to try.
    ///
    /// # Safety
    ///
    /// The object must not be used or dropped afterwards.
    unsafe fn release(&self);
}

macro_rules! releases {
    ($($object:ty => $release:ident,)*) => {$(
        impl Release for $object {
            unsafe fn release(&self) {
                // SAFETY: the object owns one reference, and the caller does not use it again.
                unsafe { $release(self.get()).ok() };
            }
        }
    )*};
}

releases! {
    Context => release_context,
    CommandQueue => release_command_queue,
    Event => release_event,
    Buffer<u8> => release_mem_object,
    Program => release_program,
    Kernel => release_kernel,
}

/// Skipping the destructor leaks a context's list of one device, which is eight bytes. The other objects
/// hold no memory of their own.
pub struct Handle<T: Release>(ManuallyDrop<T>);

impl<T: Release> Handle<T> {
    pub fn new(object: T) -> Self {
        Handle(ManuallyDrop::new(object))
    }
}

impl<T: Release> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Release> Drop for Handle<T> {
    fn drop(&mut self) {
        // SAFETY: nothing uses the object after this, and its own destructor never runs.
        unsafe { self.0.release() };
    }
}
