//! What a start makes of damage, other releases and changed settings.

use super::*;
use crate::registry::load_encoding;
use crate::runtime::journal::undeliverable::{DeadLetterWriter, Kept};

const HOLD_TWO: &str = "type = 'reorder'\nsort_paths = ['.n']\nmax_events = 2";

fn lines(numbers: impl IntoIterator<Item = u32>) -> Vec<String> {
    numbers.into_iter().map(|number| format!(r#"{{"n":{number}}}"#)).collect()
}

fn input(journal: &mut Journal, numbers: impl IntoIterator<Item = u32>) {
    let mut step = Step { batches: vec![batch_of(lines(numbers))], ..Step::default() };
    journal.commit(&mut step).unwrap();
    ready(journal.apply(step)).unwrap();
}

fn all(queue: &mut SinkQueue) -> Vec<String> {
    waiting(queue, usize::MAX).unwrap()
}

fn confirm(queue: &mut SinkQueue, count: usize) {
    assert_eq!(waiting(queue, count).unwrap().len(), count);
    queue.confirm(count).unwrap();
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
    start(&disk, &plan(HOLD_TWO), &sinks()).map(|(_, mut queues)| all(&mut queues[0]))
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
        "data/journal has format 4, and this streamsort reads up to 3; run the newer streamsort that wrote it"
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
    let (_, mut queues) = start(&disk, &plan(HOLD_TWO), &sinks()).unwrap();
    assert_eq!((all(&mut queues[0]), all(&mut queues[1])), (lines(3..=4), lines(1..=4)));
}

#[test]
fn another_release_sends_the_log_again_but_not_after_a_clean_stop() {
    let (disk, _) = filled();
    let (journal, mut queues) = start(&disk, &plan(HOLD_TWO), &sinks()).unwrap();
    confirm(&mut queues[0], 3);
    let (crashed, newer) = (disk.copy(), Plan { version: "1.1.0".to_owned(), ..plan(HOLD_TWO) });
    let (_, mut queues) = start(&crashed, &newer, &sinks()).unwrap();
    assert_eq!(all(&mut queues[0]), lines(2..=3));
    confirm(&mut queues[0], 2);
    assert_eq!(all(&mut start(&crashed, &newer, &sinks()).unwrap().1[0]), lines([]));
    journal.close(Duration::ZERO).unwrap();
    assert_eq!(all(&mut start(&disk, &newer, &sinks()).unwrap().1[0]), lines([]));
}

#[test]
fn changed_keys_drain_first_wherever_that_is_cut() {
    let changed = plan("type = 'reorder'\nsort_paths = ['.n']\norder = 'descending'\nmax_events = 1");
    cut_each_start(&filled().0, &changed, &sinks(), |_, mut journal, mut queues| {
        input(&mut journal, [7, 9, 8]);
        assert_eq!(all(&mut queues[0]), lines([1, 2, 3, 4, 5, 9, 8]));
    });
}

/// Cuts a start at each of its writes, starts again, and gives each such journal to `check`.
fn cut_each_start(
    disk: &MemoryDisk,
    plan: &Plan,
    sinks: &[SinkId],
    check: impl Fn(&MemoryDisk, Journal, Vec<SinkQueue>),
) {
    for writes in 0.. {
        let disk = disk.copy();
        disk.list().unwrap().iter().for_each(|name| disk.open(name).unwrap().sync().unwrap());
        disk.sync().unwrap();
        disk.cut_after(writes);
        let is_done = start(&disk, plan, sinks).is_ok();
        disk.reboot(Crash::PowerCut, &mut Random(writes));
        let (journal, queues) = start(&disk, plan, sinks).unwrap();
        check(&disk, journal, queues);
        if is_done {
            break;
        }
    }
}

#[test]
fn changed_limits_keep_the_state_wherever_that_is_cut() {
    cut_each_start(&filled().0, &plan(&HOLD_TWO.replace('2', "3")), &sinks(), |_, mut journal, mut queues| {
        assert_eq!(all(&mut queues[0]), lines(1..=3));
        input(&mut journal, [8, 7, 6]);
        assert_eq!(all(&mut queues[0]), lines(1..=5));
    });
}

#[test]
fn each_kind_of_transform_keeps_its_state_through_a_change_of_its_other_settings() {
    let windowed = |kind: &str, window: &str, before: &str, after: &str| {
        let same = format!("type = '{kind}'\nsort_paths = ['.n']\nmemory_limit");
        [
            format!("{same} = '1M'\n{before}\nwindow = {{ {window}, time_path = '.t', allowed_lateness = '1h' }}"),
            format!("{same} = '9M'\n{after}\nwindow = {{ time_path = '.t', allowed_lateness = '2h', {window} }}"),
        ]
    };
    let reorder = |before: &str, after: &str| {
        [before, after].map(|more| format!("type = 'reorder'\nsort_paths = ['.t']\n{more}"))
    };
    let (minute, totals) = ("type = 'tumbling', size = '1m'", "aggregate_by = ['.g']\naggregates = { n = 'count' }");
    for [before, after] in [
        reorder("range = '1h'", "range = '2h'\nmemory_limit = '9M'\nname = 'new'"),
        reorder("range = '1h'", "range = 'auto'\nmax_jump = '1d'"),
        reorder("range = 'auto'\nwatermark_by = ['.g']", "range = '1h'\nmax_events = 99\non_late = 'flag'"),
        reorder("range = '1h'\nmax_events = 99", "range = '1h'\nwatermark_by = ['.g']\ncatch_up = 'off'"),
        windowed("sort", minute, "", "on_late = 'drop'"),
        windowed("top_k", minute, "k = 3", "k = 2"),
        windowed("top_k", minute, &format!("k = 3\n{totals}"), &format!("k = 2\n{totals}")),
        windowed("top_k", "type = 'hopping', size = '1m', hop = '20s'", "k = 2", "k = 2"),
        windowed("top_k", "type = 'snapshot', duration = '1m'", "k = 2", "k = 1"),
    ] {
        let run = |first: &str| {
            let (disk, now) =
                (MemoryDisk::default(), Now { wall: 1_700_000_100 * crate::time::SECOND, waited: Duration::ZERO });
            let mut last = None;
            for (transforms, numbers) in [(first, [5, 9, 2, 7]), (&after, [8, 1, 6, 3])] {
                let (journal, _) = last.insert(start(&disk, &plan(transforms), &sinks()).unwrap());
                let event = |n: u32| format!(r#"{{"t":"2023-11-14T22:14:0{n}Z","n":{n},"g":{}}}"#, n % 3);
                let mut step = Step { batches: vec![batch_of(numbers.map(event))], ..Step::at(now) };
                journal.commit(&mut step).and_then(|()| ready(journal.apply(step))).unwrap();
            }
            let (mut journal, mut queues) = last.unwrap();
            ready(journal.drain(now)).unwrap();
            all(&mut queues[0])
        };
        assert!(!run(&after).is_empty());
        assert_eq!(run(&before), run(&after), "{before}\nto\n{after}");
    }
}

#[test]
fn what_waited_for_a_removed_sink_is_kept_wherever_that_is_cut() {
    let (disk, _) = filled();
    confirm(&mut start(&disk, &plan(HOLD_TWO), &sinks()).unwrap().1[1], 1);
    let mut fewer = sinks();
    let removed = fewer.remove(1);
    cut_each_start(&disk, &plan(HOLD_TWO), &fewer, |disk, journal, mut queues| {
        let names = undeliverable::list(disk).unwrap();
        assert!(names.iter().all(|name| undeliverable::is_of(name, &removed)));
        let last = Kept::open(disk, names.last().unwrap()).unwrap().next_batch(load_encoding).unwrap().unwrap();
        assert!(last.iter().map(|event| event.bytes).eq(lines(2..=3).iter().map(String::as_bytes)));
        confirm(&mut queues[0], 3);
        assert_eq!(journal.backlog().events, 0);
    });
}

#[test]
fn a_damaged_last_step_is_kept_aside() {
    let (disk, before_last) = filled();
    let mut contents = disk.contents(JOURNAL);
    *contents.last_mut().unwrap() ^= 1;
    disk.replace(JOURNAL, &contents);
    start(&disk, &plan(HOLD_TWO), &sinks()).unwrap();
    let aside = disk.list().unwrap().into_iter().find(|name| name.starts_with("torn-")).unwrap();
    assert_eq!(disk.contents(&aside), contents[before_last..]);
}

#[test]
fn a_new_sink_takes_over_what_the_slowest_had_not_confirmed() {
    let (disk, _) = filled();
    let (_, mut queues) = start(&disk, &plan(HOLD_TWO), &sinks()).unwrap();
    confirm(&mut queues[0], 3);
    confirm(&mut queues[1], 1);
    let mut moved = sinks();
    moved[1].name = "elsewhere".to_owned();
    let (_, mut queues) = start(&disk, &plan(HOLD_TWO), &moved).unwrap();
    assert_eq!((all(&mut queues[0]), all(&mut queues[1])), (lines([]), lines(2..=3)));
}

fn is_added(journal: &mut Journal, request: Fingerprint) -> bool {
    journal.unanswered.admit(request, Fate::default(), || true) != Admission::Repeat
}

#[test]
fn bytes_that_have_come_twice_or_hold_no_time_are_added_after_a_crash() {
    let [twice, timeless] = [1, 2].map(|number| Fingerprint::of(&batch_of(lines([number]))));
    let disk = MemoryDisk::default();
    let (mut journal, _) = start(&disk, &plan(HOLD_TWO), &sinks()).unwrap();
    for request in [twice, timeless, twice, twice] {
        let is_first = journal.unanswered.admit(request, Fate::default(), || true) == Admission::First;
        journal.settle(Instant::now(), Duration::ZERO);
        journal
            .commit(&mut Step { requests: is_first.then_some(request).into_iter().collect(), ..Step::default() })
            .unwrap();
    }
    let (mut journal, _) = start(&disk, &plan(HOLD_TWO), &sinks()).unwrap();
    assert!(is_added(&mut journal, twice));
    assert_eq!(journal.unanswered.admit(timeless, Fate::default(), || false), Admission::Again);
}

#[test]
fn only_a_request_that_was_never_answered_is_recognised_and_only_once() {
    let [answered, unanswered] = [1, 2].map(|number| Fingerprint::of(&batch_of(lines([number]))));
    for has_checkpoint in [false, true] {
        let disk = MemoryDisk::default();
        let (mut journal, _) = start(&disk, &plan(HOLD_TWO), &sinks()).unwrap();
        let (promise, fate) = Promise::new(Default::default());
        assert_eq!(journal.unanswered.admit(answered, fate, || true), Admission::First);
        assert!(is_added(&mut journal, unanswered));
        journal.commit(&mut Step { requests: vec![answered, unanswered], ..Step::default() }).unwrap();
        promise.keep();
        assert!(journal.settle(Instant::now(), Duration::ZERO));
        if has_checkpoint { journal.checkpoint() } else { journal.commit(&mut Step::default()) }.unwrap();

        let (mut journal, _) = start(&disk, &plan(HOLD_TWO), &sinks()).unwrap();
        assert_eq!(
            [answered, unanswered, unanswered].map(|request| is_added(&mut journal, request)),
            [true, false, true]
        );
        let (mut journal, _) = start(&disk, &plan(HOLD_TWO), &sinks()).unwrap();
        journal.settle(Instant::now(), Duration::from_secs(600));
        assert!(is_added(&mut journal, unanswered), "it is forgotten after ten minutes");
    }
}

#[test]
fn on_a_steady_stream_the_journal_stops_growing() {
    let disk = MemoryDisk::default();
    let (mut journal, mut queues) =
        start(&disk, &plan("type = 'reorder'\nsort_paths = ['.n']\nmax_events = 200"), &sinks()).unwrap();
    let (mut sizes, mut checkpoints) = (Vec::new(), 0);
    for round in 0..2000 {
        input(&mut journal, 100_000 + round * 20..100_020 + round * 20);
        for queue in &mut queues {
            let count = all(queue).len();
            queue.confirm(count).unwrap();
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
    let mut dead_letters = DeadLetterWriter::new(Arc::new(disk.clone()), sink(Port::Late, "a sink"));
    for number in 1..=3 {
        dead_letters.keep(&batch_of(lines([number]))).unwrap();
    }
    let [name] = &undeliverable::list(&disk).unwrap()[..] else { panic!("there is not one file") };
    let contents = disk.contents(name);
    disk.replace(name, &contents[..contents.len() - 1]);
    let mut kept = Kept::open(&disk, name).unwrap();
    assert_eq!(kept.sink, sink(Port::Late, "a sink"));
    let events: Vec<_> = std::iter::from_fn(|| kept.next_batch(load_encoding).unwrap())
        .map(|batch| String::from_utf8(batch.event(0).bytes.to_vec()).unwrap())
        .collect();
    assert_eq!(events, lines(1..=2));
}
