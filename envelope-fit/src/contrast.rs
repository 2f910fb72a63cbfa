//! The posterior of an expression in the coefficients.

use crate::Regression;
use crate::error::{Error, Result};
use crate::formula::arithmetic::Variables;
use crate::formula::{self, Expression, Node, formula_error};
use crate::words::{escaped, quoted, suggestion};
use envelope_rt::nalgebra::DMatrix;
use envelope_rt::{Response, Summary};

/// Arithmetic on a model's coefficients, such as `exp(10 * age)` or `armb - armc`.
///
/// ```
/// use envelope_fit::Contrast;
/// use envelope_rt::ToMatrix;
///
/// let names = ["(Intercept)", "log(dose)"].map(String::from);
/// let contrast = Contrast::new("-(Intercept) / log(dose)", &names)?;
/// let estimate = contrast.estimate(&[[-4.0, 2.0], [-4.0, 1.0]].to_matrix()?)?;
/// assert_eq!((estimate.summary.mean, estimate.chance_above), (3.0, 1.0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Contrast {
    name: String,
    expression: Expression,
    /// Each coefficient that it reads, with its column among the draws.
    columns: Vec<(String, usize)>,
    /// The value that stands for no effect.
    neutral: f64,
}

/// The posterior of a [`Contrast`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// The summary of its draws.
    pub summary: Summary,
    /// The chance that it is positive or, if it is one of [the ratios](Regression::ratios), above 1.
    pub chance_above: f64,
}

impl Contrast {
    /// Parses an expression in these names, which are those of the draws' columns. A name is written as it is printed,
    /// or in back quotes. Where two names could be meant, the longer one is.
    ///
    /// # Errors
    ///
    /// If the syntax is wrong, or a name or a function is unknown.
    pub fn new(text: &str, names: &[String]) -> Result<Contrast> {
        let within = |error: Error| error.within(&format!("the contrast {}", quoted(text)));
        let expression = formula::value(text, names).map_err(within)?;
        let column = |(name, place): (&str, usize)| {
            let unknown = || {
                let advice = suggestion(name, names);
                let problem = format!(
                    "there is no coefficient {} (a baseline level is 0, and a fixed parameter is a number): {advice}",
                    quoted(name)
                );
                formula_error(place, problem)
            };
            Ok((name.to_owned(), names.iter().position(|known| known == name).ok_or_else(unknown)?))
        };
        let columns =
            expression.names().into_iter().map(column).collect::<Result<_>>().map_err(within)?;
        let contrast = Contrast { name: text.trim().to_owned(), expression, columns, neutral: 0.0 };
        contrast.draws(&DMatrix::zeros(0, names.len())).map(|_| contrast)
    }

    /// Returns its text or, for a ratio, its coefficient's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Evaluates it at each draw. The draws of a [`Regression`] must be [uncentred](Regression::uncentre) first.
    ///
    /// # Errors
    ///
    /// If the draws lack a column, or a value is not finite.
    pub fn draws(&self, draws: &DMatrix<f64>) -> Result<Vec<f64>> {
        let values = AtDraws { contrast: self, draws }.numbers(&self.expression);
        values.map_err(|error| error.within(&format!("the contrast {}", quoted(&self.name))))
    }

    /// Summarises its [`draws`](Self::draws).
    ///
    /// # Errors
    ///
    /// As [`draws`](Self::draws), and if there are none.
    pub fn estimate(&self, draws: &DMatrix<f64>) -> Result<Estimate> {
        let values = self.draws(draws)?;
        let above = values.iter().filter(|&&value| value > self.neutral).count();
        Ok(Estimate {
            summary: Summary::of(&values)?,
            chance_above: above as f64 / values.len() as f64,
        })
    }
}

struct AtDraws<'a> {
    contrast: &'a Contrast,
    draws: &'a DMatrix<f64>,
}

impl Variables for AtDraws<'_> {
    fn length(&self) -> usize {
        self.draws.nrows()
    }

    fn look_up(&self, expression: &Expression) -> Result<Option<Vec<f64>>> {
        let Node::Name(name) = &expression.node else { return Ok(None) };
        match self.contrast.columns.iter().find(|(known, _)| known == name) {
            Some(&(_, column)) if column < self.draws.ncols() => {
                Ok(Some(self.draws.column(column).as_slice().to_vec()))
            }
            _ => Err(Error::usage(format!("the draws have no column for {}", quoted(name)))),
        }
    }

    fn check(&self, expression: &Expression, values: &[f64]) -> Result<()> {
        match values.iter().filter(|value| !value.is_finite()).count() {
            0 => Ok(()),
            count => Err(formula_error(
                expression.place,
                format!(
                    "{} is undefined or infinite at {count} of the {} draws",
                    escaped(&expression.to_string()),
                    values.len()
                ),
            )),
        }
    }
}

impl Regression {
    /// Returns the exponential of each slope of the first formula, and what such a ratio is called.
    ///
    /// # Errors
    ///
    /// If the link is one under which that is no ratio, or the formula lacks an intercept or a slope.
    pub fn ratios(&self) -> Result<(&'static str, Vec<Contrast>)> {
        let family = self.recipe.family;
        let is_count = family.condition("y").is_some_and(|condition| condition.contains("floor"));
        let kind = match (family.name(), family.link()) {
            (_, "logit") => "odds ratio",
            (_, "cloglog") if family.response() == Response::Number => "hazard ratio",
            ("binomial", "log") => "risk ratio",
            (_, "log") if family.columns().any(|name| name == "event") => "time ratio",
            (name, "log") if is_count || name == "poisson_rate" => "rate ratio",
            (_, "log") => "mean ratio",
            (name, link) => {
                return Err(Error::usage(format!(
                    "the coefficients of the family {name} with the link {link} are not logarithms of ratios"
                )));
            }
        };
        if self.slopes.is_empty() {
            return Err(Error::usage(
                "ratios need a formula with an intercept and some other term",
            ));
        }
        let ratio = |&column: &usize| {
            let name = self.names()[column].clone();
            let slope = Expression { node: Node::Name(name.clone()), place: 1 };
            let expression =
                Expression { node: Node::Call("exp".to_owned(), vec![slope]), place: 1 };
            Contrast { columns: vec![(name.clone(), column)], name, expression, neutral: 1.0 }
        };
        Ok((kind, self.slopes.iter().map(ratio).collect()))
    }
}
