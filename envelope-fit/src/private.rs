//! Support for the `envelope` command, which pins this crate's exact version.

pub use crate::design::least_squares::Triangle;
pub use crate::message::{Message, Setting};
pub use crate::prior::{Normals, linear_predictor, response_mean, response_spread};
pub use crate::words::{counted, listed, plain, quoted, shortened, significant, suggestion};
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

pub fn priors(regression: &Regression) -> &Normals {
    &regression.priors
}
