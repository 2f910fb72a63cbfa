//! The prior of one coefficient.

use crate::Error;
use crate::family::PriorRow;
use envelope_shards::{M_LN_SQRT_2PI, lbeta, log1mexp, pnorm5, pt};
use std::f64::consts::LN_2;
use std::fmt;
use std::ops::RangeInclusive;

/// Within this range, a scale's square and the normal that stands beside it neither overflow nor vanish.
const SCALES: RangeInclusive<f64> = 1e-100..=1e100;
const FREEDOMS: RangeInclusive<f64> = 1e-3..=1e6;

/// The prior distribution of one coefficient, for [`Prior::coefficient`](crate::Prior::coefficient).
///
/// Each constructor returns an error unless its arguments are finite, and the scale is from 1e-100 to 1e100.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Density {
    shape: DensityShape,
    location: f64,
    scale: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum DensityShape {
    Normal,
    StudentT(f64),
    Laplace,
    Uniform,
}

impl Density {
    /// The normal distribution.
    pub fn normal(mean: f64, sd: f64) -> Result<Self, Error> {
        Density::new(DensityShape::Normal, mean, sd)
    }

    /// Student's t with `nu` degrees of freedom, from 0.001 to 1e6. It is not log-concave, so a model with it
    /// has no exact draws.
    pub fn student_t(nu: f64, location: f64, scale: f64) -> Result<Self, Error> {
        if !FREEDOMS.contains(&nu) {
            return Err(Error::invalid("nu", format!("is {nu:?}, but must be from 0.001 to 1e6")));
        }
        Density::new(DensityShape::StudentT(nu), location, scale)
    }

    /// The density `exp(-|b - location| / scale) / (2 scale)`, which gives the Bayesian lasso.
    pub fn laplace(location: f64, scale: f64) -> Result<Self, Error> {
        Density::new(DensityShape::Laplace, location, scale)
    }

    /// The uniform distribution.
    pub fn uniform(lower: f64, upper: f64) -> Result<Self, Error> {
        if let Some((name, end)) =
            [("lower", lower), ("upper", upper)].into_iter().find(|(_, end)| !end.is_finite())
        {
            return Err(Error::invalid(
                name,
                format!("is {end}, but a uniform prior needs two finite ends"),
            ));
        }
        if !(lower < upper && SCALES.contains(&(0.5 * (upper - lower)))) {
            let problem =
                format!("is {lower:?}, but must be below `upper`, {upper:?}, by 2e-100 to 2e100");
            return Err(Error::invalid("lower", problem));
        }
        Density::new(DensityShape::Uniform, 0.5 * (lower + upper), 0.5 * (upper - lower))
    }

    fn new(shape: DensityShape, location: f64, scale: f64) -> Result<Self, Error> {
        let names =
            if shape == DensityShape::Normal { ["mean", "sd"] } else { ["location", "scale"] };
        if !location.is_finite() {
            return Err(Error::invalid(names[0], format!("is {location}, but must be finite")));
        }
        if !SCALES.contains(&scale) {
            return Err(Error::invalid(
                names[1],
                format!("is {scale:?}, but must be from 1e-100 to 1e100"),
            ));
        }
        Ok(Density { shape, location, scale })
    }

    /// Its centre.
    pub fn location(&self) -> f64 {
        self.location
    }

    /// Its scale: a normal's standard deviation, and half a uniform's width.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// Whether its logarithm is concave, as exact draws need.
    pub fn is_log_concave(&self) -> bool {
        !matches!(self.shape, DensityShape::StudentT(_))
    }

    /// Whether it is a normal distribution.
    pub fn is_normal(&self) -> bool {
        self.shape == DensityShape::Normal
    }

    /// The row for this density within bounds. A normal's own term stays in the model's normal prior.
    pub(crate) fn row(&self, [lower, upper]: [f64; 2]) -> PriorRow {
        let Density { location, scale, .. } = *self;
        let row = PriorRow { lower: lower - location, upper: upper - location, ..PriorRow::NULL };
        match self.shape {
            DensityShape::Normal => row,
            DensityShape::StudentT(nu) => {
                PriorRow { power: 0.5 * (nu + 1.0), narrowness: 1.0 / (nu * scale * scale), ..row }
            }
            DensityShape::Laplace => PriorRow { rate: 1.0 / scale, ..row },
            DensityShape::Uniform => {
                PriorRow { lower: row.lower.max(-scale), upper: row.upper.min(scale), ..row }
            }
        }
    }

    /// The logarithm of the density at the location, once it is cut to these bounds and scaled to a mass of 1.
    pub(crate) fn log_height(&self, bounds: [f64; 2]) -> f64 {
        let [low, high] = bounds.map(|bound| (bound - self.location) / self.scale);
        // Each density is symmetric, so the interval is turned to where upper tails keep their digits.
        let [low, high] = if low + high < 0.0 { [-high, -low] } else { [low, high] };
        let log_mass = self.log_tail(low) + log1mexp(self.log_tail(low) - self.log_tail(high));
        let log_width = match self.shape {
            DensityShape::Normal => M_LN_SQRT_2PI,
            DensityShape::StudentT(nu) => 0.5 * nu.ln() + lbeta(0.5, 0.5 * nu),
            DensityShape::Laplace | DensityShape::Uniform => LN_2,
        };
        -log_width - self.scale.ln() - log_mass
    }

    /// The logarithm of the chance of being more than `x` scales above the location.
    fn log_tail(&self, x: f64) -> f64 {
        if x < 0.0 {
            return log1mexp(-self.log_tail(-x));
        }
        match self.shape {
            _ if x == f64::INFINITY => f64::NEG_INFINITY,
            DensityShape::Normal => pnorm5(x, 0.0, 1.0, false, true),
            DensityShape::StudentT(nu) => pt(x, nu, false, true),
            DensityShape::Laplace => -x - LN_2,
            DensityShape::Uniform => (0.5 * (1.0 - x).max(0.0)).ln(),
        }
    }
}

/// It is written as a formula would be, such as `laplace(0, 0.25)`.
impl fmt::Display for Density {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Density { shape, location, scale } = *self;
        match shape {
            DensityShape::Normal => write!(f, "normal({location}, {scale})"),
            DensityShape::StudentT(nu) => write!(f, "student_t({nu}, {location}, {scale})"),
            DensityShape::Laplace => write!(f, "laplace({location}, {scale})"),
            DensityShape::Uniform => {
                write!(f, "uniform({}, {})", location - scale, location + scale)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::f64::consts::PI;

    #[test]
    fn the_tails_of_t_match_their_closed_forms() {
        for x in [-40.0, -1.0, 0.0, 1e-4, 0.7, 3.0, 500.0_f64] {
            let tail = |nu| Density::student_t(nu, 0.0, 1.0).unwrap().log_tail(x).exp();
            assert!((tail(1.0) / (0.5 - x.atan() / PI) - 1.0).abs() < 1e-11, "{x}");
            assert!((tail(2.0) / (0.5 - 0.5 * x / (2.0 + x * x).sqrt()) - 1.0).abs() < 1e-9, "{x}");
            assert!((tail(1e6) - pnorm5(x, 0.0, 1.0, false, false)).abs() < 1e-6, "{x}");
        }
    }
}
