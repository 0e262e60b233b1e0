//! What a user is told when the cluster is not as it should be.

use std::io::{Read, Write};
use std::net::TcpListener;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::json;

use crate::cluster::client;
use crate::peer::eventually;
use crate::process::Process;
use crate::{Cluster, Form, HOLD_TEN, Site, failure, numbers, on_both, shuffled};

on_both!(missing_topics_and_partitions_are_named);

fn missing_topics_and_partitions_are_named(cluster: Cluster) {
    let site = Site::new(cluster, 3);
    site.cluster.create("narrow", 2, &[]);
    if site.cluster.is_mock() {
        let absent = site.cluster.name("absent");
        let unknown = rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
        site.cluster.with_mock(move |mock| mock.topic_error(&absent, unknown).unwrap());
    }
    for form in [Form::Journal, Form::Group] {
        for (right, wrong, expected) in [
            ("-in'", "-absent'", "-absent` does not exist at"),
            ("-out'", "-absent'", "-absent` does not exist at"),
            ("-out'", "-narrow'\npartition_by = 'source'", "has too few partitions, with none numbered 2"),
        ] {
            let told = failure(Process::streamsort(
                site.dir.path(),
                "worker",
                &site.config(form, HOLD_TEN).replace(right, wrong),
            ));
            assert!(told.contains(expected), "{told}");
        }
    }
}

#[test]
fn an_outage_makes_no_event_late_and_none_come_twice() {
    for form in [Form::Journal, Form::Group] {
        let site = Site::new(Cluster::mock(), 1);
        let worker = site.start("worker", form, &HOLD_TEN.replace("'off'", "'3s'"));
        let reader = site.cluster.reader("out", [0]);
        site.cluster.produce("in", 0, shuffled(0..25));
        assert!(numbers(&reader.take(15)).into_iter().eq(0..15));
        site.cluster.with_mock(|mock| mock.broker_down(1).unwrap());
        worker.wait_for_log("cannot read topic");
        std::thread::sleep(std::time::Duration::from_secs(1));
        site.cluster.with_mock(|mock| mock.broker_up(1).unwrap());
        site.cluster.produce("in", 0, shuffled(25..30));
        assert_eq!(numbers(&reader.take(15)), (15..30).collect::<Vec<_>>());
    }
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn an_input_that_refuses_writes_for_a_while_makes_no_event_late() {
    const COUNT: u64 = 2000;
    let site = Site::new(Cluster::real(), 1);
    let _worker =
        site.start("worker", Form::Group, "[[transforms]]\ntype = 'reorder'\nsort_paths = ['.ts']\nrange = '2s'");
    let (topic, usual) = (site.cluster.name("in"), site.cluster.setting("in", "min.insync.replicas"));
    let start = jiff::Timestamp::now().as_millisecond() as u64;
    // Fifty a second, of which one in five is a second late. The producer retries through the 25 s.
    for (tick, n) in (0..COUNT + 50).flat_map(|tick| [(tick, tick), (tick, tick.wrapping_sub(50))]) {
        if n < COUNT && (n % 5 == 0) == (n != tick) {
            let value = json!({"n": n, "ts": start + n * 20}).to_string();
            site.cluster.send(BaseRecord::to(&topic).partition(0).payload(value.as_bytes()));
        }
        match (tick, n) {
            (500, 500) => site.cluster.set("in", "min.insync.replicas", "9"),
            (1750, 1750) => site.cluster.set("in", "min.insync.replicas", &usual),
            _ => {}
        }
        let ahead = (start + tick * 20).saturating_sub(jiff::Timestamp::now().as_millisecond() as u64);
        std::thread::sleep(std::time::Duration::from_millis(ahead));
    }
    site.cluster.flush();
    assert!(numbers(&site.cluster.reader("out", [0]).take(COUNT as usize)).into_iter().eq(0..COUNT));
}

/// A broker that offers SASL, and refuses every login.
fn refusing_broker() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let serve = |mut socket: std::net::TcpStream| -> std::io::Result<()> {
        loop {
            let mut size = [0; 4];
            socket.read_exact(&mut size)?;
            let mut request = vec![0; u32::from_be_bytes(size) as usize];
            socket.read_exact(&mut request)?;
            let body: &[u8] = match (request[1], request[3]) {
                // ApiVersions: Metadata, SaslHandshake and SaslAuthenticate, in the oldest form only.
                (18, 0) => b"\0\0\0\0\0\x03\0\x03\0\0\0\x02\0\x11\0\0\0\x01\0\x24\0\0\0\0",
                (18, _) => b"\0\x23\0\0\0\x01\0\x12\0\0\0\0",
                (17, _) => b"\0\0\0\0\0\x01\0\x05PLAIN",
                _ => b"\0\x3a\0\x0fwrong password!\0\0\0\0",
            };
            socket.write_all(&[&(4 + body.len() as u32).to_be_bytes()[..], &request[4..8], body].concat())?;
        }
    };
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|socket| drop(std::thread::spawn(move || serve(socket))))
    });
    address
}

