//! What the user asks for: a formula, the columns outside it, and the prior.

use crate::design::SUBSET;
use crate::error::{Error, Result};
use crate::formula::{self, Expression, Formula, Node};
use crate::message::Message;
use crate::pearson::CountFamily;
use crate::statement::Statement;
use crate::words::{quoted, suggestion};
use envelope_rt::FamilyInfo;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// Within this range, the prior's precision and its products neither overflow nor vanish.
const PRIOR_SDS: RangeInclusive<f64> = 1e-100..=1e100;

/// A formula, and the settings that go with it. It can be used for any number of sheets.
///
/// ```
/// let specification = envelope_fit::Specification::new("days ~ arm * log(age)")?
///     .column("event", "status == 2")
///     .weights("1/variance")
///     .prior_sd(5.0);
/// # Ok::<(), envelope_fit::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Specification {
    pub(crate) formula: Formula,
    /// The formula of each parameter that has one.
    pub(crate) predictors: Vec<(String, Formula)>,
    pub(crate) subset: Option<Expression>,
    pub(crate) weights: Option<String>,
    columns: BTreeMap<String, String>,
    binomial_response: Option<bool>,
    pub(crate) is_quasi: bool,
    pub(crate) prior_sd: Option<f64>,
    pub(crate) statements: Vec<Statement>,
}

impl Specification {
    /// Parses a formula in R's syntax, such as `y ~ a * b + offset(log(n))`.
    ///
    /// # Errors
    ///
    /// If its syntax is wrong. Its names and terms are checked once there is a sheet.
    pub fn new(formula: &str) -> Result<Self> {
        Ok(Specification {
            formula: Formula::parse(formula)?,
            predictors: Vec::new(),
            subset: None,
            weights: None,
            columns: BTreeMap::new(),
            binomial_response: None,
            is_quasi: false,
            prior_sd: None,
            statements: Vec::new(),
        })
    }

    /// Frees one of the family's parameters, with a formula such as `theta ~ group` on the scale of its link. Its
    /// coefficients are named like `theta_(Intercept)`, and follow those of the first formula.
    ///
    /// # Errors
    ///
    /// If the syntax is wrong, or the parameter has a formula already. The name is checked once there is a family.
    pub fn predictor(mut self, formula: &str) -> Result<Self> {
        let mistake =
            |problem: &str| Error::usage(format!("the formula {} {problem}", quoted(formula)));
        let parsed = Formula::parse(formula).map_err(|error| {
            Error::usage(Message::from(format!("for {}, ", quoted(formula))) + error.message)
        })?;
        let Node::Name(name) = &parsed.response.node else {
            return Err(mistake(
                "must have just a parameter's name on its left, since the link is applied for you",
            ));
        };
        if self.predictors.iter().any(|(known, _)| known == name) {
            return Err(mistake("is the second for its parameter"));
        }
        self.predictors.push((name.clone(), parsed));
        Ok(self)
    }

    /// Uses only the rows in which a condition holds, such as `age >= 18 & site != "b"`.
    ///
    /// # Errors
    ///
    /// If its syntax is wrong. Its names are checked once there is a sheet.
    pub fn subset(mut self, condition: &str) -> Result<Self> {
        self.subset = Some(formula::value(condition, &[]).map_err(|error| error.within(SUBSET))?);
        Ok(self)
    }

    /// Takes the rows' weights from a column, or from arithmetic on columns such as `1/v`. The
    /// weight of a binomial share is its number of trials.
    #[must_use]
    pub fn weights(mut self, source: impl Into<String>) -> Self {
        self.weights = Some(source.into());
        self
    }

    /// Takes the family's `#[obs]` argument `name` from a column, or from arithmetic on columns such
    /// as `status == 2`. By default it comes from the column called `name`.
    #[must_use]
    pub fn column(mut self, name: impl Into<String>, source: impl Into<String>) -> Self {
        self.columns.insert(name.into(), source.into());
        self
    }

    /// Says whether the family takes `y` as the share of successes in `wt` trials. By default, only
    /// a family named `binomial` or `beta_binomial` does.
    ///
    /// The response may then also be text with two levels, or `cbind(successes, failures)`.
    #[must_use]
    pub fn binomial_response(mut self, is_binomial: bool) -> Self {
        self.binomial_response = Some(is_binomial);
        self
    }

    /// Says whether to divide the log-likelihood by [Pearson's dispersion](crate::Pearson), as R's
    /// `quasipoisson` and `quasibinomial` do. The family must be Poisson or binomial.
    #[must_use]
    pub fn quasi(mut self, is_quasi: bool) -> Self {
        self.is_quasi = is_quasi;
        self
    }

    /// Replaces the default prior by independent N(0, `sd`²) priors on all coefficients, the
    /// intercept and those of every further formula included. `sd` must be from 1e-100 to 1e100.
    #[must_use]
    pub fn prior_sd(mut self, sd: f64) -> Self {
        self.prior_sd = Some(sd);
        self
    }

    /// Gives one coefficient a prior of its own, such as `age ~ laplace(0, 0.5)`, or a bound such as
    /// `dose >= 0`. `docs/command.md` has the syntax.
    ///
    /// # Errors
    ///
    /// If the syntax or a number is wrong. The name is checked once there is a sheet.
    pub fn prior(mut self, statement: &str) -> Result<Self> {
        self.statements.push(Statement::parse(statement)?);
        Ok(self)
    }

    pub(crate) fn is_binomial(&self, family: &FamilyInfo) -> bool {
        self.binomial_response.unwrap_or(["binomial", "beta_binomial"].contains(&family.name()))
    }

    /// Returns the column or the arithmetic that gives one of the family's further columns.
    pub(crate) fn source_of<'a>(&'a self, name: &'a str) -> &'a str {
        self.columns.get(name).map_or(name, String::as_str)
    }

    /// Refuses a setting that is out of range, or that this family would ignore.
    pub(crate) fn check(&self, family: &FamilyInfo) -> Result<()> {
        let declared: Vec<_> = family.columns().collect();
        if let Some(name) = self.columns.keys().find(|name| !declared.contains(&name.as_str())) {
            return Err(Error::usage(format!(
                "the family {} has no further column named {}: {}",
                family.name(),
                quoted(name),
                suggestion(name, &declared)
            )));
        }
        let parameters: Vec<_> = family.parameters().collect();
        if let Some((name, _)) =
            self.predictors.iter().find(|(name, _)| !parameters.contains(&name.as_str()))
        {
            return Err(Error::usage(format!(
                "a further formula is for {}, but the family {} has no such parameter: {}",
                quoted(name),
                family.name(),
                suggestion(name, &parameters)
            )));
        }
        if let Some(sd) = self.prior_sd.filter(|sd| !PRIOR_SDS.contains(sd)) {
            return Err(Error::usage(format!(
                "the prior's sd is {sd:?}, but must be from {:e} to {:e}",
                PRIOR_SDS.start(),
                PRIOR_SDS.end()
            )));
        }
        if self.is_quasi && CountFamily::of(family).is_none() {
            return Err(Error::usage(format!(
                "the family {} ({}) has no quasi-likelihood: only the built-in Poisson and binomial forms do",
                family.name(),
                family.link()
            )));
        }
        Ok(())
    }
}
