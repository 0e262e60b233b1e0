//! The options of the `file` source, and of the `file` and `stdout` sinks.

use std::any::Any;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;

use super::source::Files;
use super::synced::SyncedFile;
use super::{FileSink, InputPath, Replacement, Spelling};
use crate::codec::{Decoder, FileFormat, Format, WriteLine};
use crate::error::Result;
use crate::options::{Kind, Setting, Shape, Table, option, read};
use crate::runtime::{
    Feed, Listeners, Needs, Sink, SinkEntry, SinkSettings, SinkType, Source, SourceSettings, SourceType,
};

const PATHS: Setting =
    option("paths", Shape::Files, "Files to read, one after another; - is standard input").unless_set("standard input");
const EVENTS: &[Setting] = &[
    option("with_file", Shape::Switch, "Put the name of its file on each event").default("false"),
    option("max_event_size", Shape::Size, "The largest event that is taken").default("16M"),
];

/// The first of `formats` is the default.
pub(crate) fn source_type(formats: &'static [Format]) -> SourceType {
    let formats: Vec<_> = formats.iter().filter_map(|format| Some((format.name, format.files.as_ref()?))).collect();
    let names = formats.iter().map(|(name, _)| *name).collect::<Vec<_>>().leak();
    let codec = option("codec", Shape::Choice(names), "How the input is written")
        .unless_set("csv for .csv and .tsv files, else json");
    let of_formats: Vec<Setting> = formats.iter().flat_map(|(_, format)| format.options).copied().collect();
    SourceType {
        kind: Kind::new("file", "Reads files or standard input", &[&[PATHS, codec], &of_formats, EVENTS]),
        is_journaled: false,
        read: Arc::new(move |table| Arc::new(FileSettings::read(table, &formats))),
    }
}

pub(crate) fn stdout_type(formats: &'static [Format]) -> SinkType {
    lines_type("stdout", "Writes lines to standard output", &[], formats, |_| Target::Stdout)
}

pub(crate) fn sink_type(formats: &'static [Format]) -> SinkType {
    lines_type(
        "file",
        "Writes lines to a file",
        &[option("path", Shape::File, "The file to write").required()],
        formats,
        |table| Target::File(table.require("path", "\"sorted.jsonl\"", read::file).unwrap_or_default()),
    )
}

fn lines_type(
    name: &'static str,
    help: &'static str,
    own: &[Setting],
    formats: &'static [Format],
    target: fn(&Table<'_>) -> Target,
) -> SinkType {
    let writers: Vec<_> =
        formats.iter().filter_map(|format| Some((format.name, format.files.as_ref()?.write?))).collect();
    let names = writers.iter().map(|(name, _)| *name).collect::<Vec<_>>().leak();
    let codec = option("codec", Shape::Choice(names), "How each event is written").unless_set("as it came");
    SinkType::new(name, help, &[own, &[codec]].concat(), move |table| {
        Arc::new(Lines { target: target(table), write: table.choice("codec", &writers), spelling: Spelling::default() })
    })
}

/// A format, with its options.
#[derive(Clone)]
pub(super) struct Codec {
    pub name: &'static str,
    extensions: &'static [&'static str],
    pub decoder: Arc<dyn Decoder>,
}

#[derive(Clone)]
pub(crate) struct FileSettings {
    /// Empty, or `-`, for standard input.
    pub paths: Vec<PathBuf>,
    /// Whether the main output is saved as the inputs were.
    pub keeps_style: bool,
    /// Whether rows become JSON only on their way back into a table.
    pub keeps_cells: bool,
    /// The inputs, if they have been found already.
    pub found: Option<Arc<[InputPath]>>,
    pub(super) max_event_size: usize,
    pub(super) with_file: bool,
    /// Whether an input that cannot be begun is left out with a warning.
    pub(super) skips_unreadable: bool,
    /// The one that was chosen, or else all, for each file's name to pick from.
    codecs: Vec<Codec>,
}

