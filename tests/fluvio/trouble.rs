//! What goes wrong around a worker gets a clear message, and nothing is lost in silence.

use std::fs;

use fluvio::metadata::topic::TopicSpec;

use crate::cluster::{Cluster, eventually, free_ports, topic, topic_with_segments};
use crate::process::{Worker, in_to_out};
use crate::{jittered, metric, values};

const AS_THEY_COME: &str = "[[transforms]]\ntype = 'select'\npaths = ['.t', '.n', '.partition', '.text']";

async fn with_topics(input: TopicSpec, output: TopicSpec) -> Cluster {
    let cluster = Cluster::start().await;
    cluster.create("in", input).await;
    cluster.create("out", output).await;
    cluster
}

#[tokio::test]
#[ignore = "needs FLUVIO_RUN_BIN"]
async fn missing_topics_partitions_and_clusters_stop_the_start() {
    let mut cluster = with_topics(topic(3), topic(2)).await;
    let config = |source: &str| in_to_out(&cluster, &format!("{source}\n{AS_THEY_COME}"));
    let whole = config("");
    for (config, message) in [
        (whole.replace("'in'", "'inn'"), "has no topic `inn`;\n"),
        (whole.replace("'in'", "'inn'"), "did you mean `in`?"),
        (whole.replace("'out'", "'ordered'"), "create it with `fluvio topic create ordered`"),
        (whole.clone(), "topic `out` has too few partitions"),
        (config("partitions = [0, 3]"), "topic `in` has no partition 3"),
    ] {
        let (status, log) = Worker::start(&cluster, "worker", &config).exit().await;
        assert!(status == Some(1) && log.contains(message), "{log}");
    }
    cluster.kill();
    let (status, log) = Worker::start(&cluster, "worker", &whole).exit().await;
    assert!(status == Some(1) && log.contains(&format!("cannot reach Fluvio at {}", cluster.endpoint())), "{log}");
    println!("{log}");
}

#[tokio::test]
#[ignore = "needs FLUVIO_RUN_BIN"]
async fn a_record_too_large_for_the_output_is_kept_and_the_others_go_on() {
    let cluster = with_topics(topic(1), topic_with_segments(20_000, None)).await;
    let mut events = jittered(0, 1000);
    events[400] = events[400].replace(' ', &"x".repeat(500));
    cluster.produce("in", 0, &events).await;
    let config = in_to_out(&cluster, AS_THEY_COME);
    let mut worker = Worker::start(&cluster, "worker", &config);
    worker.writes(&cluster, 1, 999).await;
    let log = worker.stop().await;
    assert!(log.contains("too large for topic `out`"), "{log}");
    println!("{log}");
    let large = events.remove(400);
    assert!(values(&cluster.consume("out", 0).await) == events);

    cluster.client().await.admin().await.delete::<TopicSpec>("out").await.unwrap();
    eventually("the deletion", async || cluster.offsets_now("out", 0).await.is_none().then_some(())).await;
    cluster.create("out", topic(1)).await;
    let mut resend = std::process::Command::new(env!("CARGO_BIN_EXE_streamsort"));
    assert!(resend.args(["resend", "-c", "worker.toml"]).current_dir(cluster.dir()).status().unwrap().success());
    assert!(values(&cluster.consume("out", 0).await) == [large]);
}

#[tokio::test]
#[ignore = "needs FLUVIO_RUN_BIN"]
async fn offsets_that_retention_has_removed_are_reported_and_counted() {
    let cluster = with_topics(topic_with_segments(50_000, Some(150_000)), topic(1)).await;
    let events = jittered(0, 10_000);
    let address = format!("127.0.0.1:{}", free_ports::<1>()[0]);
    let config = in_to_out(&cluster, &format!("{AS_THEY_COME}\n[metrics]\naddress = '{address}'"));
    cluster.produce("in", 0, &events[..100]).await;
    let mut worker = Worker::start(&cluster, "worker", &config);
    worker.writes(&cluster, 1, 100).await;
    worker.stop().await;

    cluster.produce("in", 0, &events[100..]).await;
    let is_trimmed = |start: &usize| events.len() - start < 1200;
    let start =
        eventually("retention", async || Some(cluster.offsets("in", 0).await.start as usize).filter(is_trimmed)).await;
    let mut worker = Worker::start(&cluster, "worker", &config);
    worker
        .says(&format!("topic in, partition 0: offsets 100 to {} ({} records) are gone", start - 1, start - 100))
        .await;
    worker.writes(&cluster, 1, 100 + events.len() - start).await;
    assert_eq!(metric(&address, "discarded_events_total", "source"), start as u64 - 100);
    assert!(values(&cluster.consume("out", 0).await) == [&events[..100], &events[start..]].concat());
    println!("{}", worker.log());
}

