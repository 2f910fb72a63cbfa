//! A model as other crates' traits see it. Each has a feature of its name.

#[cfg(feature = "argmin")]
mod argmin;
#[cfg(feature = "nuts-rs")]
mod nuts;

#[cfg(any(feature = "argmin", feature = "nuts-rs"))]
mod one_point;
