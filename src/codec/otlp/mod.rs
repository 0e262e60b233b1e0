//! The `otlp` codec: OpenTelemetry's log records, spans and metric points, kept as the protobuf that they came in.
//!
//! An event is two bytes and then its record. Its context, a [`Block`], has the resource, and the two bytes pick its scope and its
//! metric from a table there. An event that was given another resource, scope or metric has its own, after the index [`OWN`].

mod edit;
mod file;
mod json;
mod record;
mod request;
mod schema;
#[cfg(test)]
mod tests;
mod value;

pub(crate) use file::OtlpDecoder;
pub(crate) use json::from_json;
pub(crate) use record::Parts;
pub(crate) use request::{Refusal, Scales, read_request, write_request};

use std::borrow::Cow;
use std::io;
use std::sync::Arc;

use super::{FileFormat, Format, wire};
use crate::event::binary::{Get, Put};
use crate::event::{Encoding, Event, Field, Path, Placement, Problem, Selector};

const NUMBER: u8 = 5;
const OWN: u16 = u16::MAX;

pub(crate) const FORMAT: Format = Format {
    name: "otlp",
    encoding: Some((NUMBER, Block::load)),
    files: Some(FileFormat {
        extensions: &[],
        options: &[],
        read: |_| Arc::new(OtlpDecoder::default()),
        write: Some(file::line),
    }),
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Signal {
    Logs,
    Metrics,
    Traces,
}

impl Signal {
    pub const ALL: [Signal; 3] = [Signal::Logs, Signal::Metrics, Signal::Traces];

    pub fn name(self) -> &'static str {
        match self {
            Signal::Logs => "logs",
            Signal::Metrics => "metrics",
            Signal::Traces => "traces",
        }
    }
}

/// The encoding: what some records of one resource share. Each part is a message without what is inside it.
#[derive(Debug)]
struct Block {
    signal: Signal,
    /// Whether its events came from a file, and so are written back as that has them.
    is_from_file: bool,
    resource: Vec<u8>,
    scopes: Vec<Vec<u8>>,
    /// The index of a scope, and a metric, which is empty for the other signals.
    entries: Vec<(usize, Vec<u8>)>,
}

impl Block {
    fn load(mut saved: &[u8]) -> io::Result<Box<dyn Encoding>> {
        let (signal, is_from_file, resource) =
            (Signal::ALL[saved.get_index(Signal::ALL.len())?], saved.get_flag()?, saved.get_bytes()?);
        let scopes = saved.get_list(|saved| saved.get_bytes())?;
        let entries = saved.get_list(|saved| Ok((saved.get_index(scopes.len())?, saved.get_bytes()?)))?;
        Ok(Box::new(Block { signal, is_from_file, resource, scopes, entries }))
    }

    #[inline]
    fn parts<'a>(&'a self, event: &'a [u8]) -> Parts<'a> {
        let (index, rest) =
            event.split_first_chunk().map_or((OWN, event), |(index, rest)| (u16::from_le_bytes(*index), rest));
        let own = |number| wire::single(rest, number).unwrap_or_default();
        match self.entries.get(usize::from(index)) {
            Some((scope, metric)) => Parts {
                signal: self.signal,
                resource: &self.resource,
                scope: &self.scopes[*scope],
                metric,
                record: rest,
            },
            None => Parts { signal: self.signal, resource: own(1), scope: own(2), metric: own(3), record: own(4) },
        }
    }

    /// Writes the event that has the fields of the JSON object `view`, and is otherwise `event`.
    fn rewrite(&self, event: &[u8], view: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let old = self.parts(event);
        let new = edit::rewrite(old, view)?;
        if (&new.resource[..], &new.scope[..], &new.metric[..]) == (old.resource, old.scope, old.metric)
            && !event.starts_with(&OWN.to_le_bytes())
        {
            out.extend(event.iter().take(2).chain(&new.record));
        } else {
            write_own([&new.resource, &new.scope, &new.metric, &new.record], out);
        }
        Ok(())
    }
}

/// Writes an event that has its own resource, scope and metric before its record.
fn write_own(parts: [&[u8]; 4], out: &mut Vec<u8>) {
    out.extend(OWN.to_le_bytes());
    (1..).zip(parts).for_each(|(number, part)| wire::put_bytes(number, part, out));
}

impl Encoding for Block {
    fn number(&self) -> u8 {
        NUMBER
    }