#[test]
fn a_wrong_password_is_named_and_not_shown() {
    let site = Site::new(Cluster::mock(), 1);
    let login = "[source.librdkafka_options]\ndebug = 'all'\nsecurity.protocol = 'sasl_plaintext'\nsasl.mechanism = 'PLAIN'\n\
                 sasl.username = 'sorter'\nsasl.password = 'hunter2'\n";
    let config =
        site.config(Form::Group, &format!("{login}{HOLD_TEN}")).replace(&site.cluster.servers, &refusing_broker());
    let config = config.replace("librdkafka_options.'session", "#");
    let told = failure(Process::streamsort(site.dir.path(), "worker", &config));
    assert!(told.contains("Kafka refuses the login") && !told.contains("hunter2"), "{told}");
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn offsets_that_retention_has_passed_are_told_of() {
    for form in [Form::Journal, Form::Group] {
        let site = Site::new(Cluster::real(), 1);
        let (mut worker, reader) = (site.start("worker", form, HOLD_TEN), site.cluster.reader("out", [0]));
        site.cluster.produce("in", 0, shuffled(0..30));
        reader.take(20);
        worker.terminate();
        site.cluster.produce("in", 0, shuffled(30..100));
        site.cluster.delete_before("in", 0, 60);
        let worker = site.start("worker", form, HOLD_TEN);
        assert!(numbers(&reader.take(40)).into_iter().eq((20..30).chain(60..90)));
        worker.wait_for_log("offsets 30 to 59 of partition 0");
    }
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn a_topic_that_was_made_anew_is_read_from_its_start() {
    for form in [Form::Journal, Form::Group] {
        let site = Site::new(Cluster::real(), 1);
        let (mut worker, reader) = (site.start("worker", form, HOLD_TEN), site.cluster.reader("out", [0]));
        site.cluster.produce("in", 0, shuffled(0..30));
        reader.take(20);
        worker.terminate();
        site.cluster.delete("in");
        std::thread::sleep(std::time::Duration::from_secs(2));
        site.cluster.create("in", 1, &[]);
        Cluster::real().with_prefix(site.cluster.name("").trim_end_matches('-')).produce("in", 0, shuffled(30..100));
        let worker = site.start("worker", form, HOLD_TEN);
        assert!(numbers(&reader.take(70)).into_iter().eq(20..90));
        worker.wait_for_log("has been made anew");
    }
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn an_open_transaction_does_not_make_its_partition_quiet() {
    let (site, wait) = (Site::new(Cluster::real(), 1), std::time::Duration::from_secs(30));
    let writer: BaseProducer = client(&site.cluster.servers, &[("transactional.id", &site.cluster.name("writer"))]);
    writer.init_transactions(wait).and_then(|()| writer.begin_transaction()).unwrap();
    site.cluster.produce("in", 0, [json!({"n": 1})]);
    writer.send(BaseRecord::<(), _>::to(&site.cluster.name("in")).partition(0).payload(r#"{"n":0}"#)).unwrap();
    writer.flush(wait).unwrap();
    let worker = site.start("worker", Form::Group, &HOLD_TEN.replace("'off'", "'2s'"));
    worker.wait_for_log("serving");
    std::thread::sleep(std::time::Duration::from_secs(5));
    writer.commit_transaction(wait).unwrap();
    assert_eq!(numbers(&site.cluster.reader("out", [0]).take(2)), [0, 1]);
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn the_state_topic_is_as_safe_as_the_input_and_can_be_trimmed() {
    let site = Site::new(Cluster::real(), 1);
    site.cluster.set("in", "min.insync.replicas", "2");
    site.start("worker", Form::Group, HOLD_TEN).wait_for_log("serving");
    assert_eq!(site.cluster.setting("state", "min.insync.replicas"), "2", "this needs three brokers");
    let site = Site::new(Cluster::real(), 1);
    site.cluster.create(
        "state",
        1,
        &[("cleanup.policy", "compact"), ("retention.ms", "5000"), ("segment.ms", "77777")],
    );
    site.start("worker", Form::Group, HOLD_TEN).wait_for_log("serving");
    let settings = ["cleanup.policy", "retention.ms", "segment.ms"].map(|name| site.cluster.setting("state", name));
    assert_eq!(settings, ["compact,delete", "-1", "77777"]);
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn a_state_that_has_expired_is_not_taken_for_a_new_one() {
    let site = Site::new(Cluster::real(), 1);
    let mut worker = site.start("worker", Form::Group, HOLD_TEN);
    worker.wait_for_log("serving");
    worker.terminate();
    site.cluster.delete_before("state", 0, site.cluster.offsets("state", 0).1);
    assert!(failure(site.start("worker", Form::Group, HOLD_TEN)).contains("has expired"));
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn a_state_topic_that_expires_is_refused() {
    let site = Site::new(Cluster::real(), 1);
    site.cluster.create("state", 1, &[("retention.bytes", "1000000")]);
    assert!(failure(site.start("worker", Form::Group, HOLD_TEN)).contains("set its retention.bytes to -1"));
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn a_journal_keeps_a_refused_record_and_writes_its_neighbours_once() {
    let site = Site::new(Cluster::real(), 1);
    site.cluster.create("compacted", 1, &[("cleanup.policy", "compact"), ("max.message.bytes", "20000")]);
    let topic = site.cluster.name("in");
    for n in 0..3010 {
        let (key, value) = (n.to_string(), json!({"n": n, "pad": "x".repeat(100)}).to_string());
        let record = BaseRecord::to(&topic).payload(value.as_bytes());
        site.cluster.send(if n == 1000 { record } else { record.key(key.as_bytes()) });
    }
    site.cluster.flush();
    let config = site.config(Form::Journal, HOLD_TEN).replace("-out'", "-compacted'");
    let (worker, reader) =
        (Process::streamsort(site.dir.path(), "worker", &config), site.cluster.reader("compacted", [0]));
    assert!(numbers(&reader.take(2999)).into_iter().eq((0..3000).filter(|n| *n != 1000)));
    reader.assert_ended();
    worker.wait_for_log("each record needs a key");
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn only_the_first_start_begins_at_the_end() {
    for form in [Form::Journal, Form::Group] {
        let (site, rest) = (Site::new(Cluster::real(), 1), format!("auto_offset_reset = 'latest'\n{HOLD_TEN}"));
        site.cluster.produce("in", 0, shuffled(0..30));
        let mut worker = site.start("worker", form, &rest);
        eventually("the position", || (site.cluster.progress("in", 1) == 30).then_some(()));
        worker.terminate();
        ["in", "out"].into_iter().for_each(|topic| site.cluster.widen(topic, 2));
        eventually("the partition", || site.cluster.has_partition("in", 1).then_some(()));
        site.cluster.produce("in", 1, shuffled(100..130));
        let (_worker, reader) = (site.start("worker", form, &rest), site.cluster.reader("out", 0..2));
        assert!(numbers(&reader.take(20)).into_iter().eq(100..120));
        reader.assert_ended();
    }
}
