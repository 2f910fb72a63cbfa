//! How a free parameter follows from its predictor.

use envelope_shards::logistic;
use std::fmt;

/// Here the logistic function has rounded to 0 or 1.
const FURTHEST_LOGIT: f64 = 746.0;
/// A named link's predictor is looked for between powers of 2 with exponents up to this size.
const WIDEST_EXPONENT: i32 = 64;

/// The link between a free parameter and its predictor.
///
/// ```
/// let weibull = envelope_rt::families::TABLE.entry("weibull", "log")?;
/// let link = weibull.parameter_link("shape")?;
/// assert_eq!(link.value(0.0), 1.0);
/// assert_eq!(link.predictor(2.0), 2.0_f64.ln());
/// assert_eq!(link.applied_to("shape"), "log(shape)");
/// # Ok::<(), envelope_rt::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct ParameterLink(LinkKind);

#[derive(Clone, Copy)]
enum LinkKind {
    Identity,
    Exponential { bound: f64, sign: f64 },
    Logistic { low: f64, high: f64 },
    Named(&'static str, fn(f64) -> f64),
}

impl ParameterLink {
    #[doc(hidden)]
    pub const __IDENTITY: Self = ParameterLink(LinkKind::Identity);

    #[doc(hidden)]
    pub const fn __exponential(bound: f64, sign: f64) -> Self {
        ParameterLink(LinkKind::Exponential { bound, sign })
    }

    #[doc(hidden)]
    pub const fn __logistic(low: f64, high: f64) -> Self {
        ParameterLink(LinkKind::Logistic { low, high })
    }

    #[doc(hidden)]
    pub const fn __named(name: &'static str, inverse: fn(f64) -> f64) -> Self {
        ParameterLink(LinkKind::Named(name, inverse))
    }

    /// The link's name: `identity`, `log` for a parameter with one bound, `logit` for one with two, or the name
    /// that the declaration gives.
    pub fn name(&self) -> &'static str {
        match self.0 {
            LinkKind::Identity => "identity",
            LinkKind::Exponential { .. } => "log",
            LinkKind::Logistic { .. } => "logit",
            LinkKind::Named(name, _) => name,
        }
    }

    /// The predictor of a parameter with this name, as a formula such as `log(nu - 2)`.
    pub fn applied_to(&self, parameter: &str) -> String {
        let less = |bound: f64| match bound {
            0.0 => parameter.to_owned(),
            ..0.0 => format!("{parameter} + {}", -bound),
            _ => format!("{parameter} - {bound}"),
        };
        match self.0 {
            LinkKind::Identity => parameter.to_owned(),
            LinkKind::Exponential { bound, sign: ..0.0 } => format!("log({bound} - {parameter})"),
            LinkKind::Exponential { bound, .. } => format!("log({})", less(bound)),
            LinkKind::Logistic { low, high } if high - low == 1.0 => {
                format!("logit({})", less(low))
            }
            LinkKind::Logistic { low, high } => format!("logit(({}) / {})", less(low), high - low),
            LinkKind::Named(name, _) => format!("{name}({parameter})"),
        }
    }

    /// The parameter's value at this predictor.
    pub fn value(&self, predictor: f64) -> f64 {
        match self.0 {
            LinkKind::Identity => predictor,
            LinkKind::Exponential { bound, sign } => bound + sign * predictor.exp(),
            LinkKind::Logistic { low, high } => low + (high - low) * logistic(predictor),
            LinkKind::Named(_, inverse) => inverse(predictor),
        }
    }

    /// The predictor that gives this value. It is infinite at a bound, and NaN if there is none.
    pub fn predictor(&self, value: f64) -> f64 {
        match self.0 {
            LinkKind::Identity => value,
            LinkKind::Exponential { bound, sign } => (sign * (value - bound)).ln(),
            LinkKind::Logistic { low, high } => (value - low).ln() - (high - value).ln(),
            LinkKind::Named(_, inverse) => solve(inverse, value).unwrap_or(f64::NAN),
        }
    }

    /// What the joint form takes for a parameter that is fixed at this value: its input, and its predictor.
    pub(crate) fn fixed(&self, value: f64) -> (f64, f64) {
        match self.0 {
            LinkKind::Exponential { bound, sign } if sign * (value - bound) >= 0.0 => {
                (sign * (value - bound), 0.0)
            }
            LinkKind::Logistic { .. } => {
                (1.0, self.predictor(value).clamp(-FURTHEST_LOGIT, FURTHEST_LOGIT))
            }
            _ => (1.0, self.predictor(value)),
        }
    }
}

impl fmt::Debug for ParameterLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ParameterLink").field(&self.applied_to("x")).finish()
    }
}

/// Finds by bisection where a function takes a value. Positive arguments are tried first, since a link with a
/// domain has that there.
fn solve(function: fn(f64) -> f64, value: f64) -> Option<f64> {
    let sizes = || (-WIDEST_EXPONENT..=WIDEST_EXPONENT).map(|exponent| 2.0_f64.powi(exponent));
    let ladder: Vec<f64> = sizes().rev().chain(sizes().map(|size| -size)).collect();
    let is_below = |x: f64| function(x) < value;
    let crosses = |ends: &&[f64]| {
        ends.iter().all(|&x| !function(x).is_nan()) && is_below(ends[0]) != is_below(ends[1])
    };
    let &[mut one, mut other] = ladder.windows(2).find(crosses)? else { return None };
    for _ in 0..=f64::MANTISSA_DIGITS {
        let middle = one.midpoint(other);
        *if is_below(middle) == is_below(one) { &mut one } else { &mut other } = middle;
    }
    let found = if is_below(one) { other } else { one };
    ((function(found) - value).abs() <= 1e-9 * value.abs()).then_some(found)
}
