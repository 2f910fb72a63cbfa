//! Refuses what would not fit, where plain allocation would abort or bring on the out-of-memory killer.

use std::fs::read_to_string;

/// The most numbers in one matrix: 32 GiB of them.
const MOST_NUMBERS: u64 = 1 << 32;
const GIB: f64 = (1 << 30) as f64;
/// Asking the system takes longer than filling fewer bytes than this.
const TRIVIAL_BYTES: f64 = (64 << 20) as f64;

/// What Linux says this process can still have: the machine's memory and swap, within its container's limit.
fn available_bytes() -> Option<f64> {
    let number = |text: &str, key: &str| {
        let line = text.lines().find_map(|line| line.strip_prefix(key))?;
        line.split_whitespace().next()?.parse::<f64>().ok()
    };
    let machine = read_to_string("/proc/meminfo").ok()?;
    let free = 1024.0
        * (number(&machine, "MemAvailable:")? + number(&machine, "SwapFree:").unwrap_or(0.0));
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    Some(
        limits
            .iter()
            .filter_map(|path| number(&read_to_string(path).ok()?, ""))
            .fold(free, f64::min),
    )
}

fn shortage(count: u64, width: usize, limit: &str) -> String {
    format!("{:.1} GiB, more than {limit}", count as f64 * width as f64 * 8.0 / GIB)
}

/// The error says what is needed, and which limit that passes.
pub fn check(count: u64, width: usize) -> Result<(), String> {
    let bytes = 8.0 * count as f64 * width as f64;
    match (bytes >= TRIVIAL_BYTES).then(available_bytes).flatten() {
        Some(free) if bytes > free => {
            Err(shortage(count, width, &format!("the {:.1} GiB that are available", free / GIB)))
        }
        _ => Ok(()),
    }
}

/// Room for `count` times `width` numbers, in elements that hold one or several.
pub fn zeros<T: Clone + Default>(count: u64, width: usize) -> Result<Vec<T>, String> {
    let numbers = count.checked_mul(width as u64).filter(|&numbers| numbers <= MOST_NUMBERS);
    let numbers = numbers.ok_or_else(|| shortage(count, width, "the limit of 32 GiB"))?;
    check(count, width)?;
    let length = usize::try_from(numbers * 8 / size_of::<T>() as u64)
        .ok()
        .filter(|&length| Vec::<T>::new().try_reserve_exact(length).is_ok());
    let length = length.ok_or_else(|| shortage(count, width, "the system grants"))?;
    // Asked for again as zeros, which the system hands over without touching them.
    let mut elements = vec![T::default(); length];
    ask_for_huge_pages(&mut elements);
    Ok(elements)
}

/// Touching small pages for the first time can take as long as computing what goes into them.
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
