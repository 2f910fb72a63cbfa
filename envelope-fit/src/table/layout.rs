//! Finds a file's delimiter and its header.

use super::numbers::resembles_number;
use super::quotes::{is_blank, single_spaced, without_blanks_before_quotes};
use crate::sheet::pieces;
use crate::words::composed;
use csv::{Reader, ReaderBuilder, StringRecord};
use std::cmp::Reverse;
use std::collections::HashSet;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is among this many of the first rows that are not blank.
const SAMPLE_ROWS: usize = 100;
const MIN_SAMPLE_LINES: usize = 2 * SAMPLE_ROWS;
const MAX_SAMPLE_LINES: usize = 20 * SAMPLE_ROWS;

/// A reader of the rows that are not blank.
pub struct RowReader<'a> {
    text: &'a [u8],
    reader: Reader<&'a [u8]>,
    record: StringRecord,
    /// The start of the last row, and its line. The CSV reader's own count is from before the blank
    /// lines that it skips.
    counted: (usize, usize),
    /// The lines of the rows that were skipped though they have cells, since all of those are empty.
    pub empty_rows: Vec<usize>,
}

impl<'a> RowReader<'a> {
    pub fn new(text: &'a str, delimiter: u8) -> Self {
        let text = text.as_bytes();
        let reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text);
        RowReader {
            text,
            reader,
            record: StringRecord::new(),
            counted: (0, 1),
            empty_rows: Vec::new(),
        }
    }

    /// Whether the last row's first cell was in quotes.
    fn began_with_quote(&self) -> bool {
        self.text.get(self.counted.0) == Some(&b'"')
    }

    /// Returns the line on which the next row starts, and its cells.
    pub fn next_row(&mut self) -> Option<(usize, Vec<&str>)> {
        // Valid text in memory, in rows of any length, gives no error.
        while self.reader.read_record(&mut self.record).ok()? {
            let after_last = self.record.position()?.byte() as usize;
            let start = after_last
                + self.text[after_last..].iter().take_while(|&&byte| byte == b'\n').count();
            let breaks =
                self.text[self.counted.0..start].iter().filter(|&&byte| byte == b'\n').count();
            self.counted = (start, self.counted.1 + breaks);
            if self.record.iter().any(|cell| !trimmed(cell).is_empty()) {
                return Some((self.counted.1, self.record.iter().collect()));
            }
            if self.record.len() > 1 || self.began_with_quote() {
                self.empty_rows.push(self.counted.1);
            }
        }
        None
    }
}

pub fn trimmed(cell: &str) -> &str {
    cell.trim_matches(is_blank)
}

pub struct Layout {
    pub delimiter: u8,
    pub line: usize,
    pub header: Vec<String>,
    pub has_title: bool,
    /// Whether the rows have one cell more than the header, as from R's `write.table`.
    pub lacks_first_name: bool,
    /// Whether an extra cell in each row could be a row name as well as a trailing delimiter.
    pub has_ambiguous_width: bool,
}

/// How much a row looks like the header. Earlier fields take precedence in comparisons.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
struct HeaderScore {
    wanted_names: usize,
    suits_later_rows: bool,
    /// A title has only one word cell, even if a spreadsheet has padded it with empty ones.
    has_two_words: bool,
}

impl Layout {
    /// Returns `None` if every row is blank.
    pub fn find(text: &str, wanted: &[&str]) -> Option<Layout> {
        let wanted: HashSet<_> = wanted.iter().map(|name| composed(name).into_owned()).collect();
        let lines = text.split_inclusive('\n').scan(0, |end, line| {
            *end += line.len();
            Some((*end, line.contains(char::is_alphanumeric)))
        });
        let ends = lines.filter_map(|(end, is_filled)| is_filled.then_some(end));
        // A cell may span several lines, so more lines than rows are taken. Fewer will do if they are
        // long.
        let mut enough = ends.enumerate().filter(|&(index, end)| {
            index >= MAX_SAMPLE_LINES || (index >= MIN_SAMPLE_LINES && end >= pieces::LENGTH)
        });
        let end = enough.next().map_or(text.len(), |(_, end)| end);
        // `max_by_key` returns the last of equals, so the preferred delimiter goes last.
        let layouts = DELIMITERS
            .into_iter()
            .rev()
            .filter_map(|delimiter| Layout::with(&text[..end], delimiter, &wanted));
        let ((best, _), layout) =
            layouts.max_by_key(|(score, layout)| (*score, layout.lacks_first_name))?;
        // Any title has spaces, so they separate the cells only if that reveals more of the names.
        let spaced =
            Layout::with(&single_spaced(&text[..end]), b' ', &wanted).filter(|((score, _), _)| {
                score.wanted_names > best.wanted_names && score.suits_later_rows
            });
        Some(spaced.map_or(layout, |(_, spaced)| spaced))
    }

