//! Special functions and densities, with R's names, argument order and edge cases.
//!
//! Each is plain Rust, and can be called in a [`family`](macro@crate::family) or a
//! [`shard`](crate::shard). `log` asks for the logarithm of a density or probability, and `lower`
//! for the lower tail. Invalid parameters give NaN.
//!
//! ```
//! use envelope_rt::nmath::pnorm5;
//!
//! let far_tail = pnorm5(-40.0, 0.0, 1.0, true, true);
//! assert!((far_tail + 804.608442013754).abs() < 1e-11);
//! ```
//!
//! # Error
//!
//! Every function `g` of arguments `x` is within `1e-14 |g| + 8 * 2^-53 * sum |x dg/dx|` of the true
//! value. The second term is what changing the arguments by a few units in the last place would do.
//! It treats the count of a distribution function as continuous too.
//! For the Bessel functions, the first term is `1e-13 |g|`. The bound is measured, against 60-digit values
//! at 60 to 100 arguments per function, on both back ends; it is not proved.
//!
//! # In a declaration
//!
//! When an argument depends on eta, a density is compiled from an equivalent sum of logarithms, so
//! that its constant part is computed once per row. Its error is then about 1e-13 of the largest
//! term, and a degenerate distribution (`sigma`, `shape` or `size` of 0) counts as undefined.
//!
//! Every function has first and second derivatives in its continuous arguments, except [`lchoose`]
//! in `k`. To ask for that is a compile error. With an order near 0, [`bessel_k`] is undefined below
//! `ln x = -8000`.

envelope_macros::built_in_shards!();
