//! One call that tests a family against its own declaration.

mod lines;
mod rounding;
mod rows;

use crate::family::Definition;
use crate::model::Joint;
use crate::{Data, Engine, Error, ErrorKind, Family, Hessians, Model};
use lines::PredictorLine;
use nalgebra::DMatrix;
use std::cell::LazyCell;
use std::fmt;

/// These etas are irregular, so as to miss kinks, and small enough for most textbook formulas to be
/// accurate.
const MODERATE_ETAS: [f64; 9] = [-2.31, -1.37, -0.613, -0.117, 0.0713, 0.291, 0.773, 1.39, 2.17];
const FAR_ETAS: [f64; 8] = [-30.3, -14.1, -7.3, -4.1, 3.9, 7.1, 13.9, 29.9];
/// Each eta is evaluated at these multiples of a small step from it.
const STENCIL: [f64; 5] = [0.0, -1.0, 1.0, -2.0, 2.0];
/// The relative tolerance between two computations of the same number.
const AGREEMENT: f64 = 1e-8;
/// The relative tolerance for finite differences, which are less accurate.
const DIFFERENCE_AGREEMENT: f64 = 1e-6;

/// What [`check_family`] compared. Its `Display` says so in a line.
#[derive(Clone, Debug)]
pub struct FamilyCheck {
    comparisons: usize,
    imprecise: Vec<Imprecision>,
    device: Result<String, String>,
}

/// A place where the plain function differs from the generated code by no more than its own rounding.
#[derive(Clone, Copy, Debug)]
struct Imprecision {
    row: usize,
    eta: f64,
}

impl FamilyCheck {
    /// The number of points at which the plain function has lost its digits, and so could neither confirm
    /// nor refute the generated code.
    pub fn imprecise_points(&self) -> usize {
        self.imprecise.len()
    }

    /// The OpenCL device that was compared with the CPU, or `None` if the machine has none.
    pub fn device(&self) -> Option<&str> {
        self.device.as_deref().ok()
    }
}

impl fmt::Display for FamilyCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "value and derivatives agree at {} points; ", self.comparisons)?;
        if let Some(Imprecision { row, eta }) = self.imprecise.first() {
            let count = self.imprecise.len();
            write!(
                f,
                "the plain function is too imprecise to compare at {count} more, such as row {row} at eta = {eta}; "
            )?;
        }
        match &self.device {
            Ok(device) => write!(f, "{device} agrees with the CPU"),
            Err(reason) => write!(f, "no device was checked, because {reason}"),
        }
    }
}

/// Tests a family on up to 256 rows of `data`, for use in your own test suite.
///
/// It prefers rows with a rare branch, a zero, a tie or an extreme. Each is tried by itself, at values of
/// eta near 0 and near its fit, so the design is ignored. It compares the generated value with the
/// function that rustc compiled, both derivatives with finite differences, and an OpenCL device, if there
/// is one, with the CPU. It also tests a `log_concave` claim, out to eta = ±30.
///
/// If the data [free a parameter](Data::predictor), or the response has levels, it tests the joint form in the
/// same way: along each predictor, and along each pair of them.
///
/// Where the plain function's own rounding can explain a difference, as in the tail of a difference of
/// two probabilities, the point is counted as [imprecise](FamilyCheck::imprecise_points) and is no fault.
///
/// ```
/// use envelope_rt::nalgebra::{DMatrix, DVector};
/// use envelope_rt::{Data, check_family, families::PoissonLog};
///
/// let data = Data::new(DMatrix::zeros(3, 1), DVector::from_vec(vec![0.0, 1.0, 40.0]));
/// assert!(check_family(PoissonLog, &data).is_ok());
/// ```
///
/// # Errors
///
/// Returns [`ErrorKind::FaultyFamily`] for the first disagreement, with its row and eta, and
/// [`ErrorKind::Imprecise`] if the plain function is imprecise at every point. It also has the errors of
/// [`Model::new`] and [`Engine::evaluate`].
pub fn check_family<F: Family>(family: F, data: &Data) -> Result<FamilyCheck, Error> {
    check(F::__DEFINITION, &family.__params(), data)
}

