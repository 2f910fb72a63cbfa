//! The maximum-likelihood means of Poisson and binomial rows, by Fisher scoring.
//!
//! Pearson's statistic needs each row's mean, and must not count a prior's pull as misfit.

use crate::design::Design;
use crate::design::least_squares::TriangularFactor;
use envelope_rt::FamilyInfo;
use envelope_rt::nalgebra::DVector;
use envelope_rt::nmath::{dnorm4, pnorm5};
use std::f64::consts::PI;

const MAX_STEPS: usize = 100;
const MAX_HALVINGS: i32 = 30;
/// The search ends when a step gains less than this share of the deviance.
const TOLERANCE: f64 = 1e-10;
/// A deviance below this share of the total count means that the model fits the data exactly.
const EXACT: f64 = 1e-13;

/// The mean of a Poisson row stays above this, so that its weight stays finite.
const LEAST_MEAN: f64 = 1e-100;
/// The search starts at each count plus this share of the mean count, since 0 has no logarithm.
const START_SHIFT: f64 = 0.1;

/// A family whose variance follows from its mean in a known way.
#[derive(Clone, Copy, PartialEq)]
pub enum CountFamily {
    Poisson(Link),
    Binomial(Link),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Identity,
    Log,
    Sqrt,
    Logit,
    Probit,
    Cloglog,
    Cauchit,
}

impl CountFamily {
    /// Recognises the built-in forms. Any other link or argument would make the statistic wrong.
    pub fn of(family: &FamilyInfo) -> Option<Self> {
        if family.parameters().chain(family.columns()).next().is_some() {
            return None;
        }
        Some(match (family.name(), family.link()) {
            ("poisson" | "poisson_rate", "log") => CountFamily::Poisson(Link::Log),
            ("poisson" | "poisson_rate", "identity") => CountFamily::Poisson(Link::Identity),
            ("poisson" | "poisson_rate", "sqrt") => CountFamily::Poisson(Link::Sqrt),
            ("binomial", "log") => CountFamily::Binomial(Link::Log),
            ("binomial", "logit") => CountFamily::Binomial(Link::Logit),
            ("binomial", "probit") => CountFamily::Binomial(Link::Probit),
            ("binomial", "cloglog") => CountFamily::Binomial(Link::Cloglog),
            ("binomial", "cauchit") => CountFamily::Binomial(Link::Cauchit),
            _ => return None,
        })
    }

    fn is_poisson(self) -> bool {
        matches!(self, CountFamily::Poisson(_))
    }
}

/// The mean and variance of one trial at a linear predictor, and the mean's slope in it.
pub struct TrialMoments {
    pub value: f64,
    pub variance: f64,
    slope: f64,
}

/// Chances stay clear of 0 and 1, as in R, so that separated rows keep a finite weight. The mean is NaN outside the
/// link's domain.
fn mean(family: CountFamily, eta: f64) -> TrialMoments {
    let (CountFamily::Poisson(link) | CountFamily::Binomial(link)) = family;
    let (value, slope) = match link {
        Link::Identity | Link::Sqrt if eta < 0.0 => (f64::NAN, f64::NAN),
        Link::Log if eta > 0.0 && !family.is_poisson() => (f64::NAN, f64::NAN),
        Link::Identity => (eta, 1.0),
        Link::Log => (eta.exp(), eta.exp()),
        Link::Sqrt => (eta * eta, 2.0 * eta),
        Link::Probit => (pnorm5(eta, 0.0, 1.0, true, false), dnorm4(eta, 0.0, 1.0, false)),
        Link::Cloglog => (-(-eta.exp()).exp_m1(), (eta - eta.exp()).exp()),
        Link::Cauchit => (0.5 + eta.atan() / PI, 1.0 / (PI * (1.0 + eta * eta))),
        Link::Logit => (1.0 / (1.0 + (-eta).exp()), 0.25 / (0.5 * eta).cosh().powi(2)),
    };
    if family.is_poisson() {
        let value = value.clamp(LEAST_MEAN, f64::INFINITY);
        return TrialMoments { value, variance: value, slope: slope.max(LEAST_MEAN) };
    }
    let value = value.clamp(f64::EPSILON, 1.0 - f64::EPSILON);
    TrialMoments { value, variance: value * (1.0 - value), slope: slope.max(f64::EPSILON) }
}

