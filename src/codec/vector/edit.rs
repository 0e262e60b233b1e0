//! Writes changed copies of events that have been checked. What is not changed is copied, known to us or not.

use super::metric::{self, Metric};
use super::value::{self, ARRAY, ITEMS, MAP, MESSAGE, Value};
use super::{Kind, LOG_VALUE, METADATA_VALUE, Parts};
use crate::codec::wire::{self, written};
use crate::event::{Field, Path, Placement, Segment, json};

/// Writes `event` with `field` at `path`. What the body has no place for goes into the metadata.
pub(crate) fn set(event: &[u8], path: &Path, field: &Field<'_>, placement: Placement, out: &mut Vec<u8>) {
    let Some(parts) = Parts::read(event) else { return out.extend_from_slice(event) };
    let new = written(|out| value::write_field(field, out));
    let changed = |old| written(|out| set_below(old, &path.segments, &new, placement, out));
    let is_added = placement == Placement::Last;
    let mut view = Vec::new();
    let body = parts.body(&mut view);
    let fits_body = !path.metadata && (!is_added || (body.is_map() && parts.kind != Kind::Metric));
    if !fits_body || write(event, Some(Value::read(&changed(body))), None, out).is_err() {
        rewrite(event, parts.kind, parts.message, Some(Value::read(&changed(parts.metadata()))), out);
    }
}

/// Writes the parts of `event` that `paths` name. It keeps all its metadata, and a metric what makes it one.
pub(crate) fn select(event: &[u8], paths: &[Path], out: &mut Vec<u8>) {
    let Some(parts) = Parts::read(event) else { return out.extend_from_slice(event) };
    let essentials = (parts.kind == Kind::Metric).then(|| metric::ESSENTIALS.map(Path::field));
    let mut view = Vec::new();
    let body = parts.body(&mut view);
    let paths = paths.iter().chain(essentials.iter().flatten()).filter(|path| !path.metadata);
    let present: Vec<&[Segment]> =
        paths.map(|path| &path.segments[..]).filter(|path| body.find(path).is_some()).collect();
    let kept = written(|out| select_present(if present.is_empty() { Value::EMPTY_MAP } else { body }, &present, out));
    if write(event, Some(Value::read(&kept)), None, out).is_err() {
        out.extend_from_slice(event);
    }
}

/// Writes `event` with another body, other metadata, or both. It writes nothing if a metric cannot have that body.
pub(super) fn write(
    event: &[u8],
    body: Option<Value<'_>>,
    metadata: Option<Value<'_>>,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let Parts { kind, message: old } = Parts::read(event).unwrap_or(Parts { kind: Kind::Log, message: &[] });
    let mut message = Vec::with_capacity(old.len() + 64);
    match (kind, body) {
        (_, None) => message.extend_from_slice(old),
        (Kind::Metric, Some(view)) => Metric::read(old).write(view, &mut message)?,
        (_, Some(body)) => {
            write_body(Parts { kind, message: old }, body, &mut message);
            wire::copy_except(old, |number| number == ITEMS || (kind, number) == (Kind::Log, LOG_VALUE), &mut message);
        }
    }
    rewrite(event, kind, &message, metadata, out);
    Ok(())
}

fn write_body(old: Parts<'_>, body: Value<'_>, out: &mut Vec<u8>) {
    // Vector loses a body that is not an object, unless `log_namespace` is on. It knows that by `%vector`.
    let may_be_any = || old.kind == Kind::Log && (!old.fields().is_map() || old.metadata().get(b"vector").is_some());
    if body.is_map() {
        body.copy_entries(out);
    } else if may_be_any() {
        // Vector, too, puts this stand-in where the fields would be.
        wire::put_entry(ITEMS, b".", out, |out| Value::Null.write(out));
        wire::put_message(LOG_VALUE, out, |out| body.write(out));
    } else {
        wire::put_entry(ITEMS, MESSAGE, out, |out| body.write(out));
    }
}

