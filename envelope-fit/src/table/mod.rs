//! The text of a CSV file as people save it, split into named columns.

mod column;
mod examples;
mod layout;
mod numbers;
mod quotes;
#[cfg(test)]
mod tests;

pub use numbers::{DecimalMark, resembles_number};

use crate::error::{Error, Result};
use crate::message::Message;
use crate::sheet::pieces;
use crate::words::{composed, counted, quoted, suggestion};
use column::Column;
use envelope_rt::Ranks;
use layout::{Layout, RowReader};
use std::cell::OnceCell;
use std::collections::{BTreeSet, HashSet};

const DOUBLING_ADVICE: &str =
    ". A quote within quotes must be doubled, as R does with qmethod = \"double\"";
/// Only this many of the last rows with a number are searched for totals.
const LAST_ROWS: usize = 3;
const TOTALS: [&str; 6] = ["total", "totals", "grand total", "sum", "mean", "average"];

/// What the user has said about how cells are written.
#[derive(Clone, Debug, Default)]
pub struct Conventions {
    pub decimal: Option<DecimalMark>,
    /// The words that mean missing, beside `NA` and the empty cell.
    pub missing: Vec<String>,
}

/// Where a text lies in its file. By default it is the whole file.
#[derive(Clone, Default)]
pub struct Part {
    /// The ranks that have the other parts.
    pub ranks: Ranks,
    /// The start of the file, which has the header.
    pub head: Option<String>,
    pub lines_before: usize,
}

pub struct Table {
    pub file: String,
    /// The ranks that have the file's other rows. All must reach the same decisions about it.
    pub ranks: Ranks,
    /// The columns' names. That of an unnamed column is empty, and trailing ones are left out.
    names: Vec<String>,
    columns: Vec<Column>,
    /// The line on which each row starts.
    pub lines: Vec<usize>,
    /// The lines of the rows whose cells are all empty, which are not among the table's.
    empty_rows: Vec<usize>,
    /// The row and column of the first value under the header's padding.
    past_last_name: Option<(usize, usize)>,
    layout: Layout,
    conventions: Conventions,
    /// The decimal marks that are certain in the columns that were already turned into numbers.
    parsed_marks: HashSet<DecimalMark>,
    /// The decimal marks that are certain anywhere in the file.
    marks: OnceCell<HashSet<DecimalMark>>,
}

impl Table {
    /// Splits the text into columns. The `wanted` names tell the header from a title.
    pub fn new(
        file: &str,
        text: String,
        Part { ranks, head, lines_before }: Part,
        wanted: &[&str],
        mut conventions: Conventions,
    ) -> Result<Table> {
        let empty = |what| Error::data(format!("{file} has no {what}"));
        let layout = Layout::find(head.as_ref().unwrap_or(&text), wanted)
            .ok_or_else(|| empty("header and no rows"))?;
        if layout.has_ambiguous_width {
            return Err(Error::data(format!(
                "{file}, line {}, column 1: the rows have one cell more than this header. Put a {:?} at its start if they begin with row names, or else at its end",
                layout.line,
                char::from(layout.delimiter)
            )));
        }
        let mut names = layout.header.clone();
        if layout.lacks_first_name {
            names.insert(0, String::new());
        }
        names.truncate(names.iter().rposition(|name| !name.is_empty()).map_or(1, |last| last + 1));
        conventions.missing.iter_mut().for_each(|word| *word = composed(word.trim()).into_owned());
        let columns = vec![Column::default(); names.len()];
        let mut table = Table {
            file: file.to_owned(),
            ranks,
            names,
            columns,
            lines: Vec::new(),
            empty_rows: Vec::new(),
            past_last_name: None,
            layout,
            conventions,
            parsed_marks: HashSet::new(),
            marks: OnceCell::new(),
        };
        let has_escaped_quote = text.contains("\\\"");
        table.fill(text, lines_before).map_err(|error| match has_escaped_quote {
            true => Error::data(error.message + DOUBLING_ADVICE),
            false => error,
        })?;
        let last_line = table.lines.last().copied().unwrap_or(0);
        let last_of_file = table.ranks.most(last_line as f64) as usize;
        if last_of_file == 0 {
            return Err(empty("rows under its header"));
        }
        table.check_row_names()?;
        if last_line == last_of_file {
            table.check_totals()?;
        }
        Ok(table)
    }

