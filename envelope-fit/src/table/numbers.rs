//! Decides whether a column holds numbers, and with which decimal mark. It never guesses.

use super::Table;
use super::column::{Column, PackedCells};
use crate::error::{Error, Result};
use crate::message::{Message, Setting};
use crate::words::quoted;
use std::borrow::Cow;

/// These characters can only separate thousands.
const THOUSANDS_SEPARATORS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// The sign between a number's whole part and its fraction. The other one may separate thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DecimalMark {
    /// As in `1,234.5`.
    Point,
    /// As in `1.234,5`.
    Comma,
}

impl DecimalMark {
    fn sign(self) -> char {
        if self == DecimalMark::Point { '.' } else { ',' }
    }

    fn other(self) -> DecimalMark {
        if self == DecimalMark::Point { DecimalMark::Comma } else { DecimalMark::Point }
    }

    /// Reads a number with this decimal mark. Thousands may be separated, in groups of exactly three.
    fn read(self, cell: &str) -> Option<f64> {
        // Nearly every cell is this simple.
        let is_simple =
            |byte: u8| matches!((byte, self), (b'0'..=b'9' | b'-', _) | (b'.', DecimalMark::Point));
        if cell.bytes().all(is_simple) {
            return cell.parse().ok();
        }
        let is_separator = |c: char| c == self.other().sign() || THOUSANDS_SEPARATORS.contains(&c);
        let mut text = Cow::from(cell);
        if cell.contains(is_separator) {
            let unsigned = cell.trim_start_matches(['+', '-', '−']);
            let (whole, fraction) = unsigned.split_once(self.sign()).unwrap_or((unsigned, ""));
            let mut groups = whole.split(is_separator);
            let is_grouped = groups
                .next()
                .is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
                && groups.all(|group| group.len() == 3)
                && !(fraction.contains(is_separator) || whole.contains(['e', 'E']));
            text = is_grouped.then(|| cell.replace(is_separator, ""))?.into();
        }
        if text.contains([',', '−']) {
            text = text.replace(',', ".").replace('−', "-").into();
        }
        // Rust would also read words such as `nan` and `infinity`.
        text.parse().ok().filter(|_| text.contains(|c: char| c.is_ascii_digit()))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum CellKind {
    Word,
    /// The same number under either mark.
    Plain,
    /// A number under this mark only.
    Needs(DecimalMark),
    /// Such as `1,234`, with the mark that it holds.
    Ambiguous(DecimalMark),
}

impl CellKind {
    fn certain_mark(self) -> Option<DecimalMark> {
        if let CellKind::Needs(mark) = self { Some(mark) } else { None }
    }
}

fn kind(cell: &str) -> CellKind {
    if !cell.bytes().any(|byte| byte.is_ascii_digit()) {
        return CellKind::Word;
    }
    match (DecimalMark::Point.read(cell), DecimalMark::Comma.read(cell)) {
        (None, None) => CellKind::Word,
        (Some(_), None) => CellKind::Needs(DecimalMark::Point),
        (None, Some(_)) => CellKind::Needs(DecimalMark::Comma),
        (point, comma) if point == comma => CellKind::Plain,
        _ => CellKind::Ambiguous(if cell.contains('.') {
            DecimalMark::Point
        } else {
            DecimalMark::Comma
        }),
    }
}

fn is_infinity(cell: &str) -> bool {
    let unsigned = cell.trim_start_matches(['+', '-', '−']);
    ["inf", "infinity", "∞"].iter().any(|word| unsigned.eq_ignore_ascii_case(word))
}

/// Whether the cell is a number, perhaps with formatting, as in `$12`, `5%`, `(3.2)` and `="7"`.
pub fn resembles_number(cell: &str) -> bool {
    let bare = cell
        .trim_matches(|c: char| "$€£¥₹%()=\"+-−–".contains(c) || THOUSANDS_SEPARATORS.contains(&c));
    bare.contains(|c: char| c.is_ascii_digit()) && kind(bare) != CellKind::Word
}

impl Table {
    /// Returns the column's numbers, with NaN where one is missing, or `None` if it holds only text.
    pub fn numbers(&self, column: usize) -> Result<Option<Vec<f64>>> {
        match &self.columns[column].numbers {
            Some(numbers) => Ok(Some(numbers.clone())),
            None => self.parse(column, &self.kinds(column)),
        }
    }

    /// Leaves a column of text as it is, and a faulty one too: the formula may make it a factor.
    pub fn replace_by_numbers(&mut self, column: usize) {
        if self.columns[column].numbers.is_some() {
            return;
        }
        let kinds = self.kinds(column);
        if let Ok(numbers @ Some(_)) = self.parse(column, &kinds) {
            self.parsed_marks.extend(kinds.into_iter().filter_map(CellKind::certain_mark));
            self.columns[column] = Column { cells: PackedCells::default(), numbers };
        }
    }

    fn kinds(&self, column: usize) -> Vec<CellKind> {
        self.columns[column].cells.iter().map(kind).collect()
    }

    fn parse(&self, column: usize, kinds: &[CellKind]) -> Result<Option<Vec<f64>>> {
        let rows = self.cells(column).zip(kinds).enumerate();
        let cells = rows.filter_map(|(row, (cell, &kind))| Some((row, cell?, kind)));
        if let Some(word) = cells.clone().find(|cell| cell.2 == CellKind::Word) {
            return self.check_text(column, word, cells).map(|()| None);
        }
        let mark = self
            .conventions
            .decimal
            .map_or_else(|| self.decimal_mark(column, cells.clone()), Ok)?;
        let mut values = vec![f64::NAN; self.rows()];
        for (row, cell, _) in cells {
            let error_at =
                |problem: &str| self.error_at(row, column, format!("{} {problem}", quoted(cell)));
            values[row] = match mark.read(cell) {
                Some(value) if value.is_finite() => value,
                Some(_) => return Err(error_at("is too large")),
                None => {
                    return Err(error_at(&format!(
                        "is not a number if the decimal mark is {:?}",
                        mark.sign()
                    )));
                }
            };
        }
        Ok(Some(values))
    }

    fn check_text<'a>(
        &self,
        column: usize,
        (row, word, _): FilledCell,
        cells: impl Iterator<Item = FilledCell<'a>> + Clone,
    ) -> Result<()> {
        let words = cells.clone().filter(|cell| cell.2 == CellKind::Word);
        let numbers = cells.filter(|cell| cell.2 != CellKind::Word);
        let as_factor = format!(
            "write factor({}) if it holds categories",
            crate::words::escaped(&crate::formula::spelt(&self.names[column]))
        );
        if let Some((other, number, _)) = numbers.clone().next() {
            // An infinity often marks censoring, so to drop its rows as missing would bias the fit.
            if is_infinity(word) {
                let problem = format!(
                    "{} is not a finite number: correct the cell, mark censored rows in a column of their own, or {as_factor}. Treating it as missing with ",
                    quoted(word)
                );
                let message = Message::from(problem)
                    + Setting::Missing(word.to_owned())
                    + " drops every such row, which can bias the fit";
                return Err(self.error_at(row, column, message));
            }
            let (row, problem) = match numbers.count() < words.count() && !resembles_number(word) {
                true => (
                    other,
                    format!(
                        "{} is a number, but line {} has {}",
                        quoted(number),
                        self.lines[row],
                        quoted(word)
                    ),
                ),
                false => (
                    row,
                    format!(
                        "{} is not a number, but line {} has {}",
                        quoted(word),
                        self.lines[other],
                        quoted(number)
                    ),
                ),
            };
            let message = Message::from(format!("{problem}: correct the cell, give "))
                + Setting::Missing(word.to_owned())
                + format!(" if that means missing, or {as_factor}");
            return Err(self.error_at(row, column, message));
        }
        let decorated = words.clone().filter(|cell| resembles_number(cell.1));
        match decorated.clone().next() {
            Some((row, cell, _)) if 2 * decorated.count() > words.count() => Err(self.error_at(
                row,
                column,
                format!("{} is not a plain number: save the column without its formatting, or {as_factor}", quoted(cell)),
            )),
            _ => Ok(()),
        }
    }

    fn decimal_mark<'a>(
        &self,
        column: usize,
        cells: impl Iterator<Item = FilledCell<'a>> + Clone,
    ) -> Result<DecimalMark> {
        let mut firsts: Vec<FilledCell> = Vec::new();
        for cell in cells.clone() {
            if firsts.iter().all(|first| first.2 != cell.2) {
                firsts.push(cell);
            }
        }
        let first = |wanted: CellKind| firsts.iter().copied().find(|cell| cell.2 == wanted);
        let [point, comma] =
            [DecimalMark::Point, DecimalMark::Comma].map(|mark| first(CellKind::Needs(mark)));
        let ambiguous =
            [DecimalMark::Point, DecimalMark::Comma].map(|mark| first(CellKind::Ambiguous(mark)));
        let mark = match (point, comma, ambiguous) {
            (Some(one), Some(other), _) => {
                let ((row, cell, _), (earlier, example, _)) =
                    if one.0 > other.0 { (one, other) } else { (other, one) };
                return Err(self.error_at(
                    row,
                    column,
                    format!(
                        "{} has another decimal mark than {} on line {}: use one throughout",
                        quoted(cell),
                        quoted(example),
                        self.lines[earlier]
                    ),
                ));
            }
            (Some(_), ..) | (None, None, [_, None]) => DecimalMark::Point,
            _ => DecimalMark::Comma,
        };
        let [with_mark, with_other] =
            if mark == DecimalMark::Point { ambiguous } else { [ambiguous[1], ambiguous[0]] };
        let shows_thousands = || {
            cells
                .clone()
                .any(|cell| cell.2 == CellKind::Needs(mark) && cell.1.contains(mark.other().sign()))
        };
        match (with_mark, with_other) {
            (_, Some(example)) if !shows_thousands() => Err(self.ambiguity(column, example)),
            (Some(example), _)
                if point.or(comma).is_none() && !self.file_confirms(mark, cells.clone()) =>
            {
                Err(self.ambiguity(column, example))
            }
            _ => Ok(mark),
        }
    }

