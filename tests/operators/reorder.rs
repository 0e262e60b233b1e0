use std::collections::BTreeMap;

use proptest::prelude::*;
use streamsort::Port;

use crate::support::{Rig, START, seeded};

#[derive(Clone, Debug)]
struct Bounds {
    max_events: Option<usize>,
    range: Option<i64>,
    max_hold: Option<u64>,
    descending: bool,
}

#[derive(Clone, Debug)]
struct Item {
    id: usize,
    group: u8,
    t: i64,
    /// A second key, long enough to lie past the inline prefix.
    tie: u8,
}

impl Item {
    fn line(&self) -> String {
        format!(r#"{{"id":{},"g":{},"t":{},"tie":"a long shared start {}"}}"#, self.id, self.group, self.t, self.tie)
    }
}

impl Bounds {
    fn toml(&self, items: &[Item]) -> String {
        // A stream with no `group_by` takes a path of its own.
        let group_by = if items.iter().all(|item| item.group == 0) { "" } else { "group_by = ['.g']\n" };
        let order = if self.descending { "descending" } else { "ascending" };
        let max_hold = self.max_hold.map_or("off".to_owned(), |millis| format!("{millis}ms"));
        let optional =
            |name: &str, value: Option<i64>| value.map_or(String::new(), |value| format!("{name} = {value}\n"));
        format!(
            "type = 'reorder'\nsort_paths = ['.t', '.tie']\n{group_by}on_late = 'route'\norder = '{order}'\n\
             max_hold = '{max_hold}'\nmemory_limit = '64M'\n{}{}",
            optional("max_events", self.max_events.map(|most| most as i64)),
            optional("range", self.range),
        )
    }

    fn key(&self, item: &Item) -> (i64, i64) {
        if self.descending { (-item.t, -i64::from(item.tie)) } else { (item.t, item.tie.into()) }
    }
}

#[derive(Default)]
struct ModelGroup {
    /// Key, id and time of arrival, sorted.
    held: Vec<((i64, i64), usize, u64)>,
    furthest: Option<i64>,
    last: Option<(i64, i64)>,
    out: Vec<usize>,
}

impl ModelGroup {
    fn release_while(&mut self, is_over: impl Fn(&ModelGroup) -> bool) {
        while !self.held.is_empty() && is_over(self) {
            let (key, id, _) = self.held.remove(0);
            self.last = Some(key);
            self.out.push(id);
        }
    }
}

#[derive(Default)]
struct Model {
    groups: BTreeMap<u8, ModelGroup>,
    late: Vec<usize>,
}

impl Model {
    fn add(&mut self, item: &Item, bounds: &Bounds, now: u64) {
        let (group, key) = (self.groups.entry(item.group).or_default(), bounds.key(item));
        if group.last.is_some_and(|last| key < last) {
            return self.late.push(item.id);
        }
        group.held.push((key, item.id, now));
        group.held.sort();
        group.furthest = group.furthest.max(Some(key.0));
        group.release_while(|group| {
            bounds.max_events.is_some_and(|most| group.held.len() > most)
                || bounds.range.is_some_and(|range| group.furthest.unwrap() - group.held[0].0.0 > range)
        });
    }

    fn expire(&mut self, bounds: &Bounds, now: u64) {
        let is_due = |arrived: u64| bounds.max_hold.is_some_and(|hold| arrived + hold <= now);
        self.groups
            .values_mut()
            .for_each(|group| group.release_while(|group| group.held.iter().any(|held| is_due(held.2))));
    }

