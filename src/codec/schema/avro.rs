//! Avro's binary encoding. `apache-avro` parses a schema, and values are read here, in place.
//!
//! The library's reader builds a tree with a copy of every name and string. To order a record, one field of it is needed.

use std::collections::HashMap;

use apache_avro::schema::{InnerDecimalSchema, UuidSchema};
use apache_avro::{Schema as Parsed, Uuid};
use serde_json::Value as Json;

use super::{LARGEST_JSON, Schema, base64, date, write_decimal};
use crate::event::selector::Node;
use crate::event::{Field, json};
use crate::time::{DAY, Nanos, SECOND, calendar};

/// A schema's types. They name each other by index, since a record may hold itself.
#[derive(Debug, Default)]
pub(super) struct Types {
    all: Vec<Type>,
    named: HashMap<String, usize>,
    root: usize,
}

#[derive(Debug)]
enum Type {
    Null,
    Boolean,
    Integer(Integer),
    Float,
    Double,
    /// With their number, if that is fixed.
    Bytes(Bytes, Option<usize>),
    Enum(Vec<String>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<(String, usize)>),
    /// A name that no schema defines.
    Undefined,
}

/// What an integer means. A time has the nanoseconds of its unit.
#[derive(Clone, Copy, Debug)]
enum Integer {
    Plain,
    Date,
    TimeOfDay(Nanos),
    Instant(Nanos),
    LocalTime(Nanos),
}

/// What bytes mean. A decimal has its scale.
#[derive(Clone, Copy, Debug)]
enum Bytes {
    Plain,
    Text,
    Uuid,
    Decimal(i64),
    BigDecimal,
}

const MILLISECOND: Nanos = SECOND / 1000;
const MICROSECOND: Nanos = MILLISECOND / 1000;

impl Types {
    pub fn parse(schema: &Schema) -> Result<Types, String> {
        let references: Result<Vec<String>, _> =
            schema.references.iter().map(|(_, text)| without_defaults(text)).collect();
        let parsed = Parsed::parse_str_with_list(&without_defaults(&schema.text)?, references?);
        let ((root, references), mut types) = (parsed.map_err(|error| error.to_string())?, Types::default());
        references.iter().for_each(|reference| _ = types.add(reference));
        types.root = types.add(&root);
        Ok(types)
    }

    fn add(&mut self, schema: &Parsed) -> usize {
        let index = match schema.name() {
            Some(name) => *self.named.entry(name.fullname(None)).or_insert(self.all.len()),
            None => self.all.len(),
        };
        self.all.resize_with(self.all.len().max(index + 1), || Type::Undefined);
        self.all[index] = match schema {
            Parsed::Ref { .. } => return index,
            Parsed::Null => Type::Null,
            Parsed::Boolean => Type::Boolean,
            Parsed::Int | Parsed::Long => Type::Integer(Integer::Plain),
            Parsed::Date => Type::Integer(Integer::Date),
            Parsed::TimeMillis => Type::Integer(Integer::TimeOfDay(MILLISECOND)),
            Parsed::TimeMicros => Type::Integer(Integer::TimeOfDay(MICROSECOND)),
            Parsed::TimestampMillis => Type::Integer(Integer::Instant(MILLISECOND)),
            Parsed::TimestampMicros => Type::Integer(Integer::Instant(MICROSECOND)),
            Parsed::TimestampNanos => Type::Integer(Integer::Instant(1)),
            Parsed::LocalTimestampMillis => Type::Integer(Integer::LocalTime(MILLISECOND)),
            Parsed::LocalTimestampMicros => Type::Integer(Integer::LocalTime(MICROSECOND)),
            Parsed::LocalTimestampNanos => Type::Integer(Integer::LocalTime(1)),
            Parsed::Float => Type::Float,
            Parsed::Double => Type::Double,
            Parsed::Bytes => Type::Bytes(Bytes::Plain, None),
            Parsed::Fixed(fixed) | Parsed::Duration(fixed) => Type::Bytes(Bytes::Plain, Some(fixed.size)),
            Parsed::String | Parsed::Uuid(UuidSchema::String) => Type::Bytes(Bytes::Text, None),
            Parsed::Uuid(UuidSchema::Bytes) => Type::Bytes(Bytes::Uuid, None),
            Parsed::Uuid(UuidSchema::Fixed(fixed)) => Type::Bytes(Bytes::Uuid, Some(fixed.size)),
            Parsed::BigDecimal => Type::Bytes(Bytes::BigDecimal, None),
            Parsed::Decimal(decimal) => {
                let size = if let InnerDecimalSchema::Fixed(fixed) = &decimal.inner { Some(fixed.size) } else { None };
                Type::Bytes(Bytes::Decimal(decimal.scale as i64), size)
            }
            Parsed::Enum(own) => Type::Enum(own.symbols.clone()),
            Parsed::Array(array) => Type::Array(self.add(&array.items)),
            Parsed::Map(map) => Type::Map(self.add(&map.types)),
            Parsed::Union(union) => Type::Union(union.variants().iter().map(|variant| self.add(variant)).collect()),
            Parsed::Record(record) => {
                Type::Record(record.fields.iter().map(|field| (field.name.clone(), self.add(&field.schema))).collect())
            }
        };
        index
    }

