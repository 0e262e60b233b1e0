//! Journals that were written in each format, which every later release must still open.
//!
//! If a change to what is stored fails this test, raise `FORMAT`, and keep reading the old one. A fixture that is
//! missing is written, so that a new format or operator can get its own.

use std::fs;
use std::path::Path;

use super::*;
use crate::codec::vector;
use crate::event::record::Record;
use crate::registry::load_encoding;
use crate::runtime::journal::undeliverable::{DeadLetterWriter, Kept};

const WINDOW: &str = "time_path = '.ts', allowed_lateness = '10s'";

fn transforms(name: &str) -> String {
    let top_k = "type = 'top_k'\nk = 2\ngroup_by = ['.host']";
    match name {
        "reorder" => "type = 'reorder'\nsort_paths = ['.ts']\nrange = '5s'\ngroup_by = ['.host']".to_owned(),
        "hard-time" => {
            "[[transforms]]\ntype = 'reorder'\nsort_paths = ['.ts']\nrange = 'auto'\nwatermark_by = ['.host']\n\
            [[transforms]]\ntype = 'reorder'\nsort_paths = ['.id']\nsequence = true\nmax_events = 9\nmax_jump = 99"
                .to_owned()
        }
        "sort" => {
            format!("type = 'sort'\nsort_paths = ['.v']\nwindow = {{ type = 'tumbling', size = '10s', {WINDOW} }}")
        }
        "top-k" => format!(
            "{top_k}\nsort_paths = ['.v']\nwindow = {{ type = 'hopping', size = '20s', hop = '10s', {WINDOW} }}"
        ),
        "snapshot" => {
            format!("{top_k}\nsort_paths = ['.v']\nwindow = {{ type = 'snapshot', duration = '3s', {WINDOW} }}")
        }
        _ => format!(
            "{top_k}\naggregate_by = ['.v']\naggregates = {{ hits = 'count', ids = {{ sum = '.id' }} }}\nsort_paths = ['.ids']\n\
            window = {{ type = 'tumbling', size = '20s', {WINDOW} }}"
        ),
    }
}

/// Eight events, as JSON, Vector's events or a topic's records.
fn input(round: u64) -> Batch {
    let line =
        |id: u64| format!(r#"{{"id":{id},"ts":{},"host":{},"v":{}}}"#, 1_700_000_000 + (id ^ 3), id % 2, id * 7 % 5);
    let (lines, mut bytes, mut batch) = (batch_of((round * 8..round * 8 + 8).map(line)), Vec::new(), Batch::new());
    match round % 3 {
        0 => lines,
        1 => {
            lines.iter().for_each(|event| vector::append_to_request(event, &mut bytes));
            vector::read_request(bytes).unwrap()
        }
        _ => {
            for event in lines.iter() {
                batch.push_record(Record { time: Some(1), offset: Some(2), key: Some(b"key"), value: event.bytes });
            }
            batch
        }
    }
}

fn step(round: u64) -> Step {
    let now = Now { wall: 1_800_000_000_000_000_000, waited: Duration::from_millis(round) };
    let batch = input(round);
    Step {
        requests: vec![Fingerprint::of(&batch)],
        batches: vec![batch],
        position: Some(vec![round as u8]),
        ..Step::at(now)
    }
}

fn take(journal: &mut Journal, round: u64) {
    let mut step = step(round);
    journal.commit(&mut step).unwrap();
    ready(journal.apply(step)).unwrap();
}

/// A checkpoint after three steps, and two more. `reorder` also has a file of each other kind.
fn write(name: &str, transforms: &str, disk: &MemoryDisk) -> (Journal, Vec<SinkQueue>) {
    let plan = Plan { pending_memory: if name == "reorder" { 256 } else { 1 << 20 }, ..plan(transforms) };
    let (mut journal, mut queues) = start(disk, &plan, &sinks()[..1]).unwrap();
    (0..3).for_each(|round| take(&mut journal, round));
    journal.checkpoint().unwrap();
    (3..5).for_each(|round| take(&mut journal, round));
    if name == "reorder" {
        waiting(&mut queues[0], 1).unwrap();
        queues[0].confirm(1).unwrap();
        DeadLetterWriter::new(Arc::new(disk.clone()), sinks().remove(0)).keep(&input(1)).unwrap();
    }
    (journal, queues)
}

fn rest_of_output((mut journal, mut queues): (Journal, Vec<SinkQueue>)) -> Vec<String> {
    take(&mut journal, 5);
    ready(journal.drain(step(6).now)).unwrap();
    waiting(&mut queues[0], usize::MAX).unwrap()
}

/// Events leave at other times under other defaults, so only each host's order can be compared.
fn by_host(mut lines: Vec<String>) -> Vec<String> {
    lines.sort_by_key(|line| line.contains(r#""host":1"#));
    lines
}

fn opens_and_carries_on(format: u32) {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/journal-format-{format}"));
    let mut missing = Vec::new();
    for name in ["reorder", "hard-time", "sort", "top-k", "snapshot", "totals"] {
        let (dir, today, stored) = (fixtures.join(name), MemoryDisk::default(), MemoryDisk::default());
        // The first format was written before there was any catching up, and `reorder` must have output that waits.
        let is_plain = format == 1 || name == "reorder";
        let written_with =
            transforms(name).replace("range =", if is_plain { "catch_up = 'off'\nrange =" } else { "range =" });
        let unbroken = write(name, &written_with, &today);
        if !dir.exists() && format == file::FORMAT {
            fs::create_dir_all(&dir).unwrap();
            today.list().unwrap().iter().for_each(|file| fs::write(dir.join(file), today.contents(file)).unwrap());
            missing.push(name);
        }
        for entry in fs::read_dir(&dir).unwrap().map(Result::unwrap) {
            stored.replace(entry.file_name().to_str().unwrap(), &fs::read(entry.path()).unwrap());
        }
        let later = Plan { version: "later".to_owned(), ..plan(&transforms(name)) };
        let (mut journal, queues) = start(&stored, &later, &sinks()[..1]).unwrap();
        assert_eq!(journal.position(), Some(&[4][..]));
        assert_eq!(journal.unanswered.admit(Fingerprint::of(&input(3)), Fate::default(), || true), Admission::Repeat);
        if name == "reorder" {
            assert!(journal.backlog().filed_bytes > 0);
            let mut kept = Kept::open(&stored, &undeliverable::list(&stored).unwrap()[0]).unwrap();
            assert_eq!(kept.next_batch(load_encoding).unwrap().unwrap().event(7).json(), input(1).event(7).json());
        }
        let order = if name == "reorder" { by_host } else { std::convert::identity };
        let expected = order(rest_of_output(unbroken));
        assert!(expected.len() >= 8, "{name}");
        assert_eq!(order(rest_of_output((journal, queues))), expected, "{name}");
    }
    assert!(missing.is_empty(), "these fixtures were missing, and have been written: {missing:?}");
}

#[test]
fn format_1_opens_and_carries_on() {
    opens_and_carries_on(1);
}

#[test]
fn format_2_opens_and_carries_on() {
    opens_and_carries_on(2);
}

#[test]
fn format_3_opens_and_carries_on() {
    opens_and_carries_on(3);
}
