//! The row-wise envelope's candidates on the CPU. `templates/tera/rowwise.cl.tera` does the same on a device.

mod examination;
mod proposals;
mod reads;
mod screening;
mod threads;

pub use threads::CpuCover;
