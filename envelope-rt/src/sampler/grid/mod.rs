//! The likelihood-subgradient envelope: a grid of cells, each with a plane under the negative
//! log-likelihood.

pub mod choice;
pub mod partition;
mod pilot;
pub mod plan;
mod pool;
pub mod process;
pub mod repair;
mod shared;
pub mod sizing;
pub mod sweep;
pub mod table;
pub mod workspace;
