//! One key: where its value comes from, how it is typed, and where it sorts.

use std::borrow::Cow;
use std::net::IpAddr;

use super::{Program, encode};
use crate::event::cell::{self, Content, Decimal};
use crate::event::{Code, Field, Form, LongInteger, Measure, Number, Path, Problem, json};
use crate::time::calendar::{INSTANTS, rfc3339};
use crate::time::{
    DateOrder, Dating, LastDate, Moment, Nanos, Stamp, TimeReader, Years, Zone, formats_for, grammar, spell,
};

#[derive(Clone, Debug)]
pub(crate) enum KeySource {
    Path(Path),
    Vrl(Program),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KeyType {
    Auto,
    String,
    /// Text, in which each run of digits compares as a number.
    Natural,
    Number,
    /// A number that must be whole.
    Counter,
    /// A number, or else an ISO time: what has a least and a greatest.
    Quantity,
    Timestamp,
}

/// Where nulls go in the output, whatever the direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Nulls {
    First,
    Last,
    Error,
}

/// A key's value, with its type settled.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value<'a> {
    Null,
    Bool(bool),
    Number(Number),
    Long(Box<LongInteger>),
    Duration(Nanos),
    Address(IpAddr),
    Time(Nanos),
    Text(std::borrow::Cow<'a, [u8]>),
}

