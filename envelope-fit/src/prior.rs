//! The priors of a fit. The default needs only the data's means and spreads.

use crate::Remark;
use crate::design::{Design, Imbalance, Spreads};
use crate::error::{Error, Result};
use crate::statement::{self, OwnPrior, UNBOUNDED};
use crate::words::quoted;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Prior, ToVector};
use std::ops::Range;

/// The prior sd of the change that an indicator's range or a covariate's own spread makes, in units
/// of the linear predictor's scale.
const EFFECT_SD: f64 = 2.5;
/// The prior sd of the linear predictor at the columns' means, in the same units.
const CENTRE_SD: f64 = 10.0;
/// Outside this range, a precision would come too close to overflow or underflow.
const USABLE_SDS: Range<f64> = 1e-140..1e140;
/// The links whose linear predictor has a known scale.
const KNOWN_LINKS: [&str; 9] =
    ["identity", "log", "inverse", "sqrt", "logit", "probit", "cloglog", "loglog", "cauchit"];

/// Independent normals, on the coefficients of centred columns. Fitting in those terms keeps the digits of
/// columns far from 0.
#[derive(Clone)]
pub struct NormalPriors {
    /// The mean for each coefficient.
    pub means: Vec<f64>,
    /// The standard deviation for each coefficient.
    pub sds: Vec<f64>,
    /// What is taken from each column, so that the intercept's prior holds at the columns' means.
    pub centres: Vec<f64>,
    /// What is then taken from the covariates, so that an indicator's prior holds at their means in each
    /// level. Beside `g:year`, a prior on the raw coefficient of `g` would be about the year 0.
    pub imbalances: Vec<Imbalance>,
    /// For each coefficient, the prior that the user has given it. The mean and the standard deviation above
    /// are then that density's location and scale.
    pub own: Vec<Option<OwnPrior>>,
    /// The intercept and the indicators whose densities the user has given. Each such prior holds with the other
    /// columns at 0, and so can drag their slopes.
    pub uncentred: Vec<usize>,
}

impl NormalPriors {
    pub(crate) fn raw(sd: f64, width: usize) -> Self {
        let zeros = vec![0.0; width];
        NormalPriors {
            means: zeros.clone(),
            sds: vec![sd; width],
            centres: zeros,
            imbalances: Vec::new(),
            own: vec![None; width],
            uncentred: Vec::new(),
        }
    }

