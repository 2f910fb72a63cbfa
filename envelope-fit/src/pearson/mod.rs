//! Pearson's statistic for counts: the warning of overdispersion, and the scale of a quasi-likelihood.

mod scoring;

pub use scoring::CountFamily;

use crate::error::{Error, ErrorKind, Result};
use crate::message::{Message, Setting};
use crate::words::significant;
use crate::{Design, Remark};
use envelope_rt::nmath::pgamma;
use scoring::{LikelihoodFit, Link, TrialMoments};

/// At most about this share of data sets that do follow the family get a warning.
const FALSE_ALARMS: f64 = 1e-3;
/// A smaller dispersion would widen the intervals by less than a tenth.
const NOTABLE_DISPERSION: f64 = 1.2;

/// Pearson's statistic at the maximum-likelihood fit, as in R's `summary.glm`.
///
/// It is computed for the built-in Poisson and binomial families. A family of your own is taken for
/// one of those if it has the same name and link, and no parameter or further column.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pearson {
    /// The sum of the squared Pearson residuals.
    pub statistic: f64,
    /// The number of rows that have any weight, less the rank of the design.
    pub degrees_of_freedom: usize,
    /// The statistic over its degrees of freedom. It is about 1 if the family holds.
    pub dispersion: f64,
    /// Whether the log-likelihood is divided by the dispersion.
    pub scales_likelihood: bool,
}

/// Warns if Poisson or grouped binomial data vary more than their family allows.
pub fn check(design: &Design, rank: usize, remarks: &mut Vec<Remark>) -> Option<Pearson> {
    let is_grouped = design.ranks().any(design.trials.iter().flatten().any(|&trials| trials > 1.0));
    let family = CountFamily::of(&design.family)?;
    let remedy = match family {
        CountFamily::Poisson(_) if is_rate(design) => Setting::Quasi("poisson").into(),
        CountFamily::Poisson(_) if design.all_responses(|y| y >= 0.0 && y.fract() == 0.0) => {
            Message::from(Setting::Family("negative_binomial")) + " or " + Setting::Quasi("poisson")
        }
        CountFamily::Binomial(_) if is_grouped => Setting::Quasi("binomial").into(),
        _ => return None,
    };
    let freedom = design.weighted_rows().checked_sub(rank).filter(|&freedom| freedom > 0)?;
    let fit = LikelihoodFit::new(design, family)?;
    let pearson = Pearson::new(design, &fit, freedom, false);

    // A weight that is not a number of trials stands for that many identical rows.
    let copies = |row: usize| design.weights[row] / trials(design, row);
    let rows = design.ranks().sum(weighted(design).map(copies).sum());
    let residual_share = 1.0 - rank as f64 / rows.max(design.weighted_rows() as f64);
    let dispersion = pearson.statistic / (rows * residual_share);
    if dispersion > NOTABLE_DISPERSION && tail_chance(design, &fit, residual_share) < FALSE_ALARMS {
        let finding = format!(
            "the data are overdispersed, with a Pearson dispersion of {} where {} assumes 1, so the intervals are too narrow: use ",
            significant(dispersion, 3),
            design.family.name()
        );
        remarks.push(Remark::warning(Message::from(finding) + remedy));
    }
    Some(pearson)
}

/// Divides the log-likelihood by Pearson's dispersion. It returns `None` for a negative count, which
/// the model will refuse.
pub fn rescale(design: &mut Design, rank: usize) -> Result<Option<Pearson>> {
    if !design.all_responses(|y| y >= 0.0) {
        return Ok(None);
    }
    let refusal = |cause: &str| {
        let name = design.family.name();
        let problem = format!(
            "the dispersion of quasi{name} has no estimate, since {cause}: use fewer terms, or "
        );
        Error::new(ErrorKind::NoEstimate, Message::from(problem) + Setting::Family(name))
    };
    let family = CountFamily::of(&design.family).ok_or_else(|| refusal("it is not for counts"))?;
    let freedom = design.weighted_rows().saturating_sub(rank);
    if freedom == 0 {
        return Err(refusal("the model has a coefficient for each row"));
    }
    let fit = LikelihoodFit::new(design, family)
        .ok_or_else(|| refusal("the search for the maximum-likelihood fit failed"))?;
    if fit.is_exact {
        return Err(refusal("the model fits the data exactly"));
    }
    let pearson = Pearson::new(design, &fit, freedom, true);
    design.weights.iter_mut().for_each(|weight| *weight /= pearson.dispersion);
    if family == CountFamily::Poisson(Link::Log) {
        make_counts_whole(design);
    }
    Ok(Some(pearson))
}

