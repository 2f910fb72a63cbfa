//! From a sheet and a formula to the numbers of a model.

mod factor;
mod frame;
pub mod least_squares;
mod matrix;
mod response;
mod spellings;
mod spread;
#[cfg(test)]
mod tests;

pub use spread::{Imbalance, Spreads};

use crate::failure::{Failure, Outcome};
use crate::formula::{self, Expression, Formula, Node, Terms};
use crate::sheet::Sheet;
use crate::words::composed;
use envelope_rt::nalgebra::DMatrix;
use envelope_rt::{Data, Error};
use frame::Frame;
use matrix::Matrix;
use response::Response;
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
    /// Whether only the response's mean and variance are modelled, so that counts need not be whole.
    pub is_quasi: bool,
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

    /// The values of `in_options`: each is a column, or else arithmetic on columns.
    fn option_values(&self, sheet: &Sheet) -> Outcome<Vec<Expression>> {
        let is_known =
            |value: &Expression| value.names().iter().all(|(name, _)| sheet.find(name).is_ok());
        let value = |(option, text): (String, &str)| match sheet.find(text) {
            Ok(_) => Ok(Expression { node: Node::Name(composed(text).into_owned()), place: 1 }),
            Err(problem) => formula::value(text)
                .filter(|value| !value.names().is_empty() && is_known(value))
                .ok_or_else(|| Failure::data(format!("for `{option}`, {problem}"))),
        };
        self.in_options().map(value).collect()
    }

    fn terms(&self, sheet: &Sheet, options: &[Expression]) -> Outcome<Terms> {
        let outside = options.iter().chain([&self.formula.response]);
        let taken: HashSet<&str> =
            outside.flat_map(Expression::names).map(|(name, _)| name).collect();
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
    /// For each column, the variables in it that do more than pick out rows.
    covariates: Vec<Vec<usize>>,
    pub has_intercept: bool,
    pub y: Vec<f64>,
    pub weights: Vec<f64>,
    /// The trials behind each binomial share, which the weights include. `None` for single outcomes.
    pub trials: Option<Vec<f64>>,
    pub offset: Vec<f64>,
    /// The values of the family's further columns.
    observed: Vec<Vec<f64>>,
    origin: Origin<'a>,
}

/// Where in the file a model's rows came from.
pub struct Origin<'a> {
    roles: &'a Roles,
    observed: Vec<Expression>,
    frame: Frame,
}

impl<'a> Design<'a> {
    /// The sheet's cells are freed on the way.
    pub fn new(sheet: Sheet, roles: &'a Roles, remarks: &mut Remarks) -> Outcome<Self> {
        for (name, place) in roles.formula.names() {
            sheet.find(name).map_err(|problem| {
                Failure::data(format!("in the formula, at character {place}: {problem}"))
            })?;
        }
        let options = roles.option_values(&sheet)?;
        let terms = roles.terms(&sheet, &options)?;
        let variables: BTreeSet<usize> = terms.terms.iter().flatten().copied().collect();
        let expressions = variables
            .iter()
            .map(|&index| &terms.variables[index])
            .chain(&terms.offsets)
            .chain(&options)
            .chain([&roles.formula.response]);
        let names = expressions.clone().flat_map(Expression::names);
        let used = names.map(|(name, _)| sheet.find(name).map_err(Failure::data));
        let used = used.collect::<Outcome<_>>()?;
        let mut frame = Frame::new(sheet, &used)?;
        for expression in expressions {
            remarks.warnings.extend(spellings::of_comparisons(&frame, expression)?);
        }

        let rows = frame.rows.len();
        let (weights, observed) = options.split_at(usize::from(roles.weights.is_some()));
        let mut weights =
            weights.first().map_or(Ok(vec![1.0; rows]), |value| frame.counts(value))?;
        let Response { y, trials } = response::read(&frame, roles, &mut weights, remarks)?;
        if !weights.iter().any(|&weight| weight > 0.0) {
            return Err(Failure::data(format!(
                "no row of {} has any weight or trials",
                frame.sheet.file
            )));
        }
        let mut offset = vec![0.0; rows];
        for expression in &terms.offsets {
            offset
                .iter_mut()
                .zip(frame.numbers(expression)?)
                .for_each(|(sum, value)| *sum += value);
        }
        let values = observed.iter().map(|value| frame.numbers(value)).collect::<Outcome<_>>()?;
        let Matrix { names, x, covariates } = matrix::build(&frame, &terms, remarks)?;
        frame.sheet.keep(&BTreeSet::new());
        Ok(Design {
            names,
            x,
            covariates,
            has_intercept: terms.has_intercept,
            y,
            weights,
            trials,
            offset,
            observed: values,
            origin: Origin { roles, observed: observed.to_vec(), frame },
        })
    }

    pub fn column(&self, k: usize) -> &[f64] {
        &self.x.as_slice()[k * self.y.len()..][..self.y.len()]
    }

    pub fn weighted_rows(&self) -> usize {
        self.weights.iter().filter(|&&weight| weight > 0.0).count()
    }

    /// Hands the numbers over without copying them.
    pub fn into_data(self) -> (Data, Origin<'a>) {
        let data = Data::new(self.x, self.y.into())
            .weights(self.weights.into())
            .offset(self.offset.into());
        let further = self.origin.roles.observed.iter().zip(self.observed);
        let data =
            further.fold(data, |data, ((role, _), values)| data.column(*role, values.into()));
        (data, self.origin)
    }
}

impl Origin<'_> {
    /// The library's complaint about a row, moved to that row's place in the file.
    pub fn located(&self, error: Error) -> Failure {
        let (Some(argument), Some(row)) = (error.argument(), error.row()) else {
            return error.into();
        };
        let further = self.roles.observed.iter().position(|(role, _)| *role == argument);
        let (subject, expression) = match (argument, further) {
            (_, Some(index)) => (argument, &self.observed[index]),
            ("y", _) => ("the response", &self.roles.formula.response),
            _ => return error.into(),
        };
        let problem = error.to_string().replacen(&format!("`{argument}` at row {row}"), subject, 1);
        let advice = further.map(|_| {
            format!("; other codes can be compared, as in `--obs '{argument}=status == 2'`")
        });
        self.frame.fault(row, expression, problem + &advice.unwrap_or_default())
    }
}
