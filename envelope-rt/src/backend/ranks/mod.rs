//! The back end for rows that are split over ranks. It wraps each rank's own device, and adds their results in the
//! order of the ranks.

mod cover;
mod device;
mod job;

pub use device::wrap;
