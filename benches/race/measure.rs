//! Times commands.

use std::fs::{self, File};
use std::io;
use std::process::{Command, Stdio};
use std::time::Instant;

use wait4::Wait4;

use crate::Bench;

pub const PLAIN_COPY: &str = "exec dd if=in bs=256K";

#[derive(Clone, Copy)]
pub struct Figures {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

impl Bench {
    /// The command runs in the folder, where its input is the file `in`.
    pub fn shell(&self, command: &str) -> Command {
        let mut shell = Command::new("bash");
        shell
            .args(["-c", command])
            .current_dir(&self.folder)
            .env("LC_ALL", "C")
            .env("TMPDIR", &self.folder)
            .env("STREAMSORT", &self.program);
        shell
    }

    pub fn succeeds(&self, command: &str) -> bool {
        self.shell(command).stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|status| status.success())
    }

    /// Runs a command once, with its output going to a new file `out`.
    pub fn once(&self, command: &str) -> io::Result<Figures> {
        let out = self.folder.join("out");
        let _ = fs::remove_file(&out);
        let (out, start) = (File::create(out)?, Instant::now());
        let usage = self.shell(command).stdout(out).stderr(File::create(self.folder.join("err"))?).spawn()?.wait4()?;
        let seconds = start.elapsed().as_secs_f64();
        if !usage.status.success() {
            return Err(io::Error::other(format!(
                "{command} failed: {}",
                fs::read_to_string(self.folder.join("err"))?
            )));
        }
        let cpu_seconds = (usage.rusage.utime + usage.rusage.stime).as_secs_f64();
        Ok(Figures { seconds, cpu_seconds, peak_mib: usage.rusage.maxrss as f64 / f64::from(1 << 20) })
    }

    /// The median run of each command, after one that does not count. A virtual machine may be slow to give a program more
    /// memory than the last one freed, so taking turns would favour whichever follows the most wasteful.
    pub fn medians(&self, commands: &[String]) -> io::Result<Vec<Figures>> {
        let median = |command: &String| {
            self.once(command)?;
            let mut runs = (0..self.runs.max(1)).map(|_| self.once(command)).collect::<io::Result<Vec<_>>>()?;
            runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            Ok(runs[runs.len() / 2])
        };
        commands.iter().map(median).collect()
    }

    /// The median of how many times longer `slow` takes than `fast`. They need the same memory, so they take turns, which
    /// keeps the machine's drift out of the ratio.
    pub fn median_ratio(&self, slow: &str, fast: &str) -> io::Result<f64> {
        self.once(fast)?;
        let ratio = |_| Ok(self.once(slow)?.seconds / self.once(fast)?.seconds);
        (0..self.runs.max(1)).map(ratio).collect::<io::Result<Vec<f64>>>().map(median)
    }

    pub fn input_megabytes(&self) -> io::Result<f64> {
        Ok(fs::metadata(self.folder.join("in"))?.len() as f64 / 1e6)
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn ours(arguments: &str) -> String {
    format!("exec \"$STREAMSORT\" {arguments}")
}
