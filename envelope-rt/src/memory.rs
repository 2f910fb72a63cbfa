//! Refuses what would not fit, where plain allocation would abort or bring on the out-of-memory killer.

use std::fs::read_to_string;

/// The most numbers in one matrix: 32 GiB of them.
const MOST_NUMBERS: u64 = 1 << 32;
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

fn shortage(count: u64, width: usize) -> String {
    let gib = count as f64 * width as f64 * 8.0 / f64::from(1 << 30);
    format!("{gib:.1} GiB, more than is available or than the limit of 32 GiB")
}

/// The error says what is needed.
pub fn check(count: u64, width: usize) -> Result<(), String> {
    let bytes = 8.0 * count as f64 * width as f64;
    let fits =
        bytes < TRIVIAL_BYTES || available_bytes().is_none_or(|available| bytes <= available);
    if fits { Ok(()) } else { Err(shortage(count, width)) }
}

/// Room for `count` times `width` numbers.
pub fn zeros(count: u64, width: usize) -> Result<Vec<f64>, String> {
    check(count, width)?;
    let numbers = count.checked_mul(width as u64).filter(|&numbers| numbers <= MOST_NUMBERS);
    let length = numbers.and_then(|numbers| usize::try_from(numbers).ok());
    let length = length.filter(|&length| Vec::<f64>::new().try_reserve_exact(length).is_ok());
    // Asked for again as zeros, which the system hands over without touching them.
    length.map(|length| vec![0.0; length]).ok_or_else(|| shortage(count, width))
}
