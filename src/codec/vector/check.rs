//! Whether an event can be read, and whether Vector can take it.
//!
//! Vector fails a whole request for one bad event, with a status that it also gives in an outage. So the only way to
//! keep a stream moving is to know beforehand what it will refuse.

use super::metric::{self, Metric};
use super::schema::{self, Message, Type};
use super::value::{self, ARRAY, BOOL, BYTES, FLOAT, INT, ITEMS, MAP, NULL, TIME};
use super::{Kind, Parts};
use crate::codec::wire::{self, Wire};
use crate::event::json;

/// What is wrong with an event. It quotes nothing, so that it cannot give a secret away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("it is not a well-formed Vector event; check that the sender is a `vector` sink")]
    Malformed,
    #[error("it is neither a log, a metric nor a trace; check that the sender is a `vector` sink")]
    Empty,
    #[error("it nests more than {} deep; flatten it before it is sent", json::MAX_DEPTH)]
    TooDeepToRead,
    #[error("it nests deeper than Vector reads (about 32 objects); flatten it, or turn its deep part into a string")]
    TooDeep,
    #[error("it holds a number that is NaN; make that null")]
    NotANumber,
    #[error("it holds a timestamp that is out of range, or has negative nanoseconds; correct or remove that")]
    BadTime,
    #[error("it holds a name or a tag that is not UTF-8; correct or remove that")]
    NotUtf8,
    #[error("it is a metric with no value, or with a sketch whose bins and counts do not match; leave it out")]
    NoMetricValue,
    #[error("it is larger than the 100 MiB that Vector takes in one request; split it")]
    TooLarge,
}

type Checked = Result<(), Flaw>;

/// Vector's decoder enters 100 messages at most, and the first two are the event's wrapper and the event.
const VECTOR_DEPTH: u32 = 98;

/// The seconds that Vector's timestamps span.
const SECONDS: std::ops::RangeInclusive<i64> = -8_334_601_228_800..=8_210_266_876_799;

/// Whether the body and the metadata are whole, and nest no deeper than JSON may.
#[inline]
pub(super) fn readable(event: &[u8]) -> Result<Parts<'_>, Flaw> {
    let mut parts = Err(Flaw::Empty);
    each_field(event, |number, wire| {
        if let (Some(kind), Wire::Bytes(message)) = (Kind::numbered(number), wire) {
            parts = Ok(Parts { kind, message });
        }
        Ok(())
    })?;
    let Parts { kind, message } = parts?;
    Checker::<false>::message(message, kind.schema(), json::MAX_DEPTH as u32)?;
    parts
}

/// Whether a `vector` source can take the event.
pub(super) fn deliverable(event: &[u8]) -> Checked {
    let mut outcome = Err(Flaw::Empty);
    each_field(event, |number, wire| match (Kind::numbered(number), wire) {
        (Some(kind), Wire::Bytes(message)) => {
            Checker::<true>::message(message, kind.schema(), VECTOR_DEPTH)?;
            outcome = if kind == Kind::Metric { has_value(&Metric::read(message)) } else { Ok(()) };
            outcome
        }
        (Some(_), _) => Err(Flaw::Malformed),
        (None, _) => Ok(()),
    })?;
    outcome
}

fn has_value(metric: &Metric<'_>) -> Checked {
    let is_whole = |sketch| {
        metric::varints(sketch, schema::SKETCH_KEYS).count() == metric::varints(sketch, schema::SKETCH_COUNTS).count()
    };
    match metric.value {
        None => Err(Flaw::NoMetricValue),
        Some((metric::SKETCH, value)) if !wire::single(value, 1).is_some_and(is_whole) => Err(Flaw::NoMetricValue),
        Some(_) => Ok(()),
    }
}

#[inline(always)]
fn each_field<'a>(mut message: &'a [u8], mut check: impl FnMut(u32, Wire<'a>) -> Checked) -> Checked {
    while !message.is_empty() {
        let (number, wire) = wire::field(&mut message).ok_or(Flaw::Malformed)?;
        check(number, wire)?;
    }
    Ok(())
}

/// `FOR_VECTOR` adds Vector's rules to those of the wire format. It also sets what `room` counts: the messages that
/// Vector's decoder may still enter, or else the maps and arrays that may still open.
struct Checker<const FOR_VECTOR: bool>;

impl<const FOR_VECTOR: bool> Checker<FOR_VECTOR> {
    #[inline(always)]
    fn enter(room: u32) -> Result<u32, Flaw> {
        if FOR_VECTOR { room.checked_sub(1).ok_or(Flaw::TooDeep) } else { Ok(room) }
    }

    #[inline(always)]
    fn open(room: u32) -> Result<u32, Flaw> {
        if FOR_VECTOR { Self::enter(room) } else { room.checked_sub(1).ok_or(Flaw::TooDeepToRead) }
    }

