//! Runs the manual's page on the optional features as a test.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/ecosystem.md")]
struct Manual;
