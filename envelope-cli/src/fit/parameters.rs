//! Estimates a family's parameters: the values at which the posterior's mode is highest.
//!
//! Newton's method runs on the scale of each parameter's link. At the mode the gradient in the coefficients is 0,
//! so the profile's slope is the plain derivative in the parameter.

use crate::failure::{Failure, Result};
use crate::remarks::Remarks;
use crate::terminal;
use envelope_fit::__private::significant;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Engine, FamilyInfo, Mode, Model, ParameterLink};

const MAX_STEPS: usize = 60;
const MAX_HALVINGS: i32 = 12;
/// The longest step in a predictor.
const LONGEST_STEP: f64 = 2.0;
/// The step in a predictor for finite differences of slopes.
const DIFFERENCE_STEP: f64 = 1e-4;
/// The search ends below this Newton decrement, the squared distance to the minimum in standard errors.
const TOLERANCE: f64 = 1e-11;
/// This decrement is accepted if rounding stops the descent.
const STALLED_TOLERANCE: f64 = 1e-5;
/// So is a decrement below this share of the objective, which rounding would hide.
const RELATIVE_ROUNDING: f64 = 1e-12;
/// A curvature below this puts a predictor's standard error above 30.
const FLAT_CURVATURE: f64 = 1e-3;

struct Profile<'a> {
    engine: &'a Engine,
    model: &'a mut Model,
    names: &'a [&'a str],
    links: Vec<ParameterLink>,
}

struct ProfilePoint {
    predictors: DVector<f64>,
    mode: Mode,
    slopes: DVector<f64>,
}

impl Profile<'_> {
    fn values(&self, predictors: &DVector<f64>) -> DVector<f64> {
        predictors.map_with_location(|k, _, predictor| self.links[k].value(predictor))
    }

    fn at(&mut self, predictors: DVector<f64>, near: &Mode) -> Result<ProfilePoint> {
        terminal::check_interruption()?;
        let values = self.values(&predictors);
        self.model.set_parameters(&Vec::from_iter(
            self.names.iter().copied().zip(values.iter().copied()),
        ))?;
        let [below, above] =
            [-1.0, 1.0].map(|side| self.values(&predictors.add_scalar(side * DIFFERENCE_STEP)));
        let rates = (above - below) / (2.0 * DIFFERENCE_STEP);
        let mode = self.engine.mode_near(self.model, near.point().as_slice())?;
        let point = DMatrix::from_row_slice(1, mode.point().len(), mode.point().as_slice());
        let out = self.engine.parameter_derivatives(self.model, self.names, &point)?;
        let slopes = out.derivatives().row(0).transpose().component_mul(&rates);
        if !slopes.iter().all(|slope| slope.is_finite()) {
            return Err(self.no_estimate(&predictors));
        }
        Ok(ProfilePoint { predictors, mode, slopes })
    }

    fn curvature(&mut self, here: &ProfilePoint) -> Result<DMatrix<f64>> {
        let mut matrix = DMatrix::zeros(self.names.len(), self.names.len());
        for (k, mut column) in matrix.column_iter_mut().enumerate() {
            let mut predictors = here.predictors.clone();
            predictors[k] += DIFFERENCE_STEP;
            column.copy_from(
                &((self.at(predictors, &here.mode)?.slopes - &here.slopes) / DIFFERENCE_STEP),
            );
        }
        Ok(matrix.symmetric_part())
    }

    fn lower(&mut self, here: &ProfilePoint, step: &DVector<f64>) -> Option<ProfilePoint> {
        let mut tries = (0..MAX_HALVINGS).filter_map(|halvings| {
            self.at(&here.predictors + step * 0.5_f64.powi(halvings), &here.mode).ok()
        });
        tries.find(|there| there.mode.value() < here.mode.value())
    }

    fn no_estimate(&self, predictors: &DVector<f64>) -> Failure {
        let values: Vec<_> = self
            .names
            .iter()
            .zip(self.values(predictors).iter())
            .map(|(name, &value)| format!("{name} = {}", significant(value, 3)))
            .collect();
        Failure::refused(format!(
            "the posterior has no highest mode, as when the model fits the data exactly; the search ended at {}. Give a value with `--param NAME=VALUE`",
            values.join(", ")
        ))
    }
}

/// Leaves the model at the estimates, and returns them with its mode.
pub fn estimate(
    engine: &Engine,
    family: &FamilyInfo,
    model: &mut Model,
    starts: &[(&str, f64)],
    remarks: &mut Remarks,
) -> Result<(Vec<f64>, Mode)> {
    let names = Vec::from_iter(starts.iter().map(|(name, _)| *name));
    let links: Vec<_> =
        names.iter().map(|name| family.parameter_link(name)).collect::<Result<_, _>>()?;
    let predictors =
        Vec::from_iter(links.iter().zip(starts).map(|(link, (_, start))| link.predictor(*start)));
    let mode = engine.mode(model)?;
    let mut profile = Profile { engine, model, names: &names, links };
    let mut here = profile.at(predictors.into(), &mode)?;
    for _ in 0..MAX_STEPS {
        let curvature = profile.curvature(&here)?;
        // Each axis is bounded by itself, so that one along which the profile is flat holds back no other.
        let eigen = curvature.clone().symmetric_eigen();
        let slopes = eigen.eigenvectors.tr_mul(&here.slopes);
        let lengths = slopes.zip_map(&eigen.eigenvalues, |slope, curvature| {
            let is_flat = slope.abs() < TOLERANCE;
            if is_flat {
                0.0
            } else {
                (-slope / curvature.abs()).clamp(-LONGEST_STEP, LONGEST_STEP)
            }
        });
        let decrement = -slopes.dot(&lengths);
        let step = eigen.eigenvectors * lengths;
        if let Some(there) = (decrement > TOLERANCE).then(|| profile.lower(&here, &step)).flatten()
        {
            here = there;
        } else if decrement < STALLED_TOLERANCE.max(RELATIVE_ROUNDING * here.mode.value().abs()) {
            for (name, _) in names
                .iter()
                .zip(&curvature.diagonal())
                .filter(|(_, curvature)| **curvature < FLAT_CURVATURE)
            {
                remarks.warnings.push(format!(
                    "the data do not bound {name}, so its estimate stands for a limit of the family"
                ));
            }
            let best = profile.at(here.predictors, &here.mode)?;
            return Ok((profile.values(&best.predictors).as_slice().to_vec(), best.mode));
        } else {
            break;
        }
    }
    terminal::check_interruption()?;
    Err(profile.no_estimate(&here.predictors))
}
