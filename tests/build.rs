//! Writes the declarations that `tests/random.rs` and `tests/tails.rs` compile.

use envelope_tests_declarations::{random, tails};
use std::fmt::Write;

const RANDOM_DECLARATIONS: u64 = 24;

fn main() {
    for name in ["ENVELOPE_SEED", "ENVELOPE_DECLARATIONS", "ENVELOPE_ALL_TAILS"] {
        println!("cargo::rerun-if-env-changed={name}");
    }
    let declarations = random::declarations(RANDOM_DECLARATIONS);
    write(
        "Random",
        declarations.iter().map(|declaration| (declaration.link(), declaration.text())),
    );
    let cases = tails::cases().into_iter().filter(|case| case.is_compiled);
    write("Tail", cases.map(|case| (case.link, case.text.to_owned())));
}

/// A module for each link and function, and `BUILDS`, which makes a model of each from its one parameter.
fn write<'a>(family: &str, declarations: impl Iterator<Item = (&'a str, String)>) {
    let mut modules = String::new();
    let mut list = String::new();
    for (index, (link, text)) in declarations.enumerate() {
        let name = format!("{family}{}{}", link[..1].to_uppercase(), &link[1..]);
        writeln!(
            modules,
            "#[allow(unused, clippy::all)] mod d{index} {{
                use envelope_rt::nmath::*;
                #[envelope_rt::family(link = {link})]
                {text}
                pub const BUILD: envelope_tests::Build =
                    |value, data| envelope_rt::Model::new({name}::new(value)?, data, envelope_tests::flat_prior());
            }}"
        )
        .unwrap();
        write!(list, "d{index}::BUILD, ").unwrap();
    }
    let target =
        std::path::Path::new(&std::env::var("OUT_DIR").unwrap()).join(format!("{family}.rs"));
    std::fs::write(target, format!("{modules}const BUILDS: &[envelope_tests::Build] = &[{list}];"))
        .unwrap();
}
