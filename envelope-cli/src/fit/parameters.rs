//! Estimates a family's parameters: the values at which the posterior's mode is highest.
//!
//! Each built-in parameter is positive, so Newton's method runs on their logarithms. At the mode the
//! gradient in the coefficients is 0, so the profile's slope is the plain derivative in the parameter.

use crate::failure::{Failure, Result};
use crate::remarks::Remarks;
use crate::terminal;
use envelope_fit::__private::{response_mean, response_spread, significant};
use envelope_fit::Design;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Engine, FamilyInfo, Mode, Model};

const MAX_STEPS: usize = 60;
const MAX_HALVINGS: i32 = 12;
/// The longest step in a logarithm.
const LONGEST_STEP: f64 = 2.0;
/// The step in a logarithm for finite differences of slopes.
const DIFFERENCE_STEP: f64 = 1e-4;
/// The search ends below this Newton decrement, the squared distance to the minimum in standard errors.
const TOLERANCE: f64 = 1e-11;
/// This decrement is accepted if rounding stops the descent.
const STALLED_TOLERANCE: f64 = 1e-5;
/// So is a decrement below this share of the objective, which rounding would hide.
const RELATIVE_ROUNDING: f64 = 1e-12;
/// The search for `nu` or `phi` starts at this moderate value.
const MODERATE_SHAPE: f64 = 5.0;
/// A curvature below this puts a logarithm's standard error above 30.
const FLAT_CURVATURE: f64 = 1e-3;

/// Returns where the search starts, which is at errors wide enough that no row is an outlier.
pub fn start(design: &Design, family: &FamilyInfo, name: &str) -> f64 {
    let mean = || response_mean(design);
    match (family.name(), name) {
        ("gaussian", _) => response_spread(design).powi(2),
        ("inverse_gaussian", _) if mean() > 0.0 => 1.0 / mean(),
        (_, "sigma") => response_spread(design),
        (_, "nu" | "phi") => MODERATE_SHAPE,
        _ => 1.0,
    }
}

struct Profile<'a> {
    engine: &'a Engine,
    model: &'a mut Model,
    names: &'a [&'a str],
}

struct ProfilePoint {
    logs: DVector<f64>,
    mode: Mode,
    slopes: DVector<f64>,
}

impl Profile<'_> {
    fn at(&mut self, logs: DVector<f64>, near: &Mode) -> Result<ProfilePoint> {
        terminal::check_interruption()?;
        let values = logs.map(f64::exp);
        self.names
            .iter()
            .zip(&values)
            .try_for_each(|(name, &value)| self.model.set_parameter(name, value))?;
        let mode = self.engine.mode_near(self.model, near.point().as_slice())?;
        let point = DMatrix::from_row_slice(1, mode.point().len(), mode.point().as_slice());
        let out = self.engine.parameter_derivatives(self.model, self.names, &point)?;
        let slopes = out.derivatives().row(0).transpose().component_mul(&values);
        if !slopes.iter().all(|slope| slope.is_finite()) {
            return Err(self.no_estimate(&logs));
        }
        Ok(ProfilePoint { logs, mode, slopes })
    }

    fn curvature(&mut self, here: &ProfilePoint) -> Result<DMatrix<f64>> {
        let mut matrix = DMatrix::zeros(self.names.len(), self.names.len());
        for (k, mut column) in matrix.column_iter_mut().enumerate() {
            let mut logs = here.logs.clone();
            logs[k] += DIFFERENCE_STEP;
            column
                .copy_from(&((self.at(logs, &here.mode)?.slopes - &here.slopes) / DIFFERENCE_STEP));
        }
        Ok(matrix.symmetric_part())
    }

    fn lower(&mut self, here: &ProfilePoint, step: &DVector<f64>) -> Option<ProfilePoint> {
        let mut tries = (0..MAX_HALVINGS).filter_map(|halvings| {
            self.at(&here.logs + step * 0.5_f64.powi(halvings), &here.mode).ok()
        });
        tries.find(|there| there.mode.value() < here.mode.value())
    }

    fn no_estimate(&self, logs: &DVector<f64>) -> Failure {
        let values: Vec<_> = self
            .names
            .iter()
            .zip(logs)
            .map(|(name, log)| format!("{name} = {}", significant(log.exp(), 3)))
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
    model: &mut Model,
    starts: &[(&str, f64)],
    remarks: &mut Remarks,
) -> Result<(Vec<f64>, Mode)> {
    let (names, logs): (Vec<&str>, Vec<f64>) =
        starts.iter().map(|(name, start)| (*name, start.ln())).unzip();
    let mode = engine.mode(model)?;
    let mut profile = Profile { engine, model, names: &names };
    let mut here = profile.at(logs.into(), &mode)?;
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
            let best = profile.at(here.logs, &here.mode)?;
            return Ok((best.logs.iter().map(|log| log.exp()).collect(), best.mode));
        } else {
            break;
        }
    }
    terminal::check_interruption()?;
    Err(profile.no_estimate(&here.logs))
}
