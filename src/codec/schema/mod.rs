//! Values in Confluent's framing: a zero byte, a schema's id, and then Avro, Protobuf or JSON.
//!
//! A schema is the encoding of its events, so it is stored with them, and reading them again needs no registry.

mod avro;
mod protobuf;
#[cfg(test)]
mod tests;

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::Format;
use crate::event::record::split_schema_id;
use crate::event::{Code, Encoding, Event, Field, Problem, Selector, json};
use crate::time::{DAY, Nanos, calendar};

pub(crate) const NUMBER: u8 = 7;

pub(crate) const FORMAT: Format = Format { name: "schema", encoding: Some((NUMBER, load)), files: None };

/// A few bytes can stand for a great many empty values, each with its names. This bounds the JSON that one value becomes.
const LARGEST_JSON: usize = 64 << 20;

/// A schema as a registry has it, with all that it refers to.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Schema {
    /// `AVRO`, `PROTOBUF` or `JSON`.
    pub kind: String,
    pub text: String,
    /// The name and the text of each schema that it needs, directly or through another.
    pub references: Vec<(String, String)>,
}

#[derive(Debug)]
enum Reader {
    Avro(avro::Types),
    Protobuf(protobuf::Messages),
    Json,
    /// The schema cannot be parsed, for this cause.
    None(String),
}

#[derive(Debug)]
struct Framed {
    saved: Box<[u8]>,
    reader: Reader,
}

/// `saved` is a [`Schema`] as JSON. One that cannot be parsed makes bad events, and stops nothing.
pub(crate) fn load(saved: &[u8]) -> io::Result<Box<dyn Encoding>> {
    let schema: Schema = serde_json::from_slice(saved)?;
    let reader = match &*schema.kind {
        "AVRO" => avro::Types::parse(&schema).map(Reader::Avro),
        "PROTOBUF" => protobuf::Messages::parse(&schema).map(Reader::Protobuf),
        "JSON" => Ok(Reader::Json),
        other => Err(format!("its type is {other:?}, and not Avro, Protobuf or JSON")),
    };
    Ok(Box::new(Framed { saved: saved.into(), reader: reader.unwrap_or_else(Reader::None) }))
}

impl Framed {
    fn decode(&self, body: &[u8]) -> Result<Vec<u8>, String> {
        match &self.reader {
            Reader::Avro(types) => types.json(body).map_err(str::to_owned),
            Reader::Protobuf(messages) => messages.json(body),
            Reader::Json if json::is_valid(body) => Ok(body.to_vec()),
            Reader::Json => Err("it is not JSON".to_owned()),
            Reader::None(cause) => Err(format!("that schema cannot be parsed: {cause}")),
        }
    }
}

impl Encoding for Framed {
    fn number(&self) -> u8 {
        NUMBER
    }

    fn save(&self, out: &mut Vec<u8>) -> io::Result<()> {
        out.extend_from_slice(&self.saved);
        Ok(())
    }

    fn json(&self, event: Event<'_>) -> Vec<u8> {
        let decoded = self.decode(split_schema_id(event.bytes).unwrap_or_default().1);
        decoded.unwrap_or_else(|_| format!(r#"{{"event_base64":"{}"}}"#, BASE64_STANDARD.encode(event.bytes)).into())
    }

    fn pick<'a>(&'a self, event: Event<'a>, selector: &Selector, fields: &mut [Field<'a>]) -> Result<(), Problem> {
        let (id, body) = split_schema_id(event.bytes).unwrap_or_default();
        fields.fill_with(Field::default);
        match &self.reader {
            Reader::Json => return json::pick(body, selector, fields),
            Reader::Avro(types) if types.pick(body, &selector.root, fields) => return Ok(()),
            _ => {}
        }
        let text = self.decode(body).map_err(|cause| {
            Problem::new(Code::InvalidEvent, format!("its value cannot be read by its schema, {id}: {cause}"))
        })?;
        let mut picked = vec![Field::Missing; fields.len()];
        json::pick(&text, selector, &mut picked)?;
        fields.iter_mut().zip(picked).for_each(|(field, picked)| *field = picked.into_owned());
        Ok(())
    }
}

/// A day, counted from the epoch, as `2024-05-01`.
fn date(days: i64) -> Field<'static> {
    let time = Some(Nanos::from(days) * DAY).filter(|time| calendar::INSTANTS.contains(time)).map(calendar::rfc3339);
    let date = time.as_ref().and_then(|time| time.split_once('T'));
    date.map_or(Field::Int(days), |(date, _)| Field::Text(date.as_bytes().to_vec().into()))
}

/// Writes the number whose digits are those of `unscaled`, a big-endian integer, with `scale` of them after the point. One of
/// over 38 digits is rounded.
fn write_decimal(unscaled: &[u8], scale: i64, out: &mut Vec<u8>) {
    let sign = if unscaled.first().is_some_and(|first| *first >= 0x80) { -1 } else { 0 };
    let exact = unscaled.iter().try_fold(sign, |all: i128, byte| Some(all.checked_mul(256)? | i128::from(*byte)));
    match (exact, usize::try_from(scale)) {
        (Some(exact), Ok(places @ ..=80)) => {
            let digits = format!("{:0width$}", exact.unsigned_abs(), width = places + 1);
            let (whole, fraction) = digits.split_at(digits.len() - places);
            let parts = [if exact < 0 { "-" } else { "" }, whole, if places > 0 { "." } else { "" }, fraction];
            out.extend_from_slice(parts.concat().as_bytes());
        }
        _ => {
            let rounded = unscaled.iter().fold(sign as f64, |all, byte| all * 256.0 + f64::from(*byte));
            json::write_plain(&(rounded / 10_f64.powf(scale as f64)), out);
        }
    }
}

/// Bytes are base64 in JSON.
fn base64(bytes: &[u8]) -> Field<'static> {
    Field::Text(BASE64_STANDARD.encode(bytes).into_bytes().into())
}
