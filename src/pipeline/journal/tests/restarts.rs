//! What a start makes of damage, other releases and changed settings.

use super::*;
use crate::pipeline::journal::undeliverable::{Keeper, Kept};

const HOLD_TWO: &str = "type = 'reorder'\nsort_paths = ['.n']\nmax_events = 2";

fn lines(numbers: impl IntoIterator<Item = u32>) -> Vec<String> {
    numbers.into_iter().map(|number| format!(r#"{{"n":{number}}}"#)).collect()
}

fn input(journal: &mut Journal, numbers: impl IntoIterator<Item = u32>) {
    let mut step = Step { batches: vec![batch_of(lines(numbers))], ..Step::default() };
    journal.commit(&mut step).unwrap();
    ready(journal.apply(step)).unwrap();
}

fn all(feed: &mut Feed) -> Vec<String> {
    waiting(feed, usize::MAX).unwrap()
}

fn confirm(feed: &mut Feed, count: usize) {
    assert_eq!(waiting(feed, count).unwrap().len(), count);
    feed.confirm(count).unwrap();
}

/// A checkpoint that holds 1 to 3, and steps for 4 and 5. Gives the journal's size before the last step.
fn filled() -> (MemoryDisk, usize) {
    let disk = MemoryDisk::default();
    let (mut journal, _) = start(&disk, &plan(HOLD_TWO), &sinks()).unwrap();
    input(&mut journal, 1..=3);
    journal.checkpoint().unwrap();
    input(&mut journal, [4]);
    let before_last = disk.contents(JOURNAL).len();
    input(&mut journal, [5]);
    (disk, before_last)
}

fn restart_with(disk: &MemoryDisk, name: &str, contents: &[u8]) -> Result<Vec<String>> {
    let disk = disk.copy();
    disk.replace(name, contents);
    start(&disk, &plan(HOLD_TWO), &sinks()).map(|(_, mut feeds)| all(&mut feeds[0]))
}

#[test]
fn any_changed_byte_stops_the_start_with_the_name_unless_it_is_in_the_last_step() {
    let (disk, before_last) = filled();
    for at in 0..disk.contents(JOURNAL).len() {
        let mut contents = disk.contents(JOURNAL);
        contents[at] ^= 0x10;
        match restart_with(&disk, JOURNAL, &contents) {
            Ok(events) => assert!(at >= before_last && events == lines(1..=2), "byte {at}: {events:?}"),
            Err(error) => {
                assert!(at < before_last && error.to_string().starts_with("data/journal "), "byte {at}: {error}")
            }
        }
    }
}

#[test]
fn a_torn_end_is_cut_off_and_the_log_goes_on() {
    let (disk, before_last) = filled();
    let whole = disk.contents(JOURNAL);
    let torn = (before_last..whole.len()).map(|size| (whole[..size].to_vec(), vec![1, 2, 3]));
    for (contents, expected) in
        torn.chain([0, 0xff, b'x'].map(|byte| ([&whole[..], &[byte; 5000]].concat(), vec![1, 2, 3, 4])))
    {
        disk.replace(JOURNAL, &contents);
        input(&mut start(&disk, &plan(HOLD_TWO), &sinks()).unwrap().0, [6]);
        assert_eq!(restart_with(&disk, JOURNAL, &disk.contents(JOURNAL)).unwrap(), lines(expected));
    }
}

#[test]
fn a_cut_checkpoint_a_missing_journal_and_a_newer_format_are_refused() {
    let (disk, _) = filled();
    let mut contents = disk.contents(JOURNAL);
    for size in [0, 10, 60, 200] {
        assert!(
            restart_with(&disk, JOURNAL, &contents[..size])
                .unwrap_err()
                .to_string()
                .starts_with("data/journal is damaged")
        );
    }
    contents[19] += 1;
    let error = restart_with(&disk, JOURNAL, &contents).unwrap_err().to_string();
    assert_eq!(
        error,
        "data/journal has format 3, and this streamsort reads up to 2; run the newer streamsort that wrote it"
    );
    disk.remove(JOURNAL).unwrap();
    assert!(
        start(&disk, &plan(HOLD_TWO), &sinks())
            .err()
            .unwrap()
            .to_string()
            .starts_with("data/journal is damaged: it is missing")
    );
}

#[test]
fn damage_to_a_backlog_or_a_cursor_stops_the_start() {
    let disk = MemoryDisk::default();
    let (mut journal, _) = start(&disk, &plan(HOLD_TWO), &sinks()).unwrap();
    (0..50).for_each(|round| input(&mut journal, round * 20..round * 20 + 20));
    journal.checkpoint().unwrap();
    for prefix in ["outbox-main-", "sink-main-"] {
        let name = disk.list().unwrap().into_iter().find(|name| name.starts_with(prefix)).unwrap();
        assert_eq!(restart_with(&disk, &name, &disk.contents(&name)).unwrap(), lines(0..998));
        let error = restart_with(&disk, &name, &disk.contents(&name)[..70]).unwrap_err().to_string();
        assert!(error.starts_with(&format!("data/{name} is damaged")), "{error}");
    }
}

#[test]
fn new_events_are_not_skipped_when_the_log_has_lost_confirmed_ones() {
    let (disk, before_last) = filled();
    confirm(&mut start(&disk, &plan(HOLD_TWO), &sinks()).unwrap().1[0], 3);
    disk.replace(JOURNAL, &disk.contents(JOURNAL)[..before_last]);
    input(&mut start(&disk, &plan(HOLD_TWO), &sinks()).unwrap().0, [6, 7]);
    let (_, mut feeds) = start(&disk, &plan(HOLD_TWO), &sinks()).unwrap();
    assert_eq!((all(&mut feeds[0]), all(&mut feeds[1])), (lines(3..=4), lines(1..=4)));
}

#[test]
fn another_release_sends_the_log_again_but_not_after_a_clean_stop() {
    let (disk, _) = filled();
    let (journal, mut feeds) = start(&disk, &plan(HOLD_TWO), &sinks()).unwrap();
    confirm(&mut feeds[0], 3);
    let (crashed, newer) = (disk.copy(), Plan { version: "1.1.0", ..plan(HOLD_TWO) });
    let (_, mut feeds) = start(&crashed, &newer, &sinks()).unwrap();
    assert_eq!(all(&mut feeds[0]), lines(2..=3));
    confirm(&mut feeds[0], 2);
    assert_eq!(all(&mut start(&crashed, &newer, &sinks()).unwrap().1[0]), lines([]));
    journal.close(Duration::ZERO).unwrap();
    assert_eq!(all(&mut start(&disk, &newer, &sinks()).unwrap().1[0]), lines([]));
}

#[test]
fn changed_transforms_drain_first_wherever_that_is_cut() {
    let changed = plan("type = 'reorder'\nsort_paths = ['.n']\norder = 'descending'\nmax_events = 1");
    let mut is_done = false;
    for writes in 0.. {
        let (disk, _) = filled();
        disk.cut_after(writes);
        if std::mem::replace(&mut is_done, start(&disk, &changed, &sinks()).is_ok()) {
            break;
        }
        disk.reboot(Crash::PowerCut, &mut Random(0));
        let (mut journal, mut feeds) = start(&disk, &changed, &sinks()).unwrap();
        input(&mut journal, [7, 9, 8]);
        assert_eq!(all(&mut feeds[0]), lines([1, 2, 3, 4, 5, 9, 8]), "cut after {writes} writes");
    }
}

#[test]
fn a_new_sink_takes_over_what_the_slowest_had_not_confirmed() {
    let (disk, _) = filled();
    let (_, mut feeds) = start(&disk, &plan(HOLD_TWO), &sinks()).unwrap();
    confirm(&mut feeds[0], 3);
    confirm(&mut feeds[1], 1);
    let mut moved = sinks();
    moved[1].name = "elsewhere".to_owned();
    let (_, mut feeds) = start(&disk, &plan(HOLD_TWO), &moved).unwrap();
    assert_eq!((all(&mut feeds[0]), all(&mut feeds[1])), (lines([]), lines(2..=3)));
}

#[test]
fn only_a_request_that_was_never_answered_is_recognised_and_only_once() {
    let [answered, unanswered] = [1, 2].map(|number| Fingerprint::of(&batch_of(lines([number]))));
    for has_checkpoint in [false, true] {
        let disk = MemoryDisk::default();
        let (mut journal, _) = start(&disk, &plan(HOLD_TWO), &sinks()).unwrap();
        let (promise, fate) = Promise::new();
        assert!(journal.unanswered.admit(answered, fate) && journal.unanswered.admit(unanswered, Fate::default()));
        journal.commit(&mut Step { requests: vec![answered, unanswered], ..Step::default() }).unwrap();
        promise.keep();
        assert!(journal.settle(Instant::now(), Duration::ZERO));
        if has_checkpoint { journal.checkpoint() } else { journal.commit(&mut Step::default()) }.unwrap();

        let (mut journal, _) = start(&disk, &plan(HOLD_TWO), &sinks()).unwrap();
        assert_eq!(
            [answered, unanswered, unanswered].map(|request| journal.unanswered.admit(request, Fate::default())),
            [true, false, true]
        );
        let (mut journal, _) = start(&disk, &plan(HOLD_TWO), &sinks()).unwrap();
        journal.settle(Instant::now(), Duration::from_secs(600));
        assert!(journal.unanswered.admit(unanswered, Fate::default()), "it is forgotten after ten minutes");
    }
}

#[test]
fn on_a_steady_stream_the_journal_stops_growing() {
    let disk = MemoryDisk::default();
    let (mut journal, mut feeds) =
        start(&disk, &plan("type = 'reorder'\nsort_paths = ['.n']\nmax_events = 200"), &sinks()).unwrap();
    let (mut sizes, mut checkpoints) = (Vec::new(), 0);
    for round in 0..2000 {
        input(&mut journal, 100_000 + round * 20..100_020 + round * 20);
        for feed in &mut feeds {
            let count = all(feed).len();
            feed.confirm(count).unwrap();
        }
        sizes.push(disk.used());
        if journal.wants_checkpoint() {
            journal.checkpoint().unwrap();
            checkpoints += 1;
        }
    }
    assert!(sizes[1000..].iter().max().unwrap() * 10 <= sizes[..1000].iter().max().unwrap() * 11);
    assert!((4..200).contains(&checkpoints), "{checkpoints} checkpoints, for input of 200 times the state");
}

#[test]
fn undeliverable_events_read_back_up_to_a_torn_end() {
    let disk = MemoryDisk::default();
    let mut keeper = Keeper::new(Arc::new(disk.clone()), sink(Port::Late, "a sink"));
    for number in 1..=3 {
        keeper.keep(&batch_of(lines([number]))).unwrap();
    }
    let [name] = &undeliverable::list(&disk).unwrap()[..] else { panic!("there is not one file") };
    let contents = disk.contents(name);
    disk.replace(name, &contents[..contents.len() - 1]);
    let mut kept = Kept::open(&disk, name).unwrap();
    assert_eq!(kept.sink, sink(Port::Late, "a sink"));
    let events: Vec<_> = std::iter::from_fn(|| kept.next_batch().unwrap())
        .map(|batch| String::from_utf8(batch.event(0).bytes.to_vec()).unwrap())
        .collect();
    assert_eq!(events, lines(1..=2));
}
