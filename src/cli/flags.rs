//! The flags of the short commands. They build the same tree that a configuration file gives, and one reader checks both.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use clap::{Arg, ArgAction, ArgMatches};

use super::commands;
use crate::error::{Error, Result};
use crate::event::Path;
use crate::operator::inspect::INSPECT;
use crate::operator::{KEY, merge, window};
use crate::options::{Catalog, Kind, Node, ROUTES, Setting, Shape, Value};
use crate::registry::Registry;

type Members = Vec<(String, Node)>;

/// Options of a key that a flag sets for every time key.
const TIME_OPTIONS: [&str; 4] = ["format", "timezone", "unit", "precision"];

/// Options of a window that have flags of their own.
const WINDOW_OPTIONS: [&str; 4] = ["time_path", "allowed_lateness", "idle_timeout", "hop"];

/// The components of the short commands. `merge` is only one of those, since it needs its inputs side by side.
pub(super) fn registry() -> Registry {
    Registry::new().with(merge::transform_type())
}

static CATALOG: LazyLock<Arc<Catalog>> = LazyLock::new(|| registry().catalog());

fn transform_type(command: &str) -> String {
    command.replace('-', "_")
}

fn settings_of(kinds: &[Kind], name: &str) -> impl Iterator<Item = Setting> + use<> {
    kinds.iter().find(|kind| kind.name == name).map(|kind| kind.settings.clone()).unwrap_or_default().into_iter()
}

fn transform_settings(command: &str) -> impl Iterator<Item = Setting> {
    let all = settings_of(CATALOG.kinds("transforms"), &transform_type(command));
    let all = all.chain(if command == "inspect" { INSPECT } else { &[] }.iter().copied());
    all.filter(move |setting| match command {
        "merge" => merge::OPTIONS.contains(&setting.name),
        _ => !matches!(setting.name, "type" | "sort_paths"),
    })
}

fn window_settings(command: &str) -> impl Iterator<Item = Setting> {
    let kind = match command {
        "sort" => "tumbling",
        "top-k" => "hopping",
        _ => "",
    };
    settings_of(&window::kinds(), kind).filter(|setting| WINDOW_OPTIONS.contains(&setting.name))
}

fn source_settings() -> impl Iterator<Item = Setting> {
    settings_of(CATALOG.kinds("source"), "file").filter(|setting| !matches!(setting.name, "type" | "paths"))
}

fn time_settings() -> impl Iterator<Item = Setting> {
    KEY.iter().copied().filter(|setting| TIME_OPTIONS.contains(&setting.name))
}

pub(super) fn of(command: &str) -> Vec<Arg> {
    let key = Arg::new("key").short('k').long("key").visible_alias("sort-paths").value_name("PATH[:TYPE][:asc|:desc]");
    let key = key.required(true).action(ArgAction::Append);
    let mut flags = vec![key.help(
        "A key; repeat it for more. TYPE is number, timestamp, string or natural. An inline TOML table works too",
    )];
    flags.extend(
        transform_settings(command)
            .chain(window_settings(command))
            .chain(time_settings())
            .chain(source_settings())
            .map(|setting| flag(setting, command)),
    );
    let no_header = Arg::new("no-header").long("no-header").action(ArgAction::SetTrue).conflicts_with("header");
    flags.push(no_header.help("Read CSV that has no header, as header = false does"));
    if command == "inspect" {
        return flags;
    }
    flags.extend(
        (command != "merge").then(|| commands::file("late-to", "Write late events here, and not to the output")),
    );
    flags.push(commands::file("errors-to", "Write an error record here for each event that cannot be read"));
    flags
}

/// The help of an option speaks of every transform that has it. These words are for one command alone.
fn own_help(command: &str, option: &str) -> Option<&'static str> {
    Some(match (command, option) {
        ("top-k", "order") => "The direction of keys that have none of their own [default: descending]",
        (_, "order") => "The direction of keys that have none of their own [default: ascending]",
        ("top-k", "when") => "A VRL condition; events that fail it are left out",
        (_, "when") if command != "inspect" => "A VRL condition; events that fail it are passed on at once",
        ("top-k", "window") => "Tumbling windows of this length, or an inline TOML table",
        (_, "window") => "Tumbling windows of this length, windows of N events, or an inline TOML table",
        ("merge", "memory_limit") => "The memory budget; each input that is read side by side takes 1M [default: 64M]",
        _ => return None,
    })
}

