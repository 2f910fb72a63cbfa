//! The OpenCL back end, in three layers.
//!
//! `handle` and `api` call the library. `launch` and `runner` add typed buffers and launches, and know
//! nothing of models. The other files run the kernels that `templates/tera` holds, and `seam` implements
//! the back ends' trait with them.

mod algebra;
mod api;
mod array;
mod cache;
mod cells;
mod chains;
mod conveyor;
mod cover;
mod device;
mod diagnosis;
mod discovery;
mod evaluator;
mod handle;
mod hessians;
mod job;
mod launch;
mod operations;
mod own_kernel;
mod probe;
mod resident;
mod runner;
mod seam;
mod shape;
mod staging;
mod verify;

pub use cache::default_cache;
pub use diagnosis::examine;
pub use discovery::{devices, has_opencl};
pub use seam::choose;

/// What this project's own tests look at.
pub mod for_tests {
    pub use super::cells::KERNELS as SAMPLER_KERNELS;
    pub use super::launch::EvaluateArguments;
}
