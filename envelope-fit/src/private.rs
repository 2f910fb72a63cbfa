//! Support for the `envelope` command, which pins this crate's exact version.

pub use crate::design::least_squares::TriangularFactor;
pub use crate::message::{Message, Setting};
pub use crate::prior::{NormalPriors, linear_predictor, response_mean, response_spread};
pub use crate::regression::SharedParameter;
pub use crate::statement::{OwnPrior, UNBOUNDED};
pub use crate::words::{
    counted, escaped, listed, near_miss, quoted, shortened, significant, suggestion,
};
use crate::{Design, Error, Regression, Remark, Sheet, SheetReader, Specification};
use envelope_rt::Ranks;
use std::path::Path;

pub fn error_message(error: &Error) -> &Message {
    &error.message
}

pub fn remark_message(remark: &Remark) -> &Message {
    &remark.message
}

/// Reads this rank's part of a file. This, and all that builds on the sheet, must be within `Ranks::together`.
pub fn open_part(reader: &SheetReader, path: &Path, ranks: &Ranks) -> Result<Sheet, Error> {
    reader.open_part(path, ranks)
}

/// The ranks over which the design's rows are split.
pub fn ranks(design: &Design) -> &Ranks {
    design.ranks()
}

pub fn total_weight(design: &Design) -> f64 {
    design.total_weight()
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
