//! Finds where a rising slope reaches 0. Values would lose the last steps to rounding, but slopes do not.

/// The search ends where the slope is this share of the first one.
const LEVEL: f64 = 0.02;
const MOST_TRIES: usize = 120;

/// Returns a step length near the minimum, given the negative slope at 0. The last call of `slope` is at
/// that length.
pub fn step_length(first: f64, mut slope: impl FnMut(f64) -> Option<f64>) -> Option<f64> {
    let mut low = (0.0, first);
    let mut high = None;
    let mut length = 1.0;
    for tries in 0..MOST_TRIES {
        let here = slope(length)?;
        // Far past the minimum, a slight slope may undo all that a steep one has gained.
        if here.abs() <= -LEVEL * first
            && (here <= 0.0 || here <= 1e-6 * -first || low.0 >= 0.5 * length)
        {
            return Some(length);
        }
        if here < 0.0 {
            low = (length, here);
        } else {
            high = Some((length, here));
        }
        let Some(high) = high else {
            length *= 4.0 * (1.0 + tries as f64);
            continue;
        };
        if high.0 - low.0 <= 4.0 * f64::EPSILON * high.0 {
            break;
        }
        // The secant and bisection alternate: the secant is exact between kinks, and bisection is sure to
        // converge.
        length = if tries % 2 == 0 {
            low.0 + (high.0 - low.0) * low.1 / (low.1 - high.1)
        } else if low.0 == 0.0 {
            high.0 / 8.0
        } else {
            (low.0 * high.0).sqrt()
        };
    }
    slope(low.0).map(|_| low.0)
}
