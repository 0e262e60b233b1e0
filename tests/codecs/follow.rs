//! `timeline --follow`. Each step waits for what the program writes.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Folder, gzip};

fn at(second: u32) -> String {
    format!("2024-05-01T12:00:{second:02}Z entry {second}\n")
}

struct Following {
    folder: Folder,
    child: Child,
    out: BufReader<ChildStdout>,
}

impl Following {
    fn start(folder: Folder, words: &str) -> Following {
        let mut child = folder.start(&format!("timeline --follow --range 0s {words}"), &[]);
        Following { out: BufReader::new(child.stdout.take().unwrap()), folder, child }
    }

    fn append(&self, name: &str, text: &str) {
        File::options()
            .create(true)
            .append(true)
            .open(self.folder.path(name))
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
    }

    #[track_caller]
    fn gives(&mut self, wanted: &str) {
        assert_eq!(
            (&mut self.out).lines().take(wanted.lines().count()).map(|line| line.unwrap() + "\n").collect::<String>(),
            wanted
        );
    }

    /// Nothing more comes, and nothing twice.
    fn stop(mut self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        assert_eq!(
            (std::io::read_to_string(self.out).unwrap(), self.child.wait().unwrap().code()),
            (String::new(), Some(0))
        );
    }
}

#[test]
fn no_line_is_lost_or_repeated_through_rotations() {
    let folder = Folder::with("a.log", at(1) + &at(4))
        .and("quiet.log", at(2))
        .and("old.gz", gzip(at(3)))
        .and("notes", "no time\n");
    let mut run = Following::start(folder, ".");
    run.gives(&(1..=4).map(at).collect::<String>());

    // The writer goes on in the renamed file for a moment.
    fs::rename(run.folder.path("a.log"), run.folder.path("a.log.1")).unwrap();
    run.append("a.log.1", &at(5));
    run.gives(&at(5));
    run.append("a.log", &(at(6) + "\tat its own trace\n"));
    run.gives(&(at(6) + "\tat its own trace\n"));
    fs::write(run.folder.path("a.log.1.gz"), gzip(run.folder.read("a.log.1"))).unwrap();
    fs::remove_file(run.folder.path("a.log.1")).unwrap();

    // A copy is made and the file truncated, while the follower cannot look.
    kill_process(Pid::from_child(&run.child), Signal::STOP).unwrap();
    run.append("a.log", &at(7));
    fs::copy(run.folder.path("a.log"), run.folder.path("a.log.1")).unwrap();
    fs::write(run.folder.path("a.log"), (8..12).map(at).collect::<String>()).unwrap();
    kill_process(Pid::from_child(&run.child), Signal::CONT).unwrap();
    run.gives(&(7..12).map(at).collect::<String>());

    fs::create_dir(run.folder.path("new")).unwrap();
    run.append("new/b.log", &at(12)[..9]);
    std::thread::sleep(std::time::Duration::from_millis(300));
    run.append("new/b.log", &at(12)[9..]);
    run.gives(&at(12));
    run.stop();
}

#[test]
fn a_named_file_may_appear_later_and_be_truncated() {
    let mut run = Following::start(Folder::with("a.log", at(1)), "a.log b.log");
    run.gives(&at(1));
    run.append("b.log", &(at(2) + &at(3)));
    run.gives(&(at(2) + &at(3)));
    fs::write(run.folder.path("b.log"), at(4)).unwrap();
    run.gives(&at(4));
    run.stop();
}

#[test]
fn thousands_of_quiet_files_take_little_memory() {
    let folder = (0..3000).fold(Folder::new(), |folder, n| folder.and(&format!("host{n}.log"), at(1)));
    let mut run = Following::start(folder, ".");
    run.gives(&at(1).repeat(3000));
    let status = fs::read_to_string(format!("/proc/{}/status", run.child.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    assert!(peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() < 100 << 10, "{peak}");
    run.stop();
}

#[test]
#[ignore = "needs logrotate"]
fn each_line_comes_once_through_logrotate() {
    let ways = ["create", "copytruncate"].into_iter().flat_map(|way| {
        ["", "compress", "compress\ndelaycompress"].into_iter().flat_map(move |packing| {
            ["", "dateext\ndateformat -%Y%m%d-%s"].map(|naming| format!("{way}\n{packing}\n{naming}"))
        })
    });
    let rotate = |options: String, followed: &str| {
        let (own, mut run) = (Folder::new(), Following::start(Folder::with("app.log", at(0)), followed));
        let own = own.and("conf", format!("{} {{\nrotate 2\n{options}\n}}\n", run.folder.path("app.log").display()));
        run.gives(&at(0));
        for round in 0..7 {
            let lines: String = (1..9).map(|n| at(round * 8 + n)).collect();
            run.append("app.log", &lines);
            let mut logrotate = std::process::Command::new("logrotate");
            assert!(
                logrotate
                    .args(["--force", "--state"])
                    .args(["state", "conf"].map(|name| own.path(name)))
                    .status()
                    .unwrap()
                    .success()
            );
            run.gives(&lines);
            // Names with a date are a second apart.
            std::thread::sleep(std::time::Duration::from_millis(1100));
        }
        assert_eq!(fs::read_dir(run.folder.path("")).unwrap().count(), 3, "{options}");
        run.stop();
    };
    std::thread::scope(|scope| {
        for (options, followed) in ways.flat_map(|options| [(options.clone(), "."), (options, "app.log")]) {
            scope.spawn(move || rotate(options, followed));
        }
    });
}
