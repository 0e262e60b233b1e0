//! `watermark_by`, `sequence`, `max_jump`, `flag` and `clamp`: each alone and all together, against one naive model.

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::{Value, json};
use streamsort::Port;

use crate::support::{Rig, START, seeded};

#[derive(Clone, Debug)]
struct Options {
    descending: bool,
    max_events: Option<usize>,
    range: i64,
    max_hold: u64,
    /// With it, there is a `watermark_by`.
    source_timeout: Option<u64>,
    /// How long after the first event it waits for sources that it has not met.
    catch_up: u64,
    /// A sequence, and its start.
    sequence: Option<Option<i64>>,
    max_jump: Option<i64>,
    on_late: &'static str,
}

impl Options {
    /// The model always ascends. For a descending run, its keys are negated on the way in.
    fn written(&self, n: i64) -> i64 {
        if self.descending { -n } else { n }
    }

    fn toml(&self) -> String {
        let Options { range, max_hold, on_late, catch_up, .. } = self;
        let lines = [
            Some(format!("range = {range}\nmax_hold = '{max_hold}ms'\non_late = '{on_late}'\non_error = 'route'")),
            self.descending.then(|| "order = 'descending'".to_owned()),
            self.max_events.map(|most| format!("max_events = {most}")),
            self.source_timeout.map(|millis| {
                format!("watermark_by = ['.from']\nsource_timeout = '{millis}ms'\ncatch_up = '{catch_up}ms'")
            }),
            self.sequence.map(|_| "sequence = true".to_owned()),
            self.sequence.flatten().map(|start| format!("sequence_start = {}", self.written(start))),
            self.max_jump.map(|jump| format!("max_jump = {jump}")),
        ];
        let options = lines.into_iter().flatten().collect::<Vec<_>>().join("\n");
        format!("type = 'reorder'\nsort_paths = ['.n']\ngroup_by = ['.g']\nmemory_limit = '64M'\n{options}")
    }

    fn event(&self, item: Item) -> Value {
        json!({"id": item.id, "g": item.group, "from": item.source, "n": self.written(item.n)})
    }
}

#[derive(Clone, Copy, Debug)]
struct Item {
    id: usize,
    group: u8,
    source: u8,
    n: i64,
}

#[derive(Default)]
struct Group {
    /// Events and when they came, sorted.
    held: Vec<(Item, u64)>,
    aside: Option<(Item, u64)>,
    furthest: Option<i64>,
    last: Option<i64>,
    now: u64,
    /// Each source's furthest key, and when it was heard.
    sources: BTreeMap<u8, (i64, u64)>,
    out: Vec<Value>,
    outliers: Vec<usize>,
    gaps: u64,
    jumps: u64,
    late: u64,
}

impl Group {
    fn add(&mut self, item: Item, now: u64, options: &Options) {
        self.now = now;
        let is_far =
            self.furthest.zip(options.max_jump).is_some_and(|(furthest, jump)| (item.n - furthest).abs() > jump);
        match (is_far, self.aside) {
            (true, None) => self.aside = Some((item, now)),
            (true, Some(_)) => {
                self.start_afresh(now, options);
                self.add(item, now, options);
            }
            (false, _) => {
                self.outliers.extend(self.aside.take().map(|(outlier, _)| outlier.id));
                self.place(item, now, now, options);
            }
        }
    }

    fn start_afresh(&mut self, now: u64, options: &Options) {
        let Some((item, came)) = self.aside.take() else { return };
        self.release_while(options, |_| true);
        (self.furthest, self.last, self.sources, self.jumps) = (None, None, BTreeMap::new(), self.jumps + 1);
        self.place(item, came, now, options);
    }

    fn place(&mut self, item: Item, came: u64, now: u64, options: &Options) {
        self.furthest = self.furthest.max(Some(item.n));
        if options.source_timeout.is_some() {
            let source = self.sources.entry(item.source).or_insert((item.n, now));
            *source = (source.0.max(item.n), now);
        }
        match self.last.filter(|last| item.n < *last) {
            Some(last) => {
                let mut event = options.event(item);
                match options.on_late {
                    "flag" => event["late"] = json!(true),
                    "clamp" => event["clamped_from"] = std::mem::replace(&mut event["n"], json!(options.written(last))),
                    _ => {}
                }
                self.out.push(event);
                self.late += 1;
            }
            None => self.held.insert(self.held.partition_point(|(held, _)| held.n <= item.n), (item, came)),
        }
        self.release_while(options, |_| false);
    }