impl FileSettings {
    fn read(table: &Table<'_>, formats: &[(&'static str, &FileFormat)]) -> FileSettings {
        let is_implied =
            |(_, format): &&(&str, &FileFormat)| format.options.iter().any(|option| table.has(option.name));
        let chosen = table.word("codec").or_else(|| Some(formats.iter().find(is_implied)?.0));
        let mut codecs = Vec::new();
        for &(name, format) in formats {
            if chosen.is_none_or(|chosen| chosen == name) {
                codecs.push(Codec { name, extensions: format.extensions, decoder: (format.read)(table) });
            } else {
                let options: Vec<&str> = format.options.iter().map(|option| option.name).collect();
                table.forbid(&options, &format!("it is for the codec {name}; remove it, or change the codec"));
            }
        }
        FileSettings {
            paths: table.get("paths", |node| node.items().iter().map(read::file).collect()).unwrap_or_default(),
            keeps_style: false,
            keeps_cells: false,
            found: None,
            skips_unreadable: false,
            max_event_size: table.value("max_event_size", read::modest_size),
            with_file: table.value("with_file", read::switch),
            codecs,
        }
    }

    /// The same, for a timeline: `decoder` reads every input that it can.
    pub fn for_logs(self, decoder: Arc<dyn Decoder>) -> FileSettings {
        FileSettings { skips_unreadable: true, codecs: vec![Codec { name: "text", extensions: &[], decoder }], ..self }
    }

    pub fn codec_name(&self, input: &InputPath) -> &'static str {
        self.codec(input).name
    }

    pub(super) fn codec(&self, input: &InputPath) -> &Codec {
        let extension = input.extension().unwrap_or_default();
        self.codecs.iter().find(|codec| codec.extensions.contains(&&*extension)).unwrap_or(&self.codecs[0])
    }
}

#[async_trait]
impl SourceSettings for FileSettings {
    async fn open(&self, needs: Needs, _: &mut Listeners) -> Result<Box<dyn Source>> {
        Ok(Box::new(Files::new(self, needs)?))
    }
}

/// The options of a sink that writes lines.
pub(crate) struct Lines {
    pub target: Target,
    pub write: Option<WriteLine>,
    pub spelling: Spelling,
}

/// Where lines are written.
pub(crate) enum Target {
    Stdout,
    File(PathBuf),
    /// `-o`: a file that is replaced once the run has succeeded, by what is put here when it is opened.
    Replaced(PathBuf, Mutex<Option<Replacement>>),
}

impl Target {
    /// The target of a sink, if that sink writes lines.
    pub fn of(sink: &SinkEntry) -> Option<&Target> {
        (&*sink.settings as &dyn Any).downcast_ref().map(|lines: &Lines| &lines.target)
    }

    /// Puts the output in its place, if it has waited for the run to succeed.
    pub fn commit(&self) -> Result<()> {
        let Target::Replaced(_, replacement) = self else { return Ok(()) };
        replacement.lock().unwrap_or_else(PoisonError::into_inner).take().map_or(Ok(()), Replacement::commit)
    }
}

#[async_trait]
impl SinkSettings for Lines {
    fn place(&self) -> Option<String> {
        match &self.target {
            Target::Stdout => None,
            Target::File(path) | Target::Replaced(path, _) => Some(path.display().to_string()),
        }
    }

    async fn open(&self, feed: &Feed) -> Result<Box<dyn Sink>> {
        let ordered_by = feed.ordered_by.clone();
        let sink = match &self.target {
            Target::Stdout if feed.is_journaled => return Ok(Box::new(SyncedFile::stdout(self.write, ordered_by)?)),
            Target::File(path) if feed.is_journaled => {
                return Ok(Box::new(SyncedFile::open(path, self.write, ordered_by)?));
            }
            Target::Stdout => FileSink::stdout()?,
            Target::File(path) => FileSink::open(path, feed.inputs.size.is_none())?,
            Target::Replaced(path, replacement) => {
                let (sink, begun) = Replacement::begin(path)?;
                *replacement.lock().unwrap_or_else(PoisonError::into_inner) = begun;
                sink.keeping_style(feed.inputs.keeps_style)
            }
        };
        Ok(Box::new(sink.fed_by(feed).writing(self.write, ordered_by).spelling(self.spelling)?))
    }

    fn can_refuse(&self) -> bool {
        false
    }

    fn can_be_shared(&self) -> bool {
        matches!(self.target, Target::Stdout)
    }
}
