//! Changes to one part of a model, which leave the rest where it is on any device.

use super::Model;
use super::data::{Data, WEIGHTS, Y};
use super::joint::Joint;
use crate::Error;
use crate::error::require_finite;
use nalgebra::{DMatrix, DVector};
use std::sync::Arc;

impl Model {
    /// Changes one of the family's parameters.
    ///
    /// This and the other changes send a device only what depends on them. They leave clones of the model
    /// alone, and on an error they change nothing. A model with a free parameter, or with levels, is built again
    /// by any change but that of a normal prior.
    ///
    /// # Errors
    ///
    /// Returns an error if the family has no such parameter, the parameter is free, or the value does not suit it or the data.
    pub fn set_parameter(&mut self, name: &str, value: f64) -> Result<(), Error> {
        self.set_parameters(&[(name, value)])
    }

    /// Changes several parameters at once. That takes as long as changing one, and only the final values
    /// need to meet the family's conditions.
    ///
    /// # Errors
    ///
    /// Fails as [`set_parameter`](Self::set_parameter) does, and also if a name is given twice.
    pub fn set_parameters(&mut self, values: &[(&str, f64)]) -> Result<(), Error> {
        self.change(|model| model.take_parameters(values))
    }

    fn take_parameters(&mut self, values: &[(&str, f64)]) -> Result<(), Error> {
        let family = self.family;
        let mut params = self.params.clone();
        for (index, &(name, value)) in values.iter().enumerate() {
            params[family.position(name)?] = value;
            if values[..index].iter().any(|&(earlier, _)| earlier == name) {
                return Err(Error::invalid(name, "is given twice"));
            }
            if self.joint.as_ref().is_some_and(|joint| joint.free().any(|free| free == name)) {
                return Err(Error::invalid(
                    name,
                    "is free, since the data give it a predictor, so it cannot also be fixed",
                ));
            }
        }
        family.check_params(&params)?;
        if let Some(joint) = &self.joint {
            return self.rebuild(&params, joint.data.clone());
        }
        self.observed.check(family, &params)?;
        self.hoist(params, self.observed.clone())
    }

    /// Changes the response.
    ///
    /// # Errors
    ///
    /// Returns an error if `y` has the wrong length, or a row is outside the family's support.
    pub fn set_response(&mut self, y: &DVector<f64>) -> Result<(), Error> {
        self.change(|model| model.take_observed(Y, "y", y))
    }

    /// Changes the weights. If that changes which of them are 0, a device needs the design again.
    ///
    /// # Errors
    ///
    /// Fails as [`set_response`](Self::set_response) does, and also if a weight is negative.
    pub fn set_weights(&mut self, weights: &DVector<f64>) -> Result<(), Error> {
        self.change(|model| model.take_observed(WEIGHTS, "weights", weights))
    }

    /// Changes a column that was given to [`Data::column`](crate::Data::column).
    ///
    /// # Errors
    ///
    /// Fails as [`set_response`](Self::set_response) does, and also if the family has no such column.
    pub fn set_column(&mut self, name: &str, values: &DVector<f64>) -> Result<(), Error> {
        self.change(|model| model.take_observed(model.column_position(name)?, name, values))
    }

    fn take_observed(
        &mut self,
        index: usize,
        name: &str,
        values: &DVector<f64>,
    ) -> Result<(), Error> {
        self.check_column(name, values)?;
        if let Some(Joint { data, .. }) = self.joint.as_deref() {
            let data = match index {
                Y => data.clone().response(values.clone()),
                WEIGHTS => data.clone().weights(values.clone()),
                _ => data.clone().column(name, values.clone()),
            };
            return self.rebuild(&self.params.clone(), data);
        }
        let observed = Arc::new(self.observed.with_column(index, values.as_slice()));
        observed.check(self.family, &self.params)?;
        if index != WEIGHTS || observed.active_rows().eq(self.observed.active_rows()) {
            return self.hoist(self.params.clone(), observed);
        }
        let mut repacked = self.detached();
        repacked.observed = observed;
        repacked.pack(|k| self.design_column(k))?;
        *self = repacked.hoisted()?;
        Ok(())
    }