    /// Vector's decoder needs room even to skip a field.
    #[inline(always)]
    fn unknown(room: u32) -> Checked {
        Self::enter(room).map(drop)
    }

    #[inline(always)]
    fn text(text: &[u8]) -> Checked {
        if !FOR_VECTOR || text.is_ascii() || str::from_utf8(text).is_ok() { Ok(()) } else { Err(Flaw::NotUtf8) }
    }

    fn message(message: &[u8], layout: Message, room: u32) -> Checked {
        each_field(message, |number, wire| match (layout.get(number as usize - 1).map(|field| &field.1), wire) {
            // The event itself is the map that holds these entries.
            (Some(Type::Entry), Wire::Bytes(entry)) => Self::entry(entry, room - 1),
            (Some(Type::Value), Wire::Bytes(value)) => Self::value(value, Self::enter(room)?),
            (Some(Type::Text | Type::Texts), Wire::Bytes(text)) => Self::text(text),
            (Some(Type::Message(inner) | Type::Messages(inner)), Wire::Bytes(message)) => {
                Self::message(message, inner, Self::enter(room)?)
            }
            (Some(Type::Time), Wire::Bytes(time)) => Self::time(time, Self::enter(room)?),
            (Some(Type::Bytes), Wire::Bytes(_))
            | (Some(Type::Unsigned | Type::Unsigneds | Type::Signeds | Type::Enum(_)), Wire::Varint(_))
            | (Some(Type::Double | Type::Doubles), Wire::Double(_)) => Ok(()),
            (Some(Type::Doubles), Wire::Bytes(packed)) if packed.len().is_multiple_of(8) => Ok(()),
            (Some(Type::Unsigneds | Type::Signeds), Wire::Bytes(mut packed)) => {
                while !packed.is_empty() {
                    wire::varint(&mut packed).ok_or(Flaw::Malformed)?;
                }
                Ok(())
            }
            (Some(_), _) => Err(Flaw::Malformed),
            (None, _) => Self::unknown(room),
        })
    }

    #[inline(always)]
    fn entry(entry: &[u8], room: u32) -> Checked {
        let Some((name, value)) = wire::short_entry(entry) else { return Self::long_entry(entry, room) };
        Self::text(name)?;
        let room = Self::enter(room)?;
        match value {
            [0x0a, len, string @ ..] if string.len() == usize::from(*len) => Ok(()),
            _ => Self::value(value, room),
        }
    }

    fn long_entry(entry: &[u8], room: u32) -> Checked {
        each_field(entry, |number, wire| match (number, wire) {
            (1, Wire::Bytes(name)) => Self::text(name),
            (2, Wire::Bytes(value)) => Self::value(value, Self::enter(room)?),
            (1 | 2, _) => Err(Flaw::Malformed),
            _ => Self::unknown(room),
        })
    }

    fn value(message: &[u8], room: u32) -> Checked {
        each_field(message, |number, wire| match (number, wire) {
            (BYTES, Wire::Bytes(_)) | (INT | BOOL | NULL, Wire::Varint(_)) => Ok(()),
            (FLOAT, Wire::Double(float)) if FOR_VECTOR && float.is_nan() => Err(Flaw::NotANumber),
            (FLOAT, Wire::Double(_)) => Ok(()),
            (TIME, Wire::Bytes(time)) => Self::time(time, Self::enter(room)?),
            (MAP, Wire::Bytes(map)) => Self::items(map, Self::open(room)?, Self::entry),
            (ARRAY, Wire::Bytes(array)) => Self::items(array, Self::open(room)?, Self::value),
            (BYTES | TIME | INT..=NULL, _) => Err(Flaw::Malformed),
            _ => Self::unknown(room),
        })
    }

    fn items(container: &[u8], room: u32, check: impl Fn(&[u8], u32) -> Checked) -> Checked {
        each_field(container, |number, wire| match (number, wire) {
            (ITEMS, Wire::Bytes(item)) => check(item, Self::enter(room)?),
            (ITEMS, _) => Err(Flaw::Malformed),
            _ => Self::unknown(room),
        })
    }

    fn time(message: &[u8], room: u32) -> Checked {
        Self::message(message, &[("seconds", Type::Unsigned), ("nanos", Type::Unsigned)], room)?;
        if !FOR_VECTOR {
            return Ok(());
        }
        let (seconds, nanos) = value::time_parts(message);
        // A leap second is the last second of its minute, with a second's worth of extra nanoseconds.
        let limit = if seconds.rem_euclid(60) == 59 { 2_000_000_000 } else { 1_000_000_000 };
        if SECONDS.contains(&seconds) && (0..limit).contains(&nanos) { Ok(()) } else { Err(Flaw::BadTime) }
    }
}
