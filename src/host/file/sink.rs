//! The `stdout` and `file` sinks.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use rustix::event::{PollFd, PollFlags, poll};

use super::named::Converter;
use super::{Identity, Shape, Spelling};
use crate::codec::{BYTE_ORDER_MARK, Inputs, Style, WriteLine};
use crate::error::{Error, Result};
use crate::event::BLOCK_SIZE;
use crate::event::{Encoding, OrderedBy, json};
use crate::runtime::{Delivery, Feed, Request, Sink};
use crate::transform::Port;

const STDOUT: &str = "standard output";

/// Whether the error is only that the reader of standard output has had enough, as `head` does.
pub(crate) fn is_closed_stdout(error: &Error) -> bool {
    matches!(error, Error::Io { doing, source } if source.kind() == io::ErrorKind::BrokenPipe && doing.ends_with(STDOUT))
}

/// A file that is standard output or error already is written through that. Opened anew, each would overwrite the other.
pub(crate) fn open_output(path: &Path, appends: bool) -> io::Result<File> {
    if let Some(wanted) = Identity::at(path) {
        for stream in [io::stdout().as_fd(), io::stderr().as_fd()] {
            let stream = File::from(stream.try_clone_to_owned()?);
            if Identity::of(&stream.metadata()?) == Some(wanted) {
                return Ok(stream);
            }
        }
    }
    File::options().create(true).write(true).append(appends).truncate(!appends).open(path)
}

fn last_byte(path: &Path) -> Option<u8> {
    let (file, mut last) = (File::open(path).ok()?, [0]);
    file.read_exact_at(&mut last, file.metadata().ok()?.len().checked_sub(1)?).ok().map(|()| last[0])
}

fn is_object(line: &[u8]) -> bool {
    line.starts_with(b"{") && !line.contains(&b'\n') && json::is_valid(line)
}

fn is_begun(file: &File) -> bool {
    file.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
}

/// A pipe that holds a few blocks lets both ends work at once. Anything that is no pipe refuses, which is fine.
pub(super) fn widen_pipe(file: &File) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(file, 1 << 20);
    #[cfg(not(target_os = "linux"))]
    let _ = file;
}

pub(crate) struct FileSink {
    pub(super) file: File,
    pub(super) name: String,
    /// Where a regular file that is appended to should be. A log rotation moves it away.
    home: Option<PathBuf>,
    /// Whether the file was found without a last line end, which the first event must not run into.
    is_mid_line: bool,
    lines: Vec<u8>,
    /// Text and CSV are written as JSON, as those of their events are that a transform has changed.
    as_json: bool,
    /// Whether an entry that is JSON already stays as it is, in spite of that.
    keeps_json: bool,
    /// How every event is written, if not as it came.
    write: Option<WriteLine>,
    ordered_by: OrderedBy,
    converter: Option<Converter>,
    /// Whether a CSV header is still to be written.
    lacks_header: bool,
    /// Whether it is written even if no row comes.
    always_has_header: bool,
    inputs: Arc<Inputs>,
    /// Whether the [`Style`] of the first input, and what stood above its header, are still to be taken over.
    takes_style: bool,
    line_end: &'static [u8],
}

impl FileSink {
    pub fn new(file: File, name: &str) -> FileSink {
        widen_pipe(&file);
        FileSink {
            file,
            name: name.to_owned(),
            home: None,
            is_mid_line: false,
            lines: Vec::new(),
            as_json: false,
            keeps_json: false,
            write: None,
            ordered_by: OrderedBy::default(),
            converter: None,
            lacks_header: true,
            always_has_header: false,
            inputs: Arc::default(),
            takes_style: false,
            line_end: b"\n",
        }
    }

    pub fn stdout() -> Result<FileSink> {
        let own = io::stdout().as_fd().try_clone_to_owned().map_err(Error::io(format!("write {STDOUT}")))?;
        Ok(FileSink::new(own.into(), STDOUT))
    }

    /// A run over regular files can be repeated, so it starts its files afresh. A stream's are appended to.
    pub fn open(path: &Path, appends: bool) -> Result<FileSink> {
        let name = path.display().to_string();
        let file = open_output(path, appends).map_err(Error::io(format!("write {name}")))?;
        let home = (appends && path.is_file()).then(|| path.to_owned());
        let is_mid_line = home.as_deref().and_then(last_byte).is_some_and(|last| last != b'\n');
        Ok(FileSink { lacks_header: !is_begun(&file), home, is_mid_line, ..FileSink::new(file, &name) })
    }

    /// Goes on in a new file if its own was moved or deleted, and says whether it was.
    pub(super) fn follow_rotation(&mut self) -> io::Result<bool> {
        let Some(home) = self.home.as_ref().filter(|home| Identity::at(home) != self.identity()) else {
            return Ok(false);
        };
        let file = open_output(home, true)?;
        (self.lacks_header, self.file) = (!is_begun(&file), file);
        Ok(true)
    }

