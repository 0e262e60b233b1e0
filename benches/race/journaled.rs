//! `reorder` from OTLP to OTLP with its journal, beside a relay that only syncs each request and forwards it.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Instant;

use prost::Message;
use serde_json::json;
use tokio::runtime::Runtime;
use tonic::codegen::http;
use tower::service_fn;

use crate::Bench;
use crate::measure::median;
use crate::otlp_proto::{EXPORT, Log, Request, attributes, request, value};
use crate::peer::{Client, Raw, eventually, free_address};
use crate::process::Process;

const IN_REQUEST: u64 = 1024;
const SENDERS: usize = 4;
/// The events span ten seconds, and the last of them stay held.
const RANGE_SHARE: u64 = 10;

/// Logs of about 200 bytes from ten resources. One in five is up to half a second late.
fn requests(events: u64) -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut log = |n: u64| Log {
        time: 1_714_521_600_000_000_000 + n * (10_000_000_000 / events)
            - if random.u8(..5) == 0 { random.u64(..500_000_000) } else { 0 },
        body: Some(value(
            &format!("GET /orders/{:032x} was served from the cache of the shop's second replica", random.u128(..))
                .into(),
        )),
        attributes: attributes(&json!({"http.status": 200, "http.method": "GET", "duration_ms": random.u32(..900)})),
    };
    let one = |index: u64| {
        request(
            &json!({"service.name": "shop", "host.name": format!("web-{}", index % 10)}),
            (index * IN_REQUEST..(index + 1) * IN_REQUEST).map(&mut log),
        )
    };
    (0..events / IN_REQUEST).map(one).collect()
}

/// Answers each request once `take` has returned.
fn serve(take: impl Fn(Vec<u8>) + Send + Sync + 'static) -> io::Result<(Runtime, SocketAddr)> {
    let (runtime, address, take) = (Runtime::new()?, free_address(), Arc::new(take));
    let export = service_fn(move |request: tonic::Request<Vec<u8>>| {
        tokio::task::block_in_place(|| take(request.into_inner()));
        std::future::ready(Ok(tonic::Response::new(Vec::new())))
    });
    let service = service_fn(move |request: http::Request<tonic::body::Body>| {
        let export = export.clone();
        async move { Ok::<_, Infallible>(tonic::server::Grpc::new(Raw).unary(export, request).await) }
    });
    runtime.spawn(tonic::transport::Server::builder().serve(address, service));
    Ok((runtime, address))
}

/// Records a second at the receiver. `start` gives the stage that sends to it, and where that listens.
fn carry<Stage>(
    requests: &[Vec<u8>],
    start: impl FnOnce(SocketAddr) -> io::Result<(Stage, SocketAddr)>,
) -> io::Result<f64> {
    let received = Arc::new(AtomicU64::new(0));
    let counter = received.clone();
    let (_receiver, behind) = serve(move |request| {
        let scopes = Request::decode(bytes::Bytes::from(request))
            .into_iter()
            .flat_map(|request| request.resources)
            .flat_map(|block| block.scopes);
        counter.fetch_add(scopes.map(|scope| scope.logs.len() as u64).sum(), Relaxed);
    })?;
    let (_stage, address) = start(behind)?;
    eventually("the port", || std::net::TcpStream::connect(address).ok());
    let (next, began) = (AtomicU64::new(0), Instant::now());
    thread::scope(|scope| {
        for _ in 0..SENDERS {
            scope.spawn(|| {
                let client = Client::new(address);
                while let Some(request) = requests.get(next.fetch_add(1, Relaxed) as usize) {
                    eventually("the request to be taken", || client.call(EXPORT, request.clone()).ok());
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

fn relay(bench: &Bench, behind: SocketAddr) -> io::Result<(Runtime, SocketAddr)> {
    let (log, (queue, queued)) = (Mutex::new(File::create(bench.folder.join("relay"))?), mpsc::sync_channel(256));
    thread::spawn(move || {
        let client = Client::new(behind);
        queued.into_iter().try_for_each(|request| client.call(EXPORT, request).map(drop)).ok();
    });
    serve(move |request| {
        let mut log = log.lock().unwrap();
        log.write_all(&request).and_then(|()| log.sync_data()).unwrap();
        queue.send(request).ok();
    })
}

fn ours(bench: &Bench, behind: SocketAddr) -> io::Result<(Process, SocketAddr)> {
    let address = free_address();
    let source = format!("data_dir = 'data'\n[source]\ntype = 'otlp'\naddress = '{address}'");
    // The records are old, and are not to be waited for as a backlog.
    let order = "[[transforms]]\ntype = 'reorder'\nsort_paths = ['.timestamp']\nrange = '1s'\ncatch_up = 'off'";
    let sink = format!("[[sinks]]\ntype = 'otlp'\naddress = '{behind}'\ncompression = 'none'");
    fs::write(bench.folder.join("otlp.toml"), [&source, order, &sink].join("\n"))?;
    Ok((
        Process::spawn(&mut bench.shell("rm -rf data; exec \"$STREAMSORT\" run -c otlp.toml"), &bench.folder, "otlp"),
        address,
    ))
}

pub fn run(bench: &Bench) -> io::Result<()> {
    let (requests, mut runs) = (requests(bench.events), Vec::new());
    for _ in 0..bench.runs.max(1) {
        runs.push([carry(&requests, |behind| ours(bench, behind))?, carry(&requests, |behind| relay(bench, behind))?]);
    }
    let [ours, relay] = [0, 1].map(|index| median(runs.iter().map(|run| run[index])));
    let ratio = median(runs.iter().map(|[ours, relay]| ours / relay));
    println!(
        "| streamsort, records a second | The relay | Ratio |\n|---|---|---|\n| {ours:.0} | {relay:.0} | {ratio:.2} |"
    );
    Ok(())
}