    pub(crate) fn scaled(
        design: &Design,
        spreads: Spreads,
        remarks: &mut Vec<Remark>,
    ) -> Result<Self> {
        let link = design.family.link();
        if !KNOWN_LINKS.contains(&link) {
            remarks.push(Remark::warning(format!(
                "the default prior does not know the link {link}, and takes its linear predictor to be of order 1: set the prior's sd if it is not"
            )));
        }
        let (typical, scale) = linear_predictor(design);
        let mut prior = NormalPriors::raw(1.0, design.names.len());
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
            if !USABLE_SDS.contains(&prior.sds[k]) {
                let name = quoted(&design.names[k]);
                return Err(Error::data(format!(
                    "the coefficient {name} would be too large or small: rescale its column or the response"
                )));
            }
        }
        Ok(prior)
    }

    pub(crate) fn prior(&self, names: &[String]) -> Result<Prior> {
        let precisions: DVector<f64> = self.sds.to_vector().map(|sd| sd.powi(-2));
        let mut prior = Prior::normal(self.means.to_vector(), DMatrix::from_diagonal(&precisions))?;
        for (k, own) in self.own.iter().enumerate() {
            let Some(OwnPrior { density, bounds }) = *own else { continue };
            if let Some(density) = density {
                prior = prior.coefficient(k, density)?;
            }
            if bounds != UNBOUNDED {
                let refused =
                    |error| Error::usage(format!("in the prior of {}, {error}", quoted(&names[k])));
                prior = prior.bounds(k, bounds[0], bounds[1]).map_err(refused)?;
            }
        }
        Ok(prior)
    }

    /// Takes in the user's statements. They are about the coefficients as printed, so a coefficient that has
    /// one is no longer changed by centring.
    pub(crate) fn with_statements(mut self, design: &Design) -> Result<Self> {
        self.own = statement::resolve(
            &design.specification.statements,
            &design.names,
            design.has_intercept,
        )?;
        for (k, own) in self.own.iter().enumerate() {
            let Some(OwnPrior { density, .. }) = own else { continue };
            let is_centred = k == 0 && self.centres.iter().any(|&centre| centre != 0.0);
            let is_moved =
                is_centred || self.imbalances.iter().any(|imbalance| imbalance.indicator == k);
            match density {
                Some(density) => {
                    (self.means[k], self.sds[k]) = (density.location(), density.scale());
                    self.uncentred
                        .extend((is_moved || (k == 0 && design.has_intercept)).then_some(k));
                }
                None if is_moved => {
                    return Err(Error::usage(format!(
                        "the default prior of {} holds at the other columns' means, but a bound holds with them at 0. Centre those columns, or give it a density too",
                        quoted(&design.names[k])
                    )));
                }
                None => {}
            }
            self.imbalances.retain(|imbalance| imbalance.indicator != k);
            if is_centred {
                self.centres.fill(0.0);
            }
        }
        Ok(self)
    }

    /// Whether every coefficient's prior is a normal without bounds.
    pub fn is_normal(&self) -> bool {
        let is_normal = |own: &OwnPrior| {
            own.bounds == UNBOUNDED && own.density.is_none_or(|own| own.is_normal())
        };
        self.own.iter().flatten().all(is_normal)
    }

    /// Whether the user has given this coefficient's density.
    pub fn is_own(&self, k: usize) -> bool {
        self.own[k].is_some_and(|own| own.density.is_some())
    }

    /// The priors whose effect the user may not have meant. The others are made flat.
    pub fn without_own(&self) -> Self {
        let sd = |k: usize| {
            if self.is_own(k) && !self.uncentred.contains(&k) { f64::INFINITY } else { self.sds[k] }
        };
        NormalPriors { sds: (0..self.sds.len()).map(sd).collect(), ..self.clone() }
    }

    /// Returns minus the log density, without its constant, and the gradient of that.
    pub fn at(&self, point: &DVector<f64>) -> (f64, DVector<f64>) {
        let sds = self.sds.to_vector();
        let scores = (point - self.means.to_vector()).component_div(&sds);
        (0.5 * scores.norm_squared(), scores.component_div(&sds))
    }

    /// Turns raw columns into those whose coefficients have this prior.
    pub(crate) fn centre(&self, x: &mut DMatrix<f64>) {
        for (mut column, centre) in x.column_iter_mut().zip(&self.centres) {
            column.add_scalar_mut(-centre);
        }
        for &Imbalance { indicator, covariate, slope } in &self.imbalances {
            let (mut target, source) = x.columns_range_pair_mut(covariate, indicator);
            target.axpy(-slope, &source, 1.0);
        }
    }

    /// Turns coefficients of the centred columns, one set per row, into raw ones.
    pub(crate) fn uncentre(&self, coefficients: &mut DMatrix<f64>) {
        for &Imbalance { indicator, covariate, slope } in &self.imbalances {
            let (mut target, source) = coefficients.columns_range_pair_mut(indicator, covariate);
            target.axpy(-slope, &source, 1.0);
        }
        let shifts = &*coefficients * self.centres.to_vector();
        coefficients.column_mut(0).axpy(-1.0, &shifts, 1.0);
    }
}

/// Returns the weighted mean of the response.
pub fn response_mean(design: &Design) -> f64 {
    design.moments(design.y.iter().copied()).mean
}

/// Returns the spread of the response less the offset.
pub fn response_spread(design: &Design) -> f64 {
    design.moments(design.y.iter().zip(&design.offset).map(|(y, offset)| y - offset)).spread()
}

/// Returns a typical value of the linear predictor less the offset, and a scale for its changes.
pub fn linear_predictor(design: &Design) -> (f64, f64) {
    let of_response =
        |function: &dyn Fn(f64) -> f64| design.moments(design.y.iter().map(|&y| function(y)));
    let mean = response_mean(design);
    let offset = design.moments(design.offset.iter().copied()).mean;
    let (typical, scale) = match design.family.link() {
        "identity" => (mean, response_spread(design)),
        "log" if mean > 0.0 => {
            (mean.ln(), of_response(&|y| if y > 0.0 { y.ln() } else { 0.0 }).sd.max(1.0))
        }
        "inverse" if design.y.iter().all(|&y| y > 0.0) => {
            (1.0 / mean, of_response(&f64::recip).mean)
        }
        "sqrt" if mean > 0.0 => (mean.sqrt(), of_response(&|y| y.max(0.0).sqrt()).spread()),
        _ => (0.0, 1.0),
    };
    (typical - offset, scale)
}
