//! Every call into the OpenCL library, all within version 1.2. Nothing here panics, even on a lost device.

use super::handle::Handle;
use crate::backend::{DeviceInfo, Instruction, Number};
use crate::threads::lock;
use opencl3::command_queue::CommandQueue;
use opencl3::device::*;
use opencl3::error_codes::{ClError, DLOPEN_FUNCTION_NOT_AVAILABLE, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::memory::{self, Buffer, ClMem};
use opencl3::types::{CL_BLOCKING, CL_NON_BLOCKING};
use opencl3::{context, event, kernel, platform, program};
use std::ffi::CString;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr;
use std::sync::{Arc, Mutex};

pub use opencl3::device::Device as DeviceId;

/// The result of a call into the driver. An error holds the driver's own message.
pub type DriverResult<T> = Result<T, String>;
pub type RawBuffer = Handle<Buffer<u8>>;
pub type RawEvent = Handle<event::Event>;
pub type RawKernel = Handle<kernel::Kernel>;
pub type RawProgram = Handle<program::Program>;

/// The two queries of a platform that we make. opencl3 does not export their codes.
const PLATFORM_VERSION: u32 = 0x0901;
const PLATFORM_NAME: u32 = 0x0902;
/// The queries of `cl_nv_device_attribute_query` for the two parts of a device's compute capability.
const NVIDIA_CAPABILITY: [u32; 2] = [0x4000, 0x4001];

pub struct Platform {
    pub name: String,
    pub version: String,
    pub devices: Vec<(DeviceId, DeviceInfo)>,
    pub failures: Vec<String>,
}

/// Why there is no platform.
#[derive(Clone, Copy, PartialEq)]
pub enum Absence {
    Library,
    Driver,
}

impl Absence {
    pub fn cause(self) -> &'static str {
        match self {
            Absence::Library => "no OpenCL library is installed",
            Absence::Driver => "no OpenCL driver is installed",
        }
    }
}

fn named<T>(outcome: Result<T, impl Into<ClError>>) -> DriverResult<T> {
    outcome.map_err(Into::into).map_err(|error| format!("{error} ({})", error.0))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_matches(|c: char| c == '\0' || c.is_whitespace()).to_owned()
}

fn number(bytes: &[u8]) -> u64 {
    let narrow = || bytes.try_into().map(|bytes| u64::from(u32::from_ne_bytes(bytes)));
    bytes.try_into().map(u64::from_ne_bytes).or_else(|_| narrow()).unwrap_or(0)
}

pub fn platforms() -> Result<Vec<Platform>, Absence> {
    match platform::get_platforms() {
        Ok(platforms) if !platforms.is_empty() => Ok(platforms.iter().map(examine).collect()),
        Err(ClError(DLOPEN_RUNTIME_LOAD_FAILED | DLOPEN_FUNCTION_NOT_AVAILABLE)) => {
            Err(Absence::Library)
        }
        _ => Err(Absence::Driver),
    }
}

/// Failures are noted and passed over, so that one broken platform or device does not hide the others.
fn examine(raw: &platform::Platform) -> Platform {
    let [name, version] =
        [PLATFORM_NAME, PLATFORM_VERSION].map(|key| text(&raw.get_data(key).unwrap_or_default()));
    let mut platform = Platform { name, version, devices: Vec::new(), failures: Vec::new() };
    let ids = named(raw.get_devices(CL_DEVICE_TYPE_ALL));
    for id in ids.map_err(|failure| platform.failures.push(failure)).unwrap_or_default() {
        let id = DeviceId::new(id);
        match describe(id, &platform) {
            Ok(info) => platform.devices.push((id, info)),
            Err(failure) => platform.failures.push(failure),
        }
    }
    platform
}

