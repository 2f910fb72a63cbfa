//! Owns the OpenCL API: one context, its programs, typed buffers and launches. It knows nothing of
//! models, and stays within OpenCL 1.2.

use super::discovery::Found;
use crate::layout::Layout;
use crate::{Error, ErrorKind};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::error_codes::ClError;
use opencl3::kernel::Kernel;
use opencl3::memory::{CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use opencl3::types::{CL_BLOCKING, cl_mem};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ptr;
use std::sync::{Mutex, PoisonError};

/// Fixed, since PoCL recompiles for each new size that it picks itself.
const WORK_GROUP: usize = 128;

pub struct Runner {
    pub device: &'static Found,
    /// The size of the largest buffer, in bytes.
    pub largest_buffer: usize,
    // Declared first, so that they are released before their context.
    programs: Mutex<HashMap<ProgramSource, Result<Built, Error>>>,
    queue: CommandQueue,
    context: Context,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ProgramSource {
    /// The text, in two parts.
    pub parts: [&'static str; 2],
    pub options: String,
}

struct Built {
    kernels: HashMap<&'static str, Kernel>,
    program: Program,
}

/// Device memory in the layout `L`.
pub struct Buffer<L: Layout>(opencl3::memory::Buffer<L::Element>);

#[derive(Clone, Copy)]
pub enum Argument {
    Memory(cl_mem),
    Count(u64),
    Number(f64),
}

impl<L: Layout> Buffer<L> {
    pub fn argument(&self) -> Argument {
        Argument::Memory(self.0.get())
    }
}

fn failure(device: &Found, action: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Device, format!("{} failed to {action}: {cause}", device.name))
}

impl Runner {
    pub fn new(device: &'static Found) -> Result<Self, Error> {
        let open = || -> Result<Runner, ClError> {
            let context = Context::from_device(&device.device)?;
            #[allow(deprecated, reason = "its replacement needs OpenCL 2.0")]
            let queue = CommandQueue::create_default(&context, 0)?;
            let largest_buffer =
                device.device.max_mem_alloc_size()?.try_into().unwrap_or(usize::MAX);
            Ok(Runner { device, largest_buffer, programs: Mutex::default(), queue, context })
        };
        open().map_err(|cause| failure(device, "start", cause))
    }

    fn attempt<T>(&self, action: &str, outcome: Result<T, ClError>) -> Result<T, Error> {
        outcome.map_err(|cause| failure(self.device, action, cause))
    }

    pub fn buffer<L: Layout>(&self, length: usize) -> Result<Buffer<L>, Error> {
        let bytes = length.saturating_mul(size_of::<L::Element>());
        if bytes > self.largest_buffer {
            let cause = format!("its largest buffer is {} bytes", self.largest_buffer);
            return Err(failure(self.device, &format!("allocate {bytes} bytes"), cause));
        }
        // SAFETY: no host pointer is given, and the size was checked against overflow. OpenCL has
        // no empty buffers.
        let memory = unsafe {
            opencl3::memory::Buffer::create(
                &self.context,
                CL_MEM_READ_WRITE,
                length.max(1),
                ptr::null_mut(),
            )
        };
        self.attempt("allocate memory", memory).map(Buffer)
    }

    pub fn write<L: Layout>(
        &self,
        buffer: &mut Buffer<L>,
        start: usize,
        source: &[L::Element],
    ) -> Result<(), Error> {
        if source.is_empty() {
            return Ok(());
        }
        let offset = start * size_of::<L::Element>();
        // SAFETY: the call blocks, so `source` outlives the copy; the driver checks the bounds.
        let done = unsafe {
            self.queue.enqueue_write_buffer(&mut buffer.0, CL_BLOCKING, offset, source, &[])
        };
        self.attempt("receive data", done).map(drop)
    }

    pub fn read<L: Layout>(
        &self,
        buffer: &Buffer<L>,
        start: usize,
        target: &mut [L::Element],
    ) -> Result<(), Error> {
        if target.is_empty() {
            return Ok(());
        }
        let offset = start * size_of::<L::Element>();
        // SAFETY: the call blocks, so `target` outlives the copy; the driver checks the bounds.
        let done =
            unsafe { self.queue.enqueue_read_buffer(&buffer.0, CL_BLOCKING, offset, target, &[]) };
        self.attempt("return results", done).map(drop)
    }

    /// Runs a kernel to its end on at least `items` work items, building it on first use.
    ///
    /// # Safety
    ///
    /// The arguments must be those that the kernel declares, with live buffers that are large enough
    /// for all it reads and writes, also in the work items past `items` that fill the last group.
    pub unsafe fn launch(
        &self,
        source: &ProgramSource,
        name: &'static str,
        arguments: &[Argument],
        items: usize,
    ) -> Result<(), Error> {
        // A kernel's arguments are shared state until it is enqueued.
        let mut programs = self.programs.lock().unwrap_or_else(PoisonError::into_inner);
        let built = match programs.entry(source.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(self.build(source)),
        };
        let Built { kernels, program } = built.as_mut().map_err(|error| error.clone())?;
        let kernel = match kernels.entry(name) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                unknown.insert(self.attempt("find a kernel", Kernel::create(program, name))?)
            }
        };
        for (index, argument) in (0..).zip(arguments) {
            // SAFETY: the caller vouches for the arguments' types.
            let set = unsafe {
                match argument {
                    Argument::Memory(memory) => kernel.set_arg(index, memory),
                    Argument::Count(count) => kernel.set_arg(index, count),
                    Argument::Number(number) => kernel.set_arg(index, number),
                }
            };
            self.attempt("accept an argument", set)?;
        }
        let widest =
            self.attempt("describe a kernel", kernel.get_work_group_size(self.device.device.id()))?;
        let group = WORK_GROUP.min(widest).max(1);
        let all = items.next_multiple_of(group);
        // SAFETY: the sizes are one-dimensional and outlive the call; the caller vouches for the rest.
        let event = unsafe {
            self.queue.enqueue_nd_range_kernel(kernel.get(), 1, ptr::null(), &all, &group, &[])
        };
        drop(programs);
        self.attempt("run a kernel", event.and_then(|event| event.wait()))
    }

    fn build(&self, source: &ProgramSource) -> Result<Built, Error> {
        let program = Program::create_and_build_from_source(
            &self.context,
            &source.parts.concat(),
            &source.options,
        )
        .map_err(|log| failure(self.device, "build a program", log))?;
        Ok(Built { kernels: HashMap::new(), program })
    }
}
