//! From a sheet and a formula to the numbers of a model.

mod factor;
mod frame;
mod matrix;
mod response;
mod spread;
#[cfg(test)]
mod tests;

use crate::failure::{Failure, Outcome};
use crate::formula::{self, Expression, Formula, Node, Terms};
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

    /// The values of `in_options`: each is a column, or else arithmetic on columns.
    fn option_values(&self, sheet: &Sheet) -> Outcome<Vec<Expression>> {
        let is_known =
            |value: &Expression| value.names().iter().all(|(name, _)| sheet.find(name).is_ok());
        let value = |(option, text): (String, &str)| match sheet.find(text) {
            Ok(_) => Ok(Expression { node: Node::Name(text.to_owned()), place: 1 }),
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
    /// Of each column, beyond the others. `None` if earlier ones span it.
    pub spreads: Vec<Option<f64>>,
    pub has_intercept: bool,
    pub y: Vec<f64>,
    pub weights: Vec<f64>,
    pub offset: Vec<f64>,
    observed: Vec<(Expression, Vec<f64>)>,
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
        let options = roles.option_values(sheet)?;
        let (terms, response) = (roles.terms(sheet, &options)?, &roles.formula.response);
        let variables: BTreeSet<usize> = terms.terms.iter().flatten().copied().collect();
        let expressions = variables
            .iter()
            .map(|&index| &terms.variables[index])
            .chain(&terms.offsets)
            .chain(&options)
            .chain([response]);
        let used = expressions.flat_map(Expression::names).map(|(name, _)| name);
        let frame = Frame::new(
            sheet,
            &used.map(|name| sheet.find(name).map_err(Failure::data)).collect::<Outcome<_>>()?,
        )?;

        let rows = frame.rows.len();
        let (weights, observed) = options.split_at(usize::from(roles.weights.is_some()));
        let mut weights =
            weights.first().map_or(Ok(vec![1.0; rows]), |value| frame.counts(value))?;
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
        let observe = |value: &Expression| Ok((value.clone(), frame.numbers(value)?));
        let observed = observed.iter().map(observe).collect::<Outcome<_>>()?;
        let (names, x) = matrix::build(&frame, &terms, remarks)?;
        let spreads = spread::own_spreads(&x, &weights);
        let aliased: Vec<_> =
            (0..names.len()).filter(|&k| spreads[k].is_none()).map(|k| &names[k]).collect();
        if !aliased.is_empty() {
            let aliased = listed(&aliased);
            remarks.warnings.push(format!("the data cannot tell {aliased} from earlier terms, so the prior decides between them"));
        }
        Ok(Design {
            names,
            x,
            spreads,
            has_intercept: terms.has_intercept,
            y,
            weights,
            offset,
            observed,
            roles,
            frame,
        })
    }

    pub fn rank(&self) -> usize {
        self.spreads.iter().flatten().count()
    }

    pub fn weighted_rows(&self) -> usize {
        self.weights.iter().filter(|&&weight| weight > 0.0).count()
    }

    /// The data, with these values taken from the columns.
    pub fn data(&self, centres: &[f64]) -> Data {
        let x = self.x.map_with_location(|_, k, entry| entry - centres[k]);
        let data = Data::new(x, self.y.to_vector())
            .weights(self.weights.to_vector())
            .offset(self.offset.to_vector());
        let further = self.roles.observed.iter().zip(&self.observed);
        further.fold(data, |data, ((role, _), (_, values))| data.column(*role, values.to_vector()))
    }

    /// The library's complaint about a row, moved to that row's place in the file.
    pub fn located(&self, error: Error) -> Failure {
        let (Some(argument), Some(row)) = (error.argument(), error.row()) else {
            return error.into();
        };
        let further = self.roles.observed.iter().position(|(role, _)| *role == argument);
        let (subject, expression) = match (argument, further) {
            (_, Some(index)) => (argument, &self.observed[index].0),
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
