//! Chooses the rows that tell most about a family.
//!
//! A mistake tends to sit in one branch, or at a zero or an extreme. The values that the generated code
//! computes ahead for a row show which branches it takes, so they count as further columns.

use crate::family::Definition;
use crate::family::RowSummary;
use crate::model::Observed;
use std::cmp::Ordering;
use std::collections::{BTreeMap, HashSet};

const MOST_ROWS: usize = 256;
/// A column with no more distinct values than this holds codes, and each code is a kind of row.
const MOST_CODES: usize = 16;

/// Up to [`MOST_ROWS`] distinct rows, in order: the extremes of each column, one row of each kind from the
/// rarest on, and then others from all over the data.
pub fn informative_rows(family: &Definition, params: &[f64], observed: &Observed) -> Vec<usize> {
    let rows: Vec<usize> = observed.active_rows().collect();
    let table = Table { family, params, observed };
    let candidates = (table.extremes(&rows).into_iter())
        .chain(table.kinds(&rows))
        .chain(rows.iter().copied().step_by(rows.len().div_ceil(MOST_ROWS).max(1)))
        .chain(rows.iter().copied());
    let mut seen = HashSet::new();
    let mut values = Vec::new();
    let is_new = |&row: &usize| {
        observed.read(row, &mut values);
        seen.insert(Vec::from_iter(values.iter().map(|value| value.to_bits())))
    };
    let mut chosen: Vec<usize> = candidates.filter(is_new).take(MOST_ROWS).collect();
    chosen.sort_unstable();
    chosen
}

struct Table<'a> {
    family: &'a Definition,
    params: &'a [f64],
    observed: &'a Observed,
}

impl Table<'_> {
    /// A row's observed values, then its hoisted ones, then its constant.
    fn read(&self, row: usize, values: &mut Vec<f64>) {
        self.observed.read(row, values);
        let columns = values.len();
        values.resize(columns + self.family.code.row_width, 0.0);
        let (observed, hoisted) = values.split_at_mut(columns);
        let mut summary = RowSummary::default();
        (self.family.code.hoist)(self.params, observed, hoisted, &mut summary);
        values.push(summary.constant);
    }

    /// For each column, the rows with its least and greatest value, and with the one nearest to 0.
    fn extremes(&self, rows: &[usize]) -> Vec<usize> {
        let mut records: Vec<(f64, usize)> = Vec::new();
        let mut values = Vec::new();
        for &row in rows {
            self.read(row, &mut values);
            records.resize(3 * values.len(), (f64::INFINITY, row));
            let scores =
                values.iter().flat_map(|&x| [x, -x, if x == 0.0 { f64::NAN } else { x.abs() }]);
            for (record, score) in records.iter_mut().zip(scores) {
                if score.is_finite() && score < record.0 {
                    *record = (score, row);
                }
            }
        }
        records.into_iter().map(|(_, row)| row).collect()
    }

    /// The first row of each kind, the rarest kind first.
    fn kinds(&self, rows: &[usize]) -> Vec<usize> {
        let codes = self.codes(rows);
        let mut kinds: BTreeMap<Vec<u8>, (usize, usize)> = BTreeMap::new();
        let mut values = Vec::new();
        for &row in rows {
            self.read(row, &mut values);
            let kind = self.kind(&values, &codes);
            kinds.entry(kind).or_insert((0, row)).0 += 1;
        }
        let mut counted: Vec<(usize, usize)> = kinds.into_values().collect();
        counted.sort_unstable();
        counted.into_iter().map(|(_, row)| row).collect()
    }

    /// For each observed column, its distinct values if it has few, and otherwise none.
    fn codes(&self, rows: &[usize]) -> Vec<Vec<f64>> {
        let mut codes = vec![Vec::new(); self.family.observed.len()];
        let mut values = Vec::new();
        for &row in rows {
            self.observed.read(row, &mut values);
            for (known, value) in codes.iter_mut().zip(&values) {
                if known.len() <= MOST_CODES && !known.contains(value) {
                    known.push(*value);
                }
            }
        }
        codes.iter_mut().filter(|known| known.len() > MOST_CODES).for_each(Vec::clear);
        codes
    }

    /// Two rows are of one kind if they agree in their codes, in their ties between columns and parameters,
    /// and in where each value stands to 0, 1 and the infinities.
    fn kind(&self, values: &[f64], codes: &[Vec<f64>]) -> Vec<u8> {
        let observed = &values[..codes.len()];
        let mut kind = Vec::new();
        for (column, (value, known)) in observed.iter().zip(codes).enumerate() {
            kind.push(known.iter().position(|code| code == value).unwrap_or(0) as u8);
            let others = observed[..column].iter().chain(self.params);
            kind.extend(others.map(|other| u8::from(other == value)));
        }
        kind.extend(values.iter().map(|&value| match value.partial_cmp(&0.0) {
            None => 0,
            _ if value.is_infinite() => 1,
            _ if value == 1.0 => 2,
            Some(Ordering::Less) => 3,
            Some(Ordering::Equal) => 4,
            Some(Ordering::Greater) => 5,
        }));
        kind
    }
}
