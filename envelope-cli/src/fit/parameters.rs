//! Estimates a family's parameters: the values at which the posterior's mode is highest.
//!
//! Each built-in parameter is positive, so Newton's method runs on their logarithms. At the mode the
//! gradient in the coefficients is 0, so the profile's slope is the plain derivative in the parameter.

use crate::failure::{Failure, Outcome};
use crate::remarks::Remarks;
use crate::terminal;
use envelope_fit::__private::{response_mean, response_spread, significant};
use envelope_fit::Design;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Engine, FamilyInfo, Mode, Model};

const MOST_STEPS: usize = 60;
/// In a logarithm: the longest step, and the one for differences of slopes.
const LONGEST_STEP: f64 = 2.0;
const NUDGE: f64 = 1e-4;
/// Newton's decrement, the squared distance to the minimum in standard errors: enough, and enough if
/// rounding stops the descent.
const REACHED: f64 = 1e-11;
const NEAR: f64 = 1e-5;
/// A curvature below this puts a logarithm's standard error above 30.
const FLAT: f64 = 1e-3;

/// Where the search starts: at errors wide enough that no row is an outlier.
pub fn start(design: &Design, family: &FamilyInfo, name: &str) -> f64 {
    let mean = || response_mean(design);
    match (family.name(), name) {
        ("gaussian", _) => response_spread(design).powi(2),
        ("inverse_gaussian", _) if mean() > 0.0 => 1.0 / mean(),
        (_, "sigma") => response_spread(design),
        (_, "nu" | "phi") => 5.0,
        _ => 1.0,
    }
}

struct Profile<'a> {
    engine: &'a Engine,
    model: &'a mut Model,
    names: &'a [&'a str],
}

struct Point {
    logs: DVector<f64>,
    mode: Mode,
    slopes: DVector<f64>,
}

impl Profile<'_> {
    fn at(&mut self, logs: DVector<f64>, near: &Mode) -> Outcome<Point> {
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
        Ok(Point { logs, mode, slopes })
    }

    fn curvature(&mut self, here: &Point) -> Outcome<DMatrix<f64>> {
        let mut matrix = DMatrix::zeros(self.names.len(), self.names.len());
        for (k, mut column) in matrix.column_iter_mut().enumerate() {
            let mut logs = here.logs.clone();
            logs[k] += NUDGE;
            column.copy_from(&((self.at(logs, &here.mode)?.slopes - &here.slopes) / NUDGE));
        }
        Ok(matrix.symmetric_part())
    }

    fn lower(&mut self, here: &Point, step: &DVector<f64>) -> Option<Point> {
        let mut tries = (0..12).filter_map(|halvings| {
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
) -> Outcome<(Vec<f64>, Mode)> {
    let (names, logs): (Vec<&str>, Vec<f64>) =
        starts.iter().map(|(name, start)| (*name, start.ln())).unzip();
    let mode = engine.mode(model)?;
    let mut profile = Profile { engine, model, names: &names };
    let mut here = profile.at(logs.into(), &mode)?;
    for _ in 0..MOST_STEPS {
        let curvature = profile.curvature(&here)?;
        // Each axis is bounded by itself, so that one along which the profile is flat holds back no other.
        let eigen = curvature.clone().symmetric_eigen();
        let slopes = eigen.eigenvectors.tr_mul(&here.slopes);
        let lengths = slopes.zip_map(&eigen.eigenvalues, |slope, curvature| {
            let is_flat = slope.abs() < REACHED;
            if is_flat {
                0.0
            } else {
                (-slope / curvature.abs()).clamp(-LONGEST_STEP, LONGEST_STEP)
            }
        });
        let decrement = -slopes.dot(&lengths);
        let step = eigen.eigenvectors * lengths;
        if let Some(there) = (decrement > REACHED).then(|| profile.lower(&here, &step)).flatten() {
            here = there;
        } else if decrement < NEAR.max(1e-12 * here.mode.value().abs()) {
            for (name, _) in
                names.iter().zip(&curvature.diagonal()).filter(|(_, curvature)| **curvature < FLAT)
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
