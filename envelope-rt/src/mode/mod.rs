//! Newton's method, and the model in coordinates where its posterior is about standard normal.
//!
//! All of it runs on the host, a block of rows at a time.

mod domain;
mod fit;
mod frame;
mod joint;
mod kinks;
mod moments;
mod newton;
mod peaks;
mod rays;
pub mod refusals;
mod rows;
mod search;
mod smooth;
mod standard;
mod start;
mod terms;

pub use fit::{Fit, Scale};
pub use frame::Frame;
pub use newton::{Local, View};
pub use peaks::{Peak, peaks};
pub use rows::{LikelihoodTerms, REAL_FALL, Rows};
pub use search::Mode;
pub use standard::{MOST_NOISE, Scaling, Standard};
pub use start::value_at;
