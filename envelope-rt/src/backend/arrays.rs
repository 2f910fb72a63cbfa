//! What a back end does for users' arrays: memory, algebra on batches of matrices, and users' own kernels.
//!
//! The types of the elements are erased here. A back end is only ever given memory that it made itself.

use super::element::{Element, Number};
use super::monitor::Monitor;
use super::regularity::Regularity;
use crate::{Error, ErrorKind, Model, Precision, memory};
use std::any::Any;
use std::panic::{RefUnwindSafe, UnwindSafe};

/// The bytes of one array. The allocation may be slightly larger than its elements need.
pub trait Memory: Any + Send + Sync + UnwindSafe + RefUnwindSafe {
    /// Copies out the bytes from `start` on.
    fn read(&self, start: usize, target: &mut [u8]) -> Result<(), Error>;

    /// Replaces the bytes from `start` on.
    fn write(&mut self, start: usize, source: &[u8]) -> Result<(), Error>;

    /// The bytes themselves, if they are in the host's memory.
    fn on_host(&self) -> Option<&[u8]> {
        None
    }

    fn on_host_mut(&mut self) -> Option<&mut [u8]> {
        None
    }
}

impl<T: Element> Memory for Vec<T> {
    fn read(&self, start: usize, target: &mut [u8]) -> Result<(), Error> {
        target.copy_from_slice(&bytemuck::cast_slice(self)[start..][..target.len()]);
        Ok(())
    }

    fn write(&mut self, start: usize, source: &[u8]) -> Result<(), Error> {
        bytemuck::cast_slice_mut(self)[start..][..source.len()].copy_from_slice(source);
        Ok(())
    }

    fn on_host(&self) -> Option<&[u8]> {
        Some(bytemuck::cast_slice(self))
    }

    fn on_host_mut(&mut self) -> Option<&mut [u8]> {
        Some(bytemuck::cast_slice_mut(self))
    }
}

/// The length of an array, and the type of its elements.
#[derive(Clone, Copy)]
pub struct Extent {
    pub length: usize,
    /// The type's name in Rust, for messages.
    pub element: &'static str,
    element_bytes: usize,
}

impl Extent {
    pub fn of<T: Element>(length: usize) -> Self {
        Extent { length, element: T::RUST, element_bytes: size_of::<T>() }
    }

    pub fn of_reals(precision: Precision, length: usize) -> Self {
        match precision {
            Precision::Double => Extent::of::<f64>(length),
            Precision::Single => Extent::of::<f32>(length),
        }
    }

    pub fn bytes(self) -> usize {
        self.length.saturating_mul(self.element_bytes)
    }

    /// Zeros of the type `T` in the host's memory, in whole words that cover the extent.
    pub fn zeros<T: Element>(self) -> Result<Vec<T>, Error> {
        let words = (self.length as u64).div_ceil(8 / self.element_bytes as u64);
        memory::zeros(words, 1).map_err(|needed| {
            let Extent { length, element, .. } = self;
            let message = format!("an array of {length} `{element}` needs {needed}");
            Error::new(ErrorKind::TooLarge, message)
        })
    }
}

/// Exactly this many zeros in the host's memory.
pub fn host_zeros<T: Element>(length: usize) -> Result<Vec<T>, Error> {
    let mut elements = Extent::of::<T>(length).zeros()?;
    elements.truncate(length);
    Ok(elements)
}

/// The shape of a batch. Its matrices lie one after another, each column by column.
#[derive(Clone, Copy)]
pub struct BatchShape {
    pub precision: Precision,
    pub rows: usize,
    pub columns: usize,
    pub count: usize,
}

impl BatchShape {
    /// The entries of one matrix.
    pub fn size(self) -> usize {
        self.rows * self.columns
    }

    pub fn extent(self) -> Extent {
        Extent::of_reals(self.precision, self.count.saturating_mul(self.size()))
    }
}

/// The entries of a batch that an operation reads.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub entries: &'a dyn Memory,
    /// The number of entries between the starts of two matrices. It is 0 if one matrix is used for the
    /// whole batch.
    pub step: usize,
}

/// `sign * a * b + addend`, where `a` has `inner` columns.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    pub a: Operand<'a>,
    pub b: Operand<'a>,
    pub inner: usize,
    pub sign: f64,
    pub addend: Option<Operand<'a>>,
}

/// The inverses of a batch, and each matrix's regularity. An inverse is 0 unless its matrix is regular.
pub type Inverses = (Box<dyn Memory>, Vec<Regularity>);

/// A model's values, gradients and Hessians, in the memory of the device that computed them.
pub struct ResidentHessians {
    pub arrays: [Box<dyn Memory>; 3],
    pub infinite_points: usize,
}

/// One of a user's own kernels.
#[derive(Clone, Copy)]
pub struct KernelSource {
    pub text: &'static str,
    pub shards: &'static [&'static str],
    pub name: &'static str,
    /// The size of its work groups, if the user has set one.
    pub group: Option<usize>,
}

#[derive(Clone, Copy)]
pub enum KernelArgument<'a> {
    Array(&'a dyn Memory),
    Number(Number),
}

/// A user's kernel that is built, and suits its device.
pub trait BuiltKernel {
    /// Runs the kernel on at least this many work items, and waits for it to finish.
    ///
    /// # Safety
    ///
    /// The arguments must be those that the kernel declares, and every work item must stay within the
    /// arrays.
    unsafe fn run(&self, arguments: &[KernelArgument], items: usize) -> Result<(), Error>;
}

/// A device's operations on arrays. Each `shape` describes the result, and the caller has checked that the
/// operands match it.
pub trait Arrays {
    fn zeros(&self, extent: Extent) -> Result<Box<dyn Memory>, Error>;

    /// An array of these bytes.
    fn copy(&self, extent: Extent, bytes: &[u8]) -> Result<Box<dyn Memory>, Error> {
        let mut memory = self.zeros(extent)?;
        memory.write(0, bytes).map(|()| memory)
    }

    fn multiply(&self, product: Product, shape: BatchShape) -> Result<Box<dyn Memory>, Error>;

    /// `a + scale * b`
    fn add_scaled(
        &self,
        terms: [Operand; 2],
        scale: f64,
        shape: BatchShape,
    ) -> Result<Box<dyn Memory>, Error>;

    fn transpose(&self, a: &dyn Memory, shape: BatchShape) -> Result<Box<dyn Memory>, Error>;

    /// Sets to 0 each matrix whose flag is not 0.
    fn clear(&self, a: &mut dyn Memory, flags: &[u8], shape: BatchShape) -> Result<(), Error>;

    fn invert(&self, a: &dyn Memory, shape: BatchShape) -> Result<Inverses, Error>;

    /// Evaluates a model at this many points, which lie one after another in the engine's precision.
    /// If it returns `None`, the engine copies them to the host and evaluates them as usual.
    fn hessians(
        &self,
        _model: &Model,
        _points: &dyn Memory,
        _count: usize,
        _monitor: &Monitor,
    ) -> Result<Option<ResidentHessians>, Error> {
        Ok(None)
    }

    /// Builds a user's kernel. If it returns `None`, the engine runs the kernel's twin on the host.
    fn build(&self, _source: KernelSource) -> Result<Option<Box<dyn BuiltKernel>>, Error> {
        Ok(None)
    }
}
