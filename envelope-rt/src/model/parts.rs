//! Reads back the parts of a model that can be changed.

use super::Model;
use super::data::Data;
use super::prior::Prior;
use crate::{Error, Ranks};
use nalgebra::{DMatrix, DVector};

impl Model {
    /// The value of one of the family's parameters. For a free one, that is its starting value.
    ///
    /// # Errors
    ///
    /// Returns an error if the family has no such parameter.
    pub fn parameter(&self, name: &str) -> Result<f64, Error> {
        Ok(self.params[self.family.position(name)?])
    }

    /// A copy of the response.
    pub fn response(&self) -> DVector<f64> {
        DVector::from_column_slice(self.observed.y())
    }

    /// A copy of the weights.
    pub fn weights(&self) -> DVector<f64> {
        DVector::from_column_slice(self.observed.weights())
    }

    /// A copy of a column that was given to [`Data::column`](crate::Data::column).
    ///
    /// # Errors
    ///
    /// Returns an error if the family has no such column.
    pub fn column(&self, name: &str) -> Result<DVector<f64>, Error> {
        Ok(DVector::from_column_slice(self.observed.column(self.column_position(name)?)))
    }

    /// A copy of what is added to each row's linear predictor.
    pub fn offset(&self) -> DVector<f64> {
        match &self.joint {
            Some(joint) => joint.data.offset.clone(),
            None => self.design_column(self.coefficients).into(),
        }
    }

    /// The prior's mean. A coefficient with a density of its own has that density's location here.
    pub fn prior_mean(&self) -> DVector<f64> {
        DVector::from_column_slice(&self.prior[..self.coefficients])
    }

    /// The precision of the prior's normal part. It is close to 0 for a coefficient whose density is not normal.
    pub fn prior_precision(&self) -> DMatrix<f64> {
        let width = self.coefficients;
        DMatrix::from_column_slice(width, width, &self.prior[width..])
    }

    pub(crate) fn whole_prior(&self) -> Result<Prior, Error> {
        self.singles.with_normal(self.prior_mean(), self.prior_precision())
    }

    /// One column of the design for all rows. The offsets follow the last one.
    pub(super) fn design_column(&self, k: usize) -> Vec<f64> {
        let mut active = (self.prior_rows()..).map(|row| self.records.get(row, k));
        let mut idle = (0..).map(|row| self.idle.get(row, k));
        let next = |&weight: &f64| if weight > 0.0 { active.next() } else { idle.next() };
        self.observed.weights().iter().filter_map(next).collect()
    }

    pub(super) fn column_position(&self, name: &str) -> Result<usize, Error> {
        let first = self.family.first_further();
        let names = Vec::from_iter(self.family.observed[first..].iter().map(|column| column.name));
        names.iter().position(|&known| known == name).map(|index| first + index).ok_or_else(|| {
            let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            let family = self.family.facts.name;
            let problem =
                format!("is not a further column of the family {family}, which has {known}");
            Error::invalid(name, problem)
        })
    }

    /// A copy of the data that the model holds here, as data of their own.
    pub(crate) fn data(&self) -> Data {
        if let Some(joint) = &self.joint {
            return joint.data.clone().split_over(&Ranks::default());
        }
        let entries = (0..self.coefficients).flat_map(|k| self.design_column(k));
        let x = DMatrix::from_iterator(self.rows(), self.coefficients, entries);
        let data = Data::new(x, self.response()).weights(self.weights()).offset(self.offset());
        let further = self.family.observed.iter().enumerate().skip(self.family.first_further());
        further.fold(data, |data, (index, column)| {
            data.column(column.name, DVector::from_column_slice(self.observed.column(index)))
        })
    }
}
