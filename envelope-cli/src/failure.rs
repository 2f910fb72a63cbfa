//! Why the command stops, and with which exit code.

use crate::wording;
use envelope_rt::ErrorKind;

pub type Outcome<T> = Result<T, Failure>;

/// The values are the exit codes, which scripts rely on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    File = 1,
    Usage = 2,
    Data = 3,
    Refused = 4,
    Device = 5,
    Interrupted = 130,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
}

impl Failure {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Failure { cause, message: message.into() }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Failure::new(Cause::Usage, message)
    }

    pub fn data(message: impl Into<String>) -> Self {
        Failure::new(Cause::Data, message)
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Failure::new(Cause::Refused, message)
    }

    pub fn interrupted() -> Self {
        Failure::new(Cause::Interrupted, "stopped; no file was written")
    }
}

impl From<envelope_fit::Error> for Failure {
    fn from(error: envelope_fit::Error) -> Self {
        if let Some(inner) = error.runtime() {
            return inner.clone().into();
        }
        let cause = match error.kind() {
            envelope_fit::ErrorKind::Io => Cause::File,
            envelope_fit::ErrorKind::Usage => Cause::Usage,
            envelope_fit::ErrorKind::Data => Cause::Data,
            _ => Cause::Refused,
        };
        Failure::new(cause, wording::of_error(&error))
    }
}

impl From<envelope_rt::Error> for Failure {
    fn from(error: envelope_rt::Error) -> Self {
        let text = error.to_string();
        match error.kind() {
            ErrorKind::Cancelled => Failure::interrupted(),
            ErrorKind::InvalidInput => Failure::data(text),
            ErrorKind::UnknownFamily => Failure::usage(text),
            ErrorKind::NoDevice | ErrorKind::Device => {
                Failure::new(Cause::Device, format!("{text}\n`envelope doctor` lists the devices"))
            }
            // The library's advice, which follows its finding, names its own functions.
            ErrorKind::OverBudget => Failure::refused(format!(
                "{}. Use `--method nuts`, or else fewer coefficients, fewer `--draws` or a larger `--budget`",
                text.split_once(". ").map_or(&*text, |(finding, _)| finding)
            )),
            _ => Failure::refused(text),
        }
    }
}
