//! Seeded sequences of what writers and rotators do, against a model that expects each line once.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::PathBuf;

use tempfile::TempDir;

use super::growing::Growing;
use super::tracker::Tracker;

/// How many rotations are kept.
const KEPT: usize = 3;

struct Site {
    folder: TempDir,
    random: fastrand::Rng,
    tracker: Tracker,
    /// Each stream, and what it has given.
    streams: Vec<(Growing, Vec<u8>)>,
    written: Vec<String>,
    writer: File,
    /// Without that, a truncation leaves a hole.
    appends: bool,
}

impl Site {
    fn new(seed: u64) -> Site {
        let (folder, mut random) = (TempDir::new().unwrap(), fastrand::Rng::with_seed(seed));
        let (log, appends) = (folder.path().join("app.log"), random.u8(..4) > 0);
        let followed = if random.bool() { log.clone() } else { folder.path().to_owned() };
        let writer = File::options().create(true).write(true).append(appends).open(log).unwrap();
        let tracker = Tracker::new(vec![followed], None);
        Site { folder, random, tracker, streams: Vec::new(), written: Vec::new(), writer, appends }
    }

    fn path(&self, ending: &str) -> PathBuf {
        self.folder.path().join(format!("app.log{ending}"))
    }

    fn reopen(&mut self) {
        self.writer = File::options().create(true).write(true).append(self.appends).open(self.path("")).unwrap();
        std::io::Seek::seek(&mut self.writer, std::io::SeekFrom::End(0)).unwrap();
    }

    fn write(&mut self) {
        for _ in 0..[0, 1, 3, 90][self.random.usize(..4)] {
            let line = format!(
                "2024-05-01T12:00:00Z entry {:06} {}",
                self.written.len(),
                "x".repeat(self.random.usize(..2) * 40)
            );
            writeln!(self.writer, "{line}").unwrap();
            self.written.push(line);
        }
    }

    fn scan(&mut self) {
        self.streams.extend(self.tracker.scan().into_iter().map(|begun| (begun.stream, Vec::new())));
    }

    fn read(&mut self, most: u64) {
        self.streams.iter_mut().for_each(|(stream, given)| _ = stream.take(most).read_to_end(given));
    }

    /// The follower gets a turn between any two steps of a rotator, or none.
    fn glance(&mut self) {
        if self.random.bool() {
            self.scan();
        }
        let most = [0, 0, 50, u64::MAX][self.random.usize(..4)];
        self.read(most);
    }

    fn catch_up(&mut self) {
        for _ in 0..4 {
            self.scan();
            self.read(u64::MAX);
        }
    }

    /// Writes a file in two halves, as a copy or an archive grows.
    fn write_slowly(&mut self, ending: &str, bytes: &[u8]) {
        let mut file = File::create(self.path(ending)).unwrap();
        let (first, rest) = bytes.split_at(self.random.usize(..=bytes.len()));
        for part in [first, rest] {
            self.glance();
            file.write_all(part).unwrap();
        }
        self.glance();
    }

    fn compress(&mut self, ending: &str) {
        let Ok(plain) = fs::read(self.path(ending)) else { return };
        let mut archive = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        archive.write_all(&plain).unwrap();
        self.write_slowly(&format!("{ending}.gz"), &archive.finish().unwrap());
        fs::remove_file(self.path(ending)).unwrap();
    }

    fn rotate(&mut self) {
        for compressed in ["", ".gz"] {
            fs::remove_file(self.path(&format!(".{KEPT}{compressed}"))).ok();
            for age in (1..KEPT).rev() {
                fs::rename(self.path(&format!(".{age}{compressed}")), self.path(&format!(".{}{compressed}", age + 1)))
                    .ok();
                self.glance();
            }
        }
        if self.random.bool() {
            fs::rename(self.path(""), self.path(".1")).unwrap();
            self.glance();
            File::create(self.path("")).unwrap();
            // The writer goes on in the renamed file for a moment.
            self.write();
            self.reopen();
        } else {
            self.write_slowly(".1", &fs::read(self.path("")).unwrap());
            self.writer.set_len(0).unwrap();
        }
        self.glance();
        self.write();
        match self.random.u8(..3) {
            0 => self.compress(".1"),
            1 => self.compress(".2"),
            _ => {}
        }
    }

    /// As an editor or rsync does.
    fn replace_by_copy(&mut self) {
        let bytes = fs::read(self.path("")).unwrap();
        if self.random.bool() {
            return self.write_slowly("", &bytes);
        }
        fs::write(self.path("~"), bytes).unwrap();
        fs::rename(self.path("~"), self.path("")).unwrap();
        self.reopen();
    }
}

#[test]
fn each_line_is_read_once_whatever_rotators_do() {
    for seed in 0..150 {
        let mut site = Site::new(seed);
        site.write();
        site.scan();
        for round in 0..4 * KEPT {
            site.write();
            site.glance();
            if site.random.u8(..4) == 0 {
                site.replace_by_copy()
            } else {
                site.rotate()
            }
            // A follower that slept until a rotation was deleted could not have it.
            if round % 2 == 1 {
                site.catch_up();
            }
        }
        let given: Vec<String> =
            site.streams.iter().map(|(_, given)| String::from_utf8(given.clone()).unwrap()).collect();
        let mut lines: Vec<&str> = given.iter().flat_map(|text| text.lines()).collect();
        lines.sort_unstable();
        let difference = lines.iter().zip(&site.written).find(|(read, written)| **read != *written);
        assert_eq!((difference, lines.len()), (None, site.written.len()), "seed {seed}");
    }
}

#[test]
fn logs_that_begin_alike_are_each_read() {
    let mut site = Site::new(0);
    site.tracker = Tracker::new(vec![site.folder.path().to_owned()], None);
    let banner = "#Fields: date time\n".repeat(100);
    for generation in 0..3 {
        fs::rename(site.path(""), site.path(&format!("-2024050{generation}"))).unwrap();
        fs::write(site.path(""), format!("{banner}entry {generation}\n")).unwrap();
        site.catch_up();
    }
    let given: Vec<_> = site.streams.iter().map(|(_, given)| String::from_utf8(given.clone()).unwrap()).collect();
    assert_eq!(given, [0, 1, 2].map(|generation| format!("{banner}entry {generation}\n")));
}

#[test]
fn a_copy_that_lacks_the_last_lines_goes_on_from_those_that_both_have() {
    let mut site = Site::new(0);
    fs::write(site.path(""), "one\ntwo\nthree\n").unwrap();
    site.catch_up();
    fs::write(site.path("~"), "one\ntwo\nthirty\n").unwrap();
    fs::rename(site.path("~"), site.path("")).unwrap();
    site.catch_up();
    assert_eq!(
        site.streams.iter().flat_map(|(_, given)| given.clone()).collect::<Vec<u8>>(),
        b"one\ntwo\nthree\nthirty\n"
    );
}
