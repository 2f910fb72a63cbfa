//! The rows that a model uses, and the values of a formula's variables in them.

use super::factor::Factor;
use crate::error::{Error, Result};
use crate::formula::{COMPARISONS, Expression, Node, formula_error};
use crate::message::Message;
use crate::table::Table;
use crate::words::{escaped, quoted, suggestion};
use std::collections::BTreeSet;

type Function = fn(f64) -> f64;

const FUNCTIONS: [(&str, Function); 8] = [
    ("abs", f64::abs),
    ("log", f64::ln),
    ("log2", f64::log2),
    ("log10", f64::log10),
    ("log1p", f64::ln_1p),
    ("exp", f64::exp),
    ("sqrt", f64::sqrt),
    ("I", std::convert::identity),
];
/// These functions shape a term, and cannot be part of arithmetic.
const SPECIALS: [&str; 5] = ["factor", "as.factor", "relevel", "offset", "cbind"];

pub enum Values {
    Numbers(Vec<f64>),
    Factor(Factor),
}

pub struct Frame {
    pub table: Table,
    /// The table's rows that have a value in every column that is used.
    pub rows: Vec<usize>,
}

impl Frame {
    pub fn new(mut table: Table, used: &BTreeSet<usize>) -> Result<Self> {
        let mut is_complete = vec![true; table.rows()];
        for &column in used {
            is_complete
                .iter_mut()
                .zip(table.cells(column))
                .for_each(|(all, cell)| *all &= cell.is_some());
            if !is_complete.contains(&true) {
                let row = table.cells(column).position(|cell| cell.is_none()).unwrap_or(0);
                return Err(table.error_at(
                    row,
                    column,
                    "a value is missing, and no row has one in every column that the model uses",
                ));
            }
        }
        table.keep(used);
        let rows = (0..table.rows()).filter(|&row| is_complete[row]).collect();
        Ok(Frame { table, rows })
    }

