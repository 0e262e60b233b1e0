//! The commands and their help.

use std::path::PathBuf;

use clap::{Arg, Command, value_parser};

use super::{flags, headings, inspect, manual, messages};

const EXAMPLES: &str = "\
Examples:
  tail -F app.jsonl | streamsort reorder -k .timestamp --range 5s
  streamsort timeline --with-file --since 1h /var/log
  streamsort inspect -k .timestamp app.jsonl
  streamsort sort -k .host -k .timestamp:desc big.jsonl -o sorted.jsonl
  streamsort top-k -n 10 -k .duration_ms --window 1m --time-path .timestamp app.jsonl
  streamsort run -c pipeline.toml";

pub(super) fn all() -> Command {
    let config = file("config", "The configuration, in TOML").short('c').required(true);
    Command::new("streamsort")
        .version(env!("STREAMSORT_VERSION"))
        .about(format!("{}.\n\n{EXAMPLES}", env!("CARGO_PKG_DESCRIPTION")))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .args(messages::flags())
        .subcommand(short(
            "reorder",
            "Put a nearly ordered stream back in order",
            &[
                "reorder -k .timestamp --range 5s app.jsonl",
                "reorder -k .seq --max-events 100 --group-by .device --late-to late.jsonl",
            ],
        ))
        .subcommand(short(
            "sort",
            "Sort the whole input, or each window, spilling to disk if need be",
            &[
                "sort -k .timestamp a.jsonl b.jsonl",
                "sort --codec text -k .timestamp --with-file app.log access.log.gz",
                "sort -k .host -k .size:number:desc --memory-limit 500M big.jsonl -o sorted.jsonl",
            ],
        ))
        .subcommand(short(
            "top-k",
            "Rank the best events, or totals, of each window",
            &[
                "top-k -n 10 -k .duration_ms --window 1m --time-path .timestamp app.jsonl",
                "top-k -n 5 -k .hits --aggregate-by .path --aggregates hits=count app.jsonl",
            ],
        ))
        .subcommand(
            short(
                "merge",
                "Gather inputs that are each sorted already",
                &["merge -k .timestamp part-1.jsonl part-2.jsonl"],
            )
            .mut_arg("inputs", |inputs| inputs.num_args(1..).required(true)),
        )
        .subcommand(super::timeline::command())
        .subcommand(inspect::command())
        .subcommand(
            with_flags(
                with_examples(Command::new("run"), &["run -c pipeline.toml app.jsonl"]),
                [config.clone()].into_iter().chain(ends()),
            )
            .about("Run the pipeline in a configuration file"),
        )
        .subcommand(resend(config.clone()))
        .subcommand(
            with_flags(with_examples(Command::new("validate"), &["validate -c pipeline.toml"]), [config])
                .about("Check a configuration file, and read no input"),
        )
        .subcommands(manual::commands())
}

fn resend(config: Arg) -> Command {
    let print = Arg::new("print").long("print").action(clap::ArgAction::SetTrue);
    let print = print.help("Only write them to standard output; they stay kept");
    with_flags(with_examples(Command::new("resend"), &["resend -c pipeline.toml --print"]), [config, print])
        .about("Send again the events that were kept in data_dir as undeliverable")
}

fn short(name: &'static str, about: &'static str, examples: &[&str]) -> Command {
    with_flags(with_examples(Command::new(name), examples).about(about), flags::of(name).into_iter().chain(ends()))
}

/// Puts the flags under headings.
pub(super) fn with_flags(command: Command, flags: impl IntoIterator<Item = Arg>) -> Command {
    // The usual one would come first, under a heading of its own.
    let help = Arg::new("help").short('h').long("help").action(clap::ArgAction::Help).help("Print help");
    command.disable_help_flag(true).args(headings::arranged(flags.into_iter().chain([help])))
}

pub(super) fn with_examples(command: Command, examples: &[&str]) -> Command {
    let examples: String = examples.iter().map(|example| format!("\n  streamsort {example}")).collect();
    command.before_help(format!("Examples:{examples}"))
}

pub(super) fn file(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name("FILE").value_parser(value_parser!(PathBuf)).help(help)
}

pub(super) fn inputs() -> Arg {
    Arg::new("inputs")
        .value_name("INPUT")
        .num_args(0..)
        .action(clap::ArgAction::Append)
        .value_parser(value_parser!(PathBuf))
        .help("Files to read; none, or -, is standard input")
}

pub(super) fn ends() -> [Arg; 3] {
    [
        inputs(),
        file("output", "Write events here; the file is replaced only on success, and may be an input").short('o'),
        file("report", "Write the run's counts here, as JSON"),
    ]
}
