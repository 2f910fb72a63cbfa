//! The posterior in coordinates where it is about standard normal and the prior's axes are independent.

use super::fit::{Fit, Scale};
use super::newton::{View, spreads};
use super::refusals::imprecise;
use super::rows::{LikelihoodTerms, Rows};
use super::terms::Terms;
use crate::backend::cells::CellGrid;
use crate::backend::partition::Partition;
use crate::model::blocks;
use crate::{Error, Model};
use envelope_shards::M_LN_SQRT_2PI;
use nalgebra::{DMatrix, DVector};
use std::ops::Range;
use std::sync::Arc;

/// The most rounding error in `f` under which draws still count as exact.
pub const MOST_NOISE: f64 = 1e-3;
/// The most that the prior's precision may have off its diagonal, where the posterior's is 1.
const MOST_COUPLING: f64 = 1e-13;
/// Beyond this many of the fit's standard deviations, that coupling would show.
const FURTHEST_DRAW: f64 = 1e5;

/// The standard coordinates of one fit. It holds nothing for each row, so several can be kept.
pub struct Scaling {
    /// The fit, with its axes ordered from the one that the data inform most to the one that they inform
    /// least.
    pub fit: Fit,
    /// The prior's precision on each axis, between 0 and about 1.
    pub precisions: Vec<f64>,
    /// The slopes of the negative log-likelihood at the centre.
    pub slopes: DVector<f64>,
    /// The mode, if steep rises in `f` put it off centre. Only at the mode does the Hessian reflect all of
    /// them.
    pub corner: Option<DVector<f64>>,
    /// The log evidence, less the log of the integral over `z` of the density that is 1 at the centre.
    pub log_scale: f64,
    /// The negative log-likelihood at the centre, less its constant.
    value: f64,
    /// The approximate rounding error of `f`.
    noise: f64,
}

/// A model in those coordinates, which takes a copy of its records.
pub struct Standard {
    pub rows: Arc<Rows>,
    pub scaling: Arc<Scaling>,
    /// A view that shares its records with `model`.
    pub view: View,
    /// The model whose `f` is the negative log-likelihood at `z`, less that at the centre.
    pub model: Model,
}

impl Scaling {
    /// Also checks each row for signs that it is not log-concave.
    pub fn new(rows: &Rows, fit: Fit) -> Result<Self, Error> {
        Scaling::of(rows, fit, true)
    }

    /// For a method that does not rely on log-concavity.
    pub fn unchecked(rows: &Rows, fit: Fit) -> Result<Self, Error> {
        Scaling::of(rows, fit, false)
    }

    fn of(rows: &Rows, mut fit: Fit, checks_concavity: bool) -> Result<Self, Error> {
        rows.monitor.check()?;
        let view = rotate(rows, &mut fit)?;
        let Model { records, singles, .. } = &rows.model;
        let reach = fit.frame.centre.abs() + fit.frame.basis.abs().column_sum();
        let sum_part = |part: Range<usize>| {
            let mut value = 0.0;
            let mut slopes = DVector::zeros(reach.len());
            let mut squares_from_etas = 0.0;
            for block in blocks(part) {
                let design = view.design(&block);
                let etas = view.offsets(&block);
                let terms = LikelihoodTerms::plain(rows).derivatives(&block, &etas);
                if checks_concavity {
                    rows.check_concavity(&block, &etas, &spreads(&design))?;
                }
                value += terms.value;
                slopes.gemv_tr(1.0, &design, &terms.slopes, 1.0);
                let sensitivities =
                    terms.slopes.abs() + terms.curvatures.rows(0, etas.len()).abs().map(f64::sqrt);
                squares_from_etas +=
                    records.eta_sizes(&block, &reach).component_mul(&sensitivities).norm_squared();
            }
            Ok((value, slopes, squares_from_etas))
        };
        let parts = records.by_parts(sum_part).into_iter().collect::<Result<Vec<_>, Error>>();
        let parts = rows.ranks().agree(parts)?;
        rows.monitor.check()?;
        let start = (0.0, DVector::zeros(reach.len()), 0.0);
        let (value, mut slopes, squares_from_etas) =
            parts.into_iter().fold(start, |a, b| (a.0 + b.0, a.1 + b.1, a.2 + b.2));
        rows.monitor.add_up(slopes.as_mut_slice());
        let [value, squares_from_etas] =
            [value, squares_from_etas].map(|own| rows.ranks().sum(own));
        let noise = f64::EPSILON * (value.abs() + squares_from_etas.sqrt());
        if noise.is_nan() || noise > MOST_NOISE {
            return Err(imprecise(&format!("f has a rounding error of about {noise:.1e}")));
        }

        let prior_scale = rows.prior_root.diagonal().map(f64::ln).sum()
            - reach.len() as f64 * M_LN_SQRT_2PI
            + singles.log_scale
            - rows.model.log_chance_of_order()?;
        let at_centre = value + rows.model.whole_constant() + view.prior_value;
        let is_walled = fit.scale == Scale::Moments && !fit.has_edges && !fit.has_kinks;
        let locate =
            || fit.frame.basis.clone().full_piv_lu().solve(&(&fit.mode - &fit.frame.centre));
        Ok(Scaling {
            corner: is_walled.then(locate).flatten(),
            precisions: view.prior_precision.diagonal().iter().map(|p| p.max(1e-300)).collect(),
            log_scale: prior_scale + fit.frame.log_determinant - at_centre,
            slopes,
            fit,
            value,
            noise,
        })
    }

