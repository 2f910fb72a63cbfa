//! The command, as a process.

mod after;
mod answers;
mod counts;
mod free;
mod methods;
mod outputs;
mod own_priors;
mod priors;
#[cfg(all(feature = "mpi", target_os = "linux"))]
mod ranks;
mod refusals;
mod texts;

use serde_json::Value;
use std::process::{Command, Output};

const TRIAL: &str = "../envelope-fit/tests/data/trial.csv";

fn envelope(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_envelope"));
    command.args(arguments).env("ENVELOPE_CACHE", "");
    command
}

fn fit(file: &str, formula: &str, options: &str) -> Command {
    let mut command = envelope(&["fit", file, "--formula", formula]);
    command.args(options.split_whitespace());
    command
}

fn printed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

fn json(file: &str, formula: &str, options: &str) -> Value {
    serde_json::from_str(&printed(fit(file, formula, options).args(["--json", "--seed", "1"])))
        .unwrap()
}

fn column(result: &Value, key: &str) -> Vec<f64> {
    result["coefficients"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row[key].as_f64().unwrap())
        .collect()
}

/// A folder that holds the text, and that file's path.
fn saved(text: &str) -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("data.csv");
    std::fs::write(&path, text).unwrap();
    (folder, path.to_str().unwrap().to_owned())
}

#[test]
fn the_table_is_listed_and_its_programs_are_printed() {
    use envelope_rt::Family;
    use envelope_rt::families::{BinomialProbit, TABLE};
    let list = printed(&mut envelope(&["families"]));
    for (family, link) in TABLE.names() {
        assert!(
            list.lines().any(|line| line.split_whitespace().take(2).eq([family, link])),
            "{list}"
        );
    }
    let emitted = |more: &[&str]| printed(envelope(&["emit", "binomial", "probit"]).args(more));
    assert_eq!(emitted(&[]).trim_end(), BinomialProbit::PROGRAM.trim_end());
    assert_eq!(
        emitted(&["--single"]).trim_end(),
        BinomialProbit::SINGLE_PRECISION_PROGRAM.trim_end()
    );
    assert!(emitted(&["--shards"]).lines().eq(BinomialProbit::SHARDS.iter().copied()));
}

#[test]
fn the_doctor_advises_where_there_is_no_driver() {
    let empty = tempfile::tempdir().unwrap();
    let text = printed(
        envelope(&["doctor"]).env("OCL_ICD_VENDORS", empty.path()).env_remove("OCL_ICD_FILENAMES"),
    );
    assert!(text.contains("Engine::auto() uses") && text.contains("Loader"), "{text}");
    assert!(!cfg!(target_os = "linux") || text.contains("What to do"), "{text}");
}