    fn fill(&mut self, mut text: String, mut lines_before: usize) -> Result<()> {
        let delimiter = self.layout.delimiter;
        if delimiter == b' ' {
            text = quotes::single_spaced(&text);
        }
        let starts = quotes::row_starts(&text, delimiter, pieces::LENGTH)
            .map_err(|(line, column)| self.stray_quote((lines_before + line, column)))?;
        for piece in pieces::split(text.into_bytes(), &starts) {
            // Nothing is lost, since each piece is whole rows of valid text.
            let piece = String::from_utf8_lossy(&piece);
            let piece = quotes::without_blanks_before_quotes(&piece, delimiter);
            let mut rows = RowReader::new(&piece, delimiter);
            while let Some((line, cells)) = rows.next_row() {
                if lines_before + line > self.layout.line {
                    self.push(lines_before + line, &cells)?;
                }
            }
            self.empty_rows.extend(rows.empty_rows.iter().map(|line| lines_before + line));
            lines_before += piece.matches('\n').count();
        }
        Ok(())
    }

    fn push(&mut self, line: usize, cells: &[&str]) -> Result<()> {
        let Table { file, names, layout, .. } = &*self;
        let delimiter = char::from(layout.delimiter);
        let width = names.len();
        if let Some(column) = quotes::joining_rows(cells, layout.delimiter, width) {
            return Err(self.stray_quote((line, column + 1)));
        }
        let cells: Vec<_> = cells.iter().copied().map(layout::trimmed).collect();
        let padded_width = layout.header.len() + usize::from(layout.lacks_first_name);
        let surplus = cells.iter().skip(padded_width).any(|cell| !cell.is_empty());
        if cells.len() < width || surplus {
            let advice = match surplus {
                true => format!("put a cell that holds {delimiter:?} in double quotes"),
                false => "complete the row, or remove it if it is a note".to_owned(),
            };
            return Err(Error::data(format!(
                "{file}, line {line}, column {}: this row has {}, but the header on line {} calls for {width}: {advice}",
                cells.len().min(padded_width) + 1,
                counted(cells.len(), "cell"),
                layout.line
            )));
        }
        for (column, cell) in self.columns.iter_mut().zip(&cells) {
            column.cells.push(&composed(cell));
        }
        let unnamed = (width..cells.len()).find(|&column| !cells[column].is_empty());
        self.past_last_name = self.past_last_name.or(unnamed.map(|column| (self.rows(), column)));
        self.lines.push(line);
        Ok(())
    }

    fn stray_quote(&self, (line, column): quotes::StrayQuote) -> Error {
        Error::data(format!(
            "{}, line {line}, column {column}: a quote opens here and is not closed before what looks like the next row: close or remove it",
            self.file
        ))
    }

    /// A header that is one name short means row names only if the first cells can be names.
    fn check_row_names(&self) -> Result<()> {
        let mut seen = HashSet::new();
        let repeated = || self.columns[0].cells.iter().position(|name| !seen.insert(name));
        match self.layout.lacks_first_name.then(repeated).flatten() {
            Some(row) => Err(self.error_at(row, 0, format!(
                "the rows have one cell more than the header on line {}, but their first cells repeat, so they are not row names: name every column",
                self.layout.line
            ))),
            None => Ok(()),
        }
    }

    /// Refuses a spreadsheet's final rows of sums, which would pass for observations. Notes may
    /// follow them.
    fn check_totals(&self) -> Result<()> {
        let is_label = |cell: &str| {
            TOTALS.iter().any(|label| label.eq_ignore_ascii_case(cell.trim_end_matches(':')))
        };
        let mut upwards: Vec<_> =
            self.columns.iter().map(|column| column.cells.iter().rev()).collect();
        let rows = (0..self.rows())
            .rev()
            .map(|row| (row, Vec::from_iter(upwards.iter_mut().filter_map(Iterator::next))));
        for (row, cells) in rows
            .filter(|(_, cells)| cells.iter().any(|cell| resembles_number(cell)))
            .take(LAST_ROWS)
        {
            let is_summary = |(cell, column): (&&str, &Column)| {
                is_label(cell) && column.cells.iter().filter(|other| other == cell).count() == 1
            };
            if let Some(column) = cells.iter().zip(&self.columns).position(is_summary) {
                let label = quoted(cells[column]);
                let problem = format!(
                    "{label} marks a row of totals: remove it, or rename it if it is an observation"
                );
                return Err(self.error_at(row, column, problem));
            }
        }
        Ok(())
    }