fn describe(id: DeviceId, platform: &Platform) -> DriverResult<DeviceInfo> {
    let ask = |key| named(id.get_data(key));
    let version = text(&ask(CL_DEVICE_VERSION)?);
    let extensions = text(&ask(CL_DEVICE_EXTENSIONS)?);
    let has = |extension| extensions.split_whitespace().any(|name| name == extension);
    let instruction = || {
        let [major, minor] = NVIDIA_CAPABILITY.map(|key| number(&ask(key).unwrap_or_default()));
        Instruction::for_capability(major, minor)
    };
    Ok(DeviceInfo {
        is_outdated: ["OpenCL 1.0", "OpenCL 1.1"].iter().any(|old| version.starts_with(old)),
        index: 0,
        name: text(&ask(CL_DEVICE_NAME)?),
        platform: platform.name.clone(),
        driver: text(&ask(CL_DRIVER_VERSION)?),
        versions: format!("{}; {version}", platform.version),
        has_doubles: has("cl_khr_fp64"),
        instruction: has("cl_nv_device_attribute_query").then(instruction).flatten(),
        is_gpu: number(&ask(CL_DEVICE_TYPE)?) & CL_DEVICE_TYPE_GPU != 0,
        has_own_memory: number(&ask(CL_DEVICE_HOST_UNIFIED_MEMORY).unwrap_or_default()) == 0,
        compute_units: number(&ask(CL_DEVICE_MAX_COMPUTE_UNITS)?),
        memory: number(&ask(CL_DEVICE_GLOBAL_MEM_SIZE)?),
        largest_buffer: number(&ask(CL_DEVICE_MAX_MEM_ALLOC_SIZE)?),
    })
}

/// One of a kernel's arguments, without its layout.
#[derive(Clone, Copy)]
pub enum RawArgument<'a> {
    Buffer(&'a RawBuffer),
    Number(Number),
}

/// A range of work items, and the size of their groups.
#[derive(Clone, Copy)]
pub struct WorkItems {
    pub first: usize,
    pub count: usize,
    pub group: usize,
}

/// Commands run in order within a queue, and may overlap those of another.
pub struct Queue(Handle<CommandQueue>);

/// The addresses of a context's pinned memory.
type PinnedRanges = Arc<Mutex<Vec<Range<usize>>>>;

/// One device's context, with its usual queue.
pub struct Context {
    pub queue: Arc<Queue>,
    pinned: PinnedRanges,
    context: Handle<context::Context>,
    device: DeviceId,
}

/// A buffer in host memory that stays mapped, and that no kernel ever sees.
pub struct Pinned {
    start: *mut f64,
    length: usize,
    buffer: RawBuffer,
    queue: Arc<Queue>,
    ranges: PinnedRanges,
}

// SAFETY: a `Pinned` owns the mapped numbers as a `Vec` would.
unsafe impl Send for Pinned {}
// SAFETY: a shared reference can only read the mapped numbers, as with a `Vec`.
unsafe impl Sync for Pinned {}

impl AsRef<[f64]> for Pinned {
    fn as_ref(&self) -> &[f64] {
        // SAFETY: `pin` mapped and cleared this many, and they stay mapped until the drop.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }
}

impl AsMut<[f64]> for Pinned {
    fn as_mut(&mut self) -> &mut [f64] {
        // SAFETY: the numbers stay mapped until the drop, and `&mut self` makes this the only slice of
        // them.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.length) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let buffer = self.buffer.get();
        let start = self.start.cast();
        lock(&self.ranges).retain(|range| range.start != self.start.addr());
        // SAFETY: the pointer came from mapping this buffer, and no slice of it outlives `self`.
        finish(unsafe { self.queue.0.enqueue_unmap_mem_object(buffer, start, &[]) }).ok();
    }
}

pub fn wait(event: &RawEvent) -> DriverResult<()> {
    named(event.wait())
}

/// Waits for a command, which may yet fail after it was accepted.
fn finish(enqueued: opencl3::Result<event::Event>) -> DriverResult<()> {
    wait(&Handle::new(named(enqueued)?))
}

/// Makes a second handle to a buffer. opencl3 requires `&mut` for a write, but the queue already orders all
/// uses of the buffer.
fn alias<T>(buffer: &RawBuffer) -> ManuallyDrop<Buffer<T>> {
    ManuallyDrop::new(Buffer::new(buffer.get()))
}

pub fn binary(program: &RawProgram) -> Option<Vec<u8>> {
    program.get_binaries().ok()?.into_iter().find(|binary| !binary.is_empty())
}

impl Queue {
    fn new(context: &context::Context) -> DriverResult<Self> {
        named(CommandQueue::create_default(context, 0)).map(Handle::new).map(Queue)
    }

