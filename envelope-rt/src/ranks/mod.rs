//! Processes that work on one call together.
//!
//! Every rank runs the same code on its own rows, and they meet wherever the rows are summed. Each meeting starts
//! with an exchange of headers, so a rank that has failed or gone astray is noticed at the next one. The call is then
//! *broken*: later meetings exchange nothing, and all ranks unwind to [`Ranks::together`], which gives them one error.

mod calls;
mod collectives;
mod group;
#[cfg_attr(not(feature = "mpi"), path = "absent.rs")]
mod transport;

pub use calls::Fault;
pub use collectives::digest;
pub use group::Ranks;
