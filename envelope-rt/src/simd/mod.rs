//! Vectors of doubles, and the run-time choice of instruction set.

mod column;
mod isa;
mod lanes;
pub mod math;
mod pair;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use column::{Column, PANEL_ROWS, TILE_POINTS, vectors};
pub use isa::{Isa, prefetch};
pub use lanes::{Lanes, Task};
pub use pair::{Pair, Quad};
