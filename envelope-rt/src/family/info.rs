//! What a table knows about a family.

use super::definition::{Definition, Response};
use super::link::ParameterLink;
use crate::{Error, Precision};
use std::fmt;

/// One family and link of a [`DispatchTable`](crate::DispatchTable), for programs that choose at run time.
///
/// ```
/// let weibull = envelope_rt::families::TABLE.entry("weibull", "log")?;
/// assert!(weibull.parameters().eq(["shape"]) && weibull.columns().eq(["event"]));
/// assert_eq!(weibull.condition("shape"), Some("shape > 0.0"));
/// # Ok::<(), envelope_rt::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct FamilyInfo(pub(crate) &'static Definition);

impl FamilyInfo {
    /// As [`Family::NAME`](crate::Family::NAME).
    pub fn name(&self) -> &'static str {
        self.0.facts.name
    }

    /// As [`Family::LINK`](crate::Family::LINK).
    pub fn link(&self) -> &'static str {
        self.0.facts.link
    }

    /// As [`Family::LOG_CONCAVE`](crate::Family::LOG_CONCAVE).
    pub fn is_log_concave(&self) -> bool {
        self.0.facts.log_concave
    }

    /// As [`Family::MAX_L2`](crate::Family::MAX_L2).
    pub fn max_l2(&self) -> usize {
        self.0.facts.max_l2
    }

    /// The names of its `#[param]` constants, in declaration order.
    pub fn parameters(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.0.params.iter().map(|param| param.name)
    }

    /// The names of the columns that it needs from [`Data::column`](crate::Data::column).
    pub fn columns(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.0.observed.iter().skip(self.0.first_further()).map(|column| column.name)
    }

    /// What it takes its response to be.
    pub fn response(&self) -> Response {
        self.0.response
    }

    /// Whether a row's weight counts identical rows. That holds unless the declaration has the argument `wt`.
    pub fn weights_are_frequencies(&self) -> bool {
        !self.0.outcome.takes_weight
    }

    /// Whether it has an expected response, which [predictions](crate::Predictive::predictions) need.
    pub fn has_mean(&self) -> bool {
        self.0.outcome.mean.is_some() || self.0.response != Response::Number
    }

    /// Whether it can generate a response, which [a check](crate::Predictive::check) needs.
    pub fn has_generator(&self) -> bool {
        self.0.outcome.generate.is_some() || self.0.response != Response::Number
    }

    /// Whether a prediction reads this further column, or the weights if the name is `wt`.
    pub fn predicts_from(&self, name: &str) -> bool {
        self.0.outcome.reads.iter().any(|&index| self.0.observed[index].name == name)
    }

    /// The link that a parameter has when [`Data::predictor`](crate::Data::predictor) frees it.
    ///
    /// # Errors
    ///
    /// Returns an error if the family has no such parameter, or if that cannot be freed.
    pub fn parameter_link(&self, name: &str) -> Result<ParameterLink, Error> {
        self.0.link_of(name)
    }

    /// The condition that is declared on `y`, `wt`, a column or a parameter, if there is one.
    pub fn condition(&self, name: &str) -> Option<&'static str> {
        let variable =
            self.0.observed.iter().chain(self.0.params).find(|variable| variable.name == name)?;
        Some(variable.condition).filter(|&condition| condition != "true")
    }

    /// As [`Family::SHARDS`](crate::Family::SHARDS).
    pub fn shards(&self) -> &'static [&'static str] {
        self.0.facts.shards
    }

    /// As [`Family::LIKELIHOOD_SOURCE`](crate::Family::LIKELIHOOD_SOURCE).
    pub fn likelihood_source(&self) -> &'static str {
        self.0.facts.likelihood_source
    }

    /// The whole OpenCL program. Its text may change in any release.
    pub fn program(&self, precision: Precision) -> &'static str {
        match precision {
            Precision::Double => self.0.facts.program,
            Precision::Single => self.0.facts.single_program,
        }
    }
}

impl fmt::Debug for FamilyInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FamilyInfo")
            .field("name", &self.name())
            .field("link", &self.link())
            .finish_non_exhaustive()
    }
}
