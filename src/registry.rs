//! The list of components. Nothing else names them all.

use std::io::{self, Read, Write};
use std::sync::LazyLock;

use crate::codec::{self, Format};
use crate::event::binary::damaged;
use crate::event::{Batch, Encoding};
use crate::operator;
use crate::transform::TransformType;

#[cfg(feature = "cli")]
use crate::{host, runtime::SinkType, runtime::SourceType};

/// The first is the default for files.
static FORMATS: &[Format] = &[
    codec::json::FORMAT,
    codec::text::FORMAT,
    codec::csv::FORMAT,
    codec::vector::FORMAT,
    codec::otlp::FORMAT,
    codec::text::single::FORMAT,
    #[cfg(feature = "kafka")]
    codec::schema::FORMAT,
];

static BUILT_IN: LazyLock<Registry> = LazyLock::new(|| Registry {
    transforms: vec![
        operator::reorder::transform_type(),
        operator::sort::transform_type(),
        operator::top_k::transform_type(),
        operator::select::transform_type(),
        operator::remap::transform_type(),
        operator::filter::transform_type(),
    ],
    #[cfg(feature = "cli")]
    sources: vec![
        // The default.
        host::file::source_type(FORMATS),
        host::vector::source_type(),
        host::fluvio::source_type(),
        host::otlp::source_type(),
        host::kafka::source_type(),
        host::http::source_type(),
    ],
    #[cfg(feature = "cli")]
    sinks: vec![
        // The default.
        host::file::stdout_type(FORMATS),
        host::file::sink_type(FORMATS),
        host::vector::sink_type(),
        host::fluvio::sink_type(),
        host::otlp::sink_type(),
        host::kafka::sink_type(),
        host::http::sink_type(),
    ],
});

/// The components that a configuration can name.
#[derive(Clone)]
pub struct Registry {
    pub(crate) transforms: Vec<TransformType>,
    #[cfg(feature = "cli")]
    pub(crate) sources: Vec<SourceType>,
    #[cfg(feature = "cli")]
    pub(crate) sinks: Vec<SinkType>,
}

impl Default for Registry {
    fn default() -> Registry {
        BUILT_IN.clone()
    }
}

impl Registry {
    /// Those that are built in.
    pub fn new() -> Registry {
        Registry::default()
    }

    /// Adds a type of transform. It takes the place of one that has the same name.
    pub fn with(mut self, transform: TransformType) -> Registry {
        self.transforms.retain(|known| known.kind.name != transform.kind.name);
        self.transforms.push(transform);
        self
    }

    /// The crates that its plugins come from.
    pub(crate) fn plugin_crates(&self) -> impl Iterator<Item = &'static str> {
        self.transforms.iter().filter_map(|transform| transform.plugin_crate)
    }
}

/// Makes an encoding again from its number and what it saved.
pub(crate) fn load_encoding(number: u8, saved: &[u8]) -> io::Result<Box<dyn Encoding>> {
    let known = FORMATS.iter().filter_map(|format| format.encoding).find(|(known, _)| *known == number);
    let (_, load) = known.ok_or_else(|| damaged("an event has an encoding that this version does not know"))?;
    load(saved)
}

impl Batch {
    /// Writes the events with all that they carry, as part of a [`State`](crate::State). Later releases can read it.
    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        self.put(out)
    }

    /// Reads what [`Batch::write_to`] wrote, and no further.
    pub fn read_from(input: &mut dyn Read) -> io::Result<Batch> {
        Batch::get(input, load_encoding)
    }
}
