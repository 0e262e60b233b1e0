//! Times, keys and groups for a transform of one's own, read just as the built-in transforms read them.

use std::time::SystemTime;

use crate::event::{BadEvent, Batch, Event, Path};
use crate::key::Key;
use crate::operator::{FieldReader, Fields};
use crate::time::{Now, Years};
use crate::transform::{Extract, Skip};

/// The value of a [`Setting::keys`](crate::Setting::keys).
#[derive(Clone, Debug)]
pub struct Keys(pub(super) Vec<Key>);

/// The value of a [`Setting::time`](crate::Setting::time).
#[derive(Clone, Debug)]
pub struct TimeKey(pub(super) Option<Key>);

/// Reads a group, a time and a key from each event, in one pass over a batch.
pub struct Reader {
    fields: Fields,
    reader: FieldReader,
}

/// What a [`Reader`] has found in one event.
///
/// The bytes of `group` and `key` are for comparing. They may differ in a later release, whose changelog then says so.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// Bytes that are equal for the events of one group.
    pub group: Vec<u8>,
    /// Its time, or that of its arrival if the reader has no [`TimeKey`].
    pub time: SystemTime,
    /// Bytes that compare as `sort` would order the events.
    pub key: Vec<u8>,
}

impl Default for Reader {
    fn default() -> Reader {
        Reader::of(Fields::default())
    }
}

impl Reader {
    fn of(fields: Fields) -> Reader {
        Reader { reader: FieldReader::new(&fields), fields }
    }

    /// Has it read [`Row::group`].
    pub fn group_by(self, group_by: Vec<Path>) -> Reader {
        Reader::of(Fields { group_by, ..self.fields })
    }

    /// Has it read [`Row::time`]. An event that has none is bad.
    pub fn time(self, TimeKey(time): TimeKey) -> Reader {
        Reader::of(Fields { time, ..self.fields })
    }

    /// Has it read [`Row::key`].
    pub fn keys(self, Keys(keys): Keys) -> Reader {
        Reader::of(Fields { keys, ..self.fields })
    }

    /// Each event, with its row or what is wrong with it.
    pub fn read<'a>(
        &self,
        batch: &'a Batch,
        now: Now,
    ) -> impl Iterator<Item = (Event<'a>, Result<Row, BadEvent>)> + Send + use<'a> {
        let mut read = self.reader.extract(batch, now.wall, &mut Years::default());
        let mut skips = std::mem::take(&mut read.skips).into_iter().peekable();
        batch.iter().enumerate().map(move |(index, event)| match skips.next_if(|(at, _)| *at == index) {
            Some((_, Skip::Bad(problem))) => (event, Err(BadEvent(problem))),
            _ => {
                let time = Now { wall: read.times.get(index).copied().unwrap_or(now.wall), ..now }.wall();
                (event, Ok(Row { group: read.groups.get(index).to_vec(), time, key: read.keys.get(index).to_vec() }))
            }
        })
    }
}
