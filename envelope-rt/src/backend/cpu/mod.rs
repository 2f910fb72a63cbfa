//! The CPU back end. It runs the generated Rust on rayon's threads, and is every engine's host.

mod algebra;
mod arrays;
mod cells;
mod chains;
mod cover;
mod device;
mod factored;
mod joint;
mod point;
mod sharing;
mod tile;
mod variates;
mod work;
mod worker;

pub use device::{all, best};
