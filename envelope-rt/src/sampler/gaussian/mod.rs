//! Gaussian models, which need no grid: given the dispersion, the posterior is normal.

mod marginal;
mod method;
mod prior;
mod spectrum;
mod sums;
mod triangle;
mod unknown;

pub use method::ClosedForm;
pub use prior::DispersionPrior;
