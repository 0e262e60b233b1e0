//! The options that say what a key is.

use jiff::tz::TimeZone;

use super::Context;
use super::node::{Node, Value};
use super::options::KEY;
use super::read::{self, Read};
use super::table::Table;
use crate::key::time::{TimeReader, Unit, check_format};
use crate::key::{Key, KeySource, KeyType, Nulls, Program};
use crate::operator::Fields;

/// What a key takes from its transform.
#[derive(Clone, Copy)]
pub(super) struct Inherited {
    pub descending: bool,
    /// Whether null is the greatest value. `None` puts it last in either direction.
    pub nulls_greatest: Option<bool>,
    pub lenient: bool,
}

/// Reads `sort_paths` and the options that go with it. In a ranking, keys descend and nulls lose, unless told otherwise.
pub(super) fn fields(table: &Table<'_>, context: Context<'_>, is_ranking: bool) -> Fields {
    let inherited = Inherited {
        descending: table.word("order").map_or(is_ranking, |order| order == "descending"),
        nulls_greatest: table.get("nulls_last", read::switch).or((!is_ranking).then_some(false)),
        lenient: table.get("lenient_paths", read::switch).unwrap_or(true),
    };
    let entries = table.require("sort_paths", "[\".timestamp\"]", |node| match node.items() {
        [] => Err("it is empty; name at least one key, like [\".timestamp\"]".to_owned()),
        entries => Ok(entries.to_vec()),
    });
    let mut keys: Vec<Key> = Vec::new();
    for entry in entries.unwrap_or_default() {
        match key(&entry, "sort_paths", table, inherited, context) {
            Some(key) if keys.iter().any(|earlier| earlier.label == key.label) => {
                table.faults.add(entry.line, "sort_paths", format!("{} is listed twice; remove one", key.label));
            }
            key => keys.extend(key),
        }
    }
    let when = table.get("when", |node| {
        Some(program(node, context)?)
            .filter(Program::can_be_boolean)
            .ok_or_else(|| "it can never be true or false; write a condition, like '.status == 500'".to_owned())
    });
    Fields { keys, when, has_set_leniency: table.has("lenient_paths"), ..Fields::default() }
}

/// The most memory for one event as VRL values. It is no share of the machine's, so that a replay is exact on any machine.
pub(super) const VRL_MEMORY: usize = 1 << 30;

fn program(node: &Node, context: Context<'_>) -> Read<Program> {
    Program::compile(&read::text(node)?, context.durable, VRL_MEMORY)
}

/// Reads a path, or a key's table, that stands under `option`.
pub(super) fn key(
    node: &Node,
    option: &str,
    parent: &Table<'_>,
    inherited: Inherited,
    context: Context<'_>,
) -> Option<Key> {
    let mut own_nulls = None;
    let mut key = if matches!(node.value, Value::Table(_)) {
        let table = Table::new(node, "a key", &[KEY], parent.faults);
        let mut key = typed_key(&table, context)?;
        key.descending = table
            .word("order")
            .filter(|order| *order != "global")
            .map_or(inherited.descending, |order| order == "descending");
        own_nulls = table.word("nulls");
        key
    } else {
        let path = read::path(node).map_err(|message| parent.faults.add(node.line, option, message)).ok()?;
        Key { descending: inherited.descending, ..Key::new(KeySource::Path(path), KeyType::Auto) }
    };
    key.lenient = inherited.lenient;
    key.nulls = match (own_nulls, inherited.nulls_greatest) {
        (Some("error"), _) => Nulls::Error,
        (Some("first"), _) => Nulls::First,
        (None, Some(greatest)) if greatest == key.descending => Nulls::First,
        _ => Nulls::Last,
    };
    Some(key)
}

fn typed_key(table: &Table<'_>, context: Context<'_>) -> Option<Key> {
    let time = TimeReader {
        unit: table.word("unit").map(|unit| match unit {
            "s" => Unit::Seconds,
            "ms" => Unit::Millis,
            "us" => Unit::Micros,
            _ => Unit::Nanos,
        }),
        format: table.get("format", format),
        zone: table.get("timezone", zone),
    };
    let kind = match table.word("type") {
        Some("string") => KeyType::String,
        Some("number") => KeyType::Number,
        Some("timestamp") => KeyType::Timestamp,
        _ if table.has("format") || table.has("unit") => KeyType::Timestamp,
        _ => KeyType::Auto,
    };
    if matches!(kind, KeyType::String | KeyType::Number) {
        table.forbid(&["unit", "format", "timezone"], "it is for times; remove it, or make the key's type timestamp");
    } else if table.has("format") {
        table.forbid(&["unit"], "it is for epoch numbers, which need no format; remove one of the two");
    }
    let source = if table.has("vrl") {
        table.forbid(&["path"], "a key has a path or a vrl expression, not both; remove one");
        KeySource::Vrl(table.get("vrl", |node| program(node, context))?)
    } else {
        KeySource::Path(table.require("path", "\".timestamp\"", read::path)?)
    };
    Some(Key { time, ..Key::new(source, kind) })
}

fn format(node: &Node) -> Read<String> {
    let format = read::text(node)?;
    check_format(&format).map_err(|cause| {
        format!("{node} is not a usable strftime pattern: {cause}; write it like \"%d/%m/%Y %H:%M:%S\"")
    })?;
    Ok(format)
}

fn zone(node: &Node) -> Read<TimeZone> {
    jiff::fmt::temporal::DateTimeParser::new()
        .parse_time_zone(read::text(node)?.trim())
        .map_err(|_| format!("{node} is not a time zone; write it like \"Europe/Vienna\", \"UTC\" or \"+01:00\""))
}
