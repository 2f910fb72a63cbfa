//! The `envelope` command. `docs/command.md` is its manual.

mod catalogue;
mod design;
mod failure;
mod fit;
mod formula;
mod options;
mod output;
mod sheet;
mod terminal;
mod words;

use clap::Parser;
use failure::{Cause, Failure, Outcome};
use options::{Command, Options};
use std::io::{self, Write};
use std::process::ExitCode;

fn main() -> ExitCode {
    let Options { command } = Options::parse();
    terminal::install();
    let text = match command {
        Command::Fit(options) => fit::run(&options),
        Command::Families => Ok(catalogue::families()),
        Command::Emit(options) => catalogue::emit(&options),
        Command::Doctor => Ok(envelope_rt::diagnose().to_string()),
    };
    match text.and_then(|text| print(&text)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => ExitCode::from(terminal::report(&failure)),
    }
}

fn print(text: &str) -> Outcome<()> {
    let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    match write!(io::stdout(), "{text}{end}") {
        // A reader such as `head` has had enough.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(Cause::File, format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}