fn flag(setting: Setting, command: &str) -> Arg {
    let default = setting.shown_default().map(|default| format!(" [default: {default}]")).unwrap_or_default();
    let help = own_help(command, setting.name).map_or_else(|| format!("{}{default}", setting.help), str::to_owned);
    let flag = Arg::new(setting.name).long(setting.name.replace('_', "-")).help(help);
    let flag = flag.allow_negative_numbers(true);
    match setting.shape {
        Shape::Switch => flag.value_name("BOOL").num_args(0..=1).require_equals(true).default_missing_value("true"),
        Shape::Paths => flag.value_name("PATH").action(ArgAction::Append),
        Shape::Words => flag.value_name("WORD").action(ArgAction::Append),
        Shape::Choice(choices) => flag.value_name(choices.join("|")),
        Shape::Count if setting.name == "k" => flag.short('n').value_name("N").required(true),
        Shape::Count | Shape::Number | Shape::Integer => flag.value_name("N"),
        Shape::Size => flag.value_name("SIZE"),
        Shape::Duration => flag.value_name("DURATION"),
        Shape::Timeout => flag.value_name("DURATION|off"),
        Shape::Distance => flag.value_name("DURATION|N"),
        Shape::Range => flag.value_name("DURATION|N|auto"),
        Shape::Share => flag.value_name("SHARE"),
        Shape::Vrl => flag.value_name("VRL"),
        Shape::Path | Shape::Key(_) => flag.value_name("PATH"),
        Shape::Aggregates => flag.value_name("NAME=count|NAME=sum:PATH,...").action(ArgAction::Append),
        Shape::Typed(_) => flag.value_name(if command == "top-k" { "DURATION|TABLE" } else { "DURATION|N|TABLE" }),
        Shape::File | Shape::Files => flag.value_name("DIR"),
        Shape::Text if setting.name == "timezone" => flag.value_name("ZONE"),
        Shape::Text if setting.name == "pattern" => flag.value_name("REGEX"),
        Shape::Text
        | Shape::Secrets
        | Shape::Counts
        | Shape::Keys(_)
        | Shape::Table(_)
        | Shape::Section
        | Shape::Sections => flag.value_name(setting.name.to_uppercase()),
    }
}

pub(super) fn text(text: &str) -> Node {
    Node::flag(Value::Text(text.to_owned()))
}

pub(super) fn table(members: Members) -> Node {
    Node::flag(Value::Table(members))
}

fn set_default(members: &mut Members, name: &str, node: Node) {
    if members.iter().all(|(known, _)| known != name) {
        members.push((name.to_owned(), node));
    }
}

/// The members of an inline TOML table.
fn inline_table(flag: &str, written: &str) -> Result<Members> {
    match Node::parse_inline(written).map_err(|cause| Error::usage(format!("{flag}: {cause}")))?.value {
        Value::Table(members) => Ok(members),
        _ => Err(Error::usage(format!("{flag}: {written} is not a table"))),
    }
}