impl<'a> Value<'a> {
    /// From a decimal number.
    #[inline]
    fn number(text: &[u8]) -> Option<Value<'a>> {
        LongInteger::parse(text).map(Value::Long).or_else(|| Number::parse(text).map(Value::Number))
    }

    fn measured(text: &[u8]) -> Option<Value<'a>> {
        Some(match Measure::read(text)? {
            Measure::Duration(length) => Value::Duration(length),
            Measure::Number(number) => Value::Number(number),
            Measure::Digits(digits) => Value::number(&digits)?,
            Measure::Address(address) => Value::Address(address),
        })
    }

    fn is_fraction(&self) -> bool {
        matches!(self, Value::Number(number) if number.as_f64().fract() != 0.0)
    }

    /// The field taken for what it is, or `None` for an array or an object.
    #[inline]
    pub(super) fn plain(field: &'a Field<'_>) -> Option<Value<'a>> {
        Some(match field {
            Field::Missing | Field::Null => Value::Null,
            Field::Bool(value) => Value::Bool(*value),
            Field::Number(text) => Value::number(text)?,
            Field::Int(value) => Value::Number(Number::Int((*value).into())),
            Field::Float(value) if value.is_nan() => Value::Null,
            Field::Float(value) => Value::Number(Number::Float(*value)),
            Field::Text(text) => Value::Text(text[..].into()),
            Field::Time(time) => Value::Time(*time),
            Field::Nested(_) | Field::Written(..) => return None,
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Key {
    pub source: KeySource,
    /// The path or the expression, for messages.
    pub label: String,
    pub kind: KeyType,
    pub descending: bool,
    pub nulls: Nulls,
    /// Whether a missing path is null, or else an error.
    pub lenient: bool,
    pub time: TimeReader,
    /// Times are cut down to a whole number of these.
    pub precision: Option<Nanos>,
    /// How far ahead of the clock a time may be.
    pub max_future: Option<Nanos>,
    /// For a key of a row of totals that was a cell: the decimal mark and the content of its column, if it had one.
    pub cell: Option<(Decimal, Option<Content>)>,
}

impl Key {
    /// An ascending, lenient key.
    pub fn new(source: KeySource, kind: KeyType) -> Key {
        let label = match &source {
            KeySource::Path(path) => path.to_string(),
            KeySource::Vrl(program) => program.source().trim().to_owned(),
        };
        Key {
            source,
            label,
            kind,
            descending: false,
            nulls: Nulls::First,
            lenient: true,
            time: TimeReader::default(),
            precision: None,
            max_future: None,
            cell: None,
        }
    }

    pub fn path(&self) -> Option<&Path> {
        match &self.source {
            KeySource::Path(path) => Some(path),
            KeySource::Vrl(_) => None,
        }
    }

    /// A shortcut past [`Key::read`] for the commonest key, an ISO time. `None` leaves the field to that.
    #[inline(always)]
    pub fn plain_time(&self, field: &Field<'_>, wall: Nanos, date: &LastDate) -> Option<Nanos> {
        let (KeyType::Auto | KeyType::Timestamp, Field::Text(text), None, None) =
            (self.kind, field, &self.time.format, self.precision)
        else {
            return None;
        };
        self.time.next_iso_instant(text, date).filter(|time| self.max_future.is_none_or(|limit| time - wall <= limit))
    }

    /// The same for a JSON number that is too short to be a long integer.
    #[inline(always)]
    pub fn plain_number(&self, field: &Field<'_>) -> Option<Number> {
        match (self.kind, field, &self.cell) {
            (KeyType::Auto | KeyType::Number, Field::Number(text), None) if text.len() < LongInteger::LEAST_LEN => {
                Number::parse(text)
            }
            _ => None,
        }
    }

    /// The zone that a field is written in, if it is a time with a clock and this key has no `timezone`.
    pub fn written_zone(&self, field: &Field<'_>) -> Option<Zone> {
        let stamp = match (self.kind, field) {
            (KeyType::Auto | KeyType::Timestamp, Field::Written(_, Form::Time(logged))) => logged.stamp(),
            (KeyType::Auto, Field::Text(text)) => TimeReader::iso_stamp(text),
            (KeyType::Timestamp, Field::Text(text)) if text.contains(&b':') => self.time.stamp(text, DateOrder::Any),
            _ => None,
        };
        stamp.filter(|_| self.time.zone.is_none()).map(|stamp| stamp.zone)
    }

    /// Types a field. `wall` is the machine's clock.
    #[inline(always)]
    pub fn read<'a>(&self, field: &'a Field<'_>, dating: Dating<'_>, wall: Nanos) -> Result<Value<'a>, Problem> {
        let value = match (self.kind, field) {
            (_, Field::Missing) if !self.lenient => None,
            (_, Field::Missing | Field::Null) => Some(Value::Null),
            (_, Field::Float(value)) if value.is_nan() => Some(Value::Null),
            (KeyType::Natural, _) => as_natural(field),
            (_, Field::Written(text, form)) => self.written(text, *form, dating),
            (_, Field::Text(text)) if let Some(form) = self.form_as_cell(text) => self.written(text, form, dating),
            (_, Field::Number(text)) if let Some(form) = self.form_as_cell(text) => self.written(text, form, dating),
            (KeyType::Auto | KeyType::Quantity, Field::Text(text)) if let Some(stamp) = TimeReader::iso_stamp(text) => {
                self.time.place(stamp, dating).map(Value::Time)
            }
            (KeyType::Auto, Field::Text(text)) if let Some(stamp) = grammar::with_month_name(text) => {
                self.time.place(stamp, dating).map(Value::Time)
            }
            (KeyType::Auto, Field::Text(text)) => Some(Value::measured(text).unwrap_or(Value::Text(text[..].into()))),
            (KeyType::Auto, _) => Value::plain(field),
            (KeyType::String, _) => as_text(field),
            (KeyType::Number, _) => as_number(field),
            (KeyType::Counter, _) => as_number(field).filter(|value| !value.is_fraction()),
            (KeyType::Quantity, Field::Time(time)) => Some(Value::Time(*time)),
            (KeyType::Quantity, _) => as_number(field),
            (KeyType::Timestamp, _) => self.as_time(field, dating).map(Value::Time),
        };
        match value {
            None => Err(self.unreadable(field)),
            Some(Value::Null) if self.nulls == Nulls::Error => Err(self.null(field)),
            Some(Value::Time(time)) if self.max_future.is_some_and(|limit| time - wall > limit) => {
                Err(self.future(time, wall))
            }
            Some(Value::Time(time)) if let Some(unit) = self.precision => Ok(Value::Time(time - time.rem_euclid(unit))),
            Some(value) => Ok(value),
        }
    }

    #[inline(always)]
    pub fn write(&self, value: &Value<'_>, out: &mut Vec<u8>) {
        let flip = if self.descending { u128::MAX } else { 0 };
        match *value {
            Value::Null => out.push(if self.nulls == Nulls::Last { encode::NULL_LAST } else { encode::NULL_FIRST }),
            Value::Time(time) => out.extend_from_slice(&(encode::time(time) ^ flip).to_be_bytes()[..encode::TIME_LEN]),
            Value::Number(number) => {
                out.extend_from_slice(&(encode::number(number) ^ flip).to_be_bytes()[..encode::NUMBER_LEN])
            }
            _ => {
                let start = out.len();
                encode::write(value, out);
                if self.descending {
                    out[start..].iter_mut().for_each(|byte| *byte = !*byte);
                }
            }
        }
    }

    /// Takes this key's value off the front of `stored`, and writes it as it is read today. Snapshots of formats 1 and 2 have
    /// durations, sizes, addresses, hexadecimal numbers and dates with a month's name as text.
    pub fn renew(&self, stored: &mut &[u8], out: &mut Vec<u8>) {
        let flip = if self.descending { u8::MAX } else { 0 };
        let rising: Vec<u8> = stored.iter().map(|byte| byte ^ flip).collect();
        let own = stored.split_off(..rising.len() - super::group::read_json(&rising, &mut Vec::new()).len());
        let text =
            super::group::single_text(&rising[..own.map_or(0, <[u8]>::len)]).filter(|_| self.kind == KeyType::Auto);
        let field = text.map(|text| Field::Text(text.into()));
        match field.as_ref().map(|field| self.read(field, Years::default().dating(0, 0), INSTANTS.end)) {
            Some(Ok(value)) => self.write(&value, out),
            _ => out.extend_from_slice(own.unwrap_or_default()),
        }
    }

    #[inline(always)]
    fn form_as_cell(&self, text: &[u8]) -> Option<Form> {
        let (decimal, content) = self.cell?;
        match content.map_or_else(|| cell::read(text, decimal), |content| cell::read_among(text, decimal, content)) {
            Field::Written(_, form) => Some(form),
            Field::Number(_) => Some(Form::Number(decimal)),
            _ => None,
        }
    }

    /// A log's time is one whatever its spelling, so an `auto` key never sorts it as text.
    #[inline]
    fn written<'a>(&self, text: &'a [u8], form: Form, dating: Dating<'_>) -> Option<Value<'a>> {
        match (self.kind, form) {
            (KeyType::String, _) | (KeyType::Auto, Form::Word(_)) => Some(Value::Text(text.into())),
            (_, Form::Word(_)) if cell::is_null(text) => Some(Value::Null),
            (_, Form::Figure(decimal, order)) => self.figure(text, decimal, order, dating),
            (KeyType::Number | KeyType::Counter, Form::Time(_)) => Value::number(text),
            // A zone that stays unknown has been warned of where the log was read.
            (_, Form::Time(logged)) => match logged.stamp() {
                Some(stamp) if self.time.knows_zone(stamp) => self.time.place(stamp, dating).map(Value::Time),
                Some(stamp) => self.time.place(Stamp { zone: Zone::Local, ..stamp }, dating).map(Value::Time),
                None => self.time.text(text, dating).map(Value::Time),
            },
            (KeyType::Timestamp, _) if self.time.format.is_some() => self.time.text(text, dating).map(Value::Time),
            (KeyType::Timestamp, Form::Number(decimal) | Form::Word(decimal)) => {
                self.time.number(&decimal.respell(text)?, dating).map(Value::Time)
            }
            (_, Form::Number(decimal) | Form::Word(decimal)) => self.respelled(&decimal.respell(text)?),
        }
    }

    fn respelled<'a>(&self, number: &[u8]) -> Option<Value<'a>> {
        Value::number(number).filter(|value| self.kind != KeyType::Counter || !value.is_fraction())
    }

    /// A cell that is no plain number, in a column of numbers or times.
    fn figure<'a>(&self, cell: &'a [u8], decimal: Decimal, order: DateOrder, dating: Dating<'_>) -> Option<Value<'a>> {
        let text = cell.trim_ascii();
        if cell::is_null(text) {
            return Some(Value::Null);
        } else if let Some(amount) = decimal.respell_amount(text).filter(|_| self.kind != KeyType::Timestamp) {
            return self.respelled(&amount);
        }
        let moment = Moment::read(text, order).filter(|_| self.time.format.is_none());
        match (self.kind, moment) {
            (KeyType::Number | KeyType::Counter, _) | (_, Some(Moment::Ambiguous)) => None,
            (_, Some(Moment::TimeOfDay(time))) => Some(Value::Time(time)),
            (_, Some(Moment::Dated(stamp))) => self.time.place(stamp, dating).map(Value::Time),
            (KeyType::Timestamp, None) => self.time.text(text, dating).map(Value::Time),
            (kind, None) => match TimeReader::iso_stamp(text) {
                Some(stamp) => self.time.place(stamp, dating).map(Value::Time),
                None => (kind == KeyType::Auto).then(|| Value::measured(text).unwrap_or(Value::Text(cell.into()))),
            },
        }
    }

    #[inline(always)]
    fn as_time(&self, field: &Field<'_>, dating: Dating<'_>) -> Option<Nanos> {
        match field {
            Field::Text(text) => self.time.text(text, dating),
            Field::Number(text) => self.time.number(text, dating),
            Field::Int(value) => self.time.number(value.to_string().as_bytes(), dating),
            Field::Float(value) => self.time.number(value.to_string().as_bytes(), dating),
            Field::Time(time) => Some(*time).filter(|time| INSTANTS.contains(time)),
            _ => None,
        }
    }

    #[cold]
    fn unreadable(&self, field: &Field<'_>) -> Problem {
        let (label, found) = (&self.label, field.describe());
        if let (
            Field::Written(text, Form::Figure(_, order)),
            KeyType::Auto | KeyType::Timestamp | KeyType::Quantity,
            None,
        ) = (field, self.kind, &self.time.format)
            && Moment::read(text.trim_ascii(), *order) == Some(Moment::Ambiguous)
        {
            let other = if *order == DateOrder::Doubtful { "year" } else { "month" };
            let message = format!(
                "{label} is {found}, which could have the day or the {other} first; the first rows do not show which, so give the key a format: {}",
                formats_for(text.trim_ascii())
                    .iter()
                    .map(|format| format!("\"{format}\""))
                    .collect::<Vec<_>>()
                    .join(" or ")
            );
            return Problem::at(Code::AmbiguousDate, label, message);
        }
        if let Field::Text(Cow::Borrowed(text)) | Field::Written(text, _) = field
            && self.time.stamp(text.trim_ascii(), DateOrder::Any).is_some_and(|stamp| !self.time.knows_zone(stamp))
        {
            let message = format!(
                "{label} is {found}, and several zones have that name; give the key a timezone that uses it, such as America/Chicago for CST"
            );
            return Problem::at(Code::BadTimestamp, label, message);
        }
        let is_time = self.kind == KeyType::Auto && matches!(field, Field::Written(..));
        let kind = if is_time { KeyType::Timestamp } else { self.kind };
        let (code, message) = match (kind, field, &self.time.format) {
            (_, Field::Missing, _) => {
                (Code::MissingPath, format!("the event has no {label}; set lenient_paths = true to read that as null"))
            }
            (KeyType::Number, Field::Text(text), _) if TimeReader::iso_stamp(text).is_some() => (
                Code::BadNumber,
                format!("{label} is a time, where a number is expected; if it has a range, give that a unit, like 5s"),
            ),
            (KeyType::Number | KeyType::Quantity, ..) => {
                (Code::BadNumber, format!("{label} is {found}, which is not a number"))
            }
            (KeyType::Counter, ..) => {
                (Code::BadNumber, format!("{label} is {found}, but a sequence needs a whole number"))
            }
            (KeyType::Timestamp, _, Some(format)) => (
                Code::BadTimestamp,
                format!("{label} is {found}, which does not fit its format; that is {:?}", format.written),
            ),
            (KeyType::Timestamp, Field::Number(_) | Field::Int(_) | Field::Float(_), None) => (
                Code::BadTimestamp,
                format!("{label} is {found}, which is no time in the years 1 to 9999; check the key's unit"),
            ),
            (KeyType::Timestamp, _, None) => (
                Code::BadTimestamp,
                format!(
                    "{label} is {found}, which cannot be read as a time; give the key a format, such as \"%d/%m/%Y %H:%M\""
                ),
            ),
            _ => (
                Code::UnsortableKey,
                format!(
                    "{label} is {found}, and arrays and objects have no order; name a value inside it, or make the key's type string"
                ),
            ),
        };
        Problem::at(code, label, message)
    }

    #[cold]
    fn null(&self, field: &Field<'_>) -> Problem {
        let state = if matches!(field, Field::Missing) { "missing" } else { "null" };
        Problem::at(
            Code::NullKey,
            &self.label,
            format!("{} is {state}, and the event cannot be placed without it", self.label),
        )
    }

    #[cold]
    fn future(&self, time: Nanos, wall: Nanos) -> Problem {
        let message = format!(
            "{} is more than max_future ({}) ahead of the clock; it is {}, and this machine has {}; if it is a local time, set the key's timezone",
            self.label,
            spell(self.max_future.unwrap_or(0)),
            rfc3339(time),
            rfc3339(wall - wall.rem_euclid(crate::time::SECOND)),
        );
        Problem::at(Code::FutureTimestamp, &self.label, message)
    }
}

