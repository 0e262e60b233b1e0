//! Programs under test, each with its output in files, and killed when the test ends.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value as Json;
use tempfile::TempDir;

use crate::peer::{eventually, free_address};

pub const STREAMSORT: &str = env!("CARGO_BIN_EXE_streamsort");

pub struct Process {
    child: Child,
    dir: PathBuf,
    name: String,
}

impl Process {
    /// Runs in `dir`, writing to `NAME.out` and `NAME.err` there.
    pub fn spawn(command: &mut Command, dir: &Path, name: &str) -> Process {
        let file = |ending: &str| File::create(dir.join(format!("{name}.{ending}"))).unwrap();
        let child = command.current_dir(dir).stdout(file("out")).stderr(file("err")).spawn().unwrap();
        Process { child, dir: dir.to_owned(), name: name.to_owned() }
    }

    pub fn streamsort(dir: &Path, name: &str, config: &str) -> Process {
        let file = format!("{name}.toml");
        fs::write(dir.join(&file), config).unwrap();
        Process::spawn(Command::new(STREAMSORT).args(["run", "-c", &file]).stdin(Stdio::null()), dir, name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.dir.join(format!("{}.err", self.name))).unwrap()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(text, || self.log().contains(text).then_some(()));
    }

    /// Its standard output, once that has at least `count` lines.
    #[track_caller]
    pub fn wait_for_lines(&self, count: usize) -> Vec<Json> {
        wait_for_lines(&self.dir.join(format!("{}.out", self.name)), count)
    }

    #[track_caller]
    pub fn wait_for_port(&mut self, address: SocketAddr) {
        eventually("the port to open", || {
            self.assert_running();
            TcpStream::connect(address).ok()
        });
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        assert_eq!(self.child.try_wait().unwrap(), None);
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually("the exit", || self.child.try_wait().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Rewrites its configuration, hangs up, and waits until it has said `answer` once more.
    #[track_caller]
    pub fn reload(&self, config: &str, answer: &str) {
        let before = self.log().matches(answer).count();
        fs::write(self.dir.join(format!("{}.toml", self.name)), config).unwrap();
        self.signal(Signal::HUP);
        eventually(answer, || (self.log().matches(answer).count() > before).then_some(()));
    }

    /// The most memory that it has had, in MiB.
    pub fn peak(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
    }

    #[track_caller]
    pub fn terminate(&mut self) {
        self.signal(Signal::TERM);
        assert!(self.wait().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- {} said:\n{}", self.name, self.log());
        }
    }
}

#[track_caller]
pub fn wait_for_lines(file: &Path, count: usize) -> Vec<Json> {
    let text = eventually("lines of output", || {
        fs::read_to_string(file).ok().filter(|text| text.ends_with('\n') && text.lines().count() >= count)
    });
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// streamsort with a `vector` source. It drains on SIGTERM, so that a test can see all that it held.
pub struct Stage {
    pub process: Process,
    pub address: SocketAddr,
    pub dir: TempDir,
}

impl Stage {
    /// `rest` is the configuration that follows the source's address.
    pub fn start(rest: &str) -> Stage {
        let (dir, address) = (TempDir::new().unwrap(), free_address());
        let config = format!(
            "data_dir = 'data'\non_shutdown = 'drain'\n[source]\ntype = 'vector'\naddress = '{address}'\n{rest}"
        );
        let process = Process::streamsort(dir.path(), "streamsort", &config);
        process.wait_for_log("listening");
        Stage { process, address, dir }
    }
}

/// A transform that holds nothing and changes nothing.
pub const PASS: &str = "[[transforms]]\ntype = 'reorder'\nsort_paths = ['.n']\nmax_events = 1\nwhen = 'false'\n";

/// A transform that holds everything until the end.
pub fn reorder(key: &str) -> String {
    format!("[[transforms]]\ntype = 'reorder'\nsort_paths = ['{key}']\nmax_events = 1000000\nmax_hold = 'off'\n")
}

pub fn sink(address: SocketAddr) -> String {
    format!("[[sinks]]\ntype = 'vector'\naddress = '{address}'\n")
}