/// The options among `settings` that were given.
fn given(settings: impl Iterator<Item = Setting>, arguments: &ArgMatches) -> Members {
    let members = settings.filter_map(|setting| {
        let mut values = arguments.get_many::<String>(setting.name)?;
        let node = match setting.shape {
            Shape::Paths => Node::flag(Value::List(values.flat_map(|value| split_list(value)).map(text).collect())),
            Shape::Aggregates => Node::flag(Value::List(values.map(|value| text(value)).collect())),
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
            "auto" | "number" | "timestamp" | "string" | "natural" => "type",
            _ => {
                return Err(Error::usage(format!(
                    "-k: {written}: after a colon comes asc, desc, number, timestamp, natural or string, not {word:?}"
                )));
            }
        };
        members.push((option.to_owned(), text(word)));
        path = before;
    }
    members.push(("path".to_owned(), text(path)));
    Ok(members)
}

/// Applies `--format` and its like to `times`, and to the keys that are times: those typed so, or else the only candidate.
fn describe_times(keys: &mut [Members], times: &mut [Members], arguments: &ArgMatches) -> Result<()> {
    let option =
        |key: &Members, name: &str| table(key.clone()).member(name).map(|node| node.to_string().to_lowercase());
    let is_time = |key: &Members| match option(key, "type") {
        Some(kind) => kind.contains("timestamp"),
        None => times.iter().any(|time| option(time, "path") == option(key, "path")),
    };
    let (mut marked, unmarked): (Vec<_>, Vec<_>) = keys.iter_mut().partition(|key| is_time(key));
    let mut untyped: Vec<_> = unmarked.into_iter().filter(|key| option(key, "type").is_none()).collect();
    marked.extend(times);
    for (name, node) in given(time_settings(), arguments) {
        // A zone leaves other values alone, but a format or a unit would make them errors.
        let guesses =
            if name == "timezone" || (marked.is_empty() && untyped.len() == 1) { &mut untyped[..] } else { &mut [] };
        if marked.is_empty() && guesses.is_empty() {
            return Err(Error::usage(format!(
                "--{name} is for a key that is a time; mark it, like -k .time:timestamp"
            )));
        }
        marked.iter_mut().chain(guesses).for_each(|key| set_default(key, &name, node.clone()));
    }
    Ok(())
}

/// Takes out an option that a flag gave as text.
fn take_text(members: &mut Members, name: &str) -> Vec<String> {
    let taken = members.extract_if(.., |(known, _)| known == name).flat_map(|(_, node)| node.items().to_vec());
    taken.filter_map(|node| if let Value::Text(text) = node.value { Some(text) } else { None }).collect()
}

/// The window that `--window` and the flags beside it give.
fn window(written: Option<String>, mut others: Members) -> Result<Option<Members>> {
    let mut window = match (written, others.first()) {
        (None, None) => return Ok(None),
        (None, Some((name, _))) => {
            return Err(Error::usage(format!(
                "--{} needs a window; add one, like --window 1m",
                name.replace('_', "-")
            )));
        }
        (Some(written), _) if written.trim_start().starts_with('{') => inline_table("--window", &written)?,
        (Some(size), None) if size.parse::<u64>().is_ok() => {
            vec![("type".to_owned(), text("count")), ("size".to_owned(), text(&size))]
        }
        (Some(size), Some(_) | None) => vec![("size".to_owned(), text(&size))],
    };
    window.append(&mut others);
    Ok(Some(window))
}

/// `hits=count,bytes=sum:.size`, or an inline table.
fn aggregates(written: &str) -> Result<Members> {
    if written.trim_start().starts_with('{') {
        return inline_table("--aggregates", written);
    }
    let aggregate = |written: &str| {
        let (name, how) = written.split_once('=').unwrap_or((written, written));
        let how =
            how.split_once(':').map_or(text(how), |(function, path)| table(vec![(function.to_owned(), text(path))]));
        (name.trim().to_owned(), how)
    };
    Ok(written.split(',').map(aggregate).collect())
}

fn transform(command: &str, arguments: &ArgMatches) -> Result<Members> {
    let mut transform = given(transform_settings(command), arguments);
    let mut keys = arguments
        .get_many::<String>("key")
        .into_iter()
        .flatten()
        .map(|written| key(written))
        .collect::<Result<Vec<_>>>()?;
    let mut window = window(take_text(&mut transform, "window").pop(), given(window_settings(command), arguments))?;
    let (mut names, mut times) = (Vec::new(), Vec::new());
    for (name, node) in window.iter_mut().flat_map(|window| window.extract_if(.., |(name, _)| name.ends_with("_path")))
    {
        names.push(name);
        times.push(match node.value {
            Value::Text(written) => key(&written)?,
            Value::Table(members) => members,
            _ => vec![("path".to_owned(), node)],
        });
    }
    describe_times(&mut keys, &mut times, arguments)?;
    window.iter_mut().for_each(|window| window.extend(names.drain(..).zip(times.drain(..).map(table))));
    transform.extend(window.map(|window| ("window".to_owned(), table(window))));
    let aggregates = take_text(&mut transform, "aggregates")
        .iter()
        .map(|written| aggregates(written))
        .collect::<Result<Vec<_>>>()?;
    transform.extend((!aggregates.is_empty()).then(|| ("aggregates".to_owned(), table(aggregates.concat()))));
    transform.push(("type".to_owned(), text(&transform_type(command))));
    transform.push(("sort_paths".to_owned(), Node::flag(Value::List(keys.into_iter().map(table).collect()))));
    Ok(transform)
}

fn source(arguments: &ArgMatches) -> Node {
    let mut source = given(source_settings(), arguments);
    source.extend(arguments.get_flag("no-header").then(|| ("header".to_owned(), Node::flag(Value::Bool(false)))));
    table(source)
}

/// The source and the options of `inspect`.
pub(super) fn inspection(arguments: &ArgMatches) -> Result<(Node, Node)> {
    Ok((source(arguments), table(transform("inspect", arguments)?)))
}

/// The configuration that a short command stands for.
pub(super) fn configuration(command: &str, arguments: &ArgMatches) -> Result<Node> {
    let mut transform = transform(command, arguments)?;
    let mut sinks = Vec::new();
    for (flag, output, option) in ROUTES {
        let Ok(Some(path)) = arguments.try_get_one::<PathBuf>(flag) else { continue };
        if let Some(other) = arguments.get_one::<String>(option).filter(|fate| !fate.eq_ignore_ascii_case("route")) {
            tracing::warn!(
                "--{flag} gets no events, since --{} is {other}; remove one of the two",
                option.replace('_', "-")
            );
        }
        set_default(&mut transform, option, text("route"));
        let sink = [("type", "file"), ("input", output), ("path", &path.to_string_lossy())]
            .map(|(name, value)| (name.to_owned(), text(value)));
        sinks.push(table(sink.into()));
    }
    Ok(table(vec![
        ("source".to_owned(), source(arguments)),
        ("transforms".to_owned(), table(transform)),
        ("sinks".to_owned(), Node::flag(Value::List(sinks))),
    ]))
}
