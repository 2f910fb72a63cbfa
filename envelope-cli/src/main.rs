//! The `envelope` command. `docs/command.md` is its manual.

mod catalogue;
mod compare;
mod failure;
mod fit;
mod memory;
mod options;
mod output;
mod remarks;
mod terminal;
mod wording;

use clap::Parser;
use options::{Command, Options};
use std::process::ExitCode;

fn main() -> ExitCode {
    let Options { command } = Options::parse();
    terminal::install();
    let outcome = match command {
        Command::Fit(options) => fit::run(&options),
        Command::Compare(options) => compare::run(&options),
        Command::Families => terminal::print(&catalogue::families()),
        Command::Emit(options) => catalogue::emit(&options).and_then(|text| terminal::print(&text)),
        Command::Doctor => terminal::print(&envelope_rt::diagnose().to_string()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => ExitCode::from(terminal::report(&failure)),
    }
}