pub struct LikelihoodFit {
    family: CountFamily,
    etas: DVector<f64>,
    /// Whether every row is fitted to within rounding.
    pub is_exact: bool,
}

impl LikelihoodFit {
    /// Returns `None` if the search fails.
    pub fn new(design: &Design, family: CountFamily) -> Option<LikelihoodFit> {
        let typical = design.moments(design.y.iter().copied()).mean;
        let unit = if family.is_poisson() && typical > 0.0 { typical } else { 1.0 };
        let floor = EXACT * unit * design.total_weight();

        // The first step starts from the data themselves, which no coefficients need give.
        let start = |row: usize, _| match family {
            CountFamily::Poisson(Link::Log) => (design.y[row] + START_SHIFT * unit).ln(),
            // These links have a domain, which a first step of equal weights is the likeliest to stay in.
            CountFamily::Poisson(Link::Sqrt) => unit.sqrt(),
            CountFamily::Poisson(_) => unit,
            CountFamily::Binomial(Link::Log) => typical.clamp(0.01, 0.99).ln(),
            CountFamily::Binomial(_) => 2.0 * design.y[row] - 1.0,
        };
        let start = DVector::from_fn(design.y.len(), start);
        let offset = DVector::from_column_slice(&design.offset);
        let mut etas = step(design, family, &start, &offset) + offset;
        let mut least = deviance(design, family, &etas);
        // Without offsets, an intercept can give that constant start itself.
        if least.is_nan()
            && design.matrix.has_intercept
            && design.ranks().all(design.offset.iter().all(|&offset| offset == 0.0))
        {
            least = deviance(design, family, &start);
            etas = start;
        }
        for _ in 0..MAX_STEPS {
            if !least.is_finite() {
                return None;
            }
            if least <= floor {
                return Some(LikelihoodFit { family, etas, is_exact: true });
            }
            let direction = step(design, family, &etas, &etas);
            let before = least;
            for halvings in 0..MAX_HALVINGS {
                let trial = &etas + &direction * 0.5_f64.powi(halvings);
                let value = deviance(design, family, &trial);
                if value < least {
                    etas = trial;
                    least = value;
                    break;
                }
            }
            if before - least <= TOLERANCE * least {
                return Some(LikelihoodFit { family, etas, is_exact: false });
            }
        }
        None
    }

    pub fn mean(&self, row: usize) -> TrialMoments {
        mean(self.family, self.etas[row])
    }
}

/// Returns the change to the linear predictors `from` that best fits the working response at `etas`.
fn step(
    design: &Design,
    family: CountFamily,
    etas: &DVector<f64>,
    from: &DVector<f64>,
) -> DVector<f64> {
    let working = |row: usize| {
        if design.weights[row] == 0.0 {
            return (0.0, 0.0);
        }
        let TrialMoments { value, variance, slope } = mean(family, etas[row]);
        let response = etas[row] - from[row] + (design.y[row] - value) / slope;
        (design.weights[row] * slope / variance * slope, response)
    };
    let (weights, response): (Vec<f64>, Vec<f64>) = (0..etas.len()).map(working).unzip();
    let width = design.matrix.x.ncols();
    let entry =
        |row: usize, k: usize| if k < width { design.matrix.x[(row, k)] } else { response[row] };
    &design.matrix.x
        * &TriangularFactor::new(design.ranks(), &weights, width + 1, entry).regressions(width)[0]
}

fn deviance(design: &Design, family: CountFamily, etas: &DVector<f64>) -> f64 {
    // This is `y ln(y / mean) - y + mean`, in a form that keeps its digits where the two are close.
    let divergence = |y: f64, mean: f64| match y > 0.0 {
        true if mean > 0.5 * y => mean - y - y * ((mean - y) / y).ln_1p(),
        true => mean - y + y * (y / mean).ln(),
        false => mean,
    };
    let of_row = |row: usize| {
        let y = design.y[row];
        let mean = mean(family, etas[row]).value;
        let failures = if family.is_poisson() { 0.0 } else { divergence(1.0 - y, 1.0 - mean) };
        2.0 * design.weights[row] * (divergence(y, mean) + failures)
    };
    design.ranks().sum((0..etas.len()).filter(|&row| design.weights[row] > 0.0).map(of_row).sum())
}
