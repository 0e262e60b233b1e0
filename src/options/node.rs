//! Settings as a tree that remembers its lines, whether it came from a file or from flags.

use std::fmt;

use toml::de::{DeTable, DeValue};

/// A line that is not valid TOML is shown only as far as one of these.
const SECRET_NAMES: [&str; 5] = ["password", "secret", "token", "authorization", "pem"];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Text(String),
    Int(i128),
    Float(f64),
    Bool(bool),
    List(Vec<Node>),
    Table(Vec<(String, Node)>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    /// 0 if it came from the command line.
    pub line: usize,
    pub value: Value,
}

impl Node {
    pub fn flag(value: Value) -> Node {
        Node { line: 0, value }
    }

    /// On failure, the line and the cause of each syntax error.
    pub fn parse(text: &str) -> Result<Node, (usize, String)> {
        let starts: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        let line_at = |offset: usize| starts.partition_point(|end| *end < offset) + 1;
        let table = DeTable::parse(text).map_err(|error| {
            let line = line_at(error.span().map_or(0, |span| span.start));
            let written = text.lines().nth(line - 1).unwrap_or_default().trim();
            let lower = written.to_ascii_lowercase();
            let secret = SECRET_NAMES.iter().filter_map(|name| Some(lower.find(name)? + name.len())).min();
            let shown = secret.map_or(written.to_owned(), |end| format!("{}…", &written[..end]));
            (
                line,
                format!(
                    "this is not valid TOML: {}; the line is `{}`{}",
                    error.message(),
                    crate::event::excerpt(shown.as_bytes()),
                    advice(written)
                ),
            )
        })?;
        Ok(convert(&DeValue::Table(table.into_inner()), 1, &line_at))
    }

    /// One value in TOML, as a flag may give it.
    pub fn parse_inline(text: &str) -> Result<Node, String> {
        let value =
            DeValue::parse(text.trim()).map_err(|error| format!("{text} is not valid TOML: {}", error.message()))?;
        Ok(convert(value.get_ref(), 0, &|_| 0))
    }

    pub fn member(&self, name: &str) -> Option<&Node> {
        let Value::Table(members) = &self.value else { return None };
        members.iter().find(|(written, _)| normalize(written) == name).map(|(_, node)| node)
    }

    /// The same with its names normalized and in order, so that how they were written makes no difference to its text.
    pub fn canonical(&self) -> Node {
        let Value::Table(members) = &self.value else { return self.clone() };
        let mut members: Vec<_> = members.iter().map(|(name, node)| (normalize(name), node.clone())).collect();
        members.sort_by(|(a, _), (b, _)| a.cmp(b));
        Node::flag(Value::Table(members))
    }

    /// The items of a list, or else the node itself: one item needs no brackets.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }
}

/// Letter case, and a hyphen for an underscore, make no difference to a name.
pub(crate) fn normalize(name: &str) -> String {
    name.trim().to_lowercase().replace('-', "_")
}

fn advice(line: &str) -> &'static str {
    if line.contains(['“', '”', '‘', '’']) {
        "; use straight quotes"
    } else if line.contains('\\') {
        "; text with backslashes goes in single quotes"
    } else if line.contains('=') && !line.contains(['"', '\'']) {
        "; text goes in quotes, like range = \"5s\""
    } else if line.contains(':') && !line.contains('=') {
        "; options are written name = value"
    } else {
        ""
    }
}

fn convert(value: &DeValue<'_>, line: usize, line_at: &dyn Fn(usize) -> usize) -> Node {
    let value = match value {
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
            .map_or_else(|_| Value::Text(number.to_string()), Value::Int),
        DeValue::Float(number) => Value::Float(number.as_str().parse().unwrap_or(f64::NAN)),
        DeValue::Boolean(value) => Value::Bool(*value),
        DeValue::Datetime(time) => Value::Text(time.to_string()),
        DeValue::Array(items) => {
            Value::List(items.iter().map(|item| convert(item.get_ref(), line_at(item.span().start), line_at)).collect())
        }
        DeValue::Table(table) => {
            let mut members: Vec<_> = table.iter().collect();
            members.sort_by_key(|(name, _)| name.span().start);
            let members = members.into_iter().map(|(name, value)| {
                (name.get_ref().to_string(), convert(value.get_ref(), line_at(name.span().start), line_at))
            });
            Value::Table(members.collect())
        }
    };
    Node { line, value }
}

/// As inline TOML.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // JSON's strings are TOML's too, but for this one character.
        let quoted = |text: &str| serde_json::Value::from(text).to_string().replace('\x7f', "\\u007f");
        match &self.value {
            Value::Text(text) => f.write_str(&quoted(text)),
            Value::Int(number) => number.fmt(f),
            Value::Float(number) => write!(f, "{number:?}"),
            Value::Bool(value) => value.fmt(f),
            Value::List(items) => write!(f, "[{}]", items.iter().map(Node::to_string).collect::<Vec<_>>().join(", ")),
            Value::Table(members) => {
                let members: Vec<String> =
                    members.iter().map(|(name, node)| format!("{} = {node}", quoted(name))).collect();
                write!(f, "{{ {} }}", members.join(", "))
            }
        }
    }
}