    /// Whether the rest of the file settles a column whose own cells do not.
    fn file_confirms<'a>(
        &self,
        mark: DecimalMark,
        mut cells: impl Iterator<Item = FilledCell<'a>>,
    ) -> bool {
        let delimiter = self.layout.delimiter;
        let marks = self.marks.get_or_init(|| {
            let kinds = self.columns.iter().flat_map(|column| column.cells.iter()).map(kind);
            kinds
                .filter_map(CellKind::certain_mark)
                .chain(self.parsed_marks.iter().copied())
                .collect()
        });
        if !marks.is_empty() {
            return !marks.contains(&mark.other());
        }
        if delimiter == b',' && mark == DecimalMark::Point {
            return true;
        }
        // A cell such as 987 beside 1,234 suggests that the comma separates thousands.
        let has_hundreds = cells
            .any(|cell| cell.2 == CellKind::Plain && cell.1.trim_start_matches('-').len() == 3);
        (delimiter == b';') == (mark == DecimalMark::Comma) && !has_hundreds
    }

    fn ambiguity(&self, column: usize, (row, cell, _): FilledCell) -> Error {
        let [point, comma] = [DecimalMark::Point, DecimalMark::Comma]
            .map(|mark| mark.read(cell).unwrap_or_default());
        let message = Message::from(format!("{} is ambiguous: give ", quoted(cell)))
            + Setting::DecimalMark(DecimalMark::Point)
            + format!(" if it means {point}, or ")
            + Setting::DecimalMark(DecimalMark::Comma)
            + format!(" if it means {comma}");
        self.error_at(row, column, message)
    }
}

/// A cell that is not missing: its row, its text, and what that text can be.
type FilledCell<'a> = (usize, &'a str, CellKind);
