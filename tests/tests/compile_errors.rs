//! Every diagnostic, as the author sees it. `TRYBUILD=overwrite` accepts a change.

use std::process::Command;

/// rustc words its own part of these messages differently from release to release.
const PINNED: &str = concat!("rustc ", env!("CARGO_PKG_RUST_VERSION"), ".");

/// trybuild compiles in a folder of its own, from which these are `../../../tmp/faulty`.
fn write_faulty_kernels() {
    let kernel = "__kernel void k(__global int *x) {}";
    let files = [
        ("kernel.cl", kernel),
        ("asks.cl", &format!("// @depends: nowhere\n// @calls_nmath: pgama\n{kernel}")),
        ("no_kernel.cl", "static int k(void) { return 1; }"),
        ("unended.cl", "/* "),
        ("cycle/a.cl", "// @provides: a\n// @depends: b\nint a;"),
        ("cycle/b.cl", "// @provides: b\nint b(void) { return a(); }"),
        ("twice/a.cl", "// @provides: same, dt\nint same, dt;"),
        ("twice/b.cl", "// @provides: same, absent\nint same;"),
    ];
    for (name, text) in files {
        let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("faulty").join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
}

#[test]
fn mistakes_are_reported_on_the_authors_tokens() {
    let version = Command::new("rustc").arg("--version").output().unwrap().stdout;
    if version.starts_with(PINNED.as_bytes()) {
        write_faulty_kernels();
        trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
    } else {
        envelope_tests::skip("all", format!("the expected messages are those of {PINNED}x"));
    }
}
