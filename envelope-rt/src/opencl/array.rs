//! A user's array on a device. Allocating there can take longer than computing, so a device keeps the
//! memory of some dropped arrays for the next of the same size.

use super::Device;
use super::runner::{Argument, Buffer};
use crate::layout::Plain;
use crate::{Element, Error, ErrorKind, lock};
use std::sync::{Arc, Mutex};

const MOST_SPARES: usize = 16;
const MOST_SPARE_BYTES: u64 = 1 << 30;

/// Buffers and their sizes in bytes, the oldest first.
pub type Spares = Mutex<Vec<(Buffer<Plain<u8>>, usize)>>;

pub struct DeviceArray<T: Element> {
    pub device: Arc<Device>,
    pub length: usize,
    /// Present until the drop.
    buffer: Option<Buffer<Plain<T>>>,
}

impl<T: Element> DeviceArray<T> {
    /// Its elements are whatever the memory held.
    pub fn unset(device: &Arc<Device>, length: usize) -> Result<Self, Error> {
        let (runner, info, bytes) =
            (device.runner()?, device.info(), length.saturating_mul(size_of::<T>()));
        if bytes as u64 > info.largest_buffer {
            let message = format!(
                "an array of {length} `{}` does not fit in the largest buffer of {}, of {} bytes",
                T::RUST,
                info.name,
                info.largest_buffer
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let spare = {
            let mut spares = lock(&device.spares);
            spares
                .iter()
                .rposition(|(_, size)| *size == bytes)
                .map(|index| spares.remove(index).0.cast())
        };
        let again = |_| {
            lock(&device.spares).clear();
            runner.buffer(length)
        };
        let buffer = spare.map_or_else(|| runner.buffer(length).or_else(again), Ok)?;
        Ok(DeviceArray { device: device.clone(), length, buffer: Some(buffer) })
    }

    /// With every eight bytes set to this word.
    pub fn filled(device: &Arc<Device>, length: usize, word: u64) -> Result<Self, Error> {
        let array = Self::unset(device, length)?;
        array.fill(word).map(|()| array)
    }

    pub fn fill(&self, word: u64) -> Result<(), Error> {
        let mut pending = self.device.runner()?.pending();
        pending.fill(self.buffer(), word, self.length).and_then(|()| pending.wait())
    }

    fn buffer(&self) -> &Buffer<Plain<T>> {
        self.buffer.as_ref().expect("only the drop takes the buffer")
    }

    pub fn argument(&self) -> Argument<'_> {
        self.buffer().argument()
    }

    pub fn write(&mut self, start: usize, source: &[T]) -> Result<(), Error> {
        self.device.runner()?.write(self.buffer(), start, source)
    }

    pub fn read(&self, start: usize, target: &mut [T]) -> Result<(), Error> {
        self.device.runner()?.read(self.buffer(), start, target)
    }
}

impl<T: Element> Drop for DeviceArray<T> {
    fn drop(&mut self) {
        let room = MOST_SPARE_BYTES.min(self.device.info().memory / 16);
        let mut spares = lock(&self.device.spares);
        spares
            .extend(self.buffer.take().map(|buffer| (buffer.cast(), self.length * size_of::<T>())));
        while spares.len() > MOST_SPARES
            || spares.iter().map(|(_, bytes)| *bytes as u64).sum::<u64>() > room
        {
            spares.drain(..1);
        }
    }
}
