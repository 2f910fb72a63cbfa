//! Chooses where work runs, paces it, moves it when a device fails, and reports on it.

mod arrays;
mod builder;
mod evaluate;
mod evaluation;
mod handle;
mod kernel;
mod parameters;
mod placement;
mod point_buffer;
mod report;
mod result_buffer;
mod schedule;
mod sinks;
#[cfg(test)]
mod tests;
mod timing;

pub use arrays::{Array, Batch, BatchHessians, Solved};
pub use builder::{
    EngineBuilder, cpu_engines, emulating_tensor_cores, splitting, with_older_instruction,
};
pub use evaluation::{Evaluation, Hessians, ParameterDerivatives};
pub use handle::Engine;
pub use kernel::{Arguments, Kernel, KernelRun, Program, program};
pub use placement::{Failures, Placement};
pub use point_buffer::PointBuffer;
pub use report::Report;
pub use result_buffer::ResultBuffer;
pub use schedule::race;
pub use timing::{time_resident, time_resident_hessians};