    /// Whether what is written is lost, since the file has no name left.
    pub(super) fn is_deleted(&self) -> bool {
        self.home.is_some() && self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    /// The main output has one format throughout. The others write each event as it came.
    pub fn fed_by(self, feed: &Feed) -> FileSink {
        let is_main = feed.port == Port::Main;
        FileSink {
            as_json: is_main && feed.adds_fields,
            always_has_header: is_main,
            inputs: feed.inputs.clone(),
            ..self
        }
    }

    pub fn writing(self, write: Option<WriteLine>, ordered_by: OrderedBy) -> FileSink {
        FileSink { write, ordered_by, as_json: self.as_json || write.is_some(), ..self }
    }

    /// Makes it write as the name of its file says.
    pub fn spelling(self, spelling: Spelling) -> Result<FileSink> {
        let converter = Converter::new(&self.file, spelling).map_err(Error::io(format!("write {}", self.name)))?;
        Ok(FileSink {
            converter,
            keeps_json: spelling.shape == Shape::Json && !self.as_json,
            as_json: self.as_json || spelling.shape != Shape::AsItCame,
            ..self
        })
    }

    /// Makes it write the events as their file was saved.
    pub fn keeping_style(self, keeps_style: bool) -> FileSink {
        FileSink { takes_style: keeps_style, ..self }
    }

    fn add_style(&mut self) {
        let style = self.inputs.style.get().filter(|_| std::mem::take(&mut self.takes_style));
        let Some(&Style { has_byte_order_mark, line_end }) = style else { return };
        self.lines.extend(if has_byte_order_mark { BYTE_ORDER_MARK } else { b"" });
        // Lone returns were read as line feeds.
        let restored = |byte: &u8| if (*byte, line_end) == (b'\n', b"\r") { b'\r' } else { *byte };
        self.lines.extend(self.inputs.heading.get().iter().flat_map(|heading| &heading.preamble).map(restored));
        self.line_end = line_end;
    }

    fn add_header(&mut self) {
        let heading = self.inputs.heading.get().filter(|_| !self.as_json && std::mem::take(&mut self.lacks_header));
        if let Some(text) = heading.and_then(|heading| heading.header.as_ref()) {
            self.lines.extend(text);
            self.lines.extend_from_slice(self.line_end);
        }
    }

    pub fn identity(&self) -> Option<Identity> {
        Identity::of(&self.file.metadata().ok()?)
    }

    pub(super) fn write_lines(&mut self, request: &Request<'_>) -> io::Result<()> {
        self.lines.clear();
        self.add_style();
        if let Some(lines) =
            request.as_lines().filter(|_| self.lines.is_empty() && self.line_end == b"\n" && self.write.is_none())
        {
            return self.write_all(lines);
        }
        for event in request.events() {
            if self.lacks_header && event.encoding().is_some_and(Encoding::has_header) {
                self.add_header();
            }
            self.lines.extend_from_slice(&match self.write {
                Some(write) => write(event, &self.ordered_by),
                None if self.keeps_json
                    && let Some(text) = Some(event.text()).filter(|text| is_object(text)) =>
                {
                    text
                }
                None if self.as_json && event.has_cells() => event.json(),
                None => event.text(),
            });
            // An entry of a plain log has kept its own return.
            let has_return = self.line_end.len() > 1
                && self.lines.ends_with(b"\r")
                && event.encoding().is_some_and(|own| !own.has_header());
            self.lines.extend_from_slice(&self.line_end[usize::from(has_return)..]);
            // The text of a batch can be a thousand times its size, if its events share much.
            if self.lines.len() >= 4 * BLOCK_SIZE {
                self.write_own_lines()?;
                self.lines.clear();
            }
        }
        self.write_own_lines()
    }

    fn write_own_lines(&mut self) -> io::Result<()> {
        let lines = std::mem::take(&mut self.lines);
        let written = self.write_all(&lines);
        self.lines = lines;
        written
    }

    fn write_all(&mut self, mut left: &[u8]) -> io::Result<()> {
        if let Some(converter) = &mut self.converter {
            return converter.write(left);
        }
        // Two sinks may share standard output, and their lines must not mix.
        let _turn = (self.name == STDOUT).then(|| io::stdout().lock());
        while !left.is_empty() {
            match (&self.file).write(left) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => left = &left[written..],
                // Whoever started us may have made the pipe non-blocking.
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                    let _ = poll(&mut [PollFd::new(&self.file, PollFlags::OUT)], None);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Sink for FileSink {
    /// One batch at a time, so that its block is written as it lies.
    fn capacity(&self) -> usize {
        0
    }

    fn takes_all(&self) -> bool {
        true
    }

    async fn deliver(&mut self, request: &Request<'_>) -> Delivery {
        // A file that was only moved can still be written, which is better than to fail.
        let followed = self.follow_rotation().or_else(|error| if self.is_deleted() { Err(error) } else { Ok(false) });
        let write = |has_moved: bool| {
            let is_empty = self.home.is_some() && !is_begun(&self.file);
            self.lacks_header |= is_empty;
            if std::mem::take(&mut self.is_mid_line) && !has_moved && !is_empty {
                self.write_all(b"\n")?;
            }
            self.write_lines(request)
        };
        match followed.and_then(write) {
            Ok(()) => Delivery::Confirmed,
            Err(source) => Delivery::Failed(Error::Io { doing: format!("write {}", self.name), source }),
        }
    }

    async fn close(&mut self, is_complete: bool) -> Result<()> {
        self.lines.clear();
        self.add_style();
        if is_complete && self.always_has_header {
            self.add_header();
        }
        let written = self.write_own_lines();
        written
            .and_then(|()| self.converter.take().map_or(Ok(()), |own| own.finish(&self.inputs)))
            .map_err(Error::io(format!("write {}", self.name)))
    }
}