    /// How far a candidate may be above the envelope by rounding alone.
    pub fn tolerance(&self, model: &Model) -> f64 {
        1e-6 + self.noise * (16.0 + 0.25 * (model.all_records() as f64).sqrt())
    }

    /// The distance from the centre beyond which rounding would make a draw inexact.
    pub fn furthest(&self) -> f64 {
        FURTHEST_DRAW.min(100.0 * MOST_NOISE / self.noise)
    }
}

impl Standard {
    pub fn new(rows: Arc<Rows>, scaling: Arc<Scaling>) -> Result<Self, Error> {
        let view = View::new(&rows, &scaling.fit.frame).converted()?;
        let mut model = rows.model.detached();
        model.records = view.records().clone();
        model.constants.set_constant(if model.is_first_part() { -scaling.value } else { 0.0 });
        model.prior.fill(0.0);
        Ok(Standard { rows, scaling, view, model })
    }

    /// The logarithm of the integral over `z` of the density that is 1 at the centre, if the posterior is
    /// normal.
    pub fn log_normal_mass(&self) -> f64 {
        self.model.coefficients as f64 * M_LN_SQRT_2PI
    }

    /// What a back end needs in order to hold these cells.
    pub fn grid(&self, partition: &Arc<Partition>) -> Arc<CellGrid> {
        Arc::new(CellGrid {
            model: self.model.clone(),
            partition: partition.clone(),
            tolerance: self.scaling.tolerance(&self.model),
            monitor: self.rows.monitor.clone(),
        })
    }

    /// Refuses points that are too far from the centre. Rounding grows with that distance, and a posterior
    /// can reach far beyond its fit.
    pub fn check_reach(&self, points: &[f64]) -> Result<(), Error> {
        let limit = self.scaling.furthest();
        if points.iter().fold(false, |is_far, z| is_far | (z.abs() > limit)) {
            return Err(imprecise("the posterior is far wider than its curvature at the mode"));
        }
        Ok(())
    }
}

/// Turns the frame to the prior's principal axes, which leaves the Hessian the identity.
fn rotate(rows: &Rows, fit: &mut Fit) -> Result<View, Error> {
    let coefficients = rows.model.coefficients;
    let mut view = View::new(rows, &fit.frame);
    for _ in 0..4 {
        let is_finite = view.prior_precision.iter().all(|entry| entry.is_finite());
        let eigen = is_finite
            .then(|| view.prior_precision.try_symmetric_eigen(f64::EPSILON, 100 * coefficients));
        let Some(Some(eigen)) = eigen else { break };
        let mut order: Vec<usize> = (0..coefficients).collect();
        order.sort_by(|&j, &k| eigen.eigenvalues[j].total_cmp(&eigen.eigenvalues[k]));
        fit.frame.basis *= eigen.eigenvectors.select_columns(&order);
        view = View::new(rows, &fit.frame);
        let coupling =
            &view.prior_precision - DMatrix::from_diagonal(&view.prior_precision.diagonal());
        if coupling.amax() <= MOST_COUPLING {
            return Ok(view);
        }
    }
    Err(imprecise("the prior's precision is too nearly singular to be diagonalised"))
}
