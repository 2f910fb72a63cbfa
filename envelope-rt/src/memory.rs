//! Refuses what would not fit, where plain allocation would abort or bring on the out-of-memory killer.

/// The most numbers in one matrix: 32 GiB of them.
const MOST_NUMBERS: u64 = 1 << 32;
const MIB: f64 = (1 << 20) as f64;
const GIB: f64 = (1 << 30) as f64;
/// Asking the system takes longer than filling fewer bytes than this.
const TRIVIAL_BYTES: f64 = (16 << 20) as f64;

/// What this process can still have: the machine's memory and swap, within the limits of its cgroup and
/// of that group's ancestors.
#[cfg(target_os = "linux")]
fn available_bytes() -> Option<f64> {
    use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

    let mut system = System::new().ok()?;
    system.refresh_memory();
    let on_machine = system.available_memory() + system.free_swap();
    let own = sysinfo::get_current_pid().ok()?;
    let nothing = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, nothing);
    let limits = system.process(own).and_then(sysinfo::Process::cgroup_limits);
    // A group's free memory leaves out its cache of files, which soon fills it but is given up on demand.
    let in_group = limits.map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    (system.total_memory() > 0).then_some(on_machine.min(in_group) as f64)
}

#[cfg(not(target_os = "linux"))]
fn available_bytes() -> Option<f64> {
    None
}

fn shortage(count: u64, width: usize, limit: &str) -> String {
    format!("{}, more than {limit}", format_bytes(count as f64 * width as f64 * 8.0))
}

fn format_bytes(bytes: f64) -> String {
    if bytes < GIB { format!("{:.0} MiB", bytes / MIB) } else { format!("{:.1} GiB", bytes / GIB) }
}

/// Checks that `count` times `width` numbers fit in memory. The error says how much is needed, and which
/// limit that exceeds.
pub fn check(count: u64, width: usize) -> Result<(), String> {
    let bytes = 8.0 * count as f64 * width as f64;
    match (bytes >= TRIVIAL_BYTES).then(available_bytes).flatten() {
        Some(free) if bytes > free => {
            Err(shortage(count, width, &format!("the {} that are available", format_bytes(free))))
        }
        _ => Ok(()),
    }
}

/// Allocates `count` times `width` zeros, in elements that each hold one number or several.
pub fn zeros<T: Clone + Default>(count: u64, width: usize) -> Result<Vec<T>, String> {
    let numbers = count.checked_mul(width as u64).filter(|&numbers| numbers <= MOST_NUMBERS);
    let numbers = numbers.ok_or_else(|| shortage(count, width, "the limit of 32 GiB"))?;
    check(count, width)?;
    let length = usize::try_from(numbers * 8 / size_of::<T>() as u64)
        .ok()
        .filter(|&length| Vec::<T>::new().try_reserve_exact(length).is_ok());
    let length = length.ok_or_else(|| shortage(count, width, "the system grants"))?;
    // The memory is allocated again as zeros, which the system provides without touching the pages.
    let mut elements = vec![T::default(); length];
    ask_for_huge_pages(&mut elements);
    Ok(elements)
}

/// Asks for huge pages, because touching small pages for the first time can take as long as computing their
/// contents.
fn ask_for_huge_pages<T>(elements: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = elements.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let bytes = size_of_val(elements).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if bytes > 0 {
        #[cfg(target_os = "linux")]
        // SAFETY: the range lies within the slice, and this advice changes none of its contents.
        unsafe {
            libc::madvise(start.add(skipped).cast(), bytes, libc::MADV_HUGEPAGE)
        };
    }
}
