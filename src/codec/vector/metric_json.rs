//! A metric as JSON, laid out as Vector lays it out.

use super::metric::{Metric, SKETCH, doubles, varints};
use super::schema::{self, Message, Type};
use super::value::Value;
use crate::codec::wire;
use crate::event::json;

impl Metric<'_> {
    /// As Vector's `json` codec does with `metric_tag_values = "full"`, so that no value of a tag is lost.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        let write_parts = |names: &[&str], out: &mut Vec<u8>| {
            for (name, part) in names.iter().filter_map(|name| Some((name, self.part(name)?))) {
                write_member(name.as_bytes(), out, |out| part.write_json(out));
            }
        };
        out.push(b'{');
        write_parts(&["name", "namespace"], out);
        let tags = self.tags();
        if !tags.is_empty() {
            write_member(b"tags", out, |out| {
                out.push(b'{');
                let write_value =
                    |value: &Option<&[u8]>, out: &mut Vec<u8>| value.map_or(Value::Null, Value::Bytes).write_json(out);
                for (name, values) in tags {
                    write_member(name, out, |out| match &values[..] {
                        [value] => write_value(value, out),
                        _ => write_list(values.iter(), out, write_value),
                    });
                }
                json::close(b'}', out);
            });
        }
        write_parts(&["timestamp", "interval_ms", "kind"], out);
        if let Some((number, value)) = self.value
            && let (name, Type::Message(layout)) = schema::METRIC[number as usize - 1]
        {
            write_member(name.as_bytes(), out, |out| match number {
                SKETCH => write_sketch(wire::single(value, 1).unwrap_or_default(), out),
                _ => write_message(value, layout, out),
            });
        }
        json::close(b'}', out);
    }
}

fn write_member(name: &[u8], out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    json::write_string(name, out);
    out.push(b':');
    write(out);
    out.push(b',');
}

fn write_list<T>(items: impl Iterator<Item = T>, out: &mut Vec<u8>, write: impl Fn(T, &mut Vec<u8>)) {
    out.push(b'[');
    for item in items {
        write(item, out);
        out.push(b',');
    }
    json::close(b']', out);
}

/// JSON has no number for the limit of a histogram's last bucket.
fn write_double(double: f64, out: &mut Vec<u8>) {
    if double.is_finite() {
        json::write_plain(&double, out);
    } else {
        json::write_plain(&double.to_string(), out);
    }
}

fn write_message(message: &[u8], layout: Message, out: &mut Vec<u8>) {
    out.push(b'{');
    write_fields(message, layout, 1, out);
    json::close(b'}', out);
}

fn write_fields(message: &[u8], layout: Message, first: u32, out: &mut Vec<u8>) {
    for (number, (name, kind)) in (first..).zip(layout) {
        let unsigned = || varints(message, number).last().unwrap_or(0);
        write_member(name.as_bytes(), out, |out| match kind {
            Type::Double => write_double(doubles(message, number).last().unwrap_or(0.0), out),
            Type::Enum(names) => json::write_plain(names.get(unsigned() as usize).unwrap_or(&names[0]), out),
            Type::Doubles => write_list(doubles(message, number), out, write_double),
            Type::Unsigneds => write_list(varints(message, number), out, |count, out| json::write_plain(&count, out)),
            Type::Signeds => write_list(varints(message, number), out, |zigzag, out| {
                json::write_plain(&((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)), out);
            }),
            Type::Texts => write_list(wire::repeated(message, number), out, json::write_string),
            Type::Messages(inner) => {
                write_list(wire::repeated(message, number), out, |item, out| write_message(item, inner, out))
            }
            _ => json::write_plain(&unsigned(), out),
        });
    }
}

fn write_sketch(sketch: &[u8], out: &mut Vec<u8>) {
    let (totals, bins) = schema::SKETCH.split_at(schema::SKETCH_KEYS as usize - 1);
    out.extend_from_slice(br#"{"sketch":{"AgentDDSketch":{"bins":{"#);
    write_fields(sketch, bins, schema::SKETCH_KEYS, out);
    json::close(b'}', out);
    out.push(b',');
    write_fields(sketch, totals, 1, out);
    json::close(b'}', out);
    out.extend_from_slice(b"}}");
}
