//! From a CSV file and an R formula to a Bayesian GLM, with any family of [`envelope_rt`].
//!
//! This is the library behind `envelope fit`. A [`Sheet`] holds a CSV file, and a [`Specification`]
//! says what its columns are for. With a family they make a [`Regression`]: a model that is ready to
//! sample, with R's design matrix and coefficient names and a weak default prior.
//!
//! ```
//! use envelope_fit::{Regression, SheetReader, Specification};
//! use envelope_rt::{Engine, Sampler, family};
//!
//! /// Waiting times with mean `mu`. The column `event` is 0 if the wait was cut short.
//! #[family(link = log, log_concave)]
//! fn exponential(#[obs(y >= 0.0)] y: f64, #[obs] event: f64, mu: f64) -> f64 {
//!     -event * mu.ln() - y / mu
//! }
//!
//! let csv = "wait,served,desk\n1,1,a\n3,1,a\n2,1,a\n9,1,b\n5,0,b\n2,1,b\n";
//! let sheet = SheetReader::new().read("waits.csv", csv.as_bytes())?;
//! let specification = Specification::new("wait ~ desk")?.column("event", "served");
//! let mut remarks = Vec::new();
//! let regression = Regression::new(sheet, &specification, ExponentialLog, &mut remarks)?;
//! assert_eq!(regression.names(), ["(Intercept)", "deskb"]);
//! assert_eq!(remarks[0].to_string(), r#"desk has the levels "a", "b"."#);
//!
//! let posterior = Sampler::new(2000).seed(1).run(&Engine::cpu(), regression.centred_model())?;
//! let draws = regression.uncentre(posterior.draws().clone())?;
//! // The wait at desk b is about four times that at desk a.
//! assert!((draws.column(1).mean() - 4.0_f64.ln()).abs() < 0.3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The model works on centred columns, so its draws and its mode must pass through
//! [`Regression::uncentre`] before they are read as the formula's coefficients.
//!
//! Nothing is printed. Notes and warnings are added to a list of [`Remark`]s, which keeps them even
//! if the call fails. To choose the family at run time, or to look at the design matrix first, build
//! a [`Design`]. `docs/formulas.md` describes the formulas and files that are understood.

mod centring;
mod contrast;
mod design;
mod error;
mod formula;
mod message;
mod pearson;
mod predictions;
mod prior;
mod regression;
mod remark;
mod sheet;
mod specification;
mod statement;
mod table;
#[cfg(test)]
mod tests;
mod words;

pub use contrast::{Contrast, Estimate};
pub use design::{Design, NewRows};
pub use error::{Error, ErrorKind};
pub use pearson::Pearson;
pub use regression::Regression;
pub use remark::{Remark, RemarkKind};
pub use sheet::{Sheet, SheetReader};
pub use specification::Specification;
pub use table::DecimalMark;

/// What the `envelope` command shares with this crate. It changes without notice.
#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