    fn save(&self, out: &mut Vec<u8>) -> io::Result<()> {
        out.put_len(self.signal as usize)?;
        out.put_flag(self.is_from_file)?;
        out.put_bytes(&self.resource)?;
        out.put_len(self.scopes.len())?;
        self.scopes.iter().try_for_each(|scope| out.put_bytes(scope))?;
        out.put_len(self.entries.len())?;
        self.entries.iter().try_for_each(|(scope, metric)| out.put_len(*scope).and_then(|()| out.put_bytes(metric)))
    }

    fn footprint(&self) -> usize {
        let parts = self.scopes.iter().chain(self.entries.iter().map(|(_, metric)| metric)).chain([&self.resource]);
        size_of::<Block>() + parts.map(|part| size_of::<(usize, Vec<u8>)>() + part.len()).sum::<usize>()
    }

    fn shared_size(&self, event: Event<'_>) -> usize {
        let Parts { resource, scope, metric, .. } = self.parts(event.bytes);
        if event.bytes.starts_with(&OWN.to_le_bytes()) { 0 } else { resource.len() + scope.len() + metric.len() }
    }

    fn bare(&self) -> Option<Box<dyn Encoding>> {
        Some(Box::new(Block { resource: Vec::new(), scopes: Vec::new(), entries: Vec::new(), ..*self }))
    }

    fn write_standalone(&self, event: Event<'_>, out: &mut Vec<u8>) {
        let Parts { resource, scope, metric, record, .. } = self.parts(event.bytes);
        write_own([resource, scope, metric, record], out);
    }

    fn json(&self, event: Event<'_>) -> Vec<u8> {
        self.parts(event.bytes).view()
    }

    fn text<'a>(&self, event: Event<'a>) -> Cow<'a, [u8]> {
        if self.is_from_file { file::line(event, &Default::default()) } else { self.json(event).into() }
    }

    fn pick<'a>(&'a self, event: Event<'a>, selector: &Selector, fields: &mut [Field<'a>]) -> Result<(), Problem> {
        let parts = self.parts(event.bytes);
        fields.iter_mut().zip(&selector.paths).for_each(|(field, path)| *field = parts.field(path));
        Ok(())
    }

    fn resource<'a>(&'a self, event: Event<'a>) -> &'a [u8] {
        self.parts(event.bytes).resource
    }

    fn sender<'a>(&'a self, event: Event<'a>) -> Option<Cow<'a, [u8]>> {
        Some(self.parts(event.bytes).sender().into())
    }

    fn delta_hash(&self, event: Event<'_>) -> Option<u128> {
        self.parts(event.bytes).delta_hash()
    }

    fn set(&self, event: Event<'_>, path: &Path, value: &Field<'_>, placement: Placement, out: &mut Vec<u8>) -> bool {
        let value = wire::written(|out| value.write_json(out));
        let view =
            wire::written(|out| crate::event::json::set(&self.json(event), &path.segments, &value, placement, out));
        !path.metadata && self.rewrite(event.bytes, &view, out).is_ok()
    }

    fn select(&self, event: Event<'_>, paths: &[Path], out: &mut Vec<u8>) -> bool {
        let kept: Vec<Path> =
            self.parts(event.bytes).essentials().map(Path::field).chain(paths.iter().cloned()).collect();
        self.rewrite(event.bytes, &wire::written(|out| crate::event::json::select(&self.json(event), &kept, out)), out)
            .is_ok()
    }

    #[cfg(feature = "vrl")]
    fn trees(&self) -> Option<&dyn crate::event::tree::Trees> {
        Some(self)
    }
}

#[cfg(feature = "vrl")]
impl crate::event::tree::Trees for Block {
    fn to_tree(&self, event: Event<'_>) -> crate::event::tree::Tree {
        use crate::event::tree::{Tree, from_field};

        let parts = self.parts(event.bytes);
        let mut value = from_field(&Field::Nested(parts.view().into()));
        if let (Some(object), Some(time)) = (value.as_object_mut(), parts.timestamp()) {
            object.insert("timestamp".into(), from_field(&Field::Time(time)));
        }
        let metadata = ["signal", "series", "target"].map(|name| (name.into(), from_field(&parts.metadata(name))));
        Tree { value, metadata: vrl::value::Value::Object(metadata.into_iter().collect()) }
    }

    fn with_tree(
        &self,
        event: Event<'_>,
        value: &vrl::value::Value,
        _: &vrl::value::Value,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        self.rewrite(event.bytes, &wire::written(|out| crate::event::json::write_plain(value, out)), out)
    }
}
