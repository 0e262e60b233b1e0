//! Receives from `vector` sinks, and answers each request as soon as the journal has it.

use std::convert::Infallible;
use std::future::ready;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tonic::body::Body;
use tonic::codec::CompressionEncoding;
use tonic::codegen::http;
use tonic::server::Grpc;
use tonic::transport::Server;
use tonic::transport::server::{Connected, TlsConnectInfo};
use tonic::{Code, Request, Response, Status, Streaming};
use tower::service_fn;

use super::budget::Budget;
use super::codec::Raw;
use super::socket::{Sender, Socket};
use super::{HEALTH_CHECK, PING, PUSH_EVENTS, root_cause, tls};
use crate::config::vector::SourceSettings;
use crate::error::{Error, Result};
use crate::event::vector::{self, MAX_REQUEST};
use crate::event::{Batch, excerpt};
use crate::pipeline::{DurableSource, Intake, Retry, Stop};

/// Vector gives up on a request after this long, too.
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const HANDSHAKES_AT_ONCE: usize = 256;
/// How long a stop waits for the requests in flight. One that is cut off is sent again, and recognised.
const GRACE: Duration = Duration::from_secs(2);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// Lets a usual request come in few frames, with no pause for flow control.
const WINDOW: u32 = 4 << 20;
const FRAME: u32 = 256 << 10;

pub(crate) struct Source {
    listener: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
}

impl Source {
    pub async fn bind(settings: &SourceSettings) -> Result<Source> {
        let tls = settings.tls.as_ref().map(tls::acceptor).transpose()?;
        let bound =
            TcpListener::bind(&settings.address).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (address, listener) = bound.map_err(|error| {
            Error::Failed(format!(
                "cannot listen on {}: {error}; give the source a free port on an address of this machine",
                settings.address
            ))
        })?;
        if let Some(warning) = exposure(address, tls.is_some()) {
            tracing::warn!("{warning}");
        }
        Ok(Source { listener, address, tls })
    }
}

fn exposure(address: SocketAddr, has_tls: bool) -> Option<String> {
    (!has_tls && !address.ip().to_canonical().is_loopback()).then(|| {
        format!(
            "the source listens on {address} without TLS: anyone who can reach it can send events, and events and their \
             secrets cross the network in the clear; set tls in [source], or listen on 127.0.0.1"
        )
    })
}

#[async_trait]
impl DurableSource for Source {
    fn lanes(&self) -> Vec<Option<u32>> {
        vec![None]
    }

    async fn run(self: Box<Self>, mut intakes: Vec<Intake>, stop: Stop) -> Result<()> {
        let Source { listener, address, tls } = *self;
        let receiver =
            Arc::new(Receiver { intake: intakes.remove(0), budget: Budget::default(), warned: Mutex::default() });
        tracing::info!("listening for Vector on {address}");
        let connections = futures_util::stream::repeat(()).then(|()| receiver.accept(&listener)).boxed();
        let served = match &tls {
            None => serve(connections.map(|(connection, _)| connection).boxed(), &receiver, &stop).await,
            Some(tls) => {
                let handshakes = connections.map(|(connection, peer)| receiver.handshake(tls, connection, peer));
                serve(handshakes.buffer_unordered(HANDSHAKES_AT_ONCE).filter_map(ready).boxed(), &receiver, &stop).await
            }
        };
        served.map_err(|error| Error::Failed(format!("cannot serve on {address}: {}", root_cause(&error))))
    }
}

async fn serve<Connection>(
    connections: BoxStream<'_, Connection>,
    receiver: &Arc<Receiver>,
    stop: &Stop,
) -> Result<(), tonic::transport::Error>
where
    Connection: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
{
    let receiver = Arc::clone(receiver);
    let service = service_fn(move |request| Arc::clone(&receiver).answer(request));
    let server = Server::builder()
        .initial_stream_window_size(WINDOW)
        .initial_connection_window_size(WINDOW)
        .max_frame_size(FRAME)
        .http2_keepalive_interval(Some(PING))
        .http2_keepalive_timeout(Some(PING));
    tokio::select! {
        served = server.serve_with_incoming_shutdown(service, connections.map(Ok::<Connection, Infallible>), stop.requested()) => served,
        () = async { stop.requested().await; sleep(GRACE).await } => Ok(()),
    }
}

struct Receiver {
    intake: Intake,
    budget: Budget,
    /// When each kind of trouble was last warned of.
    warned: Mutex<Vec<(Code, Instant)>>,
}

impl Receiver {
    async fn accept(&self, listener: &TcpListener) -> (Socket, SocketAddr) {
        loop {
            match listener.accept().await.and_then(|accepted| accepted.0.set_nodelay(true).map(|()| accepted)) {
                Ok((stream, peer)) => return (Socket::new(stream), peer),
                Err(error) => self.complain(Code::Unknown, format_args!("cannot accept a connection: {error}")),
            }
            // Out of file descriptors, the next try would fail at once.
            sleep(Duration::from_millis(100)).await;
        }
    }

