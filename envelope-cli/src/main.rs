//! The `envelope` command. `docs/command.md` is its manual.

mod catalogue;
mod cluster;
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
use cluster::Cluster;
use envelope_rt::__private::digest;
use failure::{Failure, Result};
use options::{Command, Options};
use std::process::ExitCode;

fn main() -> ExitCode {
    let mut cluster = Cluster::default();
    // A failure is printed before MPI ends, since a launcher kills all ranks once one has exited with an error.
    let code = run(&mut cluster).unwrap_or_else(|failure| terminal::report(&failure));
    cluster.leave();
    ExitCode::from(code)
}

/// Returns the exit code.
fn run(cluster: &mut Cluster) -> Result<u8> {
    *cluster = Cluster::join()?;
    let ranks = &cluster.ranks;
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    let agreement = ranks.together(|| ranks.require_same("options", digest(arguments)));
    agreement.map_err(|error| Failure::usage(error.to_string()))?;
    let command = match Options::try_parse() {
        Ok(options) => options.command,
        Err(mistake) => {
            if ranks.rank() == 0 {
                mistake.print().ok();
            }
            return Ok(mistake.exit_code() as u8);
        }
    };
    terminal::install();
    let outcome = match command {
        Command::Fit(options) => fit::run(&options, cluster),
        Command::Compare(options) => compare::run(&options),
        Command::Families => terminal::print(&catalogue::families()),
        Command::Emit(options) => catalogue::emit(&options).and_then(|text| terminal::print(&text)),
        Command::Doctor => terminal::print(&envelope_rt::diagnose().to_string()),
    };
    outcome.map(|()| 0)
}
