//! The `otlp` source and sink, through the binary: what is refused, what it costs, and what stays secret.
//! The scripts beside this file try them with OpenTelemetry's and Prometheus's own programs.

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

/// A receiver that speaks only HTTP/1, and gives every request this status and text. Gives its address, and the paths that it was asked for.
fn plain_receiver(status: &'static str, text: String) -> (SocketAddr, std::sync::mpsc::Receiver<String>) {
    let (listener, (tell, told)) = (TcpListener::bind("127.0.0.1:0").unwrap(), std::sync::mpsc::channel());
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let mut request = [0; 4096];
            let read = socket.read(&mut request).unwrap_or(0);
            if let Some(rest) = String::from_utf8_lossy(&request[..read]).strip_prefix("POST ") {
                tell.send(rest.split(' ').next().unwrap().to_owned()).ok();
                write!(
                    socket,
                    "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{text}",
                    text.len()
                )
                .ok();
                std::io::copy(&mut socket, &mut std::io::sink()).ok();
            }
        }
    });
    (address, told)
}

#[test]
fn an_address_with_no_path_reaches_a_receiver_that_speaks_only_http() {
    let (receiver, paths) = plain_receiver("200 OK", String::new());
    let (mut process, address, _dir) =
        start(&format!("{}[[sinks]]\ntype = 'otlp'\naddress = 'http://{receiver}'", PASS.replace(".n", ".body")));
    Client::new(address).call(EXPORT, one_log("hello")).unwrap();
    assert_eq!(paths.recv().unwrap(), "/v1/logs");
    process.terminate();
    assert!(!process.log().contains("warning"), "{}", process.log());
}

/// Each fixture is a journal of format 2, which holds `980µs` and `2ms` with keys that are text.
#[test]
fn events_that_were_held_with_their_durations_as_text_sort_by_value_among_new_ones() {
    let wanted = ["90µs", "980µs", "1ms", "2ms", "1.2s"];
    for name in ["reorder", "sort", "top-k", "snapshot"] {
        let fixture = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/keys-as-text").join(name);
        let (dir, address) = (TempDir::new().unwrap(), free_address());
        std::fs::create_dir_all(dir.path().join("data/partition-0")).unwrap();
        std::fs::copy(fixture.with_extension("journal"), dir.path().join("data/partition-0/journal")).unwrap();
        let transform = std::fs::read_to_string(fixture.with_extension("toml")).unwrap();
        let config = format!(
            "data_dir = 'data'\non_shutdown = 'drain'\n[source]\ntype = 'otlp'\naddress = '{address}'\n{transform}"
        );
        let mut process = Process::streamsort(dir.path(), "streamsort", &config);
        process.wait_for_log("listening");
        ["1.2s", "1ms", "90µs"]
            .into_iter()
            .for_each(|body| _ = Client::new(address).call(EXPORT, one_log(body)).unwrap());
        process.terminate();
        assert_eq!(
            process.wait_for_lines(5).iter().map(|log| log["body"].clone()).collect::<Vec<_>>(),
            wanted,
            "{name}"
        );
    }
}

#[test]
fn no_part_of_a_token_reaches_the_log_however_an_answer_cuts_it() {
    const TOKEN: &str = "Zq7Xk29Vb4Lm8Rt5Wc3Yh6Nd1Gf0Js+Pa9Ue2Io7Ky4Tx8Bw5Mv3Hr6";
    for echo in [
        format!("{} Bearer {TOKEN}", "x".repeat(40)),
        format!("bad {}...{}", &TOKEN[..20], &TOKEN[45..]),
        TOKEN.replace('+', "%2B"),
    ] {
        let (receiver, _paths) = plain_receiver("401 Unauthorized", echo);
        let sink = format!(
            "[[sinks]]\ntype = 'otlp'\naddress = 'http://{receiver}/otlp'\nheaders = {{ authorization = 'Bearer {TOKEN}' }}"
        );
        let (process, address, _dir) = start(&format!("{PASS}{sink}"));
        Client::new(address).call(EXPORT, one_log("hello")).unwrap();
        process.wait_for_log("check the token");
        let log = process.log();
        assert!((4..=TOKEN.len()).all(|end| !log.contains(&TOKEN[end - 4..end])), "{log}");
    }
}

