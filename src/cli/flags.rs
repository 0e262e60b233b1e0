//! The flags of the short commands. They build the same tree that a configuration file gives, and one reader checks both.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches};

use super::{commands, usage};
use crate::config::node::{Node, Value};
use crate::config::options::{FILE_SOURCE, KEY, SOURCE, Setting, Shape, TRANSFORMS};
use crate::error::Result;
use crate::event::Path;

type Members = Vec<(String, Node)>;

/// Options of a key that a flag sets for every time key.
const TIME_OPTIONS: [&str; 3] = ["format", "timezone", "unit"];
/// A flag that names a file for an output, the output, and the option that routes to it.
const ROUTES: [(&str, &str, &str); 2] = [("late-to", "late", "on_late"), ("errors-to", "errors", "on_error")];

fn transform_settings(command: &str) -> impl Iterator<Item = &'static Setting> {
    let kind = TRANSFORMS.iter().find(|kind| kind.name == command.replace('-', "_"));
    let all = kind.into_iter().flat_map(|kind| kind.settings.iter().copied().flatten());
    all.filter(|setting| !matches!(setting.name, "type" | "sort_paths"))
}

fn source_settings() -> impl Iterator<Item = &'static Setting> {
    FILE_SOURCE.iter().chain(SOURCE).filter(|setting| setting.name != "paths")
}

fn time_settings() -> impl Iterator<Item = &'static Setting> {
    KEY.iter().filter(|setting| TIME_OPTIONS.contains(&setting.name))
}

pub(super) fn of(command: &str) -> Vec<Arg> {
    let key = Arg::new("key").short('k').long("key").visible_alias("sort-paths").value_name("PATH[:desc][:TYPE]");
    let key = key.required(true).action(ArgAction::Append);
    let mut flags = vec![
        key.help("A key; repeat it for more. TYPE is number, timestamp or string. An inline TOML table works too"),
    ];
    flags.extend(transform_settings(command).chain(time_settings()).chain(source_settings()).map(flag));
    flags.push(commands::file("late-to", "Write late events here"));
    flags.push(commands::file("errors-to", "Write an error record here for each event that cannot be read"));
    flags
}

fn flag(setting: &Setting) -> Arg {
    let default = if setting.default.is_empty() { String::new() } else { format!(" [default: {}]", setting.default) };
    let flag = Arg::new(setting.name).long(setting.name.replace('_', "-")).help(format!("{}{default}", setting.help));
    let flag = flag.allow_negative_numbers(true);
    match setting.shape {
        Shape::Switch => flag.value_name("BOOL").num_args(0..=1).require_equals(true).default_missing_value("true"),
        Shape::Paths => flag.value_name("PATH").action(ArgAction::Append),
        Shape::Choice(choices) => flag.value_name(choices.join("|")),
        Shape::Count if setting.name == "k" => flag.short('n').value_name("N"),
        Shape::Count | Shape::Number | Shape::Integer => flag.value_name("N"),
        Shape::Size => flag.value_name("SIZE"),
        Shape::Duration => flag.value_name("DURATION"),
        Shape::Timeout => flag.value_name("DURATION|off"),
        Shape::Distance => flag.value_name("DURATION|N"),
        Shape::Range => flag.value_name("DURATION|N|auto"),
        Shape::Share => flag.value_name("SHARE"),
        Shape::Vrl => flag.value_name("VRL"),
        Shape::Path => flag.value_name("PATH"),
        Shape::File | Shape::Files => flag.value_name("PATH"),
        _ => flag.value_name("VALUE"),
    }
}

fn text(text: &str) -> Node {
    Node::flag(Value::Text(text.to_owned()))
}

fn table(members: Members) -> Node {
    Node::flag(Value::Table(members))
}

fn set_default(members: &mut Members, name: &str, node: Node) {
    if members.iter().all(|(known, _)| known != name) {
        members.push((name.to_owned(), node));
    }
}

/// The members of an inline TOML table.
fn inline_table(flag: &str, written: &str) -> Result<Members> {
    match Node::parse_inline(written).map_err(|cause| usage(format!("{flag}: {cause}")))?.value {
        Value::Table(members) => Ok(members),
        _ => Err(usage(format!("{flag}: {written} is not a table"))),
    }
}

