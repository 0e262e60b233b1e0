//! Records of a topic: values that no path reads, tombstones, and error records.

use fastrand::Rng;
use serde_json::json;
use streamsort::{Batch, Port, Record};

use crate::support::Rig;

/// A key, a time in seconds, and a value. An empty value makes a tombstone.
type Row = (u8, u64, Vec<u8>);

fn send(rig: &mut Rig, first: usize, rows: &[Row]) {
    let mut batch = Batch::new();
    for ((key, time, value), offset) in rows.iter().zip(first as i64..) {
        let time = Some(i128::from(1_700_000_000 + time) * 1_000_000_000);
        batch.push_record(Record { time, offset: Some(offset), key: Some(&[b'a' + key]), value });
    }
    rig.send_batch(batch);
}

fn row(key: u8, time: u64) -> Row {
    (key, time, json!({"ts": 1_700_000_000 + time, "g": time % 3}).to_string().into())
}

#[test]
fn a_tombstone_leaves_right_after_the_last_held_record_of_its_key() {
    let transforms = [
        "type = 'reorder'\nsort_paths = ['.ts']\nrange = '6s'",
        "type = 'reorder'\nsort_paths = ['.ts']\nmax_events = 7\ngroup_by = ['.g']\non_error = 'fail'",
        "type = 'reorder'\nsort_paths = ['.ts']\nrange = '2s'\non_late = 'drop'\nunique = 'last'\non_error = 'drop'",
        "type = 'sort'\nsort_paths = ['.g']\nwindow = { type = 'count', size = 9 }",
        "type = 'sort'\nsort_paths = ['.ts']\nunique = 'first'",
    ];
    for (seed, transform) in (0..200).zip(transforms.iter().cycle()) {
        let (mut random, mut rig, mut control) = (Rng::with_seed(seed), Rig::live(transform), Rig::live(transform));
        let mut next = |n: u64| {
            if random.u8(..4) == 0 { (random.u8(..4), n, Vec::new()) } else { row(random.u8(..4), n + random.u64(..5)) }
        };
        let rows: Vec<Row> = (0..80).map(&mut next).collect();
        let (mut sent, is_tombstone) = (0, |offset: usize| rows[offset].2.is_empty());
        while sent < rows.len() {
            let count = random.usize(1..12).min(rows.len() - sent);
            send(&mut rig, sent, &rows[sent..sent + count]);
            sent += count;
            if random.bool() {
                rig.restart();
            }
        }
        // The model: the other records leave as they do with no tombstones. Each tombstone comes behind the earlier ones of its key.
        (0..rows.len()).filter(|at| !is_tombstone(*at)).for_each(|at| send(&mut control, at, &rows[at..=at]));
        let (got, others) = (rig.finish().offsets(Port::Main), control.finish().offsets(Port::Main));
        assert_eq!(Vec::from_iter(got.iter().copied().filter(|at| !is_tombstone(*at))), others, "{transform}");
        assert_eq!(got.len(), others.len() + (0..rows.len()).filter(|at| is_tombstone(*at)).count(), "{transform}");
        for (place, &tombstone) in got.iter().enumerate().filter(|(_, at)| is_tombstone(**at)) {
            let is_earlier = |at: &usize| *at < tombstone && rows[*at].0 == rows[tombstone].0;
            assert!(!got[place..].iter().any(is_earlier), "seed {seed}: {tombstone} overtakes in {got:?}");
            // If a later record has left before it, it was waiting, and must come at once when that is over.
            let has_waited = got[..place].iter().any(|at| *at > tombstone);
            let follows_its_key = place > 0 && rows[got[place - 1]].0 == rows[tombstone].0;
            assert!(
                !has_waited || follows_its_key || transform.contains("unique"),
                "seed {seed}: {tombstone} in {got:?}"
            );
        }
    }
}

#[test]
fn any_value_is_ordered_by_its_timestamp_and_a_tombstone_still_overtakes_nothing() {
    let rows: Vec<Row> = vec![
        (0, 5, b"\0\xff".into()),
        (1, 4, b"{".into()),
        (0, 1, Vec::new()),
        (2, 3, Vec::new()),
        (1, 2, b"text".into()),
    ];
    let mut rig = Rig::live("type = 'reorder'\nsort_paths = ['%timestamp']\nrange = '9s'\non_error = 'fail'");
    send(&mut rig, 0, &rows);
    assert_eq!(rig.finish().offsets(Port::Main), [4, 3, 1, 0, 2]);
}

#[test]
fn a_value_that_is_no_json_is_not_changed_by_a_flag() {
    let mut rig = Rig::live("type = 'reorder'\nsort_paths = ['%timestamp']\nmax_events = 0\non_late = 'flag'");
    send(&mut rig, 0, &[(0, 5, b"{}".into()), (0, 4, b"{\"cut".into()), (0, 3, b"{}".into())]);
    assert_eq!(rig.lines(Port::Main), ["{}", "{\"cut", "{\"late\":true}"]);
}

#[test]
fn transforms_with_no_state_pass_a_tombstone_on_in_its_turn() {
    let mut rig = Rig::live("type = 'select'\npaths = ['.ts']\non_error = 'drop'");
    send(&mut rig, 0, &[row(0, 1), (0, 2, Vec::new()), row(0, 3)]);
    assert_eq!((rig.offsets(Port::Main), rig.counts().errors), (vec![0, 1, 2], 0));
}

#[test]
fn an_error_record_keeps_bytes_that_are_not_utf8() {
    let mut rig = Rig::live("type = 'reorder'\nsort_paths = ['.ts']\nrange = '1s'\non_error = 'route'");
    let mut line = Batch::new();
    line.push_json(b"caf\xe9");
    send(rig.send_batch(line), 7, &[(0, 1, b"\xff\x00".into()), (0, 1, b"plain".into())]);
    let errors = rig.values(Port::Errors);
    assert_eq!(
        Vec::from_iter(errors.iter().map(|own| own["event_base64"].as_str())),
        [Some("Y2Fm6Q=="), Some("/wA="), None]
    );
    assert_eq!((&errors[1]["error"]["offset"], &errors[2]["event"]), (&json!(7), &json!("plain")));
}
