use std::collections::BTreeMap;

use proptest::prelude::*;
use streamsort::Port;

use crate::keys::{Scalar, scalar};
use crate::support::{Rig, START, seeded};

/// Events with keys drawn from a few values, so that there are many ties.
fn rows(most: usize) -> impl Strategy<Value = Vec<[Scalar; 2]>> {
    (prop::collection::vec(scalar(), 1..40), prop::collection::vec(any::<[u8; 2]>(), most / 2..most)).prop_map(
        |(values, picks)| picks.iter().map(|pick| pick.map(|at| values[at as usize % values.len()].clone())).collect(),
    )
}

fn padded(id: usize, fields: &str) -> String {
    format!(r#"{{"id":{id},{fields},"pad":"{:1$}"}}"#, "", 100 + id % 7 * 60)
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn equals_a_stable_sort_for_any_budget_merge_width_and_workers(
        rows in rows(6000),
        limit in prop::sample::select(&["128K", "300K", "64M"][..]),
        max_merge in prop::sample::select(&[0u64, 2, 3, 5][..]),
        io_buffer in prop::sample::select(&["1", "4K", "1M"][..]),
        workers in 1..4usize,
        batch in 50..3000usize,
    ) {
        let mut rig = Rig::file(&format!(
            "type = 'sort'\nsort_paths = ['.a', {{ path = '.b', order = 'descending' }}]\n\
             memory_limit = '{limit}'\nmax_merge = {max_merge}\nio_buffer = '{io_buffer}'\nworkers = {workers}"
        ));
        let lines: Vec<String> = rows.iter().enumerate().map(|(id, [a, b])| padded(id, &format!(r#""a":{},"b":{}"#, a.json(), b.json()))).collect();
        lines.chunks(batch).for_each(|batch| _ = rig.send(batch));
        let mut wanted: Vec<usize> = (0..rows.len()).collect();
        wanted.sort_by(|a, b| rows[*a][0].compare(&rows[*b][0]).then(rows[*b][1].compare(&rows[*a][1])));
        prop_assert!(rig.finish().lines(Port::Main).iter().eq(wanted.iter().map(|id| &lines[*id])));

        let counts = rig.counts();
        prop_assert_eq!(counts.spilled_runs >= 3, limit != "64M");
        prop_assert!(max_merge == 0 || max_merge.pow(counts.merge_passes as u32) >= counts.spilled_runs, "{:?}", counts);
    }

    #[test]
    fn tumbling_windows_match_the_model_across_spills_and_restarts(
        items in prop::collection::vec((0..400i64, 0..20u8), 1500..2500),
        size in prop::sample::select(&[7i64, 100, 1000][..]),
        lateness in 0..500i64,
        batch in 20..700usize,
    ) {
        let window = format!("{{ type = 'tumbling', size = '{size}s', time_path = '.t', allowed_lateness = '{lateness}s' }}");
        let mut rig = Rig::file(&format!("type = 'sort'\nsort_paths = ['.v']\nmemory_limit = '128K'\non_late = 'route'\nwindow = {window}"));
        let (mut open, mut mark, mut wanted, mut late) = (BTreeMap::<i64, Vec<(u8, usize)>>::new(), i64::MIN, Vec::new(), Vec::new());
        let mut close = |open: &mut BTreeMap<i64, Vec<(u8, usize)>>, mark: i64| {
            for (_, mut events) in open.extract_if(..=mark, |_, _| true) {
                events.sort();
                wanted.extend(events.iter().map(|(_, id)| *id));
            }
            wanted.clone()
        };
        for (first, part) in (0..).step_by(batch).zip(items.chunks(batch)) {
            let mut lines = Vec::new();
            for (id, (jitter, value)) in (first..).zip(part) {
                let time = id as i64 - jitter;
                lines.push(padded(id, &format!(r#""t":{time},"v":{value}"#)));
                match time.div_euclid(size) * size + size {
                    end if end <= mark => late.push(id),
                    end => open.entry(end).or_default().push((*value, id)),
                }
                mark = mark.max(time - lateness);
            }
            prop_assert_eq!(rig.send(&lines).ids(Port::Main), close(&mut open, mark));
            prop_assert!(rig.counts().held_bytes <= 128 << 10);
            rig.restart();
        }
        prop_assert_eq!(rig.finish().ids(Port::Main), close(&mut open, i64::MAX));
        prop_assert_eq!(rig.ids(Port::Late), late);
    }
}

#[test]
fn count_windows_spill_and_carry_on_after_a_restart() {
    let mut rig = Rig::live(
        "type = 'sort'\nsort_paths = ['.v']\nmemory_limit = '128K'\nwindow = { type = 'count', size = 1000 }",
    );
    let lines: Vec<String> = (0..2500).map(|id| padded(id, &format!(r#""v":{}"#, id % 10))).collect();
    rig.send(&lines[..1700]);
    assert!(rig.counts().spilled_bytes > 0 && rig.counts().held_events == 700);
    let mut wanted: Vec<usize> = (0..2500).collect();
    wanted.sort_by_key(|id| (id / 1000, id % 10));
    assert_eq!(rig.restart().send(&lines[1700..]).finish().ids(Port::Main), wanted);
}

#[test]
fn an_event_larger_than_the_budget_is_sorted() {
    let huge = |id: usize, last: char| format!(r#"{{"id":{id},"v":"{}{last}"}}"#, "x".repeat(300_000));
    let mut rig = Rig::file("type = 'sort'\nsort_paths = ['.v']\nmemory_limit = '128K'");
    rig.send(&[huge(0, 'b'), r#"{"id":1,"v":"y"}"#.to_owned(), huge(2, 'a'), r#"{"id":3,"v":"a"}"#.to_owned()]);
    assert_eq!(rig.finish().ids(Port::Main), [3, 2, 0, 1]);
}

#[test]
fn keys_that_differ_only_far_in_are_sorted() {
    let value =
        |id: usize| format!("{}{:03}{}{:02}", "p".repeat(70), id * 37 % 101, "q".repeat(id % 2 * 45), id * 7 % 13);
    let lines: Vec<String> = (0..5000).map(|id| format!(r#"{{"id":{id},"v":"{}"}}"#, value(id))).collect();
    let mut wanted: Vec<usize> = (0..5000).collect();
    wanted.sort_by_cached_key(|id| value(*id));
    assert_eq!(
        Rig::file("type = 'sort'\nsort_paths = ['.v']\nworkers = 2").send(&lines).finish().ids(Port::Main),
        wanted
    );
}

#[test]
fn windows_by_arrival_close_by_the_clock() {
    let mut rig = Rig::live("type = 'sort'\nsort_paths = ['.id']\nwindow = { type = 'tumbling', size = '10s' }");
    rig.send(&[r#"{"id":2}"#]).wait(9_999).send(&[r#"{"id":1}"#]);
    assert!(rig.ids(Port::Main).is_empty());
    assert_eq!(rig.wait(1).send(&[r#"{"id":0}"#]).ids(Port::Main), [1, 2]);
}

#[test]
fn a_quiet_stream_closes_its_windows_but_not_past_the_clock() {
    let window = "{ type = 'tumbling', size = '10s', time_path = '.t', idle_timeout = '5s' }";
    let mut rig = Rig::live(&format!("type = 'sort'\nsort_paths = ['.id']\non_late = 'route'\nwindow = {window}"));
    let at = |id: usize, seconds: i64| format!(r#"{{"id":{id},"t":{}}}"#, START as i64 + seconds);
    rig.send(&[at(0, -5), at(1, 1800), at(2, 3)]);
    assert!(rig.wait(4_999).ids(Port::Main).is_empty());
    assert_eq!(rig.wait(1).ids(Port::Main), [0]);
    assert_eq!(rig.wait(5_000).ids(Port::Main), [0, 2]);
    assert_eq!(rig.send(&[at(3, 11)]).wait(1_800_000).ids(Port::Main), [0, 2, 3, 1]);
}
