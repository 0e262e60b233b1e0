//! Protobuf by a schema that is known only at run time. `protox` compiles it, and `prost-reflect` decodes its messages.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::prost::encoding::decode_varint;
use prost_reflect::prost_types::{DescriptorProto, EnumDescriptorProto};
use prost_reflect::{DynamicMessage, FileDescriptor, Kind, MapKey, MessageDescriptor, ReflectMessage, Value};
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};

use super::{LARGEST_JSON, Schema, base64, date, write_decimal};
use crate::event::{Field, json};
use crate::time::calendar;

const ROOT: &str = "the schema.proto";

/// Files that a registry knows by itself, so that schemas import them with no reference. Only their fields' numbers and types
/// matter here. Those of `google/protobuf` come with the compiler.
const BUILT_IN: [(&str, &str); 10] = [
    ("confluent/meta.proto", "package confluent;"),
    (
        "confluent/type/decimal.proto",
        "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    (
        "confluent/types/decimal.proto",
        "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    ("google/type/date.proto", "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    ("google/type/decimal.proto", "package google.type; message Decimal { string value = 1; }"),
    (
        "google/type/fraction.proto",
        "package google.type; message Fraction { int64 numerator = 1; int64 denominator = 2; }",
    ),
    (
        "google/type/interval.proto",
        "package google.type; import 'google/protobuf/timestamp.proto'; message Interval { google.protobuf.Timestamp start_time = 1; google.protobuf.Timestamp end_time = 2; }",
    ),
    ("google/type/latlng.proto", "package google.type; message LatLng { double latitude = 1; double longitude = 2; }"),
    (
        "google/type/money.proto",
        "package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    ),
    (
        "google/type/timeofday.proto",
        "package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

/// The messages of a schema's own file.
#[derive(Debug)]
pub(super) struct Messages(FileDescriptor);

/// The text of each file, by the name that imports it.
struct Files(HashMap<String, String>);

impl FileResolver for Files {
    /// A registry gives a file as source, or as its descriptor in base64.
    fn open_file(&self, name: &str) -> Result<File, Error> {
        let text = self.0.get(name).ok_or_else(|| Error::file_not_found(name))?;
        let file = match BASE64_STANDARD.decode(text) {
            Ok(descriptor) => File::decode_file_descriptor_proto(&descriptor[..]).map_err(Error::new)?,
            Err(_) => File::from_source(name, text)?,
        };
        let mut file = file.file_descriptor_proto().clone();
        (file.name, file.options, file.source_code_info) = (Some(name.to_owned()), None, None);
        (file.service, file.extension) = (Vec::new(), Vec::new());
        strip_options(&mut file.message_type, &mut file.enum_type);
        Ok(File::from_file_descriptor_proto(file))
    }
}

/// Removes the options that play no part in decoding, since they may be extensions from files that are not at hand.
fn strip_options(messages: &mut [DescriptorProto], enums: &mut [EnumDescriptorProto]) {
    for own in enums {
        own.options.iter_mut().for_each(|all| {
            all.uninterpreted_option.retain(|option| option.name.iter().all(|part| !part.is_extension))
        });
        own.value.iter_mut().for_each(|value| value.options = None);
    }
    for message in messages {
        message.options.iter_mut().for_each(|all| {
            all.uninterpreted_option.retain(|option| option.name.iter().all(|part| !part.is_extension))
        });
        message.field.iter_mut().for_each(|field| field.options = None);
        message.oneof_decl.iter_mut().for_each(|oneof| oneof.options = None);
        strip_options(&mut message.nested_type, &mut message.enum_type);
    }
}

impl Messages {
    pub fn parse(schema: &Schema) -> Result<Messages, String> {
        let built_in = BUILT_IN.map(|(name, text)| (name.to_owned(), format!("syntax = 'proto3'; {text}")));
        let own = schema.references.iter().cloned().chain([(ROOT.to_owned(), schema.text.clone())]);
        let mut files = ChainFileResolver::new();
        files.add(GoogleFileResolver::new());
        files.add(Files(built_in.into_iter().chain(own).collect()));
        let mut compiler = Compiler::with_file_resolver(files);
        compiler.open_file(ROOT).map_err(|error| error.to_string())?;
        compiler.descriptor_pool().get_file_by_name(ROOT).map(Messages).ok_or_else(|| "it has no file".to_owned())
    }

    /// A value starts with the path to its message: a count, and an index at each level, as zigzag varints. No path means the first.
    fn message(&self, value: &mut &[u8]) -> Option<MessageDescriptor> {
        let mut next = || usize::try_from(decode_varint(value).ok().filter(|zigzag| zigzag % 2 == 0)? / 2).ok();
        let depth = next()?;
        let outer = self.0.messages().nth(if depth == 0 { 0 } else { next()? })?;
        (1..depth).try_fold(outer, |outer, _| outer.child_messages().nth(next()?))
    }

    /// Fields have the names that the schema gives them, and 64-bit integers are numbers. Protobuf's own JSON differs in both.
    pub fn json(&self, mut value: &[u8]) -> Result<Vec<u8>, String> {
        let message = self.message(&mut value).ok_or("it names a message that the schema does not have")?;
        let (message, mut out) =
            (DynamicMessage::decode(message, value).map_err(|error| error.to_string())?, Vec::new());
        write_message(&message, &mut out);
        if out.len() > LARGEST_JSON {
            Err("it stands for far more values than it has bytes".to_owned())
        } else {
            Ok(out)
        }
    }
}

fn write_message(message: &DynamicMessage, out: &mut Vec<u8>) {
    let (descriptor, start) = (message.descriptor(), out.len());
    if start > LARGEST_JSON || write_well_known(message, descriptor.full_name(), out).is_some() {
        return;
    }
    out.truncate(start);
    out.push(b'{');
    for field in descriptor.fields().filter(|field| !field.supports_presence() || message.has_field(field)) {
        json::write_string(field.name().as_bytes(), out);
        out.push(b':');
        write_value(&message.get_field(&field), &field.kind(), out);
        out.push(b',');
    }
    json::close(b'}', out);
}

/// Writes a message that stands for a time, a number or any JSON as just that.
fn write_well_known(message: &DynamicMessage, name: &str, out: &mut Vec<u8>) -> Option<()> {
    let part = |number: u32| message.get_field_by_number(number);
    let whole = |number: u32| u32::try_from(part(number)?.as_i32()?).ok();
    match name {
        "confluent.type.Decimal" => write_decimal(part(1)?.as_bytes()?, part(3)?.as_i32()?.into(), out),
        "google.type.Date" => {
            date(calendar::days(whole(1).filter(|year| *year < 10_000)?, whole(2)?, whole(3)?)?).write_json(out)
        }
        "google.protobuf.Int64Value" | "google.protobuf.UInt64Value" => write_value(&*part(1)?, &Kind::Int64, out),
        _ if name.starts_with("google.protobuf.") => serde_json::to_writer(out, message).ok()?,
        _ => return None,
    }
    Some(())
}

fn write_value(value: &Value, kind: &Kind, out: &mut Vec<u8>) {
    match value {
        Value::Bool(value) => json::write_plain(value, out),
        Value::I32(value) => json::write_plain(value, out),
        Value::I64(value) => json::write_plain(value, out),
        Value::U32(value) => json::write_plain(value, out),
        Value::U64(value) => json::write_plain(value, out),
        Value::F32(value) => json::write_plain(value, out),
        Value::F64(value) => json::write_plain(value, out),
        Value::String(text) => json::write_plain(text, out),
        Value::Bytes(bytes) => base64(bytes).write_json(out),
        Value::EnumNumber(number) => match kind.as_enum().and_then(|values| values.get_value(*number)) {
            Some(value) => json::write_plain(&value.name(), out),
            None => Field::Int((*number).into()).write_json(out),
        },
        Value::Message(message) => write_message(message, out),
        Value::List(items) => {
            out.push(b'[');
            for item in items {
                write_value(item, kind, out);
                out.push(b',');
            }
            json::close(b']', out);
        }
        Value::Map(entries) => {
            let kind = kind.as_message().map_or(Kind::Bytes, |entry| entry.map_entry_value_field().kind());
            let mut entries: Vec<(&MapKey, &Value)> = entries.iter().collect();
            entries.sort_by_key(|(key, _)| *key);
            out.push(b'{');
            for (key, value) in entries {
                let mut name = Vec::new();
                write_value(&key.clone().into(), &Kind::String, &mut name);
                if matches!(key, MapKey::String(_)) {
                    out.extend(name)
                } else {
                    json::write_string(&name, out)
                }
                out.push(b':');
                write_value(value, &kind, out);
                out.push(b',');
            }
            json::close(b'}', out);
        }
    }
}
