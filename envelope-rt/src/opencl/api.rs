//! Every call into the OpenCL library, all within version 1.2. Nothing here panics, even on a lost device.

use super::discovery::{Absence, DeviceInfo, Platform};
use cl3::command_queue as queue;
use cl3::device::*;
use cl3::error_codes::{ClError, DLOPEN_FUNCTION_NOT_AVAILABLE, DLOPEN_RUNTIME_LOAD_FAILED};
use cl3::info_type::InfoType;
use cl3::platform::{CL_PLATFORM_NAME, CL_PLATFORM_VERSION, get_platform_data, get_platform_ids};
use cl3::types::{CL_BLOCKING, cl_event, cl_int};
use cl3::{context, event, kernel, memory, program};
use std::ffi::{CString, c_void};
use std::ptr;
use std::sync::Arc;

/// The driver's words for what went wrong.
pub type Outcome<T> = Result<T, String>;

fn named<T>(outcome: Result<T, cl_int>) -> Outcome<T> {
    outcome.map_err(|code| format!("{} ({code})", ClError(code)))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_matches(|c: char| c == '\0' || c.is_whitespace()).to_owned()
}

fn number(bytes: &[u8]) -> u64 {
    let narrow = || bytes.try_into().map(|bytes| u64::from(u32::from_ne_bytes(bytes)));
    bytes.try_into().map(u64::from_ne_bytes).or_else(|_| narrow()).unwrap_or(0)
}

macro_rules! handles {
    ($($name:ident => $release:path;)*) => {$(
        pub struct $name(*mut c_void);

        // SAFETY: since OpenCL 1.1, every call is thread-safe but for setting a kernel's arguments,
        // which takes `&mut` here.
        unsafe impl Send for $name {}
        // SAFETY: as above.
        unsafe impl Sync for $name {}

        impl Drop for $name {
            fn drop(&mut self) {
                // SAFETY: this value owns one reference. If the release fails, nothing is left to try.
                unsafe { $release(self.0).ok() };
            }
        }
    )*};
}

handles! {
    RawContext => context::release_context;
    Queue => queue::release_command_queue;
    Event => event::release_event;
    Memory => memory::release_mem_object;
    Program => program::release_program;
    Kernel => kernel::release_kernel;
}

#[derive(Clone, Copy)]
pub struct DeviceId(*mut c_void);

// SAFETY: a root device's id is a constant for the life of the process.
unsafe impl Send for DeviceId {}
// SAFETY: as above.
unsafe impl Sync for DeviceId {}

pub fn platforms() -> Result<Vec<Platform>, Absence> {
    let ids = match get_platform_ids() {
        Ok(ids) if !ids.is_empty() => ids,
        Err(DLOPEN_RUNTIME_LOAD_FAILED | DLOPEN_FUNCTION_NOT_AVAILABLE) => {
            return Err(Absence::Library);
        }
        _ => return Err(Absence::Driver),
    };
    let platform = |id| {
        let [name, version] = [CL_PLATFORM_NAME, CL_PLATFORM_VERSION]
            .map(|key| text(&get_platform_data(id, key).unwrap_or_default()));
        let mut platform = Platform { name, version, devices: Vec::new(), failures: Vec::new() };
        // One broken platform or device must not hide the others.
        let devices = named(get_device_ids(id, CL_DEVICE_TYPE_ALL));
        for device in devices.map_err(|failure| platform.failures.push(failure)).unwrap_or_default()
        {
            match describe(DeviceId(device), &platform) {
                Ok(info) => platform.devices.push((DeviceId(device), info)),
                Err(failure) => platform.failures.push(failure),
            }
        }
        platform
    };
    Ok(ids.into_iter().map(platform).collect())
}

const NVIDIA_GENERATION: u32 = 0x4000;
/// The one generation whose f64 tensor cores the kernel was tested and timed on.
const HOPPER: u64 = 9;