    pub fn values(&self, variable: &Expression) -> Result<Values> {
        if let Node::Call(name, arguments) = &variable.node
            && let ("factor", [inner, order]) = (name.as_str(), &arguments[..])
        {
            return self.in_order(inner, order).map(Values::Factor);
        }
        if let Some([inner]) =
            variable.arguments_of("factor")?.or(variable.arguments_of("as.factor")?)
        {
            let mut factor = match &inner.node {
                // This is how a user says that a mixture of words and numbers is meant.
                Node::Name(name) => match self.table.numbers(self.column(name)?) {
                    Ok(Some(_)) => Factor::of_numbers(&self.numbers(inner)?),
                    _ => self.text_factor(self.column(name)?),
                },
                _ => match self.values(inner)? {
                    Values::Numbers(numbers) => Factor::of_numbers(&numbers),
                    Values::Factor(factor) => factor,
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
            return Ok(if is_comparison(variable) {
                Values::Factor(Factor::of_truths(&numbers))
            } else {
                Values::Numbers(numbers)
            });
        };
        let column = self.column(name)?;
        Ok(match self.table.numbers(column)? {
            Some(all) => Values::Numbers(self.kept(&all)),
            None => Values::Factor(self.text_factor(column)),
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
            let row = factor.codes().position(|code| factor.levels[code] == unlisted).unwrap_or(0);
            let advice = suggestion(&unlisted, &levels);
            self.error_at(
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
        factor.put_first(factor.level(text)?);
        Ok(factor)
    }

    /// Evaluates a comparison as 0 and 1. Text can only be tested for equality with a level.
    fn compared(&self, left: &Expression, sign: char, right: &Expression) -> Result<Vec<f64>> {
        if let (Node::Text(_), '≡' | '≠') = (&right.node, sign)
            && let Values::Factor(factor) = self.values(left)?
        {
            let level = factor.level(right)?;
            return Ok(factor
                .codes()
                .map(|code| f64::from((code == level) == (sign == '≡')))
                .collect());
        }
        let holds = |(a, b): (f64, f64)| match sign {
            '≡' => a == b,
            '≠' => a != b,
            '<' => a < b,
            '≤' => a <= b,
            '>' => a > b,
            _ => a >= b,
        };
        Ok(self
            .numbers(left)?
            .into_iter()
            .zip(self.numbers(right)?)
            .map(holds)
            .map(f64::from)
            .collect())
    }

    /// Evaluates arithmetic in each row. A value that is not finite is an error.
    pub fn numbers(&self, expression: &Expression) -> Result<Vec<f64>> {
        let values = match &expression.node {
            Node::Name(name) => return self.column_of_numbers(self.column(name)?),
            Node::Number(value) => vec![*value; self.rows.len()],
            Node::Dot => {
                return Err(formula_error(
                    expression.place,
                    "`.` stands for terms, not for a value",
                ));
            }
            Node::Text(_) => {
                return Err(formula_error(
                    expression.place,
                    "text stands only after a text column and `==` or `!=`, or in relevel()",
                ));
            }
            Node::Named(..) => {
                return Err(formula_error(
                    expression.place,
                    "this argument takes no name; to compare, write `==`",
                ));
            }
            Node::Chain(left, rest) if is_comparison(expression) => match &rest[..] {
                [(sign, right)] => self.compared(left, *sign, right)?,
                _ => return Err(formula_error(expression.place, "comparisons cannot be chained")),
            },
            Node::Signed('-', inner) => self.numbers(inner)?.into_iter().map(|x| -x).collect(),
            Node::Brackets(inner) | Node::Signed(_, inner) => self.numbers(inner)?,
            Node::Call(name, _) => self.call(name, expression)?,
            Node::Chain(first, rest) => {
                let mut values = self.numbers(first)?;
                for (sign, next) in rest {
                    let operation: fn(f64, f64) -> f64 = match sign {
                        '+' => |a, b| a + b,
                        '-' => |a, b| a - b,
                        '*' => |a, b| a * b,
                        '/' => |a, b| a / b,
                        '^' => f64::powf,
                        _ => {
                            return Err(formula_error(
                                next.place,
                                "`:` joins terms; for a product of numbers write `*`",
                            ));
                        }
                    };
                    values
                        .iter_mut()
                        .zip(self.numbers(next)?)
                        .for_each(|(a, b)| *a = operation(*a, b));
                }
                values
            }
        };
        match values.iter().position(|value| !value.is_finite()) {
            Some(row) => {
                let what = if values[row].is_nan() { "undefined" } else { "infinite" };
                Err(self.error_at(
                    row,
                    expression,
                    format!("{} is {what} here", escaped(&expression.to_string())),
                ))
            }
            None => Ok(values),
        }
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

    fn call(&self, name: &str, call: &Expression) -> Result<Vec<f64>> {
        if let Some((_, function)) = FUNCTIONS.iter().find(|(known, _)| *known == name)
            && let Some([argument]) = call.arguments_of(name)?
        {
            return Ok(self.numbers(argument)?.into_iter().map(function).collect());
        }
        let known = [&SPECIALS[..], &FUNCTIONS.map(|(name, _)| name)].concat();
        Err(formula_error(
            call.place,
            match SPECIALS.contains(&name) {
                true => format!("{name}() cannot stand here, where a number is needed"),
                false => {
                    format!("there is no function {}: {}", quoted(name), suggestion(name, &known))
                }
            },
        ))
    }

    /// As in R, `TRUE` and `FALSE` count as 1 and 0 where a number is needed.
    fn column_of_numbers(&self, column: usize) -> Result<Vec<f64>> {
        if let Some(all) = self.table.numbers(column)? {
            return Ok(self.kept(&all));
        }
        let factor = self.text_factor(column);
        factor.truths().map_err(|row| {
            let text = quoted(factor.level_in(row));
            self.table.error_at(
                self.rows[row],
                column,
                format!("{text} is text, but a number is needed"),
            )
        })
    }

    fn text_factor(&self, column: usize) -> Factor {
        let cells: Vec<_> = self.table.cells(column).map(Option::unwrap_or_default).collect();
        Factor::of_text(self.rows.iter().map(|&row| cells[row]))
    }

    fn kept(&self, all: &[f64]) -> Vec<f64> {
        self.rows.iter().map(|&row| all[row]).collect()
    }

    fn column(&self, name: &str) -> Result<usize> {
        self.table.find(name).map_err(Error::data)
    }

    /// Makes an error for one of the frame's rows, at the first column that the expression reads.
    pub fn error_at(
        &self,
        row: usize,
        expression: &Expression,
        problem: impl Into<Message>,
    ) -> Error {
        match expression.names().first().map(|(name, _)| self.column(name)) {
            Some(Ok(column)) => self.table.error_at(self.rows[row], column, problem),
            _ => formula_error(expression.place, problem),
        }
    }
}

fn is_comparison(expression: &Expression) -> bool {
    match &expression.node {
        Node::Chain(_, rest) => COMPARISONS.contains(rest[0].0),
        Node::Brackets(inner) => is_comparison(inner),
        _ => false,
    }
}
