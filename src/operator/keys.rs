//! The options that say what a key is.

use super::Fields;
use crate::key::{Key, KeySource, KeyType, Nulls, Program};
use crate::options::{Node, Parsed, Setting, Shape, Table, Value, option, read};
use crate::time::{SECOND, TimeReader, Unit};
use crate::transform::Environment;

pub(super) const KEYS: &[Setting] = &[
    option("sort_paths", Shape::Keys(KEY), "The keys, most significant first").required(),
    option("order", Shape::Choice(&["ascending", "descending"]), "The direction of keys that have none of their own")
        .unless_set("ascending; descending in top_k"),
    option("nulls_last", Shape::Switch, "Make null the greatest value rather than the least").default("false"),
    option("lenient_paths", Shape::Switch, "Read a missing key as null rather than as an error").default("true"),
    option("when", Shape::Vrl, "A VRL condition; events that fail it are passed on at once, or left out of top_k"),
];

pub(crate) const KEY: &[Setting] = &[
    option("path", Shape::Path, "The field to read"),
    option("vrl", Shape::Vrl, "A VRL expression, in place of a path"),
    option("order", Shape::Choice(&["global", "ascending", "descending"]), "This key's direction").default("global"),
    option("type", Shape::Choice(&["auto", "string", "natural", "number", "timestamp"]), "How values are compared")
        .default("auto"),
    option("nulls", Shape::Choice(&["first", "last", "error"]), "Where nulls go in the output, whatever the direction")
        .unless_set("as nulls_last says"),
    option("unit", Shape::Choice(&["s", "ms", "us", "ns"]), "The unit of epoch numbers").unless_set("by size"),
    option(
        "precision",
        Shape::Choice(&["s", "ms", "us", "ns"]),
        "Compare times only to this unit, as a store that cuts them does",
    )
    .default("ns"),
    option("format", Shape::Text, "A strftime pattern for times, such as %d/%m/%Y %H:%M"),
    option("timezone", Shape::Text, "The zone of times that have no offset, such as Europe/Vienna").unless_set("UTC"),
];

pub(super) const GROUP_BY: Setting = option("group_by", Shape::Paths, "Treat each value of these paths apart");

pub(super) const MAX_FUTURE: Setting =
    option("max_future", Shape::Timeout, "How far ahead of the clock a time may be").default("1h");

/// What a key takes from its transform.
#[derive(Clone, Copy)]
pub(crate) struct Inherited {
    pub descending: bool,
    /// Whether null is the greatest value. `None` puts it last in either direction.
    pub nulls_greatest: Option<bool>,
    pub lenient: bool,
}

/// Reads `sort_paths` and the options that go with it. In a ranking, keys descend and nulls lose, unless told otherwise.
pub(super) fn fields(table: &Table<'_>, environment: &Environment, is_ranking: bool) -> Fields {
    let inherited = Inherited {
        descending: table.word("order").map_or(is_ranking, |order| order == "descending"),
        nulls_greatest: table.get("nulls_last", read::switch).or((!is_ranking).then_some(false)),
        lenient: table.value("lenient_paths", read::switch),
    };
    let entries = table.require("sort_paths", "[\".timestamp\"]", |node| Ok(node.clone()));
    let keys = entries.map(|node| list(&node, "sort_paths", table, inherited, environment)).unwrap_or_default();
    let when = table.get("when", |node| condition(node, environment));
    Fields { keys, when, has_set_leniency: table.has("lenient_paths"), ..Fields::default() }
}

/// Reads the list of keys that stands under `option`.
pub(crate) fn list(
    node: &Node,
    option: &str,
    table: &Table<'_>,
    inherited: Inherited,
    environment: &Environment,
) -> Vec<Key> {
    if node.items().is_empty() {
        table.refuse(option, "it is empty; name at least one key, like [\".timestamp\"]");
    }
    let mut keys: Vec<Key> = Vec::new();
    for entry in node.items() {
        match key(entry, option, table, inherited, environment) {
            Some(key) if keys.iter().any(|earlier| earlier.label == key.label) => {
                table.faults.add(entry.line, option, format!("{} is listed twice; remove one", key.label));
            }
            key => keys.extend(key),
        }
    }
    keys
}

/// Reads a key that must be a time.
pub(crate) fn time(node: &Node, option: &str, table: &Table<'_>, environment: &Environment) -> Option<Key> {
    let key =
        key(node, option, table, Inherited { descending: false, nulls_greatest: None, lenient: true }, environment)?;
    if !matches!(key.kind, KeyType::Auto | KeyType::Timestamp) {
        table.refuse(option, "it is always read as a timestamp; remove its type");
    }
    Some(Key { kind: KeyType::Timestamp, nulls: Nulls::Error, ..key })
}

/// The most memory for one event as VRL values. It is no share of the machine's, so that a replay is exact on any machine.
pub(super) const VRL_MEMORY: usize = 1 << 30;

fn program(node: &Node, environment: &Environment) -> Parsed<Program> {
    Program::compile(&read::text(node)?, environment.is_journaled, VRL_MEMORY)
}

pub(super) fn condition(node: &Node, environment: &Environment) -> Parsed<Program> {
    Some(program(node, environment)?)
        .filter(Program::can_be_boolean)
        .ok_or_else(|| "it can never be true or false; write a condition, like '.status == 500'".to_owned())
}

/// Reads a path, or a key's table, that stands under `option`.
pub(super) fn key(
    node: &Node,
    option: &str,
    parent: &Table<'_>,
    inherited: Inherited,
    environment: &Environment,
) -> Option<Key> {
    let mut own_nulls = None;
    let mut key = if matches!(node.value, Value::Table(_)) {
        let table = Table::new(node, "a key", KEY.to_vec(), parent.faults);
        let mut key = typed_key(&table, environment)?;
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

fn typed_key(table: &Table<'_>, environment: &Environment) -> Option<Key> {
    let time = TimeReader {
        unit: table
            .choice("unit", &[("s", Unit::Seconds), ("ms", Unit::Millis), ("us", Unit::Micros), ("ns", Unit::Nanos)]),
        format: table.get("format", read::format),
        zone: table.get("timezone", read::zone),
    };
    let kind = match table.word("type") {
        Some("string") => KeyType::String,
        Some("natural") => KeyType::Natural,
        Some("number") => KeyType::Number,
        Some("timestamp") => KeyType::Timestamp,
        _ if ["format", "unit", "precision"].iter().any(|name| table.has(name)) => KeyType::Timestamp,
        _ => KeyType::Auto,
    };
    if matches!(kind, KeyType::String | KeyType::Natural | KeyType::Number) {
        table.forbid(
            &["unit", "format", "timezone", "precision"],
            "it is for times; remove it, or make the key's type timestamp",
        );
    } else if table.has("format") {
        table.forbid(&["unit"], "it is for epoch numbers, which need no format; remove one of the two");
    }
    let source = if table.has("vrl") {
        table.forbid(&["path"], "a key has a path or a vrl expression, not both; remove one");
        let program = table.get("vrl", |node| program(node, environment));
        program.map(|program| program.in_zone(time.zone.as_ref())).map(KeySource::Vrl)?
    } else {
        KeySource::Path(table.require("path", "\".timestamp\"", read::path)?)
    };
    let precision = table.choice("precision", &[("s", SECOND), ("ms", SECOND / 1000), ("us", 1000)]);
    Some(Key { time, precision, ..Key::new(source, kind) })
}
