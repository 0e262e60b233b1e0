//! Many senders, large requests, and events that cost too much.

use std::fs;
use std::net::TcpStream;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use tonic::codec::CompressionEncoding;

use crate::peer::{Client, PUSH_EVENTS, Server, eventually, free_address};
use crate::process::{PASS, Process, sink};
use crate::proto;
use crate::site::{Site, TO_FILE};

fn start_under(site: &Site, limits: &str, rest: &str) -> Process {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    fs::write(site.path("c.toml"), site.config("", rest)).unwrap();
    let process = site.shell(&format!("ulimit {limits}"), "run -c c.toml");
    process.wait_for_log("listening");
    process
}

#[test]
fn thousands_of_senders_are_served_under_the_usual_soft_limit() {
    let site = Site::new();
    let process = start_under(&site, "-Sn 1024", &format!("{PASS}{TO_FILE}"));
    let count = getrlimit(Resource::Nofile).maximum.map_or(5000, |most| (most as usize * 2 / 3).min(5000));
    assert_eq!(Client::new(site.source).push_on_many(site.source, count, |n| proto::log(json!({"n": n}))), count);
    assert_eq!(site.written(count).len(), count);
    println!("{count} senders in {} MiB", process.peak());
}

#[test]
fn idle_connections_keep_out_neither_a_sender_nor_a_checkpoint() {
    let site = Site::new();
    let mut process = start_under(&site, "-n 128", &format!("{PASS}{TO_FILE}"));
    let _idle: Vec<_> = (0..200).map(|_| TcpStream::connect(site.source).unwrap()).collect();
    eventually("a seat", || site.push(&[1]).ok());
    process.terminate();
    assert!(process.log().contains("96 connections are open"));
    assert_eq!(site.written(1), [1]);
}

#[test]
fn the_standard_health_check_says_serving() {
    let site = Site::new();
    let _process = site.start("", PASS);
    assert_eq!(Client::new(site.source).call("/grpc.health.v1.Health/Check", Vec::new()).unwrap(), [0x08, 1]);
}

#[test]
fn requests_shrink_for_a_receiver_with_grpcs_own_limit() {
    let (site, address) = (Site::new(), free_address());
    let _process = site.start("", &format!("{PASS}{}", sink(address)));
    let events: Vec<_> = (0..300).map(|n| proto::log(json!({"n": n, "text": "x".repeat(100_000)}))).collect();
    Client::new(site.source).push(&events).unwrap();
    let server = Server::start_at(address);
    server.limit_as_grpc(4 << 20);
    assert!(server.wait_for(300) == events);
}

#[test]
fn compressed_requests_are_counted_as_they_unpack() {
    let site = Site::new();
    let process = site.start("", PASS);
    let send = || {
        let mut client = Client::new(site.source);
        client.compression = Some(CompressionEncoding::Zstd);
        client.call(PUSH_EVENTS, vec![0; 90 << 20]).unwrap_err()
    };
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(send))));
    assert!(process.peak() < 400, "{} MiB", process.peak());
}

#[cfg(feature = "vrl")]
#[test]
fn an_event_that_kills_the_process_is_kept_and_the_stream_goes_on() {
    let site = Site::new();
    let greedy = "if .n == 2 { x = \"x\"; for_each(chunks(\"0123456789012345678901234567890123456789\", 1)) -> |_, _| { x = x + x }; .x = x }";
    fs::write(
        site.path("c.toml"),
        site.config("", &format!("[[transforms]]\ntype = 'remap'\nsource = '{greedy}'\n{TO_FILE}")),
    )
    .unwrap();
    let start = || site.shell("ulimit -c 0 -d 600000", "run -c c.toml");
    let mut first = start();
    first.wait_for_log("listening");
    // The answer may or may not get out first.
    drop(site.push(&[1, 2, 3]));
    assert!(!first.wait().success());
    drop(first);
    (0..3).for_each(|_| assert!(!start().wait().success()));
    let last = start();
    last.wait_for_log("listening");
    site.push(&[4]).unwrap();
    assert_eq!(site.written(3), [1, 3, 4]);
    drop(last);
    assert_eq!(site.shell("", "resend --print -c c.toml").wait_for_lines(1), [json!({"n": 2})]);
}
