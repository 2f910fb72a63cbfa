//! The exact mode of a posterior with kinks or edges, by the method of multipliers (Rockafellar 1976).
//!
//! Each round rounds off every row's kinks around its last slope, and Newton's method minimises the result.
//! That yields a tangent to each row whose slopes balance the prior's. Once every tangent touches at the
//! row's own linear predictor, they are a subgradient that proves the point a mode.

mod balance;
mod line_search;
mod proof;
mod proximal;
mod round;
mod search;
mod state;

pub use balance::{BlockSlopes, is_balanced};
pub use search::{SearchEnd, minimise};
