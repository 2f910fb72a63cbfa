//! What the back ends found out about this machine.

use std::fmt;

/// The result of [`diagnose`](crate::diagnose). Its `Display` is a page for people.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Diagnosis {
    pub(crate) findings: Vec<String>,
    pub(crate) advice: Vec<String>,
    pub(crate) working_devices: Vec<usize>,
}

impl Diagnosis {
    /// The indices of the devices that built a trial kernel in double precision and gave the CPU's answers.
    pub fn working_devices(&self) -> &[usize] {
        &self.working_devices
    }

    /// How to fix each thing that is wrong. The CPU works whatever this says.
    pub fn advice(&self) -> &[String] {
        &self.advice
    }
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
