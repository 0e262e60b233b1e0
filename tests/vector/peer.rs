//! Stand-ins for Vector's sink and source, on loopback. Each has its own runtime, so tests need none.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::{FutureExt, TryFutureExt};
use http_body_util::BodyExt;
use tokio::runtime::{Builder, Runtime};
use tonic::body::Body;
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
const WAIT_LIMIT: Duration = Duration::from_secs(120);

/// Waits until `probe` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        match probe() {
            Some(found) => return found,
            None if start.elapsed() > WAIT_LIMIT => panic!("gave up waiting for {what}"),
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
        if TcpStream::connect(address).is_err() {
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
        let channel = runtime.block_on(async { endpoint().timeout(WAIT_LIMIT).connect_lazy() });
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
        let body = Body::new(http_body_util::Full::new(bytes::Bytes::from(body)));
        let response = self.runtime.block_on(self.channel.clone().oneshot(request.body(body).unwrap())).unwrap();
        Status::from_header_map(response.headers())
    }
}

/// The path to which JSON lines are posted.
pub const JSON_LINES: &str = "/events";

/// Speaks HTTP/1.1. It connects when it is used, and again after a failure.
pub struct HttpClient(SocketAddr, Option<BufReader<TcpStream>>);

impl HttpClient {
    pub fn new(address: SocketAddr) -> HttpClient {
        HttpClient(address, None)
    }

    /// Gives the status and the body of the answer. Each of `headers` ends with its line end.
    pub fn post(&mut self, path: &str, headers: &str, body: &[u8]) -> io::Result<(u16, String)> {
        let mut stream = self.1.take().map_or_else(|| TcpStream::connect(self.0).map(BufReader::new), Ok)?;
        stream.get_ref().set_nodelay(true)?;
        let head = format!("POST {path} HTTP/1.1\r\nhost: test\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
        [head.as_bytes(), body].iter().try_for_each(|part| stream.get_mut().write_all(part))?;
        let head = (&mut stream).lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let head = head.collect::<io::Result<Vec<_>>>()?;
        let status = head.first().and_then(|line| line.get(9..12)?.parse().ok()).ok_or(io::ErrorKind::UnexpectedEof)?;
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let answer = io::read_to_string((&mut stream).take(length.unwrap_or(0)))?;
        self.1 = Some(stream).filter(|_| status == 200);
        Ok((status, answer))
    }
}

/// How a receiver, or what stands before it, can fail for a while.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    Unauthorized,
    NotFound,
    Failing,
    Unavailable,
    LoginPage,
    /// It refuses each request of over [`BURST`] bytes.
    BurstLimit,
}

const BURST: usize = 5000;
/// A receiver that blames the content does so for a request with these bytes.
pub const POISON: &str = "<poison>";

#[derive(Default)]
struct Ledger {
    trouble: Option<Trouble>,
    blames_poison: bool,
    taken: Vec<Vec<Vec<u8>>>,
    answers: VecDeque<Code>,
    limit: Option<(usize, Code)>,
    /// How long each event takes.
    pace: Duration,
}

/// Keeps the request, unless there is a reason to refuse it.
async fn take(ledger: Arc<Mutex<Ledger>>, request: Vec<u8>, cut: fn(&[u8]) -> Vec<Vec<u8>>) -> Result<(), Status> {
    let events = cut(&request);
    let (wait, refusal) = {
        let mut ledger = ledger.lock().unwrap();
        let too_large = ledger.limit.filter(|(limit, _)| request.len() > *limit).map(|(_, code)| code);
        let has_poison = ledger.blames_poison && memchr::memmem::find(&request, POISON.as_bytes()).is_some();
        let refusal = match (ledger.answers.pop_front(), ledger.trouble) {
            (Some(code), _) => Some(Status::new(code, "as the test asked")),
            (_, Some(Trouble::Unauthorized)) => Some(Status::unauthenticated("")),
            (_, Some(Trouble::NotFound)) => Some(Status::unimplemented("")),
            (_, Some(Trouble::Failing)) => Some(Status::internal("")),
            (_, Some(Trouble::Unavailable)) => Some(Status::unavailable("")),
            _ if let Some(code) = too_large => Some(Status::new(code, "message larger than max")),
            (_, Some(Trouble::BurstLimit)) if request.len() > BURST => Some(Status::resource_exhausted("")),
            _ => has_poison.then(|| Status::invalid_argument("")),
        };
        let wait = ledger.pace * events.len() as u32;
        ledger.taken.extend(refusal.is_none().then_some(events));
        (wait, refusal)
    };
    if !wait.is_zero() {
        tokio::time::sleep(wait).await;
    }
    refusal.map_or(Ok(()), Err)
}

/// It speaks Vector's protocol and OTLP's for logs, and takes JSON lines.
async fn answer(ledger: Arc<Mutex<Ledger>>, request: http::Request<Body>) -> http::Response<Body> {
    let plain = |status: u16, kind: &str, body: &str| {
        http::Response::builder().status(status).header("content-type", kind).body(Body::new(body.to_owned())).unwrap()
    };
    let (path, trouble) = (request.uri().path().to_owned(), ledger.lock().unwrap().trouble);
    if trouble == Some(Trouble::LoginPage) {
        request.into_body().collect().await.ok();
        plain(200, "text/html", "<html>Please log in</html>")
    } else if path == "/v1/logs" || path == JSON_LINES {
        let (body, mut message) = (request.into_body().collect().await, Vec::new());
        let Ok(body) = body.map(|body| body.to_bytes()) else { return plain(408, "text/plain", "") };
        let taken = if path == JSON_LINES {
            take(ledger, body.into(), |body| body.split_inclusive(|byte| *byte == b'\n').map(Vec::from).collect()).await
        } else {
            flate2::read::GzDecoder::new(&body[..]).read_to_end(&mut message).ok();
            take(ledger, message, proto::events).await
        };
        let status = match taken.map_err(|status| status.code()) {
            Ok(()) => 200,
            Err(Code::InvalidArgument) => 400,
            Err(Code::Unauthenticated) => 401,
            Err(Code::Unimplemented) => 404,
            Err(Code::OutOfRange) => 413,
            Err(Code::ResourceExhausted) => 429,
            Err(Code::Internal) => 500,
            Err(_) => 503,
        };
        plain(status, "application/x-protobuf", "")
    } else if path == PUSH_EVENTS || path.ends_with("Service/Export") {
        // As the Collector does, it answers in the coding that it was asked in.
        let mut grpc = tonic::server::Grpc::new(Raw)
            .accept_compressed(CompressionEncoding::Gzip)
            .max_decoding_message_size(100 << 20);
        let mut request = request;
        if let Some(coding) = request.headers().get("grpc-encoding").cloned() {
            request.headers_mut().insert("grpc-accept-encoding", coding);
            grpc = grpc.send_compressed(CompressionEncoding::Gzip);
        }
        let push = move |request: Request<Vec<u8>>| {
            take(ledger.clone(), request.into_inner(), proto::events).map_ok(|()| Response::new(Vec::new()))
        };
        grpc.unary(service_fn(push), request).await
    } else {
        Status::unimplemented("").into_http()
    }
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
        let service = service_fn(move |request| answer(shared.clone(), request).map(Ok::<_, Infallible>));
        let builder = tonic::transport::Server::builder().accept_http1(true);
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

    pub fn set_trouble(&self, trouble: Option<Trouble>) {
        self.ledger.lock().unwrap().trouble = trouble;
    }

    pub fn blame_poison(&self) {
        self.ledger.lock().unwrap().blames_poison = true;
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
