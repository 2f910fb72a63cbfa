//! Why the command stops, and with which exit code.

use crate::wording;
use envelope_rt::__private::Fault;
use envelope_rt::ErrorKind;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// The values are the exit codes, which scripts rely on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExitStatus {
    File = 1,
    Usage = 2,
    Data = 3,
    Refused = 4,
    Device = 5,
    Interrupted = 130,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub status: ExitStatus,
    pub message: String,
}

impl Failure {
    pub fn new(status: ExitStatus, message: impl Into<String>) -> Self {
        Failure { status, message: message.into() }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Failure::new(ExitStatus::Usage, message)
    }

    pub fn data(message: impl Into<String>) -> Self {
        Failure::new(ExitStatus::Data, message)
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Failure::new(ExitStatus::Refused, message)
    }

    pub fn interrupted() -> Self {
        Failure::new(ExitStatus::Interrupted, "stopped; no file was written")
    }
}

impl Fault for Failure {
    fn parts(&self) -> (u8, String) {
        (self.status as u8, self.message.clone())
    }

    fn from_parts(class: u8, message: String) -> Self {
        use ExitStatus::*;
        let status =
            [File, Usage, Data, Device, Interrupted].into_iter().find(|&own| own as u8 == class);
        Failure::new(status.unwrap_or(Refused), message)
    }
}

impl From<envelope_fit::Error> for Failure {
    fn from(error: envelope_fit::Error) -> Self {
        if let Some(inner) = error.runtime() {
            return inner.clone().into();
        }
        let status = match error.kind() {
            envelope_fit::ErrorKind::Io => ExitStatus::File,
            envelope_fit::ErrorKind::Usage => ExitStatus::Usage,
            envelope_fit::ErrorKind::Data => ExitStatus::Data,
            _ => ExitStatus::Refused,
        };
        Failure::new(status, wording::of_error(&error))
    }
}

impl From<envelope_rt::Error> for Failure {
    fn from(error: envelope_rt::Error) -> Self {
        let text = error.to_string();
        match error.kind() {
            ErrorKind::Cancelled => Failure::interrupted(),
            ErrorKind::InvalidInput => Failure::data(text),
            ErrorKind::UnknownFamily => Failure::usage(text),
            ErrorKind::NoDevice | ErrorKind::Device => Failure::new(
                ExitStatus::Device,
                format!("{text}\n`envelope doctor` lists the devices"),
            ),
            // The library's advice, which follows its finding, names its own functions.
            ErrorKind::OverBudget => Failure::refused(format!(
                "{}. Use {}fewer `--draws` or a larger `--budget`",
                text.split_once(". ").map_or(&*text, |(finding, _)| finding),
                if text.contains("Method::Chains") {
                    "`--method chains`, or else fewer coefficients, "
                } else {
                    ""
                }
            )),
            ErrorKind::NotLogConcave => Failure::refused(match text.split_once("Markov chains") {
                Some((finding, _)) => format!("{finding}`--method chains`"),
                None => text,
            }),
            _ => Failure::refused(text),
        }
    }
}
