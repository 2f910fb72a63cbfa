//! Ends the command with a message when memory runs short, where it would otherwise abort or be killed.

use crate::failure::ExitStatus;
use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::CString;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate};

const MIB: usize = 1 << 20;
const STDERR: libc::c_int = 2;
/// Stacks, page tables and the allocator's own slack are not counted. They get this much, and a share.
const RESERVE: usize = 8 * MIB;
const RESERVE_DIVISOR: usize = 32;
/// Room for more unfinished files than the command ever has at once.
const MAX_DRAFTS: usize = 8;

static HELD: AtomicUsize = AtomicUsize::new(0);
static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
/// The unfinished files that must not outlive the process.
static DRAFTS: Mutex<Vec<CString>> = Mutex::new(Vec::new());

/// The system's allocator, with a count of what is held.
struct CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

// SAFETY: every request goes unchanged to the system's allocator, and nothing here unwinds.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the contract of `alloc`.
        allocate_within_limit(layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the contract of `alloc_zeroed`.
        allocate_within_limit(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller keeps the contract of `realloc`.
        allocate_within_limit(size, || unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller keeps the contract of `dealloc`.
        unsafe { System.dealloc(block, layout) }
    }
}

fn allocate_within_limit(size: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    let needed = HELD.fetch_add(size, Relaxed).saturating_add(size);
    let limit = LIMIT.load(Relaxed);
    if needed > limit {
        exit_out_of_memory(needed, format_args!("the {} MiB that are available", limit / MIB));
    }
    let block = allocate();
    if block.is_null() {
        exit_out_of_memory(needed, format_args!("the system grants"));
    }
    block
}

/// Ends the process. This neither allocates nor waits for a lock, since any thread may get here while
/// it holds one.
fn exit_out_of_memory(needed: usize, limit: std::fmt::Arguments) -> ! {
    static IS_ENDING: AtomicBool = AtomicBool::new(false);
    while IS_ENDING.swap(true, Relaxed) {
        std::thread::sleep(std::time::Duration::MAX);
    }
    if let Ok(drafts) = DRAFTS.try_lock() {
        for draft in drafts.iter() {
            // SAFETY: the path is a valid C string.
            unsafe { libc::unlink(draft.as_ptr()) };
        }
    }
    let mut message = std::io::Cursor::new([0_u8; 256]);
    writeln!(
        message,
        "error: out of memory: this needs at least {} MiB, more than {limit}. Use fewer rows, coefficients or `--draws`",
        needed.div_ceil(MIB)
    )
    .ok();
    // SAFETY: the message is as long as the cursor's position, and `_exit` has no conditions.
    unsafe {
        libc::write(STDERR, message.get_ref().as_ptr().cast(), message.position() as _);
        libc::_exit(ExitStatus::Refused as i32)
    }
}

/// Limits the command to the memory that is available now. Linux would grant more, and then kill it.
pub fn limit_to_available() {
    // Otherwise glibc keeps freed blocks of up to 32 MiB, such as a sheet's columns, beside the design.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: this only tunes the allocator.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10)
    };
    // Reserving now means that the list is never locked for an allocation that might fail.
    drafts().reserve(MAX_DRAFTS);
    // Other systems enlarge their swap on demand, so what they have free is no limit.
    if cfg!(target_os = "linux")
        && let Some(bytes) = available_bytes().and_then(|bytes| usize::try_from(bytes).ok())
    {
        LIMIT.store((bytes - bytes / RESERVE_DIVISOR).saturating_sub(RESERVE), Relaxed);
    }
}

/// Returns the least of what the machine, the container and the process's own chain of cgroups have
/// left.
fn available_bytes() -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    if system.total_memory() == 0 {
        return None;
    }
    let own = sysinfo::get_current_pid().ok()?;
    let only_own = ProcessesToUpdate::Some(&[own]);
    system.refresh_processes_specifics(only_own, false, ProcessRefreshKind::nothing());
    let nested = system.process(own).and_then(|process| process.cgroup_limits());
    // A cgroup's `free_memory` leaves out the page cache, which the kernel gives up when asked.
    let cgroups = nested.into_iter().chain(system.cgroup_limits());
    let left = cgroups.map(|cgroup| cgroup.total_memory.saturating_sub(cgroup.rss));
    left.chain([system.available_memory() + system.free_swap()]).min()
}

/// Records a file to be removed if memory runs short before [`forget_drafts`] is called.
pub fn note_draft(path: &Path) {
    if let Ok(path) = CString::new(path.as_os_str().as_encoded_bytes()) {
        drafts().push(path);
    }
}

pub fn forget_drafts() {
    drafts().clear();
}

fn drafts() -> MutexGuard<'static, Vec<CString>> {
    DRAFTS.lock().unwrap_or_else(PoisonError::into_inner)
}
