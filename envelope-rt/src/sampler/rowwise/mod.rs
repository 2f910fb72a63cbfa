//! The row-wise envelope: a parabola under each row makes one normal bound, and shells and a tail cover the rest.

mod bound;
mod method;
mod parabola;
mod passes;
mod regions;
mod source;
mod trials;

pub use method::{RowwiseMethod, SET_UP};
