//! The table of options as a JSON Schema, for editors. It knows each option's shape; `validate` also knows how they combine.

use serde_json::{Map, Value as Json, json};

use super::{Catalog, Fallback, Kind, Setting, Shape};

const DURATION: &str = r"^\s*(0|[0-9][0-9.,]*\s*[A-Za-zµ].*|[Pp].+)$";

impl Catalog {
    pub fn schema(&self) -> Json {
        let mut schema = self.table(&self.top);
        schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
        schema["title"] = "streamsort configuration".into();
        schema
    }

    fn table(&self, settings: &[Setting]) -> Json {
        let (mut properties, mut required) = (Map::new(), Vec::new());
        for setting in settings {
            let mut property = self.shape(setting);
            let default = setting.shown_default().map(|default| format!(" Default: {default}.")).unwrap_or_default();
            property["description"] = format!("{}.{default}", setting.help).into();
            properties.insert(setting.name.to_owned(), property);
            required.extend((setting.fallback == Fallback::Required).then_some(setting.name));
        }
        json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
    }

    /// A table whose `type` picks one of `kinds`. In a list, the type cannot be left out.
    fn typed(&self, kinds: &[Kind], needs_type: bool) -> Json {
        let one = |kind: &Kind| {
            let mut table = self.table(&kind.settings);
            table["properties"]["type"] = json!({ "const": kind.name, "description": format!("{}.", kind.help) });
            table
        };
        json!({ "required": needs_type.then_some("type").as_slice(), "anyOf": kinds.iter().map(one).collect::<Vec<_>>() })
    }

    fn shape(&self, setting: &Setting) -> Json {
        let duration = json!({ "anyOf": [{ "type": "string", "pattern": DURATION }, { "const": 0 }] });
        let count = json!({ "type": "integer", "minimum": 0 });
        let key = |settings| json!({ "anyOf": [{ "type": "string" }, self.table(settings)] });
        match setting.shape {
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
            Shape::Files | Shape::Paths | Shape::Words => list(json!({ "type": "string" })),
            Shape::Choice(choices) => json!({ "enum": choices }),
            Shape::Key(settings) => key(settings),
            Shape::Keys(settings) => list(key(settings)),
            Shape::Secrets => json!({ "type": "object", "additionalProperties": { "type": "string" } }),
            Shape::Aggregates => {
                let functions = json!({ "enum": ["sum", "min", "max", "mean"] });
                let of_path =
                    json!({ "type": "object", "propertyNames": functions, "minProperties": 1, "maxProperties": 1 });
                json!({ "type": "object", "additionalProperties": { "anyOf": [{ "const": "count" }, of_path] } })
            }
            Shape::Table(settings) => self.table(settings),
            Shape::Typed(kinds) => self.typed(&kinds(), false),
            Shape::Section => self.typed(self.kinds(setting.name), false),
            Shape::Sections => list(self.typed(self.kinds(setting.name), true)),
        }
    }
}

/// One item needs no brackets.
fn list(item: Json) -> Json {
    json!({ "anyOf": [{ "type": "array", "items": item }, item] })
}
