//! What becomes of a record's parts.

use rdkafka::Message;
use rdkafka::message::{Header, Headers, OwnedHeaders, OwnedMessage};
use rdkafka::producer::BaseRecord;
use serde_json::json;

use crate::{Cluster, Form, HOLD_TEN, Site, numbers, on_both, shuffled, value};

on_both!(
    all_parts_pass_untouched,
    paths_read_the_parts,
    an_error_record_has_the_place_the_key_the_headers_and_the_bytes,
    log_lines_are_ordered_by_their_own_times,
    a_journal_takes_its_partitions_and_goes_on_after_a_stop
);

type Parts = (Option<Vec<u8>>, Option<Vec<u8>>, Vec<(String, Option<Vec<u8>>)>, Option<i64>, i32);

fn parts(record: &OwnedMessage) -> Parts {
    let headers = record.headers().into_iter().flat_map(Headers::iter);
    let headers = headers.map(|header| (header.key.to_owned(), header.value.map(Vec::from))).collect();
    (
        record.key().map(Vec::from),
        record.payload().map(Vec::from),
        headers,
        record.timestamp().to_millis(),
        record.partition(),
    )
}

fn send(cluster: &Cluster, (key, value, headers, timestamp, partition): &Parts) {
    let headers = headers
        .iter()
        .fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value: value.as_deref() }));
    let (topic, key, payload) = (cluster.name("in"), key.as_deref(), value.as_deref());
    cluster.send(BaseRecord {
        key,
        payload,
        timestamp: *timestamp,
        ..BaseRecord::to(&topic).partition(*partition).headers(headers)
    });
}

fn all_parts_pass_untouched(cluster: Cluster) {
    let site = Site::new(cluster, 2);
    let bytes = |bytes: &[u8]| Some(bytes.to_vec());
    let headers = vec![("a".to_owned(), bytes(b"\xff\0")), ("b".to_owned(), None), ("a".to_owned(), bytes(b""))];
    let sorted: Vec<Parts> = vec![
        (bytes(b"\xfe\0k"), bytes(b" {\"n\" : 1.0}\n"), headers, Some(1_700_000_000_001), 1),
        (bytes(b""), bytes(b"\0\xffavro"), Vec::new(), Some(1_700_000_000_002), 1),
        (bytes(b"deleted"), None, Vec::new(), Some(1_700_000_000_003), 1),
        (None, bytes(b"null"), Vec::new(), Some(1_700_000_000_004), 1),
    ];
    sorted.iter().rev().for_each(|record| send(&site.cluster, record));
    site.cluster.flush();
    let reader = site.cluster.reader("out", 0..2);
    for form in [Form::Journal, Form::Group] {
        let rest = "[[transforms]]\ntype = 'reorder'\nsort_paths = ['%timestamp']\nmax_hold = '1s'";
        let mut worker = site.start("worker", form, rest);
        assert_eq!(reader.take(4).iter().map(parts).collect::<Vec<_>>(), sorted);
        worker.terminate();
        assert!(!worker.log().contains("warning"), "{}", worker.log());
    }
}

fn paths_read_the_parts(cluster: Cluster) {
    let site = Site::new(cluster, 2);
    for (time, rank) in [(1_700_000_000_000, "b"), (1_700_000_001_000, "a")] {
        let headers = vec![("rank".to_owned(), Some(rank.into()))];
        send(&site.cluster, &(Some(b"k".to_vec()), Some(b"{}".to_vec()), headers, Some(time), 1));
    }
    site.cluster.flush();
    let rest = "[[transforms]]\ntype = 'reorder'\nsort_paths = ['%headers.rank']\ngroup_by = ['%partition']\nmax_hold = '1s'\n\
                [[transforms]]\ntype = 'remap'\nsource = '.all = [%key, %headers, %timestamp, %partition, %offset]'";
    let _worker = site.start("worker", Form::Journal, rest);
    let records = site.cluster.reader("out", [1]).take(2);
    assert_eq!(value(&records[0]), json!({"all": ["k", {"rank": "a"}, "2023-11-14T22:13:21Z", 1, 1]}));
    assert_eq!(parts(&records[1]).2, [("rank".to_owned(), Some(b"b".to_vec()))]);
}

