//! The sum of the rows' parabolas and the prior, and the normal distribution that it gives.

use envelope_shards::M_LN_SQRT_2PI;
use nalgebra::{DMatrix, DVector};

/// Past this ratio of curvatures, a normal's factor would no longer be its bound's to within rounding.
const WORST_CONDITION: f64 = 1e9;

/// `constant + slope' z + z' precision z / 2`, which is under `f` less its value at the centre.
#[derive(Clone)]
pub struct Quadratic {
    pub constant: f64,
    pub slope: DVector<f64>,
    pub precision: DMatrix<f64>,
}

impl Quadratic {
    pub fn zero(width: usize) -> Self {
        Quadratic {
            constant: 0.0,
            slope: DVector::zeros(width),
            precision: DMatrix::zeros(width, width),
        }
    }

    /// `own` times this one, plus `share` times the other.
    pub fn combined(&self, own: f64, other: &Quadratic, share: f64) -> Quadratic {
        Quadratic {
            constant: own * self.constant + share * other.constant,
            slope: own * &self.slope + share * &other.slope,
            precision: own * &self.precision + share * &other.precision,
        }
    }

    /// The logarithm of the integral of `exp(-self)`, which may be infinite.
    pub fn log_mass(&self) -> f64 {
        self.precision.clone().cholesky().map_or(f64::INFINITY, |factor| {
            let floor = self.constant - 0.5 * self.slope.dot(&factor.solve(&self.slope));
            self.slope.len() as f64 * M_LN_SQRT_2PI - 0.5 * factor.ln_determinant() - floor
        })
    }
}

/// A quadratic whose exponential can be drawn from.
pub struct NormalBound {
    pub quadratic: Quadratic,
    /// The quadratic's least value, and where that is.
    pub floor: f64,
    pub mean: DVector<f64>,
    /// The upper triangular `R` whose `R R'` is the covariance.
    pub root: DMatrix<f64>,
    /// No direction has less curvature than this.
    pub least_curvature: f64,
    pub log_mass: f64,
}

impl NormalBound {
    pub fn new(quadratic: Quadratic) -> Option<Self> {
        let width = quadratic.slope.len();
        let factor = quadratic.precision.clone().cholesky()?;
        let curvatures = quadratic.precision.symmetric_eigenvalues();
        let least_curvature = curvatures.min() - width as f64 * f64::EPSILON * curvatures.max();
        let mean = -factor.solve(&quadratic.slope);
        let floor = quadratic.constant + 0.5 * quadratic.slope.dot(&mean);
        let log_mass = width as f64 * M_LN_SQRT_2PI - 0.5 * factor.ln_determinant() - floor;
        let root = factor.l().solve_lower_triangular(&DMatrix::identity(width, width))?.transpose();
        let is_usable =
            least_curvature * WORST_CONDITION > curvatures.max() && log_mass.is_finite();
        is_usable.then_some(NormalBound { quadratic, floor, mean, root, least_curvature, log_mass })
    }

    /// A number that the quadratic is above at this distance from the centre.
    pub fn least_at(&self, radius: f64) -> f64 {
        let Quadratic { constant, slope, .. } = &self.quadratic;
        let rise = |distance: f64| 0.5 * self.least_curvature * distance * distance;
        let from_centre = constant - slope.norm() * radius + rise(radius);
        from_centre.max(self.floor + rise(radius - self.mean.norm()))
    }
}