fn check(family: &'static Definition, params: &[f64], data: &Data) -> Result<FamilyCheck, Error> {
    let observed = data.observed(family, params)?;
    if data.is_joint(family) {
        Joint::new(family, params, data.clone(), &observed)?;
    }
    let device = Engine::opencl();
    let mut outcome =
        FamilyCheck { comparisons: 0, imprecise: Vec::new(), device: Ok(String::new()) };
    for row in rows::informative_rows(family, params, &observed) {
        let mut obs = Vec::new();
        observed.read(row, &mut obs);
        let lines = PredictorLine::through(family, params, data, &observed, row)
            .map_err(|error| error.moved_to(row))?;
        for (line, model) in lines {
            let in_row = |error: Error| {
                let message = format!(
                    "{} ({}), on row {row} of the data by itself{}: {error}",
                    family.facts.name, family.facts.link, line.description
                );
                Error::new(error.kind(), message).about("data", Some(row))
            };
            let trial = RowCheck { model, line: &line, row, obs: &obs };
            trial.compare_with_declaration(&mut outcome).map_err(in_row)?;
            trial.test_concavity().map_err(in_row)?;
            outcome.device = match &device {
                Ok(engine) => Ok(trial.compare_with_device(engine).map_err(in_row)?),
                Err(absence) => Err(absence.to_string()),
            };
        }
    }
    if outcome.comparisons == 0 && !outcome.imprecise.is_empty() {
        let message = format!(
            "{} ({}) could not be checked, because the plain function is imprecise at every eta that was \
             tried. That is no fault of the generated code: try less extreme rows or parameters",
            family.facts.name, family.facts.link
        );
        return Err(Error::new(ErrorKind::Imprecise, message));
    }
    if outcome.comparisons == 0 {
        return Err(Error::invalid(
            "data",
            "has no row with a weight and a finite likelihood to check",
        ));
    }
    Ok(outcome)
}

/// One row, with eta as the only coefficient. In a joint form, that stands for the distance along a line.
struct RowCheck<'a> {
    model: Model,
    line: &'a PredictorLine,
    row: usize,
    obs: &'a [f64],
}

fn fault(eta: f64, problem: String) -> Result<(), Error> {
    Err(Error::new(ErrorKind::FaultyFamily, format!("at eta = {eta}, {problem}")))
}

fn agree(a: f64, b: f64) -> bool {
    a == b || (a - b).abs() <= AGREEMENT * (1.0 + a.abs().min(b.abs()))
}

