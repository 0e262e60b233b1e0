//! What the `http` source takes and refuses, and what the sink writes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use serde_json::json;
use tempfile::TempDir;

use crate::otlp_proto::EXPORT;
use crate::peer::{Client, HttpClient, eventually, free_address};
use crate::process::{PASS, Process};

fn config(kind: &str, address: SocketAddr, rest: &str) -> String {
    format!("data_dir = 'data'\non_shutdown = 'drain'\n[source]\ntype = '{kind}'\naddress = '{address}'\n{rest}")
}

/// `rest` follows the source's address.
fn start(rest: &str) -> (Process, HttpClient, TempDir) {
    let (dir, address) = (TempDir::new().unwrap(), free_address());
    let process = Process::streamsort(dir.path(), "stage", &config("http", address, rest));
    process.wait_for_log("listening");
    (process, HttpClient::new(address), dir)
}

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(text, flate2::Compression::fast()).read_to_end(&mut packed).unwrap();
    packed
}

#[test]
fn any_content_type_coding_and_path_is_taken() {
    let label = "[[transforms]]\ntype = 'sort'\nsort_paths = ['%path', '.n']\nwindow = { type = 'count', size = 6 }";
    let (process, mut client, _dir) = start(label);
    let utf16 = "\u{feff}{\"n\":6}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (path, headers, body) in [
        ("/b?x=1", "content-type: application/x-www-form-urlencoded\r\n", b"{\"n\":4}\n{\"n\":3}".to_vec()),
        ("/a", "content-encoding: GZIP\r\n", gzip(b"[{\"n\":2}]")),
        ("/c", "content-encoding: zstd\r\n", zstd::encode_all(&b"{\n \"n\": 5\n}"[..], 1).unwrap()),
        ("/", "", gzip(b"{\"n\":9}")),
        ("/", "", Vec::new()),
        ("/c", "", utf16),
    ] {
        assert_eq!(client.post(path, headers, &body).unwrap().0, 200);
    }
    assert_eq!(process.wait_for_lines(6), [9, 2, 3, 4, 5, 6].map(|n| json!({"n": n})));
}

#[test]
fn text_keeps_its_stack_traces() {
    let (mut process, mut client, dir) = start(&format!("codec = 'text'\n{}", crate::process::reorder(".timestamp")));
    let entries =
        ["2025-03-14 09:26:02 ERROR b\nCaused by: x\n\tat 2025-01-01 00:00:00\n", "2025-03-14 09:26:01 INFO a\n"];
    assert_eq!(client.post("/", "", entries.concat().as_bytes()).unwrap().0, 200);
    process.terminate();
    assert_eq!(std::fs::read_to_string(dir.path().join("stage.out")).unwrap(), [entries[1], entries[0]].concat());
}

#[test]
fn each_refusal_has_its_status_and_its_cause() {
    let (process, mut client, _dir) = start(PASS);
    for (path, headers, body, status, cause) in [
        ("/", "", gzip(&[b' '; (64 << 20) + 1]), 413, "64 MiB"),
        ("/", "", vec![b' '; (64 << 20) + 1], 413, "64 MiB"),
        ("/", "", b"1\n".repeat(2_000_001), 413, "2,000,000 events"),
        ("/", "content-encoding: br\r\n", vec![0; 1 << 20], 415, "use gzip, zstd or none"),
        ("/", "content-encoding: gzip\r\n", b"{}".to_vec(), 400, "cannot be unpacked"),
        (&"/a".repeat(513), "", b"{}".to_vec(), 414, "1,024 bytes"),
    ] {
        let (got, said) = client.post(path, headers, &body).unwrap();
        assert!(got == status && said.contains(cause), "{got} {said}");
        process.wait_for_log(cause);
    }
}

#[test]
fn a_token_is_demanded_before_the_body_changes_at_a_reload_and_reaches_no_log() {
    for kind in ["http", "otlp"] {
        let (dir, address) = (TempDir::new().unwrap(), free_address());
        let with = |token: &str| config(kind, address, &format!("token = '{token}'\n{PASS}"));
        let process = Process::streamsort(dir.path(), "stage", &with("first-secret"));
        process.wait_for_log("listening");
        let status = |token: &str| {
            let headers = format!("content-type: application/json\r\nauthorization: Bearer {token}\r\n");
            eventually("an answer", || HttpClient::new(address).post("/v1/logs", &headers, b"{}").ok()).0
        };
        assert_eq!(["first-secret", "second-secret", ""].map(status), [200, 401, 401]);
        assert_eq!(Client::new(address).call(EXPORT, Vec::new()).unwrap_err().code(), tonic::Code::Unauthenticated);

        let (mut unsent, mut line) = (TcpStream::connect(address).unwrap(), String::new());
        unsent.write_all(b"POST /v1/logs HTTP/1.1\r\nhost: test\r\ncontent-length: 1000\r\n\r\n").unwrap();
        BufReader::new(unsent).read_line(&mut line).unwrap();
        assert!(line.contains("401"), "{line}");

        process.reload(&with("second-secret"), "listening");
        assert_eq!(["first-secret", "second-secret"].map(status), [401, 200]);
        assert!(process.log().contains("lacks the right token") && !process.log().contains("-secret"));
    }
}

/// The head and the body of the first request of a sink with these options, and the log once that has been echoed in a refusal.
fn first_request(url: &str, options: &str, posted: &[u8]) -> (String, Vec<u8>, String) {
    let receiver = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = url.replace("HOST", &receiver.local_addr().unwrap().to_string());
    let (process, mut client, _dir) = start(&format!("{PASS}[[sinks]]\ntype = 'http'\naddress = '{url}'\n{options}"));
    client.post("/", "", posted).unwrap();
    let mut stream = BufReader::new(receiver.accept().unwrap().0);
    let head: Vec<_> = (&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let mut body = vec![0; head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap()];
    stream.read_exact(&mut body).unwrap();
    let head = head.join("\n");
    write!(stream.get_mut(), "HTTP/1.1 403 No\r\ncontent-length: {}\r\n\r\n{head}", head.len()).unwrap();
    process.wait_for_log("403");
    (head, body, process.log())
}

#[test]
fn the_sink_posts_to_the_url_as_it_is_written_and_keeps_its_secrets() {
    let url = "http://ann:p/ss@w0rd@HOST/in/?query=INSERT INTO t&to=a@b.example&password=hunter22";
    let (head, body, log) = first_request(url, "", b"[{\"n\": 1},{\"n\":2}]");
    assert!(head.starts_with("POST /in/?query=INSERT%20INTO%20t&to=a@b.example&password=hunter22 HTTP/1.1"), "{head}");
    assert!(head.contains("authorization: Basic YW5uOnAvc3NAdzByZA==") && head.contains("application/x-ndjson"));
    assert_eq!(body, b"{\"n\": 1}\n{\"n\":2}\n");
    assert!(!log.contains("hunter") && !log.contains("w0rd") && !log.contains("YW5u"), "{log}");
}

#[test]
fn a_line_that_is_not_json_stays_text_in_an_array() {
    let (head, body, _) = first_request("HOST", "codec = 'json_array'\ncompression = 'zstd'", b"{\"n\":1}\n2],[\"x\n");
    assert!(head.starts_with("POST / ") && head.contains("content-encoding: zstd"), "{head}");
    assert_eq!(zstd::decode_all(&body[..]).unwrap(), br#"[{"n":1},{"message":"2],[\"x"}]"#);
}