/// Numbers and booleans compare as they are spelled, and an object as its JSON with the names in order.
fn as_text<'a>(field: &'a Field<'_>) -> Option<Value<'a>> {
    Some(Value::Text(match field {
        Field::Text(text) => text[..].into(),
        Field::Nested(text) => {
            let mut sorted = Vec::new();
            json::alphabetical(text, &mut sorted);
            sorted.into()
        }
        Field::Time(time) => rfc3339(*time).into_bytes().into(),
        Field::Float(float) if float.is_infinite() => {
            (if *float < 0.0 { &b"-Infinity"[..] } else { b"Infinity" }).into()
        }
        _ => {
            let mut text = Vec::new();
            field.write_json(&mut text);
            text.into()
        }
    }))
}

/// Text that compares naturally: each run of digits loses its leading zeros, and gets its length before it.
fn as_natural<'a>(field: &Field<'_>) -> Option<Value<'a>> {
    let spelled = if let Field::Written(text, _) = field { Value::Text((*text).into()) } else { as_text(field)? };
    let (Value::Text(text), mut out) = (spelled, Vec::new()) else { return None };
    for run in text.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        let kept = &run[run.iter().take_while(|byte| **byte == b'0').count()..];
        if run[0].is_ascii_digit() {
            out.push(b'0');
            out.extend(std::iter::repeat_n(u8::MAX, kept.len() / 255).chain([(kept.len() % 255) as u8]));
        }
        out.extend_from_slice(kept);
    }
    Some(Value::Text(out.into()))
}

#[inline(always)]
fn as_number<'a>(field: &'a Field<'_>) -> Option<Value<'a>> {
    match field {
        Field::Number(_) | Field::Int(_) | Field::Float(_) => Value::plain(field),
        Field::Text(text) if text.trim_ascii().eq_ignore_ascii_case(b"nan") => Some(Value::Null),
        Field::Text(text) => Value::number(text.trim_ascii())
            .or_else(|| Value::measured(text).filter(|value| matches!(value, Value::Number(_) | Value::Long(_)))),
        _ => None,
    }
}