impl RowCheck<'_> {
    fn moderate_etas(&self) -> Vec<f64> {
        let y = self.obs[0];
        let fits = |&eta: &f64| {
            eta.is_finite() && ((self.model.family.inverse_link)(eta) - y).abs() < 1e-9 * y.abs()
        };
        let fitted = [y, y.ln(), 1.0 / y, y.sqrt()]
            .into_iter()
            .find(fits)
            .filter(|_| !self.line.moves_a_parameter);
        MODERATE_ETAS
            .into_iter()
            .chain(fitted.into_iter().flat_map(|eta| [0.93 * eta, 1.011 * eta]))
            .collect()
    }

    fn all_etas(&self) -> Vec<f64> {
        let far = if self.line.moves_a_parameter { &[][..] } else { &FAR_ETAS };
        let mut etas = [&self.moderate_etas()[..], far].concat();
        etas.sort_by(f64::total_cmp);
        etas
    }

    fn on_cpu(&self, etas: &[f64]) -> Result<Hessians, Error> {
        Engine::cpu().hessians(&self.model, &DMatrix::from_column_slice(etas.len(), 1, etas))
    }

    fn compare_with_declaration(&self, outcome: &mut FamilyCheck) -> Result<(), Error> {
        for eta in self.moderate_etas() {
            let step = 1e-4 * eta.abs().max(1e-8);
            let out = self.on_cpu(&STENCIL.map(|multiple| eta + multiple * step))?;
            let generated = -out.values()[0];
            let declared = self.line.declared(&self.model, self.obs, eta);
            let rounding = LazyCell::new(|| self.line.rounding_error(&self.model, self.obs, eta));
            let is_outside_domain = self.model.compiled().has_domain && generated.is_infinite();
            let is_smooth = out.values().iter().all(|value| value.is_finite());
            if declared.is_finite() && !is_outside_domain {
                if agree(generated, declared) {
                    outcome.comparisons += usize::from(is_smooth);
                } else if (generated - declared).abs() <= *rounding {
                    outcome.imprecise.push(Imprecision { row: self.row, eta });
                } else {
                    let problem = format!(
                        "the generated log-likelihood is {generated}, but the function gives {declared}, and \
                         its rounding explains at most {:.0e} of that. The generated code is wrong: check \
                         each `ln` and `complement` that a shard states",
                        *rounding
                    );
                    fault(eta, problem)?;
                }
            }
            if is_smooth {
                let values = out.values().as_slice();
                let slopes = out.gradients().as_slice();
                compare_slope(eta, step, "first", slopes[0], values, &rounding)?;
                compare_slope(eta, step, "second", out.matrix(0)[0], slopes, &rounding)?;
            }
        }
        Ok(())
    }

    /// Tests a claim of log-concavity. It compares successive slopes too, since the curvature misses a
    /// kink.
    fn test_concavity(&self) -> Result<(), Error> {
        if !self.model.is_log_concave() {
            return Ok(());
        }
        let etas = self.all_etas();
        let out = self.on_cpu(&etas)?;
        let mut steepest = f64::NEG_INFINITY;
        for point in (0..etas.len()).filter(|&point| out.values()[point].is_finite()) {
            let slope = out.gradients()[point];
            let curvature = out.matrix(point)[0];
            if curvature < -AGREEMENT * (1.0 + slope.abs())
                || (slope < steepest && !agree(slope, steepest))
            {
                fault(
                    etas[point],
                    "or just before it, the log-likelihood curves upwards: it is not log-concave"
                        .to_owned(),
                )?;
            }
            steepest = steepest.max(slope);
        }
        Ok(())
    }

    /// Compares a device's values and slopes with the CPU's, and returns the device's name.
    fn compare_with_device(&self, engine: &Engine) -> Result<String, Error> {
        let etas = self.all_etas();
        let cpu = self.on_cpu(&etas)?;
        let device =
            engine.evaluate(&self.model, &DMatrix::from_column_slice(etas.len(), 1, &etas))?;
        let name = device.report().device();
        for (point, &eta) in etas.iter().enumerate() {
            let here = (cpu.values()[point], cpu.gradients()[point]);
            let there = (device.values()[point], device.gradients()[point]);
            if !agree(here.0, there.0) || !agree(here.1, there.1) {
                fault(
                    eta,
                    format!("value and slope are {here:?} on the CPU, but {there:?} on {name}"),
                )?;
            }
        }
        Ok(name.to_owned())
    }
}

/// Compares a generated derivative with finite differences of `samples`, which are taken at the
/// [`STENCIL`]. Two central differences give an estimate and its error. A formula that cancels may leave
/// the samples as noisy as the plain function's `rounding`.
fn compare_slope(
    eta: f64,
    step: f64,
    order: &str,
    generated: f64,
    samples: &[f64],
    rounding: &LazyCell<f64, impl FnOnce() -> f64>,
) -> Result<(), Error> {
    let near = (samples[2] - samples[1]) / (2.0 * step);
    let far = (samples[4] - samples[3]) / (4.0 * step);
    let estimate = near + (near - far) / 3.0;
    let least_noise = 1e-13 * (1.0 + samples[0].abs()) / step;
    let allowed = DIFFERENCE_AGREEMENT * estimate.abs() + 4.0 * (near - far).abs() + least_noise;
    let miss = (generated - estimate).abs();
    if miss <= allowed || miss <= allowed + **rounding / step {
        return Ok(());
    }
    let generated = -generated;
    let estimate = -estimate;
    let advice = "check each `#[shard(derivative = ..)]` that it uses";
    fault(
        eta,
        format!(
            "the {order} derivative is {generated}, but finite differences give {estimate}: {advice}"
        ),
    )
}
