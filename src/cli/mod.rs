//! The command line.

mod commands;
mod durable;
mod flags;
mod inspect;
mod manual;
mod merge;
mod messages;
mod overlap;
mod progress;
#[cfg(test)]
mod reference;
mod reload;
mod run;
mod signals;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::ArgMatches;

use crate::config::{Config, ConfigError, Environment};
use crate::error::{Error, Result};
use crate::host::file::is_closed_stdout;

/// Runs the `streamsort` program.
pub fn main() -> ExitCode {
    let arguments = commands::all().get_matches();
    messages::install(&arguments);
    crate::host::descriptors::raise_limit();
    match arguments.subcommand().map_or(Ok(()), |(command, arguments)| dispatch(command, arguments)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_stdout(&error) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{}", messages::Lines(&error));
            ExitCode::from(signals::forced_status().unwrap_or(if matches!(error, Error::Config(_)) { 2 } else { 1 }))
        }
    }
}

fn dispatch(command: &str, arguments: &ArgMatches) -> Result<()> {
    let environment = Environment::default();
    let file = || arguments.get_one::<PathBuf>("config").cloned().unwrap_or_default();
    match command {
        "validate" => {
            Config::load(&file(), &environment)?;
            tracing::info!("{} is valid", file().display());
            Ok(())
        }
        "completions" | "man" | "schema" => manual::print(command, arguments),
        "resend" => run::block_on(durable::resend(&Config::load(&file(), &environment)?, arguments.get_flag("print"))),
        "inspect" => run::block_on(inspect::run(arguments, environment)),
        "run" => run::run(command, Config::load(&file(), &environment)?, arguments, environment),
        short => run::run(
            short,
            Config::read(&flags::configuration(short, arguments)?, "", &environment)?,
            arguments,
            environment,
        ),
    }
}

fn usage(message: String) -> Error {
    ConfigError::new(message).into()
}
