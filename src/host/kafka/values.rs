//! Turns records into events, and gives each the context by which paths read its value.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use foldhash::HashMap;
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;

use super::fetcher::Fetcher;
use super::native;
use super::options::Codec;
use super::reader::MILLISECOND;
use super::schema_registry::{Away, Stored};
use crate::codec::schema;
use crate::codec::text::single;
use crate::event::binary::{Get, Put};
use crate::event::record::{Attributes, Content, Record, split_schema_id};
use crate::event::{Batch, Context, JSON};
use crate::time::Nanos;

/// The schemas that an input has met. A group keeps them in its state, so that a replay needs no registry.
#[derive(Default)]
pub(super) struct Schemas {
    known: BTreeMap<u32, Stored>,
    /// Those that are in no step or checkpoint yet.
    fresh: Vec<u32>,
    /// In a replay, an id that is not known was unknown to the registry too.
    pub is_replaying: bool,
}

impl Schemas {
    fn get(&mut self, id: u32, fetcher: &Fetcher) -> Result<Option<Stored>, Away> {
        if let Some(registry) =
            fetcher.registry.as_ref().filter(|_| !self.is_replaying && !self.known.contains_key(&id))
            && let Some(schema) = registry.get(id)?
        {
            self.known.insert(id, schema);
            self.fresh.push(id);
        }
        Ok(self.known.get(&id).cloned())
    }

    pub fn put_all(&self, out: &mut dyn Write) -> io::Result<()> {
        self.put(&Vec::from_iter(self.known.keys().copied()), out)
    }

    pub fn put_fresh(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let fresh = std::mem::take(&mut self.fresh);
        self.put(&fresh, out)
    }

    fn put(&self, ids: &[u32], out: &mut dyn Write) -> io::Result<()> {
        out.put_len(ids.len())?;
        let mut schemas = ids.iter().filter_map(|id| self.known.get_key_value(id));
        schemas.try_for_each(|(id, schema)| out.put_u64((*id).into()).and_then(|()| out.put_bytes(schema)))
    }

    /// Adds what [`Schemas::put_all`] or [`Schemas::put_fresh`] wrote.
    pub fn add(&mut self, from: &mut dyn Read) -> io::Result<()> {
        let added = from.get_list(|from| Ok((from.get_u64()? as u32, from.get_bytes()?.into())))?;
        self.known.extend(added);
        Ok(())
    }
}

/// The contexts of one topic's records.
pub(super) struct Values {
    topic: String,
    /// The context and the kind of content of the values that have no schema.
    usual: (Context, Content),
    by_schema: HashMap<u32, Context>,
    /// Room to work in.
    headers: Vec<u8>,
}

impl Values {
    pub fn new(topic: &str, codec: &Codec) -> io::Result<Values> {
        let (encoding, content) = match codec {
            Codec::Text(pattern) => ((single::NUMBER, pattern.as_bytes()), Content::Encoded),
            Codec::Json | Codec::Schemas(_) => ((JSON, &[][..]), Content::Plain),
        };
        let usual = (Context::in_topic(topic, encoding, single::load)?, content);
        Ok(Values { topic: topic.to_owned(), usual, by_schema: HashMap::default(), headers: Vec::new() })
    }

    /// Appends a record as an event, unless it must wait for its schema.
    pub fn push(
        &mut self,
        message: &BorrowedMessage<'_>,
        schemas: &mut Schemas,
        fetcher: &Fetcher,
        batch: &mut Batch,
    ) -> Result<(), Away> {
        let value = message.payload();
        let id = value.filter(|_| fetcher.registry.is_some()).and_then(split_schema_id).map(|(id, _)| id);
        if let Some(id) = id.filter(|id| !self.by_schema.contains_key(id))
            && let Some(schema) = schemas.get(id, fetcher)?
        {
            let context = Context::in_topic(&self.topic, (schema::NUMBER, &schema), schema::load);
            self.by_schema.extend(context.map(|context| (id, context)));
        }
        let (context, content) = match (id.and_then(|id| self.by_schema.get(&id)), value) {
            (Some(context), _) => (context, Content::Encoded),
            (None, Some(_)) => (&self.usual.0, self.usual.1),
            (None, None) => (&self.usual.0, Content::Tombstone),
        };
        self.headers.clear();
        native::put_headers(message, &mut self.headers);
        let time = message.timestamp().to_millis().map(|time| Nanos::from(time) * MILLISECOND);
        let record =
            Record { time, offset: Some(message.offset()), key: message.key(), value: value.unwrap_or(b"null") };
        let attributes = Attributes { partition: message.partition() as u32, content, headers: &self.headers };
        batch.push_with_attributes(record, Some(attributes), Some(context));
        Ok(())
    }
}
