//! A variable of categories.

use crate::error::Result;
use crate::formula::{Expression, Node, formula_error};
use crate::words::{R_DIGITS, quoted, significant, suggestion};
use envelope_rt::Ranks;
use indexmap::IndexSet;
use std::collections::{BTreeSet, HashMap};

pub struct Factor {
    /// The levels that occur, in byte order, or ascending if they are numbers.
    pub levels: Vec<String>,
    /// Each row's level. With 32 bits a row, many factors stay smaller than their design.
    codes: Vec<u32>,
    /// Whether the formula says `factor()` or `relevel()`.
    pub is_explicit: bool,
}

impl Factor {
    /// The levels are those that occur on any rank, as they are for the other constructors.
    pub fn of_text<'a>(cells: impl Iterator<Item = &'a str> + Clone, ranks: &Ranks) -> Factor {
        let mut distinct = BTreeSet::new();
        distinct.extend(cells.clone());
        let mut levels = ranks.gather_texts(distinct);
        levels.sort();
        levels.dedup();
        let mut codes: Vec<_> = cells
            .map(|cell| levels.partition_point(|level| level.as_str() < cell) as u32)
            .collect();
        codes.shrink_to_fit();
        Factor { levels, codes, is_explicit: false }
    }

    pub fn of_truths(values: &[f64], ranks: &Ranks) -> Factor {
        Factor::of_text(values.iter().map(|&x| if x == 0.0 { "FALSE" } else { "TRUE" }), ranks)
    }

    /// As in R, numbers that agree to 15 digits are one level, and a column of integers has no exponents.
    pub fn of_numbers(values: &[f64], ranks: &Ranks) -> Factor {
        let distinct = |mut values: Vec<f64>| {
            values.sort_by(f64::total_cmp);
            values.dedup();
            values
        };
        let distinct = distinct(ranks.gather(&distinct(values.to_vec())).concat());
        let are_integers =
            distinct.iter().all(|value| value.fract() == 0.0 && value.abs() <= f64::from(i32::MAX));
        let name = |value: f64| {
            if are_integers { (value as i32).to_string() } else { significant(value, R_DIGITS) }
        };
        let mut levels = IndexSet::new();
        let of_distinct: Vec<u32> =
            distinct.iter().map(|&value| levels.insert_full(name(value)).0 as u32).collect();
        let codes = values
            .iter()
            .map(|value| of_distinct[distinct.partition_point(|other| other < value)])
            .collect();
        Factor { levels: levels.into_iter().collect(), codes, is_explicit: true }
    }

    /// Returns each row's position among the levels.
    pub fn codes(&self) -> impl ExactSizeIterator<Item = usize> {
        self.codes.iter().map(|&code| code as usize)
    }

    pub fn level_in(&self, row: usize) -> &str {
        &self.levels[self.codes[row] as usize]
    }

    /// The first row's level, or any level if this rank has no row.
    pub fn example(&self) -> &str {
        let code = self.codes().next().unwrap_or(0);
        self.levels.get(code).map_or("", String::as_str)
    }

    /// Reads `FALSE` and `TRUE` as 0 and 1, and a missing value as NaN. The error is the first row that has another.
    pub fn truths(&self) -> Result<Vec<f64>, usize> {
        let truth = |level: &String| {
            let words = [("false", 0.0), ("true", 1.0), ("", f64::NAN)];
            words.iter().find(|(word, _)| level.eq_ignore_ascii_case(word)).map(|&(_, truth)| truth)
        };
        let of_levels: Vec<_> = self.levels.iter().map(truth).collect();
        let rows = self.codes().enumerate();
        rows.map(|(row, code)| of_levels[code].ok_or(row)).collect()
    }

    /// Finds the level that a formula names.
    pub fn level(&self, text: &Expression) -> Result<usize> {
        let Node::Text(name) = &text.node else {
            return Err(formula_error(text.place, "expected a level, in quotes"));
        };
        self.levels.iter().position(|level| level == name).ok_or_else(|| {
            let advice = suggestion(name, &self.levels);
            formula_error(text.place, format!("no row that is used has {}: {advice}", quoted(name)))
        })
    }

    /// Puts the levels in the order of this list, which may also name some that do not occur. The error is a level
    /// that it leaves out.
    pub fn reorder(&mut self, order: &[String]) -> Result<(), String> {
        let rank = |level: &String| order.iter().position(|listed| listed == level);
        if let Some(unlisted) = self.levels.iter().find(|level| rank(level).is_none()) {
            return Err(unlisted.clone());
        }
        let old = self.levels.clone();
        self.levels.sort_by_key(rank);
        let places = old
            .iter()
            .map(|level| self.levels.partition_point(|other| rank(other) < rank(level)) as u32);
        let places: Vec<u32> = places.collect();
        self.codes.iter_mut().for_each(|code| *code = places[*code as usize]);
        Ok(())
    }

    /// Takes another factor's levels. The error is the first row whose level is not among them.
    pub fn conform(&mut self, known: &[String]) -> Result<(), usize> {
        let places: HashMap<&String, usize> = known.iter().zip(0..).collect();
        // A number's spelling as a level depends on the other numbers in its column.
        let as_number = |level: &String| {
            let number: f64 = level.parse().ok()?;
            known.iter().position(|other| other.parse() == Ok(number))
        };
        let places = Vec::from_iter(
            self.levels.iter().map(|level| places.get(level).copied().or_else(|| as_number(level))),
        );
        let rows = self.codes().enumerate();
        self.codes = rows
            .map(|(row, code)| places[code].map(|place| place as u32).ok_or(row))
            .collect::<Result<_, _>>()?;
        self.levels = known.to_vec();
        Ok(())
    }

    pub fn put_first(&mut self, level: usize) {
        self.is_explicit = true;
        self.levels[..=level].rotate_right(1);
        let level = level as u32;
        for code in &mut self.codes {
            *code = if *code == level { 0 } else { *code + u32::from(*code < level) };
        }
    }
}
