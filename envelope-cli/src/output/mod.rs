//! A fit, for people and for programs.

mod draws;
mod files;
mod plot;
mod table;

pub use draws::check_names;
pub use files::OutputFiles;
pub use table::{aligned, table};

use crate::failure::{ExitStatus, Failure, Result};
use crate::fit::result::Fitted;

pub fn json(fitted: &Fitted) -> Result<String> {
    serde_json::to_string_pretty(fitted)
        .map_err(|error| Failure::new(ExitStatus::File, error.to_string()))
}
