//! Declarations with references that share nothing with the compiler.
//!
//! The compiler's own tests interpret many of them. `tests/build.rs` has rustc compile some, which then
//! run on every back end.

mod jet;
pub mod random;
mod shapes;
pub mod tails;
