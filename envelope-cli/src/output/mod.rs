//! A fit, for people and for programs.

mod draws;
mod files;
mod plot;
mod table;

pub use draws::check_names;
pub use files::Targets;
pub use table::{aligned, table};

use crate::failure::{Cause, Failure, Outcome};
use crate::fit::result::Fitted;

pub fn json(fitted: &Fitted) -> Outcome<String> {
    serde_json::to_string_pretty(fitted)
        .map_err(|error| Failure::new(Cause::File, error.to_string()))
}
