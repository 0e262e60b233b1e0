//! What events share, and how each one points to it.

use std::any::Any;
use std::collections::hash_map::Entry;
use std::io::{self, Read, Write};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError, Weak};

use foldhash::HashMap;

use super::binary::{Get, Put, damaged};
use super::{Encoding, Event, JSON, LoadEncoding, RECORD};
use crate::time::Nanos;

/// An event's encoding, the slot of its context and its line, in one word. It is stored as it is.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Origin(pub u64);

impl Origin {
    const LINE: u64 = (1 << 40) - 1;
    const SLOT: u64 = (1 << 20) - 1;

    /// Lines count from 1; 0 is an event that has none.
    #[inline]
    pub fn new(encoding: u8, line: u64) -> Origin {
        Origin(u64::from(encoding) << 60 | line & Self::LINE)
    }

    #[inline]
    pub fn encoding(self) -> u8 {
        (self.0 >> 60) as u8
    }

    #[inline]
    pub fn line(self) -> u64 {
        self.0 & Self::LINE
    }

    /// The place of its context among the [`Contexts`] of whatever holds the event, from 1. 0 is none.
    #[inline]
    pub fn slot(self) -> usize {
        (self.0 >> 40 & Self::SLOT) as usize
    }

    #[inline]
    pub fn in_slot(self, slot: usize) -> Origin {
        Origin(self.0 & !(Self::SLOT << 40) | (slot as u64 & Self::SLOT) << 40)
    }
}

/// The file that an event came from.
#[derive(Clone, Debug, Default)]
pub(crate) struct InputFile {
    /// Its place among the inputs of its run.
    pub number: usize,
    pub name: String,
    /// The name as `with_file` writes it, if that is set.
    pub label: Option<String>,
    /// The last change of a regular file, which dates times that have no year.
    pub modified: Option<Nanos>,
}

/// What many events share: where they came from, and their encoding. It travels with them through batches, runs and the journal.
#[derive(Clone, Debug)]
pub(crate) struct Context(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    source: Source,
    /// In a topic, it is that of the records' values.
    encoding: Option<Box<dyn Encoding>>,
    /// What its encoding and its path take in memory.
    footprint: usize,
    /// The context for those of its events that have been made to [stand alone](Event::standalone).
    bare: OnceLock<Option<Context>>,
}

#[derive(Clone, Debug)]
enum Source {
    Unknown,
    File(InputFile),
    /// The address of the sender.
    Connection(Box<str>),
    Topic(Box<str>),
    /// A request in plain HTTP.
    Request {
        connection: Box<str>,
        path: Box<str>,
    },
}

impl Source {
    fn save(&self, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Source::Unknown => out.write_all(&[0]),
            Source::File(file) => {
                out.write_all(&[1])?;
                out.put_len(file.number)?;
                out.put_bytes(file.name.as_bytes())?;
                out.put_optional_bytes(file.label.as_deref().map(str::as_bytes))?;
                out.put_option(file.modified)
            }
            Source::Connection(name) => out.write_all(&[2]).and_then(|()| out.put_bytes(name.as_bytes())),
            Source::Topic(name) => out.write_all(&[3]).and_then(|()| out.put_bytes(name.as_bytes())),
            Source::Request { connection, path } => {
                out.write_all(&[4])?;
                [connection, path].iter().try_for_each(|text| out.put_bytes(text.as_bytes()))
            }
        }
    }

    fn load(input: &mut dyn Read) -> io::Result<Source> {
        Ok(match input.get_array()? {
            [0] => Source::Unknown,
            [1] => Source::File(InputFile {
                number: input.get_index(Contexts::MOST)?,
                name: input.get_text()?,
                label: input.get_flag()?.then(|| input.get_text()).transpose()?,
                modified: input.get_flag()?.then(|| input.get_time()).transpose()?,
            }),
            [2] => Source::Connection(input.get_text()?.into()),
            [3] => Source::Topic(input.get_text()?.into()),
            [4] => Source::Request { connection: input.get_text()?.into(), path: input.get_text()?.into() },
            _ => return Err(damaged("an event has a source that this version does not know")),
        })
    }
}

/// The shared contexts that are in use, by a hash of their stored form. So a resource or a schema is in memory once, however many
/// requests have brought it, and whether two contexts are the same one depends on nothing but their content.
static IN_USE: LazyLock<Mutex<HashMap<u128, Weak<Shared>>>> = LazyLock::new(Mutex::default);

impl Context {
    fn of(source: Source, encoding: Option<Box<dyn Encoding>>) -> Context {
        let path_len = if let Source::Request { path, .. } = &source { path.len() } else { 0 };
        let footprint = encoding.as_deref().map_or(0, Encoding::footprint) + path_len;
        Context(Arc::new(Shared { source, encoding, footprint, bare: OnceLock::new() }))
    }

