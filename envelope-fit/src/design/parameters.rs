//! A family's parameters: where they start, their designs if they are free, and the order of all coefficients.

use super::Design;
use super::matrix::{self, DesignMatrix};
use crate::error::{Error, Result};
use envelope_rt::{ParameterLink, Response};

/// The search for `nu` or `phi` starts at this moderate value.
const MODERATE_SHAPE: f64 = 5.0;

pub struct ParameterDesign {
    pub name: &'static str,
    pub link: ParameterLink,
    pub matrix: DesignMatrix,
    /// Whether the user has written its formula.
    pub has_formula: bool,
    /// The value on which its default prior is centred.
    pub typical: f64,
}

impl Design {
    /// Frees a parameter that has no formula, so that all rows share one unknown value. Its coefficient is named
    /// like `theta_(Intercept)`, and keeps the default prior whatever [`prior_sd`](crate::Specification::prior_sd) is.
    ///
    /// # Errors
    ///
    /// If the family has no such parameter, cannot free it, or has freed it already.
    pub fn free(&mut self, parameter: &str) -> Result<()> {
        self.add_parameter(parameter, DesignMatrix::intercept(self.y.len()), false)
    }

    pub(super) fn add_parameter(
        &mut self,
        name: &str,
        matrix: DesignMatrix,
        has_formula: bool,
    ) -> Result<()> {
        let link = self.family.parameter_link(name)?;
        if self.parameters.iter().any(|own| own.name == name) {
            return Err(Error::usage(format!("the parameter {name} is freed twice")));
        }
        let family = self.family;
        let name = family.parameters().find(|&known| known == name).unwrap_or_default();
        self.parameters.push(ParameterDesign {
            name,
            link,
            matrix,
            has_formula,
            typical: self.start(name),
        });
        self.parameters.sort_by_key(|own| family.parameters().position(|known| known == own.name));
        Ok(())
    }

    /// Returns a value from which to search for a parameter, at errors wide enough that no row is an outlier. It is
    /// also the centre of that parameter's default prior.
    pub fn start(&self, parameter: &str) -> f64 {
        let link = self.family.parameter_link(parameter).ok();
        let mean = || self.moments(self.y.iter().copied()).mean;
        let spread = |scale: fn(f64) -> f64| {
            self.moments(self.y.iter().zip(&self.offset).map(|(&y, offset)| scale(y) - offset))
                .spread()
        };
        let guess = match (self.family.name(), self.family.link(), parameter) {
            ("gaussian", ..) => spread(|y| y).powi(2),
            ("inverse_gaussian", ..) => 1.0 / mean(),
            (_, "identity", "sigma") => spread(|y| y),
            (_, "log", "sigma") => spread(f64::ln),
            (_, _, "nu" | "phi") => MODERATE_SHAPE,
            _ => f64::NAN,
        };
        match link {
            Some(link) if link.predictor(guess).is_finite() => guess,
            Some(link) => {
                Some(link.value(0.0)).filter(|value| value.is_finite()).unwrap_or(link.value(1.0))
            }
            None => 1.0,
        }
    }

    /// The design of eta, and then those of the free parameters.
    pub(crate) fn matrices(&self) -> impl Iterator<Item = &DesignMatrix> {
        [&self.matrix].into_iter().chain(self.parameters.iter().map(|own| &own.matrix))
    }

    /// Lists each coefficient in the model's order, as its name, its matrix and its column there.
    pub(crate) fn coefficients(&self) -> Vec<(String, usize, usize)> {
        let prefixed = |prefix: &str, part: usize, matrix: &DesignMatrix| -> Vec<_> {
            matrix
                .names
                .iter()
                .enumerate()
                .map(|(k, name)| (format!("{prefix}{name}"), part, k))
                .collect()
        };
        let mut all = match self.family.response() {
            Response::Ordinal => {
                let cuts = self.levels.windows(2).map(|pair| (pair.join("|"), 0, 0));
                prefixed("", 0, &self.matrix).into_iter().skip(1).chain(cuts).collect()
            }
            Response::Categorical => self.levels[1..]
                .iter()
                .flat_map(|level| prefixed(&format!("{level}_"), 0, &self.matrix))
                .collect(),
            _ => prefixed("", 0, &self.matrix),
        };
        for (part, own) in (1..).zip(&self.parameters) {
            all.extend(prefixed(&format!("{}_", own.name), part, &own.matrix));
        }
        all
    }

    /// The model holds all the coefficients' columns for each of a row's predictors.
    pub(super) fn check_size(&self) -> Result<()> {
        let [copies, predictors] = match self.family.response() {
            Response::Ordinal => [1, 2],
            Response::Categorical => [self.levels.len() - 1; 2],
            _ => [1, 1],
        };
        let cuts =
            if self.family.response() == Response::Ordinal { self.levels.len() - 2 } else { 0 };
        let of_parameters: usize = self.parameters.iter().map(|own| own.matrix.names.len()).sum();
        let width = copies * self.matrix.names.len() + cuts + of_parameters;
        matrix::check_size(0, width, "coefficients")?;
        matrix::check_size(
            self.y.len() * (predictors + self.parameters.len()),
            width,
            "coefficients, with a row for each predictor,",
        )
    }
}
