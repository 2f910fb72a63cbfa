//! The tests that use Envelope as another crate does.
//!
//! They share one binary, so that it links once and the OpenCL driver compiles each program once. A
//! module's name selects its tests: `cargo test -p envelope-tests --test suite sampler::`.

mod bad_input;
mod batches;
mod compile_errors;
mod curvature;
mod derivatives;
mod devices;
mod engine;
mod joint;
mod kernels;
mod language;
mod layers;
mod limits;
mod modes;
mod nmath;
mod parameters;
mod predictive;
mod quick;
mod random;
#[cfg(feature = "mpi")]
mod ranks;
mod reference;
mod routes;
mod sampler;
mod series;
mod single;
mod snapshots;
mod tails;

/// Cargo does not discover the files of this folder, so one that is left out would never run.
#[test]
fn every_file_of_tests_is_compiled() {
    for entry in std::fs::read_dir("tests").unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|end| end == "rs") || path.join("mod.rs").exists() {
            let name = path.file_stem().unwrap().to_str().unwrap();
            let is_module = include_str!("main.rs").contains(&format!("mod {name};"));
            let is_binary = include_str!("../Cargo.toml").contains(&format!("tests/{name}.rs"));
            assert!(is_module || is_binary, "add `mod {name};` to tests/tests/main.rs");
        }
    }
}
