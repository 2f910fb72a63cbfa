//! A family, data and a prior, checked and packed for the back ends.

mod blocks;
mod build;
mod by_row;
mod copies;
mod data;
mod density;
mod derivative;
mod joint;
mod order;
mod parts;
mod peers;
mod pointwise;
mod prior;
mod records;
mod split;
mod stack;
mod table;
mod update;

pub use blocks::{BLOCK_ROWS, blocks};
pub use build::Model;
pub use by_row::{ByRow, Probes};
pub use copies::Copies;
pub(crate) use data::Observed;
pub use data::{Data, LEVEL, WEIGHTS, Y};
pub use density::Density;
pub use joint::Joint;
pub use prior::Prior;
pub use records::{Records, out_of_memory};
pub use stack::{JointRows, Stack};
pub use table::{DispatchTable, dispatch_table, verify_table};
