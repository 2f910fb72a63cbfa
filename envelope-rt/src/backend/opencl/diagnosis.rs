//! What OpenCL offers on this machine, what is wrong with it, and how to fix that.

use super::api::Absence;
use super::device::OpenClDevice;
use super::discovery::{self, Found};
use super::job::OpenClJob;
use super::{cache, probe};
use crate::backend::results::Order;
use crate::backend::{Diagnosis, Host, Job, JobRequest, Monitor, Products, Settings};
use crate::{Error, Model, Precision};
use nalgebra::DMatrix;
use std::sync::Arc;

/// Adds what OpenCL offers, and runs the trial model, which has two coefficients, on each usable device.
pub fn examine(diagnosis: &mut Diagnosis, host: &Arc<dyn Host>, trial: &Model) {
    diagnosis.examine_platforms(host, trial);
    diagnosis.examine_variables();
    if discovery::has_opencl() {
        diagnosis.examine_cache();
    }
}

impl Diagnosis {
    fn examine_platforms(&mut self, host: &Arc<dyn Host>, trial: &Model) {
        let platforms = match discovery::platforms() {
            Ok(platforms) => platforms,
            Err(absence) => {
                let loader = if absence == Absence::Driver { "found, but " } else { "" };
                self.findings.push(format!("Loader: {loader}{}", absence.cause()));
                return self.advice.push(advice_for(absence).to_owned());
            }
        };
        self.findings.push("Loader: found".to_owned());
        for platform in platforms {
            self.findings.push(format!("Platform: {} ({})", platform.name, platform.version));
            self.findings.extend(
                platform.failures.iter().map(|failure| format!("  a query failed: {failure}")),
            );
            if platform.devices.is_empty() {
                self.findings.push("  no devices".to_owned());
            }
            platform.devices.iter().for_each(|found| self.examine_device(found, host, trial));
        }
        if !discovery::devices().iter().any(|info| info.is_gpu) {
            let advice = "No platform lists a GPU. If there is one, install its vendor's OpenCL driver, and \
                          check that this user or container may open it (on Linux, /dev/dri or /dev/nvidia*).";
            self.advice.push(advice.to_owned());
        }
    }

    fn examine_device(&mut self, found: Found, host: &Arc<dyn Host>, trial: &Model) {
        let info = &found.1;
        let name = &found.1.name;
        self.findings.push(format!("  Device {info}"));
        if let Some(flaw) = info.flaw(Precision::Double) {
            let works = info.flaw(Precision::Single).is_none() && {
                let settings = Settings { precision: Precision::Single, ..Settings::default() };
                let device = Arc::new(OpenClDevice::new(found, settings, host.clone()));
                self.note_trial("trial kernel in single precision", run_trial(&device, trial))
            };
            let single =
                if works { " It can evaluate models with `Precision::Single`." } else { "" };
            return self.advice.push(format!(
                "{name} {flaw}, so it is not used. Its vendor's own driver, or a newer one, may do \
                 better; otherwise use the CPU.{single}"
            ));
        }
        // The default settings have no cache, which could hide a broken compiler.
        let device = Arc::new(OpenClDevice::new(found, Settings::default(), host.clone()));
        if let Ok(probes) = device.probes() {
            for (index, function) in probe::FUNCTIONS.iter().enumerate() {
                let used =
                    if probes.is_accurate(index) { "the driver's" } else { "Envelope's own" };
                let error = probes.0[index];
                let error =
                    if error < 1e3 { format!("{error:.0}") } else { format!("{error:.0e}") };
                self.findings
                    .push(format!("    {function}: off by at most {error} ulp, so {used} is used"));
            }
        }
        if info.has_tensor_cores()
            && let Ok(products) = device.products()
        {
            let outcome = if products != Products::Portable {
                "passed their probe, and are used"
            } else {
                "failed their probe, and are not used"
            };
            self.findings.push(format!("    tensor cores: {outcome}"));
        }
        if self.note_trial("trial kernel", device.probes().and_then(|_| run_trial(&device, trial)))
        {
            self.working_devices.push(info.index);
        } else {
            self.advice.push(format!(
                "{name} failed its trial. Close other programs that use it, then update or reinstall \
                 its driver. ENVELOPE_DEVICE=cpu avoids it meanwhile."
            ));
        }
    }

    /// Adds a trial's outcome to the findings, and returns whether it passed.
    fn note_trial(&mut self, name: &str, outcome: Result<(), Error>) -> bool {
        let finding =
            outcome.as_ref().map_or_else(Error::to_string, |()| "agrees with the CPU".to_owned());
        self.findings.push(format!("    {name}: {finding}"));
        outcome.is_ok()
    }

    /// These variables steer the search for the loader and the drivers.
    fn examine_variables(&mut self) {
        for name in ["OPENCL_DYLIB_PATH", "OCL_ICD_VENDORS", "OCL_ICD_FILENAMES"] {
            let Some(value) = std::env::var_os(name) else { continue };
            self.findings.push(format!("{name}: {value:?}"));
            if discovery::platforms().is_err() {
                self.advice.insert(0, format!("{name} is set, which can hide what is installed, even if it is empty. Unset it."));
            }
        }
    }

    fn examine_cache(&mut self) {
        let Some(folder) = cache::default_cache() else {
            return self.findings.push("Program cache: off".to_owned());
        };
        self.findings.push(format!("Program cache: {}", folder.display()));
        if let Err(cause) = cache::check_writable(&folder) {
            self.advice.push(format!(
                "The program cache cannot be written ({cause}), so each process builds its programs \
                 again. Set ENVELOPE_CACHE to a folder that can."
            ));
        }
    }
}

fn advice_for(absence: Absence) -> &'static str {
    match absence {
        Absence::Library => {
            "To use a GPU, install its driver and the OpenCL loader (Debian and Ubuntu: ocl-icd-libopencl1; \
             Fedora: ocl-icd; on Windows it comes with the driver). OPENCL_DYLIB_PATH can name a loader \
             in an unusual place."
        }
        Absence::Driver => {
            "To use a GPU, install its vendor's OpenCL driver (Debian: nvidia-opencl-icd or \
             intel-opencl-icd; AMD: rocm-opencl-icd). On Linux it must add a file to /etc/OpenCL/vendors, \
             which a container may lack, and OCL_ICD_VENDORS must not point elsewhere."
        }
    }
}

fn run_trial(device: &Arc<OpenClDevice>, model: &Model) -> Result<(), Error> {
    const POINTS: usize = 16;
    let points = DMatrix::from_fn(POINTS, 2, |j, k| (j as f64 - 7.3) * (k as f64 - 0.4));
    let request = JobRequest::new(model, (&points).into(), Order::First)?;
    let mut results = [0.0; 3 * POINTS];
    let mut columns: Vec<_> = results.chunks_mut(POINTS).collect();
    // A job checks its own results against the host's.
    OpenClJob::new(device, request)?.run(0, &mut columns, &Monitor::default()).map(drop)
}