fn describe(id: DeviceId, platform: &Platform) -> Outcome<DeviceInfo> {
    let ask = |key| named(get_device_data(id.0, key));
    let (version, extensions) = (text(&ask(CL_DEVICE_VERSION)?), text(&ask(CL_DEVICE_EXTENSIONS)?));
    let has = |extension| extensions.split_whitespace().any(|name| name == extension);
    Ok(DeviceInfo {
        is_outdated: ["OpenCL 1.0", "OpenCL 1.1"].iter().any(|old| version.starts_with(old)),
        index: 0,
        name: text(&ask(CL_DEVICE_NAME)?),
        platform: platform.name.clone(),
        driver: text(&ask(CL_DRIVER_VERSION)?),
        versions: format!("{}; {version}", platform.version),
        has_doubles: has("cl_khr_fp64"),
        has_tensor_cores: has("cl_nv_device_attribute_query")
            && number(&ask(NVIDIA_GENERATION).unwrap_or_default()) == HOPPER,
        is_gpu: number(&ask(CL_DEVICE_TYPE)?) & CL_DEVICE_TYPE_GPU != 0,
        has_own_memory: number(&ask(CL_DEVICE_HOST_UNIFIED_MEMORY).unwrap_or_default()) == 0,
        compute_units: number(&ask(CL_DEVICE_MAX_COMPUTE_UNITS)?),
        memory: number(&ask(CL_DEVICE_GLOBAL_MEM_SIZE)?),
        largest_buffer: number(&ask(CL_DEVICE_MAX_MEM_ALLOC_SIZE)?),
    })
}

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Memory(&'a Memory),
    Count(u64),
    Number(f64),
    /// The first so many of these.
    Bytes([u8; 8], usize),
}

pub struct Context {
    queue: Arc<Queue>,
    context: RawContext,
    device: DeviceId,
}

/// A buffer in host memory that stays mapped, and that no kernel ever sees.
pub struct Pinned {
    start: *mut f64,
    length: usize,
    memory: Memory,
    queue: Arc<Queue>,
}

// SAFETY: it owns the mapped numbers as a `Vec` would.
unsafe impl Send for Pinned {}
// SAFETY: as above.
unsafe impl Sync for Pinned {}

impl Pinned {
    pub fn numbers(&self) -> &[f64] {
        // SAFETY: `pin` mapped and cleared this many, and they stay mapped until the drop.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }

    pub fn numbers_mut(&mut self) -> &mut [f64] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.length) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the pointer came from mapping this buffer, and no slice of it outlives `self`.
        finish(unsafe {
            queue::enqueue_unmap_mem_object(
                self.queue.0,
                self.memory.0,
                self.start.cast(),
                0,
                ptr::null(),
            )
        })
        .ok();
    }
}

/// Waits for a command, which may yet fail after it was accepted.
fn finish(enqueued: Result<cl_event, cl_int>) -> Outcome<()> {
    let event = Event(named(enqueued)?);
    named(event::wait_for_events(&[event.0]))
}

impl Context {
    pub fn new(device: DeviceId) -> Outcome<Self> {
        let context = RawContext(named(context::create_context(
            &[device.0],
            ptr::null(),
            None,
            ptr::null_mut(),
        ))?);
        #[allow(deprecated, reason = "its replacement needs OpenCL 2.0")]
        // SAFETY: the device belongs to the context.
        let queue = Queue(named(unsafe { queue::create_command_queue(context.0, device.0, 0) })?);
        Ok(Context { queue: Arc::new(queue), context, device })
    }

    pub fn allocate(&self, bytes: usize) -> Outcome<Memory> {
        // SAFETY: no host pointer is given.
        named(unsafe {
            memory::create_buffer(self.context.0, memory::CL_MEM_READ_WRITE, bytes, ptr::null_mut())
        })
        .map(Memory)
    }

    pub fn pin(&self, length: usize) -> Outcome<Pinned> {
        let (flags, access) =
            (memory::CL_MEM_ALLOC_HOST_PTR, memory::CL_MAP_READ | memory::CL_MAP_WRITE);
        // SAFETY: no host pointer is given.
        let memory = Memory(named(unsafe {
            memory::create_buffer(self.context.0, flags, 8 * length, ptr::null_mut())
        })?);
        let mut start = ptr::null_mut();
        // SAFETY: the call blocks, and maps just the buffer's size.
        finish(unsafe {
            queue::enqueue_map_buffer(
                self.queue.0,
                memory.0,
                CL_BLOCKING,
                access,
                0,
                8 * length,
                &mut start,
                0,
                ptr::null(),
            )
        })?;
        let start = start.cast::<f64>();
        if start.is_null() || !start.is_aligned() {
            return Err("the mapping is unusable".to_owned());
        }
        // SAFETY: that many numbers are mapped for writing.
        unsafe { start.write_bytes(0, length) };
        Ok(Pinned { start, length, memory, queue: self.queue.clone() })
    }

    pub fn write<T: Copy>(&self, memory: &Memory, offset: usize, source: &[T]) -> Outcome<()> {
        let (size, from) = (size_of_val(source), source.as_ptr().cast());
        // SAFETY: the call blocks, so `source` outlives the copy; the driver checks the bounds.
        finish(unsafe {
            queue::enqueue_write_buffer(
                self.queue.0,
                memory.0,
                CL_BLOCKING,
                offset,
                size,
                from,
                0,
                ptr::null(),
            )
        })
    }

