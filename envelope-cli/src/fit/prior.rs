//! The priors of a fit. The default needs only the data's means and spreads.

use crate::design::{Design, Imbalance, Spreads};
use crate::failure::{Failure, Outcome};
use crate::words::quoted;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{FamilyInfo, Prior, ToVector};

/// Prior standard deviations, in units of the linear predictor's scale: of the change that an indicator's
/// range or a covariate's own spread makes, and of the linear predictor at the columns' means.
const EFFECT_SD: f64 = 2.5;
const CENTRE_SD: f64 = 10.0;

/// Independent normals, on the coefficients of centred columns. Fitting in those terms keeps the digits of
/// columns far from 0.
pub struct Normals {
    pub means: Vec<f64>,
    pub sds: Vec<f64>,
    /// What is taken from each column, so that the intercept's prior holds at the columns' means.
    pub centres: Vec<f64>,
    /// What is then taken from the covariates, so that an indicator's prior holds at their means in each
    /// level. Beside `g:year`, a prior on the raw coefficient of `g` would be about the year 0.
    pub imbalances: Vec<Imbalance>,
}

impl Normals {
    pub fn raw(sd: f64, width: usize) -> Self {
        let zeros = vec![0.0; width];
        Normals {
            means: zeros.clone(),
            sds: vec![sd; width],
            centres: zeros,
            imbalances: Vec::new(),
        }
    }

    pub fn scaled(design: &Design, spreads: Spreads, family: &FamilyInfo) -> Outcome<Self> {
        let (typical, scale) = linear_predictor(design, family);
        let mut prior = Normals::raw(1.0, design.names.len());
        prior.imbalances = spreads.imbalances;
        for (k, spread) in spreads.sizes.into_iter().enumerate() {
            if !design.has_intercept {
                // Any column may have to carry the response's level.
                prior.sds[k] = EFFECT_SD * scale.hypot(typical) / spread;
            } else if k == 0 {
                prior.means[k] = typical;
                prior.sds[k] = CENTRE_SD * scale;
            } else {
                prior.centres[k] = design.moments(design.column(k).iter().copied()).mean;
                prior.sds[k] = EFFECT_SD * scale / spread;
            }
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

    /// Turns raw columns into those whose coefficients have this prior.
    pub fn centre(&self, x: &mut DMatrix<f64>) {
        for (mut column, centre) in x.column_iter_mut().zip(&self.centres) {
            column.add_scalar_mut(-centre);
        }
        for &Imbalance { indicator, covariate, slope } in &self.imbalances {
            let (mut target, source) = x.columns_range_pair_mut(covariate, indicator);
            target.axpy(-slope, &source, 1.0);
        }
    }

    /// Turns coefficients of the centred columns, one set per row, into raw ones.
    pub fn uncentre(&self, coefficients: &mut DMatrix<f64>) {
        for &Imbalance { indicator, covariate, slope } in &self.imbalances {
            let (mut target, source) = coefficients.columns_range_pair_mut(indicator, covariate);
            target.axpy(-slope, &source, 1.0);
        }
        let shifts = &*coefficients * self.centres.to_vector();
        coefficients.column_mut(0).axpy(-1.0, &shifts, 1.0);
    }
}

/// The spread of the response less the offset.
pub fn response_spread(design: &Design) -> f64 {
    design.moments(design.y.iter().zip(&design.offset).map(|(y, offset)| y - offset)).spread()
}

/// A typical value of the linear predictor less the offset, and a scale for its changes.
pub fn linear_predictor(design: &Design, family: &FamilyInfo) -> (f64, f64) {
    let of_response =
        |function: &dyn Fn(f64) -> f64| design.moments(design.y.iter().map(|&y| function(y)));
    let mean = of_response(&|y| y).mean;
    let offset = design.moments(design.offset.iter().copied()).mean;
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
