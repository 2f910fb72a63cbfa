//! An array in the memory of one device.

use crate::backend::arrays::{Arrays, Extent, Memory, host_zeros};
use crate::backend::{Backend, Device, Element};
use crate::{Engine, Error};
use bytemuck::{cast_slice, cast_slice_mut};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// Numbers that live where an [`Engine`] runs: on its first device, or else in host memory. Either way,
/// they are reached only by copying all of them, or by a [`Kernel`](crate::Kernel).
///
/// ```
/// let engine = envelope_rt::Engine::auto();
/// let mut array = engine.array(&[1_u32, 2, 3])?;
/// array.copy_from(&[4, 5, 6])?;
/// assert_eq!(array.to_vec()?, [4, 5, 6]);
/// # Ok::<(), envelope_rt::Error>(())
/// ```
pub struct Array<T: Element> {
    pub(crate) device: Arc<dyn Device>,
    pub(crate) memory: Box<dyn Memory>,
    length: usize,
    element: PhantomData<T>,
}

impl Engine {
    /// Copies numbers to where this engine runs.
    ///
    /// # Errors
    ///
    /// Returns [`TooLarge`](crate::ErrorKind::TooLarge) if the numbers do not fit, and
    /// [`Device`](crate::ErrorKind::Device) if the device fails.
    pub fn array<T: Element>(&self, values: &[T]) -> Result<Array<T>, Error> {
        Array::copied(&self.home().0, values)
    }

    /// An array of zeros, made where this engine runs.
    ///
    /// # Errors
    ///
    /// Fails as [`array`](Self::array) does.
    pub fn zeros<T: Element>(&self, length: usize) -> Result<Array<T>, Error> {
        Array::zeros(&self.home().0, length)
    }

    /// Returns the device that holds this engine's arrays, and why. It is the first device, or the host if
    /// that one cannot hold arrays.
    pub(crate) fn home(&self) -> (Arc<dyn Device>, String) {
        let device = &self.devices[0];
        match device.clone().arrays().and_then(|_| device.require_sound()) {
            Err(failure) if self.falls_back => (self.host.clone(), failure.to_string()),
            // An engine that may not fall back stays on its device, whose errors the user then sees.
            _ => (device.clone(), self.reason.clone()),
        }
    }
}

/// Checks that the argument of this name, which lives on `device`, can be used on `wanted`.
pub fn require_same_device(
    name: &str,
    device: &Arc<dyn Device>,
    wanted: &Arc<dyn Device>,
) -> Result<(), Error> {
    if Arc::ptr_eq(device, wanted) || (device.is_host() && wanted.is_host()) {
        return Ok(());
    }
    // An engine leaves a device that has given a wrong result, and then that is the real cause.
    device.require_sound()?;
    let problem = format!(
        "belongs to another engine, on {}: make all arrays with one engine or its clones",
        place_name(&**device)
    );
    Err(Error::invalid(name, problem))
}

fn place_name(device: &dyn Device) -> String {
    if device.is_host() { "the host".to_owned() } else { device.name() }
}

impl<T: Element> Array<T> {
    /// Wraps memory that the device has made for this many elements.
    pub(super) fn new(device: &Arc<dyn Device>, memory: Box<dyn Memory>, length: usize) -> Self {
        Array { device: device.clone(), memory, length, element: PhantomData }
    }

    pub(super) fn zeros(device: &Arc<dyn Device>, length: usize) -> Result<Self, Error> {
        let memory = device.clone().arrays()?.zeros(Extent::of::<T>(length))?;
        Ok(Array::new(device, memory, length))
    }

    fn copied(device: &Arc<dyn Device>, values: &[T]) -> Result<Self, Error> {
        let memory =
            device.clone().arrays()?.copy(Extent::of::<T>(values.len()), cast_slice(values))?;
        Ok(Array::new(device, memory, values.len()))
    }

    /// Works like [`copied`](Self::copied), except that the host keeps the vector itself.
    pub(super) fn moved(device: &Arc<dyn Device>, values: Vec<T>) -> Result<Self, Error> {
        if !device.is_host() {
            return Array::copied(device, &values);
        }
        let length = values.len();
        Ok(Array::new(device, Box::new(values), length))
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.length
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where it lives.
    pub fn backend(&self) -> Backend {
        self.device.backend()
    }

    /// Copies it to the host.
    ///
    /// # Errors
    ///
    /// Returns an error if the device fails, or the host has no room.
    pub fn to_vec(&self) -> Result<Vec<T>, Error> {
        let mut copy = host_zeros(self.len())?;
        self.read(0, &mut copy).map(|()| copy)
    }

    /// Replaces its elements by as many from the host.
    ///
    /// # Errors
    ///
    /// Returns an error if the lengths differ, or the device fails.
    pub fn copy_from(&mut self, values: &[T]) -> Result<(), Error> {
        if values.len() != self.len() {
            let problem = format!("has length {}, but the array has {}", values.len(), self.len());
            return Err(Error::invalid("values", problem));
        }
        self.write(0, values)
    }

    pub(super) fn read(&self, start: usize, target: &mut [T]) -> Result<(), Error> {
        self.memory.read(start * size_of::<T>(), cast_slice_mut(target))
    }

    pub(super) fn write(&mut self, start: usize, source: &[T]) -> Result<(), Error> {
        self.memory.write(start * size_of::<T>(), cast_slice(source))
    }

    /// The elements themselves, if they are in the host's memory.
    pub(crate) fn on_host(&self) -> Option<&[T]> {
        Some(&cast_slice(self.memory.on_host()?)[..self.length])
    }

    pub(crate) fn on_host_mut(&mut self) -> Option<&mut [T]> {
        Some(&mut cast_slice_mut(self.memory.on_host_mut()?)[..self.length])
    }

    /// What its device does with arrays.
    pub(super) fn operations(&self) -> Result<Arc<dyn Arrays>, Error> {
        self.device.clone().arrays()
    }
}

impl<T: Element> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array of {} {} on {}", self.len(), T::RUST, place_name(&*self.device))
    }
}
