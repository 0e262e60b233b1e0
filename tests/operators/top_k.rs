use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use serde_json::{Value, json};
use streamsort::Port;

use crate::support::{Rig, seeded};

#[derive(Clone, Copy, Debug)]
enum Window {
    None,
    Hopping { size: i64, hop: i64 },
    Snapshot,
}

#[derive(Clone, Debug)]
struct Case {
    window: Window,
    lateness: Option<i64>,
    k: usize,
    ties: &'static str,
    /// The bytes of padding in each event. Enough of them force spills.
    padding: usize,
    batch: usize,
    restarts: bool,
}

#[derive(Clone, Debug)]
struct Item {
    id: usize,
    time: i64,
    end: i64,
    group: u8,
    label: u8,
    value: Option<i64>,
}

/// A window's end, its start and a group.
type Ranking = (i64, i64, u8);

impl Case {
    fn toml(&self, keys: &str) -> String {
        let lateness = self.lateness.map_or(String::new(), |lateness| format!(", allowed_lateness = '{lateness}s'"));
        let window = |shape: String| format!("window = {{ {shape}, time_path = '.t'{lateness} }}");
        let window = match self.window {
            Window::None => String::new(),
            Window::Hopping { size, hop } if size == hop => window(format!("type = 'tumbling', size = '{size}s'")),
            Window::Hopping { size, hop } => window(format!("type = 'hopping', size = '{size}s', hop = '{hop}s'")),
            Window::Snapshot => window("type = 'snapshot', end_path = '.end'".to_owned()),
        };
        let Case { k, ties, .. } = self;
        format!(
            "type = 'top_k'\nk = {k}\nties = '{ties}'\ngroup_by = ['.g']\non_late = 'route'\nmemory_limit = '128K'\n{keys}\n{window}"
        )
    }

    fn run(&self, keys: &str, items: &[Item]) -> Rig {
        let mut rig = Rig::file(&self.toml(keys));
        for part in items.chunks(self.batch) {
            let event = |item: &Item| {
                let label = format!("{:1$}", item.label, self.padding);
                json!({"id": item.id, "t": item.time, "end": item.end, "g": item.group, "label": label, "v": item.value})
            };
            rig.send(&part.iter().map(|item| event(item).to_string()).collect::<Vec<_>>());
            if self.restarts {
                rig.restart();
            }
        }
        rig.finish();
        rig
    }

    /// The events of each window and group, and the late ones.
    fn windows<'i>(&self, items: &'i [Item]) -> (BTreeMap<Ranking, Vec<&'i Item>>, Vec<usize>) {
        let (mut windows, mut late, mut placed, mut mark) =
            (BTreeMap::<_, Vec<_>>::new(), Vec::new(), Vec::new(), i64::MIN);
        for item in items {
            let spans: Vec<(i64, i64)> = match self.window {
                Window::None => vec![(0, 0)],
                Window::Hopping { size, hop } => {
                    let starts = (item.time - size + 1..=item.time).filter(|start| start % hop == 0);
                    starts.map(|start| (start + size, start)).filter(|(end, _)| *end > mark).collect()
                }
                Window::Snapshot if item.time >= mark => {
                    placed.push(item);
                    mark = self.lateness.map_or(mark, |lateness| mark.max(item.time - lateness));
                    continue;
                }
                Window::Snapshot => Vec::new(),
            };
            late.extend(spans.is_empty().then_some(item.id));
            spans.into_iter().for_each(|(end, start)| windows.entry((end, start, item.group)).or_default().push(item));
            mark = self.lateness.map_or(mark, |lateness| mark.max(item.time - lateness));
        }
        for item in &placed {
            let edges =
                placed.iter().filter(|other| other.group == item.group).flat_map(|other| [other.time, other.end]);
            let edges =
                Vec::from_iter(edges.filter(|edge| (item.time..=item.end).contains(edge)).collect::<BTreeSet<_>>());
            edges.windows(2).for_each(|pair| windows.entry((pair[1], pair[0], item.group)).or_default().push(item));
        }
        (windows, late)
    }

    /// The winners and their ranks. The greatest score is best.
    fn winners<T: Clone>(&self, mut scored: Vec<(Option<i64>, T)>) -> Vec<(T, usize)> {
        scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
        let ranked = scored.iter().enumerate().map(|(at, (score, winner))| {
            let better = scored.iter().map(|(other, _)| other).filter(|other| *other > score);
            let ahead = match self.ties {
                "rank" => better.count(),
                "dense" => better.collect::<BTreeSet<_>>().len(),
                _ => at,
            };
            (winner.clone(), ahead + 1)
        });
        ranked.take_while(|(_, rank)| *rank <= self.k).collect()
    }
}