    fn out(&self) -> Vec<usize> {
        self.groups.values().flat_map(|group| group.out.clone()).collect()
    }
}

fn bounds() -> impl Strategy<Value = Bounds> {
    (prop::option::of(0..40usize), prop::option::of(0..60i64), prop::option::of(1..3000u64), any::<bool>())
        .prop_filter("one bound is required", |(a, b, c, _)| a.is_some() || b.is_some() || c.is_some())
        .prop_map(|(max_events, range, max_hold, descending)| Bounds { max_events, range, max_hold, descending })
}

fn items() -> impl Strategy<Value = Vec<Item>> {
    (-1..=1i64, 1..4u8, prop::collection::vec((0..12u8, 0..50i64, 0..3u8), 0..200)).prop_map(
        |(drift, groups, parts)| {
            let item = |(id, (group, jitter, tie)): (usize, (u8, i64, u8))| Item {
                id,
                group: group % groups,
                t: drift * id as i64 + jitter,
                tie,
            };
            parts.into_iter().enumerate().map(item).collect()
        },
    )
}

fn by_group(rig: &Rig, items: &[Item]) -> Vec<usize> {
    let mut ids = rig.ids(Port::Main);
    ids.sort_by_key(|id| items[*id].group);
    ids
}

fn lines(items: &[Item]) -> Vec<String> {
    items.iter().map(Item::line).collect()
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn matches_the_model_at_every_step(bounds in bounds(), items in items(), steps in prop::collection::vec((1..30usize, 0..900u64, any::<bool>()), 200)) {
        let (mut rig, mut model, mut now, mut left) = (Rig::live(&bounds.toml(&items)), Model::default(), 0, &items[..]);
        for (size, pause, restarts) in steps {
            let Some(batch) = left.split_off(..size.min(left.len())).filter(|batch| !batch.is_empty()) else { break };
            batch.iter().for_each(|item| model.add(item, &bounds, now));
            rig.send(&lines(batch));
            if restarts {
                rig.restart();
            }
            now += pause;
            rig.wait(pause);
            model.expire(&bounds, now);
            prop_assert_eq!(by_group(&rig, &items), model.out());
        }
        model.groups.values_mut().for_each(|group| group.release_while(|_| true));
        prop_assert_eq!(by_group(rig.finish(), &items), model.out());
        prop_assert_eq!(rig.ids(Port::Late), model.late);
    }

    #[test]
    fn gives_a_stable_sorted_permutation_however_the_input_is_cut(bounds in bounds(), items in items(), size in 1..20usize) {
        let (mut whole, mut cut) = (Rig::file(&bounds.toml(&items)), Rig::file(&bounds.toml(&items)));
        whole.send(&lines(&items)).finish();
        items.chunks(size).for_each(|batch| _ = cut.send(&lines(batch)));
        prop_assert_eq!(cut.finish().lines(Port::Main), whole.lines(Port::Main));

        let (placed, late) = (by_group(&whole, &items), whole.ids(Port::Late));
        prop_assert!(placed.is_sorted_by_key(|id| (items[*id].group, bounds.key(&items[*id]), *id)));
        let mut all = [&placed[..], &late[..]].concat();
        all.sort();
        prop_assert_eq!(all, (0..items.len()).collect::<Vec<_>>());
        prop_assert_eq!((whole.counts().placed, whole.counts().late), (placed.len() as u64, late.len() as u64));
    }

    #[test]
    fn no_group_by_is_one_group_among_late_bad_and_future_events(jitters in prop::collection::vec(0..60usize, 0..400), most in 1..200usize, size in 1..150usize) {
        let line = |(id, jitter): (usize, &usize)| match jitter {
            0 => format!("not JSON {id}"),
            1 => timed(id, 600.0),
            _ => timed(id, (id + jitter) as f64 / 10.0 - 40.0),
        };
        let lines: Vec<String> = jitters.iter().enumerate().map(line).collect();
        let [plain, grouped] = ["", "group_by = ['.absent']"].map(|group_by| {
            let mut rig = Rig::live(&format!("type = 'reorder'\nsort_paths = ['.t']\nrange = '5s'\nmax_events = {most}\n{group_by}"));
            lines.chunks(size).for_each(|batch| _ = rig.send(batch).wait(100));
            rig.finish().lines(Port::Main).to_vec()
        });
        prop_assert_eq!(plain.len(), lines.len());
        prop_assert_eq!(plain, grouped);
    }
}

fn timed(id: usize, seconds_from_start: f64) -> String {
    format!(r#"{{"id":{id},"t":{}}}"#, START as f64 + seconds_from_start)
}

#[test]
fn a_fast_clock_makes_no_other_event_late() {
    let mut rig = Rig::live("type = 'reorder'\nsort_paths = ['.t']\nrange = '5s'\non_late = 'route'");
    rig.send(&[timed(0, 1800.0)]);
    for second in 0..30 {
        rig.send(&[timed(2 + 2 * second, second as f64), timed(1 + 2 * second, second as f64 - 3.5)]).wait(1000);
    }
    assert!(!rig.ids(Port::Main).contains(&0), "it waits while earlier events keep arriving");
    assert!(rig.wait(60_000).ids(Port::Main).contains(&0), "it leaves when their sender is no longer waited for");
    assert_eq!(rig.counts().out_of_turn, 1);
    let times: Vec<f64> = rig
        .finish()
        .values(Port::Main)
        .iter()
        .filter(|event| event["id"] != 0)
        .map(|event| event["t"].as_f64().unwrap())
        .collect();
    assert!(times.is_sorted() && times.len() == 60);
}

#[test]
fn an_empty_group_is_forgotten_after_expire_after() {
    let mut rig =
        Rig::live("type = 'reorder'\nsort_paths = ['.id']\nmax_hold = '1s'\nexpire_after = '1m'\non_late = 'route'");
    rig.send(&[r#"{"id":9}"#]).wait(60_999).send(&[r#"{"id":1}"#]).wait(1);
    assert_eq!((rig.counts().groups_forgotten, rig.counts().groups), (1, 0));
    rig.send(&[r#"{"id":2}"#]).finish();
    assert_eq!((rig.ids(Port::Main), rig.ids(Port::Late)), (vec![9, 2], vec![1]));
}

#[test]
fn the_budget_releases_and_forgets_but_drops_nothing() {
    let mut rig =
        Rig::file("type = 'reorder'\nsort_paths = ['.id']\nmax_events = 5\ngroup_by = ['.id']\nmemory_limit = '256K'");
    for first in (0..20_000).step_by(500) {
        rig.send(&(first..first + 500).map(|id| timed(id, 0.0)).collect::<Vec<_>>());
        assert!(rig.counts().held_bytes <= 256 << 10);
    }
    let counts = rig.counts();
    assert!(
        counts.forced_releases > 15_000 && counts.groups_forgotten > 15_000 && counts.held_events > 200,
        "{counts:?}"
    );
    assert_eq!(rig.finish().ids(Port::Main), (0..20_000).collect::<Vec<_>>());
}

#[test]
fn a_rare_held_event_does_not_pin_its_block() {
    let line = |id: usize| format!(r#"{{"id":{id},"t":{},"pad":"{:200}"}}"#, id, "");
    let rare = |id: usize| line(id).replace(r#""t":"#, r#""g":1,"t":0,"u":"#);
    let mut rig =
        Rig::file("type = 'reorder'\nsort_paths = ['.t', '.pad']\nrange = 1\ngroup_by = ['.g']\nmemory_limit = '1M'");
    for first in (0..30_000).step_by(500) {
        rig.send(&[rare(first)].into_iter().chain((first + 1..first + 500).map(line)).collect::<Vec<_>>());
    }
    assert_eq!((rig.counts().forced_releases, rig.counts().held_events), (0, 62));
    let rare_ids: Vec<usize> = rig.finish().ids(Port::Main).into_iter().filter(|id| id % 500 == 0).collect();
    assert_eq!(rare_ids, (0..30_000).step_by(500).collect::<Vec<_>>());
}

#[test]
fn odd_events_among_iso_times_leave_the_others_their_keys_and_groups() {
    for gap in [2, 7, 63, 64, 65, 500] {
        let mut rig =
            Rig::file("type = 'reorder'\nsort_paths = ['.t']\ngroup_by = ['.g']\nrange = '1000d'\non_error = 'route'");
        let is_bad = |id: &usize| id % gap == 1;
        let line = |id: usize| {
            let time = format!("2024-02-{:02}T00:{:02}:00.000001Z", 28 - id / 60, 59 - id % 60);
            match (is_bad(&id), id % 3) {
                (true, 0) => format!(r#"{{"id":{id},"g":"{}","t":"{time}""#, id % 5),
                (true, _) => format!(r#"{{"id":{id},"g":"{}","t":[]}}"#, id % 5),
                (false, _) if id % 97 == 50 => format!(r#"{{"t":"{time}","g":"{}","id":{id}}}"#, id % 5),
                (false, _) => format!(r#"{{"id":{id},"g":"{}","t":"{time}"}}"#, id % 5),
            }
        };
        assert_eq!(rig.send(&(0..600).map(line).collect::<Vec<_>>()).counts().groups, 5);
        let mut ids = rig.finish().ids(Port::Main);
        ids.sort_by_key(|id| id % 5);
        let mut wanted: Vec<usize> = (0..600).rev().filter(|id| !is_bad(id)).collect();
        wanted.sort_by_key(|id| id % 5);
        assert_eq!(rig.lines(Port::Errors).len(), 600 - wanted.len());
        assert_eq!(ids, wanted);
    }
}

#[test]
fn a_group_is_not_forgotten_by_default_where_lateness_matters() {
    for (option, forgets) in [("", true), ("on_late = 'drop'", false), ("sequence = true", false)] {
        let mut rig = Rig::live(&format!("type = 'reorder'\nsort_paths = ['.id']\nmax_hold = '1s'\n{option}"));
        rig.send(&[r#"{"id":9}"#]).wait(3_600_000).send(&[r#"{"id":1}"#]);
        assert_eq!((rig.counts().groups_forgotten, rig.counts().late), (forgets.into(), (!forgets).into()), "{option}");
    }
}
