//! What loops and indices mean, for the compiler and for the code that it generates. Integers are
//! held as doubles in both.

/// The values of a loop's counter over `start..end`.
pub fn counts(start: f64, end: f64, reversed: bool) -> impl Iterator<Item = f64> {
    let count = move |step| if reversed { end - 1.0 - step as f64 } else { start + step as f64 };
    (0..(end - start) as u64).map(count)
}

/// The entry at `index`, if the table has one.
pub fn entry<T: Copy>(table: &[T], index: f64) -> Option<T> {
    table.get(index as usize).copied().filter(|_| index >= 0.0)
}

/// An index past the end gives NaN, as it does on a device.
pub fn element(table: &[f64], index: f64) -> f64 {
    entry(table, index).unwrap_or(f64::NAN)
}
