//! A model as a problem for argmin: `f`, its gradient and its Hessian, on the CPU.
//!
//! Points are `Vec`s, since argmin-math has no arithmetic for our version of nalgebra.

use super::one_point::evaluate_one;
use crate::{Engine, Model};
use argmin::core::{CostFunction, Error, Gradient, Hessian};
use nalgebra::DMatrix;

macro_rules! problems {
    ($($model:ty),*) => {$(
        impl CostFunction for $model {
            type Param = Vec<f64>;
            type Output = f64;

            fn cost(&self, point: &Vec<f64>) -> Result<f64, Error> {
                Ok(evaluate_one(self, point, &mut vec![0.0; self.coefficients])?)
            }
        }

        impl Gradient for $model {
            type Param = Vec<f64>;
            type Gradient = Vec<f64>;

            fn gradient(&self, point: &Vec<f64>) -> Result<Vec<f64>, Error> {
                let mut gradient = vec![0.0; self.coefficients];
                require_inside(evaluate_one(self, point, &mut gradient)?).map(|()| gradient)
            }
        }

        impl Hessian for $model {
            type Param = Vec<f64>;
            type Hessian = Vec<Vec<f64>>;

            fn hessian(&self, point: &Vec<f64>) -> Result<Vec<Vec<f64>>, Error> {
                let out = Engine::cpu().hessians(self, &DMatrix::from_row_slice(1, point.len(), point))?;
                require_inside(out.values()[0])?;
                Ok(out.matrix(0).as_slice().chunks(self.coefficients).map(<[f64]>::to_vec).collect())
            }
        }
    )*};
}

problems!(Model, &Model);

/// Where `f` is infinite the engine gives derivatives of 0, which a solver would take for a minimum.
fn require_inside(value: f64) -> Result<(), Error> {
    let message = "f is infinite at this point, so it has no derivatives: start nearer the mode, or use a trust region";
    if value.is_finite() {
        Ok(())
    } else {
        Err(crate::Error::new(crate::ErrorKind::Undefined, message).into())
    }
}
