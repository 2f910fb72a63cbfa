//! Many Hamiltonian chains in step, for any posterior.

mod convergence;
mod ensemble;
mod evidence;
mod method;
mod mixing;
mod moments;
mod source;
mod warm_up;

pub use convergence::Convergence;
pub use method::ChainMethod;
pub use mixing::{Mixing, split_mixing};