    fn is_over_a_bound(&self, options: &Options) -> bool {
        let lowest = self.held[0].0.n;
        let pace = self.sources.values().map(|(furthest, _)| *furthest).min().or(self.furthest).unwrap();
        let is_next = options.sequence.is_some() && self.last.is_some_and(|last| lowest <= last + 1);
        let is_opening = options.source_timeout.is_some() && self.now < options.catch_up;
        is_next
            || (pace - lowest > options.range && !is_opening)
            || options.max_events.is_some_and(|most| self.held.len() > most)
    }

    fn release_while(&mut self, options: &Options, is_due: impl Fn(&Group) -> bool) {
        // The arrival of the start takes all that is below it along.
        let opens = options
            .sequence
            .flatten()
            .filter(|start| self.last.is_none() && self.held.iter().any(|(item, _)| item.n == *start));
        while !self.held.is_empty()
            && (is_due(self) || Some(self.held[0].0.n) <= opens || self.is_over_a_bound(options))
        {
            let (item, _) = self.held.remove(0);
            if let Some(awaited) = options.sequence.and_then(|start| self.last.map(|last| last + 1).max(start)) {
                let skipped = (item.n - awaited).max(0);
                if self.last.is_some() || options.max_jump.is_none_or(|jump| skipped <= jump) {
                    self.gaps += skipped as u64;
                }
            }
            self.last = Some(item.n);
            self.out.push(options.event(item));
        }
    }

    fn tick(&mut self, now: u64, options: &Options) {
        self.now = now;
        let is_due = |(_, came): &(Item, u64)| came + options.max_hold <= now;
        self.release_while(options, |group| group.held.iter().any(is_due));
        if self.aside.as_ref().is_some_and(is_due) {
            self.start_afresh(now, options);
            self.release_while(options, |_| true);
        }
        self.sources.retain(|_, (_, heard)| options.source_timeout.is_some_and(|timeout| *heard + timeout > now));
        self.release_while(options, |_| false);
    }
}

fn plain() -> impl Strategy<Value = Options> {
    (any::<bool>(), prop::option::of(0..20usize), 0..25i64, 1..80u64).prop_map(
        |(descending, max_events, range, max_hold)| Options {
            descending,
            max_events,
            range,
            max_hold,
            source_timeout: None,
            catch_up: max_hold * 7 % 100,
            sequence: None,
            max_jump: None,
            on_late: "forward",
        },
    )
}

/// Counters that mostly rise by one, with jitter, a slow source, wild values and reboots.
fn items() -> impl Strategy<Value = Vec<Item>> {
    (1..4u8, 1..12i64, prop::collection::vec((0..6u8, 0..3u8, 0..60i64, 0..100u8), 0..200)).prop_map(
        |(groups, spread, parts)| {
            let mut counters = [0; 3];
            let item = |(id, (group, source, jitter, luck)): (usize, (u8, u8, i64, u8))| {
                let counter = &mut counters[usize::from(group % groups)];
                *counter = if luck == 0 { 0 } else { *counter + 1 };
                let wild = if (1..5).contains(&luck) { (jitter - 30) * 3 } else { 0 };
                Item {
                    id,
                    group: group % groups,
                    source,
                    n: *counter + (jitter - i64::from(source) * 7) % spread + wild,
                }
            };
            parts.into_iter().enumerate().map(item).collect()
        },
    )
}

/// Each batch's size, the pause after it in milliseconds, and whether there is a restart.
type Steps = Vec<(usize, u64, bool)>;

fn steps() -> impl Strategy<Value = Steps> {
    prop::collection::vec((1..12usize, 0..30u64, prop::bool::weighted(0.3)), 200)
}

fn by_group(mut events: Vec<Value>) -> Vec<Value> {
    events.sort_by_key(|event| event["g"].as_u64());
    events
}

