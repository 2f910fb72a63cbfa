//! What a constant becomes in single precision.

use envelope_shards::{LN_2_HEAD, LN_2_TAIL, ROUNDER};

/// For a finite value. The shards' constants that depend on the format have counterparts of their
/// own, and a bound that is out of range becomes the nearest one that is not.
pub fn counterpart(value: f64) -> f32 {
    let size = value.abs();
    value.signum() as f32
        * match size {
            0.0 => 0.0,
            ROUNDER => 1.5 / f32::EPSILON,
            LN_2_TAIL => (std::f64::consts::LN_2 - f64::from(LN_2_HEAD as f32)) as f32,
            _ => (size as f32).clamp(f32::MIN_POSITIVE, f32::MAX),
        }
}
