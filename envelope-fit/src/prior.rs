//! The priors of a fit. The default needs only the data's means and spreads.

use crate::Remark;
use crate::centring::Centring;
use crate::design::{Design, DesignMatrix, ParameterDesign, Spreads};
use crate::error::{Error, Result};
use crate::statement::{self, OwnPrior, UNBOUNDED};
use crate::words::quoted;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Prior, Response, ToVector};
use std::ops::Range;

/// The prior sd of the change that an indicator's range or a covariate's own spread makes, in units
/// of the linear predictor's scale.
const EFFECT_SD: f64 = 2.5;
/// The prior sd of the linear predictor at the columns' means, in the same units.
const CENTRE_SD: f64 = 10.0;
/// The same for a parameter whose link is a logarithm, and for one whose link is a logit. A wider prior would put
/// most of a share's mass next to 0 and 1.
const LOG_SD: f64 = 5.0;
const LOGIT_SD: f64 = 2.5;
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
    /// How the columns of each design matrix are centred.
    pub centrings: Vec<Centring>,
    /// For each coefficient, the prior that the user has given it. The mean and the standard deviation above
    /// are then that density's location and scale.
    pub own: Vec<Option<OwnPrior>>,
    /// The intercept and the indicators whose densities the user has given. Each such prior holds with the other
    /// columns at 0, and so can drag their slopes.
    pub uncentred: Vec<usize>,
}

/// What the default prior takes a linear predictor to be like.
struct Expected {
    typical: f64,
    /// The size of its changes.
    scale: f64,
    /// The prior sd at the columns' means, in units of that size.
    centre_sd: f64,
}

impl Expected {
    fn of_eta(design: &Design, remarks: &mut Vec<Remark>) -> Self {
        let link = design.family.link();
        if !KNOWN_LINKS.contains(&link) {
            remarks.push(Remark::warning(format!(
                "the default prior does not know the link {link}, and takes its linear predictor to be of order 1: set the prior's sd if it is not"
            )));
        }
        let (typical, scale) = linear_predictor(design);
        // A cut is minus an intercept.
        let sign = if design.family.response() == Response::Ordinal { -1.0 } else { 1.0 };
        Expected { typical: sign * typical + 0.0, scale, centre_sd: CENTRE_SD }
    }

    fn of_parameter(own: &ParameterDesign) -> Self {
        let typical = Some(own.link.predictor(own.typical))
            .filter(|typical| typical.is_finite())
            .unwrap_or(0.0);
        let (scale, centre_sd) = match own.link.name() {
            "log" => (1.0, LOG_SD),
            "logit" | "probit" | "cloglog" | "loglog" => (1.0, LOGIT_SD),
            _ => (typical.abs().max(1.0), CENTRE_SD),
        };
        Expected { typical, scale, centre_sd }
    }

    /// The mean and the sd for each column.
    fn normals(&self, matrix: &DesignMatrix, spreads: &[f64]) -> Result<Vec<[f64; 2]>> {
        let Expected { typical, scale, centre_sd } = *self;
        let normal = |(k, spread): (usize, &f64)| {
            let [mean, sd] = match (matrix.has_intercept, k) {
                // Any column may have to carry the response's level.
                (false, _) => [0.0, EFFECT_SD * scale.hypot(typical) / spread],
                (true, 0) => [typical, centre_sd * scale],
                (true, _) => [0.0, EFFECT_SD * scale / spread],
            };
            let name = quoted(&matrix.names[k]);
            USABLE_SDS.contains(&sd).then_some([mean, sd]).ok_or_else(|| {
                Error::data(format!("the coefficient {name} would be too large or small: rescale its column or the response"))
            })
        };
        spreads.iter().enumerate().map(normal).collect()
    }
}

impl NormalPriors {
    /// Chooses the priors of all coefficients, and returns them with the rank of eta's design.
    pub(crate) fn new(design: &Design, remarks: &mut Vec<Remark>) -> Result<(Self, usize)> {
        let coefficients = design.coefficients();
        let mut rank = None;
        let mut normals = Vec::new();
        let mut centrings = Vec::new();
        for (part, matrix) in design.matrices().enumerate() {
            let spreads = Spreads::of(matrix, &design.weights, design.ranks(), remarks);
            rank.get_or_insert(spreads.rank);
            let parameter = part.checked_sub(1).map(|index| &design.parameters[index]);
            let is_ordinal = part == 0 && design.family.response() == Response::Ordinal;
            let mut centring = Centring::none(part, matrix.names.len(), &coefficients, is_ordinal);
            if let Some(sd) = design
                .specification
                .prior_sd
                .filter(|_| parameter.is_none_or(|own| own.has_formula))
            {
                normals.push(vec![[0.0, sd]; matrix.names.len()]);
            } else {
                let expected = parameter
                    .map_or_else(|| Expected::of_eta(design, remarks), Expected::of_parameter);
                normals.push(expected.normals(matrix, &spreads.sizes)?);
                centring.imbalances = spreads.imbalances;
                for (k, centre) in
                    centring.centres.iter_mut().enumerate().skip(1).filter(|_| matrix.has_intercept)
                {
                    *centre = design.moments(matrix.column(k).iter().copied()).mean;
                }
            }
            centrings.push(centring);
        }
        let [means, sds] = [0, 1]
            .map(|side| coefficients.iter().map(|&(_, part, k)| normals[part][k][side]).collect());
        let priors = NormalPriors { means, sds, centrings, own: Vec::new(), uncentred: Vec::new() };
        Ok((priors.with_statements(design)?, rank.unwrap_or(0)))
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
    fn with_statements(mut self, design: &Design) -> Result<Self> {
        let coefficients = design.coefficients();
        let names: Vec<String> = coefficients.iter().map(|(name, ..)| name.clone()).collect();
        let mut seen = std::collections::HashSet::new();
        if let Some(name) = names.iter().find(|name| !seen.insert(*name)) {
            return Err(Error::data(format!(
                "two coefficients would be named {}: rename a column",
                quoted(name)
            )));
        }
        let matrices: Vec<_> = design.matrices().collect();
        let is_intercept = |index: usize| {
            let (_, part, k) = coefficients[index];
            k == 0 && matrices[part].has_intercept
        };
        let is_slope = |index: usize| coefficients[index].1 == 0 && !is_intercept(index);
        self.own = statement::resolve(&design.specification.statements, &names, is_slope)?;
        for (index, own) in self.own.iter().enumerate() {
            let Some(OwnPrior { density, .. }) = own else { continue };
            let (_, part, k) = coefficients[index];
            let was_moved = self.centrings[part].release(k);
            match density {
                Some(density) => {
                    self.means[index] = density.location();
                    self.sds[index] = density.scale();
                    let has_slopes = matrices[part].names.len() > 1 || part == 0;
                    self.uncentred.extend(
                        (was_moved || (is_intercept(index) && has_slopes)).then_some(index),
                    );
                }
                None if was_moved => {
                    return Err(Error::usage(format!(
                        "the default prior of {} holds at the other columns' means, but a bound holds with them at 0. Centre those columns, or give it a density too",
                        quoted(&names[index])
                    )));
                }
                None => {}
            }
        }
        Ok(self)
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
        "inverse" if design.all_responses(|y| y > 0.0) => {
            (1.0 / mean, of_response(&f64::recip).mean)
        }
        "sqrt" if mean > 0.0 => (mean.sqrt(), of_response(&|y| y.max(0.0).sqrt()).spread()),
        _ => (0.0, 1.0),
    };
    (typical - offset, scale)
}
