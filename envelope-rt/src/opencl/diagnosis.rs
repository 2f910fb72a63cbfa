//! What OpenCL offers on this machine, what is wrong with it, and how to mend that.

use super::discovery::{self, Absence, Found};
use super::job::Job;
use super::shape::Products;
use super::{Device, cache, probe};
use crate::cpu::Cpu;
use crate::engine::Watch;
use crate::evaluation::Order;
use crate::points::Source;
use crate::{Data, Engine, Error, Model, Precision, Prior, families};
use nalgebra::{DMatrix, DVector};
use std::fmt;
use std::sync::Arc;

/// The result of [`diagnose`]. Its `Display` is a page for people.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Diagnosis {
    findings: Vec<String>,
    advice: Vec<String>,
    working_devices: Vec<usize>,
}

impl Diagnosis {
    /// The indices of the devices that built a trial kernel and gave the CPU's answers.
    pub fn working_devices(&self) -> &[usize] {
        &self.working_devices
    }

    /// How to mend each thing that is wrong. The CPU works whatever this says.
    pub fn advice(&self) -> &[String] {
        &self.advice
    }

    fn examine_platforms(&mut self) {
        let platforms = match discovery::platforms() {
            Ok(platforms) => platforms,
            Err(absence) => {
                let loader = if absence == Absence::Driver { "found, but " } else { "" };
                self.findings.push(format!("Loader: {loader}{}", absence.cause()));
                return self.advice.push(remedy(absence).to_owned());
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
            platform.devices.iter().for_each(|found| self.examine_device(found));
        }
        if !discovery::devices().iter().any(|info| info.is_gpu) {
            let advice = "No platform lists a GPU. If there is one, install its vendor's OpenCL driver, and \
                          check that this user or container may open it (on Linux, /dev/dri or /dev/nvidia*).";
            self.advice.push(advice.to_owned());
        }
    }

    fn examine_device(&mut self, found: Found) {
        let (info, name) = (&found.1, &found.1.name);
        self.findings.push(format!("  Device {info}"));
        if let Some(flaw) = info.flaw(Precision::Double) {
            let single = match info.flaw(Precision::Single) {
                None => " It can evaluate models with `Precision::Single`.",
                Some(_) => "",
            };
            return self.advice.push(format!(
                "{name} {flaw}, so it is not used. Its vendor's own driver, or a newer one, may do \
                 better; otherwise use the CPU.{single}"
            ));
        }
        // Without the cache, which would hide a broken compiler.
        let device = Arc::new(Device::new(found, super::Settings::default()));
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
        if info.has_tensor_cores
            && let Ok(products) = device.products()
        {
            let verdict = if products == Products::TensorCores {
                "passed their probe, and are used"
            } else {
                "failed their probe, and are not used"
            };
            self.findings.push(format!("    tensor cores: {verdict}"));
        }
        match device.probes().and_then(|_| trial(&device)) {
            Ok(()) => {
                self.findings.push("    trial kernel: agrees with the CPU".to_owned());
                self.working_devices.push(info.index);
            }
            Err(failure) => {
                self.findings.push(format!("    trial kernel: {failure}"));
                self.advice.push(format!(
                    "{name} failed its trial. Close other programs that use it, then update or reinstall \
                     its driver. ENVELOPE_DEVICE=cpu avoids it meanwhile."
                ));
            }
        }
    }

    /// These variables steer the search for the loader and the drivers.
    fn examine_variables(&mut self) {
        for name in ["OPENCL_DYLIB_PATH", "OCL_ICD_VENDORS", "OCL_ICD_FILENAMES"] {
            let Some(value) = std::env::var_os(name) else { continue };
            self.findings.push(format!("{name}: {value:?}"));
            if discovery::platforms().is_err_and(|absence| absence != Absence::Feature) {
                self.advice.insert(0, format!("{name} is set, which can hide what is installed, even if it is empty. Unset it."));
            }
        }
    }

    fn examine_cache(&mut self) {
        let Some(folder) = cache::default_folder() else {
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

/// Examines the loader, each platform and each device, and runs a trial kernel on those with double
/// precision. It takes a second or two for each, and loads the drivers whatever `ENVELOPE_DEVICE` says.
///
/// ```
/// let diagnosis = envelope_rt::diagnose();
/// println!("{diagnosis}");
/// assert!(!diagnosis.working_devices().is_empty() || !diagnosis.advice().is_empty());
/// ```
pub fn diagnose() -> Diagnosis {
    let mut diagnosis =
        Diagnosis { findings: Vec::new(), advice: Vec::new(), working_devices: Vec::new() };
    diagnosis.findings.push(format!("CPU: {}", Cpu::best().name()));
    diagnosis.examine_platforms();
    diagnosis.examine_variables();
    if discovery::has_opencl() {
        diagnosis.examine_cache();
    }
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

fn remedy(absence: Absence) -> &'static str {
    match absence {
        Absence::Feature => {
            "To use a GPU, turn on the feature `opencl` of envelope-rt, and rebuild."
        }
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

fn trial(device: &Arc<Device>) -> Result<(), Error> {
    const POINTS: usize = 16;
    let x = DMatrix::from_fn(5, 2, |row, k| (row as f64 - 1.5).powi(k as i32));
    let data = Data::new(x, DVector::from_fn(5, |row, _| 0.25 * row as f64));
    let prior = Prior::normal(DVector::zeros(2), DMatrix::identity(2, 2))?;
    let model = Model::new(families::BinomialLogit, data, prior)?;
    let points = DMatrix::from_fn(POINTS, 2, |j, k| (j as f64 - 7.3) * (k as f64 - 0.4));
    let mut results = [0.0; 3 * POINTS];
    let mut job = Job::new(device, &model, Source::Matrix(&points), Order::First)?;
    job.run(Cpu::best(), 0, &mut results.chunks_mut(POINTS).collect::<Vec<_>>(), &Watch::default())
        .map(drop)
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.findings.join("\n"))?;
        if !self.advice.is_empty() {
            f.write_str("\n\nWhat to do:")?;
        }
        self.advice.iter().try_for_each(|advice| write!(f, "\n- {advice}"))
    }
}