/// The options among `settings` that were given.
fn given(settings: impl Iterator<Item = &'static Setting>, arguments: &ArgMatches) -> Members {
    let members = settings.filter_map(|setting| {
        let mut values = arguments.get_many::<String>(setting.name)?;
        let node = match setting.shape {
            Shape::Paths => Node::flag(Value::List(values.flat_map(|value| split_list(value)).map(text).collect())),
            _ => text(values.next()?),
        };
        Some((setting.name.to_owned(), node))
    });
    members.collect()
}

/// `.a,.b` is two paths, unless the comma is inside a quoted name.
fn split_list(written: &str) -> Vec<&str> {
    if Path::parse(written).is_ok() { vec![written] } else { written.split(',').collect() }
}

fn key(written: &str) -> Result<Members> {
    if written.trim_start().starts_with('{') {
        return inline_table("-k", written);
    }
    let (mut path, mut members) = (written, Members::new());
    while let Some((before, word)) = path.rsplit_once(':').filter(|(_, word)| word.chars().all(char::is_alphanumeric)) {
        let option = match word.to_lowercase().as_str() {
            "asc" | "ascending" | "desc" | "descending" => "order",
            "auto" | "number" | "timestamp" | "string" => "type",
            _ => {
                return Err(usage(format!(
                    "-k: {written}: after a colon comes asc, desc, number, timestamp or string, not {word:?}"
                )));
            }
        };
        members.push((option.to_owned(), text(word)));
        path = before;
    }
    members.push(("path".to_owned(), text(path)));
    Ok(members)
}

/// The keys that `--format` and its like are for: those typed as timestamps, or else the first that has no type.
fn time_keys(keys: &mut [Members]) -> Vec<&mut Members> {
    let kind = |key: &Members| table(key.clone()).member("type").map(|kind| kind.to_string().to_lowercase());
    let is_time = |key: &Members| kind(key).is_some_and(|kind| kind.contains("timestamp"));
    if keys.iter().any(is_time) {
        keys.iter_mut().filter(|key| is_time(key)).collect()
    } else {
        keys.iter_mut().filter(|key| kind(key).is_none()).collect()
    }
}

fn keys(arguments: &ArgMatches) -> Result<Node> {
    let mut keys = arguments
        .get_many::<String>("key")
        .into_iter()
        .flatten()
        .map(|written| key(written))
        .collect::<Result<Vec<_>>>()?;
    for (name, node) in given(time_settings(), arguments) {
        let targets = time_keys(&mut keys);
        if targets.is_empty() {
            return Err(usage(format!(
                "--{name} is for time keys, and there is none; mark one, like -k .time:timestamp"
            )));
        }
        // A zone leaves other values alone, but a format or a unit would make them errors.
        let is_typed = targets.iter().all(|key| key.iter().any(|(option, _)| option == "type"));
        if name != "timezone" && targets.len() > 1 && !is_typed {
            return Err(usage(format!(
                "--{name} could be for any of the keys; mark the one that is a time, like -k .time:timestamp"
            )));
        }
        targets.into_iter().for_each(|key| set_default(key, &name, node.clone()));
    }
    Ok(Node::flag(Value::List(keys.into_iter().map(table).collect())))
}

/// The configuration that a short command stands for.
pub(super) fn configuration(command: &str, arguments: &ArgMatches) -> Result<Node> {
    let mut transform = given(transform_settings(command), arguments);
    transform.extend([("type".to_owned(), text(command)), ("sort_paths".to_owned(), keys(arguments)?)]);
    let mut sinks = Vec::new();
    for (flag, output, option) in ROUTES {
        let Some(path) = arguments.get_one::<PathBuf>(flag) else { continue };
        set_default(&mut transform, option, text("route"));
        let sink = [("type", "file"), ("input", output), ("path", &path.to_string_lossy())]
            .map(|(name, value)| (name.to_owned(), text(value)));
        sinks.push(table(sink.into()));
    }
    Ok(table(vec![
        ("source".to_owned(), table(given(source_settings(), arguments))),
        ("transforms".to_owned(), table(transform)),
        ("sinks".to_owned(), Node::flag(Value::List(sinks))),
    ]))
}
