//! The prior on the coefficients.

use super::density::Density;
use crate::Error;
use crate::error::require_finite;
use crate::family::{PRIOR_ROW_WIDTH, PriorRow};
use crate::simd::PANEL_ROWS;
use envelope_shards::M_LN_SQRT_2PI;
use nalgebra::{DMatrix, DVector};
use std::collections::BTreeMap;

/// Inverting a covariance matrix leaves about this much asymmetry, relative to the diagonal.
const SYMMETRY_TOLERANCE: f64 = 1e-8;
/// The mode and the samplers need a proper normal prior on every coefficient. One with a density of its own keeps
/// a normal this many times as wide, which its row then cancels.
const STAND_IN_WIDTH: f64 = 1e7;
const UNBOUNDED: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

/// A normal prior on the coefficients, in which [single ones](Self::coefficient) may have another density, or
/// [bounds](Self::bounds).
///
/// ```
/// use envelope_rt::{Data, Engine, Model, Prior, ToMatrix, ToVector, families};
///
/// // A mean of 1 and a standard deviation of 1/2, which is a precision of 4.
/// let prior = Prior::normal([1.0].to_vector(), [[4.0]].to_matrix()?)?;
/// let data = Data::new([[1.0]].to_matrix()?, [0.0].to_vector());
/// let model = Model::new(families::PoissonLog, data, prior)?;
///
/// // At b = 0, the prior adds 4 * (0 - 1)^2 / 2 = 2 to f, and the row adds exp(0) = 1.
/// let value = Engine::cpu().evaluate_one(&model, &[0.0], &mut [0.0])?;
/// assert!((value - 3.0).abs() < 1e-12);
/// # Ok::<(), envelope_rt::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Prior {
    mean: DVector<f64>,
    precision: DMatrix<f64>,
    /// The coefficients that have a density or bounds of their own.
    singles: BTreeMap<usize, (Density, [f64; 2])>,
}

/// The part of a prior that is not normal, as rows for a model.
#[derive(Default)]
pub struct PriorRows {
    /// Each row's coefficient, the location that is taken from it, and its term.
    pub rows: Vec<(usize, f64, PriorRow)>,
    /// What the logarithm of the whole prior's normalising constant has over that of its normal part.
    pub log_scale: f64,
    pub has_heavy_tail: bool,
    /// Each row's density and bounds.
    sources: Vec<(Density, [f64; 2])>,
}

impl PriorRows {
    /// The hoisted values that a record needs room for on their account.
    pub fn width(&self) -> usize {
        if self.rows.is_empty() { 0 } else { PRIOR_ROW_WIDTH }
    }

    /// The prior that has these rows and a new normal part. A bounded normal takes its mean and precision from
    /// that, and any other density must be left as it is.
    pub fn with_normal(&self, mean: DVector<f64>, precision: DMatrix<f64>) -> Result<Prior, Error> {
        for (&(index, location, row), (density, _)) in self.rows.iter().zip(&self.sources) {
            check_untied(&precision, index)?;
            let changes = [
                ("mean", mean[index], location),
                ("precision", precision[(index, index)], row.offset),
            ];
            let changed = changes.into_iter().find(|(_, new, old)| new != old);
            if let Some((name, _, old)) = changed.filter(|_| !density.is_normal()) {
                let problem =
                    format!("must stay {old:?}, since that coefficient's prior is {density}");
                return Err(Error::invalid_row(name, index, problem));
            }
        }
        let mut prior = Prior::normal(mean, precision)?;
        for (&(index, ..), &(old, bounds)) in self.rows.iter().zip(&self.sources) {
            let density = if old.is_normal() { prior.single(index)?.0 } else { old };
            prior = prior.with_single(index, density, bounds)?;
        }
        Ok(prior)
    }

    /// One number for each row, padded to whole panels.
    pub fn column<'a>(
        &'a self,
        padding: f64,
        number: impl Fn(&(usize, f64, PriorRow)) -> f64 + 'a,
    ) -> impl Iterator<Item = f64> + 'a {
        let padded = self.rows.iter().map(number).chain(std::iter::repeat(padding));
        padded.take(self.rows.len().next_multiple_of(PANEL_ROWS))
    }
}

impl Prior {
    /// The normal prior with this mean and precision (the inverse of the covariance).
    ///
    /// # Errors
    ///
    /// Returns an error if the shapes disagree, an entry is not finite, or the precision is not symmetric
    /// and positive definite. Asymmetry below 1e-8 of the diagonal counts as rounding, and is averaged
    /// away.
    pub fn normal(mean: DVector<f64>, mut precision: DMatrix<f64>) -> Result<Self, Error> {
        let width = mean.len();
        if width == 0 {
            return Err(Error::invalid("mean", "is empty, but a model needs a coefficient"));
        }
        if precision.shape() != (width, width) {
            let (rows, columns) = precision.shape();
            return Err(Error::invalid(
                "precision",
                format!("is {rows} x {columns}, but `mean` has {width} entries"),
            ));
        }
        require_finite("mean", mean.as_slice(), width)?;
        require_finite("precision", precision.as_slice(), width)?;
        for row in 0..width {
            if precision[(row, row)] <= 0.0 {
                let problem = format!(
                    "has {:?} on the diagonal, so it is not positive definite",
                    precision[(row, row)]
                );
                return Err(Error::invalid_row("precision", row, problem));
            }
            for column in 0..row {
                let below = precision[(row, column)];
                let above = precision[(column, row)];
                let scale = precision[(row, row)].sqrt() * precision[(column, column)].sqrt();
                if (below - above).abs() > SYMMETRY_TOLERANCE * scale {
                    let problem = format!(
                        "is not symmetric: column {column} holds {below:?}, and its mirror {above:?}"
                    );
                    return Err(Error::invalid_row("precision", row, problem));
                }
                let middle = below + 0.5 * (above - below);
                precision[(row, column)] = middle;
                precision[(column, row)] = middle;
            }
        }
        if precision.clone().cholesky().is_none() {
            return Err(Error::invalid("precision", "is not positive definite"));
        }
        Ok(Prior { mean, precision, singles: BTreeMap::new() })
    }

