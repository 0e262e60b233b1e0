//! The table of options as a JSON Schema, for editors. It knows each option's shape; `validate` also knows how they combine.

use serde_json::{Map, Value, json};

use super::options::{KEY, Kind, REQUIRED, Setting, Shape, TOP};

const DURATION: &str = r"^\s*(0|[0-9][0-9.,]*\s*[A-Za-zµ].*|[Pp].+)$";

pub(crate) fn schema() -> Value {
    let mut schema = table(TOP.iter());
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "streamsort configuration".into();
    schema["definitions"] = json!({ "key": { "anyOf": [{ "type": "string" }, table(KEY.iter())] } });
    schema
}

fn table<'a>(settings: impl Iterator<Item = &'a Setting>) -> Value {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for setting in settings {
        let mut property = shape(setting.shape);
        property["description"] = match setting.default {
            "" | REQUIRED => format!("{}.", setting.help),
            default => format!("{}. Default: {default}.", setting.help),
        }
        .into();
        properties.insert(setting.name.to_owned(), property);
        required.extend((setting.default == REQUIRED).then_some(setting.name));
    }
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

/// A table whose `type` picks one of `kinds`. In a list, the type cannot be left out.
fn typed(kinds: &[Kind], needs_type: bool) -> Value {
    let one = |kind: &Kind| {
        let mut table = table(kind.settings.iter().copied().flatten());
        table["properties"]["type"] = json!({ "const": kind.name, "description": format!("{}.", kind.help) });
        table
    };
    json!({ "required": needs_type.then_some("type").as_slice(), "anyOf": kinds.iter().map(one).collect::<Vec<_>>() })
}

/// One item needs no brackets.
fn list(item: Value) -> Value {
    json!({ "anyOf": [{ "type": "array", "items": item }, item] })
}

fn shape(shape: Shape) -> Value {
    let duration = json!({ "anyOf": [{ "type": "string", "pattern": DURATION }, { "const": 0 }] });
    let (key, count) = (json!({ "$ref": "#/definitions/key" }), json!({ "type": "integer", "minimum": 0 }));
    match shape {
        Shape::Switch => json!({ "type": "boolean" }),
        Shape::Count => count,
        Shape::Counts => json!({ "type": "array", "items": count }),
        Shape::Integer => json!({ "type": "integer" }),
        Shape::Number => json!({ "type": "number" }),
        Shape::Share => json!({ "type": ["number", "string"], "minimum": 0, "maximum": 1 }),
        Shape::Size => {
            json!({ "type": ["integer", "string"], "minimum": 0, "pattern": r"^[0-9][0-9._]*\s*([KkMmGgTt][Ii]?)?[Bb]?$" })
        }
        Shape::Duration => duration,
        Shape::Timeout => json!({ "anyOf": [duration, { "enum": ["off", false] }] }),
        Shape::Distance => json!({ "anyOf": [duration, { "type": "number" }] }),
        Shape::Range => json!({ "anyOf": [duration, { "type": "number" }, { "const": "auto" }] }),
        Shape::Text | Shape::Vrl | Shape::File | Shape::Path => json!({ "type": "string" }),
        Shape::Files | Shape::Paths => list(json!({ "type": "string" })),
        Shape::Choice(choices) => json!({ "enum": choices }),
        Shape::Key => json!({ "allOf": [key] }),
        Shape::Keys => list(key),
        Shape::Aggregates => {
            let functions = json!({ "enum": ["sum", "min", "max", "mean"] });
            let of_path =
                json!({ "type": "object", "propertyNames": functions, "minProperties": 1, "maxProperties": 1 });
            json!({ "type": "object", "additionalProperties": { "anyOf": [{ "const": "count" }, of_path] } })
        }
        Shape::Table(settings) => table(settings.iter()),
        Shape::Typed(kinds) => typed(kinds, false),
        Shape::TypedList(kinds) => list(typed(kinds, true)),
    }
}
