//! From a sheet and a formula to the numbers of a model.

mod frame;
mod matrix;
mod response;
#[cfg(test)]
mod tests;

use crate::failure::{Failure, Outcome};
use crate::formula::{Expression, Formula, Node, Terms};
use crate::sheet::Sheet;
use crate::words::listed;
use envelope_rt::nalgebra::DMatrix;
use envelope_rt::{Data, Error, ToVector};
use frame::Frame;
use std::collections::{BTreeSet, HashSet};

/// What the user should know of how the request was understood.
#[derive(Default)]
pub struct Remarks {
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

/// What the columns are for.
pub struct Roles {
    pub formula: Formula,
    pub is_binomial: bool,
    pub weights: Option<String>,
    /// Each of the family's further columns, and its name in the file.
    pub observed: Vec<(&'static str, String)>,
}

impl Roles {
    /// Every column that is named.
    pub fn names(&self) -> Vec<&str> {
        let in_formula = self.formula.names().into_iter().map(|(name, _)| name);
        in_formula.chain(self.in_options().map(|(_, name)| name)).collect()
    }

    /// The columns outside the formula, each after the option that names it.
    fn in_options(&self) -> impl Iterator<Item = (String, &str)> {
        let weights = self.weights.iter().map(|name| ("--weights".to_owned(), name.as_str()));
        weights.chain(
            self.observed
                .iter()
                .map(|(role, name)| (format!("--obs {role}=COLUMN"), name.as_str())),
        )
    }

    fn terms(&self, sheet: &Sheet) -> Outcome<Terms> {
        let in_response = self.formula.response.names().into_iter().map(|(name, _)| name);
        let taken: HashSet<&str> =
            in_response.chain(self.in_options().map(|(_, name)| name)).collect();
        let others = std::cell::LazyCell::new(|| {
            Ok(sheet.names()?.into_iter().filter(|name| !taken.contains(name.as_str())).collect())
        });
        self.formula.terms(&|| others.clone())
    }
}

pub struct Design<'a> {
    pub names: Vec<String>,
    /// The intercept, if there is one, is the first column.
    pub x: DMatrix<f64>,
    pub has_intercept: bool,
    pub y: Vec<f64>,
    pub weights: Vec<f64>,
    pub offset: Vec<f64>,
    observed: Vec<Vec<f64>>,
    roles: &'a Roles,
    frame: Frame<'a>,
}

impl<'a> Design<'a> {
    pub fn new(sheet: &'a Sheet, roles: &'a Roles, remarks: &mut Remarks) -> Outcome<Self> {
        for (name, place) in roles.formula.names() {
            sheet.find(name).map_err(|problem| {
                Failure::data(format!("in the formula, at character {place}: {problem}"))
            })?;
        }
        for (option, name) in roles.in_options() {
            sheet
                .find(name)
                .map_err(|problem| Failure::data(format!("for `{option}`, {problem}")))?;
        }
        let (terms, response) = (roles.terms(sheet)?, &roles.formula.response);
        let variables: BTreeSet<usize> = terms.terms.iter().flatten().copied().collect();
        let expressions = variables
            .iter()
            .map(|&index| &terms.variables[index])
            .chain(&terms.offsets)
            .chain([response]);
        let used = expressions
            .flat_map(Expression::names)
            .map(|(name, _)| name)
            .chain(roles.in_options().map(|(_, name)| name));
        let frame = Frame::new(
            sheet,
            &used.map(|name| sheet.find(name).map_err(Failure::data)).collect::<Outcome<_>>()?,
        )?;

        let rows = frame.rows.len();
        let mut weights = roles
            .weights
            .as_ref()
            .map_or(Ok(vec![1.0; rows]), |name| frame.counts(&column(name)))?;
        let y = response::read(&frame, response, roles.is_binomial, &mut weights, remarks)?;
        if !weights.iter().any(|&weight| weight > 0.0) {
            return Err(Failure::data(format!(
                "no row of {} has any weight or trials",
                sheet.file
            )));
        }
        let mut offset = vec![0.0; rows];
        for expression in &terms.offsets {
            offset
                .iter_mut()
                .zip(frame.numbers(expression)?)
                .for_each(|(sum, value)| *sum += value);
        }
        let observed = roles
            .observed
            .iter()
            .map(|(_, name)| frame.numbers(&column(name)))
            .collect::<Outcome<_>>()?;
        let (names, x) = matrix::build(&frame, &terms, remarks)?;
        let aliased: Vec<_> = matrix::aliased(&x, &weights, terms.has_intercept)
            .into_iter()
            .map(|k| &names[k])
            .collect();
        if !aliased.is_empty() {
            let aliased = listed(&aliased);
            remarks.warnings.push(format!("the data cannot tell {aliased} from earlier terms, so the prior decides between them"));
        }
        Ok(Design {
            names,
            x,
            has_intercept: terms.has_intercept,
            y,
            weights,
            offset,
            observed,
            roles,
            frame,
        })
    }

    /// The data, with these values taken from the columns.
    pub fn data(&self, centres: &[f64]) -> Data {
        let x = self.x.map_with_location(|_, k, entry| entry - centres[k]);
        let data = Data::new(x, self.y.to_vector())
            .weights(self.weights.to_vector())
            .offset(self.offset.to_vector());
        let further = self.roles.observed.iter().zip(&self.observed);
        further.fold(data, |data, ((role, _), values)| data.column(*role, values.to_vector()))
    }

    /// The library's complaint about a row, moved to that row's place in the file.
    pub fn located(&self, error: Error) -> Failure {
        let (Some(argument), Some(row)) = (error.argument(), error.row()) else {
            return error.into();
        };
        let further = self.roles.observed.iter().find(|(role, _)| *role == argument);
        let (subject, expression) = match (argument, further) {
            (_, Some((role, name))) => (*role, column(name)),
            ("y", _) => ("the response", self.roles.formula.response.clone()),
            _ => return error.into(),
        };
        let problem = error.to_string().replacen(&format!("`{argument}` at row {row}"), subject, 1);
        self.frame.fault(row, &expression, problem)
    }
}

fn column(name: &str) -> Expression {
    Expression { node: Node::Name(name.to_owned()), place: 0 }
}
