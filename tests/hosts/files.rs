//! Pipes and files, for the suite.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, PipeWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::fs::{CWD, Mode, mkfifoat};
use serde_json::Value as Json;

use crate::{Receiver, Sender};

const SINK: &str = "[[sinks]]\ntype = 'file'\npath = 'out'";

pub fn number(line: &[u8]) -> Option<u64> {
    serde_json::from_slice::<Json>(line).ok()?["n"].as_u64()
}

/// Standard input.
pub struct Pipe(Option<PipeWriter>);

impl Sender for Pipe {
    fn start() -> Pipe {
        Pipe(None)
    }

    fn config(&self) -> String {
        String::new()
    }

    fn is_journaled(&self) -> bool {
        false
    }

    fn stdin(&mut self) -> Stdio {
        let (reader, writer) = std::io::pipe().unwrap();
        self.0 = Some(writer);
        reader.into()
    }

    fn send(&mut self, events: &[Json]) -> bool {
        let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
        self.0.as_ref().unwrap().write_all(lines.as_bytes()).is_ok()
    }

    fn send_garbage(&mut self) {
        self.0.as_ref().unwrap().write_all(b"{\xff\n").unwrap();
    }
}

pub struct Regular(PathBuf);

impl Receiver for Regular {
    fn start(dir: &Path) -> Regular {
        Regular(dir.join("out"))
    }

    fn config(&self) -> String {
        SINK.to_owned()
    }

    fn received(&mut self) -> Vec<u64> {
        fs::read(&self.0).unwrap_or_default().split(|byte| *byte == b'\n').filter_map(number).collect()
    }
}

#[derive(Clone, Default)]
pub struct NamedPipe {
    received: Arc<Mutex<Vec<u64>>>,
    is_down: Arc<AtomicBool>,
}

impl Receiver for NamedPipe {
    fn start(dir: &Path) -> NamedPipe {
        let (path, pipe) = (dir.join("out"), NamedPipe::default());
        mkfifoat(CWD, &path, Mode::RWXU).unwrap();
        let NamedPipe { received, is_down } = pipe.clone();
        std::thread::spawn(move || {
            for line in BufReader::new(File::open(path).unwrap()).split(b'\n') {
                while is_down.load(Relaxed) {
                    std::thread::sleep(Duration::from_millis(10));
                }
                let number = number(&line.unwrap());
                received.lock().unwrap().extend(number);
            }
        });
        pipe
    }

    fn config(&self) -> String {
        SINK.to_owned()
    }

    fn received(&mut self) -> Vec<u64> {
        self.received.lock().unwrap().clone()
    }

    fn set_down(&mut self, is_down: bool) {
        self.is_down.store(is_down, Relaxed);
    }
}
