//! Receives from `vector` sinks, and answers each request as soon as the journal has it.

use std::convert::Infallible;
use std::future::ready;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use foldhash::HashMap;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http_body_util::{BodyExt, Limited};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tonic::body::Body;
use tonic::codegen::http;
use tonic::transport::Server;
use tonic::transport::server::{Connected, TlsConnectInfo};
use tonic::{Code, Status};
use tower::service_fn;

use super::budget::Budget;
use super::{HEALTH_CHECK, PUSH_EVENTS, STANDARD_HEALTH_CHECK, message};
use crate::codec::vector::{self, MAX_REQUEST};
use crate::error::{Error, Result};
use crate::host::descriptors;
use crate::host::net::seats::{Seat, Seats};
use crate::host::net::socket::Socket;
use crate::host::net::{PING, peer, root_cause, tls};
use crate::runtime::{Intake, Listeners, Retry, Source, Stop};
use crate::time::RateLimit;

/// Vector gives up on a request after this long, too.
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a stop waits for the requests in flight. One that is cut off is sent again, and recognised.
const GRACE: Duration = Duration::from_secs(2);

/// Lets a usual request come in few frames, with no pause for flow control.
const WINDOW: u32 = 4 << 20;
const FRAME: u32 = 256 << 10;

pub(super) struct VectorSource {
    listener: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
}

impl VectorSource {
    pub async fn bind(settings: &peer::Server, listeners: &mut Listeners) -> Result<VectorSource> {
        let tls = settings.tls.as_ref().map(tls::acceptor).transpose()?;
        let bound = listeners.bind(&settings.address).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (address, listener) = bound.map_err(|error| {
            Error::Failed(format!(
                "cannot listen on {}: {error}; give the source a free port on an address of this machine",
                settings.address
            ))
        })?;
        if let Some(warning) = exposure(address, tls.is_some()) {
            tracing::warn!("{warning}");
        }
        Ok(VectorSource { listener, address, tls })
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
impl Source for VectorSource {
    async fn run(self: Box<Self>, mut intakes: Vec<Intake>, stop: Stop) -> Result<()> {
        let VectorSource { listener, address, tls } = *self;
        let receiver = Arc::new(Receiver {
            intake: intakes.remove(0),
            budget: Budget::default(),
            seats: Seats::new(descriptors::for_inputs()),
            warned: Mutex::default(),
        });
        tracing::info!("listening for Vector on {address}");
        let connections = futures_util::stream::repeat(()).then(|()| receiver.accept(&listener)).boxed();
        let served = match &tls {
            None => serve(connections.map(|(connection, _)| connection).boxed(), &receiver, &stop).await,
            Some(tls) => {
                let handshakes = connections.map(|(connection, peer)| receiver.handshake(tls, connection, peer));
                serve(handshakes.buffer_unordered(receiver.seats.limit).filter_map(ready).boxed(), &receiver, &stop)
                    .await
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
    seats: Seats,
    warned: Mutex<HashMap<Code, RateLimit>>,
}

impl Receiver {
    async fn accept(&self, listener: &TcpListener) -> (Socket, SocketAddr) {
        loop {
            match listener.accept().await.and_then(|accepted| accepted.0.set_nodelay(true).map(|()| accepted)) {
                Ok((stream, peer)) => return (Socket::new(stream, self.seat().await), peer),
                Err(error) => self.complain(Code::Unknown, format_args!("cannot accept a connection: {error}")),
            }
            // Out of file descriptors, the next try would fail at once.
            sleep(Duration::from_millis(100)).await;
        }
    }

    async fn seat(&self) -> Arc<Seat> {
        loop {
            if let Some(seat) = self.seats.take() {
                return seat;
            }
            let advice = "the idlest are closed to make room; raise the hard limit on open files (LimitNOFILE), or run more instances";
            self.warn(
                Code::AlreadyExists,
                format_args!("{} connections are open, which is the limit; {advice}", self.seats.limit),
            );
            sleep(Duration::from_millis(2)).await;
        }
    }

    async fn handshake(&self, tls: &TlsAcceptor, connection: Socket, peer: SocketAddr) -> Option<TlsStream<Socket>> {
        let shaken = timeout(HANDSHAKE_TIMEOUT, tls.accept(connection)).await.unwrap_or_else(|late| Err(late.into()));
        let advice = "its sink needs tls.enabled, must trust our certificate, and must show one of its own if `ca_file` is set here";
        shaken
            .inspect_err(|error| {
                let advice = tls::advice(&error.to_string()).unwrap_or(advice);
                self.complain(Code::Unauthenticated, format_args!("no TLS with {}: {error}; {advice}", peer.ip()))
            })
            .ok()
    }

    async fn answer(self: Arc<Self>, request: http::Request<Body>) -> Result<http::Response<Body>, Infallible> {
        // Health does not depend on our sinks, or a loop through Vector could not start. "Serving" is 0 for Vector, 1 for gRPC.
        Ok(match request.uri().path() {
            HEALTH_CHECK => answer_probe(request, &[]).await,
            STANDARD_HEALTH_CHECK => answer_probe(request, &[0x08, 1]).await,
            PUSH_EVENTS => self.push(request).await.map_or_else(Status::into_http, |()| message::answer(&[])),
            _ => Status::unimplemented("this is a `vector` source, with the methods PushEvents and HealthCheck")
                .into_http(),
        })
    }

    async fn push(&self, request: http::Request<Body>) -> Result<(), Status> {
        let later = |retry: Retry| Status::unavailable(retry.to_string());
        let behind_tls = request.extensions().get::<TlsConnectInfo<Arc<Seat>>>().map(TlsConnectInfo::get_ref);
        if let Some(seat) = behind_tls.or(request.extensions().get()) {
            seat.note_request(|| self.intake.presence());
        }
        self.intake.ready().map_err(later)?;
        let read = async {
            let whole = timeout(READ_TIMEOUT, message::read(request, &self.budget)).await;
            let (bytes, mut share) = whole.map_err(|_| message::damaged("it took over a minute to arrive"))??;
            let size = bytes.len();
            let batch = vector::read_request(bytes).ok_or_else(|| message::damaged("it is not a list of events"))?;
            share.grow(size_of_val(&batch.spans[..]).min(2 * MAX_REQUEST - size))?;
            Ok((batch, share))
        };
        let (batch, _share) = read.await.map_err(|status| self.refuse(status))?;
        if batch.is_empty() { Ok(()) } else { self.intake.submit(batch).await.map_err(later) }
    }

    fn refuse(&self, status: Status) -> Status {
        self.complain(
            status.code(),
            format_args!("a request was not taken, and its sender keeps the events: {}", status.message()),
        );
        status
    }

    fn complain(&self, kind: Code, message: std::fmt::Arguments<'_>) {
        self.intake.flow.errors.add(1);
        self.warn(kind, message);
    }

    fn warn(&self, kind: Code, message: std::fmt::Arguments<'_>) {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        warned.entry(kind).or_default().warn(|| format!("source: {message}"));
    }
}

/// It reads the request first, since some clients take an earlier answer for a failure.
async fn answer_probe(request: http::Request<Body>, status: &[u8]) -> http::Response<Body> {
    let _ = timeout(READ_TIMEOUT, Limited::new(request.into_body(), 1 << 10).collect()).await;
    message::answer(status)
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
