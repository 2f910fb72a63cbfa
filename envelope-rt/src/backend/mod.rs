//! The seam between the engine and the hardware.
//!
//! `device.rs` has the traits that a back end implements, and the other files have what passes through
//! them. `cpu`, `opencl` and `ranks` are one implementation each. Only their constructors are visible outside.

pub mod arrays;
pub mod cells;
pub mod chains;
pub mod cover;
pub mod cpu;
mod device;
mod diagnosis;
mod element;
mod info;
mod job;
mod monitor;
#[cfg_attr(not(feature = "opencl"), path = "opencl/absent.rs")]
pub mod opencl;
mod pace;
pub mod partition;
mod points;
pub mod random;
pub mod ranks;
mod regularity;
pub mod results;
mod settings;

pub use device::{Device, Host, HostMemory};
pub use diagnosis::Diagnosis;
pub use element::{Element, Number, Real, Sealed};
pub use info::{Backend, DeviceInfo};
pub use job::{Job, JobRequest, Timing};
pub use monitor::{Hooks, Monitor, Progress, ask_on_terminal};
pub use pace::{GRAIN, Pace};
pub(crate) use points::{Given, Source, Split};
pub use points::{Grid, Points};
pub use regularity::Regularity;
pub use settings::{Instruction, Products, Selector, Settings};
