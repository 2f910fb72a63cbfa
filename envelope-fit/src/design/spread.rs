//! The size of a typical change in each column, to which the default prior is scaled.

use super::least_squares::TriangularFactor;
use super::matrix::DesignMatrix;
use crate::Remark;
use crate::words::listed;
use envelope_rt::Ranks;
use std::collections::BTreeMap;

pub struct Spreads {
    /// For each column, an indicator's range or the sd of a covariate's residuals on the other
    /// columns.
    pub sizes: Vec<f64>,
    /// This is empty unless some covariate is far from its usual values where an indicator is on.
    pub imbalances: Vec<Imbalance>,
    pub rank: usize,
}

/// An indicator's coefficient in the regression of a covariate on all indicators.
#[derive(Clone)]
pub struct Imbalance {
    pub indicator: usize,
    pub covariate: usize,
    pub slope: f64,
}

impl Spreads {
    /// Measures the columns, and warns of any that others span.
    pub fn of(
        design: &DesignMatrix,
        weights: &[f64],
        ranks: &Ranks,
        remarks: &mut Vec<Remark>,
    ) -> Self {
        let width = design.names.len();
        let total = ranks.sum(weights.iter().sum());
        let shares: Vec<f64> = weights.iter().map(|weight| weight / total).collect();
        let triangle = TriangularFactor::new(ranks, &shares, width, |row, k| design.x[(row, k)]);
        let own = triangle.own_lengths();
        let aliased: Vec<_> =
            (0..width).filter(|&k| own[k].is_none()).map(|k| &design.names[k]).collect();
        if !aliased.is_empty() {
            let aliased = listed(&aliased);
            remarks.push(Remark::warning(format!(
"the data cannot tell {aliased} from earlier terms, so the prior decides between them"
)));
        }

        let pairs: Vec<_> = (0..width).map(|k| two_values(design, weights, k, ranks)).collect();
        // Without an intercept, a column of 2019 and 2020 carries a level as well as a difference.
        let is_indicator = |&k: &usize| {
            pairs[k].is_some_and(|[one, other]| {
                design.has_intercept || one == other || one == 0.0 || other == 0.0
            })
        };
        let (indicators, covariates): (Vec<_>, Vec<_>) = (0..width).partition(is_indicator);
        let dilutions = dilutions(design, &shares, &covariates, ranks);
        let size = |k: usize| {
            let range = pairs[k].map(|[one, other]| (one - other).abs());
            if let Some([value, _]) = pairs[k].filter(|_| is_indicator(&k)) {
                return range
                    .into_iter()
                    .chain([value.abs()])
                    .find(|size| *size > 0.0)
                    .unwrap_or(1.0);
            }
            // The column's whole sd would be too large for `year^2` beside `year`, and the prior
            // would shrink both to nothing.
            let spread = own[k].unwrap_or_else(|| {
                Moments::of(design.column(k).iter().copied(), weights, ranks).sd
            });
            range.map_or(spread / dilutions[k], |range| range.max(spread))
        };
        let sizes: Vec<f64> = (0..width).map(size).collect();

        let levels = usize::from(design.has_intercept)..indicators.len();
        let mut imbalances = Vec::new();
        let mut is_imbalanced = false;
        if !levels.is_empty() && !covariates.is_empty() {
            let order = [&indicators[..], &covariates].concat();
            let sorted = TriangularFactor::of(triangle.matrix().select_columns(&order));
            let residuals = sorted.matrix().view_range(levels.end.., levels.end..);
            for (index, slopes) in sorted.regressions(levels.end).iter().enumerate() {
                let covariate = covariates[index];
                let within = residuals.column(index).norm() / dilutions[covariate];
                for level in levels.clone() {
                    let indicator = indicators[level];
                    is_imbalanced |= slopes[level].abs() * sizes[indicator] > within;
                    imbalances.push(Imbalance { indicator, covariate, slope: slopes[level] });
                }
            }
        }
        imbalances.retain(|_| is_imbalanced);
        Spreads { sizes, imbalances, rank: triangle.rank() }
    }
}

