//! Changes to one part of a model, which leave the rest where it is on any device.

use super::Model;
use crate::Error;
use crate::error::require_finite;
use nalgebra::DVector;
use std::sync::Arc;

impl Model {
    /// Changes one of the family's parameters.
    ///
    /// This and the other changes send a device only what depends on them, and never the design. They
    /// leave clones of the model alone, and on an error they change nothing.
    ///
    /// # Errors
    ///
    /// Returns an error if the family has no such parameter, or the value does not suit it or the data.
    pub fn set_parameter(&mut self, name: &str, value: f64) -> Result<(), Error> {
        let family = self.family;
        let mut params = self.params.clone();
        params[family.position(name)?] = value;
        family.check_params(&params)?;
        self.observed.check(family, &params)?;
        self.hoist(params, self.observed.clone())
    }

    /// Changes the response.
    ///
    /// # Errors
    ///
    /// Returns an error if `y` has the wrong length, or a row is outside the family's support.
    pub fn set_response(&mut self, y: &DVector<f64>) -> Result<(), Error> {
        self.check_column("y", y)?;
        let observed = self.observed.with_response(y.as_slice());
        observed.check(self.family, &self.params)?;
        self.hoist(self.params.clone(), Arc::new(observed))
    }

    /// Changes what is added to each row's linear predictor.
    ///
    /// # Errors
    ///
    /// Returns an error if `offset` has the wrong length, or is not finite.
    pub fn set_offset(&mut self, offset: &DVector<f64>) -> Result<(), Error> {
        self.check_column("offset", offset)?;
        self.records.unshare()?;
        let own = self.singles.column(0.0, |&(_, location, _)| -location);
        let offsets = own.chain(self.observed.active_rows().map(|row| offset[row]));
        self.records.set_column(self.coefficients, offsets);
        self.copies.offsets = Default::default();
        self.copies.spans = Default::default();
        Ok(())
    }

    /// Changes the prior's mean. A coefficient with bounds, or with a density that is not normal, keeps its prior.
    ///
    /// # Errors
    ///
    /// Returns an error if `mean` has the wrong length, or is not finite.
    pub fn set_prior_mean(&mut self, mean: &DVector<f64>) -> Result<(), Error> {
        if mean.len() != self.coefficients {
            let problem = format!(
                "has {} entries, but the model has {} coefficients",
                mean.len(),
                self.coefficients
            );
            return Err(Error::invalid("mean", problem));
        }
        require_finite("mean", mean.as_slice(), self.coefficients)?;
        self.prior[..self.coefficients].copy_from_slice(mean.as_slice());
        self.singles.rows.iter().for_each(|&(index, location, _)| self.prior[index] = location);
        self.copies.mean = Default::default();
        Ok(())
    }

    fn check_column(&self, name: &str, values: &DVector<f64>) -> Result<(), Error> {
        if values.len() != self.rows() {
            return Err(Error::invalid(
                name,
                format!("has {} rows, but `x` has {}", values.len(), self.rows()),
            ));
        }
        require_finite(name, values.as_slice(), self.rows())
    }
}
