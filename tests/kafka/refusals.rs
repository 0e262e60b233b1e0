//! Records that an output refuses, in a group.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rdkafka::Message;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use serde_json::json;

use crate::cluster::client;
use crate::peer::{eventually, free_address};
use crate::{Cluster, Form, HOLD_TEN, Site, noise, numbers, shuffled, value};

fn page(address: SocketAddr, path: &str) -> String {
    let (mut socket, mut page) = (TcpStream::connect(address).unwrap(), String::new());
    socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    socket.read_to_string(&mut page).map(|_| page).unwrap()
}

#[test]
fn a_worker_on_the_mock_outlives_refusals() {
    let site = Site::new(Cluster::mock(), 1);
    let (mut worker, reader) = (site.start("worker", Form::Group, HOLD_TEN), site.cluster.reader("out", [0]));
    site.cluster.produce("in", 0, shuffled(0..20));
    assert!(numbers(&reader.take(10)).into_iter().eq(0..10));
    eventually("the commit", || (site.cluster.progress("in", 1) == 20).then_some(()));
    worker.signal(rustix::process::Signal::STOP);
    site.cluster.produce("in", 0, [json!({"n": 20})]);
    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;
    site.cluster.with_mock(move |mock| mock.request_errors(RDKafkaApiKey::Produce, &[refusal; 2]));
    worker.signal(rustix::process::Signal::CONT);
    worker.wait_for_log("this partition is held up");
    assert_eq!(numbers(&reader.take(1)), [10]);
    worker.assert_running();
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn with_no_errors_sink_a_record_holds_up_its_own_partition_alone() {
    let (site, metrics) = (Site::new(Cluster::real(), 2), free_address());
    site.cluster.set("out", "max.message.bytes", "20000");
    let event = |n| json!({"n": n, "pad": noise(if n == 500 { 50_000 } else { 100 })});
    site.cluster.produce("in", 0, (0..1010).map(event));
    let mut worker = site.start("worker", Form::Group, &format!("{HOLD_TEN}[metrics]\naddress = '{metrics}'"));
    worker.wait_for_log("offset 500 of partition 0");
    worker.wait_for_log("raise its max.message.bytes");
    site.cluster.produce("in", 1, shuffled(0..30));
    assert!(numbers(&site.cluster.reader("out", [1]).take(20)).into_iter().eq(0..20));
    let is_held_up =
        |line: &str| line.starts_with("streamsort_partition_held_up") && line.ends_with("partition=\"0\"} 1");
    assert!(page(metrics, "/metrics").lines().any(is_held_up) && page(metrics, "/health").contains("200 OK"));
    site.cluster.set("out", "max.message.bytes", "100000");
    assert!(numbers(&site.cluster.reader("out", [0]).take(1000)).into_iter().eq(0..1000));
    worker.wait_for_log("no longer held up");
    worker.terminate();
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn each_refused_record_goes_to_the_errors_sink_and_the_others_go_on() {
    let site = Site::new(Cluster::real(), 1);
    site.cluster.set("in", "max.message.bytes", "9000000");
    site.cluster.create("strict", 1, &[("cleanup.policy", "compact"), ("message.timestamp.after.max.ms", "3600000")]);
    site.cluster.create("errors", 1, &[]);
    let writer: BaseProducer =
        client(&site.cluster.servers, &[("message.max.bytes", "9000000"), ("enable.idempotence", "true")]);
    let (topic, mut values) = (site.cluster.name("in"), Vec::new());
    let (compressible, large, future, broken) = (100, 700, 1500, 2200);
    let is_keyless = |n: u64| n % 400 == 333;
    for n in 0..3010 {
        let pad = if n == compressible {
            "x".repeat(1_500_000)
        } else {
            noise(if n == large || n == broken { 2_000_000 } else { 20 })
        };
        values.push(if n == broken { pad } else { json!({"n": n, "pad": pad}).to_string() });
        let (key, record) = (n.to_string(), BaseRecord::to(&topic).payload(&values[n as usize]));
        let record = if n == future { record.timestamp(4_000_000_000_000) } else { record };
        writer.send(if is_keyless(n) { record } else { record.key(&key) }).unwrap();
    }
    writer.flush(Duration::from_secs(60)).unwrap();
    let rest = format!("{HOLD_TEN}on_error = 'route'\n[[sinks]]\n{}input = 'errors'", site.cluster.options("errors"));
    let mut worker = site.start_with("worker", Form::Group, &rest, &[("-out'", "-strict'")]);
    let (bad, good): (Vec<u64>, Vec<u64>) =
        (0..3000).partition(|n| is_keyless(*n) || [large, future, broken].contains(n));
    assert_eq!(numbers(&site.cluster.reader("strict", [0]).take(good.len())), good);
    let reader = site.cluster.reader("errors", [0]);
    let errors: Vec<_> = std::iter::from_fn(|| Some(reader.next(Duration::from_secs(3))?.detach())).collect();
    for n in &bad {
        let own: Vec<_> = errors.iter().filter(|record| value(*record)["error"]["offset"] == *n).collect();
        assert_eq!(own[0].key(), Some(n.to_string().as_bytes()).filter(|_| !is_keyless(*n)));
        assert_eq!(value(own[0])["parts"].as_u64().unwrap_or(1), own.len() as u64);
        let part = |record: &&_| BASE64_STANDARD.decode(value(*record)["event_base64"].as_str().unwrap()).unwrap();
        let joined = || String::from_utf8(own.iter().flat_map(part).collect()).unwrap();
        let kept = if own.len() == 1 { value(own[0])["event"].to_string() } else { joined() };
        assert!(kept.contains(&values[*n as usize]), "{n}");
    }
    assert!(errors.iter().all(|record| bad.contains(&value(record)["error"]["offset"].as_u64().unwrap())));
    worker.terminate();
}
