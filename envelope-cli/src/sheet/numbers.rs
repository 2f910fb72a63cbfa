//! Decides whether a column holds numbers, and with which decimal mark. It never guesses.

use super::Sheet;
use crate::failure::{Failure, Outcome};
use crate::words::quoted;
use std::borrow::Cow;
use std::collections::HashSet;

/// These can only separate thousands.
const GAPS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Mark {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

impl Mark {
    fn sign(self) -> char {
        if self == Mark::Point { '.' } else { ',' }
    }

    fn other(self) -> Mark {
        if self == Mark::Point { Mark::Comma } else { Mark::Point }
    }

    /// Thousands may be separated, in groups of exactly three.
    fn read(self, cell: &str) -> Option<f64> {
        let is_separator = |c: char| c == self.other().sign() || GAPS.contains(&c);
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
enum Kind {
    Word,
    /// The same number under either mark.
    Plain,
    /// A number under this mark only.
    Needs(Mark),
    /// Such as `1,234`, with the mark that it holds.
    Ambiguous(Mark),
}

fn kind(cell: &str) -> Kind {
    match (Mark::Point.read(cell), Mark::Comma.read(cell)) {
        (None, None) => Kind::Word,
        (Some(_), None) => Kind::Needs(Mark::Point),
        (None, Some(_)) => Kind::Needs(Mark::Comma),
        (point, comma) if point == comma => Kind::Plain,
        _ => Kind::Ambiguous(if cell.contains('.') { Mark::Point } else { Mark::Comma }),
    }
}

/// True also of `$12`, `5%`, `(3.2)` and `="7"`.
pub fn resembles_number(cell: &str) -> bool {
    let bare = cell.trim_matches(|c: char| "$€£¥₹%()=\"+-−–".contains(c) || GAPS.contains(&c));
    bare.contains(|c: char| c.is_ascii_digit()) && kind(bare) != Kind::Word
}

impl Sheet {
    /// The column's numbers, with NaN where one is missing, or `None` if it holds only text.
    pub fn numbers(&self, column: usize) -> Outcome<Option<Vec<f64>>> {
        let cells: Vec<(usize, &str, Kind)> = self
            .cells(column)
            .enumerate()
            .filter_map(|(row, cell)| Some((row, cell?, kind(cell?))))
            .collect();
        let (words, numbers): (Vec<_>, Vec<_>) =
            cells.into_iter().partition(|cell| cell.2 == Kind::Word);
        if let Some(&word) = words.first() {
            return self.check_text(column, word, &words, &numbers).map(|()| None);
        }
        let mark =
            self.conventions.decimal.map_or_else(|| self.decimal_mark(column, &numbers), Ok)?;
        let mut values = vec![f64::NAN; self.rows()];
        for (row, cell, _) in numbers {
            let fault =
                |problem: &str| self.fault(row, column, format!("{} {problem}", quoted(cell)));
            values[row] = match mark.read(cell) {
                Some(value) if value.is_finite() => value,
                Some(_) => return Err(fault("is too large")),
                None => {
                    return Err(fault(&format!(
                        "is not a number if the decimal mark is {:?}",
                        mark.sign()
                    )));
                }
            };
        }
        Ok(Some(values))
    }

    fn check_text(
        &self,
        column: usize,
        (row, word, _): Cell,
        words: &[Cell],
        numbers: &[Cell],
    ) -> Outcome<()> {
        let as_factor = format!(
            "write factor({}) if it holds categories",
            crate::words::plain(&crate::formula::spelt(&self.names[column]))
        );
        if let Some(&(other, number, _)) = numbers.first() {
            let (row, problem) = match numbers.len() < words.len() && !resembles_number(word) {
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
            let advice = format!(
                "correct the cell, give `--na {}` if that means missing, or {as_factor}",
                quoted(word)
            );
            return Err(self.fault(row, column, format!("{problem}: {advice}")));
        }
        let decorated: Vec<_> = words.iter().filter(|cell| resembles_number(cell.1)).collect();
        match decorated.first() {
            Some((row, cell, _)) if 2 * decorated.len() > words.len() => Err(self.fault(
                *row,
                column,
                format!("{} is not a plain number: save the column without its formatting, or {as_factor}", quoted(cell)),
            )),
            _ => Ok(()),
        }
    }

    fn decimal_mark(&self, column: usize, cells: &[Cell]) -> Outcome<Mark> {
        let first = |wanted: Kind| cells.iter().find(|cell| cell.2 == wanted);
        let [point, comma] = [Mark::Point, Mark::Comma].map(|mark| first(Kind::Needs(mark)));
        let doubts = [Mark::Point, Mark::Comma].map(|mark| first(Kind::Ambiguous(mark)));
        let mark = match (point, comma, doubts) {
            (Some(one), Some(other), _) => {
                let ((row, cell, _), (earlier, example, _)) =
                    if one.0 > other.0 { (one, other) } else { (other, one) };
                return Err(self.fault(
                    *row,
                    column,
                    format!(
                        "{} has another decimal mark than {} on line {}: use one throughout",
                        quoted(cell),
                        quoted(example),
                        self.lines[*earlier]
                    ),
                ));
            }
            (Some(_), ..) | (None, None, [_, None]) => Mark::Point,
            _ => Mark::Comma,
        };
        let [with_mark, with_other] =
            if mark == Mark::Point { doubts } else { [doubts[1], doubts[0]] };
        let shows_thousands = || {
            cells
                .iter()
                .any(|cell| cell.2 == Kind::Needs(mark) && cell.1.contains(mark.other().sign()))
        };
        match (with_mark, with_other) {
            (_, Some(doubt)) if !shows_thousands() => Err(self.ambiguity(column, doubt)),
            (Some(doubt), _) if point.or(comma).is_none() && !self.is_custom(mark, cells) => {
                Err(self.ambiguity(column, doubt))
            }
            _ => Ok(mark),
        }
    }

    /// Whether the rest of the file settles a column whose own cells do not.
    fn is_custom(&self, mark: Mark, cells: &[Cell]) -> bool {
        let delimiter = self.layout.delimiter;
        let marks = self.marks.get_or_init(|| {
            let kinds = self.columns.iter().flatten().map(kind);
            kinds
                .filter_map(|kind| if let Kind::Needs(mark) = kind { Some(mark) } else { None })
                .collect::<HashSet<_>>()
        });
        if !marks.is_empty() {
            return !marks.contains(&mark.other());
        }
        if delimiter == b',' && mark == Mark::Point {
            return true;
        }
        // 987 beside 1,234 suggests thousands.
        let has_hundreds = cells
            .iter()
            .any(|cell| cell.2 == Kind::Plain && cell.1.trim_start_matches('-').len() == 3);
        (delimiter == b';') == (mark == Mark::Comma) && !has_hundreds
    }

    fn ambiguity(&self, column: usize, &(row, cell, _): &Cell) -> Failure {
        let [point, comma] =
            [Mark::Point, Mark::Comma].map(|mark| mark.read(cell).unwrap_or_default());
        self.fault(row, column, format!(
            "{} is ambiguous: give `--decimal point` if it means {point}, or `--decimal comma` if it means {comma}",
            quoted(cell)
        ))
    }
}

/// A row, its text, and what that can be.
type Cell<'a> = (usize, &'a str, Kind);
