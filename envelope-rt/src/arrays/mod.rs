//! Arrays that live where an engine runs, and batches of small matrices in them.

mod algebra;
mod balance;
mod batch;
mod element;
mod hessians;
mod host;
mod operations;
mod verdict;

pub use algebra::Solved;
pub use batch::Batch;
pub(crate) use element::Sealed;
pub use element::{Element, Real};
pub use hessians::BatchHessians;
pub(crate) use operations::{Operand, Sizes};
pub(crate) use verdict::Verdict;

use crate::opencl::Device;
use crate::opencl::array::DeviceArray;
use crate::{Backend, Engine, Error, ErrorKind, memory};
use std::fmt;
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
pub struct Array<T: Element>(pub(crate) Storage<T>);

pub(crate) enum Storage<T: Element> {
    Host(Vec<T>),
    Device(DeviceArray<T>),
}

/// A device, or the host.
pub(crate) type Place<'a> = Option<&'a Arc<Device>>;

impl Engine {
    /// Copies numbers to where this engine runs.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::TooLarge`] if they do not fit, and [`ErrorKind::Device`] if the device fails.
    pub fn array<T: Element>(&self, values: &[T]) -> Result<Array<T>, Error> {
        Array::copied(self.home().ok(), values)
    }

    /// An array of zeros, made where this engine runs.
    ///
    /// # Errors
    ///
    /// As for [`array`](Self::array).
    pub fn zeros<T: Element>(&self, length: usize) -> Result<Array<T>, Error> {
        Array::zeros(self.home().ok(), length)
    }
}

pub(crate) fn host_zeros<T: Element>(length: usize) -> Result<Vec<T>, Error> {
    let words = (length as u64).div_ceil(8 / size_of::<T>() as u64);
    let mut elements = memory::zeros(words, 1).map_err(|needed| {
        Error::new(
            ErrorKind::TooLarge,
            format!("an array of {length} `{}` needs {needed}", T::RUST),
        )
    })?;
    elements.truncate(length);
    Ok(elements)
}

pub(crate) fn require_same_place(name: &str, place: Place, wanted: Place) -> Result<(), Error> {
    if place.map(Arc::as_ptr) == wanted.map(Arc::as_ptr) {
        return Ok(());
    }
    // An engine leaves a device that has given a wrong result.
    place.map_or(Ok(()), |device| device.require_trust())?;
    let home = place.map_or("the host", |device| device.info().name());
    Err(Error::invalid(
        name,
        format!(
            "belongs to another engine, on {home}: make all arrays with one engine or its clones"
        ),
    ))
}

impl<T: Element> Array<T> {
    fn zeros(place: Place, length: usize) -> Result<Self, Error> {
        Ok(Array(match place {
            None => Storage::Host(host_zeros(length)?),
            Some(device) => Storage::Device(DeviceArray::filled(device, length, 0)?),
        }))
    }

    fn copied(place: Place, values: &[T]) -> Result<Self, Error> {
        let mut array = match place {
            None => Array::zeros(place, values.len())?,
            Some(device) => Array(Storage::Device(DeviceArray::unset(device, values.len())?)),
        };
        array.copy_from(values).map(|()| array)
    }

    fn moved(place: Place, values: Vec<T>) -> Result<Self, Error> {
        if place.is_some() {
            Array::copied(place, &values)
        } else {
            Ok(Array(Storage::Host(values)))
        }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        match &self.0 {
            Storage::Host(elements) => elements.len(),
            Storage::Device(array) => array.length,
        }
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where it lives.
    pub fn backend(&self) -> Backend {
        self.place().map_or(Backend::Cpu, |_| Backend::OpenCl)
    }

    /// Copies it to the host.
    ///
    /// # Errors
    ///
    /// If the device fails, or the host has no room.
    pub fn to_vec(&self) -> Result<Vec<T>, Error> {
        let mut copy = host_zeros(self.len())?;
        match &self.0 {
            Storage::Host(elements) => copy.copy_from_slice(elements),
            Storage::Device(array) => array.read(0, &mut copy)?,
        }
        Ok(copy)
    }

    /// Replaces its elements by as many from the host.
    ///
    /// # Errors
    ///
    /// If the lengths differ, or the device fails.
    pub fn copy_from(&mut self, values: &[T]) -> Result<(), Error> {
        if values.len() != self.len() {
            return Err(Error::invalid(
                "values",
                format!("has length {}, but the array has {}", values.len(), self.len()),
            ));
        }
        match &mut self.0 {
            Storage::Host(elements) => elements.copy_from_slice(values),
            Storage::Device(array) => array.write(0, values)?,
        }
        Ok(())
    }

    pub(crate) fn on_device(&self) -> Option<&DeviceArray<T>> {
        if let Storage::Device(array) = &self.0 { Some(array) } else { None }
    }

    /// Empty if it is on a device.
    pub(crate) fn on_host(&self) -> &[T] {
        if let Storage::Host(elements) = &self.0 { elements } else { &[] }
    }

    pub(crate) fn place(&self) -> Place<'_> {
        self.on_device().map(|array| &array.device)
    }
}

impl<T: Element> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let home = self.place().map_or("the host", |device| device.info().name());
        write!(f, "Array of {} {} on {home}", self.len(), T::RUST)
    }
}
