//! A log shipper on the simulated clock. Like Vector's `file` source, it reads a little from each file in turn.

use std::collections::VecDeque;

use crate::support::{Rig, START};

/// About 2 KB.
const LINES_IN_A_TURN: usize = 20;

/// An event at `millis` after the start of the test. A host that is a number names no sender, so all such events are one shipper's.
pub fn event(host: usize, millis: i64) -> String {
    format!(
        r#"{{"host":{host},"t":{},"v":{}}}"#,
        START as i64 * 1000 + millis,
        (millis * 7919 + host as i64).rem_euclid(1000)
    )
}

pub struct File {
    host: usize,
    /// When each line that has not been read was written.
    times: VecDeque<i64>,
}

impl File {
    /// Lines at `rate` a second, between two times in seconds.
    pub fn new(host: usize, rate: f64, from: i64, until: i64) -> File {
        let times = (0..).map(|line| from * 1000 + (f64::from(line) * 1000.0 / rate) as i64 + 7 * host as i64 % 50);
        File { host, times: times.take_while(|time| *time < until * 1000).collect() }
    }
}

pub struct Shipper {
    pub files: Vec<File>,
    /// The seconds in which it sends nothing.
    pub away: std::ops::Range<i64>,
    /// The most lines that it reads in a second.
    pub speed: usize,
}

impl Shipper {
    /// What it sends in this second.
    fn read(&mut self, second: i64) -> Vec<String> {
        let mut lines = Vec::new();
        while !self.away.contains(&second) && lines.len() < self.speed {
            let before = lines.len();
            for File { host, times } in &mut self.files {
                let written = std::iter::from_fn(|| times.pop_front_if(|time| *time <= second * 1000));
                lines.extend(written.take(LINES_IN_A_TURN).map(|time| event(*host, time)));
            }
            if lines.len() == before {
                break;
            }
        }
        lines
    }
}

/// Sends all that the shippers have, with a restart now and then.
pub fn ship(mut shippers: Vec<Shipper>, rig: &mut Rig) -> Vec<String> {
    let mut sent = Vec::new();
    for second in 0.. {
        if shippers.iter().flat_map(|shipper| &shipper.files).all(|file| file.times.is_empty()) {
            break;
        }
        for shipper in &mut shippers {
            let lines = shipper.read(second);
            lines.chunks(1000).for_each(|batch| _ = rig.send(batch));
            sent.extend(lines);
        }
        if second % 13 == 3 {
            rig.restart();
        }
        rig.wait(1000);
    }
    sent
}

/// Three hosts at 20, 5 and 1 lines a second, as they arrive after a start or an outage.
pub fn patterns() -> Vec<(&'static str, Vec<Shipper>)> {
    let hosts = || [20.0, 5.0, 1.0].into_iter().enumerate();
    let files = |from, until| hosts().map(move |(host, rate)| File::new(host, rate, from, until));
    let shipper = |files: Vec<File>, speed| Shipper { files, away: 0..0, speed };
    let rotated = [(-200, 120), (-400, -200), (-600, -400)].into_iter().flat_map(|(from, until)| files(from, until));
    let staggered = |(turn, file): (i64, File)| Shipper { away: 0..2 * turn, ..shipper(vec![file], 50_000) };
    let fleet = (0..12).map(|host| File::new(host, 1.0, -600, 60));
    vec![
        ("a backlog", vec![shipper(files(-600, 60).collect(), 50_000)]),
        ("a slow backlog", vec![shipper(files(-600, 250).collect(), 120)]),
        ("rotated files", vec![shipper(rotated.collect(), 400)]),
        ("a shipper for each host", (0..).zip(files(-600, 60).rev()).map(staggered).collect()),
        ("a fleet that starts one by one", (0..).zip(fleet).map(staggered).collect()),
        ("a sender that is away", vec![Shipper { away: 20..35, ..shipper(files(0, 80).rev().collect(), 200) }]),
    ]
}