fn an_error_record_has_the_place_the_key_the_headers_and_the_bytes(cluster: Cluster) {
    let site = Site::new(cluster, 2);
    site.cluster.create("errors", 1, &[]);
    let (key, headers) = (Some(b"\xfek".to_vec()), vec![("trace".to_owned(), Some(b"7".to_vec()))]);
    send(&site.cluster, &(key.clone(), None, Vec::new(), Some(5), 1));
    send(&site.cluster, &(key.clone(), Some(b"\0\0\0\0\x07\xff".to_vec()), headers.clone(), Some(5), 1));
    site.cluster.flush();
    let (out, errors) = (site.cluster.reader("out", [1]), site.cluster.reader("errors", [0]));
    for form in [Form::Journal, Form::Group] {
        let rest =
            format!("{HOLD_TEN}on_error = 'route'\n[[sinks]]\n{}input = 'errors'", site.cluster.options("errors"));
        let _worker = site.start("worker", form, &rest);
        assert_eq!(out.take(1)[0].payload(), None);
        let record = errors.take(1).remove(0);
        let ((own_key, _, own_headers, time, _), error) = (parts(&record), &value(&record)["error"]);
        assert!(own_key == key && own_headers == headers && time > Some(1_700_000_000_000));
        assert_eq!(
            [&error["topic"], &error["partition"], &error["offset"]],
            [&json!(site.cluster.name("in")), &json!(1), &json!(1)]
        );
        assert!(error["message"].as_str().unwrap().contains("seems to have schema 7; set schema_registry"));
        assert_eq!(value(&record)["event_base64"], "AAAAAAf/");
    }
}

fn log_lines_are_ordered_by_their_own_times(cluster: Cluster) {
    let site = Site::new(cluster, 1);
    let sorted = [
        "2024-05-01 12:00:00,100 ERROR failed\n\tat Main.java:7",
        "10.0.0.1 - - [01/May/2024:14:00:01 +0200] \"GET /\" 200",
        "level=info due=2030-01-01T00:00:00Z ts=2024-05-01T12:00:02Z msg=ok",
        "\x1b[32m2024-05-01T12:00:03Z\x1b[0m coloured",
    ];
    site.cluster.produce("in", 0, sorted.iter().rev());
    let reader = site.cluster.reader("out", [0]);
    for form in [Form::Journal, Form::Group] {
        let rest = "codec = 'text'\n[[transforms]]\ntype = 'reorder'\nsort_paths = ['.timestamp']\nmax_hold = '1s'";
        let worker = site.start("worker", form, rest);
        assert!(reader.take(4).iter().map(|record| record.payload().unwrap()).eq(sorted.map(str::as_bytes)));
        assert!(!worker.log().contains("warning"), "{}", worker.log());
    }
}

fn a_journal_takes_its_partitions_and_goes_on_after_a_stop(cluster: Cluster) {
    let (site, rest) = (Site::new(cluster, 3), format!("partitions = [2]\n{HOLD_TEN}"));
    let reader = site.cluster.reader("out", 0..3);
    for (sent, expected) in [(0..50, 0..40), (50..100, 40..90)] {
        (0..3).for_each(|partition| site.cluster.produce("in", partition, shuffled(sent.clone())));
        let mut worker = site.start("worker", Form::Journal, &rest);
        let records = reader.take(expected.clone().count());
        assert!(numbers(&records).into_iter().eq(expected) && records.iter().all(|record| record.partition() == 2));
        crate::peer::eventually("the lag to be shown", || {
            (site.cluster.progress("in", 3) == sent.end as i64).then_some(())
        });
        worker.terminate();
    }
    reader.assert_ended();
}
