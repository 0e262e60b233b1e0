//! `reorder` with its journal, in Vector's protocol, OTLP and plain HTTP, beside a relay that only syncs each request and forwards it.
//!
//! The requests are encoded beforehand. The rate from the senders straight to the receiver shows that neither holds the stage up.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Instant;

use bytes::Bytes;
use http_body_util::BodyExt;
use prost::Message;
use serde_json::{Value as Json, json};
use tokio::runtime::Runtime;
use tonic::codegen::http;
use tower::service_fn;

use crate::measure::median;
use crate::otlp_proto::{EXPORT, Log, Request, attributes, request, value};
use crate::peer::{Client, HttpClient, JSON_LINES, PUSH_EVENTS, Raw, eventually, free_address};
use crate::process::Process;
use crate::{Bench, proto};

const IN_REQUEST: u64 = 1024;
const SENDERS: usize = 4;
/// The events span ten seconds, and the last of them stay held.
const RANGE_SHARE: u64 = 10;

struct Protocol {
    name: &'static str,
    method: &'static str,
    /// Makes one request from its number, and the time and fields of each of its logs.
    request: fn(u64, Vec<(u64, Json)>) -> Vec<u8>,
    count: fn(Bytes) -> Option<usize>,
    sink_options: &'static str,
}

/// A request of Vector's, whose events are not copied.
#[derive(Message)]
struct Pushed {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    events: Vec<Bytes>,
}

const PROTOCOLS: [Protocol; 3] = [
    Protocol {
        name: "vector",
        method: PUSH_EVENTS,
        request: |number, logs| {
            let log = |(time, mut fields): (u64, Json)| {
                (fields["timestamp"], fields["host"]) = (time.into(), format!("web-{}", number % 10).into());
                proto::log(fields)
            };
            proto::request(&logs.into_iter().map(log).collect::<Vec<_>>())
        },
        count: |request| Some(Pushed::decode(request).ok()?.events.len()),
        sink_options: "",
    },
    Protocol {
        name: "otlp",
        method: EXPORT,
        request: |number, logs| {
            let log = |(time, mut fields): (u64, Json)| {
                let body = fields.as_object_mut().and_then(|fields| fields.remove("message"));
                Log { time, body: body.as_ref().map(value), attributes: attributes(&fields) }
            };
            request(
                &json!({"service.name": "shop", "host.name": format!("web-{}", number % 10)}),
                logs.into_iter().map(log),
            )
        },
        count: |request| {
            let scopes = Request::decode(request).ok()?.resources.into_iter().flat_map(|block| block.scopes);
            Some(scopes.map(|scope| scope.logs.len()).sum())
        },
        sink_options: "compression = 'none'",
    },
    Protocol {
        name: "http",
        method: JSON_LINES,
        request: |number, logs| {
            let line = |(time, mut fields): (u64, Json)| {
                (fields["timestamp"], fields["host"]) = (time.into(), format!("web-{}", number % 10).into());
                format!("{fields}\n").into_bytes()
            };
            logs.into_iter().flat_map(line).collect()
        },
        count: |request| Some(memchr::memchr_iter(b'\n', &request).count()),
        sink_options: "",
    },
];

/// Logs of about 200 bytes from ten hosts. One in five is up to half a second late.
fn requests(protocol: &Protocol, events: u64) -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut log = |n: u64| {
        let delay = if random.u8(..5) == 0 { random.u64(..500_000_000) } else { 0 };
        let message =
            format!("GET /orders/{:032x} was served from the cache of the shop's second replica", random.u128(..));
        let fields =
            json!({"message": message, "http.status": 200, "http.method": "GET", "duration_ms": random.u32(..900)});
        (1_714_521_600_000_000_000 + n * (10_000_000_000 / events) - delay, fields)
    };
    let one = |number: u64| {
        (protocol.request)(number, (number * IN_REQUEST..(number + 1) * IN_REQUEST).map(&mut log).collect())
    };
    (0..events / IN_REQUEST).map(one).collect()
}

/// Answers each request once `take` has returned.
fn serve(take: impl Fn(Vec<u8>) + Send + Sync + 'static) -> io::Result<(Runtime, SocketAddr)> {
    let (runtime, address, take) = (Runtime::new()?, free_address(), Arc::new(take));
    let service = service_fn(move |request: http::Request<tonic::body::Body>| {
        let take = take.clone();
        async move {
            if request.uri().path() == JSON_LINES {
                let body = request.into_body().collect().await.unwrap_or_default().to_bytes();
                tokio::task::block_in_place(|| take(body.into()));
                return Ok(http::Response::default());
            }
            let export = service_fn(move |request: tonic::Request<Vec<u8>>| {
                tokio::task::block_in_place(|| take(request.into_inner()));
                std::future::ready(Ok(tonic::Response::new(Vec::new())))
            });
            let mut grpc = tonic::server::Grpc::new(Raw).max_decoding_message_size(usize::MAX);
            Ok::<_, Infallible>(grpc.unary(export, request).await)
        }
    });
    runtime.spawn(tonic::transport::Server::builder().accept_http1(true).serve(address, service));
    Ok((runtime, address))
}