fn check(options: &Options, mut items: &[Item], steps: Steps) -> Result<(), TestCaseError> {
    let (mut rig, mut groups, mut now) = (Rig::live(&options.toml()), <[Group; 3]>::default(), 0);
    let totals = |rig: &Rig| [rig.counts().late, rig.counts().gaps, rig.counts().jumps];
    let mut counted = vec![];
    for (size, pause, restarts) in steps {
        let Some(batch) = items.split_off(..size.min(items.len())).filter(|batch| !batch.is_empty()) else { break };
        batch.iter().for_each(|item| groups[usize::from(item.group)].add(*item, now, options));
        rig.send(&batch.iter().map(|item| options.event(*item).to_string()).collect::<Vec<_>>());
        if restarts {
            counted.push(totals(&rig));
            rig.restart();
        }
        for _ in 0..pause {
            now += 1;
            groups.iter_mut().for_each(|group| group.tick(now, options));
        }
        let left = rig.wait(pause).lines(Port::Main).len();
        prop_assert_eq!(left, groups.iter().map(|group| group.out.len()).sum::<usize>(), "at {} ms", now);
    }
    for group in &mut groups {
        group.start_afresh(now, options);
        group.release_while(options, |_| true);
    }
    let wanted: Vec<Value> = groups.iter().flat_map(|group| group.out.clone()).collect();
    prop_assert_eq!(by_group(rig.finish().values(Port::Main)), wanted);

    let records = rig.values(Port::Errors);
    prop_assert!(records.iter().all(|record| record["error"]["code"] == "outlier"));
    let outliers = by_group(records.iter().map(|record| record["event"].clone()).collect());
    let outliers: Vec<usize> = outliers.iter().map(|event| event["id"].as_u64().unwrap() as usize).collect();
    prop_assert_eq!(outliers, groups.iter().flat_map(|group| group.outliers.clone()).collect::<Vec<_>>());

    counted.push(totals(&rig));
    let sum = |rows: Vec<[u64; 3]>| [0, 1, 2].map(|column| rows.iter().map(|row| row[column]).sum::<u64>());
    prop_assert_eq!(sum(counted), sum(groups.iter().map(|group| [group.late, group.gaps, group.jumps]).collect()));
    Ok(())
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn watermark_by_matches_the_model(plain in plain(), timeout in 1..100u64, items in items(), steps in steps()) {
        check(&Options { source_timeout: Some(timeout), ..plain }, &items, steps)?;
    }

    #[test]
    fn sequence_matches_the_model(plain in plain(), start in prop::option::of(-2..4i64), items in items(), steps in steps()) {
        check(&Options { sequence: Some(start), ..plain }, &items, steps)?;
    }

    #[test]
    fn max_jump_matches_the_model(plain in plain(), jump in 1..40i64, items in items(), steps in steps()) {
        check(&Options { max_jump: Some(jump), ..plain }, &items, steps)?;
    }

    #[test]
    fn flag_and_clamp_match_the_model(plain in plain(), clamps in any::<bool>(), items in items(), steps in steps()) {
        check(&Options { on_late: if clamps { "clamp" } else { "flag" }, ..plain }, &items, steps)?;
    }

    #[test]
    fn all_together_match_the_model(
        plain in plain(),
        (timeout, start, jump) in (1..100u64, prop::option::of(-2..4i64), 1..40i64),
        items in items(),
        steps in steps(),
    ) {
        let (source_timeout, sequence, max_jump) = (Some(timeout), Some(start), Some(jump));
        check(&Options { source_timeout, sequence, max_jump, on_late: "clamp", ..plain }, &items, steps)?;
    }
}

fn reorder(options: &str) -> Rig {
    Rig::live(&format!("type = 'reorder'\nsort_paths = ['.t']\n{options}"))
}

