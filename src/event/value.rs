//! The fields of an event, for a transform of one's own.

use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use super::{BadEvent, Event, Field, OwnedEvent, Path, Placement, Selector, json};
use crate::error::{Error, Result};
use crate::time::{Now, since_epoch};

/// What a field holds. JSON has no times, so there a time reads as text.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// `null`.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A whole number.
    Integer(i64),
    /// A number with a fraction or an exponent.
    Float(f64),
    /// A string.
    Text(String),
    /// A string that is not UTF-8.
    Bytes(Vec<u8>),
    /// A time, in an encoding that has times.
    Time(SystemTime),
    /// An array, an object or a whole number beyond 64 bits, as JSON text. A path to a part of it gives that part with its own type.
    Json(String),
}

macro_rules! from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Value {
                Value::$variant(value.into())
            }
        }
    )*};
}

from!(bool => Bool, i64 => Integer, f64 => Float, String => Text, &str => Text, SystemTime => Time);

impl Value {
    fn of(field: &Field<'_>) -> Option<Value> {
        let json = |text: &[u8]| Value::Json(String::from_utf8_lossy(text).into_owned());
        Some(match field.plain() {
            Field::Missing => return None,
            Field::Null => Value::Null,
            Field::Bool(value) => Value::Bool(value),
            Field::Int(value) => Value::Integer(value),
            Field::Float(value) => Value::Float(value),
            Field::Number(text) => match Field::narrowed(text) {
                Field::Text(_) => json(text),
                narrowed => return Value::of(&narrowed),
            },
            Field::Text(text) => {
                String::from_utf8(text.into_owned()).map_or_else(|error| Value::Bytes(error.into_bytes()), Value::Text)
            }
            Field::Time(time) => Value::Time(Now { wall: time, ..Now::default() }.wall()),
            Field::Nested(text) => json(&text),
            Field::Written(text, _) => Value::Bytes(text.to_vec()),
        })
    }

    /// `None` for JSON that is not valid.
    fn field(&self) -> Option<Field<'_>> {
        Some(match self {
            Value::Null => Field::Null,
            Value::Bool(value) => Field::Bool(*value),
            Value::Integer(value) => Field::Int(*value),
            Value::Float(value) => Field::Float(*value),
            Value::Text(text) => Field::Text(text.as_bytes().into()),
            Value::Bytes(bytes) => Field::Text(bytes.into()),
            Value::Time(time) => Field::Time(since_epoch(*time)),
            Value::Json(text) => {
                Field::from_json(Some(text.as_bytes().trim_ascii()).filter(|text| json::is_valid(text))?, true)
            }
        })
    }
}

/// As JSON.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.field().unwrap_or_default().write_json(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

impl FromStr for Path {
    type Err = Error;

    fn from_str(text: &str) -> Result<Path> {
        Path::parse(text).map_err(|cause| Error::usage(format!("{text:?} is not a path: {cause}")))
    }
}

/// Several paths, made ready for [`Event::get_all`].
#[derive(Debug)]
pub struct Paths {
    selector: Selector,
    slots: Vec<usize>,
}

impl FromIterator<Path> for Paths {
    fn from_iter<I: IntoIterator<Item = Path>>(paths: I) -> Paths {
        let mut selector = Selector::default();
        Paths { slots: paths.into_iter().map(|path| selector.add(&path)).collect(), selector }
    }
}

impl Event<'_> {
    /// What each of `paths` names, in their order. It goes through the event once.
    ///
    /// # Errors
    ///
    /// If the event cannot be read, such as a line that is not JSON.
    pub fn get_all(&self, paths: &Paths) -> Result<Vec<Option<Value>>, BadEvent> {
        let mut fields = vec![Field::Missing; paths.selector.paths.len()];
        self.pick(&paths.selector, &mut fields).map_err(BadEvent)?;
        Ok(paths.slots.iter().map(|slot| Value::of(&fields[*slot])).collect())
    }

    /// What `path` names, if the event has it. Each call goes through the whole event, so for several use [`Event::get_all`].
    ///
    /// # Errors
    ///
    /// If the event cannot be read, such as a line that is not JSON.
    pub fn get(&self, path: &Path) -> Result<Option<Value>> {
        let field =
            self.field(path).map_err(|problem| Error::Failed(format!("{}: {}", self.place(), problem.message)))?;
        Ok(Value::of(&field))
    }
}

impl OwnedEvent {
    /// The bytes that it keeps in memory, with those that it may share with other events, such as a resource.
    pub fn size(&self) -> usize {
        self.as_event().full_size()
    }

    /// Sets one field. All others keep their bytes, their types and their metadata. Text and CSV become JSON.
    ///
    /// # Errors
    ///
    /// If the event cannot be read, or has no place for the field. It is then left as it was.
    pub fn set(&mut self, path: &Path, value: impl Into<Value>) -> Result<()> {
        let (event, value, mut bytes) = (self.as_event(), value.into(), Vec::new());
        let refuse = |cause: &str| Error::Failed(format!("{}: cannot set {path}: {cause}", event.place()));
        let field = value.field().ok_or_else(|| refuse("the value is not valid JSON"))?;
        event.get(path)?;
        let changed = event.with_field(path, &field, Placement::InPlace, &mut bytes);
        // Metadata that an encoding cannot hold has gone among the fields.
        let is_misplaced = path.metadata && changed.json() != event.json();
        if is_misplaced || !matches!(changed.get(path), Ok(Some(_))) {
            return Err(refuse("an event of its kind has no place for that; choose another path"));
        }
        (self.origin, self.bytes) = (changed.origin, bytes);
        Ok(())
    }
}