    /// Copies the sources, end to end, to the buffer's bytes from `offset` on.
    pub fn write(
        &self,
        buffer: &RawBuffer,
        mut offset: usize,
        sources: Vec<&[u8]>,
    ) -> DriverResult<()> {
        let blocks = blocking(sources.len());
        let start = |source: &[u8]| {
            let at = offset;
            offset += source.len();
            // SAFETY: every copy is waited for below, while its source is still borrowed, and the driver checks
            // the bounds.
            named(unsafe {
                self.0.enqueue_write_buffer(&mut alias(buffer), blocks, at, source, &[])
            })
            .map(Handle::new)
        };
        wait_for_all(sources.into_iter().map(start).collect())
    }

    /// Fills the targets in turn from the buffer's bytes, which start at `offset`.
    pub fn read(
        &self,
        buffer: &RawBuffer,
        mut offset: usize,
        targets: Vec<&mut [u8]>,
    ) -> DriverResult<()> {
        let blocks = blocking(targets.len());
        let start = |target: &mut [u8]| {
            offset += target.len();
            // SAFETY: every copy is waited for below, while its target is still borrowed, and the driver checks
            // the bounds.
            named(unsafe {
                self.0.enqueue_read_buffer(buffer, blocks, offset - target.len(), target, &[])
            })
            .map(Handle::new)
        };
        wait_for_all(targets.into_iter().map(start).collect())
    }

    /// Starts to repeat a word over the buffer's first bytes, which must be whole words.
    pub fn fill(&self, buffer: &RawBuffer, word: u64, bytes: usize) -> DriverResult<RawEvent> {
        // SAFETY: the driver copies the word during the call, and checks the bounds.
        named(unsafe { self.0.enqueue_fill_buffer(&mut alias(buffer), &[word], 0, bytes, &[]) })
            .map(Handle::new)
    }

    /// Starts a kernel.
    ///
    /// # Safety
    ///
    /// The arguments must be those that the kernel declares, with buffers large enough for all that
    /// these work items read and write.
    pub unsafe fn start(
        &self,
        kernel: &RawKernel,
        arguments: &[RawArgument],
        WorkItems { first, count, group }: WorkItems,
    ) -> DriverResult<RawEvent> {
        for (index, argument) in (0..).zip(arguments) {
            // SAFETY: each value has the size that is given, and the caller vouches for its type.
            unsafe {
                match argument {
                    RawArgument::Buffer(buffer) => named(kernel.set_arg(index, &buffer.get()))?,
                    RawArgument::Number(number) => {
                        let size = number.bytes().len();
                        let value = number.bytes().as_ptr().cast();
                        named(kernel::set_kernel_arg(kernel.get(), index, size, value))?;
                    }
                }
            }
        }
        // SAFETY: the sizes are one-dimensional and outlive the call, and the caller vouches for the rest.
        named(unsafe {
            self.0.enqueue_nd_range_kernel(kernel.get(), 1, &first, &count, &group, &[])
        })
        .map(Handle::new)
    }
}

/// NVIDIA's driver does a lone small copy 30 µs sooner if the call blocks.
fn blocking(copies: usize) -> u32 {
    if copies == 1 { CL_BLOCKING } else { CL_NON_BLOCKING }
}

/// Waits for every copy that has started, even if another has failed.
fn wait_for_all(copies: Vec<DriverResult<RawEvent>>) -> DriverResult<()> {
    let outcomes: Vec<_> = copies.into_iter().rev().map(|event| wait(&event?)).collect();
    outcomes.into_iter().collect()
}

impl Context {
    pub fn new(device: DeviceId) -> DriverResult<Self> {
        let context = Handle::new(named(context::Context::from_device(&device))?);
        let queue = Arc::new(Queue::new(&context)?);
        Ok(Context { queue, pinned: Arc::default(), context, device })
    }

