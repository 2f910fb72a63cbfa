//! The one error type.

use rayon::prelude::*;
use std::fmt;

/// What went wrong, in words that name the cause. Rows and columns count from 0.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    argument: Option<String>,
    row: Option<usize>,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument has the wrong shape, or a value that it may not have.
    InvalidInput,
    /// A table has no such family and link.
    UnknownFamily,
    /// The job or its result is past a limit.
    TooLarge,
    /// There is no OpenCL device with double precision.
    NoDevice,
    /// An OpenCL device failed, gave a wrong result, or cannot run this model.
    Device,
    /// `f` is `-inf`, or a derivative is undefined where `f` is finite.
    Undefined,
    /// A family does not compute what its declaration says.
    FaultyFamily,
    /// The sampler needs a log-concave family, and this one is not declared so or proves not to be.
    NotLogConcave,
    /// The draws would take more evaluations than the sampler's budget.
    OverBudget,
    /// Rounding would make the draws inexact.
    Imprecise,
    /// A hook stopped the call, or declined a long job.
    Cancelled,
    /// The ranks of an MPI job were given different work, or MPI is not running as it must.
    Ranks,
}

impl ErrorKind {
    pub(crate) const ALL: [ErrorKind; 12] = {
        use ErrorKind::*;
        [
            InvalidInput,
            UnknownFamily,
            TooLarge,
            NoDevice,
            Device,
            Undefined,
            FaultyFamily,
            NotLogConcave,
            OverBudget,
            Imprecise,
            Cancelled,
            Ranks,
        ]
    };
}

impl Error {
    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The argument, column or parameter at fault, if there is one.
    pub fn argument(&self) -> Option<&str> {
        self.argument.as_deref()
    }

    /// The row of that argument, counting from 0.
    pub fn row(&self) -> Option<usize> {
        self.row
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Error { kind, message: message.into(), argument: None, row: None }
    }

    pub(crate) fn invalid(argument: &str, problem: impl fmt::Display) -> Self {
        Error::new(ErrorKind::InvalidInput, format!("`{argument}` {problem}")).about(argument, None)
    }

    pub(crate) fn invalid_row(argument: &str, row: usize, problem: impl fmt::Display) -> Self {
        Error::invalid(argument, format!("at row {row} {problem}")).about(argument, Some(row))
    }

    /// An error about a copy of one row, restated for the row's true position.
    pub(crate) fn moved_to(self, row: usize) -> Self {
        let message = self.message.replacen("at row 0", &format!("at row {row}"), 1);
        Error { message, row: self.row.map(|_| row), ..self }
    }

    pub(crate) fn about(self, argument: &str, row: Option<usize>) -> Self {
        Error { argument: Some(argument.to_owned()), row, ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

pub(crate) fn are_finite(values: &[f64]) -> bool {
    const SHARE: usize = 1 << 17;
    // `0.0 * x` is NaN unless `x` is finite. Summing it in several lanes vectorises, whereas a search does
    // not.
    let check = |values: &[f64]| {
        let (whole, rest) = values.as_chunks::<16>();
        let mut sums = [0.0; 16];
        for values in whole {
            sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += 0.0 * value);
        }
        sums.iter().chain(rest).all(|value| value.is_finite())
    };
    if values.len() <= SHARE { check(values) } else { values.par_chunks(SHARE).all(check) }
}

/// Checks a column-major matrix, or a vector, that has this many rows.
pub(crate) fn require_finite(argument: &str, values: &[f64], rows: usize) -> Result<(), Error> {
    if are_finite(values) {
        return Ok(());
    }
    let index = values.iter().take_while(|value| value.is_finite()).count();
    let column =
        if values.len() > rows { format!("and column {} ", index / rows) } else { String::new() };
    let problem = format!("{column}is {}, but must be finite", values[index]);
    Err(Error::invalid_row(argument, index % rows, problem))
}
