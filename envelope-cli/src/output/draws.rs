//! The draws as CSV, in the layout of a `draws_df` of R's package posterior.

use crate::failure::{Failure, Result};
use crate::fit::result::Fitted;
use crate::terminal;
use std::io::{self, Write};

const INDICES: [&str; 3] = [".chain", ".iteration", ".draw"];

pub fn check_names(names: &[String]) -> Result<()> {
    match names.iter().find(|name| INDICES.contains(&name.as_str())) {
        Some(name) => Err(Failure::data(format!(
            "the name {name} is kept for numbering draws: rename that column"
        ))),
        None => Ok(()),
    }
}

/// Puts back quotes around a name that a spreadsheet would take for a formula, as one that starts with a level can be.
fn as_text(name: &str) -> String {
    if name.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("`{name}`")
    } else {
        name.to_owned()
    }
}

pub fn write(fitted: &Fitted, file: &mut dyn Write) -> io::Result<()> {
    // Quotes keep a name whole for a reader that splits at semicolons.
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(file);
    writer.write_record(
        INDICES
            .map(str::to_owned)
            .into_iter()
            .chain(fitted.quantities().map(|quantity| as_text(&quantity.name))),
    )?;
    let mut row = Vec::new();
    let mut count = 0;
    for (chain, rows) in (1..).zip(fitted.run.rows_by_chain(fitted.draws)) {
        for (iteration, index) in (1..).zip(rows) {
            terminal::check_interruption().map_err(|_| io::ErrorKind::Other)?;
            row.clear();
            row.extend(fitted.values.row(index).iter().copied());
            count += 1;
            writer.serialize((chain, iteration, count, &row))?;
        }
    }
    writer.flush()
}
