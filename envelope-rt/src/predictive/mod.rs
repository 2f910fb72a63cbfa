//! What follows from posterior draws: pointwise log-likelihoods, cross-validation, predictions and checks.

mod check;
mod loo;
mod pareto;
mod pointwise;
mod prediction;
mod responses;
mod sample;

pub use check::{Bin, PredictiveCheck, Replicated, Residual};
pub use loo::{Loo, Ranking};
pub use prediction::Prediction;
pub use responses::Predictive;
pub use sample::Sample;
