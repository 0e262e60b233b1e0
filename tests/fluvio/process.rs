//! The worker as a process, configured as a user would.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::cluster::{Cluster, Running, eventually};

pub struct Worker {
    process: Running,
    log: PathBuf,
}

/// A config from the topic `in` to the topic `out`. `rest` follows the options of `[source]`.
pub fn in_to_out(cluster: &Cluster, rest: &str) -> String {
    let fluvio = format!("type = 'fluvio'\nendpoint = '{}'", cluster.endpoint());
    format!("[[sinks]]\n{fluvio}\ntopic = 'out'\n[source]\n{fluvio}\ntopic = 'in'\n{rest}")
}

impl Worker {
    /// Runs in the cluster's directory, with the `data_dir` and the log of earlier workers of this name.
    pub fn start(cluster: &Cluster, name: &str, config: &str) -> Worker {
        let (file, log) = (format!("{name}.toml"), cluster.dir().join(format!("{name}.log")));
        fs::write(cluster.dir().join(&file), format!("data_dir = '{name}'\n{config}")).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_streamsort"));
        command.args(["run", "-c", &file]).current_dir(cluster.dir()).stdin(Stdio::null());
        command.env("FLV_PROFILE_PATH", cluster.dir().join("profile"));
        command.stderr(File::options().create(true).append(true).open(&log).unwrap());
        Worker { process: Running(command.spawn().unwrap()), log }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Waits for a condition, during which the worker must not exit.
    pub async fn until(&mut self, what: &str, condition: impl AsyncFn(&Worker) -> bool) {
        eventually(what, async || {
            assert!(self.process.0.try_wait().unwrap().is_none(), "it exited before {what}:\n{}", self.log());
            condition(self).await.then_some(())
        })
        .await;
    }

    pub async fn says(&mut self, text: &str) {
        self.until(text, async |worker| worker.log().contains(text)).await;
    }

    pub async fn writes(&mut self, cluster: &Cluster, partitions: u32, count: usize) {
        self.until("the output", async |_| cluster.count("out", partitions).await >= count).await;
    }

    /// The exit status and the log.
    pub async fn exit(mut self) -> (Option<i32>, String) {
        let status = eventually("the worker's exit", async || self.process.0.try_wait().unwrap()).await;
        (status.code(), self.log())
    }

    /// Sends SIGTERM, and gives the log.
    pub async fn stop(self) -> String {
        kill_process(Pid::from_child(&self.process.0), Signal::TERM).unwrap();
        let (status, log) = self.exit().await;
        assert_eq!(status, Some(0), "{log}");
        log
    }
}
