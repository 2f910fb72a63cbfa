//! Arrays that live where an engine runs, and batches of small matrices in them.

mod algebra;
mod array;
mod balance;
mod batch;
mod hessians;
mod operations;

pub use algebra::Solved;
pub use array::{Array, require_same_device};
pub use batch::Batch;
pub use hessians::BatchHessians;
