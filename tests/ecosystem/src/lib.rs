//! Runs the manual's page on the optional features as a test.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/ecosystem.md")]
#[doc = include_str!("../../../docs/formulas-in-rust.md")]
struct Manual;