    /// Returns the best header for this delimiter, with its score and the number of rows that fit it.
    fn with(
        text: &str,
        delimiter: u8,
        wanted: &HashSet<String>,
    ) -> Option<((HeaderScore, usize), Layout)> {
        let text = without_blanks_before_quotes(text, delimiter);
        let mut reader = RowReader::new(&text, delimiter);
        let mut are_quoted = Vec::new();
        let owned = || {
            let (line, cells) = reader.next_row()?;
            let cells =
                cells.into_iter().map(|cell| composed(trimmed(cell)).into_owned()).collect();
            are_quoted.push(reader.began_with_quote());
            Some((line, cells))
        };
        let rows: Vec<(usize, Vec<String>)> = std::iter::from_fn(owned).take(SAMPLE_ROWS).collect();
        let later = |index: usize, extra: usize| {
            let length = rows[index].1.len() + extra;
            rows[index + 1..].iter().filter(move |(_, cells)| cells.len() == length)
        };
        let score = |index: usize| {
            let cells = &rows[index].1;
            let words = cells.iter().filter(|cell| !cell.is_empty() && !resembles_number(cell));
            HeaderScore {
                wanted_names: cells
                    .iter()
                    .filter(|cell| wanted.contains(cell.as_str()))
                    .collect::<HashSet<_>>()
                    .len(),
                suits_later_rows: 2 * (later(index, 0).count() + later(index, 1).count())
                    >= rows.len() - index - 1,
                has_two_words: words.count() >= 2,
            }
        };
        let index = (0..rows.len()).max_by_key(|&index| (score(index), Reverse(index)))?;
        let (line, mut header) = rows[index].clone();
        let body = &rows[index + 1..];
        let may_have_names = later(index, 1).count() == body.len()
            && start_with_names(body, &are_quoted[index + 1..], delimiter);
        let ends =
            body.iter().filter(|(_, cells)| cells.last().is_some_and(|cell| !cell.is_empty()));
        let lacks_first_name = may_have_names && 2 * ends.count() > body.len();
        let firsts: HashSet<_> = body.iter().map(|(_, cells)| &cells[0]).collect();
        let has_ambiguous_width = may_have_names
            && !lacks_first_name
            && firsts.len() == body.len()
            && !body.is_empty()
            && !["", "id"].contains(&header[0].to_lowercase().as_str());
        // These are the names that pandas and readr give to a column of row names.
        header
            .iter_mut()
            .filter(|name| matches!(name.as_str(), "Unnamed: 0" | "...1"))
            .for_each(String::clear);
        let layout = Layout {
            delimiter,
            line,
            header,
            has_title: index > 0,
            lacks_first_name,
            has_ambiguous_width,
        };
        Some(((score(index), later(index, usize::from(lacks_first_name)).count()), layout))
    }
}

/// Whether the first cells could be row names, rather than data or the whole part of a decimal.
fn start_with_names(rows: &[(usize, Vec<String>)], are_quoted: &[bool], delimiter: u8) -> bool {
    let firsts = || rows.iter().map(|(_, cells)| &cells[0]);
    let are_text =
        firsts().zip(are_quoted).all(|(cell, &is_quoted)| is_quoted || !resembles_number(cell));
    let numbers: Option<Vec<u64>> = firsts().map(|cell| cell.parse().ok()).collect();
    let are_counted = numbers.is_some_and(|numbers| numbers.is_sorted_by(|a, b| a < b))
        && (delimiter != b',' || rows.iter().all(|(_, cells)| cells.len() > 2));
    are_text || are_counted
}
