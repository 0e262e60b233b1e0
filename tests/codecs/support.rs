//! Runs the binary in a folder of its own.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

pub struct Folder(TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    pub out: String,
    pub messages: String,
}

impl Folder {
    pub fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    pub fn with(name: &str, contents: impl AsRef<[u8]>) -> Folder {
        Folder::new().and(name, contents)
    }

    pub fn and(self, name: &str, contents: impl AsRef<[u8]>) -> Folder {
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn changed_at(self, name: &str, time: &str) -> Folder {
        let time =
            SystemTime::UNIX_EPOCH + Duration::from_secs(time.parse::<jiff::Timestamp>().unwrap().as_second() as u64);
        File::options().write(true).open(self.path(name)).unwrap().set_modified(time).unwrap();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// `words` are split at spaces; `more` are taken whole.
    pub fn start(&self, words: &str, more: &[&str]) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_streamsort"));
        command.current_dir(self.0.path()).args(words.split(' ')).args(more);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn run(&self, words: &str) -> Outcome {
        self.run_with(words, &[])
    }

    pub fn run_with(&self, words: &str, more: &[&str]) -> Outcome {
        Outcome::of(self.start(words, more))
    }

    pub fn pipe(&self, words: &str, input: impl Into<Vec<u8>>) -> Outcome {
        let mut child = self.start(words, &[]);
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.into());
        std::thread::spawn(move || stdin.write_all(&input));
        Outcome::of(child)
    }
}

impl Outcome {
    pub fn of(child: Child) -> Outcome {
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome { status: output.status.code().unwrap(), out: text(&output.stdout), messages: text(&output.stderr) }
    }

    /// The output of a run that had nothing to say.
    #[track_caller]
    pub fn clean(self) -> String {
        assert_eq!((self.status, self.messages.as_str()), (0, ""));
        self.out
    }

    /// The output of a run that ended with `status`, and said all of `words`.
    #[track_caller]
    pub fn says(self, status: i32, words: &[&str]) -> String {
        assert_eq!(self.status, status, "{}", self.messages);
        assert!(words.iter().all(|word| self.messages.contains(word)), "not all of {words:?} in: {}", self.messages);
        self.out
    }
}

pub fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(text: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(text.as_ref(), 1).unwrap()
}

/// With a byte order mark and CRLF, as PowerShell writes it.
pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}
