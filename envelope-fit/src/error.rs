//! The one error type.

use crate::message::Message;
use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, with the character in the formula or the line and column in the file. These
/// count from 1.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    pub(crate) message: Message,
    runtime: Option<Box<envelope_rt::Error>>,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The file could not be read.
    Io,
    /// The formula, a setting or an argument has a mistake.
    Usage,
    /// The data have a fault, lack a column or are past a limit.
    Data,
    /// The dispersion of a quasi-likelihood cannot be estimated from these data.
    NoEstimate,
    /// The runtime refused the model. [`Error::runtime`] has its error.
    Runtime,
}

impl Error {
    /// Returns the class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Returns the runtime's own error, if the kind is [`ErrorKind::Runtime`].
    pub fn runtime(&self) -> Option<&envelope_rt::Error> {
        self.runtime.as_deref()
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<Message>) -> Self {
        Error { kind, message: message.into(), runtime: None }
    }

    /// Says which text a place in this error counts in.
    pub(crate) fn within(mut self, source: &str) -> Self {
        self.message.set_source(source);
        self
    }

    pub(crate) fn usage(message: impl Into<Message>) -> Self {
        Error::new(ErrorKind::Usage, message)
    }

    pub(crate) fn data(message: impl Into<Message>) -> Self {
        Error::new(ErrorKind::Data, message)
    }
}

impl From<envelope_rt::Error> for Error {
    fn from(error: envelope_rt::Error) -> Self {
        let message = error.to_string().into();
        Error { kind: ErrorKind::Runtime, message, runtime: Some(Box::new(error)) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message.fmt(f)
    }
}

impl std::error::Error for Error {}
