//! The rows that a model uses, and the values of a formula's variables in them.

use crate::failure::{Failure, Outcome};
use crate::formula::{Expression, Node, mistake};
use crate::sheet::Sheet;
use crate::words::{plain, quoted, significant, suggestion};
use indexmap::IndexSet;
use std::collections::BTreeSet;

type Function = fn(f64) -> f64;

const FUNCTIONS: [(&str, Function); 7] = [
    ("log", f64::ln),
    ("log2", f64::log2),
    ("log10", f64::log10),
    ("log1p", f64::ln_1p),
    ("exp", f64::exp),
    ("sqrt", f64::sqrt),
    ("I", std::convert::identity),
];
/// These shape a term, and cannot be part of arithmetic.
const SPECIALS: [&str; 4] = ["factor", "as.factor", "offset", "cbind"];

pub enum Values {
    Numbers(Vec<f64>),
    Factor(Factor),
}

pub struct Factor {
    /// Only those that occur: in byte order, or ascending if they are numbers.
    pub levels: Vec<String>,
    pub codes: Vec<usize>,
    /// Whether the formula says `factor()`.
    pub is_explicit: bool,
}

pub struct Frame<'a> {
    pub sheet: &'a Sheet,
    /// The sheet's rows that have a value in every column that is used.
    pub rows: Vec<usize>,
}

impl<'a> Frame<'a> {
    pub fn new(sheet: &'a Sheet, used: &BTreeSet<usize>) -> Outcome<Self> {
        let mut is_complete = vec![true; sheet.rows()];
        for &column in used {
            is_complete
                .iter_mut()
                .zip(sheet.cells(column))
                .for_each(|(all, cell)| *all &= cell.is_some());
            if !is_complete.contains(&true) {
                let row = sheet.cells(column).position(|cell| cell.is_none()).unwrap_or(0);
                return Err(sheet.fault(
                    row,
                    column,
                    "a value is missing, and no row has one in every column that the model uses",
                ));
            }
        }
        Ok(Frame { sheet, rows: (0..sheet.rows()).filter(|&row| is_complete[row]).collect() })
    }

    pub fn values(&self, variable: &Expression) -> Outcome<Values> {
        if let Some([inner]) =
            variable.arguments_of("factor")?.or(variable.arguments_of("as.factor")?)
        {
            let factor = match &inner.node {
                // This is how a user says that a mixture of words and numbers is meant.
                Node::Name(name) => match self.sheet.numbers(self.column(name)?) {
                    Ok(Some(_)) => numeric_factor(&self.numbers(inner)?),
                    _ => self.text_factor(self.column(name)?),
                },
                _ => numeric_factor(&self.numbers(inner)?),
            };
            return Ok(Values::Factor(Factor { is_explicit: true, ..factor }));
        }
        let Node::Name(name) = &variable.node else {
            return self.numbers(variable).map(Values::Numbers);
        };
        let column = self.column(name)?;
        Ok(match self.sheet.numbers(column)? {
            Some(all) => Values::Numbers(self.kept(&all)),
            None => Values::Factor(self.text_factor(column)),
        })
    }

    /// Every one is finite.
    pub fn numbers(&self, expression: &Expression) -> Outcome<Vec<f64>> {
        let values = match &expression.node {
            Node::Name(name) => return self.column_of_numbers(self.column(name)?),
            Node::Number(value) => vec![*value; self.rows.len()],
            Node::Dot => {
                return Err(mistake(expression.place, "`.` stands for terms, not for a value"));
            }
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
                            return Err(mistake(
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
                Err(self.fault(
                    row,
                    expression,
                    format!("{} is {what} here", plain(&expression.to_string())),
                ))
            }
            None => Ok(values),
        }
    }

    /// Numbers that may not be negative.
    pub fn counts(&self, expression: &Expression) -> Outcome<Vec<f64>> {
        let values = self.numbers(expression)?;
        match values.iter().position(|&value| value < 0.0) {
            Some(row) => {
                let problem = format!(
                    "{} is {}, but must not be negative",
                    plain(&expression.to_string()),
                    values[row]
                );
                Err(self.fault(row, expression, problem))
            }
            None => Ok(values),
        }
    }

    fn call(&self, name: &str, call: &Expression) -> Outcome<Vec<f64>> {
        if let Some((_, function)) = FUNCTIONS.iter().find(|(known, _)| *known == name)
            && let Some([argument]) = call.arguments_of(name)?
        {
            return Ok(self.numbers(argument)?.into_iter().map(function).collect());
        }
        let known = [&SPECIALS[..], &FUNCTIONS.map(|(name, _)| name)].concat();
        Err(mistake(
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
    fn column_of_numbers(&self, column: usize) -> Outcome<Vec<f64>> {
        if let Some(all) = self.sheet.numbers(column)? {
            return Ok(self.kept(&all));
        }
        let Factor { levels, codes, .. } = self.text_factor(column);
        let truth = |(&row, code): (&usize, usize)| match levels[code].to_uppercase().as_str() {
            "FALSE" => Ok(0.0),
            "TRUE" => Ok(1.0),
            _ => Err(self.sheet.fault(
                row,
                column,
                format!("{} is text, but a number is needed", quoted(&levels[code])),
            )),
        };
        self.rows.iter().zip(codes).map(truth).collect()
    }

    fn text_factor(&self, column: usize) -> Factor {
        let cells =
            self.kept(&self.sheet.cells(column).map(Option::unwrap_or_default).collect::<Vec<_>>());
        let levels: Vec<&str> =
            cells.iter().copied().collect::<BTreeSet<_>>().into_iter().collect();
        let codes = cells.iter().map(|cell| levels.partition_point(|level| level < cell)).collect();
        Factor {
            levels: levels.into_iter().map(str::to_owned).collect(),
            codes,
            is_explicit: false,
        }
    }

    fn kept<T: Copy>(&self, all: &[T]) -> Vec<T> {
        self.rows.iter().map(|&row| all[row]).collect()
    }

    fn column(&self, name: &str) -> Outcome<usize> {
        self.sheet.find(name).map_err(Failure::data)
    }

    /// A failure in one of the frame's rows, at the first column that the expression reads.
    pub fn fault(
        &self,
        row: usize,
        expression: &Expression,
        problem: impl std::fmt::Display,
    ) -> Failure {
        match expression.names().first().map(|(name, _)| self.column(name)) {
            Some(Ok(column)) => self.sheet.fault(self.rows[row], column, problem),
            _ => mistake(expression.place, problem),
        }
    }
}

/// As in R, numbers that agree to 15 digits are one level, and a column of integers has no exponents.
fn numeric_factor(values: &[f64]) -> Factor {
    let are_integers =
        values.iter().all(|value| value.fract() == 0.0 && value.abs() <= f64::from(i32::MAX));
    let name =
        |value: f64| if are_integers { (value as i32).to_string() } else { significant(value, 15) };
    let mut distinct = values.to_vec();
    distinct.sort_by(f64::total_cmp);
    distinct.dedup();
    let mut levels = IndexSet::new();
    let of_distinct: Vec<usize> =
        distinct.iter().map(|&value| levels.insert_full(name(value)).0).collect();
    let codes = values
        .iter()
        .map(|value| of_distinct[distinct.partition_point(|other| other < value)])
        .collect();
    Factor { levels: levels.into_iter().collect(), codes, is_explicit: true }
}
