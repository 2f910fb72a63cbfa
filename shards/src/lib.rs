//! Envelope's mathematics, each function written once.
//!
//! This crate is internal: depend on `envelope-rt`, which offers these functions as `nmath`.
//!
//! rustc compiles the files as plain Rust. The macro crate also reads them as text, through
//! [`SOURCES`], and prints them as vectorised Rust and as OpenCL C. They are therefore written in
//! the language of `#[shard]`, with its options inside `#[cfg_attr(envelope, shard(..))]`. Built-in
//! shards have more ways to instruct the compiler:
//!
//! - `formula = ..` is a log-scale form to see through in place of the accurate body.
//! - `derives_rest` has it differentiate the body's own steps, for the arguments whose derivative is not stated.
//! - `monotone` lets it bound the result from the bounds of the one argument.
//! - `negligible = ..` says where the result is so small that its product with any slope counts as 0,
//!   even with one that has overflowed.
//! - `pooled = ..` writes a logarithm through its odds, so that many rows can share one (see `quick.rs`).
//! - `#[inline]` merges the body into its caller once derivatives have been taken, so that related
//!   calls share their work.
//!
//! A function named `*_by_log` takes a positive argument together with its logarithm, and states its
//! whole derivative in the logarithm. That derivative, `x g'(x)`, is its elasticity. It stays in range
//! where `g'(x)` and `g''(x)` do not, and the logarithm survives where `x` underflows.

mod counting;
mod intrinsics;
mod order;

pub use counting::{counts, element, entry};
pub use intrinsics::*;
pub use order::load_order;

/// The shards that authors may call, as `envelope_rt::nmath` or from a kernel of their own.
#[rustfmt::skip]
pub const NMATH: &[&str] = &[
    "log1p", "expm1", "log1pmx", "log1pexp", "log1mexp", "logspace_add", "logspace_sub",
    "lgammafn", "gammafn", "digamma", "trigamma", "stirlerr", "lbeta", "lchoose", "bd0",
    "bessel_i", "bessel_k",
    "dnorm4", "pnorm5", "pnorm_both", "qnorm5",
    "dbinom_raw", "dbinom", "pbinom", "dpois_raw", "dpois", "ppois", "dnbinom_mu", "pnbinom_mu",
    "dgamma", "pgamma", "dbeta", "pbeta", "dt", "pt",
    "dlogis", "plogis", "dlnorm", "plnorm", "dweibull", "pweibull",
    "chebyshev_eval",
    "M_LN_2PI", "M_LN_SQRT_2PI", "M_1_SQRT_2PI", "M_LN_PI", "DBL_EPSILON", "DBL_MIN", "DBL_MAX",
];

macro_rules! shard_files {
    ($($file:ident)*) => {
        $(
            mod $file;
            pub use $file::*;
        )*

        /// The text of every file of shards.
        pub const SOURCES: &[&str] = &[$(include_str!(concat!(stringify!($file), ".rs"))),*];
    };
}

shard_files! {
    bessel beta coefficients constants continuous cumulative_counts differences discrete elementary gamma
    incomplete_beta incomplete_gamma lifetimes links log_scale methods normal polygamma quick saddle_point
    student truncated
}
