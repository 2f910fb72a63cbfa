//! Asks the back ends what this machine offers, and says what an engine would choose.

use crate::backend::{cpu, opencl};
use crate::{Data, Diagnosis, Engine, Error, Family, Model, Prior, families};
use nalgebra::{DMatrix, DVector};

/// Examines the loader, each platform and each device, and runs a trial kernel on each
/// device. It takes a second or two for each, and loads the drivers whatever `ENVELOPE_DEVICE` says.
///
/// ```
/// let diagnosis = envelope_rt::diagnose();
/// println!("{diagnosis}");
/// assert!(!diagnosis.working_devices().is_empty() || !diagnosis.advice().is_empty());
/// ```
// Inlining leaves the trial's family uncompiled in a program that never asks for a diagnosis.
#[inline]
pub fn diagnose() -> Diagnosis {
    diagnose_with(trial_model(families::BinomialLogit))
}

fn trial_model(family: impl Family) -> Result<Model, Error> {
    let x = DMatrix::from_fn(5, 2, |row, k| (row as f64 - 1.5).powi(k as i32));
    let data = Data::new(x, DVector::from_fn(5, |row, _| 0.25 * row as f64));
    Model::new(family, data, Prior::normal(DVector::zeros(2), DMatrix::identity(2, 2))?)
}

fn diagnose_with(trial: Result<Model, Error>) -> Diagnosis {
    let host = cpu::best();
    let mut diagnosis = Diagnosis {
        findings: vec![format!("CPU: {}", host.name())],
        advice: Vec::new(),
        working_devices: Vec::new(),
    };
    opencl::examine(&mut diagnosis, &host, &trial.expect("the trial's data suit its family"));
    let auto = Engine::auto();
    if let Ok(choice) = std::env::var("ENVELOPE_DEVICE") {
        diagnosis.findings.push(format!("ENVELOPE_DEVICE: {choice:?}"));
        if auto.is_misdirected() {
            let advice = "ENVELOPE_DEVICE names no usable device. Set it to an index or part of a name \
                          from the list above, or to `cpu`, or unset it.";
            diagnosis.advice.push(advice.to_owned());
        }
    }
    diagnosis.findings.push(format!("Engine::auto() uses {}", auto.choice()));
    diagnosis
}