    pub fn further_queue(&self) -> DriverResult<Queue> {
        Queue::new(&self.context)
    }

    /// Whether these numbers lie in memory that it has pinned.
    pub fn has_pinned(&self, numbers: &[f64]) -> bool {
        lock(&self.pinned).iter().any(|range| range.contains(&numbers.as_ptr().addr()))
    }

    fn create(&self, flags: memory::cl_mem_flags, bytes: usize) -> DriverResult<RawBuffer> {
        // SAFETY: no host pointer is given.
        named(unsafe { Buffer::create(&self.context, flags, bytes, ptr::null_mut()) })
            .map(Handle::new)
    }

    pub fn allocate(&self, bytes: usize) -> DriverResult<RawBuffer> {
        self.create(memory::CL_MEM_READ_WRITE, bytes)
    }

    pub fn pin(&self, length: usize) -> DriverResult<Pinned> {
        let bytes = length * size_of::<f64>();
        let buffer = self.create(memory::CL_MEM_ALLOC_HOST_PTR, bytes)?;
        let access = memory::CL_MAP_READ | memory::CL_MAP_WRITE;
        let mut start = ptr::null_mut();
        // SAFETY: the call blocks, and maps just the buffer's size.
        finish(unsafe {
            self.queue.0.enqueue_map_buffer(&buffer, CL_BLOCKING, access, 0, bytes, &mut start, &[])
        })?;
        let start = start.cast::<f64>();
        if start.is_null() || !start.is_aligned() {
            return Err("the mapping is unusable".to_owned());
        }
        // SAFETY: that many numbers are mapped for writing.
        unsafe { start.write_bytes(0, length) };
        lock(&self.pinned).push(start.addr()..start.addr() + bytes);
        Ok(Pinned { start, length, buffer, queue: self.queue.clone(), ranges: self.pinned.clone() })
    }

    pub fn build(&self, source: &str, options: &str) -> DriverResult<RawProgram> {
        self.link(program::Program::create_from_source(&self.context, source), options)
    }

    /// # Safety
    ///
    /// The binary must be intact and must come from this driver, since few drivers check that.
    pub unsafe fn load(&self, binary: &[u8], options: &str) -> DriverResult<RawProgram> {
        let devices = [self.device.id()];
        // SAFETY: the device belongs to the context, and the caller vouches for the binary.
        let created =
            unsafe { program::Program::create_from_binary(&self.context, &devices, &[binary]) };
        self.link(created, options)
    }

    fn link(
        &self,
        created: opencl3::Result<program::Program>,
        options: &str,
    ) -> DriverResult<RawProgram> {
        let program = Handle::new(named(created)?);
        let device = self.device.id();
        // Some compilers print their warnings, which would land on the user's terminal.
        let options = CString::new(format!("-w {options}")).map_err(|error| error.to_string())?;
        // `Program::build` would also store the kernels' names, which a handle would leak.
        let built =
            program::build_program(program.get(), &[device], &options, None, ptr::null_mut());
        named(built).map_err(|failure| {
            let log = program.get_build_log(device).unwrap_or_default();
            format!("{failure}; build log: {}", text(log.as_bytes()))
        })?;
        Ok(program)
    }

    /// The kernel, and the most work items that a group of it may have.
    pub fn kernel(&self, program: &RawProgram, name: &str) -> DriverResult<(RawKernel, usize)> {
        let kernel = Handle::new(named(kernel::Kernel::create(program, name))?);
        let widest = named(kernel.get_work_group_size(self.device.id()))?;
        Ok((kernel, widest))
    }
}
