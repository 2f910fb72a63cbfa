//! A model's derivative in one of its parameters, as another model.

use super::copies::ModelCopies;
use super::{Model, Records};
use crate::family::{Definition, ModelConstants};
use crate::{Error, ErrorKind};

impl Model {
    pub(crate) fn derivative_code(&self, parameter: &str) -> Result<&'static Definition, Error> {
        let position = self.family.position(parameter)?;
        if self.joint.is_some() {
            let problem = "has no derivative of its own in a model with several predictors, whose gradient covers the parameters that are free";
            return Err(Error::invalid(parameter, problem));
        }
        self.family.derivatives[position].as_ref().map_err(|cause| {
            let name = self.family.facts.name;
            let message =
                format!("the family {name} has no derivative in `{parameter}`, because {cause}");
            Error::new(ErrorKind::Undefined, message).about(parameter, None)
        })
    }

    /// Builds a model whose values are the derivative of this one's in the parameter, and whose gradients
    /// are 0.
    pub(crate) fn derivative_in(&self, parameter: &str) -> Result<Model, Error> {
        let family = self.derivative_code(parameter)?;
        let coefficients = self.coefficients;
        let row_width = family.code.row_width.max(self.singles.width());
        let mut records = Records::zeros(self.active_rows(), coefficients, row_width)?;
        records.copy_design(&self.records);
        let ModelCopies { design, offsets, spans, .. } = self.copies.clone();
        let mut model = Model {
            family,
            coefficients,
            records,
            idle: self.idle.clone(),
            widest_record: self.widest_record,
            constants: ModelConstants::default(),
            prior: vec![0.0; self.prior.len()],
            singles: self.singles.clone(),
            params: Vec::new(),
            observed: self.observed.clone(),
            joint: None,
            peers: self.peers.clone(),
            copies: ModelCopies { design, offsets, spans, ..ModelCopies::default() },
        };
        model.hoist(self.params.clone(), self.observed.clone()).map_err(|error| {
            let Some(row) = error.row() else { return error };
            let message = format!("the derivative in `{parameter}` is not finite at row {row} of the data, for any coefficients: the parameter may be at the edge of its range, or at a value that has a branch of its own");
            Error::new(ErrorKind::Undefined, message).about(parameter, Some(row))
        })?;
        Ok(model)
    }
}