    pub fn new(file: Option<InputFile>, encoding: Option<Box<dyn Encoding>>) -> Context {
        Context::of(file.map_or(Source::Unknown, Source::File), encoding)
    }

    pub fn on_connection(connection: &str, encoding: Option<Box<dyn Encoding>>) -> Context {
        Context::of(Source::Connection(connection.into()), encoding)
    }

    /// The shared context of a request's events. Their encoding is given as for [`Context::in_topic`].
    pub fn in_request(
        (connection, path): (&str, &str),
        (number, saved): (u8, &[u8]),
        load: impl FnOnce(&[u8]) -> io::Result<Box<dyn Encoding>>,
    ) -> io::Result<Context> {
        Context::find_or_load(Source::Request { connection: connection.into(), path: path.into() }, number, saved, load)
    }

    /// The shared context of a topic's records whose values have the encoding of this number, which `load` makes from what it saved.
    #[allow(dead_code, reason = "only a host behind a feature has topics")]
    pub fn in_topic(
        topic: &str,
        (number, saved): (u8, &[u8]),
        load: impl FnOnce(&[u8]) -> io::Result<Box<dyn Encoding>>,
    ) -> io::Result<Context> {
        Context::find_or_load(Source::Topic(topic.into()), number, saved, load)
    }

    /// The one context in use that has the same stored form.
    pub fn shared(&self) -> io::Result<Context> {
        let mut stored = Vec::new();
        self.save(&mut stored)?;
        Context::find_or_make(&stored, || Ok(self.clone()))
    }

    fn find_or_load(
        source: Source,
        number: u8,
        saved: &[u8],
        load: impl FnOnce(&[u8]) -> io::Result<Box<dyn Encoding>>,
    ) -> io::Result<Context> {
        let mut stored = Vec::new();
        source.save(&mut stored)?;
        save_encoding(number, saved, &mut stored)?;
        Context::find_or_make(&stored, || Ok(Context::of(source, (number != JSON).then(|| load(saved)).transpose()?)))
    }

    fn find_or_make(stored: &[u8], make: impl FnOnce() -> io::Result<Context>) -> io::Result<Context> {
        let hash = xxhash_rust::xxh3::xxh3_128(stored);
        let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(shared) = in_use.get(&hash).and_then(Weak::upgrade) {
            return Ok(Context(shared));
        }
        let context = make()?;
        if in_use.len() == in_use.capacity() {
            in_use.retain(|_, shared| shared.strong_count() > 0);
            let room = 2 * in_use.len() + 64;
            in_use.shrink_to(room);
            in_use.reserve(room / 2);
        }
        in_use.insert(hash, Arc::downgrade(&context.0));
        Ok(context)
    }

    /// What its encoding takes in memory, if that grows with the input.
    #[inline]
    pub fn footprint(&self) -> usize {
        self.0.footprint
    }

    /// The context of its events once they stand alone, if its encoding has such a form.
    pub(super) fn bare(&self) -> Option<&Context> {
        let make = || Context::of(self.0.source.clone(), Some(self.encoding()?.bare()?)).shared().ok();
        self.0.bare.get_or_init(make).as_ref()
    }

    pub fn connection(&self) -> Option<&str> {
        match &self.0.source {
            Source::Connection(connection) | Source::Request { connection, .. } => Some(connection),
            _ => None,
        }
    }

    #[inline]
    pub fn request_path(&self) -> Option<&str> {
        if let Source::Request { path, .. } = &self.0.source { Some(path) } else { None }
    }

    pub fn topic(&self) -> Option<&str> {
        if let Source::Topic(topic) = &self.0.source { Some(topic) } else { None }
    }

    #[inline]
    pub fn file(&self) -> Option<&InputFile> {
        if let Source::File(file) = &self.0.source { Some(file) } else { None }
    }

    #[inline]
    pub fn encoding(&self) -> Option<&dyn Encoding> {
        self.0.encoding.as_deref()
    }

    /// Its encoding, if that is of this type.
    pub fn encoded_by<E: Encoding>(&self) -> Option<&E> {
        (self.encoding()? as &dyn Any).downcast_ref()
    }

    #[inline]
    fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub fn save(&self, out: &mut dyn Write) -> io::Result<()> {
        self.0.source.save(out)?;
        let mut saved = Vec::new();
        self.encoding().map_or(Ok(()), |encoding| encoding.save(&mut saved))?;
        save_encoding(self.encoding().map_or(JSON, Encoding::number), &saved, out)
    }

    /// Gives a shared context.
    pub fn load(input: &mut dyn Read, load: LoadEncoding) -> io::Result<Context> {
        let (source, [number]) = (Source::load(input)?, input.get_array()?);
        let saved = if number == JSON { Vec::new() } else { input.get_bytes()? };
        Context::find_or_load(source, number, &saved, |saved| load(number, saved))
    }
}

fn save_encoding(number: u8, saved: &[u8], out: &mut dyn Write) -> io::Result<()> {
    out.write_all(&[number])?;
    if number == JSON { Ok(()) } else { out.put_bytes(saved) }
}