    /// A union is written as its value alone, so that a path need not name its branch.
    pub fn json(&self, value: &[u8]) -> Read<Vec<u8>> {
        let (mut cursor, mut out) = (Cursor::new(self, value), Vec::new());
        cursor.write(self.root, 0, &mut out)?;
        cursor.end().map(|()| out)
    }

    /// Checks the value, and picks fields that are scalars within records. False if a path leads elsewhere, or the value is bad.
    pub fn pick<'a>(&'a self, value: &'a [u8], paths: &Node, fields: &mut [Field<'a>]) -> bool {
        let mut cursor = Cursor::new(self, value);
        cursor.pick(self.root, 0, paths, fields).and_then(|()| cursor.end()).is_ok()
    }
}

/// Defaults play no part in reading a value by its writer's schema, and the library refuses some that registries take.
fn without_defaults(schema: &str) -> Result<String, String> {
    fn strip(value: &mut Json) {
        match value {
            Json::Object(members) => {
                members.remove("default");
                members.values_mut().for_each(strip);
            }
            Json::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    let mut value = serde_json::from_str(schema).map_err(|error| error.to_string())?;
    strip(&mut value);
    Ok(value.to_string())
}

/// What was read, or what is wrong with the value.
type Read<T> = Result<T, &'static str>;

const CUT_SHORT: &str = "it ends too soon";
const TOO_LARGE: &str = "it stands for far more values than it has bytes";

/// A place in a value.
struct Cursor<'a> {
    types: &'a Types,
    rest: &'a [u8],
    /// How many more values may be read. Nulls take no bytes, so an array of them could be endless.
    allowance: usize,
}

impl<'a> Cursor<'a> {
    fn new(types: &'a Types, value: &'a [u8]) -> Cursor<'a> {
        Cursor { types, rest: value, allowance: 16 * value.len() + 100_000 }
    }

    fn end(&self) -> Read<()> {
        if self.rest.is_empty() { Ok(()) } else { Err("bytes follow its last field") }
    }

    /// A zigzag varint.
    #[inline]
    fn long(&mut self) -> Read<i64> {
        let mut bits = 0_u64;
        for shift in (0..64).step_by(7) {
            let byte = *self.rest.split_off_first().ok_or(CUT_SHORT)?;
            bits |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((bits >> 1) as i64 ^ -((bits & 1) as i64));
            }
        }
        Err("a number has over 64 bits")
    }

    #[inline]
    fn bytes(&mut self, size: Option<usize>) -> Read<&'a [u8]> {
        let size = size.map_or_else(|| self.long()?.try_into().map_err(|_| "a length is negative"), Ok)?;
        self.rest.split_off(..size).ok_or(CUT_SHORT)
    }

    fn array<const N: usize>(&mut self) -> Read<[u8; N]> {
        self.bytes(Some(N))?.try_into().map_err(|_| CUT_SHORT)
    }

    fn choose<T>(&mut self, choices: &'a [T]) -> Read<&'a T> {
        usize::try_from(self.long()?)
            .ok()
            .and_then(|index| choices.get(index))
            .ok_or("it names a choice that there is not")
    }

    /// The type of the next value, which for a union is that of its branch.
    #[inline]
    fn enter(&mut self, index: usize, depth: usize) -> Read<&'a Type> {
        self.allowance = self.allowance.checked_sub(1).ok_or(TOO_LARGE)?;
        match &self.types.all[index] {
            _ if depth >= json::MAX_DEPTH => Err("it is nested too deeply"),
            Type::Union(branches) => Ok(&self.types.all[*self.choose(branches)?]),
            other => Ok(other),
        }
    }

    /// Calls `read` for each item of an array or a map.
    fn items(&mut self, mut read: impl FnMut(&mut Cursor<'a>) -> Read<()>) -> Read<()> {
        loop {
            let count = self.long()?;
            match count {
                0 => return Ok(()),
                // The block's size in bytes follows.
                ..0 => drop(self.long()?),
                _ => {}
            }
            (0..count.unsigned_abs()).try_for_each(|_| read(self))?;
        }
    }

    fn scalar(&mut self, of_type: &'a Type) -> Read<Field<'a>> {
        Ok(match of_type {
            Type::Null => Field::Null,
            Type::Boolean => Field::Bool(self.array()? != [0]),
            Type::Integer(meaning) => meaning.field(self.long()?),
            // By way of its digits, so that 0.1 stays 0.1.
            Type::Float => Field::Float(f32::from_le_bytes(self.array()?).to_string().parse().unwrap_or(f64::NAN)),
            Type::Double => Field::Float(f64::from_le_bytes(self.array()?)),
            Type::Enum(symbols) => Field::Text(self.choose(symbols)?.as_bytes().into()),
            Type::Bytes(Bytes::Text, size) => Field::Text(self.bytes(*size)?.into()),
            Type::Bytes(Bytes::Plain, size) => base64(self.bytes(*size)?),
            Type::Bytes(Bytes::Uuid, size) => {
                let uuid = Uuid::from_slice(self.bytes(*size)?).map_err(|_| "a UUID has not 16 bytes")?;
                Field::Text(uuid.to_string().into_bytes().into())
            }
            _ => return Err("its schema names a type that is not defined"),
        })
    }

    fn skip(&mut self, index: usize, depth: usize) -> Read<()> {
        match self.enter(index, depth)? {
            Type::Integer(_) => self.long().map(drop),
            Type::Float => self.bytes(Some(4)).map(drop),
            Type::Bytes(_, size) => self.bytes(*size).map(drop),
            Type::Array(items) => self.items(|cursor| cursor.skip(*items, depth + 1)),
            Type::Map(items) => self.items(|cursor| cursor.bytes(None).and_then(|_| cursor.skip(*items, depth + 1))),
            Type::Record(members) => members.iter().try_for_each(|(_, own)| self.skip(*own, depth + 1)),
            other => self.scalar(other).map(drop),
        }
    }

    fn pick(&mut self, index: usize, depth: usize, paths: &Node, fields: &mut [Field<'a>]) -> Read<()> {
        match (self.enter(index, depth)?, paths.slot) {
            (Type::Record(members), None) => {
                members.iter().try_for_each(|(name, own)| match paths.child(name.as_bytes()) {
                    Some(paths) => self.pick(*own, depth + 1, paths, fields),
                    None => self.skip(*own, depth + 1),
                })
            }
            (other, slot) => {
                self.scalar(other).map(|field| slot.into_iter().for_each(|slot| fields[slot] = field.clone()))
            }
        }
    }

    fn write(&mut self, index: usize, depth: usize, out: &mut Vec<u8>) -> Read<()> {
        fn member(
            cursor: &mut Cursor<'_>,
            name: Option<&[u8]>,
            own: usize,
            depth: usize,
            out: &mut Vec<u8>,
        ) -> Read<()> {
            if let Some(name) = name {
                json::write_string(name, out);
                out.push(b':');
            }
            cursor.write(own, depth + 1, out).map(|()| out.push(b','))
        }
        match self.enter(index, depth)? {
            _ if out.len() > LARGEST_JSON => return Err(TOO_LARGE),
            Type::Array(items) => {
                out.push(b'[');
                self.items(|cursor| member(cursor, None, *items, depth, out))?;
                json::close(b']', out);
            }
            Type::Map(items) => {
                out.push(b'{');
                self.items(|cursor| {
                    cursor.bytes(None).and_then(|name| member(cursor, Some(name), *items, depth, out))
                })?;
                json::close(b'}', out);
            }
            Type::Record(members) => {
                out.push(b'{');
                members.iter().try_for_each(|(name, own)| member(self, Some(name.as_bytes()), *own, depth, out))?;
                json::close(b'}', out);
            }
            Type::Bytes(Bytes::Decimal(scale), size) => write_decimal(self.bytes(*size)?, *scale, out),
            Type::Bytes(Bytes::BigDecimal, _) => {
                let mut inner = Cursor::new(self.types, self.bytes(None)?);
                write_decimal(inner.bytes(None)?, inner.long()?, out);
            }
            other => self.scalar(other)?.write_json(out),
        }
        Ok(())
    }
}

impl Integer {
    /// A time that no calendar has stays a number.
    fn field(self, value: i64) -> Field<'static> {
        let time = |unit: Nanos| Some(Nanos::from(value) * unit).filter(|time| calendar::INSTANTS.contains(time));
        let text = |time: Nanos, start: usize| {
            Field::Text(calendar::rfc3339(time).trim_end_matches('Z').as_bytes()[start..].to_vec().into())
        };
        let field = match self {
            Integer::Plain => None,
            Integer::Date => Some(date(value)),
            Integer::Instant(unit) => time(unit).map(Field::Time),
            Integer::LocalTime(unit) => time(unit).map(|time| text(time, 0)),
            Integer::TimeOfDay(unit) => {
                time(unit).filter(|time| (0..DAY).contains(time)).map(|time| text(time, "1970-01-01T".len()))
            }
        };
        field.unwrap_or(Field::Int(value))
    }
}
