//! The priors of a fit. The default needs only the data's means and spreads.

use crate::design::Design;
use crate::failure::{Failure, Outcome};
use crate::words::quoted;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{FamilyInfo, Prior, ToVector};

/// Prior standard deviations, in units of the linear predictor's scale: of the change that a column's own
/// spread makes, and of the linear predictor at the columns' means.
const EFFECT_SD: f64 = 2.5;
const CENTRE_SD: f64 = 10.0;
/// Fewer draws than this are too few to tell what the prior did.
const FEWEST_DRAWS: usize = 100;

/// Independent normals, on the coefficients of the columns less their `centres`. Only the intercept
/// differs from its raw coefficient. Fitting in those terms keeps the digits of columns far from 0.
pub struct Normals {
    pub means: Vec<f64>,
    pub sds: Vec<f64>,
    pub centres: Vec<f64>,
}

impl Normals {
    pub fn raw(sd: f64, width: usize) -> Self {
        Normals { means: vec![0.0; width], sds: vec![sd; width], centres: vec![0.0; width] }
    }

    pub fn scaled(design: &Design, family: &FamilyInfo) -> Outcome<Self> {
        let (typical, scale) = linear_predictor(design, family);
        let mut prior = Normals::raw(1.0, design.names.len());
        for (k, column) in design.x.column_iter().enumerate() {
            let column = Moments::of(design, column.iter().copied());
            // Its whole spread would be too much for `year^2` beside `year`, and would shrink both to nothing.
            let spread = design.spreads[k].unwrap_or(column.spread());
            (prior.means[k], prior.sds[k], prior.centres[k]) = match design.has_intercept {
                true if k == 0 => (typical, CENTRE_SD * scale, 0.0),
                true => (0.0, EFFECT_SD * scale / spread, column.mean),
                // Any column may have to carry the response's level.
                false => (0.0, EFFECT_SD * scale.hypot(typical) / spread, 0.0),
            };
            if !(1e-140..1e140).contains(&prior.sds[k]) {
                let name = quoted(&design.names[k]);
                return Err(Failure::data(format!(
                    "the coefficient {name} would be too large or small: rescale its column or the response"
                )));
            }
        }
        Ok(prior)
    }

    pub fn prior(&self) -> Outcome<Prior> {
        let precisions: DVector<f64> = self.sds.to_vector().map(|sd| sd.powi(-2));
        Ok(Prior::normal(self.means.to_vector(), DMatrix::from_diagonal(&precisions))?)
    }

    /// Minus the log density, less its constant, and the gradient of that.
    pub fn at(&self, point: &DVector<f64>) -> (f64, DVector<f64>) {
        let sds = self.sds.to_vector();
        let scores = (point - self.means.to_vector()).component_div(&sds);
        (0.5 * scores.norm_squared(), scores.component_div(&sds))
    }

    /// The coefficients that owe a quarter of their precision to the prior, or that it moves by half their
    /// standard deviation. To first order, that shift is their covariance with the prior's pull.
    pub fn swayed(&self, draws: &DMatrix<f64>) -> Vec<usize> {
        let (count, means) = (draws.nrows(), draws.row_mean_tr());
        let mut pulls = draws * self.at(&means).1;
        pulls.add_scalar_mut(-pulls.mean());
        let is_swayed = |&k: &usize| {
            let deviations = draws.column(k).add_scalar(-means[k]);
            let sd = deviations.norm() / (count as f64).sqrt();
            sd > 0.5 * self.sds[k] || deviations.dot(&pulls).abs() / count as f64 > 0.5 * sd
        };
        (0..means.len()).filter(|_| count >= FEWEST_DRAWS).filter(is_swayed).collect()
    }

    /// Turns coefficients of the centred columns, one set per row, into raw ones.
    pub fn uncentre(&self, coefficients: &mut DMatrix<f64>) {
        let shifts = &*coefficients * self.centres.to_vector();
        coefficients.column_mut(0).axpy(-1.0, &shifts, 1.0);
    }
}

/// Weighted by the rows' weights.
pub struct Moments {
    pub mean: f64,
    sd: f64,
}

impl Moments {
    pub fn of(design: &Design, values: impl Iterator<Item = f64>) -> Self {
        // Welford's updates leave a constant column a spread of exactly 0.
        let (mut total, mut mean, mut squares) = (0.0, 0.0, 0.0);
        for (value, &weight) in values.zip(&design.weights).filter(|(_, weight)| **weight > 0.0) {
            total += weight;
            let distance = value - mean;
            mean += weight / total * distance;
            squares += weight * distance * (value - mean);
        }
        Moments { mean, sd: (squares / total).sqrt() }
    }

    fn spread(&self) -> f64 {
        [self.sd, self.mean.abs()].into_iter().find(|size| *size > 0.0).unwrap_or(1.0)
    }
}

/// The spread of the response less the offset.
pub fn response_spread(design: &Design) -> f64 {
    Moments::of(design, design.y.iter().zip(&design.offset).map(|(y, offset)| y - offset)).spread()
}

/// A typical value of the linear predictor less the offset, and a scale for its changes.
fn linear_predictor(design: &Design, family: &FamilyInfo) -> (f64, f64) {
    let of_response =
        |function: &dyn Fn(f64) -> f64| Moments::of(design, design.y.iter().map(|&y| function(y)));
    let (mean, offset) =
        (of_response(&|y| y).mean, Moments::of(design, design.offset.iter().copied()).mean);
    let (typical, scale) = match family.link() {
        "identity" => (mean, response_spread(design)),
        "log" if mean > 0.0 => {
            (mean.ln(), of_response(&|y| if y > 0.0 { y.ln() } else { 0.0 }).sd.max(1.0))
        }
        "inverse" if design.y.iter().all(|&y| y > 0.0) => {
            (1.0 / mean, of_response(&f64::recip).mean)
        }
        _ => (0.0, 1.0),
    };
    (typical - offset, scale)
}