#[tokio::test]
#[ignore = "needs FLUVIO_RUN_BIN"]
async fn a_topic_made_anew_is_read_from_its_start_whether_shorter_or_longer() {
    let cluster = with_topics(topic(1), topic(1)).await;
    let mut expected = Vec::new();
    for (generation, count) in [(0, 500), (1, 2000), (2, 10)] {
        cluster.client().await.admin().await.delete::<TopicSpec>("in").await.unwrap();
        eventually("the deletion", async || cluster.offsets_now("in", 0).await.is_none().then_some(())).await;
        cluster.create("in", topic(1)).await;
        cluster.produce("in", 0, &jittered(generation, count)).await;
        expected.extend(jittered(generation, count));
        let mut worker = Worker::start(&cluster, "worker", &in_to_out(&cluster, AS_THEY_COME));
        worker.writes(&cluster, 1, expected.len()).await;
        assert_eq!(worker.stop().await.matches("the topic was made anew").count(), generation as usize);
    }
    assert!(values(&cluster.consume("out", 0).await) == expected);
}

#[tokio::test]
#[ignore = "needs FLUVIO_RUN_BIN"]
async fn a_value_that_is_not_json_is_named_and_passed_on_or_routed() {
    let cluster = with_topics(topic(2), topic(2)).await;
    // The first empty value has a key, which makes it a tombstone and no error. The second has none.
    let events = [r#"{"t":1}"#, "not JSON", "", "", "{\n  \"t\": 2\n}"];
    cluster.produce("in", 1, &events).await;
    let mut worker = Worker::start(&cluster, "forward", &in_to_out(&cluster, AS_THEY_COME));
    worker.writes(&cluster, 2, events.len()).await;
    let log = worker.stop().await;
    assert!(["partition 1", "offset 1", "JSON"].iter().all(|part| log.contains(part)), "{log}");
    println!("{log}");
    assert_eq!(values(&cluster.consume("out", 1).await), [r#"{"t":1}"#, "not JSON", "", "", r#"{"t":2}"#]);

    let route = "on_error = 'route'\n[[sinks]]\ntype = 'file'\npath = 'errors'\ninput = 'errors'";
    let mut worker = Worker::start(&cluster, "route", &in_to_out(&cluster, &format!("{AS_THEY_COME}\n{route}")));
    let errors = || fs::read_to_string(cluster.dir().join("errors")).unwrap_or_default();
    worker.until("the errors", async |_| errors().lines().count() >= 2).await;
    worker.stop().await;
    assert_eq!(errors().lines().count(), 2, "{}", errors());
    assert!(
        errors().contains(r#""code":"invalid_json""#) && errors().contains(r#""event":"not JSON""#),
        "{}",
        errors()
    );
    println!("{}", errors());
}

#[tokio::test]
#[ignore = "needs FLUVIO_RUN_BIN"]
async fn a_request_that_waits_for_a_follower_is_appended_once() {
    let (mut cluster, events) = (Cluster::start().await, jittered(0, 200));
    cluster.create("in", topic(1)).await;
    cluster.create_replicated("out").await;
    cluster.produce("in", 0, &events[..100]).await;
    let mut worker = Worker::start(&cluster, "worker", &in_to_out(&cluster, AS_THEY_COME));
    worker.until("two warnings", async |worker| worker.log().matches("a follower has not").count() > 1).await;
    cluster.produce("in", 0, &events[100..]).await;
    cluster.start_follower();
    worker.writes(&cluster, 1, 200).await;
    worker.stop().await;
    assert!(values(&cluster.consume("out", 0).await) == events);
}
