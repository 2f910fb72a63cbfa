//! Refuses a fit that is far too large, before any work that grows with the cube of its width.

use crate::failure::{Failure, Result};
use crate::options::FitOptions;
use envelope_fit::__private::{
    TriangularFactor, linear_predictor, ranks, response_mean, total_weight, weighted_rows,
};
use envelope_fit::Design;
use envelope_rt::FamilyInfo;
use envelope_rt::nalgebra::DMatrix;

/// The limit on draws times coefficients. It makes 2 GiB, which exist up to three times over.
const MAX_VALUES: usize = 1 << 28;
/// Under the weak default prior, a grid for more coefficients than this needs more cells than can be counted.
const MAX_EXACT: usize = 64;
/// The sampler has at most 2^42 cells, so no more axes than this can have a second tangent.
const MAX_SPLIT_AXES: usize = 42;
/// The sampler's default budget on a GPU, in rows evaluated. That on the CPU is smaller.
const LARGEST_BUDGET: f64 = 1e13;
/// The row-wise envelope is out of reach once the logarithm of its candidates per draw passes this.
const MAX_SLACK: f64 = 25.0;
/// A row of a family that is not about counts is taken to say at most as much as this many fair trials.
const MOST_TRIALS_PER_ROW: f64 = 100.0;
/// This many columns usually show that a model is too wide.
const FIRST_COLUMNS: usize = 128;

pub fn check_draws(draws: usize, width: usize) -> Result<()> {
    if draws.saturating_mul(width) > MAX_VALUES {
        let most = MAX_VALUES / width;
        return Err(Failure::usage(format!(
            "with {width} coefficients, `--draws` may be at most {most}"
        )));
    }
    Ok(())
}

/// Refuses a model that is plainly too wide for exact draws. One that passes may still be over the
/// sampler's budget.
pub fn check_exact(design: &Design, family: &FamilyInfo, options: &FitOptions) -> Result<()> {
    let width = design.names().len();
    if family.name() == "gaussian"
        || !options.prior.is_empty()
        || width <= MAX_EXACT
        || slack(design, family) < MAX_SLACK
    {
        return Ok(());
    }
    let default_budget = LARGEST_BUDGET / weighted_rows(design) as f64;
    let budget = options.budget.map_or(default_budget, |given| default_budget.max(given as f64));
    // The count of doublings is rough, so it must be twice what the budget allows.
    let most_doublings = 2.0 * (budget / options.draws as f64).log2().max(1.0);
    // More columns never make a model cheaper, so the first few that are too many settle it.
    let is_too_wide = |count: usize| {
        let triangle = TriangularFactor::new(ranks(design), design.weights(), count, |row, k| {
            design.x()[(row, k)]
        });
        match options.prior_sd {
            None => triangle.rank() > MAX_EXACT,
            Some(sd) => {
                doublings(&triangle, sd * curvature(design, family).sqrt()) > most_doublings
            }
        }
    };
    let first = width.min(FIRST_COLUMNS);
    let next = |&count: &usize| (count < width).then(|| width.min(2 * count));
    if std::iter::successors(Some(first), next).any(is_too_wide) {
        return Err(Failure::refused(format!(
            "{width} coefficients are too many for exact draws on these data: use `--method chains`"
        )));
    }
    Ok(())
}

/// Estimates the logarithm of the row-wise envelope's candidates per draw. For a logit it is about `p^1.5 / √n`.
fn slack(design: &Design, family: &FamilyInfo) -> f64 {
    let is_about_counts =
        ["binomial", "poisson", "poisson_rate", "negative_binomial"].contains(&family.name());
    let each = if is_about_counts { 4.0 * curvature(design, family) } else { MOST_TRIALS_PER_ROW };
    (design.names().len() as f64).powf(1.5) / (each * total_weight(design)).sqrt()
}

/// Returns the least number of times that the candidates for each draw double. An axis with one
/// tangent multiplies them by the
/// prior's sd over the posterior's, so a tight prior can leave a wide model cheap. `strength` is about that
/// ratio for a column of length 1.
fn doublings(triangle: &TriangularFactor, strength: f64) -> f64 {
    let width = triangle.matrix().ncols();
    let mut stacked = DMatrix::zeros(2 * width, width);
    stacked.rows_mut(0, width).copy_from(&(triangle.matrix() * strength));
    stacked.rows_mut(width, width).fill_diagonal(1.0);
    let mut ratios =
        Vec::from_iter(TriangularFactor::of(stacked).matrix().diagonal().iter().copied());
    ratios.sort_by(|a, b| b.total_cmp(a));
    ratios.iter().skip(MAX_SPLIT_AXES).map(|ratio| ratio.log2().clamp(0.0, 1.0)).sum()
}

/// Approximates the curvature of a typical row's log-likelihood, for each unit of weight.
fn curvature(design: &Design, family: &FamilyInfo) -> f64 {
    let mean = response_mean(design);
    match family.name() {
        "binomial" => mean * (1.0 - mean),
        "poisson" | "poisson_rate" => mean,
        "negative_binomial" => mean / (1.0 + mean),
        _ => linear_predictor(design).1.powi(-2),
    }
}
