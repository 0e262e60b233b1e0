//! The command line.

mod commands;
mod flags;
mod headings;
mod inspect;
mod manual;
mod messages;
mod progress;
#[cfg(test)]
mod reference;
mod run;
mod signals;
mod timeline;

use std::io::BufWriter;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::ArgMatches;

use crate::error::{Error, Result};
use crate::host::file::is_closed_stdout;
use crate::registry::Registry;
use crate::runtime::{Reloads, resend};
use crate::transform::Environment;

/// Runs the whole `streamsort` program, whose configurations can name the types of `registry`.
///
/// It blocks until the run is over. It starts a runtime of its own, and takes over signals and logging.
pub fn main(registry: Registry) -> ExitCode {
    let arguments = commands::all().get_matches();
    messages::install(&arguments, &registry);
    crate::host::descriptors::raise_limit();
    match arguments.subcommand().map_or(Ok(()), |(command, arguments)| dispatch(command, arguments, registry)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_stdout(&error) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{}", error.for_log());
            ExitCode::from(signals::forced_status().unwrap_or(if matches!(error, Error::Config(_)) { 2 } else { 1 }))
        }
    }
}

fn dispatch(command: &str, arguments: &ArgMatches, registry: Registry) -> Result<()> {
    let environment = Environment::default();
    let file = || arguments.get_one::<PathBuf>("config").cloned().unwrap_or_default();
    let load = || registry.load(&file(), &environment);
    match command {
        "validate" => load().map(|_| tracing::info!("{} is valid", file().display())),
        "completions" | "man" | "schema" => manual::print(command, arguments, &registry),
        "resend" if arguments.get_flag("print") => resend::print(&load()?, &mut BufWriter::new(std::io::stdout())),
        "resend" => run::block_on(resend::send(&load()?)),
        "inspect" => run::block_on(inspect::run(arguments, environment)),
        "timeline" => timeline::run(arguments, environment),
        "run" => {
            let (pipeline, path, its_environment) = (load()?, file(), environment.clone());
            let file = path.display().to_string();
            let load = Arc::new(move || registry.load(&path, &its_environment));
            run::run(pipeline, Some(Reloads { file, requested: Arc::default(), load }), arguments, environment)
        }
        short => {
            let pipeline = flags::registry().pipeline(&flags::configuration(short, arguments)?, "", &environment)?;
            run::run(pipeline, None, arguments, environment)
        }
    }
}
