//! The values of a formula's variables in some of a table's rows.

use super::factor::Factor;
use super::frame::Frame;
use crate::error::{Error, Result};
use crate::formula::arithmetic::{Variables, items};
use crate::formula::{Expression, Node, formula_error};
use crate::message::{Message, Setting};
use crate::words::{escaped, quoted, suggestion};
use envelope_rt::Ranks;
use envelope_rt::nalgebra::DMatrix;

/// These functions need the table. Those from `factor` on shape a term, and cannot be part of arithmetic.
const FUNCTIONS: [&str; 12] = [
    "scale",
    "mean",
    "sd",
    "is.na",
    "factor",
    "as.factor",
    "relevel",
    "poly",
    "ns",
    "offset",
    "cbind",
    "Surv",
];

pub enum Values {
    Numbers(Vec<f64>),
    Columns(DMatrix<f64>),
    Factor(Factor),
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub frame: &'a Frame,
    pub rows: &'a [usize],
    /// Whether a value that is not finite is an error. Otherwise it passes through, as a missing one does.
    pub is_strict: bool,
}

impl Variables for Scope<'_> {
    fn length(&self) -> usize {
        self.rows.len()
    }

    fn look_up(&self, expression: &Expression) -> Result<Option<Vec<f64>>> {
        if let Some([inner]) = expression.arguments_of("is.na")? {
            let is_complete = self.frame.completeness(inner)?;
            return Ok(Some(self.rows.iter().map(|&row| f64::from(!is_complete[row])).collect()));
        }
        match (&expression.node, expression.call()) {
            (Node::Name(name), _) => self.column_of_numbers(name).map(Some),
            (Node::Chain(left, rest), _) if let [(sign @ ('≡' | '≠' | '∈'), right)] = &rest[..] => {
                self.compared(left, *sign, right)
            }
            (_, Some(("scale", _))) => self.scaled(expression).map(Some),
            (_, Some((name @ ("mean" | "sd"), _))) => {
                self.moment(expression, name == "sd").map(Some)
            }
            _ => Ok(None),
        }
    }

    fn check(&self, expression: &Expression, values: &[f64]) -> Result<()> {
        let Some(row) =
            values.iter().position(|value| !value.is_finite()).filter(|_| self.is_strict)
        else {
            return Ok(());
        };
        let what = if values[row].is_nan() { "undefined" } else { "infinite" };
        let mut problem =
            Message::from(format!("{} is {what} here", escaped(&expression.to_string())));
        if let Some(("log" | "log2" | "log10", [inner])) =
            expression.call().filter(|_| !self.frame.is_new)
        {
            problem = problem
                + ": to leave out such rows, give "
                + Setting::Subset(escaped(&format!("{inner} > 0")));
        }
        Err(self.error_at(row, expression, problem))
    }

    fn functions(&self) -> &[&str] {
        &FUNCTIONS
    }
}

