//! The predictions as CSV, with a row for each of the file that was predicted.

use crate::fit::result::{Fitted, Quantity};
use std::io::{self, Write};

const COLUMNS: [&str; 8] = ["line", "mean", "sd", "q025", "q50", "q975", "lower", "upper"];

pub fn write(fitted: &Fitted, file: &mut dyn Write) -> io::Result<()> {
    let all = fitted.findings.predictions.as_deref().unwrap_or_default();
    let levels =
        all.iter().map(|own| &own.chances[..]).max_by_key(|own| own.len()).unwrap_or_default();
    let has_mu = all.iter().any(|own| own.mu.is_some());
    // Each name starts with a word of ours, so no spreadsheet takes a level for a formula.
    let further = has_mu
        .then(|| "mu".to_owned())
        .into_iter()
        .chain(levels.iter().map(|level| format!("chance_{}", level.name)));
    let further = further.flat_map(|name| ["", "_q025", "_q975"].map(|end| format!("{name}{end}")));
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(file);
    writer.write_record(COLUMNS.map(str::to_owned).into_iter().chain(further))?;
    let with_interval = |own: &Quantity| [own.mean, own.q025, own.q975];
    for own in all {
        let mu =
            has_mu.then(|| own.mu.as_ref().map_or([own.mean, own.q025, own.q975], with_interval));
        let chances =
            (0..levels.len()).map(|k| own.chances.get(k).map_or([f64::NAN; 3], with_interval));
        let numbers = [own.mean, own.sd, own.q025, own.q50, own.q975, own.lower, own.upper];
        let numbers = numbers.into_iter().chain(mu.into_iter().chain(chances).flatten());
        writer
            .serialize((own.line, Vec::from_iter(numbers.map(|x| (!x.is_nan()).then_some(x)))))?;
    }
    writer.flush()
}