/// What sends a request, and says whether it was taken.
fn sender(method: &'static str, address: SocketAddr) -> impl FnMut(Vec<u8>) -> bool {
    let (grpc, mut http) = (Client::new(address), HttpClient::new(address));
    move |request| match method {
        JSON_LINES => http.post(method, "", &request).is_ok_and(|(status, _)| status == 200),
        _ => grpc.call(method, request).is_ok(),
    }
}

/// Records a second at the receiver. `start` gives the stage that sends to it, and where that listens.
fn carry<Stage>(
    protocol: &Protocol,
    requests: &[Vec<u8>],
    start: impl FnOnce(SocketAddr) -> io::Result<(Stage, SocketAddr)>,
) -> io::Result<f64> {
    let received = Arc::new(AtomicU64::new(0));
    let (counter, count) = (received.clone(), protocol.count);
    let (_receiver, behind) =
        serve(move |request| _ = counter.fetch_add(count(request.into()).unwrap_or(0) as u64, Relaxed))?;
    let (_stage, address) = start(behind)?;
    eventually("the port", || std::net::TcpStream::connect(address).ok());
    let (next, began) = (AtomicU64::new(0), Instant::now());
    thread::scope(|scope| {
        for _ in 0..SENDERS {
            scope.spawn(|| {
                let mut send = sender(protocol.method, address);
                while let Some(request) = requests.get(next.fetch_add(1, Relaxed) as usize) {
                    eventually("the request to be taken", || send(request.clone()).then_some(()));
                }
            });
        }
    });
    let sent = requests.len() as u64 * IN_REQUEST;
    let count = eventually("the records", || {
        Some(received.load(Relaxed)).filter(|count| *count >= sent - sent / RANGE_SHARE - IN_REQUEST)
    });
    Ok(count as f64 / began.elapsed().as_secs_f64())
}

fn relay(bench: &Bench, method: &'static str, behind: SocketAddr) -> io::Result<(Runtime, SocketAddr)> {
    let (log, (queue, queued)) = (Mutex::new(File::create(bench.folder.join("relay"))?), mpsc::sync_channel(256));
    thread::spawn(move || queued.into_iter().all(sender(method, behind)));
    serve(move |request| {
        let mut log = log.lock().unwrap();
        log.write_all(&request).and_then(|()| log.sync_data()).unwrap();
        queue.send(request).ok();
    })
}

fn ours(bench: &Bench, protocol: &Protocol, behind: SocketAddr) -> io::Result<(Process, SocketAddr)> {
    let (address, Protocol { name, sink_options, .. }) = (free_address(), protocol);
    let source = format!("data_dir = 'data'\n[source]\ntype = '{name}'\naddress = '{address}'");
    // The records are old, and are not to be waited for as a backlog.
    let order = "[[transforms]]\ntype = 'reorder'\nsort_paths = ['.timestamp']\nrange = '1s'\ncatch_up = 'off'";
    let path = if protocol.method == JSON_LINES { JSON_LINES } else { "" };
    let sink = format!("[[sinks]]\ntype = '{name}'\naddress = '{behind}{path}'\n{sink_options}");
    fs::write(bench.folder.join("stage.toml"), [&source, order, &sink].join("\n"))?;
    let mut command = bench.shell("rm -rf data; exec \"$STREAMSORT\" run -c stage.toml");
    Ok((Process::spawn(&mut command, &bench.folder, "stage"), address))
}

pub fn run(bench: &Bench) -> io::Result<()> {
    println!("| Protocol | streamsort | The relay | Ratio | No stage |\n{}|", "|---".repeat(5));
    for protocol in PROTOCOLS.iter().filter(|protocol| bench.wants(protocol.name)) {
        let (requests, mut runs) = (requests(protocol, bench.events), Vec::new());
        for _ in 0..bench.runs.max(1) {
            runs.push([
                carry(protocol, &requests, |behind| ours(bench, protocol, behind))?,
                carry(protocol, &requests, |behind| relay(bench, protocol.method, behind))?,
                carry(protocol, &requests, |behind| Ok(((), behind)))?,
            ]);
        }
        let [ours, relay, straight] = [0, 1, 2].map(|index| median(runs.iter().map(|run| run[index])));
        let ratio = median(runs.iter().map(|[ours, relay, _]| ours / relay));
        println!("| `{}` | {ours:.0} | {relay:.0} | {ratio:.2} | {straight:.0} |", protocol.name);
    }
    Ok(())
}