/// The Poisson family takes only whole counts. Apart from a constant, `y eta - exp(eta)` is `y` times
/// the log-likelihood of a count of 1 at `eta - ln y`.
fn make_counts_whole(design: &mut Design) {
    for (row, y) in design.y.iter_mut().enumerate().filter(|(_, y)| y.fract() > 0.0) {
        design.weights[row] *= *y;
        design.offset[row] -= y.ln();
        *y = 1.0;
    }
}

impl Pearson {
    fn new(design: &Design, fit: &LikelihoodFit, freedom: usize, scales_likelihood: bool) -> Self {
        let term = |row: usize| {
            let TrialMoments { value, variance, .. } = fit.mean(row);
            design.weights[row] * (design.y[row] - value).powi(2) / variance
        };
        let statistic = design.ranks().sum(weighted(design).map(term).sum());
        let dispersion = statistic / freedom as f64;
        Pearson { statistic, degrees_of_freedom: freedom, dispersion, scales_likelihood }
    }
}

fn weighted(design: &Design) -> impl Iterator<Item = usize> {
    (0..design.y.len()).filter(|&row| design.weights[row] > 0.0)
}

fn is_rate(design: &Design) -> bool {
    design.family.name() == "poisson_rate"
}

/// The trials or the exposure behind a row's response.
fn trials(design: &Design, row: usize) -> f64 {
    let all = if is_rate(design) { Some(&design.weights) } else { design.trials.as_ref() };
    all.map_or(1.0, |trials| trials[row])
}

/// Returns the chance of residuals this large if the family holds.
///
/// The chi-squared distribution is far too narrow for small counts, where one event can add hundreds to the
/// statistic. So a row whose count has a variance below 1 is weighted by it, and the sum is compared with
/// the shifted gamma distribution that has its first three cumulants.
fn tail_chance(design: &Design, fit: &LikelihoodFit, residual_share: f64) -> f64 {
    let is_binomial = design.trials.is_some();
    let mut sum = 0.0;
    let mut cumulants = [0.0; 3];
    // A single outcome cannot be overdispersed.
    for row in weighted(design).filter(|&row| !is_binomial || trials(design, row) > 1.0) {
        let TrialMoments { value, variance, .. } = fit.mean(row);
        let trials = trials(design, row);
        let spread = trials * variance;
        // These are the count's standardised cumulants: the third squared, the fourth and the sixth.
        let pq = if is_binomial { variance } else { 0.0 };
        let skew = (1.0 - 4.0 * pq) / spread;
        let kurtosis = (1.0 - 6.0 * pq) / spread;
        let sixth = (1.0 - 30.0 * pq + 120.0 * pq * pq) / (spread * spread);

        let weight = design.weights[row] / trials * spread.min(1.0);
        sum += weight * trials * (design.y[row] - value).powi(2) / variance;
        cumulants[0] += weight;
        cumulants[1] += weight.powi(2) * (2.0 + kurtosis);
        cumulants[2] += weight.powi(3) * (8.0 + 12.0 * kurtosis + 10.0 * skew + sixth);
    }
    let sum = design.ranks().sum(sum);
    let [mean, variance, third] =
        cumulants.map(|cumulant| design.ranks().sum(cumulant) * residual_share);
    // The gamma is never shifted below 0.
    let scale = (0.5 * third / variance).max(variance / mean);
    let shape = variance / (scale * scale);
    pgamma(sum - mean + shape * scale, shape, scale, false, false)
}
