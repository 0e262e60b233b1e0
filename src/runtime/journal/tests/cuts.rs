//! Cuts a run at each of its writes in turn. The output must be that of an unbroken run, but for one request sent twice.

use super::*;
use crate::config::from_toml;
use crate::time::{Nanos, SECOND};

const START: u64 = 1_700_000_000;

/// What the source, the clock and the sinks do next.
enum Move {
    Input(Vec<String>, Now),
    Wake(Now),
    Deliver { sink: usize, count: usize },
    Checkpoint,
    Drain(Now),
}

/// Jittered times from a few hosts, with a counter, gaps, late events, bad lines, a wild clock and a reboot.
fn script(seed: u64, padding: usize) -> Vec<Move> {
    let mut random = Random(seed);
    let (mut moves, mut id, mut millis) = (Vec::new(), 0, 0);
    let now = |millis: u64| Now {
        wall: Nanos::from(START + 100) * SECOND + Nanos::from(millis) * 1_000_000,
        waited: Duration::from_millis(millis),
    };
    for round in 0..12 {
        let lines = (0..10 + random.below(30)).map(|_| {
            (id, millis) = (id + 1, millis + random.below(100));
            let (host, value, pad) = (random.below(3), random.below(50), "x".repeat(padding));
            let delay = if random.below(20) == 0 { 9000 } else { 900 };
            let time =
                (START * 1000 + millis - random.below(delay)) - if random.below(60) == 0 { 86_400_000 } else { 0 };
            let counter = if round < 8 { 1000 + id } else { id } + random.below(4);
            match random.below(50) {
                0 => format!("not json {id}"),
                _ => format!(r#"{{"id":{id},"ts":{time},"n":{counter},"host":"h{host}","v":{value},"pad":"{pad}"}}"#),
            }
        });
        let lines = lines.collect();
        moves.push(Move::Input(lines, now(millis)));
        if round % 4 == 1 {
            millis += random.below(3000);
            moves.push(Move::Wake(now(millis)));
        }
        moves.push(Move::Deliver { sink: 0, count: 1 + random.below(40) as usize });
        moves.push(Move::Deliver { sink: 1 + random.below(3) as usize, count: 1 + random.below(20) as usize });
        if round % 5 == 3 {
            moves.push(Move::Checkpoint);
        }
    }
    moves.push(Move::Drain(now(millis)));
    moves.extend((0..sinks().len()).map(|sink| Move::Deliver { sink, count: usize::MAX }));
    moves
}

#[derive(Default)]
struct Received {
    events: Vec<String>,
    /// The last request, while its confirmation is not known to be on disk.
    unconfirmed: usize,
}

struct World<'a> {
    plan: Plan,
    script: &'a [Move],
    /// Whether the source is read from at a position, or sends requests.
    is_pulled: bool,
    disk: MemoryDisk,
    next: usize,
    received: Vec<Received>,
    counts: Vec<Counts>,
    has_filed: bool,
}

