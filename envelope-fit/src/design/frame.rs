//! The rows that a model uses, and what their values have settled about its variables.

use super::scope::Scope;
use super::spellings;
use crate::Remark;
use crate::error::{Error, Result};
use crate::formula::arithmetic::Variables;
use crate::formula::{Expression, Node, formula_error};
use crate::message::Message;
use crate::table::Table;
use crate::words::{counted, escaped};
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};

pub const SUBSET: &str = "the subset";

/// What new rows must take from the data that were fitted, so that each variable keeps its meaning.
#[derive(Clone, Default)]
pub struct Learnt {
    /// The constants of each call such as `scale(x)`.
    pub constants: HashMap<String, Vec<f64>>,
    pub levels: HashMap<String, Vec<String>>,
    pub text_columns: HashSet<String>,
}

pub struct Frame {
    pub table: Table,
    /// The table's rows that are in the subset, and have a value in every column that is used.
    pub rows: Vec<usize>,
    /// The number of rows, on all ranks, that are known to be outside the subset.
    pub excluded: usize,
    pub learnt: RefCell<Learnt>,
    /// Whether these are rows to predict, from which nothing is learnt.
    pub is_new: bool,
}

impl Frame {
    pub fn new(
        mut table: Table,
        used: &BTreeSet<usize>,
        subset: Option<&Expression>,
        remarks: &mut Vec<Remark>,
    ) -> Result<Self> {
        let mut needed = used.clone();
        for (name, place) in subset.iter().flat_map(|subset| subset.names()) {
            let advice = "; a level goes in quotes";
            let mistake =
                |problem| Error::data(Message::at_place(place) + problem + advice).within(SUBSET);
            needed.insert(table.find(name).map_err(mistake)?);
        }
        table.keep(&needed);
        let rows = (0..table.rows()).collect();
        let mut frame =
            Frame { table, rows, excluded: 0, learnt: RefCell::default(), is_new: false };
        if let Some(subset) = subset {
            frame.restrict(subset, remarks).map_err(|error| error.within(SUBSET))?;
        }
        for &column in used {
            let first = frame.rows.first().copied();
            let is_present = frame.table.presence(column);
            frame.rows.retain(|&row| is_present[row]);
            if frame.is_empty() {
                let problem =
                    "a value is missing, and no row has one in every column that the model uses";
                return Err(first.map_or_else(
                    || Error::data(problem),
                    |row| frame.table.error_at(row, column, problem),
                ));
            }
        }
        Ok(frame)
    }

    /// The frame of rows to predict. It may be empty.
    pub fn of_new_rows(mut table: Table, used: &BTreeSet<&str>, learnt: Learnt) -> Result<Self> {
        let mut rows = Vec::from_iter(0..table.rows());
        for &name in used {
            let column = table.find(name).map_err(Error::data)?;
            let is_present = table.presence(column);
            rows.retain(|&row| is_present[row]);
            if !learnt.text_columns.contains(name) {
                table.replace_by_numbers(column);
            }
        }
        Ok(Frame { table, rows, excluded: 0, learnt: learnt.into(), is_new: true })
    }

    /// Keeps the rows in which the condition holds. Where that is unknown, a row counts as having a missing value.
    fn restrict(&mut self, condition: &Expression, remarks: &mut Vec<Remark>) -> Result<()> {
        let truths = self.in_every_row(condition)?;
        let is_indicator = matches!(condition.node, Node::Name(_))
            && self
                .table
                .ranks
                .all(truths.iter().all(|truth| truth.is_nan() || [0.0, 1.0].contains(truth)));
        if !(condition.is_logical() || is_indicator) {
            return Err(formula_error(
                condition.place,
                "expected a condition, such as `age >= 18`",
            ));
        }
        remarks.extend(spellings::of_comparisons(
            Scope { is_strict: false, ..self.scope() },
            condition,
        )?);
        self.rows.retain(|&row| truths[row] == 1.0);
        self.excluded =
            self.table.ranks.total(truths.iter().filter(|&&truth| truth == 0.0).count());
        let text = escaped(&condition.to_string());
        if self.is_empty() {
            return Err(Error::data(format!("no row of {} has {text}", self.table.file)));
        }
        remarks.push(Remark::note(format!(
            "The subset {text} leaves out {}.",
            counted(self.excluded, "row")
        )));
        Ok(())
    }

    /// Whether no rank has a row left.
    fn is_empty(&self) -> bool {
        self.table.ranks.all(self.rows.is_empty())
    }

    pub fn scope(&self) -> Scope<'_> {
        Scope { frame: self, rows: &self.rows, is_strict: true }
    }

    /// Evaluates arithmetic in all the table's rows, with NaN where it is missing.
    pub fn in_every_row(&self, expression: &Expression) -> Result<Vec<f64>> {
        Scope { frame: self, rows: &Vec::from_iter(0..self.table.rows()), is_strict: false }
            .numbers(expression)
    }

    /// Says of each of the table's rows whether it has a value in every column that the expression reads.
    pub fn completeness(&self, expression: &Expression) -> Result<Vec<bool>> {
        let mut is_complete = vec![true; self.table.rows()];
        for (name, _) in expression.names() {
            is_complete
                .iter_mut()
                .zip(self.table.presence(self.column(name)?))
                .for_each(|(all, own)| *all &= own);
        }
        Ok(is_complete)
    }

    pub fn column(&self, name: &str) -> Result<usize> {
        self.table.find(name).map_err(Error::data)
    }
}