/// The contexts that the batches of a machine have, each counted once.
#[derive(Default)]
pub(crate) struct ContextUse {
    /// By address.
    uses: HashMap<usize, usize>,
    bytes: usize,
}

impl ContextUse {
    /// What a context takes beside its encoding, here and among those in use.
    const OVERHEAD: usize = size_of::<Shared>() + 128;

    pub fn add(&mut self, contexts: &Contexts) {
        for context in contexts.list.iter().filter(|context| context.footprint() > 0) {
            let uses = self.uses.entry(context.address()).or_default();
            self.bytes += if *uses == 0 { context.footprint() + ContextUse::OVERHEAD } else { 0 };
            *uses += 1;
        }
    }

    /// Takes back an [`add`](ContextUse::add) of the same.
    pub fn remove(&mut self, contexts: &Contexts) {
        for context in contexts.list.iter().filter(|context| context.footprint() > 0) {
            let Entry::Occupied(mut uses) = self.uses.entry(context.address()) else { continue };
            *uses.get_mut() -= 1;
            if *uses.get() == 0 {
                uses.remove();
                self.bytes -= context.footprint() + ContextUse::OVERHEAD;
            }
        }
    }

    pub fn footprint(&self) -> usize {
        self.bytes
    }
}

/// The contexts of the events in one batch, run or snapshot, each in a slot.
#[derive(Clone, Debug, Default)]
pub(crate) struct Contexts {
    list: Vec<Context>,
    /// The slot of each by its address, once they are too many to look through.
    slots: Option<Box<HashMap<usize, usize>>>,
    /// What their encodings take.
    shared_bytes: usize,
}

impl Contexts {
    pub const MOST: usize = Origin::SLOT as usize;
    const FEW: usize = 8;

    pub fn of(context: &Context) -> Contexts {
        let mut contexts = Contexts::default();
        contexts.push(context.clone());
        contexts
    }

    pub fn all(&self) -> &[Context] {
        &self.list
    }

    #[inline(always)]
    pub fn event<'a>(&'a self, bytes: &'a [u8], origin: Origin) -> Event<'a> {
        Event { bytes, origin, context: self.list.get(origin.slot().wrapping_sub(1)) }
    }

    /// The origin that the event has here. Its context gets a slot if it has none; there must be room.
    #[inline(always)]
    pub fn admit(&mut self, event: Event<'_>) -> Origin {
        event.origin.in_slot(match (event.context, self.list.last()) {
            (None, _) => 0,
            (Some(context), Some(last)) if context.address() == last.address() => self.list.len(),
            (Some(context), _) => self.slot_of(context),
        })
    }

    fn slot_of(&mut self, context: &Context) -> usize {
        self.find(context).unwrap_or_else(|| self.push(context.clone()))
    }

    /// The slot of a context that is here.
    pub fn find(&self, context: &Context) -> Option<usize> {
        match &self.slots {
            Some(slots) => slots.get(&context.address()).copied(),
            None => self.list.iter().position(|known| known.address() == context.address()).map(|index| index + 1),
        }
    }

    /// Gives a context the next slot, and returns that.
    pub fn push(&mut self, context: Context) -> usize {
        self.shared_bytes += context.footprint();
        self.list.push(context);
        if self.list.len() > Contexts::FEW {
            let known = if self.slots.is_some() { self.list.len() - 1 } else { 0 };
            self.slots.get_or_insert_default().extend(self.list[known..].iter().map(Context::address).zip(known + 1..));
        }
        self.list.len()
    }

    pub fn is_full(&self) -> bool {
        self.list.len() >= Contexts::MOST
    }

    /// What their slots take.
    pub fn own_footprint(&self) -> usize {
        self.list.len() * 6 * size_of::<Context>()
    }

    /// What their encodings take. Others may share those.
    #[inline]
    pub fn shared_footprint(&self) -> usize {
        self.shared_bytes
    }

    pub fn footprint(&self) -> usize {
        self.own_footprint() + self.shared_bytes
    }

    /// Checks an origin that was stored. Format 1 stored no contexts, so there an event gets one made from its number.
    pub fn check(&mut self, origin: Origin, load: LoadEncoding) -> io::Result<Origin> {
        let is_own = |context: &Context| context.encoding().is_some_and(|own| own.number() == origin.encoding());
        match (origin.encoding() > RECORD, origin.slot(), self.event(&[], origin).context) {
            (true, 0, _) => Ok(origin.in_slot(match self.list.iter().position(is_own) {
                Some(index) => index + 1,
                None => self.push(Context::new(None, Some(load(origin.encoding(), &[])?))),
            })),
            (false, 0, _) | (false, _, Some(_)) => Ok(origin),
            (true, _, Some(context)) if is_own(context) => Ok(origin),
            _ => Err(damaged("an event lacks its context")),
        }
    }
}
