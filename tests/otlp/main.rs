//! The `otlp` source and sink, through the binary: what is refused, what it costs, and what stays secret.
//! `sdk.py` and `racing.py`, beside this file, try them with OpenTelemetry's and Prometheus's own programs.

#[path = "proto.rs"]
mod otlp;
#[path = "../vector/peer.rs"]
mod peer;
#[allow(dead_code)]
#[path = "../vector/process.rs"]
mod process;
#[path = "../vector/proto.rs"]
mod proto;

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};

use prost::Message;
use serde_json::json;
use tempfile::TempDir;
use tonic::Code;

use otlp::{EXPORT, Log, request, value};
use peer::{Client, eventually, free_address};
use process::{PASS, Process, reorder};

const PROTOBUF: &str = "Content-Type: application/x-protobuf";
const JSON: &str = "Content-Type: application/json";
const STDOUT: &str = "[[sinks]]\ntype = 'stdout'\n";

fn start(rest: &str) -> (Process, SocketAddr, TempDir) {
    let (dir, address) = (TempDir::new().unwrap(), free_address());
    let config =
        format!("data_dir = 'data'\non_shutdown = 'drain'\n[source]\ntype = 'otlp'\naddress = '{address}'\n{rest}");
    let process = Process::streamsort(dir.path(), "streamsort", &config);
    process.wait_for_log("listening");
    (process, address, dir)
}

/// The answer to a body that is said to have `length` bytes.
fn post(address: SocketAddr, headers: &str, length: usize, body: &[u8]) -> String {
    let mut socket = TcpStream::connect(address).unwrap();
    let head = format!(
        "POST /v1/logs HTTP/1.1\r\nHost: x\r\nConnection: close\r\n{headers}\r\nContent-Length: {length}\r\n\r\n"
    );
    socket.write_all(&[head.as_bytes(), body].concat()).unwrap();
    if length > body.len() && length < 1 << 20 {
        socket.shutdown(Shutdown::Write).unwrap();
    }
    let mut answer = Vec::new();
    socket.read_to_end(&mut answer).ok();
    String::from_utf8_lossy(&answer).into_owned()
}

fn one_log(body: &str) -> Vec<u8> {
    request(&json!({}), [Log { time: 1, body: Some(value(&body.into())), ..Log::default() }])
}

#[test]
fn bad_requests_are_refused_in_bounded_memory() {
    let (mut process, address, _dir) = start(&format!("{PASS}{STDOUT}"));
    let refused = |headers: &str, body: &[u8], status: &str, cause: &str| {
        let answer = post(address, headers, body.len(), body);
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")) && answer.contains(cause), "{answer}");
    };
    let good = one_log("hello");
    refused(PROTOBUF, &good[..good.len() - 2], "400", "not an OTLP request");
    refused(JSON, br#"{"resourceLogs":[{"#, "400", "not an OTLP request");
    refused("Content-Type: text/plain", b"hello", "415", "content type");
    refused(&format!("{PROTOBUF}\r\nContent-Encoding: br"), &good, "415", "gzip");
    assert!(post(address, PROTOBUF, 65 << 20, &good).starts_with("HTTP/1.1 413"));
    assert!(!post(address, PROTOBUF, good.len() + 1, &good).starts_with("HTTP/1.1 200"));

    let deep = value(&(0..200).fold(json!(1), |inner, _| json!({"a": inner})));
    refused(PROTOBUF, &request(&json!({}), [Log { body: Some(deep), ..Log::default() }]), "400", "nest");
    let deep = format!("{}{}", r#"{"arrayValue":{"values":["#.repeat(100_000), "]}}".repeat(100_000));
    let deep = format!(r#"{{"resourceLogs":[{{"scopeLogs":[{{"logRecords":[{{"body":{deep}}}]}}]}}]}}"#);
    refused(JSON, deep.as_bytes(), "400", "not an OTLP request");

    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    member.write_all(&vec![0; 1 << 20]).unwrap();
    refused(&format!("{PROTOBUF}\r\nContent-Encoding: gzip"), &member.finish().unwrap().repeat(4096), "413", "64 MiB");

    let client = Client::new(address);
    assert_eq!(client.call(EXPORT, good[..good.len() - 2].to_vec()).unwrap_err().code(), Code::InvalidArgument);
    assert_eq!(client.call(EXPORT, vec![0; 65 << 20]).unwrap_err().code(), Code::ResourceExhausted);
    client.call(EXPORT, good).unwrap();
    assert!(process.peak() < 250, "{} MiB", process.peak());
    process.terminate();
    assert!(process.wait_for_lines(1).iter().map(|line| &line["body"]).eq([&json!("hello")]));
}

#[test]
fn records_share_their_resource_in_memory_and_in_the_journal() {
    let (mut process, address, dir) = start(&format!("{}{STDOUT}", reorder(".timestamp")));
    let client = Client::new(address);
    let send = |round: u64| {
        let log =
            |n: u64| Log { time: 1 + n * 100 + round, body: Some(value(&"x".repeat(150).into())), ..Log::default() };
        let request = request(&json!({"labels": "r".repeat(2048)}), (0..8192).map(log));
        client.call(EXPORT, request.clone()).unwrap();
        request.len() as u64
    };
    let size = send(0);
    let journal = std::fs::metadata(dir.path().join("data/partition-0/journal")).unwrap().len();
    assert!((size / 2..2 * size).contains(&journal), "{journal} bytes for {size}");
    // The first requests also pay for buffers.
    (1..4).for_each(|round| _ = send(round));
    let before = process.peak();
    let sent: u64 = (4..24).map(send).sum();
    assert!((process.peak() - before) << 20 < 2 * sent, "{before} and {} MiB for {sent} bytes", process.peak());
    process.assert_running();
}

#[test]
fn the_sink_sends_its_headers_and_keeps_them_out_of_the_log() {
    let receiver = TcpListener::bind("127.0.0.1:0").unwrap();
    let options = "compression = 'none'\nheaders = { authorization = 'Bearer open-sesame' }";
    let sink =
        format!("[[sinks]]\ntype = 'otlp'\naddress = 'http://{}/otlp'\n{options}", receiver.local_addr().unwrap());
    let (process, address, _dir) = start(&format!("{PASS}{sink}"));
    let sent = one_log("hello");
    Client::new(address).call(EXPORT, sent.clone()).unwrap();

    let partial = [&[0x0a, 22, 0x08, 1, 0x12, 18][..], b"Bearer open-sesame"].concat();
    for (status, body) in [("503 Busy\r\nRetry-After: 0", &[][..]), ("200 OK", &partial)] {
        let (mut socket, mut got) = (receiver.accept().unwrap().0, Vec::new());
        eventually("the request", || {
            let mut piece = [0; 4096];
            let read = socket.read(&mut piece).unwrap();
            got.extend_from_slice(&piece[..read]);
            got.ends_with(b"hello").then_some(())
        });
        let (head, message) = got.split_at(got.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4);
        let head = String::from_utf8_lossy(head);
        assert!(
            head.starts_with("POST /otlp/v1/logs ") && head.contains("authorization: Bearer open-sesame"),
            "{head}"
        );
        assert_eq!(otlp::Request::decode(message).unwrap(), otlp::Request::decode(&sent[..]).unwrap());
        let head =
            format!("HTTP/1.1 {status}\r\n{PROTOBUF}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
        socket.write_all(&[head.as_bytes(), body].concat()).unwrap();
    }
    process.wait_for_log("[a header's value]");
    assert!(!process.log().contains("sesame"));
}
