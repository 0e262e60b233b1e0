//! A folder with the samples in it, and a shell with the program on its path.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_streamsort");

pub fn project(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The files of a folder of the project with this ending, in order.
pub fn files_in(folder: impl AsRef<Path>, ending: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(project(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<PathBuf> = files.filter(|file| file.extension().is_some_and(|own| own == ending)).collect();
    files.sort();
    files
}

pub struct Shell(TempDir);

pub struct Outcome {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Outcome {
    /// Whether it was refused because this build leaves out a cargo feature.
    pub fn lacks_a_feature(&self) -> bool {
        self.status == 2 && self.err.contains("this build")
    }
}

impl Shell {
    pub fn new() -> Shell {
        let folder = tempfile::tempdir().unwrap();
        for name in ["samples", "config-examples"] {
            std::os::unix::fs::symlink(project(name), folder.path().join(name)).unwrap();
        }
        Shell(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Shell {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, line: &str) -> Command {
        let path = format!("{}:{}", Path::new(PROGRAM).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("bash");
        command.args(["-o", "pipefail", "-c", line]).current_dir(self.0.path()).env("PATH", path).stdin(Stdio::null());
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        let output = self.command(line).output().unwrap();
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        Outcome { status: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let outcome = self.run(line);
        assert_eq!(outcome.status, 0, "{line}\n{}", outcome.err);
        outcome.out
    }

    /// Each command, with all that it wrote and its exit status.
    pub fn transcript(&self, lines: &[&str]) -> String {
        let entry = |line: &&str| {
            let Outcome { status, out, err } = self.run(line);
            format!("$ {line}\n{out}{err}[{status}]\n")
        };
        lines.iter().map(entry).collect::<Vec<_>>().join("\n")
    }
}

/// `{"n":N}` for each number, on a line each.
pub fn numbered(numbers: impl IntoIterator<Item = usize>) -> String {
    numbers.into_iter().map(|number| format!("{{\"n\":{number}}}\n")).collect()
}
