//! `unique`, `precision` and objects as keys, against naive models.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use streamsort::{Batch, Now, Port};

/// Gives the ids of the main output, and the count of duplicates. The state goes through a snapshot between batches.
async fn run(toml: &str, events: &[Json], batch_size: usize) -> (Vec<u64>, u64) {
    let (mut transform, mut output, mut duplicates) =
        (streamsort::from_toml(toml).unwrap(), Vec::<(Port, Batch)>::new(), 0);
    for chunk in events.chunks(batch_size) {
        let (mut batch, mut state) = (Batch::new(), Vec::new());
        chunk.iter().for_each(|event| batch.push_json(event.to_string()));
        transform.process(batch, Now::default(), &mut output).await.unwrap();
        transform.snapshot(&mut state).unwrap();
        duplicates += transform.counts()[0].duplicates;
        transform = streamsort::from_toml(toml).unwrap();
        transform.restore(&mut &state[..]).unwrap();
    }
    transform.finish(Now::default(), &mut output).await.unwrap();
    let id =
        |event: streamsort::Event<'_>| serde_json::from_slice::<Json>(&event.json()).unwrap()["id"].as_u64().unwrap();
    (output.iter().flat_map(|(_, batch)| batch.iter().map(id)).collect(), duplicates + transform.counts()[0].duplicates)
}

fn events(random: &mut fastrand::Rng, count: u64) -> Vec<Json> {
    let event = |id: u64| json!({"id": id, "t": id / 4 + random.u64(..6), "s": "long ".repeat(5) + ["a", "b"][random.usize(..2)], "g": random.u8(..2)});
    (0..count).map(event).collect()
}

fn key(event: &Json) -> (u64, &str) {
    (event["t"].as_u64().unwrap(), event["s"].as_str().unwrap())
}

#[tokio::test]
async fn sort_keeps_one_event_of_each_key_in_memory_and_from_disk() {
    for (seed, unique, memory) in [(1, "first", "64M"), (2, "last", "64M"), (3, "first", "128K"), (4, "last", "128K")] {
        let (events, mut model) = (events(&mut fastrand::Rng::with_seed(seed), 6000), BTreeMap::new());
        for (id, event) in (0..).zip(&events) {
            model.entry(key(event)).and_modify(|kept| *kept = if unique == "last" { id } else { *kept }).or_insert(id);
        }
        let toml = format!("type = 'sort'\nsort_paths = ['.t', '.s']\nunique = '{unique}'\nmemory_limit = '{memory}'");
        assert_eq!(run(&toml, &events, 1500).await, (model.values().copied().collect(), 6000 - model.len() as u64));
    }
}

#[tokio::test]
async fn reorder_keeps_one_of_those_it_holds_and_drops_a_repeat_of_the_last_released() {
    for seed in 0..30 {
        let (mut random, unique) = (fastrand::Rng::with_seed(seed), ["first", "last"][seed as usize % 2]);
        let (events, most) = (events(&mut random, 200), random.usize(..30));
        let (mut held, mut last, mut model) = ([Vec::<&Json>::new(), Vec::new()], [None; 2], [Vec::new(), Vec::new()]);
        let release = |held: &mut Vec<&Json>, model: &mut Vec<u64>| {
            let least = events.iter().map(key).find(|own| Some(*own) == held.iter().map(|event| key(event)).min());
            let equal: Vec<_> = held.extract_if(.., |event| Some(key(event)) == least).collect();
            model.push(equal[if unique == "last" { equal.len() - 1 } else { 0 }]["id"].as_u64().unwrap());
            least
        };
        let mut late = 0;
        for event in &events {
            let group = event["g"].as_u64().unwrap() as usize;
            late += u64::from(Some(key(event)) < last[group]);
            held[group].extend((Some(key(event)) > last[group]).then_some(event));
            while held[group].len() > most {
                last[group] = release(&mut held[group], &mut model[group]);
            }
        }
        let toml = format!(
            "type = 'reorder'\nsort_paths = ['.t', '.s']\ngroup_by = ['.g']\nmax_events = {most}\non_late = 'drop'\nunique = '{unique}'"
        );
        let (ids, duplicates) = run(&toml, &events, random.usize(1..60)).await;
        for group in 0..2 {
            while !held[group].is_empty() {
                release(&mut held[group], &mut model[group]);
            }
            assert!(ids.iter().filter(|id| events[**id as usize]["g"] == group).eq(&model[group]), "seed {seed}");
        }
        assert_eq!(duplicates + late + ids.len() as u64, 200);
    }
}