#[test]
fn records_under_earlier_names_are_taken_and_those_under_unknown_ones_refused() {
    let (mut process, address, _dir) = start(&format!("{PASS}{STDOUT}"));
    let status = |body: &str| post(address, JSON, body.len(), body.as_bytes())[9..12].to_owned();
    let records = r#"[{"body":{"stringValue":"old"}}]"#;
    for body in [
        r#"{"message":"hello"}"#.to_owned(),
        format!(r#"{{"resourceLogs":[{{"ScopeLogs":[{{"logRecords":{records}}}]}}]}}"#),
        format!(r#"{{"resourceLogs":[{{"scopeLogs":[{{"records":{records}}}]}}]}}"#),
    ] {
        assert_eq!(status(&body), "400", "{body}");
    }
    let earlier =
        format!(r#"{{"resourceLogs":[{{"later":{{"a":1}},"instrumentationLibraryLogs":[{{"logs":{records}}}]}}]}}"#);
    assert_eq!([status("{}"), status(&earlier)], ["200"; 2]);
    // One resource, with its scopes in field 1000.
    let scope = &one_log("old")[5..];
    Client::new(address).call(EXPORT, [&[0x0a, scope.len() as u8 + 2, 0xc2, 0x3e], scope].concat()).unwrap();
    process.terminate();
    assert!(process.wait_for_lines(2).iter().map(|line| &line["body"]).eq([&json!("old"); 2]));
}

#[test]
fn a_signal_that_no_sink_takes_is_refused() {
    let (mut process, address, _dir) = start(&format!("{PASS}{STDOUT}signals = ['metrics']"));
    let logs = one_log("hello");
    assert!(post(address, PROTOBUF, logs.len(), &logs).starts_with("HTTP/1.1 404"));
    assert_eq!(Client::new(address).call(EXPORT, logs).unwrap_err().code(), Code::Unimplemented);
    process.terminate();
    assert_eq!((process.log().matches("no sink takes logs").count(), process.log().contains("warning")), (1, false));
}

#[test]
fn a_request_is_known_again_after_a_freeze_or_a_broken_connection() {
    let (mut process, address, _dir) = start(&format!("{PASS}{STDOUT}"));
    let [frozen, broken, meant] = ["frozen", "broken", "meant"].map(one_log);
    let send = |body: &[u8]| {
        let mut socket = TcpStream::connect(address).unwrap();
        let head = format!("POST /v1/logs HTTP/1.1\r\nHost: x\r\n{PROTOBUF}\r\nContent-Length: {}\r\n\r\n", body.len());
        socket.write_all(&[head.as_bytes(), body].concat()).map(|()| socket).unwrap()
    };
    let confirm = |body: &[u8]| assert!(post(address, PROTOBUF, body.len(), body).starts_with("HTTP/1.1 200"));
    (0..3).for_each(|_| confirm(&meant));
    // To close a socket that has something unread resets the connection.
    send(&broken).peek(&mut [0]).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(200));
    confirm(&broken);
    process.signal(rustix::process::Signal::STOP);
    let _given_up = send(&frozen);
    std::thread::sleep(std::time::Duration::from_millis(2500));
    process.signal(rustix::process::Signal::CONT);
    confirm(&frozen);
    process.terminate();
    let bodies: Vec<_> = process.wait_for_lines(5).iter().map(|line| line["body"].clone()).collect();
    assert_eq!(bodies, ["meant", "meant", "meant", "broken", "frozen"]);
}

#[test]
fn after_a_crash_the_same_bytes_are_added_and_no_warning_is_repeated() {
    let strict =
        "[[transforms]]\ntype = 'reorder'\nsort_paths = [{ path = '.body', type = 'number' }]\nmax_events = 1\n";
    let (process, address, dir) = start(&format!("{strict}[[sinks]]\ntype = 'file'\npath = 'out'"));
    let send_five = || (0..5).for_each(|_| _ = Client::new(address).call(EXPORT, one_log("hello")).unwrap());
    send_five();
    process::wait_for_lines(&dir.path().join("out"), 5);
    assert!(process.log().contains("bad_number"));
    drop(process);
    let config = std::fs::read_to_string(dir.path().join("streamsort.toml")).unwrap();
    let process = Process::streamsort(dir.path(), "again", &config);
    process.wait_for_log("listening");
    assert!(!process.log().contains("bad_number"), "{}", process.log());
    send_five();
    process::wait_for_lines(&dir.path().join("out"), 10);
}

#[test]
fn idle_connections_to_the_metrics_port_are_closed_for_new_ones() {
    let metrics = free_address();
    let (_process, _, _dir) = start(&format!("{PASS}{STDOUT}[metrics]\naddress = '{metrics}'"));
    let mut idle: Vec<TcpStream> = (0..100).map(|_| TcpStream::connect(metrics).unwrap()).collect();
    let ask = |socket: &mut TcpStream| {
        socket.write_all(b"GET /health HTTP/1.0\r\n\r\n").unwrap();
        std::io::read_to_string(socket).unwrap()
    };
    // Had it waited for the idle ones to time out, this one among the first 64 would be closed.
    assert!(ask(&mut TcpStream::connect(metrics).unwrap()).contains("200 OK") && ask(&mut idle[60]).contains("200 OK"));
}
