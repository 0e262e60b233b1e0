//! A folder and a port on which streamsort is started again and again.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::peer::{Client, eventually, free_address};
use crate::process::{Process, STREAMSORT, wait_for_lines};
use crate::proto;

pub struct Site {
    pub dir: TempDir,
    pub source: SocketAddr,
}

impl Site {
    pub fn new() -> Site {
        Site { dir: TempDir::new().unwrap(), source: free_address() }
    }

    pub fn config(&self, top: &str, rest: &str) -> String {
        format!("data_dir = 'var/data'\n{top}\n[source]\ntype = 'vector'\naddress = '{}'\n{rest}", self.source)
    }

    pub fn spawn(&self, name: &str, top: &str, rest: &str) -> Process {
        Process::streamsort(self.dir.path(), name, &self.config(top, rest))
    }

    /// Runs the program with these arguments, after the shell commands in `before`.
    pub fn shell(&self, before: &str, arguments: &str) -> Process {
        let mut command = Command::new("bash");
        command.args(["-c", &format!("{before}\nexec {STREAMSORT} {arguments}")]).stdin(Stdio::null());
        Process::spawn(&mut command, self.dir.path(), "shell")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn start(&self, top: &str, rest: &str) -> Process {
        let process = self.spawn("streamsort", top, rest);
        process.wait_for_log("listening");
        process
    }

    pub fn push(&self, numbers: &[u64]) -> Result<(), tonic::Status> {
        Client::new(self.source).push(&numbers.iter().map(|n| proto::log(json!({"n": n}))).collect::<Vec<_>>())
    }

    pub fn written(&self, count: usize) -> Vec<u64> {
        numbers(wait_for_lines(&self.dir.path().join("out.jsonl"), count))
    }
}

pub fn numbers(events: impl IntoIterator<Item = Json>) -> Vec<u64> {
    events.into_iter().map(|event| event["n"].as_u64().unwrap()).collect()
}

pub const TO_FILE: &str = "[[sinks]]\ntype = 'file'\npath = 'out.jsonl'\n";

pub fn holding(options: &str) -> String {
    format!("[[transforms]]\ntype = 'reorder'\nsort_paths = ['.n']\n{options}\n{TO_FILE}")
}

pub fn get(address: SocketAddr, path: &str) -> Option<String> {
    let (mut stream, mut answer) = (TcpStream::connect(address).ok()?, String::new());
    write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").ok()?;
    stream.read_to_string(&mut answer).ok().map(|_| answer)
}

#[track_caller]
pub fn shows(address: SocketAddr, name: &str, kind: &str, value: u64) {
    let is_it = |line: &str| {
        line.starts_with(&format!("{name}{{"))
            && line.contains(&format!("component_kind=\"{kind}\""))
            && line.ends_with(&format!("}} {value}"))
    };
    eventually(name, || get(address, "/metrics").filter(|page| page.lines().any(is_it)));
}