/// Each result's ranking, what `view` makes of it, and its rank.
fn results<T>(rig: &Rig, view: impl Fn(&Value) -> T) -> Vec<(Ranking, T, usize)> {
    let result = |event: &Value| {
        let time = |name: &str| {
            event["top_k"][name].as_str().map_or(0, |time| time.parse::<jiff::Timestamp>().unwrap().as_second())
        };
        (
            (time("end"), time("start"), event["g"].as_u64().unwrap() as u8),
            view(event),
            event["top_k"]["rank"].as_u64().unwrap() as usize,
        )
    };
    rig.values(Port::Main).iter().map(result).collect()
}

fn case(window: impl Strategy<Value = Window>) -> impl Strategy<Value = Case> {
    let ties = prop::sample::select(&["rank", "dense", "first"][..]);
    (
        window,
        prop::option::of(0..40i64),
        1..5usize,
        ties,
        prop::sample::select(&[1usize, 1500][..]),
        10..200usize,
        any::<bool>(),
    )
        .prop_map(|(window, lateness, k, ties, padding, batch, restarts)| Case {
            window,
            lateness,
            k,
            ties,
            padding,
            batch,
            restarts,
        })
}

fn grid() -> impl Strategy<Value = Window> {
    prop_oneof![
        1 => Just(Window::None),
        2 => (1..60i64).prop_map(|size| Window::Hopping { size, hop: size }),
        3 => (8..30i64, 1..50i64).prop_map(|(hop, more)| Window::Hopping { size: hop + more, hop }),
    ]
}

fn items() -> impl Strategy<Value = Vec<Item>> {
    let parts =
        prop::collection::vec((0..50i64, 1..25i64, 0..3u8, 0..60u8, prop::option::weighted(0.9, 0..12i64)), 0..300);
    parts.prop_map(|parts| {
        let items = parts.into_iter().enumerate().map(|(id, (jitter, life, group, label, value))| {
            let time = id as i64 / 2 - jitter;
            Item { id, time, end: time + life, group, label, value }
        });
        items.collect()
    })
}

fn check_events(case: &Case, items: &[Item]) -> Result<(), TestCaseError> {
    let (rig, (windows, late)) = (case.run("sort_paths = ['.v']", items), case.windows(items));
    let wanted = windows.iter().flat_map(|(ranking, events)| {
        let winners = case.winners(events.iter().map(|item| (item.value, item.id)).collect());
        winners.into_iter().map(|(id, rank)| (*ranking, id, rank))
    });
    // Groups whose windows end together may leave in any order.
    let mut found = results(&rig, |event| event["id"].as_u64().unwrap() as usize);
    prop_assert!(found.is_sorted_by_key(|((end, ..), ..)| *end));
    found.sort_by_key(|(ranking, ..)| *ranking);
    prop_assert_eq!(found, wanted.collect::<Vec<_>>());
    prop_assert_eq!(rig.ids(Port::Late), late);
    Ok(())
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn tumbling_and_hopping_windows_match_the_model(case in case(grid()), items in items()) {
        check_events(&case, &items)?;
    }

    #[test]
    fn snapshot_windows_match_the_model(case in case(Just(Window::Snapshot)), items in items()) {
        check_events(&Case { padding: case.padding / 4, ..case }, &items)?;
    }

    #[test]
    fn totals_match_the_model(case in case(grid()), items in items()) {
        let keys = "sort_paths = ['.sum']\naggregate_by = ['.label']\n\
            aggregates = { hits = 'count', sum = { sum = '.v' }, min = { min = '.v' }, max = { max = '.v' }, mean = { mean = '.v' } }";
        let (rig, (windows, _)) = (case.run(keys, &items), case.windows(&items));
        let wanted = windows.iter().flat_map(|(ranking, events)| {
            let firsts = events.iter().filter(|item| events.iter().all(|other| other.label != item.label || other.id >= item.id));
            let rows = firsts.map(|first| {
                let own = events.iter().filter(|item| item.label == first.label);
                let values: Vec<i64> = own.clone().filter_map(|item| item.value).collect();
                let sum = values.iter().copied().reduce(|a, b| a + b);
                let mean = sum.map(|sum| format!("{:.9}", sum as f64 / values.len() as f64));
                (sum, json!([first.label.to_string(), own.count(), sum, values.iter().min(), values.iter().max(), mean]))
            });
            case.winners(rows.collect()).into_iter().map(|(row, rank)| (*ranking, row, rank))
        });
        let found = results(&rig, |row| {
            let mean = row["mean"].as_f64().map(|mean| format!("{mean:.9}"));
            json!([row["label"].as_str().unwrap().trim(), row["hits"], row["sum"], row["min"], row["max"], mean])
        });
        prop_assert_eq!(found, wanted.collect::<Vec<_>>());
    }
}

