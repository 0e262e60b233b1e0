//! Formats: how bytes become events, and how the fields of those events are read. Each has a folder.

pub(crate) mod csv;
mod framer;
mod inputs;
pub(crate) mod json;
mod line_ends;
mod lines;
pub(crate) mod otlp;
#[cfg(feature = "kafka")]
pub(crate) mod schema;
mod stream;
pub(crate) mod text;
pub(crate) mod vector;
pub(crate) mod wire;

use std::borrow::Cow;
use std::io;
use std::sync::Arc;

use crate::error::Result;
use crate::event::{Encoding, Event, OrderedBy};
use crate::options::{Setting, Table};

pub(crate) use framer::{Frame, Framer, Opened, Pace, Piece, Place, Terms};
pub(crate) use inputs::{Excerpts, Heading, Inputs, Style, label_name};
pub(crate) use lines::{LineRead, LineReader, all_lines};
pub(crate) use stream::{BYTE_ORDER_MARK, Bytes, Input, Stream};

/// A format, as the registry lists it.
pub(crate) struct Format {
    /// The value of `codec` that picks it.
    pub name: &'static str,
    /// The number of its [`Encoding`], and how one is loaded from what it saved. `None` if its events are JSON.
    pub encoding: Option<(u8, Load)>,
    /// `None` if it comes only over the network.
    pub files: Option<FileFormat>,
}

pub(crate) type WriteLine = for<'a> fn(Event<'a>, &OrderedBy) -> Cow<'a, [u8]>;

type Load = fn(&[u8]) -> io::Result<Box<dyn Encoding>>;

/// How files of a format are read.
pub(crate) struct FileFormat {
    /// The endings of a name that pick it, in lower case.
    pub extensions: &'static [&'static str],
    /// Its own options in a `file` source. Any of them picks it too.
    pub options: &'static [Setting],
    pub read: fn(&Table<'_>) -> Arc<dyn Decoder>,
    /// How any event is written as a line of it, if a sink can be told to.
    pub write: Option<WriteLine>,
}

/// A format with its options. It lasts for one run, so it can hold what one input tells of the others.
pub(crate) trait Decoder: Send + Sync {
    fn open(self: Arc<Self>, input: Opened) -> Result<Box<dyn Framer>>;

    /// Whether its inputs cannot be mixed with those of another format.
    fn stands_alone(&self) -> bool {
        false
    }
}
