//! R's model formulas: their syntax, and the terms that they stand for.

pub mod arithmetic;
mod syntax;
mod terms;
#[cfg(test)]
mod tests;
mod tokens;

pub use syntax::{Expression, Node};
pub use terms::{MAX_COEFFICIENTS, Term, Terms};
pub use tokens::spelt;

use crate::error::{Error, Result};
use crate::message::Message;

#[derive(Clone, Debug)]
pub struct Formula {
    pub response: Expression,
    predictors: Expression,
}

impl Formula {
    pub fn parse(text: &str) -> Result<Formula> {
        let (response, predictors) = syntax::parse(tokens::split(text, &[])?)?;
        terms::refuse_random_effects(&predictors, true)?;
        Ok(Formula { response, predictors })
    }

    /// Lists each column that the formula names, with its place.
    pub fn names(&self) -> Vec<(&str, usize)> {
        [self.response.names(), self.predictors.names()].concat()
    }

    /// Lists each column that the right side names, with its place.
    pub fn predictor_names(&self) -> Vec<(&str, usize)> {
        self.predictors.names()
    }

    /// Returns this right side under another formula's left side.
    pub fn with_response(&self, other: &Formula) -> Formula {
        Formula { response: other.response.clone(), predictors: self.predictors.clone() }
    }

    /// Expands the right side into terms. `others` lists the columns that `.` stands for.
    pub fn terms(&self, others: &dyn Fn() -> Result<Vec<String>>) -> Result<Terms> {
        Terms::new(&self.response, &self.predictors, others)
    }
}

/// Parses arithmetic that stands outside a formula. The `whole_names` need no back quotes.
pub fn value(text: &str, whole_names: &[String]) -> Result<Expression> {
    syntax::parse_value(tokens::split(text, whole_names)?)
}

/// Makes an error at a place in the formula. Places count characters, from 1.
pub fn formula_error(place: usize, problem: impl Into<Message>) -> Error {
    Error::usage(Message::at_place(place) + problem)
}
