//! Support for the `envelope` command, which pins this crate's exact version.

pub use crate::design::least_squares::TriangularFactor;
pub use crate::message::{Message, Setting};
pub use crate::prior::{NormalPriors, linear_predictor, response_mean, response_spread};
pub use crate::regression::SharedParameter;
pub use crate::statement::{OwnPrior, UNBOUNDED};
pub use crate::words::{
    counted, escaped, listed, near_miss, quoted, shortened, significant, suggestion,
};
use crate::{Design, Error, Regression, Remark, Specification};

pub fn error_message(error: &Error) -> &Message {
    &error.message
}

pub fn remark_message(remark: &Remark) -> &Message {
    &remark.message
}

pub fn weighted_rows(design: &Design) -> usize {
    design.weighted_rows()
}

pub fn priors(regression: &Regression) -> &NormalPriors {
    &regression.priors
}

pub fn shared_parameters(regression: &Regression) -> &[SharedParameter] {
    &regression.shared
}

pub fn coefficient_names(design: &Design) -> Vec<String> {
    design.coefficients().into_iter().map(|(name, ..)| name).collect()
}

pub fn has_formula(specification: &Specification, parameter: &str) -> bool {
    specification.predictors.iter().any(|(name, _)| name == parameter)
}

/// Whether every coefficient's prior is a normal without bounds.
pub fn has_normal_priors(specification: &Specification) -> bool {
    specification.statements.iter().all(|statement| statement.is_normal())
}

/// Gives a design another family that takes the same columns.
pub fn set_family(design: &mut Design, family: envelope_rt::FamilyInfo) {
    design.family = family;
}