/// Returns a column's values in the rows that have weight, if it has at most two. A constant's value
/// is returned twice.
fn two_values(design: &DesignMatrix, weights: &[f64], k: usize, ranks: &Ranks) -> Option<[f64; 2]> {
    let rows = design.column(k).iter().zip(weights);
    let values = rows.filter(|(_, weight)| **weight > 0.0).map(|(value, _)| *value);
    match first_distinct(values, 3, ranks)[..] {
        [only] => Some([only; 2]),
        [one, other] => Some([one, other]),
        _ => None,
    }
}

/// Returns up to `most` different values, as they first occur on the ranks in turn.
pub fn first_distinct(values: impl Iterator<Item = f64>, most: usize, ranks: &Ranks) -> Vec<f64> {
    let firsts = |values: &mut dyn Iterator<Item = f64>| {
        let mut found = Vec::new();
        while found.len() < most
            && let Some(next) = values.next()
        {
            if !found.contains(&next) {
                found.push(next);
            }
        }
        found
    };
    firsts(&mut ranks.gather(&firsts(&mut { values })).into_iter().flatten())
}

/// Returns the factor by which each covariate's spread is understated when under half of the rows
/// inform its slope.
fn dilutions(
    design: &DesignMatrix,
    shares: &[f64],
    covariates: &[usize],
    ranks: &Ranks,
) -> Vec<f64> {
    let mut informing = vec![1.0; design.names.len()];
    let mut groups: BTreeMap<&[usize], Vec<usize>> = BTreeMap::new();
    for &k in covariates {
        let column = design.column(k);
        let usual = if design.has_intercept { majority(column, shares, ranks) } else { 0.0 };
        let unusual = column.iter().zip(shares).filter(|(value, _)| **value != usual);
        informing[k] = ranks.sum(unusual.map(|(_, share)| share).sum());
        groups.entry(&design.covariates[k]).or_default().push(k);
    }
    // Beside `gb:x` and `gc:x`, only the rows of the base level inform the slope of `x`, and they may be few.
    for group in groups.values().filter(|group| group.len() > 1) {
        let is_on = |row: usize, index: usize| f64::from(design.x[(row, group[index])] != 0.0);
        let lengths = TriangularFactor::new(ranks, shares, group.len(), is_on).own_lengths();
        for (&k, length) in group.iter().zip(lengths) {
            informing[k] = length.map_or(informing[k], |length| length * length);
        }
    }
    informing.into_iter().map(|share: f64| (2.0 * share).min(1.0).sqrt()).collect()
}

/// Finds the value that has over half of the weight, if one has, by Boyer and Moore's vote.
fn majority(values: &[f64], weights: &[f64], ranks: &Ranks) -> f64 {
    let vote = |[leader, lead]: [f64; 2], [value, weight]: [f64; 2]| {
        let lead = lead + if value == leader { weight } else { -weight };
        if lead < 0.0 { [value, -lead] } else { [leader, lead] }
    };
    let own =
        values.iter().zip(weights).map(|(&value, &weight)| [value, weight]).fold([0.0; 2], vote);
    ranks.gather(&[own]).into_iter().flatten().fold([0.0; 2], vote)[0]
}

/// A mean and a standard deviation, weighted by the rows' weights.
pub struct Moments {
    pub mean: f64,
    pub sd: f64,
}

impl Moments {
    /// Returns a positive scale: the standard deviation, or a constant's absolute value, or 1.
    pub fn spread(&self) -> f64 {
        [self.sd, self.mean.abs()].into_iter().find(|size| *size > 0.0).unwrap_or(1.0)
    }

    /// Computes the weighted moments of one value for each row of every rank.
    pub fn of(values: impl Iterator<Item = f64>, weights: &[f64], ranks: &Ranks) -> Moments {
        // Welford's updates leave a constant column a spread of exactly 0. They also join whole parts.
        let join = |[total, mean, squares]: [f64; 3], [weight, value, within]: [f64; 3]| {
            if weight <= 0.0 {
                return [total, mean, squares];
            }
            let distance = value - mean;
            let mean = mean + weight / (total + weight) * distance;
            [total + weight, mean, squares + within + weight * distance * (value - mean)]
        };
        let own =
            values.zip(weights).map(|(value, &weight)| [weight, value, 0.0]).fold([0.0; 3], join);
        let [total, mean, squares] =
            ranks.gather(&[own]).into_iter().flatten().fold([0.0; 3], join);
        Moments { mean, sd: (squares / total).sqrt() }
    }
}
