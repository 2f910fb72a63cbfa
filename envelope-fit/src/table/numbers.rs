//! Decides whether a column holds numbers, and with which decimal mark. It never guesses.

use super::Table;
use super::column::{Column, PackedCells};
use super::examples::Example;
use crate::error::{Error, Result};
use crate::message::{Message, Setting};
use crate::words::quoted;
use indexmap::IndexMap;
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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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

/// All that the judgement of a column asks of a cell.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CellClass {
    kind: CellKind,
    /// For a word, whether it resembles a number. For a plain number, whether it has three digits. For one that
    /// needs its decimal mark, whether the other mark separates its thousands.
    is_telling: bool,
}

impl CellClass {
    fn of(cell: &str, kind: CellKind) -> Self {
        let is_telling = match kind {
            CellKind::Word => resembles_number(cell),
            CellKind::Plain => cell.trim_start_matches('-').len() == 3,
            CellKind::Needs(mark) => cell.contains(mark.other().sign()),
            CellKind::Ambiguous(_) => false,
        };
        CellClass { kind, is_telling }
    }
}

type Examples = IndexMap<CellClass, Example>;

fn has_telling(examples: &Examples, kind: CellKind) -> bool {
    examples.contains_key(&CellClass { kind, is_telling: true })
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
        let classed = cells.clone().map(|(row, cell, kind)| (row, cell, CellClass::of(cell, kind)));
        let examples = self.examples(classed, |cell| CellClass::of(cell, kind(cell)));
        if let Some((_, word)) = examples.iter().find(|(class, _)| class.kind == CellKind::Word) {
            return self.check_text(column, word, &examples).map(|()| None);
        }
        let mark =
            self.conventions.decimal.map_or_else(|| self.decimal_mark(column, &examples), Ok)?;
        let mut values = vec![f64::NAN; self.rows()];
        let faults = cells.filter_map(|(row, cell, _)| {
            values[row] = mark.read(cell).unwrap_or(f64::NAN);
            (!values[row].is_finite()).then_some((row, cell, ()))
        });
        let Some((_, Example { line, text, .. })) = self.examples(faults, |_| ()).pop() else {
            return Ok(Some(values));
        };
        let problem = match mark.read(&text) {
            Some(_) => "is too large".to_owned(),
            None => format!("is not a number if the decimal mark is {:?}", mark.sign()),
        };
        Err(self.error_on_line(line, column, format!("{} {problem}", quoted(&text))))
    }

    fn check_text(&self, column: usize, word: &Example, examples: &Examples) -> Result<()> {
        let those = |are_words: bool| {
            examples
                .iter()
                .filter(move |(class, _)| (class.kind == CellKind::Word) == are_words)
                .map(|(_, own)| own)
        };
        let [words, numbers] =
            [true, false].map(|are_words| those(are_words).map(|own| own.count).sum::<usize>());
        let as_factor = format!(
            "write factor({}) if it holds categories",
            crate::words::escaped(&crate::formula::spelt(&self.names[column]))
        );
        if let Some(number) = those(false).next() {
            let [word_text, number_text] = [word, number].map(|own| quoted(&own.text));
            // An infinity often marks censoring, so to drop its rows as missing would bias the fit.
            if is_infinity(&word.text) {
                let problem = format!(
                    "{word_text} is not a finite number: correct the cell, mark censored rows in a column of their own, or {as_factor}. Treating it as missing with "
                );
                let message = Message::from(problem)
                    + Setting::Missing(word.text.clone())
                    + " drops every such row, which can bias the fit";
                return Err(self.error_on_line(word.line, column, message));
            }
            let (line, problem) = match numbers < words && !resembles_number(&word.text) {
                true => (
                    number.line,
                    format!("{number_text} is a number, but line {} has {word_text}", word.line),
                ),
                false => (
                    word.line,
                    format!(
                        "{word_text} is not a number, but line {} has {number_text}",
                        number.line
                    ),
                ),
            };
            let message = Message::from(format!("{problem}: correct the cell, give "))
                + Setting::Missing(word.text.clone())
                + format!(" if that means missing, or {as_factor}");
            return Err(self.error_on_line(line, column, message));
        }
        match examples.get(&CellClass { kind: CellKind::Word, is_telling: true }) {
            Some(Example { line, text, count }) if 2 * count > words => Err(self.error_on_line(
                *line,
                column,
                format!("{} is not a plain number: save the column without its formatting, or {as_factor}", quoted(text)),
            )),
            _ => Ok(()),
        }
    }

    fn decimal_mark(&self, column: usize, examples: &Examples) -> Result<DecimalMark> {
        let first = |wanted: CellKind| {
            examples.iter().find(|(class, _)| class.kind == wanted).map(|(_, own)| own)
        };
        let [point, comma] =
            [DecimalMark::Point, DecimalMark::Comma].map(|mark| first(CellKind::Needs(mark)));
        let ambiguous =
            [DecimalMark::Point, DecimalMark::Comma].map(|mark| first(CellKind::Ambiguous(mark)));
        let mark = match (point, comma, ambiguous) {
            (Some(one), Some(other), _) => {
                let (later, earlier) =
                    if one.line > other.line { (one, other) } else { (other, one) };
                let problem = format!(
                    "{} has another decimal mark than {} on line {}: use one throughout",
                    quoted(&later.text),
                    quoted(&earlier.text),
                    earlier.line
                );
                return Err(self.error_on_line(later.line, column, problem));
            }
            (Some(_), ..) | (None, None, [_, None]) => DecimalMark::Point,
            _ => DecimalMark::Comma,
        };
        let [with_mark, with_other] =
            if mark == DecimalMark::Point { ambiguous } else { [ambiguous[1], ambiguous[0]] };
        match (with_mark, with_other) {
            (_, Some(example)) if !has_telling(examples, CellKind::Needs(mark)) => {
                Err(self.ambiguity(column, example))
            }
            (Some(example), _)
                if point.or(comma).is_none() && !self.file_confirms(mark, examples) =>
            {
                Err(self.ambiguity(column, example))
            }
            _ => Ok(mark),
        }
    }

    /// Whether the rest of the file settles a column whose own cells do not.
    fn file_confirms(&self, mark: DecimalMark, examples: &Examples) -> bool {
        let delimiter = self.layout.delimiter;
        let marks = self.marks.get_or_init(|| {
            let kinds = self.columns.iter().flat_map(|column| column.cells.iter()).map(kind);
            let mut own = self.parsed_marks.clone();
            own.extend(kinds.filter_map(CellKind::certain_mark));
            [DecimalMark::Point, DecimalMark::Comma]
                .into_iter()
                .filter(|mark| self.ranks.any(own.contains(mark)))
                .collect()
        });
        if !marks.is_empty() {
            return !marks.contains(&mark.other());
        }
        if delimiter == b',' && mark == DecimalMark::Point {
            return true;
        }
        // A cell such as 987 beside 1,234 suggests that the comma separates thousands.
        (delimiter == b';') == (mark == DecimalMark::Comma)
            && !has_telling(examples, CellKind::Plain)
    }

    fn ambiguity(&self, column: usize, Example { line, text, .. }: &Example) -> Error {
        let [point, comma] = [DecimalMark::Point, DecimalMark::Comma]
            .map(|mark| mark.read(text).unwrap_or_default());
        let message = Message::from(format!("{} is ambiguous: give ", quoted(text)))
            + Setting::DecimalMark(DecimalMark::Point)
            + format!(" if it means {point}, or ")
            + Setting::DecimalMark(DecimalMark::Comma)
            + format!(" if it means {comma}");
        self.error_on_line(*line, column, message)
    }
}