fn steady(count: usize) -> Vec<Item> {
    let item = |id: usize| Item {
        id,
        time: id as i64 / 10,
        end: id as i64 / 10 + 3,
        group: 0,
        label: id as u8,
        value: Some(id as i64 * 7 % 1000),
    };
    (0..count).map(item).collect()
}

#[test]
fn every_kind_of_window_spills_past_its_budget() {
    for window in [Window::None, Window::Hopping { size: 20, hop: 10 }, Window::Snapshot] {
        let case = Case { window, lateness: None, k: 150, ties: "first", padding: 1000, batch: 100, restarts: false };
        assert!(case.run("sort_paths = ['.v']", &steady(400)).counts().spilled_runs > 1, "{window:?}");
        check_events(&case, &steady(400)).unwrap();
    }
    let case =
        Case { window: Window::None, lateness: None, k: 1, ties: "rank", padding: 1000, batch: 100, restarts: false };
    let rig = case.run("sort_paths = ['.n']\naggregate_by = ['.label']\naggregates = { n = 'count' }", &steady(512));
    assert!(rig.counts().spilled_runs > 4);
    assert_eq!(results(&rig, |row| row["n"].clone()), vec![((0, 0, 0), json!(2), 1); 256]);
}

#[test]
fn memory_follows_the_open_windows_and_not_the_events() {
    let window = "{ type = 'hopping', size = '30s', hop = '10s', time_path = '.t', allowed_lateness = '5s' }";
    let mut rig = Rig::file(&format!("type = 'top_k'\nk = 3\nsort_paths = ['.id']\nwindow = {window}"));
    for first in (0..20_000).step_by(1000) {
        rig.send(&(first..first + 1000).map(|id| format!(r#"{{"id":{id},"t":{}}}"#, id / 20)).collect::<Vec<_>>());
        assert!(rig.counts().held_events <= 4 * 6 && rig.counts().held_bytes < 8 << 10, "{:?}", rig.counts());
    }
}

#[test]
fn a_row_nests_its_paths_and_sums_without_rounding() {
    let mut rig = Rig::file(
        "type = 'top_k'\nk = 1\nsort_paths = ['.ms']\naggregate_by = ['.http.path', '.http.method']\nresult_field = '.meta.place'\n\
         aggregates = { ms = { sum = '.ms' }, since = { min = '.at' } }",
    );
    let event =
        |second: usize| format!(r#"{{"http":{{"path":"/a"}},"ms":0.1,"at":"2025-01-01T01:00:0{second}+01:00"}}"#);
    assert_eq!(
        rig.send(&(0..10).rev().map(event).collect::<Vec<_>>()).finish().lines(Port::Main),
        [r#"{"http":{"path":"/a","method":null},"ms":1.0,"since":"2025-01-01T00:00:00Z","meta":{"place":{"rank":1}}}"#]
    );
}
