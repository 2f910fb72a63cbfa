//! What the CSV reader is too lenient about. It keeps a quote that follows a space, and closes an open one at the end.

use super::numbers::resembles_number;
use std::borrow::Cow;

/// Where a quote opens that has no proper end: its line and column.
pub type Stray = (usize, usize);

pub fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}')
}

/// The text without blanks before opening quotes, and its first stray quote.
pub fn tidied(text: &str, delimiter: u8) -> (Cow<'_, str>, Option<Stray>) {
    if !text.contains('"') {
        return (text.into(), None);
    }
    let ends = [char::from(delimiter), '\n'];
    let (mut tidy, mut rest) = (String::with_capacity(text.len()), text);
    let (mut column, mut stray) = (1, None);
    while !rest.is_empty() {
        let bare = rest.trim_start_matches(|c| is_blank(c) && !ends.contains(&c));
        let quoted = if bare.starts_with('"') { quoted_length(bare) } else { Some(0) };
        let (inside, after) = bare.split_at(quoted.unwrap_or(bare.len()));
        let (tail, _) = after.split_once(ends).unwrap_or((after, ""));
        let is_stray = quoted.is_none() || (inside.contains('\n') && !tail.chars().all(is_blank));
        if is_stray && stray.is_none() {
            stray = Some((tidy.matches('\n').count() + 1, column));
        }
        let cell;
        (cell, rest) = bare.split_at(bare.len().min(inside.len() + tail.len() + 1));
        tidy.push_str(cell);
        column = if cell.ends_with('\n') { 1 } else { column + 1 };
    }
    (tidy.into(), stray)
}

/// Through the quote that closes the one at the start.
fn quoted_length(text: &str) -> Option<usize> {
    let mut length = 0;
    while text[length..].starts_with('"') {
        length += text[length + 1..].find('"')? + 2;
    }
    Some(length)
}

/// The column of a quoted cell that joins what would be two whole rows without it, as ditto marks do.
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
