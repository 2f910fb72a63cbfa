//! The likelihood-subgradient envelope: a grid of cells, each with a plane under the negative
//! log-likelihood.

mod choice;
mod method;
mod pilot;
mod plan;
mod pool;
mod process;
mod repair;
mod sizing;
mod split;
mod sweep;
mod tangents;
mod workspace;

pub use method::GridMethod;
pub use sizing::MOST_TANGENTS;
