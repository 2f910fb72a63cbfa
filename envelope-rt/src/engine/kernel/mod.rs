//! Runs a user's own kernels, or their twins on the CPU.

mod arguments;
mod program;
mod run;

pub use arguments::Arguments;
pub use program::{Program, program};
pub use run::{Kernel, KernelRun};