#[tokio::test]
async fn times_are_equal_to_a_precision_and_objects_whatever_their_order() {
    let lines = [
        r#"{"id":0,"t":"2024-05-01T12:00:00.0019Z","labels":{"a":1,"b":"x"}}"#,
        r#"{"id":1,"t":"2024-05-01T12:00:00.0011Z","labels":{ "b": "x", "a": 1 }}"#,
        r#"{"id":2,"t":"2024-05-01T12:00:00.0015Z","labels":{"a":2,"b":"x"}}"#,
        r#"{"id":3,"t":"2024-05-01T12:00:00.0009Z","labels":{"a":1,"b":"x"}}"#,
    ];
    let toml = "type = 'sort'\nunique = 'first'\nsort_paths = [{path = '.t', precision = 'ms'}, {path = '.labels', type = 'string'}]";
    let (mut transform, mut batch, mut output) =
        (streamsort::from_toml(toml).unwrap(), Batch::new(), Vec::<(Port, Batch)>::new());
    lines.iter().for_each(|line| batch.push_json(line));
    transform.process(batch, Now::default(), &mut output).await.unwrap();
    transform.finish(Now::default(), &mut output).await.unwrap();
    assert!(
        output
            .iter()
            .flat_map(|(_, batch)| batch.iter())
            .map(|event| event.json())
            .eq([3, 0, 2].map(|at| lines[at].as_bytes()))
    );
}

#[tokio::test]
async fn only_what_is_surely_a_repeat_is_left_out() {
    let keys = [json!("7"), json!(null), json!("007"), json!(null), json!("7"), json!("007"), json!("8")];
    let events: Vec<Json> = (0..).zip(keys).map(|(id, key)| json!({"id": id, "k": key})).collect();
    for (transform, unique, kept) in [
        ("'sort'", "first", &[1, 3, 0, 2, 6]),
        ("'sort'", "last", &[1, 3, 4, 5, 6]),
        ("'reorder'\nmax_events = 10", "first", &[1, 3, 0, 2, 6]),
        ("'reorder'\nmax_events = 10", "last", &[1, 3, 4, 5, 6]),
    ] {
        let toml = format!("type = {transform}\nsort_paths = [{{path = '.k', type = 'number'}}]\nunique = '{unique}'");
        assert_eq!(run(&toml, &events, 2).await, (kept.to_vec(), 2), "{toml}");
    }
    // Each has left before the next comes.
    let events: Vec<Json> =
        (0..).zip(["7", "007", "07", "7", "007", "07"]).map(|(id, key)| json!({"id": id, "k": key})).collect();
    let toml = "type = 'reorder'\nmax_events = 0\nsort_paths = [{path = '.k', type = 'number'}]\nunique = 'last'";
    assert_eq!(run(toml, &events, 1).await, (vec![0, 1, 2], 3));
}

#[tokio::test]
async fn in_a_sequence_each_value_that_has_left_is_a_repeat_and_a_skipped_one_is_late() {
    let events: Vec<Json> =
        (0..).zip([1, 2, 3, 1, 6, 7, 8, 4, 2, 6]).map(|(id, n)| json!({"id": id, "n": n})).collect();
    let toml =
        "type = 'reorder'\nsort_paths = ['.n']\nsequence = true\nsequence_start = 1\nmax_events = 2\nunique = 'first'";
    assert_eq!(run(toml, &events, 3).await, (vec![0, 1, 2, 4, 5, 6, 7], 3));
}
