//! The row-wise envelope on a device. The kernels are in `templates/tera/rowwise.cl.tera`.

mod launches;
mod upload;

pub use launches::OpenClCover;
