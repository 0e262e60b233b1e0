//! Shell completions, the man page and the configuration's schema, all made from the commands and the table of options.

use std::io::{self, Write};

use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgMatches, Command, value_parser};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::commands;
use crate::error::{Error, Result};
use crate::registry::Registry;

pub(super) const EXIT_STATUSES: [(&str, &str); 4] = [
    ("0", "Finished. Also after a signal that let a stream drain, or when the reader of standard output left early"),
    ("1", "Failed while running, or every event was an error"),
    ("2", "Bad usage or configuration; no input was read"),
    ("128 + n", "Stopped at once by signal n"),
];

pub(super) fn commands() -> [Command; 3] {
    let shell = Arg::new("shell").value_name("SHELL").required(true).value_parser(value_parser!(Shell));
    [
        commands::with_examples(
            Command::new("completions").about("Print completions for a shell").arg(shell.help("Which shell")),
            &["completions bash > ~/.local/share/bash-completion/completions/streamsort"],
        ),
        commands::with_examples(Command::new("man").about("Print the man page"), &["man | man -l -"]),
        commands::with_examples(
            Command::new("schema").about("Print a JSON Schema of the configuration, for editors"),
            &["schema > streamsort.schema.json"],
        ),
    ]
}

pub(super) fn print(command: &str, arguments: &ArgMatches, registry: &Registry) -> Result<()> {
    let mut text = Vec::new();
    let made = match command {
        "man" => man_page(&mut text),
        "schema" => writeln!(text, "{:#}", registry.catalog().schema()),
        _ => {
            let shell = arguments.get_one("shell").copied().unwrap_or(Shell::Bash);
            let mut all = commands::all().mut_subcommands(|command| command.mut_args(with_choices));
            clap_complete::generate(shell, &mut all, env!("CARGO_PKG_NAME"), &mut text);
            Ok(())
        }
    };
    made.and_then(|()| io::stdout().write_all(&text)).map_err(Error::io("write standard output"))
}

/// A flag's choices are checked with the rest of the configuration, so only its value's name shows them.
fn with_choices(flag: Arg) -> Arg {
    let name = flag.get_value_names().and_then(|names| names.first()).map(ToString::to_string).unwrap_or_default();
    if name.contains('|') && name == name.to_lowercase() {
        flag.value_parser(PossibleValuesParser::new(name.split('|').map(str::to_owned)))
    } else {
        flag
    }
}

/// One page for all the commands.
fn man_page(out: &mut Vec<u8>) -> io::Result<()> {
    let mut all = commands::all().about(env!("CARGO_PKG_DESCRIPTION")).disable_help_subcommand(true);
    // A heading would begin a section of the page, and that is for a command.
    let plain = |command: Command| command.mut_args(|flag| flag.help_heading(None));
    all = plain(all).mut_subcommands(plain);
    all.build();
    let top = Man::new(all.clone()).source(concat!("streamsort ", env!("CARGO_PKG_VERSION")));
    top.render_title(out)?;
    top.render_name_section(out)?;
    top.render_synopsis_section(out)?;
    for command in all.get_subcommands() {
        let mut part = Roff::new();
        part.control("SH", [format!("streamsort {}", command.get_name()).as_str()]);
        part.text([roman(format!("{}.", command.get_about().unwrap_or_default()))]).control("PP", []).control("nf", []);
        for line in command.get_before_help().unwrap_or_default().to_string().lines() {
            part.text([roman(line)]);
        }
        part.control("fi", []).to_writer(out)?;
        let mut options = Vec::new();
        Man::new(command.clone()).render_options_section(&mut options)?;
        out.extend(String::from_utf8_lossy(&options).replace(".SH OPTIONS", ".PP").bytes());
    }
    let mut end = Roff::new();
    end.control("SH", ["EXIT STATUS"]);
    for (status, meaning) in EXIT_STATUSES {
        end.control("TP", []).text([bold(status)]).text([roman(meaning)]);
    }
    end.control("SH", ["ENVIRONMENT"]);
    for (name, meaning) in [
        ("NO_COLOR", "Turns colour off"),
        ("TMPDIR", "Where sorted runs go, unless --spill-dir says. Without it, /var/tmp"),
    ] {
        end.control("TP", []).text([bold(name)]).text([roman(meaning)]);
    }
    end.to_writer(out)
}