impl Scope<'_> {
    pub fn ranks(&self) -> &Ranks {
        &self.frame.table.ranks
    }

    pub fn values(&self, variable: &Expression) -> Result<Values> {
        match variable.call() {
            Some(("factor", [inner, order])) => {
                return self.in_order(inner, order).map(Values::Factor);
            }
            Some(("poly", _)) => return self.polynomials(variable).map(Values::Columns),
            Some(("ns", _)) => return self.splines(variable).map(Values::Columns),
            _ => {}
        }
        if let Some([inner]) =
            variable.arguments_of("factor")?.or(variable.arguments_of("as.factor")?)
        {
            let mut factor = match &inner.node {
                // This is how a user says that a mixture of words and numbers is meant.
                Node::Name(name) => match self.column_numbers(name) {
                    Ok(Some(numbers)) => Factor::of_numbers(&numbers, self.ranks()),
                    _ => self.text_factor(name)?,
                },
                _ => match self.values(inner)? {
                    Values::Factor(factor) => factor,
                    _ => Factor::of_numbers(&self.numbers(inner)?, self.ranks()),
                },
            };
            factor.is_explicit = true;
            return Ok(Values::Factor(factor));
        }
        if let Some([inner]) = variable.arguments_of("I")? {
            return self.values(inner);
        }
        if let Some([inner, first]) = variable.arguments_of("relevel")? {
            return self.relevelled(inner, first).map(Values::Factor);
        }
        let Node::Name(name) = &variable.node else {
            let numbers = self.numbers(variable)?;
            return Ok(if variable.is_logical() {
                Values::Factor(Factor::of_truths(&numbers, self.ranks()))
            } else {
                Values::Numbers(numbers)
            });
        };
        Ok(match self.column_numbers(name)? {
            Some(numbers) => Values::Numbers(numbers),
            None if self.frame.is_new && !self.was_text(name) => {
                Values::Numbers(self.column_of_numbers(name)?)
            }
            None => Values::Factor(self.text_factor(name)?),
        })
    }

    /// Evaluates `factor(inner, levels = c(..))`.
    fn in_order(&self, inner: &Expression, order: &Expression) -> Result<Factor> {
        let list = match &order.node {
            Node::Named(name, list) if name == "levels" => list,
            _ => order,
        };
        let mistake =
            |place| formula_error(place, "list the levels as in `levels = c(\"low\", \"high\")`");
        let level = |item: &Expression| match &item.node {
            Node::Text(text) => Ok(text.clone()),
            Node::Number(number) if number.fract() == 0.0 => Ok(number.to_string()),
            Node::Number(_) | Node::Signed(..) => Ok(item.to_string()),
            _ => Err(mistake(item.place)),
        };
        let levels: Vec<String> = match &list.node {
            Node::Call(name, items) if name == "c" => {
                items.iter().map(level).collect::<Result<_>>()?
            }
            _ => return Err(mistake(list.place)),
        };
        let plain = Expression {
            node: Node::Call("factor".to_owned(), vec![inner.clone()]),
            place: inner.place,
        };
        let Values::Factor(mut factor) = self.values(&plain)? else {
            return Err(mistake(inner.place));
        };
        factor.reorder(&levels).map_err(|unlisted| {
            let row = factor.codes().position(|code| factor.levels[code] == unlisted);
            let advice = suggestion(&unlisted, &levels);
            self.common_error(
                row,
                inner,
                format!(
                    "{} is not among the levels that the formula lists: {advice}",
                    quoted(&unlisted)
                ),
            )
        })?;
        Ok(factor)
    }

    fn relevelled(&self, inner: &Expression, first: &Expression) -> Result<Factor> {
        let Values::Factor(mut factor) = self.values(inner)? else {
            return Err(formula_error(
                inner.place,
                "relevel() needs a factor: put numbers in factor()",
            ));
        };
        let text = match &first.node {
            Node::Named(name, text) if name == "ref" => text,
            _ => first,
        };
        // New rows need not have that level, and will get the order of the fit.
        if !self.frame.is_new {
            factor.put_first(factor.level(text)?);
        }
        Ok(factor)
    }

    /// Compares a factor with levels that the formula names. It gives `None` for any other comparison.
    fn compared(
        &self,
        left: &Expression,
        sign: char,
        right: &Expression,
    ) -> Result<Option<Vec<f64>>> {
        let wanted = if sign == '∈' { items(right) } else { std::slice::from_ref(right) };
        if !wanted.iter().any(|item| matches!(item.node, Node::Text(_))) {
            return Ok(None);
        }
        // A level is no mistake if it occurs only in rows that are left out.
        let is_complete = self.frame.completeness(left)?;
        let rows = Vec::from_iter((0..is_complete.len()).filter(|&row| is_complete[row]));
        let whole = Scope { rows: &rows, is_strict: false, ..*self };
        let Values::Factor(mut factor) = whole.values(left)? else { return Ok(None) };
        whole.keep_levels(format!("{left} in any row"), left, &mut factor)?;
        let mut is_wanted = vec![false; factor.levels.len()];
        for item in wanted {
            is_wanted[factor.level(item)?] = true;
        }
        // As in R, a missing value is in no list, but is not known to be equal or unequal.
        let mut all = vec![if sign == '∈' { 0.0 } else { f64::NAN }; is_complete.len()];
        for (&row, code) in rows.iter().zip(factor.codes()) {
            all[row] = f64::from(is_wanted[code] != (sign == '≠'));
        }
        Ok(Some(self.kept(&all)))
    }

    /// Remembers a factor's levels under this key or, in new rows, gives it the levels that were remembered.
    pub fn keep_levels(
        &self,
        key: String,
        variable: &Expression,
        factor: &mut Factor,
    ) -> Result<()> {
        let mut learnt = self.frame.learnt.borrow_mut();
        let known = learnt.levels.entry(key).or_insert_with(|| factor.levels.clone());
        if !self.frame.is_new {
            return Ok(());
        }
        factor.conform(known).map_err(|row| {
            let level = factor.level_in(row);
            let name = escaped(&variable.to_string());
            let advice = suggestion(level, known);
            self.error_at(
                row,
                variable,
                format!(
                    "{name} has no level {} in the rows that were fitted: {advice}",
                    quoted(level)
                ),
            )
        })
    }

    /// Evaluates arithmetic whose values must not be negative.
    pub fn counts(&self, expression: &Expression) -> Result<Vec<f64>> {
        let values = self.numbers(expression)?;
        match values.iter().position(|&value| value < 0.0) {
            Some(row) => {
                let problem = format!(
                    "{} is {}, but must not be negative",
                    escaped(&expression.to_string()),
                    values[row]
                );
                Err(self.error_at(row, expression, problem))
            }
            None => Ok(values),
        }
    }

    /// Returns a column's numbers, or `None` if it is text. In new rows, a column that was text stays so.
    fn column_numbers(&self, name: &str) -> Result<Option<Vec<f64>>> {
        if self.frame.is_new && self.was_text(name) {
            return Ok(None);
        }
        Ok(self.frame.table.numbers(self.frame.column(name)?)?.map(|all| self.kept(&all)))
    }

    fn was_text(&self, name: &str) -> bool {
        self.frame.learnt.borrow().text_columns.contains(name)
    }

    /// As in R, `TRUE` and `FALSE` count as 1 and 0 where a number is needed.
    fn column_of_numbers(&self, name: &str) -> Result<Vec<f64>> {
        if let Some(numbers) = self.column_numbers(name)? {
            return Ok(numbers);
        }
        let column = self.frame.column(name)?;
        let factor = self.text_factor(name)?;
        factor.truths().map_err(|row| {
            let problem =
                format!("{} is text, but a number is needed", quoted(factor.level_in(row)));
            self.frame.table.error_at(self.rows[row], column, problem)
        })
    }

    fn text_factor(&self, name: &str) -> Result<Factor> {
        if !self.frame.is_new {
            self.frame.learnt.borrow_mut().text_columns.insert(name.to_owned());
        }
        let cells: Vec<_> = self
            .frame
            .table
            .cells(self.frame.column(name)?)
            .map(Option::unwrap_or_default)
            .collect();
        Ok(Factor::of_text(self.rows.iter().map(|&row| cells[row]), self.ranks()))
    }

    fn kept(&self, all: &[f64]) -> Vec<f64> {
        self.rows.iter().map(|&row| all[row]).collect()
    }

    /// Makes an error for one of these rows, at the first column that the expression reads.
    pub fn error_at(
        &self,
        row: usize,
        expression: &Expression,
        problem: impl Into<Message>,
    ) -> Error {
        self.error_on_line(self.line_of(row), expression, problem)
    }

    /// Makes an error that all ranks have found together, at the earliest row that any of them names.
    pub fn common_error(
        &self,
        row: Option<usize>,
        expression: &Expression,
        problem: impl Into<Message>,
    ) -> Error {
        let line = self.ranks().fewest(row.and_then(|row| self.line_of(row)).unwrap_or(usize::MAX));
        self.error_on_line(Some(line).filter(|&line| line < usize::MAX), expression, problem)
    }

    fn line_of(&self, row: usize) -> Option<usize> {
        self.rows.get(row).map(|&row| self.frame.table.lines[row])
    }

    fn error_on_line(
        &self,
        line: Option<usize>,
        expression: &Expression,
        problem: impl Into<Message>,
    ) -> Error {
        match (expression.names().first().map(|(name, _)| self.frame.column(name)), line) {
            (Some(Ok(column)), Some(line)) => self.frame.table.error_on_line(line, column, problem),
            _ => formula_error(expression.place, problem),
        }
    }
}