/// Writes `event` around another message, in which `metadata` replaces what `%` reads. Secrets stay as they are.
fn rewrite(event: &[u8], kind: Kind, message: &[u8], metadata: Option<Value<'_>>, out: &mut Vec<u8>) {
    wire::put_message(kind as u32, out, |out| {
        let Some(metadata) = metadata else { return out.extend_from_slice(message) };
        let (old_form, full_form) = kind.metadata_fields();
        wire::copy_except(message, |number| number == old_form || number == full_form, out);
        wire::put_message(old_form, out, |out| metadata.write(out));
        wire::put_message(full_form, out, |out| {
            wire::put_message(METADATA_VALUE, out, |out| metadata.write(out));
            wire::copy_except(
                wire::single(message, full_form).unwrap_or_default(),
                |number| number == METADATA_VALUE,
                out,
            );
        });
    });
    wire::copy_except(event, |number| Kind::numbered(number).is_some(), out);
}

/// Writes `old` with the value whose message is `new` at the place that `segments` name.
fn set_below(old: Value<'_>, segments: &[Segment], new: &[u8], placement: Placement, out: &mut Vec<u8>) {
    match segments {
        [] => out.extend_from_slice(new),
        [Segment::Name(name), rest @ ..] => wire::put_message(MAP, out, |out| {
            let name = name.as_bytes();
            let write_new = |out: &mut Vec<u8>| {
                wire::put_entry(ITEMS, name, out, |out| {
                    set_below(old.get(name).unwrap_or(Value::Null), rest, new, placement, out)
                });
            };
            if !matches!(old, Value::Map(_) | Value::Null) {
                wire::put_entry(ITEMS, MESSAGE, out, |out| old.write(out));
            }
            let stays = placement == Placement::InPlace || !rest.is_empty();
            let place =
                old.entries().enumerate().filter(|(_, entry)| stays && entry.0 == name).last().map(|(at, _)| at);
            for (at, (known, value)) in old.entries().enumerate() {
                if known != name {
                    wire::put_entry(ITEMS, known, out, |out| out.extend_from_slice(value));
                } else if place == Some(at) {
                    write_new(out);
                }
            }
            if place.is_none() {
                write_new(out);
            }
        }),
        [Segment::Index(index), rest @ ..] => wire::put_message(ARRAY, out, |out| {
            let len = old.items().count();
            let target = json::position(*index, len).unwrap_or(0);
            let items = old.items().map(Value::read).chain(std::iter::repeat(Value::Null));
            for (at, item) in items.take(len.max(target + 1)).enumerate() {
                wire::put_message(ITEMS, out, |out| {
                    if at == target { set_below(item, rest, new, placement, out) } else { item.write(out) }
                });
            }
        }),
    }
}

/// Null fills the gaps of an array.
fn select_present(value: Value<'_>, paths: &[&[Segment]], out: &mut Vec<u8>) {
    let below = |wanted: &dyn Fn(&Segment) -> bool| -> Vec<&[Segment]> {
        paths.iter().filter(|path| wanted(&path[0])).map(|path| &path[1..]).collect()
    };
    if paths.iter().any(|path| path.is_empty()) {
        value.write(out);
    } else if value.is_map() {
        wire::put_message(MAP, out, |out| {
            for (at, path) in paths.iter().enumerate() {
                if let (Segment::Name(name), Some(inner)) = (&path[0], value.find(&path[..1]))
                    && paths[..at].iter().all(|earlier| earlier[0] != path[0])
                {
                    wire::put_entry(ITEMS, name.as_bytes(), out, |out| {
                        select_present(inner, &below(&|first| *first == path[0]), out)
                    });
                }
            }
        });
    } else {
        let len = value.items().count();
        let place =
            |segment: &Segment| if let Segment::Index(index) = segment { json::position(*index, len) } else { None };
        let end = paths.iter().filter_map(|path| place(&path[0])).max().map_or(0, |last| last + 1);
        wire::put_message(ARRAY, out, |out| {
            for (at, item) in value.items().take(end).enumerate() {
                wire::put_message(ITEMS, out, |out| match &below(&|first| place(first) == Some(at))[..] {
                    [] => Value::Null.write(out),
                    inner => select_present(Value::read(item), inner, out),
                });
            }
        });
    }
}