    /// # Safety
    ///
    /// Every bit pattern must be a `T`.
    pub unsafe fn read<T: Copy>(
        &self,
        memory: &Memory,
        offset: usize,
        target: &mut [T],
    ) -> Outcome<()> {
        let (size, to) = (size_of_val(target), target.as_mut_ptr().cast());
        // SAFETY: the call blocks, so `target` outlives the copy; the driver checks the bounds.
        finish(unsafe {
            queue::enqueue_read_buffer(
                self.queue.0,
                memory.0,
                CL_BLOCKING,
                offset,
                size,
                to,
                0,
                ptr::null(),
            )
        })
    }

    /// Sets the first `words` of eight bytes.
    pub fn fill(&self, memory: &Memory, pattern: u64, words: usize) -> Outcome<Event> {
        // SAFETY: the driver copies the pattern during the call, and checks the bounds.
        named(unsafe {
            queue::enqueue_fill_buffer(
                self.queue.0,
                memory.0,
                (&raw const pattern).cast(),
                8,
                0,
                8 * words,
                0,
                ptr::null(),
            )
        })
        .map(Event)
    }

    pub fn build(&self, source: &str, options: &str) -> Outcome<Program> {
        self.link(program::create_program_with_source(self.context.0, &[source]), options)
    }

    /// # Safety
    ///
    /// The binary must be whole, and from this driver: few of them check.
    pub unsafe fn load(&self, binary: &[u8], options: &str) -> Outcome<Program> {
        // SAFETY: the device belongs to the context, and the caller vouches for the binary.
        self.link(
            unsafe {
                program::create_program_with_binary(self.context.0, &[self.device.0], &[binary])
            },
            options,
        )
    }

    fn link(&self, created: Result<*mut c_void, cl_int>, options: &str) -> Outcome<Program> {
        let program = Program(named(created)?);
        // Some compilers print their warnings, which would land on the user's terminal.
        let options = CString::new(format!("-w {options}")).map_err(|error| error.to_string())?;
        let built = named(program::build_program(
            program.0,
            &[self.device.0],
            &options,
            None,
            ptr::null_mut(),
        ));
        let log = || {
            program::get_program_build_data(program.0, self.device.0, program::CL_PROGRAM_BUILD_LOG)
        };
        built.map_err(|failure| {
            format!("{failure}; build log: {}", text(&log().unwrap_or_default()))
        })?;
        Ok(program)
    }

    /// The kernel, and the most work items that a group of it may have.
    pub fn kernel(&self, program: &Program, name: &str) -> Outcome<(Kernel, usize)> {
        let name = CString::new(name).map_err(|error| error.to_string())?;
        let kernel = Kernel(named(kernel::create_kernel(program.0, &name))?);
        let widest = kernel::get_kernel_work_group_data(
            kernel.0,
            self.device.0,
            kernel::CL_KERNEL_WORK_GROUP_SIZE,
        );
        Ok((kernel, number(&named(widest)?) as usize))
    }

    /// Starts `count` work items, numbered from `first`.
    ///
    /// # Safety
    ///
    /// The arguments must be those that the kernel declares, with buffers large enough for all that
    /// those work items read and write.
    pub unsafe fn start(
        &self,
        kernel: &mut Kernel,
        arguments: &[Argument],
        [first, count, group]: [usize; 3],
    ) -> Outcome<Event> {
        for (index, argument) in (0..).zip(arguments) {
            let (size, value): (_, *const c_void) = match argument {
                Argument::Memory(memory) => (size_of_val(&memory.0), (&raw const memory.0).cast()),
                Argument::Count(count) => (8, ptr::from_ref(count).cast()),
                Argument::Number(number) => (8, ptr::from_ref(number).cast()),
                Argument::Bytes(bytes, size) => (bytes[..*size].len(), bytes.as_ptr().cast()),
            };
            // SAFETY: `value` points to `size` bytes, and the caller vouches for their type.
            named(unsafe { kernel::set_kernel_arg(kernel.0, index, size, value) })?;
        }
        // SAFETY: the sizes are one-dimensional and outlive the call; the caller vouches for the rest.
        named(unsafe {
            queue::enqueue_nd_range_kernel(
                self.queue.0,
                kernel.0,
                1,
                &first,
                &count,
                &group,
                0,
                ptr::null(),
            )
        })
        .map(Event)
    }
}

impl Event {
    pub fn wait(self) -> Outcome<()> {
        named(event::wait_for_events(&[self.0]))
    }
}

impl Program {
    pub fn binary(&self) -> Option<Vec<u8>> {
        match program::get_program_info(self.0, program::CL_PROGRAM_BINARIES) {
            Ok(InfoType::VecVecUchar(all)) => all.into_iter().find(|binary| !binary.is_empty()),
            _ => None,
        }
    }
}