    /// Gives one coefficient, counted from 0, a density of its own in place of its normal prior.
    ///
    /// ```
    /// use envelope_rt::nalgebra::{DMatrix, DVector};
    /// use envelope_rt::{Density, Prior};
    ///
    /// // The intercept keeps its normal prior. One slope is shrunk as by the lasso, and the other is positive.
    /// let prior = Prior::normal(DVector::zeros(3), DMatrix::identity(3, 3) / 100.0)?
    ///     .coefficient(1, Density::laplace(0.0, 0.5)?)?
    ///     .bounds(2, 0.0, f64::INFINITY)?;
    /// assert!(prior.coefficient(3, Density::normal(0.0, 1.0)?).is_err());
    /// # Ok::<(), envelope_rt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Returns an error if there is no such coefficient, if the precision ties it to another, or if the density
    /// has no mass within its bounds.
    pub fn coefficient(mut self, index: usize, density: Density) -> Result<Self, Error> {
        let bounds = self.single(index)?.1;
        let sd = density.scale() * if density.is_normal() { 1.0 } else { STAND_IN_WIDTH };
        self.mean[index] = density.location();
        self.precision[(index, index)] = sd.powi(-2);
        self.with_single(index, density, bounds)
    }

    /// Confines one coefficient to an interval, either end of which may be infinite. Its density is cut there,
    /// and scaled to a mass of 1 again.
    ///
    /// # Errors
    ///
    /// Fails as [`coefficient`](Self::coefficient) does, and also unless `lower` is below `upper`.
    pub fn bounds(self, index: usize, lower: f64, upper: f64) -> Result<Self, Error> {
        let density = self.single(index)?.0;
        if lower < upper {
            return self.with_single(index, density, [lower, upper]);
        }
        Err(Error::invalid(
            "lower",
            format!("is {lower:?}, but must be below `upper`, which is {upper:?}"),
        ))
    }

    /// A coefficient's present density and bounds.
    pub(super) fn single(&self, index: usize) -> Result<(Density, [f64; 2]), Error> {
        let width = self.width();
        if index >= width {
            return Err(Error::invalid(
                "index",
                format!("is {index}, but the prior has {width} coefficients"),
            ));
        }
        check_untied(&self.precision, index)?;
        match self.singles.get(&index) {
            Some(known) => Ok(*known),
            None => Ok((
                Density::normal(self.mean[index], self.precision[(index, index)].powf(-0.5))?,
                UNBOUNDED,
            )),
        }
    }

    fn with_single(
        mut self,
        index: usize,
        density: Density,
        bounds: [f64; 2],
    ) -> Result<Self, Error> {
        if !density.log_height(bounds).is_finite() {
            let problem = format!("{:?} and {:?} leave no mass of {density}", bounds[0], bounds[1]);
            return Err(Error::invalid("bounds", problem));
        }
        self.singles.insert(index, (density, bounds));
        Ok(self)
    }

    pub(crate) fn rows(&self) -> PriorRows {
        let mut all = PriorRows::default();
        for (&index, &(density, bounds)) in &self.singles {
            if density.is_normal() && bounds == UNBOUNDED {
                continue;
            }
            let precision = self.precision[(index, index)];
            let offset = if density.is_normal() { 0.0 } else { precision };
            all.rows.push((index, density.location(), PriorRow { offset, ..density.row(bounds) }));
            all.sources.push((density, bounds));
            all.log_scale += density.log_height(bounds) - (0.5 * precision.ln() - M_LN_SQRT_2PI);
            all.has_heavy_tail |= !density.is_log_concave();
        }
        all
    }

    pub(crate) fn width(&self) -> usize {
        self.mean.len()
    }

    pub(crate) fn pack(&self) -> Vec<f64> {
        [self.mean.as_slice(), self.precision.as_slice()].concat()
    }
}

fn check_untied(precision: &DMatrix<f64>, index: usize) -> Result<(), Error> {
    let is_tied = |&other: &usize| other != index && precision[(index, other)] != 0.0;
    let Some(other) = (0..precision.ncols()).find(is_tied) else { return Ok(()) };
    let problem =
        format!("ties coefficient {index} to {other}, so it cannot have a prior of its own");
    Err(Error::invalid("precision", problem))
}
