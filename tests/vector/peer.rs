//! Stand-ins for Vector's sink and source, on loopback. Each has its own runtime, so tests need none.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};
use tonic::codec::CompressionEncoding;
use tonic::codegen::http;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint, ServerTlsConfig};
use tonic::{Code, Request, Response, Status};
use tower::{ServiceExt, service_fn};

use super::proto;

#[path = "../../src/host/net/raw.rs"]
mod codec;
pub(crate) use codec::Raw;

pub const PUSH_EVENTS: &str = "/vector.Vector/PushEvents";

/// Long enough for a busy machine. A test that passes does not wait for it.
const PATIENCE: Duration = Duration::from_secs(120);

/// Waits until `probe` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        match probe() {
            Some(found) => return found,
            None if start.elapsed() > PATIENCE => panic!("gave up waiting for {what}"),
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    }
}

/// An address that nothing listens on. The port lies below those that the system hands out, so it stays free.
pub fn free_address() -> SocketAddr {
    static NEXT: Mutex<u32> = Mutex::new(0);
    let mut next = NEXT.lock().unwrap();
    loop {
        *next += 1;
        let port = 10_000 + (std::process::id().wrapping_mul(997).wrapping_add(*next)) % 20_000;
        let address = SocketAddr::from(([127, 0, 0, 1], port as u16));
        // Binding would not do as a probe: a child that is being spawned could inherit the socket for a moment.
        if std::net::TcpStream::connect(address).is_err() {
            return address;
        }
    }
}

