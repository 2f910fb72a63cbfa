//! Every diagnostic, as the author sees it. `TRYBUILD=overwrite` accepts a change.

use std::process::Command;

/// rustc words its own part of these messages differently from release to release.
const PINNED: &str = concat!("rustc ", env!("CARGO_PKG_RUST_VERSION"), ".");

#[test]
fn mistakes_are_reported_on_the_authors_tokens() {
    let version = Command::new("rustc").arg("--version").output().unwrap().stdout;
    if version.starts_with(PINNED.as_bytes()) {
        trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
    } else {
        envelope_tests::skip("all", format!("the expected messages are those of {PINNED}x"));
    }
}
