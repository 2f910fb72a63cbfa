//! What ran where, and why.

use crate::Model;
use std::fmt;

/// The kind of code that did the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// The generated Rust function.
    Cpu,
    /// The generated OpenCL program.
    OpenCl,
}

/// Where a call ran and why. Its `Display` is one line for people.
#[derive(Clone, Debug)]
pub struct Report {
    backend: Backend,
    device: String,
    reason: String,
    family: (&'static str, &'static str),
    shape: (usize, usize),
    pub(crate) points: usize,
    pub(crate) infinite_points: usize,
}

impl Report {
    pub(crate) fn new(model: &Model, backend: Backend, device: String, reason: String) -> Self {
        let family = (model.family.facts.name, model.family.facts.link);
        let shape = (model.rows(), model.coefficients());
        Report { backend, device, reason, family, shape, points: 0, infinite_points: 0 }
    }

    /// Which back end ran.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// The OpenCL device's name, or the CPU's instruction set and threads.
    pub fn device(&self) -> &str {
        &self.device
    }

    /// Why it ran there.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// At how many points `f` is infinite.
    pub fn infinite_points(&self) -> usize {
        self.infinite_points
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { family: (family, link), shape: (rows, l2), points, device, reason, .. } = self;
        let backend = match self.backend {
            Backend::Cpu => "the CPU",
            Backend::OpenCl => "OpenCL",
        };
        write!(f, "{family} ({link}), {rows} x {l2}, at {points} points: ")?;
        write!(f, "ran on {backend} ({device}), because {reason}")?;
        if self.infinite_points > 0 {
            write!(
                f,
                "; f overflows or is outside its domain at {} of them",
                self.infinite_points
            )?;
        }
        Ok(())
    }
}
