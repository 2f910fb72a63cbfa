//! A model as a density for nuts-rs: `-f`, in the model's own coefficients.

use super::one_point::evaluate_one;
use crate::{Error, ErrorKind, Model};
use nuts_rs::rand::Rng;
use nuts_rs::{CpuLogpFunc, CpuMathError, HasDims, LogpError};
use std::collections::HashMap;

/// A trajectory that leaves the posterior's support counts as a divergence.
impl LogpError for Error {
    fn is_recoverable(&self) -> bool {
        self.kind() == ErrorKind::Undefined
    }
}

fn log_density(model: &Model, position: &[f64], gradient: &mut [f64]) -> Result<f64, Error> {
    let is_finite = position.iter().all(|b| b.is_finite());
    let value = if is_finite { evaluate_one(model, position, gradient)? } else { f64::INFINITY };
    if value.is_infinite() {
        return Err(Error::new(
            ErrorKind::Undefined,
            "the posterior's density is 0 at this position",
        ));
    }
    gradient.iter_mut().for_each(|slope| *slope = -*slope);
    Ok(-value)
}

macro_rules! densities {
    ($($model:ty),*) => {$(
        impl HasDims for $model {
            fn dim_sizes(&self) -> HashMap<String, u64> {
                ["unconstrained_parameter", "dim"].map(|name| (name.to_owned(), self.coefficients as u64)).into()
            }
        }

        impl CpuLogpFunc for $model {
            type LogpError = Error;
            type ExpandedVector = Vec<f64>;
            type FlowParameters = ();

            fn dim(&self) -> usize {
                self.coefficients
            }

            fn logp(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Error> {
                log_density(self, position, gradient)
            }

            fn expand_vector<R: Rng + ?Sized>(&mut self, _: &mut R, position: &[f64]) -> Result<Vec<f64>, CpuMathError> {
                Ok(position.to_vec())
            }
        }
    )*};
}

densities!(Model, &Model);
