//! A fit, for people and for programs.

mod check_plot;
mod draws;
mod files;
mod findings;
mod plot;
mod predictions;
mod table;

pub use draws::check_names;
pub use files::OutputFiles;
pub use table::{aligned, table};

use crate::failure::{ExitStatus, Failure, Result};

pub fn json(result: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string_pretty(result)
        .map_err(|error| Failure::new(ExitStatus::File, error.to_string()))
}
