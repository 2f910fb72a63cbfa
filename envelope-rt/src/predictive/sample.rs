//! Draws, wherever they came from.

use crate::error::require_finite;
use crate::{Error, Model, Posterior, Prior};
use nalgebra::{DMatrix, DVector};
use std::borrow::Cow;

pub const DISPERSION: &str = "dispersion";

/// Draws of a model's coefficients. A `&`[`Posterior`] converts into one, and so does a `&DMatrix` with a draw in
/// each row.
///
/// After [`Sampler::unknown_dispersion`](crate::Sampler::unknown_dispersion), pass the posterior itself. Its matrix
/// alone would leave the dispersion at the value that the family was made with.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    pub(super) points: &'a DMatrix<f64>,
    pub(super) dispersions: Option<&'a [f64]>,
}

impl<'a> From<&'a DMatrix<f64>> for Sample<'a> {
    fn from(points: &'a DMatrix<f64>) -> Self {
        Sample { points, dispersions: None }
    }
}

impl<'a> From<&'a Posterior> for Sample<'a> {
    fn from(posterior: &'a Posterior) -> Self {
        Sample {
            points: posterior.draws(),
            dispersions: posterior.dispersions().map(|own| own.as_slice()),
        }
    }
}

impl<'a> Sample<'a> {
    /// Gives each draw its own value of the Gaussian family's `dispersion`.
    #[must_use]
    pub fn dispersions(self, dispersions: &'a [f64]) -> Self {
        Sample { dispersions: Some(dispersions), ..self }
    }

    pub(super) fn check(&self, model: &Model) -> Result<(), Error> {
        let (count, width) = self.points.shape();
        if count == 0 || width != model.coefficients {
            let needed = model.coefficients;
            let problem = format!(
                "is {count} x {width}, but needs a row for each draw, and {needed} columns"
            );
            return Err(Error::invalid("draws", problem));
        }
        require_finite("draws", self.points.as_slice(), count)?;
        let Some(dispersions) = self.dispersions else { return Ok(()) };
        if !model.family.facts.is_gaussian() || model.joint.is_some() {
            return Err(Error::invalid(
                "dispersions",
                "are only for a Gaussian model without a free parameter",
            ));
        }
        if dispersions.len() != count
            || !dispersions.iter().all(|own| own.is_finite() && *own > 0.0)
        {
            return Err(Error::invalid(
                "dispersions",
                format!("must be {count} positive numbers, one for each draw"),
            ));
        }
        Ok(())
    }

    /// Returns a model and points that need no dispersions, because those have become a free parameter.
    pub(super) fn as_points<'b>(
        &self,
        model: &'b Model,
    ) -> Result<(Cow<'b, Model>, Cow<'a, DMatrix<f64>>), Error> {
        self.check(model)?;
        let Some(dispersions) = self.dispersions else {
            return Ok((Cow::Borrowed(model), Cow::Borrowed(self.points)));
        };
        let width = model.coefficients + 1;
        let data = model.data().predictor(DISPERSION, DMatrix::repeat(model.rows(), 1, 1.0));
        let any_prior = Prior::normal(DVector::zeros(width), DMatrix::identity(width, width))?;
        let mut points = self.points.clone();
        points.extend(dispersions.iter().map(|dispersion| dispersion.ln()));
        Ok((
            Cow::Owned(Model::consume(model.family, &model.params, data, &any_prior)?),
            Cow::Owned(points),
        ))
    }
}

/// Allocates draws by rows, or says that they do not fit.
pub fn draws_by_rows(draws: usize, rows: usize) -> Result<DMatrix<f64>, Error> {
    let numbers = crate::memory::zeros(draws as u64, rows).map_err(|needed| {
        Error::new(
            crate::ErrorKind::TooLarge,
            format!("{draws} draws by {rows} rows need {needed}"),
        )
    })?;
    Ok(DMatrix::from_vec(draws, rows, numbers))
}
