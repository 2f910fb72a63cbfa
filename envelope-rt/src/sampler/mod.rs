//! Posterior draws. `docs/sampling.md` and `docs/chains.md` have the methods.
//!
//! Each method has a folder, and implements the traits in `method.rs`. `builder.rs` chooses among them.

mod builder;
mod chains;
mod cheapest;
mod choice;
mod cost;
mod envelope;
mod gaussian;
mod grid;
mod mass;
mod method;
mod posterior;
mod rowwise;
mod split_draws;
mod summary;
mod tuning;

pub use builder::Sampler;
pub use chains::{Convergence, Mixing, split_mixing};
pub use cost::Cost;
pub use envelope::Envelope;
pub use gaussian::DispersionPrior;
pub use posterior::Posterior;
pub use summary::Summary;
pub use tuning::Tuning;
