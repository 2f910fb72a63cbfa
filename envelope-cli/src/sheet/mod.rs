//! A CSV file as people save it, read into named columns of text.

mod layout;
mod numbers;
#[cfg(test)]
mod tests;
mod text;

pub use numbers::Mark;
pub use text::read;

use crate::failure::{Failure, Outcome};
use crate::words::{counted, quoted, suggestion};
use csv::StringRecord;
use layout::{Layout, Rows};
use std::cell::OnceCell;
use std::collections::HashSet;

/// What the user has said about how cells are written.
#[derive(Clone, Default)]
pub struct Conventions {
    pub decimal: Option<Mark>,
    /// Beside `NA` and the empty cell.
    pub missing: Vec<String>,
}

pub struct Sheet {
    pub file: String,
    /// Empty for a column without a name.
    names: Vec<String>,
    columns: Vec<StringRecord>,
    /// The line on which each row starts.
    lines: Vec<usize>,
    layout: Layout,
    conventions: Conventions,
    /// The decimal marks that some cell certainly has.
    marks: OnceCell<HashSet<Mark>>,
}

impl Sheet {
    /// The `wanted` names tell the header from a title.
    pub fn new(
        file: &str,
        text: &str,
        wanted: &[&str],
        conventions: Conventions,
    ) -> Outcome<Sheet> {
        let empty = |what| Failure::data(format!("{file} has no {what}"));
        let layout = Layout::find(text, wanted).ok_or_else(|| empty("header and no rows"))?;
        let mut names = layout.header.clone();
        if layout.lacks_first_name {
            names.insert(0, String::new());
        }
        let columns = vec![StringRecord::new(); names.len()];
        let mut sheet = Sheet {
            file: file.to_owned(),
            names,
            columns,
            lines: Vec::new(),
            layout,
            conventions,
            marks: OnceCell::new(),
        };
        let mut rows = Rows::new(text, sheet.layout.delimiter);
        while let Some((line, cells)) = rows.next_row() {
            if line > sheet.layout.line {
                sheet.push(line, &cells)?;
            }
        }
        if sheet.lines.is_empty() {
            return Err(empty("rows under its header"));
        }
        sheet.check_row_names()?;
        sheet.check_totals().map(|()| sheet)
    }

    fn push(&mut self, line: usize, cells: &[&str]) -> Outcome<()> {
        let Sheet { file, names, layout, .. } = &*self;
        let delimiter = char::from(layout.delimiter);
        let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let holds_a_row = |cell: &&str| {
            cell.split('\n').skip(1).any(|part| part.split(delimiter).count() >= width)
        };
        if let Some(column) = cells.iter().position(holds_a_row) {
            return Err(Failure::data(format!(
                "{file}, line {line}, column {}: a quote opens here and takes in the next rows: close or remove it",
                column + 1
            )));
        }
        let surplus = cells.iter().skip(names.len()).any(|cell| !cell.is_empty());
        if cells.len() < width || surplus {
            let advice = match surplus {
                true => format!("put a cell that holds {delimiter:?} in double quotes"),
                false => "complete the row, or remove it if it is a note".to_owned(),
            };
            return Err(Failure::data(format!(
                "{file}, line {line}, column {}: this row has {}, but the header on line {} calls for {width}: {advice}",
                cells.len().min(names.len()) + 1,
                counted(cells.len(), "cell"),
                layout.line
            )));
        }
        for (index, column) in self.columns.iter_mut().enumerate() {
            column.push_field(cells.get(index).unwrap_or(&""));
        }
        self.lines.push(line);
        Ok(())
    }

    /// A header that is one name short means row names only if the first cells can be names.
    fn check_row_names(&self) -> Outcome<()> {
        let mut seen = HashSet::new();
        let repeated = || self.columns[0].iter().position(|name| !seen.insert(name));
        match self.layout.lacks_first_name.then(repeated).flatten() {
            Some(row) => Err(self.fault(row, 0, format!(
                "the rows have one cell more than the header on line {}, but their first cells repeat, so they are not row names: name every column",
                self.layout.line
            ))),
            None => Ok(()),
        }
    }

    /// A spreadsheet's last row of sums would pass for an observation.
    fn check_totals(&self) -> Outcome<()> {
        let last = self.rows() - 1;
        let is_label = |cell: &str| {
            ["total", "totals", "grand total", "sum"]
                .contains(&cell.trim_end_matches(':').to_lowercase().as_str())
        };
        let is_summary = |cells: &StringRecord| {
            is_label(&cells[last]) && cells.iter().filter(|cell| is_label(cell)).count() == 1
        };
        match self.columns.iter().position(is_summary) {
            Some(column) => Err(self.fault(
                last,
                column,
                format!(
                    "{} marks a row of totals: remove it, or rename it if it is an observation",
                    quoted(&self.columns[column][last])
                ),
            )),
            None => Ok(()),
        }
    }

    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    /// What was passed over, for the user to check.
    pub fn notes(&self) -> Vec<String> {
        let Layout { line, has_title, lacks_first_name, .. } = self.layout;
        let title = has_title
            .then(|| format!("The header is on line {line}; what is above it was skipped."));
        let names = lacks_first_name.then(|| {
            "The header is one name short, so the first column holds row names.".to_owned()
        });
        title.into_iter().chain(names).collect()
    }

    /// Every column's name, but for row names and empty columns.
    pub fn names(&self) -> Outcome<Vec<String>> {
        let mut names = Vec::new();
        for (column, name) in self.names.iter().enumerate() {
            if !name.is_empty() {
                names.push(name.clone());
            } else if !names.is_empty()
                && let Some(row) = self.cells(column).position(|cell| cell.is_some())
            {
                return Err(self.fault(
                    row,
                    column,
                    "`.` takes every column, but this one has no name",
                ));
            }
        }
        Ok(names)
    }

    /// The column of this name, or else what is wrong.
    pub fn find(&self, name: &str) -> Result<usize, String> {
        let mut found =
            (0..self.names.len()).filter(|&column| self.names[column] == name && !name.is_empty());
        match (found.next(), found.next()) {
            (Some(column), None) => Ok(column),
            (Some(first), Some(second)) => Err(format!(
                "{}, line {}: columns {} and {} are both named {}: rename one",
                self.file,
                self.layout.line,
                first + 1,
                second + 1,
                quoted(name)
            )),
            (None, _) => {
                let known: Vec<_> = self.names.iter().filter(|name| !name.is_empty()).collect();
                let advice = match known[..] {
                    [only] if only.contains(name) && only.contains(' ') => {
                        "separate the columns by commas, semicolons or tabs".to_owned()
                    }
                    _ => suggestion(name, &known),
                };
                Err(format!(
                    "the header on line {} of {} has no column {}: {advice}",
                    self.layout.line,
                    self.file,
                    quoted(name)
                ))
            }
        }
    }

    /// `None` for a missing value.
    pub fn cells(&self, column: usize) -> impl Iterator<Item = Option<&str>> {
        let is_missing = |cell: &str| {
            matches!(cell, "" | "NA")
                || self.conventions.missing.iter().any(|word| word.trim() == cell)
        };
        self.columns[column].iter().map(move |cell| (!is_missing(cell)).then_some(cell))
    }

    pub fn fault(&self, row: usize, column: usize, problem: impl std::fmt::Display) -> Failure {
        let name = &self.names[column];
        let name = if name.is_empty() { String::new() } else { format!(" ({})", quoted(name)) };
        Failure::data(format!(
            "{}, line {}, column {}{name}: {problem}",
            self.file,
            self.lines[row],
            column + 1
        ))
    }
}
