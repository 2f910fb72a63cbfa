//! R's model formulas: their syntax, and the terms that they stand for.

mod syntax;
mod terms;
#[cfg(test)]
mod tests;
mod tokens;

pub use syntax::{COMPARISONS, Expression, Node};
pub use terms::{MAX_COEFFICIENTS, Terms};
pub use tokens::spelt;

use crate::error::{Error, Result};
use crate::message::{Message, Setting};

#[derive(Clone, Debug)]
pub struct Formula {
    pub response: Expression,
    predictors: Expression,
}

impl Formula {
    pub fn parse(text: &str) -> Result<Formula> {
        let (response, predictors) = syntax::parse(tokens::split(text)?)?;
        if matches!(&response.node, Node::Call(name, _) if name == "Surv") {
            let advice = Message::from("in place of Surv(time, status), write time, and give ");
            return Err(formula_error(response.place, advice + Setting::Survival));
        }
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

/// Parses arithmetic on columns that stands outside a formula.
pub fn value(text: &str) -> Option<Expression> {
    syntax::parse_value(tokens::split(text).ok()?)
}

/// Makes an error at a place in the formula. Places count characters, from 1.
pub fn formula_error(place: usize, problem: impl Into<Message>) -> Error {
    Error::usage(Message::from(format!("in the formula, at character {place}: ")) + problem)
}
