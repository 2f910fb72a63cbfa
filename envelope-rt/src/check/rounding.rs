//! How far rounding can move the result of a family's plain function.

use crate::family::Round;

/// The relative error that one step may have. `nmath` states 1e-14.
const STEP_ERROR: f64 = 1e-14;

/// The sum of what each step's rounding, underflow or overflow can do to the result. It is infinite if
/// one of them can make the result undefined.
pub fn rounding_error(as_written: impl Fn(Round) -> f64) -> f64 {
    let mut steps = 0;
    let result = as_written(&mut |value| {
        steps += 1;
        value
    });
    let effect = |step: usize, direction: f64| {
        let mut count = 0;
        let moved = as_written(&mut |value| {
            count += 1;
            if count == step { nudged(value, direction) } else { value }
        });
        let change = (moved - result).abs();
        if change.is_nan() { f64::INFINITY } else { change }
    };
    (1..=steps).map(|step| effect(step, 1.0).max(effect(step, -1.0))).sum()
}

/// Returns a number that could have been rounded to `value`. A zero moves only away from 0, and keeps its
/// sign.
fn nudged(value: f64, direction: f64) -> f64 {
    if value.is_infinite() {
        return f64::MAX.copysign(value);
    }
    let size = value.abs() * (1.0 + direction * STEP_ERROR);
    (if direction > 0.0 { size.next_up() } else { size }).copysign(value)
}
