//! R's model formulas: their syntax, and the terms that they stand for.

mod syntax;
mod terms;
#[cfg(test)]
mod tests;
mod tokens;

pub use syntax::{Expression, Node};
pub use terms::{MOST_COEFFICIENTS, Terms};
pub use tokens::spelt;

use crate::failure::{Failure, Outcome};

pub struct Formula {
    pub response: Expression,
    predictors: Expression,
}

impl Formula {
    pub fn parse(text: &str) -> Outcome<Formula> {
        let (response, predictors) = syntax::parse(tokens::split(text)?)?;
        Ok(Formula { response, predictors })
    }

    /// Each column that it names, with its place.
    pub fn names(&self) -> Vec<(&str, usize)> {
        [self.response.names(), self.predictors.names()].concat()
    }

    /// `others` are the columns that `.` stands for.
    pub fn terms(&self, others: &dyn Fn() -> Outcome<Vec<String>>) -> Outcome<Terms> {
        Terms::new(&self.response, &self.predictors, others)
    }
}

/// Places count characters, from 1.
pub fn mistake(place: usize, problem: impl std::fmt::Display) -> Failure {
    Failure::usage(format!("in the formula, at character {place}: {problem}"))
}
