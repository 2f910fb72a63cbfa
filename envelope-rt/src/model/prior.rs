//! The prior on the coefficients.

use crate::Error;
use crate::error::require_finite;
use nalgebra::{DMatrix, DVector};

/// Inverting a covariance matrix leaves about this much asymmetry, relative to the diagonal.
const SYMMETRY_TOLERANCE: f64 = 1e-8;

/// A normal prior on the coefficients.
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
        Ok(Prior { mean, precision })
    }

    pub(crate) fn width(&self) -> usize {
        self.mean.len()
    }

    pub(crate) fn pack(&self) -> Vec<f64> {
        [self.mean.as_slice(), self.precision.as_slice()].concat()
    }
}