fn runtime() -> Runtime {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

/// Connects when it is used, and again after a failure.
pub struct Client {
    channel: Channel,
    pub compression: Option<CompressionEncoding>,
    runtime: Runtime,
}

impl Client {
    pub fn new(address: SocketAddr) -> Client {
        Client::to(|| Endpoint::from_shared(format!("http://{address}")).unwrap())
    }

    pub fn with_tls(address: SocketAddr, tls: ClientTlsConfig) -> Client {
        Client::to(|| Endpoint::from_shared(format!("https://{address}")).unwrap().tls_config(tls).unwrap())
    }

    fn to(endpoint: impl FnOnce() -> Endpoint) -> Client {
        let runtime = runtime();
        let channel = runtime.block_on(async { endpoint().timeout(PATIENCE).connect_lazy() });
        Client { channel, compression: None, runtime }
    }

    pub fn call(&self, method: &'static str, message: Vec<u8>) -> Result<Vec<u8>, Status> {
        let mut grpc = tonic::client::Grpc::new(self.channel.clone());
        if let Some(compression) = self.compression {
            grpc = grpc.send_compressed(compression);
        }
        self.runtime.block_on(async {
            grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
            let method = http::uri::PathAndQuery::from_static(method);
            grpc.unary(Request::new(message), method, Raw).await.map(Response::into_inner)
        })
    }

    pub fn push(&self, events: &[Vec<u8>]) -> Result<(), Status> {
        self.call(PUSH_EVENTS, proto::request(events)).map(drop)
    }

    /// Opens `count` connections, and sends `event(index)` on each while all stay open. Gives how many were answered.
    pub fn push_on_many(&self, address: SocketAddr, count: usize, event: impl Fn(usize) -> Vec<u8>) -> usize {
        self.runtime.block_on(async {
            let mut senders = Vec::new();
            for _ in 0..count {
                let channel = Endpoint::from_shared(format!("http://{address}")).unwrap().connect().await.unwrap();
                senders.push(tonic::client::Grpc::new(channel));
            }
            let pushes = senders.iter_mut().enumerate().map(|(index, grpc)| {
                let request = Request::new(proto::request(&[event(index)]));
                async move {
                    grpc.ready().await.is_ok()
                        && grpc.unary(request, http::uri::PathAndQuery::from_static(PUSH_EVENTS), Raw).await.is_ok()
                }
            });
            futures_util::future::join_all(pushes).await.into_iter().filter(|is_answered| *is_answered).count()
        })
    }

    pub fn health(&self) -> Result<Vec<u8>, Status> {
        self.call("/vector.Vector/HealthCheck", Vec::new())
    }

    /// Posts a body as it is, with whatever framing it has, and returns the refusal.
    pub fn post(&self, coding: &str, body: Vec<u8>) -> Option<Status> {
        let request =
            http::Request::post(PUSH_EVENTS).header("content-type", "application/grpc").header("grpc-encoding", coding);
        let body = tonic::body::Body::new(http_body_util::Full::new(bytes::Bytes::from(body)));
        let response = self.runtime.block_on(self.channel.clone().oneshot(request.body(body).unwrap())).unwrap();
        Status::from_header_map(response.headers())
    }
}

#[derive(Default)]
struct Ledger {
    taken: Vec<Vec<Vec<u8>>>,
    answers: VecDeque<Code>,
    limit: Option<(usize, Code)>,
    /// How long each event takes.
    pace: Duration,
}

/// Keeps the requests that it takes.
pub struct Server {
    pub address: SocketAddr,
    ledger: Arc<Mutex<Ledger>>,
    runtime: Runtime,
}

impl Server {
    pub fn start() -> Server {
        Server::start_at(free_address())
    }

    pub fn start_at(address: SocketAddr) -> Server {
        Server::serve(address, None)
    }

    pub fn with_tls(tls: ServerTlsConfig) -> Server {
        Server::serve(free_address(), Some(tls))
    }

    fn serve(address: SocketAddr, tls: Option<ServerTlsConfig>) -> Server {
        let (runtime, ledger) = (runtime(), Arc::<Mutex<Ledger>>::default());
        let listener = eventually("the port", || TcpListener::bind(address).ok());
        listener.set_nonblocking(true).unwrap();
        let shared = Arc::clone(&ledger);
        let push = service_fn(move |request: Request<Vec<u8>>| {
            let mut ledger = shared.lock().unwrap();
            let too_large = ledger.limit.filter(|(limit, _)| request.get_ref().len() > *limit).map(|(_, code)| code);
            let (events, pace) = (proto::events(request.get_ref()), ledger.pace);
            let wait = pace * events.len() as u32;
            let answer = match ledger.answers.pop_front().or(too_large) {
                Some(code) if too_large.is_some() => Err(Status::new(code, "message larger than max")),
                Some(code) => Err(Status::new(code, "as the test asked")),
                None => {
                    ledger.taken.push(events);
                    Ok(Response::new(Vec::new()))
                }
            };
            async move {
                if !wait.is_zero() {
                    tokio::time::sleep(wait).await;
                }
                answer
            }
        });
        let service = service_fn(move |request: http::Request<tonic::body::Body>| {
            let grpc = tonic::server::Grpc::new(Raw).accept_compressed(CompressionEncoding::Gzip);
            let (mut grpc, push) = (grpc.max_decoding_message_size(100 << 20), push.clone());
            async move {
                let known = request.uri().path() == PUSH_EVENTS || request.uri().path().ends_with("Service/Export");
                Ok::<_, Infallible>(if known {
                    grpc.unary(push, request).await
                } else {
                    Status::unimplemented("").into_http()
                })
            }
        });
        let builder = tonic::transport::Server::builder();
        let builder = if let Some(tls) = tls { builder.tls_config(tls).unwrap() } else { builder };
        runtime.spawn(async move {
            let incoming =
                TcpIncoming::from(tokio::net::TcpListener::from_std(listener).unwrap()).with_nodelay(Some(true));
            builder.serve_with_incoming(service, incoming).await
        });
        Server { address, ledger, runtime }
    }

    /// Refuses the next request that has no such answer waiting for it.
    pub fn answer_next(&self, code: Code) {
        self.ledger.lock().unwrap().answers.push_back(code);
    }

    /// Refuses requests of more than this many bytes, as Vector does.
    pub fn limit(&self, bytes: usize) {
        self.ledger.lock().unwrap().limit = Some((bytes, Code::OutOfRange));
    }

    /// The same, as other gRPC servers do.
    pub fn limit_as_grpc(&self, bytes: usize) {
        self.ledger.lock().unwrap().limit = Some((bytes, Code::ResourceExhausted));
    }

    pub fn take_for_each_event(&self, pace: Duration) {
        self.ledger.lock().unwrap().pace = pace;
    }

    pub fn requests(&self) -> Vec<Vec<Vec<u8>>> {
        self.ledger.lock().unwrap().taken.clone()
    }

    pub fn events(&self) -> Vec<Vec<u8>> {
        self.requests().concat()
    }

    /// The events, once there are at least `count`.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Vec<u8>> {
        let has_enough = || self.ledger.lock().unwrap().taken.iter().map(Vec::len).sum::<usize>() >= count;
        eventually("events at the sink", || has_enough().then(|| self.events()))
    }

    /// Closes the port and every connection at once, and returns the requests that were taken.
    pub fn stop(self) -> Vec<Vec<Vec<u8>>> {
        drop(self.runtime);
        std::mem::take(&mut self.ledger.lock().unwrap().taken)
    }
}
