//! Change data capture, with events in the forms that Debezium documents, and the manual's recipe.

use std::collections::BTreeMap;

use rdkafka::Message;
use rdkafka::producer::BaseRecord;
use serde_json::{Value as Json, json};

use crate::{Cluster, Form, Site, on_both, value};

on_both!(a_compacted_output_ends_with_the_right_row_for_every_key);

const RECIPE: &str = include_str!("../../config-examples/kafka-changes.toml");

/// The row after a change, or `None` for a delete.
type Row = Option<Json>;
/// The path of the source's time, and how a change is written. A form that gives nothing for a delete has only its tombstone.
type Shape = (&'static str, fn(&Row, u64) -> Option<Json>);

fn envelope(row: &Row, time: u64) -> Json {
    json!({"before": null, "after": row, "source": {"ts_ms": time}, "op": if row.is_some() { "u" } else { "d" }})
}

const SHAPES: [Shape; 3] = [
    (".source.ts_ms", |row, time| Some(envelope(row, time))),
    (".payload.source.ts_ms", |row, time| Some(json!({"schema": {"type": "struct"}, "payload": envelope(row, time)}))),
    (".__source_ts_ms", |row, time| Some(json!({"after": row.as_ref()?, "__source_ts_ms": time}))),
];

fn a_compacted_output_ends_with_the_right_row_for_every_key(cluster: Cluster) {
    let site = Site::new(cluster, 2);
    for ((path, write), seed) in SHAPES.into_iter().zip(0..) {
        let (input, output) = (format!("in{seed}"), format!("out{seed}"));
        site.cluster.create(&input, 2, &[]);
        site.cluster.create(&output, 2, &[("cleanup.policy", "compact")]);
        let (mut random, mut table, mut records) = (fastrand::Rng::with_seed(seed), BTreeMap::new(), Vec::new());
        for change in 0..2000 {
            let key = random.u8(..40).to_string();
            let row = (!table.contains_key(&key) || random.u8(..4) > 0).then(|| json!({"id": key, "version": change}));
            records.extend(
                write(&row, 1_700_000_000_000 + change * 20).map(|event| (key.clone(), Some(event.to_string()))),
            );
            match row {
                Some(row) => _ = table.insert(key, row),
                None => records.extend(table.remove(&key).map(|_| (key, None))),
            }
        }
        // Changes come out of order, but none passes a tombstone of its own key, which has no time to tell that by.
        for _ in 0..20_000 {
            let at = random.usize(1..records.len());
            let ((first_key, first), (second_key, second)) = (&records[at - 1], &records[at]);
            if first_key != second_key || (first.is_some() && second.is_some()) {
                records.swap(at - 1, at);
            }
        }
        let topic = site.cluster.name(&input);
        for (key, payload) in &records {
            let payload = payload.as_ref().map(String::as_bytes);
            site.cluster.send(BaseRecord { payload, ..BaseRecord::to(&topic).key(key.as_bytes()) });
        }
        site.cluster.flush();
        let transform = &RECIPE[RECIPE.find("[[transforms]]").unwrap()..RECIPE.find("[[sinks]]").unwrap()];
        let transform = transform.replace(".source.ts_ms", path).replace("\"route\"", "\"drop\"\nmax_hold = '3s'");
        let changes =
            [("-in'", format!("-{input}'")), ("-out'", format!("-{output}'")), ("'data'", format!("'data{seed}'"))];
        let form = if seed == 0 { Form::Group } else { Form::Journal };
        let changes = changes.each_ref().map(|(old, new)| (*old, &new[..]));
        let worker = site.start_with("worker", form, &transform, &changes[..if seed == 0 { 2 } else { 3 }]);
        let mut compacted = BTreeMap::new();
        for record in site.cluster.reader(&output, 0..2).take(records.len()) {
            let key = String::from_utf8(record.key().unwrap().to_vec()).unwrap();
            match record.payload().map(|_| value(&record)) {
                Some(event) => compacted.insert(key, event.get("payload").unwrap_or(&event)["after"].clone()),
                None => compacted.remove(&key),
            };
        }
        assert_eq!(compacted, table, "{path}");
        assert!(!worker.log().contains("warning"), "{}", worker.log());
    }
}