    async fn handshake(&self, tls: &TlsAcceptor, connection: Socket, peer: SocketAddr) -> Option<TlsStream<Socket>> {
        let shaken = timeout(HANDSHAKE_TIMEOUT, tls.accept(connection)).await.unwrap_or_else(|late| Err(late.into()));
        let advice = "its sink needs tls.enabled, must trust our certificate, and must show one of its own if `ca_file` is set here";
        shaken
            .inspect_err(|error| {
                self.complain(Code::Unauthenticated, format_args!("no TLS with {}: {error}; {advice}", peer.ip()))
            })
            .ok()
    }

    async fn answer(self: Arc<Self>, request: http::Request<Body>) -> Result<http::Response<Body>, Infallible> {
        let mut grpc = Grpc::new(Raw)
            .accept_compressed(CompressionEncoding::Gzip)
            .accept_compressed(CompressionEncoding::Zstd)
            .max_decoding_message_size(MAX_REQUEST);
        Ok(match request.uri().path() {
            // The empty message says "serving". It does not depend on our sinks, or a loop through Vector could not start.
            HEALTH_CHECK => {
                let serving = service_fn(|_| ready(Ok(Response::new(Vec::new()))));
                Grpc::new(Raw).max_decoding_message_size(1 << 10).unary(serving, request).await
            }
            PUSH_EVENTS => match unknown_coding(&request) {
                Some(status) => self.refuse(status).into_http(),
                // As a stream, the message is ours to read, so that we choose the status if that fails.
                None => {
                    let push = service_fn(|request| Arc::clone(&self).push(request));
                    grpc.client_streaming(push, request.map(|body| self.budget.meter(body))).await
                }
            },
            _ => Status::unimplemented("this is a `vector` source, with the methods PushEvents and HealthCheck")
                .into_http(),
        })
    }

    async fn push(self: Arc<Self>, request: Request<Streaming<Vec<u8>>>) -> Result<Response<Vec<u8>>, Status> {
        let later = |retry: Retry| Status::unavailable(retry.to_string());
        let behind_tls = request.extensions().get::<TlsConnectInfo<Sender>>().map(TlsConnectInfo::get_ref);
        if let Some(sender) = behind_tls.or(request.extensions().get::<Sender>()) {
            sender.get_or_init(|| self.intake.presence());
        }
        self.intake.ready().map_err(later)?;
        let batch = read(request.into_inner()).await.map_err(|status| self.refuse(status))?;
        let _share = self.budget.take(batch.footprint().min(2 * MAX_REQUEST)).map_err(|status| self.refuse(status))?;
        if !batch.is_empty() {
            self.intake.submit(batch).await.map_err(later)?;
        }
        Ok(Response::new(Vec::new()))
    }

    fn refuse(&self, status: Status) -> Status {
        self.complain(
            status.code(),
            format_args!("a request was not taken, and its sender keeps the events: {}", status.message()),
        );
        status
    }

    fn complain(&self, kind: Code, message: std::fmt::Arguments<'_>) {
        self.intake.count_error();
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        warned.retain(|(_, when)| when.elapsed() < WARNING_INTERVAL);
        if warned.iter().all(|(known, _)| *known != kind) {
            warned.push((kind, Instant::now()));
            tracing::warn!("source: {message}");
        }
    }
}

/// tonic would answer UNIMPLEMENTED, on which Vector discards the events.
fn unknown_coding(request: &http::Request<Body>) -> Option<Status> {
    let coding = request
        .headers()
        .get("grpc-encoding")
        .filter(|coding| !matches!(coding.as_bytes(), b"identity" | b"gzip" | b"zstd"))?;
    Some(Status::failed_precondition(format!(
        "it is compressed with {:?}; use gzip, zstd or none",
        excerpt(coding.as_bytes())
    )))
}

/// Every failure has a status on which Vector sends the events again, never one on which it discards them.
async fn read(mut messages: Streaming<Vec<u8>>) -> Result<Batch, Status> {
    let cut = |cause: &str| {
        Status::aborted(format!(
            "it was cut short or damaged ({cause}); if this lasts, check the network and any proxy"
        ))
    };
    let whole = async { Ok::<_, Status>((messages.message().await?, messages.message().await?)) };
    match timeout(READ_TIMEOUT, whole).await.map_err(|_| cut("it took over a minute to arrive"))? {
        Ok((Some(body), None)) => vector::read_request(body).ok_or_else(|| cut("it is not a list of events")),
        Ok(_) => Err(cut("it does not hold exactly one message")),
        Err(status) => Err(match status.code() {
            Code::OutOfRange | Code::ResourceExhausted => Status::resource_exhausted(
                "it is larger than 100 MiB; lower batch.max_bytes or batch.max_events in the `vector` sink",
            ),
            Code::Unavailable => status,
            _ => cut(status.message()),
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::exposure;

    #[test]
    fn warns_beyond_loopback_without_tls() {
        let warns = |address: &str, has_tls| exposure(address.parse().unwrap(), has_tls).is_some();
        assert!(
            ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"].iter().all(|address| warns(address, false) && !warns(address, true))
        );
        assert!(["127.0.0.2:1", "[::1]:1", "[::ffff:127.0.0.1]:1"].iter().all(|address| !warns(address, false)));
    }
}
