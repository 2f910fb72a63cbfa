//! Runs one evaluation in rounds of about a tenth of a second each.

mod jobs;
mod pilot;
mod rounds;

pub use pilot::race;
pub use rounds::Schedule;