impl<'a> World<'a> {
    fn new(transforms: &str, script: &'a [Move], is_pulled: bool) -> World<'a> {
        let received = sinks().iter().map(|_| Received::default()).collect();
        World {
            plan: plan(transforms),
            script,
            is_pulled,
            disk: MemoryDisk::default(),
            next: 0,
            received,
            counts: Vec::new(),
            has_filed: false,
        }
    }

    /// One life of the process. The move that was cut short is made again, as a source would retry.
    fn live(&mut self) -> Result<()> {
        let (mut journal, mut queues) = start(&self.disk, &self.plan, &sinks())?;
        while let Some(next) = self.script.get(self.next) {
            match next {
                Move::Input(lines, now) => self.input(&mut journal, batch_of(lines), *now)?,
                Move::Wake(now) => take(&mut journal, Step { wakes: true, ..Step::at(*now) })?,
                Move::Deliver { sink, count } => self.received[*sink].deliver(&mut queues[*sink], *count)?,
                Move::Checkpoint => journal.checkpoint()?,
                Move::Drain(now) => {
                    ready(journal.drain(*now))?;
                    self.counts = journal.counts().to_vec();
                    journal.checkpoint()?;
                }
            }
            self.has_filed |= journal.backlog().filed_bytes > 0;
            self.next += 1;
        }
        assert_eq!(journal.backlog().events, 0);
        let names = self.disk.list().unwrap().into_iter().filter(|name| !name.starts_with("torn-"));
        assert_eq!(names.count(), 1 + sinks().len(), "only the journal and the cursors are left");
        Ok(())
    }

    fn input(&self, journal: &mut Journal, batch: Batch, now: Now) -> Result<()> {
        if self.is_pulled {
            let position = self.next.to_be_bytes().to_vec();
            let is_new = journal.position() < Some(&position);
            return if is_new {
                take(journal, Step { batches: vec![batch], position: Some(position), ..Step::at(now) })
            } else {
                Ok(())
            };
        }
        let (request, (promise, fate)) = (Fingerprint::of(&batch), Promise::new(Default::default()));
        journal.settle(Instant::now(), now.waited);
        if journal.unanswered.admit(request, fate, || true) != Admission::Repeat {
            take(journal, Step { batches: vec![batch], requests: vec![request], ..Step::at(now) })?;
        }
        promise.keep();
        Ok(())
    }
}

fn take(journal: &mut Journal, mut step: Step) -> Result<()> {
    journal.commit(&mut step)?;
    ready(journal.apply(step))
}

impl Received {
    /// Drops a repeat of the one unconfirmed request. Any other repeat stays, and fails the comparison.
    fn deliver(&mut self, queue: &mut SinkQueue, count: usize) -> Result<()> {
        let request = waiting(queue, count)?;
        let last = self.events.len() - self.unconfirmed;
        if self.unconfirmed > 0 && request.starts_with(&self.events[last..]) {
            self.events.truncate(last);
        }
        self.unconfirmed = request.len();
        self.events.extend(request);
        if self.unconfirmed > 0 {
            queue.confirm(self.unconfirmed)?;
        }
        self.unconfirmed = 0;
        Ok(())
    }
}

/// The main output of the bare transforms, which never see a snapshot.
fn without_journal(transforms: &str, script: &[Move]) -> Vec<String> {
    let (mut chain, mut output) = (from_toml(transforms).unwrap(), Vec::new());
    for next in script {
        match next {
            Move::Input(lines, now) => ready(chain.process(batch_of(lines), *now, &mut output)).unwrap(),
            Move::Wake(now) => ready(chain.wake(*now, &mut output)).unwrap(),
            Move::Drain(now) => ready(chain.finish(*now, &mut output)).unwrap(),
            Move::Deliver { .. } | Move::Checkpoint => {}
        }
    }
    let main = output.iter().filter(|(port, _)| *port == Port::Main);
    main.flat_map(|(_, batch)| batch.iter().map(|event| String::from_utf8_lossy(&event.text()).into_owned())).collect()
}

/// Gives the counts of the last transform in the unbroken run, for the caller to check that its feature was at work.
fn cut_everywhere(seed: u64, padding: usize, transforms: &str) -> Counts {
    cut_script(script(seed, padding), seed, transforms)
}

fn cut_script(script: Vec<Move>, seed: u64, transforms: &str) -> Counts {
    let is_pulled = seed % 2 == 1;
    let mut unbroken = World::new(transforms, &script, is_pulled);
    unbroken.live().unwrap();
    assert!(!unbroken.received[0].events.is_empty() && unbroken.received[0].events == unbroken.received[1].events);
    assert!(unbroken.has_filed || !transforms.contains("reorder"), "the slow sink's backlog must reach the disk");
    // Where the budget forces releases, a restored state may fit a little differently.
    if unbroken.counts.iter().all(|counts| counts.forced_releases == 0) {
        assert_eq!(unbroken.received[0].events, without_journal(transforms, &script));
    }
    let mut random = Random(seed);
    // Each cut is a whole run, so by default a seeded quarter of them is made.
    let share = if std::env::var_os("STREAMSORT_THOROUGH").is_some() { 1 } else { 4 };
    for writes in 0..unbroken.disk.writes() {
        if random.below(share) != 0 {
            continue;
        }
        // After a kill, the power is cut early in the next life: that finds what recovery trusted without syncing it.
        let other = match random.below(5) {
            0 => Some(vec![(writes, Crash::Torn)]),
            1 => Some(vec![(writes, Crash::Kill), (random.below(20), Crash::PowerCut)]),
            _ => None,
        };
        for crashes in [vec![(writes, Crash::PowerCut)]].into_iter().chain(other) {
            let mut world = World::new(transforms, &script, is_pulled);
            for (writes, crash) in &crashes {
                world.disk.cut_after(*writes);
                world
                    .live()
                    .unwrap_or_else(|error| assert!(error.to_string().contains("cut off"), "{crashes:?}: {error}"));
                world.disk.reboot(*crash, &mut random);
            }
            world.live().unwrap_or_else(|error| panic!("{crashes:?}: {error}"));
            for (got, expected) in world.received.iter().zip(&unbroken.received) {
                let at = got.events.iter().zip(&expected.events).take_while(|(got, expected)| got == expected).count();
                assert_eq!(got.events.get(at), expected.events.get(at), "{crashes:?}: event {at} differs");
            }
        }
    }
    unbroken.counts.pop().unwrap()
}

fn reorder(options: &str) -> String {
    format!("type = 'reorder'\non_error = 'route'\n{options}")
}

/// A backlog that takes `pace` times 40 s to catch up, beside a current host, a fast clock and a frozen one.
fn backlog(pace: u64) -> Vec<Move> {
    let now = |second: u64| Now { wall: Nanos::from(START + second) * SECOND, waited: Duration::from_secs(second) };
    let mut moves = Vec::new();
    for round in 0..16 {
        let second = round * 4 * pace;
        let behind =
            (0..12).map(|step| ("behind", (START - 440 * pace + (round * 12 + step) * 4 * pace).min(START + second)));
        let others = [("current", START + second), ("fast", START + second + 90), ("frozen", START - 3600)];
        let line = |(id, (host, time))| {
            format!(r#"{{"id":{id},"ts":{time},"host":"{host}","v":{},"pad":"{:99}"}}"#, id % 7, "")
        };
        moves.push(Move::Input((round * 100..).zip(behind.chain(others)).map(line).collect(), now(second)));
        moves.push(Move::Wake(now(second + 3 * pace)));
        moves.push(Move::Deliver { sink: 0, count: 9 });
        moves.extend((round % 3 == 1).then_some(Move::Checkpoint));
    }
    moves.extend([Move::Wake(now(80 * pace)), Move::Checkpoint, Move::Drain(now(80 * pace))]);
    moves.extend((0..sinks().len()).map(|sink| Move::Deliver { sink, count: usize::MAX }));
    moves
}

#[test]
fn reorder_that_catches_up() {
    let counts = cut_script(backlog(2), 30, &reorder("sort_paths = ['.ts']\nrange = '5s'\non_late = 'route'"));
    assert!((1..16).contains(&counts.late) && counts.sources_forgotten > 0, "{counts:?}");
}

#[test]
fn windows_that_catch_up_and_reopen() {
    let window = "window = { size = '1m', time_path = '.ts' }";
    let counts = cut_script(backlog(7), 31, &format!("{TOP_K}\nsort_paths = ['.v']\n{window}"));
    assert!((1..16).contains(&counts.late) && counts.dropped == 0, "{counts:?}");
}

#[test]
fn reorder_by_range_and_hold() {
    let counts = cut_everywhere(
        0,
        0,
        &reorder(
            "sort_paths = ['.ts']\nrange = '1s'\ngroup_by = ['.host']\non_late = 'route'\nexpire_after = '1s'\ncatch_up = 'off'",
        ),
    );
    assert!(counts.late > 0 && counts.errors > 0, "{counts:?}");
}

#[test]
fn reorder_with_an_automatic_range_and_flags() {
    let options =
        "sort_paths = ['.ts']\nrange = 'auto'\ncatch_up = '1s'\nmax_range = '2s'\nlate_target = 0.1\non_late = 'flag'";
    let counts = cut_everywhere(2, 0, &reorder(options));
    assert!(counts.late > 0 && counts.range < Some(2.0), "{counts:?}");
}

#[test]
fn reorder_by_the_slowest_source_with_clamps() {
    let options = "sort_paths = ['.ts']\nrange = '100ms'\nwatermark_by = ['.host']\nsource_timeout = '300ms'\n\
        catch_up = '100ms'\non_late = 'clamp'";
    let counts = cut_everywhere(3, 0, &reorder(options));
    assert!(counts.late > 0 && counts.sources_forgotten > 0, "{counts:?}");
}

#[test]
fn reorder_a_sequence_that_jumps() {
    let counts = cut_everywhere(4, 0, &reorder("sort_paths = ['.n']\nsequence = true\nmax_events = 5\nmax_jump = 100"));
    assert!(counts.gaps > 0 && counts.jumps > 0, "{counts:?}");
}

#[test]
fn reorder_with_outliers() {
    let counts = cut_everywhere(
        5,
        0,
        &reorder("sort_paths = ['.ts']\nrange = '1s'\nmax_jump = '5s'\ngroup_by = ['.host']\ncatch_up = '1s'"),
    );
    assert!(counts.error_codes.contains_key("outlier"), "{counts:?}");
}

#[test]
fn reorder_at_its_memory_budget() {
    let counts = cut_everywhere(
        1,
        1000,
        &reorder("sort_paths = ['.ts']\nrange = '1m'\ngroup_by = ['.v']\nmemory_limit = '128K'\non_late = 'route'"),
    );
    assert!(counts.forced_releases > 0, "{counts:?}");
}

/// `window` is completed with a time and a lateness.
fn windowed(options: &str, window: &str) -> String {
    let window = format!("{window}, time_path = '.ts', allowed_lateness = '1s'");
    format!("{options}\non_error = 'route'\non_late = 'route'\nwindow = {{ {window} }}")
}

#[test]
fn a_windowed_sort_that_spills() {
    let sort = "type = 'sort'\nsort_paths = ['.v']\nmemory_limit = '128K'";
    let counts = cut_everywhere(20, 1000, &windowed(sort, "type = 'tumbling', size = '8s', catch_up = 'off'"));
    assert!(counts.spilled_runs > 0 && counts.late > 0, "{counts:?}");
}

#[test]
fn sort_by_count_and_by_arrival() {
    let sort = |window| format!("[[transforms]]\ntype = 'sort'\nsort_paths = ['.v']\nwindow = {{ {window} }}\n");
    cut_everywhere(21, 0, &(sort("type = 'count', size = 70") + &sort("type = 'tumbling', size = '3s'")));
}

const TOP_K: &str = "type = 'top_k'\nk = 3\ngroup_by = ['.host']";

#[test]
fn top_k_of_hopping_windows() {
    let counts = cut_everywhere(
        22,
        0,
        &windowed(
            &format!("{TOP_K}\nsort_paths = ['.v']"),
            "type = 'hopping', size = '4s', hop = '2s', idle_timeout = '1s'",
        ),
    );
    assert!(counts.late > 0, "{counts:?}");
}

#[test]
fn top_k_of_snapshot_windows() {
    cut_everywhere(
        23,
        0,
        &windowed("type = 'top_k'\nk = 1\nsort_paths = ['.v']", "type = 'snapshot', duration = '1s'"),
    );
}

#[test]
fn top_k_that_spills() {
    let top_k = "type = 'top_k'\nk = 200\nsort_paths = ['.v']\nmemory_limit = '128K'";
    let counts = cut_everywhere(24, 1000, &windowed(top_k, "type = 'tumbling', size = '1m'"));
    assert!(counts.spilled_runs > 0, "{counts:?}");
}

#[test]
fn totals() {
    let totals = "aggregate_by = ['.v']\naggregates = { hits = 'count', mean = { mean = '.n' } }\nsort_paths = ['.hits', '.mean']";
    cut_everywhere(
        25,
        0,
        &windowed(&format!("{TOP_K}\n{totals}"), "type = 'tumbling', size = '4s', idle_timeout = '1s'"),
    );
}

#[test]
fn totals_that_spill() {
    let totals = "aggregate_by = ['.id', '.pad']\naggregates = { sum = { sum = '.v' } }\nsort_paths = ['.sum']\nmemory_limit = '128K'";
    let counts = cut_everywhere(26, 500, &windowed(&format!("{TOP_K}\n{totals}"), "type = 'tumbling', size = '1m'"));
    assert!(counts.spilled_runs > 0, "{counts:?}");
}
