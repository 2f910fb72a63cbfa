//! A user's array on a device. Allocating there can take longer than computing, so a device keeps the
//! memory of some dropped arrays for the next one of the same size.

use super::device::OpenClDevice;
use super::launch::layout::Matrices;
use super::launch::{Buffer, BufferRef};
use crate::backend::arrays::{Extent, Memory};
use crate::threads::lock;
use crate::{Error, ErrorKind};
use std::any::Any;
use std::sync::Arc;

/// A device keeps at most this many spare buffers, with at most `MOST_SPARE_BYTES` in all.
const MOST_SPARES: usize = 16;
const MOST_SPARE_BYTES: u64 = 1 << 30;

pub struct OpenClArray {
    device: Arc<OpenClDevice>,
    bytes: usize,
    /// This is `Some` until the array is dropped.
    buffer: Option<Buffer<Matrices>>,
}

impl OpenClArray {
    /// Allocates an array without initialising its elements.
    pub fn unset(device: &Arc<OpenClDevice>, extent: Extent) -> Result<Self, Error> {
        let runner = device.runner()?;
        let info = device.properties();
        let bytes = extent.bytes();
        if bytes as u64 > info.largest_buffer {
            let message = format!(
                "an array of {} `{}` does not fit in the largest buffer of {}, of {} bytes",
                extent.length, extent.element, info.name, info.largest_buffer
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let spare = {
            let mut spares = lock(&device.spares);
            spares.iter().rposition(|(_, size)| *size == bytes).map(|index| spares.remove(index).0)
        };
        let without_spares = |_| {
            lock(&device.spares).clear();
            runner.buffer(bytes)
        };
        let buffer = spare.map_or_else(|| runner.buffer(bytes).or_else(without_spares), Ok)?;
        Ok(OpenClArray { device: device.clone(), bytes, buffer: Some(buffer) })
    }

    /// An array with every eight bytes set to this word.
    pub fn filled(device: &Arc<OpenClDevice>, extent: Extent, word: u64) -> Result<Self, Error> {
        let array = Self::unset(device, extent)?;
        array.fill(word).map(|()| array)
    }

    /// The array behind memory that the engine passes back.
    pub fn of(memory: &dyn Memory) -> &Self {
        let memory: &dyn Any = memory;
        memory.downcast_ref().expect("the engine checks that arrays belong to this device")
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn fill(&self, word: u64) -> Result<(), Error> {
        let mut pending = self.device.runner()?.pending();
        pending.fill(self.buffer(), word, self.bytes).and_then(|()| pending.wait())
    }

    fn buffer(&self) -> &Buffer<Matrices> {
        self.buffer.as_ref().expect("only the drop takes the buffer")
    }

    pub fn argument(&self) -> BufferRef<'_, Matrices> {
        self.buffer().argument()
    }
}

impl Memory for OpenClArray {
    fn read(&self, start: usize, target: &mut [u8]) -> Result<(), Error> {
        self.device.runner()?.read(self.buffer(), start, target)
    }

    fn write(&mut self, start: usize, source: &[u8]) -> Result<(), Error> {
        self.device.runner()?.write(self.buffer(), start, source)
    }
}

impl Drop for OpenClArray {
    fn drop(&mut self) {
        let most_bytes = MOST_SPARE_BYTES.min(self.device.properties().memory / 16);
        let mut spares = lock(&self.device.spares);
        spares.extend(self.buffer.take().map(|buffer| (buffer, self.bytes)));
        while spares.len() > MOST_SPARES
            || spares.iter().map(|(_, bytes)| *bytes as u64).sum::<u64>() > most_bytes
        {
            spares.drain(..1);
        }
    }
}
