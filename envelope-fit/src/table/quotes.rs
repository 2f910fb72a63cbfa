//! Checks for quotes that the csv crate is too lenient about. That crate, which does the parsing,
//! keeps a quote that follows a space, and silently closes an open one at the end of the file.

use super::numbers::resembles_number;
use std::borrow::Cow;

/// Where a quote opens that has no proper end: its line and column.
pub type StrayQuote = (usize, usize);

pub fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}')
}

/// A cell as it is written.
struct RawCell<'a> {
    /// The text from its first character that is not blank, through the delimiter or line break that
    /// ends it.
    text: &'a str,
    /// The position after it.
    end: usize,
    has_stray_quote: bool,
}

fn cells(text: &str, delimiter: u8) -> impl Iterator<Item = RawCell<'_>> {
    let ends = [char::from(delimiter), '\n'];
    let mut rest = text;
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let bare = rest.trim_start_matches(|c| is_blank(c) && !ends.contains(&c));
        let quoted = quoted_length(bare);
        let (inside, after) = bare.split_at(quoted.unwrap_or(bare.len()));
        let (tail, _) = after.split_once(ends).unwrap_or((after, ""));
        let has_stray_quote =
            quoted.is_none() || (inside.contains('\n') && !tail.chars().all(is_blank));
        let cell;
        (cell, rest) = bare.split_at(bare.len().min(inside.len() + tail.len() + 1));
        Some(RawCell { text: cell, end: text.len() - rest.len(), has_stray_quote })
    })
}

/// Removes the blanks before opening quotes.
pub fn without_blanks_before_quotes(text: &str, delimiter: u8) -> Cow<'_, str> {
    match text.contains('"') {
        true => cells(text, delimiter).map(|cell| cell.text).collect(),
        false => text.into(),
    }
}

/// Leaves one space between the cells of a file that spaces separate, and none around its rows.
pub fn single_spaced(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    let mut rest = text;
    loop {
        rest = rest.trim_start_matches(|c| is_blank(c) && c != '\n');
        let quoted = quoted_length(rest).unwrap_or(rest.len());
        let length =
            rest[quoted..].find([' ', '\t', '\n']).map_or(rest.len(), |tail| quoted + tail);
        if length > 0 && !(result.is_empty() || result.ends_with('\n')) {
            result.push(' ');
        }
        // Where no cell follows, a line break does, or the end.
        let Some((piece, after)) = rest.split_at_checked(length.max(1)) else { return result };
        result.push_str(piece);
        rest = after;
    }
}

/// Returns the starts of rows that lie about `spacing` bytes apart, from 0. The error is the first
/// stray quote.
pub fn row_starts(text: &str, delimiter: u8, spacing: usize) -> Result<Vec<usize>, StrayQuote> {
    let mut starts = vec![0];
    let mut column = 1;
    for cell in cells(text, delimiter) {
        if cell.has_stray_quote {
            return Err((text[..cell.end - cell.text.len()].split('\n').count(), column));
        }
        column = if cell.text.ends_with('\n') { 1 } else { column + 1 };
        if column == 1 && cell.end >= starts[starts.len() - 1] + spacing {
            starts.push(cell.end);
        }
    }
    Ok(starts)
}

/// Returns the length through the quote that closes the opening one. It is 0 without an opening
/// quote, and `None` without a closing one.
fn quoted_length(text: &str) -> Option<usize> {
    let mut length = 0;
    while text[length..].starts_with('"') {
        length += text[length + 1..].find('"')? + 2;
    }
    Some(length)
}

/// Finds a quoted cell that joins what would be two whole rows without it, as ditto marks do.
pub fn joining_rows(cells: &[&str], delimiter: u8, width: usize) -> Option<usize> {
    let delimiter = char::from(delimiter);
    let pieces = |line: &str| line.split(delimiter).count();
    let are_alike = |(upper, lower): (&&str, &str)| {
        !resembles_number(upper) || resembles_number(lower) || matches!(lower.trim(), "" | "NA")
    };
    cells.iter().enumerate().position(|(column, cell)| {
        cell.split_once('\n').zip(cell.rsplit_once('\n')).is_some_and(|((first, _), (_, last))| {
            column + pieces(first) >= width
                && pieces(last) + cells.len() - column > width
                && cells[..column].iter().zip(last.split(delimiter)).all(are_alike)
        })
    })
}