    /// Changes what is added to each row's linear predictor.
    ///
    /// # Errors
    ///
    /// Returns an error if `offset` has the wrong length, or is not finite.
    pub fn set_offset(&mut self, offset: &DVector<f64>) -> Result<(), Error> {
        self.change(|model| model.take_offset(offset))
    }

    fn take_offset(&mut self, offset: &DVector<f64>) -> Result<(), Error> {
        self.check_column("offset", offset)?;
        if let Some(joint) = &self.joint {
            return self.rebuild(&self.params.clone(), joint.data.clone().offset(offset.clone()));
        }
        self.records.unshare()?;
        self.idle.unshare()?;
        self.pack_column(self.coefficients, offset.as_slice());
        self.copies.offsets = Default::default();
        self.copies.spans = Default::default();
        Ok(())
    }

    /// Changes the prior's mean. A coefficient keeps its bounds.
    ///
    /// # Errors
    ///
    /// Returns an error if `mean` has the wrong length or is not finite, or if it changes the entry of a
    /// coefficient whose density is not normal.
    pub fn set_prior_mean(&mut self, mean: &DVector<f64>) -> Result<(), Error> {
        self.change(|model| model.take_prior_mean(mean))
    }

    fn take_prior_mean(&mut self, mean: &DVector<f64>) -> Result<(), Error> {
        if mean.len() != self.coefficients {
            let problem = format!(
                "has {} entries, but the model has {} coefficients",
                mean.len(),
                self.coefficients
            );
            return Err(Error::invalid("mean", problem));
        }
        require_finite("mean", mean.as_slice(), self.coefficients)?;
        if !self.singles.rows.is_empty() {
            return self.set_normal_part(mean.clone(), self.prior_precision());
        }
        self.prior[..self.coefficients].copy_from_slice(mean.as_slice());
        self.copies.mean = Default::default();
        Ok(())
    }

    /// Changes the prior's precision. A coefficient keeps its bounds.
    ///
    /// # Errors
    ///
    /// Fails as [`Prior::normal`](crate::Prior::normal) does. It also fails if the precision ties a coefficient
    /// with bounds to another, or changes an entry of a coefficient whose density is not normal.
    pub fn set_prior_precision(&mut self, precision: &DMatrix<f64>) -> Result<(), Error> {
        self.change(|model| model.take_prior_precision(precision))
    }

    fn take_prior_precision(&mut self, precision: &DMatrix<f64>) -> Result<(), Error> {
        let width = self.coefficients;
        if precision.shape() != (width, width) {
            let (rows, columns) = precision.shape();
            let problem = format!("is {rows} x {columns}, but the model has {width} coefficients");
            return Err(Error::invalid("precision", problem));
        }
        self.set_normal_part(self.prior_mean(), precision.clone())
    }

    fn set_normal_part(
        &mut self,
        mean: DVector<f64>,
        precision: DMatrix<f64>,
    ) -> Result<(), Error> {
        let prior = self.singles.with_normal(mean, precision)?;
        if let Some(joint) = self.joint.as_ref().filter(|_| !self.singles.rows.is_empty()) {
            *self = Model::consume(self.family, &self.params, joint.data.clone(), &prior)?;
        } else if !self.singles.rows.is_empty() {
            // The rows of the prior hold their locations as offsets, and their bounds as hoisted values.
            let mut model = Model { singles: Arc::new(prior.rows()), ..self.clone() };
            model.take_offset(&self.offset())?;
            *self = model.hoisted()?;
            self.copies.mean = Default::default();
        }
        self.prior = prior.pack();
        self.copies.precision = Default::default();
        Ok(())
    }

    fn rebuild(&mut self, params: &[f64], data: Data) -> Result<(), Error> {
        *self = Model::consume(self.family, params, data, &self.whole_prior()?)?;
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
