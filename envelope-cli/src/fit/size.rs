//! Refuses a fit that is far too large, before any work that grows with the cube of its width.

use super::prior::linear_predictor;
use crate::design::Design;
use crate::design::least_squares::Triangle;
use crate::failure::{Failure, Outcome};
use envelope_rt::FamilyInfo;
use envelope_rt::nalgebra::DMatrix;

/// Draws times coefficients: 2 GiB, which exist up to three times over.
const MOST_VALUES: usize = 1 << 28;
/// Under the weak default prior, exact draws of more coefficients than this need more cells than can be counted.
const MOST_EXACT: usize = 64;
/// The sampler's 2^42 cells and a GPU's 2^37 candidates reach 79 doublings. The rest allows for a rough count.
const MOST_DOUBLINGS: f64 = 100.0;
/// This many columns usually show that a model is too wide.
const FIRST_COLUMNS: usize = 128;

pub fn check_draws(draws: usize, width: usize) -> Outcome<()> {
    if draws.saturating_mul(width) > MOST_VALUES {
        let most = MOST_VALUES / width;
        return Err(Failure::usage(format!(
            "with {width} coefficients, `--draws` may be at most {most}"
        )));
    }
    Ok(())
}

/// A model that passes may still be over the sampler's budget.
pub fn check_exact(design: &Design, family: &FamilyInfo, prior_sd: Option<f64>) -> Outcome<()> {
    let width = design.names.len();
    if family.name() == "gaussian" || width <= MOST_EXACT {
        return Ok(());
    }
    // More columns never make a model cheaper, so the first few that are too many settle it.
    let is_too_wide = |count: usize| {
        let triangle = Triangle::new(&design.weights, count, |row, k| design.x[(row, k)]);
        match prior_sd {
            None => triangle.rank() > MOST_EXACT,
            Some(sd) => {
                doublings(&triangle, sd * curvature(design, family).sqrt()) > MOST_DOUBLINGS
            }
        }
    };
    let first = width.min(FIRST_COLUMNS);
    let next = |&count: &usize| (count < width).then(|| width.min(2 * count));
    if std::iter::successors(Some(first), next).any(is_too_wide) {
        return Err(Failure::refused(format!(
            "{width} coefficients are too many for exact draws, whose cost doubles with each: use `--method nuts`"
        )));
    }
    Ok(())
}

/// Each axis multiplies the candidates by the prior's sd over the posterior's, or else doubles the cells.
/// A tight prior can thus leave a wide model cheap. `strength` is that ratio for a column of length 1.
fn doublings(triangle: &Triangle, strength: f64) -> f64 {
    let width = triangle.matrix().ncols();
    let mut stacked = DMatrix::zeros(2 * width, width);
    stacked.rows_mut(0, width).copy_from(&(triangle.matrix() * strength));
    stacked.rows_mut(width, width).fill_diagonal(1.0);
    let ratios = Triangle::of(stacked).matrix().diagonal();
    ratios.iter().map(|ratio| ratio.log2().clamp(0.0, 1.0)).sum()
}

/// About that of a typical row's log-likelihood, for each unit of weight.
fn curvature(design: &Design, family: &FamilyInfo) -> f64 {
    let mean = design.moments(design.y.iter().copied()).mean;
    match family.name() {
        "binomial" => mean * (1.0 - mean),
        "poisson" => mean,
        "negative_binomial" => mean / (1.0 + mean),
        _ => linear_predictor(design, family).1.powi(-2),
    }
}