    /// Frees all but these columns, and keeps only the numbers of those that hold numbers. Every column's
    /// name and every row's line remain, for messages.
    pub fn keep(&mut self, used: &BTreeSet<usize>) {
        // A column's decimal mark may depend on the others, so they go last.
        used.iter().for_each(|&column| self.replace_by_numbers(column));
        for (_, column) in self.columns.iter_mut().enumerate().filter(|(k, _)| !used.contains(k)) {
            *column = Column::default();
        }
    }

    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    /// Lists the lines of rows that hold nothing, but that someone who reads the file would count.
    pub fn lines_of_empty_rows(&self) -> Vec<usize> {
        let last = self.lines.last().copied().unwrap_or(0);
        let is_narrow = self.layout.header.len() == 1;
        let mut lines: BTreeSet<usize> = self.empty_rows.iter().copied().collect();
        lines.retain(|&line| line > self.layout.line && (is_narrow || line < last));
        // With one column, a missing value is saved as a blank line. One after every row is only spacing.
        let starts = [&self.layout.line].into_iter().chain(&self.lines);
        let gaps = Vec::from_iter(starts.zip(&self.lines).map(|(before, &line)| before + 1..line));
        if is_narrow && gaps.iter().any(|gap| gap.is_empty()) {
            lines.extend(gaps.into_iter().flatten());
        }
        lines.into_iter().collect()
    }

    /// Says of each row whether it has a value in this column.
    pub fn presence(&self, column: usize) -> Vec<bool> {
        match &self.columns[column].numbers {
            Some(numbers) => numbers.iter().map(|number| !number.is_nan()).collect(),
            None => self.cells(column).map(|cell| cell.is_some()).collect(),
        }
    }

    /// Says what was passed over, for the user to check.
    pub fn notes(&self) -> Vec<String> {
        let Layout { line, has_title, lacks_first_name, .. } = self.layout;
        let title = has_title
            .then(|| format!("the header is on line {line}; what is above it was skipped"));
        let names = lacks_first_name.then(|| {
            "the header is one name short, so the first column holds row names".to_owned()
        });
        title.into_iter().chain(names).collect()
    }

    /// Lists every column's name, except for row names and empty columns.
    pub fn names(&self) -> Result<Vec<String>> {
        let unnamed = (0..self.names.len()).skip_while(|&column| self.names[column].is_empty());
        let filled = |column| Some((self.cells(column).position(|cell| cell.is_some())?, column));
        let inner = unnamed.filter(|&column| self.names[column].is_empty()).find_map(filled);
        match inner.or(self.past_last_name) {
            Some((row, column)) => {
                Err(self.error_at(row, column, "`.` takes every column, but this one has no name"))
            }
            None => Ok(self.names.iter().filter(|name| !name.is_empty()).cloned().collect()),
        }
    }

    /// Finds the column of this name. The error says what is wrong.
    pub fn find(&self, name: &str) -> Result<usize, String> {
        let name = &*composed(name);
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
                        "if spaces separate the columns, put quotes around each name or value that has one".to_owned()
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

    /// Returns a column's cells, with `None` for a missing value. It has none once
    /// [`keep`](Self::keep) has turned it into numbers.
    pub fn cells(&self, column: usize) -> impl Iterator<Item = Option<&str>> + Clone {
        let is_missing = |cell: &str| {
            matches!(cell, "" | "NA")
                || self.conventions.missing.iter().any(|word| unpadded(word) == unpadded(cell))
        };
        self.columns[column].cells.iter().map(move |cell| (!is_missing(cell)).then_some(cell))
    }

    pub fn error_at(&self, row: usize, column: usize, problem: impl Into<Message>) -> Error {
        self.error_on_line(self.lines[row], column, problem)
    }

    pub fn error_on_line(&self, line: usize, column: usize, problem: impl Into<Message>) -> Error {
        let name = self.names.get(column).map_or("", String::as_str);
        let name = if name.is_empty() { String::new() } else { format!(" ({})", quoted(name)) };
        let place = format!("{}, line {line}, column {}{name}: ", self.file, column + 1);
        Error::data(Message::from(place) + problem)
    }
}

/// Removes a fraction of zeros, so that the code -999 also matches -999.0. A comma and three zeros
/// stay, since they may be thousands.
fn unpadded(cell: &str) -> &str {
    let whole = cell.trim_end_matches('0').strip_suffix(['.', ',']);
    whole.filter(|whole| whole.parse::<i64>().is_ok() && !cell.ends_with(",000")).unwrap_or(cell)
}
