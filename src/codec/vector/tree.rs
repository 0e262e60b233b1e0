//! Vector's events as VRL values, and back, with their types.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use vrl::value::Value as Vrl;

use super::value::{self, ARRAY, ITEMS, MAP, Value};
use super::{Kind, Native, Parts, edit};
use crate::codec::wire::{self, written};
use crate::event::Event;
use crate::event::tree::{Tree, Trees, from_field, to_field};

impl Trees for Native {
    fn to_tree(&self, event: Event<'_>) -> Tree {
        let parts = read(event.bytes);
        Tree { value: to_vrl(parts.body(&mut Vec::new())), metadata: to_vrl(parts.metadata()) }
    }

    fn with_tree(&self, event: Event<'_>, body: &Vrl, metadata: &Vrl, out: &mut Vec<u8>) -> Result<(), String> {
        let parts = read(event.bytes);
        let body = written(|out| write(body, parts.body(&mut Vec::new()), out));
        let metadata = written(|out| write(metadata, parts.metadata(), out));
        edit::write(event.bytes, Some(Value::read(&body)), Some(Value::read(&metadata)), out)
    }
}

fn read(event: &[u8]) -> Parts<'_> {
    Parts::read(event).unwrap_or(Parts { kind: Kind::Log, message: &[] })
}

fn to_vrl(value: Value<'_>) -> Vrl {
    match value {
        Value::Map(_) => {
            let members = value
                .entries()
                .map(|(name, inner)| (String::from_utf8_lossy(name).as_ref().into(), to_vrl(Value::read(inner))));
            Vrl::Object(members.collect())
        }
        Value::Array(_) => Vrl::Array(value.items().map(|item| to_vrl(Value::read(item))).collect()),
        scalar => from_field(&scalar.to_field()),
    }
}

/// `old` is what stood in the same place. A value of a kind that we do not know stays, unless the program replaced it.
fn write(new: &Vrl, old: Value<'_>, out: &mut Vec<u8>) {
    match new {
        Vrl::Object(members) => wire::put_message(MAP, out, |out| {
            let before = LazyCell::new(|| old.entries().collect::<BTreeMap<_, _>>());
            for (name, member) in members.iter() {
                let name = name.as_str().as_bytes();
                let old =
                    matches!(member, Vrl::Null | Vrl::Object(_) | Vrl::Array(_)).then(|| before.get(name)).flatten();
                wire::put_entry(ITEMS, name, out, |out| {
                    write(member, old.map_or(Value::Null, |old| Value::read(old)), out)
                });
            }
        }),
        Vrl::Array(items) => wire::put_message(ARRAY, out, |out| {
            let mut before = old.items().map(Value::read);
            for item in items.iter() {
                wire::put_message(ITEMS, out, |out| write(item, before.next().unwrap_or(Value::Null), out));
            }
        }),
        Vrl::Null if matches!(old, Value::Unknown(_)) => old.write(out),
        scalar => value::write_field(&to_field(scalar), out),
    }
}
