//! The sampler's cells and candidates on a device. The kernels are in `templates/tera/sampler.cl.tera`.

mod check;
mod table;

pub use table::{KERNELS, OpenClTable};
