//! Support for the `envelope` command, which pins this crate's exact version.

pub use crate::design::least_squares::TriangularFactor;
pub use crate::message::{Message, Setting};
pub use crate::prior::{NormalPriors, linear_predictor, response_mean, response_spread};
pub use crate::statement::{OwnPrior, UNBOUNDED};
pub use crate::words::{counted, escaped, listed, quoted, shortened, significant, suggestion};
use crate::{Design, Error, Regression, Remark};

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
