//! The names that the source gives to numbers and tables, which the generated code keeps.

use std::collections::{HashMap, HashSet};
use std::f64::consts;

/// The compiler writes these numbers itself, so one of them need not mean a constant of equal value.
const EVERYDAY_NUMBERS: [f64; 5] = [0.0, 0.25, 0.5, 1.0, 2.0];

/// These values mean the same wherever they occur.
const WELL_KNOWN: [(&str, f64); 13] = [
    ("K_PI", consts::PI),
    ("K_TAU", consts::TAU),
    ("FRAC_PI_2", consts::FRAC_PI_2),
    ("FRAC_1_PI", consts::FRAC_1_PI),
    ("SQRT_2", consts::SQRT_2),
    ("FRAC_1_SQRT_2", consts::FRAC_1_SQRT_2),
    ("LN_2", consts::LN_2),
    ("LN_10", consts::LN_10),
    ("LOG2_E", consts::LOG2_E),
    ("LOG10_E", consts::LOG10_E),
    ("LARGEST_FINITE", f64::MAX),
    ("SMALLEST_NORMAL", f64::MIN_POSITIVE),
    ("MACHINE_EPSILON", f64::EPSILON),
];

/// A number, under the name that generated code may use for it.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedNumber {
    pub name: String,
    pub value: f64,
}

impl NamedNumber {
    /// An author's constant gets a prefix, since its name may be one of OpenCL's macros. So do the limits
    /// that nmath shares with OpenCL.
    pub fn new(name: &str, value: f64, is_built_in: bool) -> Self {
        let prefix = if is_built_in && !name.starts_with("DBL_") { "" } else { "K_" };
        NamedNumber { name: format!("{prefix}{name}"), value }
    }

    /// The constant of `std` that equals `value` or its negative.
    pub fn well_known(value: f64) -> Option<Self> {
        let &(name, value) = WELL_KNOWN.iter().find(|(_, known)| *known == value.abs())?;
        Some(NamedNumber { name: name.to_owned(), value })
    }
}

#[derive(Clone, PartialEq)]
pub struct NamedTable {
    pub name: String,
    pub values: Vec<f64>,
}

/// Equal numbers are one node of the graph. So a number keeps its name only if all its uses had that name.
#[derive(Default)]
pub struct ConstantNames {
    /// Each is listed under the bits of its size, since a sign may have been folded into it.
    numbers: HashMap<u64, NamedNumber>,
    /// The sizes that also occur as literals, or under a second name.
    ambiguous: HashSet<u64>,
    pub tables: Vec<NamedTable>,
    /// Whether a constant's own definition is being lowered.
    pub(super) is_defining: bool,
}

impl ConstantNames {
    pub(super) fn note_literal(&mut self, value: f64) {
        if !self.is_defining {
            self.ambiguous.insert(value.abs().to_bits());
        }
    }

    pub(super) fn note_number(&mut self, number: NamedNumber) {
        let key = number.value.abs().to_bits();
        if *self.numbers.entry(key).or_insert_with(|| number.clone()) != number {
            self.ambiguous.insert(key);
        }
    }

    pub(super) fn note_table(&mut self, table: NamedTable, is_built_in: bool) {
        for (index, &value) in table.values.iter().enumerate() {
            let name = format!("{}_{index}", table.name);
            self.note_number(NamedNumber::new(&name, value, is_built_in));
        }
        if !self.tables.contains(&table) {
            self.tables.push(table);
        }
    }

    /// The constant that equals `value` or its negative.
    pub fn find(&self, value: f64) -> Option<NamedNumber> {
        let key = value.abs().to_bits();
        let can_be_named = value.is_finite()
            && !EVERYDAY_NUMBERS.contains(&value.abs())
            && !self.ambiguous.contains(&key);
        let named = self.numbers.get(&key).filter(|_| can_be_named).cloned();
        named.or_else(|| NamedNumber::well_known(value))
    }
}
