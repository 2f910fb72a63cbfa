//! The format in which a device computes.

/// The format in which an [`Engine`](crate::Engine)'s devices evaluate a model. The CPU always uses `f64`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "lowercase")
)]
#[non_exhaustive]
pub enum Precision {
    /// `f64`, with about 16 digits.
    #[default]
    Double,
    /// `f32` with compensated sums, for devices on which `f64` is missing or slow. `docs/single-precision.md`
    /// has the measured error.
    Single,
}