#[test]
fn a_clamped_key_is_spelled_as_the_released_event_spelled_it() {
    let mut rig = reorder("max_events = 0\non_late = 'clamp'");
    rig.send(&[r#"{"t": "2024-05-01 14:00:10+02:00"}"#]).restart();
    rig.send(&[r#"{"clamped_from": 1, "t": "2024-05-01T12:00:05Z", "id": 7}"#]);
    let wanted = r#"{"t":"2024-05-01 14:00:10+02:00","id":7,"clamped_from":"2024-05-01T12:00:05Z"}"#;
    assert_eq!(rig.lines(Port::Main)[1], wanted);
}

#[test]
fn a_clock_that_is_always_fast_is_no_jump() {
    let mut rig = reorder("range = '5s'\nmax_jump = '1m'");
    for second in 0..20 {
        rig.send(&[json!({"id": second, "t": START + 1800 + second}).to_string()]).wait(1000);
    }
    assert_eq!(rig.finish().ids(Port::Main), (0..20).collect::<Vec<_>>());
    assert_eq!((rig.counts().jumps, rig.counts().errors), (0, 0));
}

#[test]
fn counters_are_exact_to_the_ends_of_64_bits() {
    let mut rig = reorder(&format!("sequence = true\nsequence_start = {}\nmax_events = 1", i64::MIN));
    rig.send(
        &[json!({"t": i64::MIN}), json!({"t": i64::MIN + 1}), json!({"t": u64::MAX - 3})]
            .map(|event| event.to_string()),
    );
    assert_eq!(rig.counts().held_events, 1);
    rig.send(&[u64::MAX, u64::MAX - 1, u64::MAX - 2].map(|t| json!({"t": t}).to_string()));
    assert_eq!((rig.counts().held_events, rig.counts().gaps), (0, u64::MAX));
    rig.send(&[r#"{"t":1e300}"#, r#"{"t":1.5}"#]).finish();
    assert_eq!((rig.lines(Port::Main).len(), rig.counts().errors), (8, 1));
}

#[test]
fn a_group_is_not_forgotten_while_it_has_an_event_aside() {
    let mut rig = reorder("max_events = 0\nmax_jump = 10\nmax_hold = '1m'\nexpire_after = '1s'\non_error = 'drop'");
    rig.send(&[r#"{"t":1}"#, r#"{"t":99}"#]).wait(5000).restart().send(&[r#"{"t":0}"#]);
    assert_eq!((rig.counts().errors, rig.counts().late), (1, 1));
    assert_eq!(rig.wait(1000).counts().groups, 0);
}

#[test]
fn every_option_stays_within_the_budget_and_loses_nothing() {
    for options in [
        "range = 5\nwatermark_by = ['.id']",
        "range = 5\nwatermark_by = ['.pad']\ngroup_by = ['.pair']",
        "range = 'auto'\nmax_range = 1e9\ngroup_by = ['.pair']",
        "max_events = 5\nmax_jump = 0.5\ngroup_by = ['.pair']",
        "max_events = 0\non_late = 'clamp'\ngroup_by = ['.pair']",
        "sequence = true\nmax_hold = '1h'\ngroup_by = ['.pair']",
    ] {
        let mut rig = reorder(&format!("memory_limit = '128K'\n{options}"));
        for first in (0..6000).step_by(300) {
            let line = |id: usize| json!({"id": id, "t": id, "pair": id / 2, "pad": format!("{id:99}")}).to_string();
            rig.send(&(first..first + 300).map(line).collect::<Vec<_>>());
            assert!(rig.counts().held_bytes <= 128 << 10, "{options}: {:?}", rig.counts());
        }
        let mut ids = rig.restart().finish().ids(Port::Main);
        ids.sort();
        assert_eq!(ids, (0..6000).collect::<Vec<_>>(), "{options}");
    }
}

#[test]
fn senseless_options_are_refused_with_the_reason() {
    for (key, options, reason) in [
        ("'.t'", "range = '5s'\nlate_target = 0.01", "it is for range = \"auto\""),
        ("'.t'", "range = 'auto'\nlate_target = 5", "not a share"),
        ("'.t'", "range = 'auto'\nmax_range = 0", "more than zero"),
        ("{ path = '.t', type = 'number' }", "range = 'auto'", "needs a max_range"),
        ("'.t'", "max_events = 5\nwatermark_by = ['.h']", "set range"),
        ("'.t'", "range = 5\nwatermark_by = ['.h']\ngroup_by = ['.h']", "one source"),
        ("'.t'", "range = 5\nsource_timeout = '1s'", "watermark_by"),
        ("'.t'", "sequence = true", "when to give up on a gap"),
        ("'.t'", "sequence = true\nrange = '5s'", "is a counter"),
        ("{ path = '.t', type = 'timestamp' }", "sequence = true\nmax_events = 5", "must be a counter"),
        ("'.t'", "sequence_start = 1\nmax_events = 5", "sequence = true"),
        ("'.t'", "range = '5s'\nmax_jump = 100", "needs a unit"),
        ("'%file'", "max_events = 5\non_late = 'clamp'", "cannot be changed"),
    ] {
        let toml = format!("type = 'reorder'\nsort_paths = [{key}]\n{options}");
        let message = streamsort::from_toml(&toml).err().map(|error| error.to_string()).unwrap_or_default();
        assert!(message.contains(reason), "{toml}\ngave: {message}");
    }
}
