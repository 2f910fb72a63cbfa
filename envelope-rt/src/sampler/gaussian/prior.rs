//! The prior of an unknown dispersion.

use crate::Error;

/// A gamma prior on the precision `1 / dispersion` of a Gaussian model, for
/// [`Sampler::unknown_dispersion`](crate::Sampler::unknown_dispersion).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DispersionPrior {
    pub(super) shape: f64,
    pub(super) rate: f64,
    pub(super) is_conjugate: bool,
}

impl DispersionPrior {
    /// The precision is independent of the coefficients, which keep the model's prior.
    ///
    /// # Errors
    ///
    /// Returns an error if the shape or the rate is not positive and finite.
    pub fn independent(shape: f64, rate: f64) -> Result<Self, Error> {
        let bad = [("shape", shape), ("rate", rate)]
            .into_iter()
            .find(|(_, x)| !(*x > 0.0 && x.is_finite()));
        match bad {
            Some((name, value)) => {
                Err(Error::invalid(name, format!("is {value:?}, but must be positive and finite")))
            }
            None => Ok(DispersionPrior { shape, rate, is_conjugate: false }),
        }
    }

    /// The normal-gamma prior: the covariance of the model's prior is multiplied by the dispersion.
    ///
    /// # Errors
    ///
    /// Fails as [`independent`](Self::independent) does.
    pub fn conjugate(shape: f64, rate: f64) -> Result<Self, Error> {
        Ok(DispersionPrior { is_conjugate: true, ..DispersionPrior::independent(shape, rate)? })
    }
}
