//! Vectors of doubles, and the run-time choice of instruction set.
//!
//! rustc optimises all instances of one module's generic functions on one thread, so each set has a module of its own.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod column;
#[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon")))]
mod intrinsics;
mod isa;
mod lanes;
pub mod math;
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod neon;
mod pair;
mod portable;

pub use column::{Column, PANEL_ROWS, TILE_POINTS, vectors};
pub use isa::{Isa, copy_past_caches, prefetch};
pub use lanes::{Lanes, Task};
pub use pair::{Pair, Quad};
