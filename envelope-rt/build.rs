//! Decides where the CPU code of the built-in families is compiled.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(precompiled_families)");

    let is_asked_for = var("CARGO_FEATURE_PRECOMPILED_FAMILIES").is_ok();
    // A debug build may optimise its dependencies and not its own code. The families would then run
    // unoptimised if they were compiled where they are used.
    let is_optimised_for_debugging = var("PROFILE").is_ok_and(|profile| profile == "debug")
        && var("OPT_LEVEL").is_ok_and(|level| level != "0" && level != "1");
    if is_asked_for || is_optimised_for_debugging {
        println!("cargo::rustc-cfg=precompiled_families");
    }
}
