//! A listening port that serves gRPC and HTTP, with or without TLS, to more senders than there may be descriptors.

use std::convert::Infallible;
use std::future::ready;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::Either;
use futures_util::{FutureExt, StreamExt};
use http_body_util::{BodyExt, Limited};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tonic::Code;
use tonic::body::Body;
use tonic::codegen::http;
use tonic::transport::Server;
use tonic::transport::server::TlsConnectInfo;
use tower::service_fn;

use super::budget::Budget;
use super::slots::{Slot, Slots};
use super::socket::{LARGEST_READ, Socket};
use super::token::Token;
use super::{PING, message, peer, root_cause, tls};
use crate::error::{Error, Result};
use crate::host::descriptors;
use crate::runtime::metrics::Flow;
use crate::runtime::{Connection, Listeners, Stop};
use crate::time::RateLimit;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a stop waits for the requests in flight. One that is cut off is sent again, and recognised.
const GRACE: Duration = Duration::from_secs(2);

/// Lets a usual request come with no pause for flow control.
const WINDOW: u32 = 4 << 20;

/// gRPC's own health check, which Kubernetes and load balancers call.
const HEALTH_CHECK: &str = "/grpc.health.v1.Health/Check";

pub(crate) struct Listener {
    listener: TcpListener,
    pub address: SocketAddr,
    tls: Option<TlsAcceptor>,
    token: Option<Token>,
}

impl Listener {
    pub async fn bind(settings: &peer::Server, listeners: &mut Listeners) -> Result<Listener> {
        let tls = settings.tls.as_ref().map(tls::acceptor).transpose()?;
        let bound = listeners.bind(&settings.address).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (address, listener) = bound.map_err(|error| {
            Error::Failed(format!(
                "cannot listen on {}: {error}; give the source a free port on an address of this machine",
                settings.address
            ))
        })?;
        if is_open_to_all(address, settings) {
            let clear = if tls.is_some() { "" } else { " without TLS" };
            tracing::warn!(
                "the source listens on {address}{clear}, and anyone who can reach it can send events; demand a client certificate \
                 with ca_file in tls, set token if the source is http or otlp, or listen on 127.0.0.1"
            );
        } else if tls.is_none() && !is_loopback(address) {
            tracing::info!("the source has no tls, so the token and the events cross the network in the clear");
        }
        Ok(Listener { listener, address, tls, token: settings.token.clone() })
    }

    /// Gives each request to `answer`, until the `stop`.
    pub async fn serve<F: Future<Output = http::Response<Body>> + Send + 'static>(
        self,
        reception: &Arc<Reception>,
        stop: &Stop,
        answer: impl Fn(http::Request<Body>) -> F + Clone + Send + 'static,
    ) -> Result<()> {
        let (token, guard) = (self.token.clone(), reception.clone());
        let service = service_fn(move |request: http::Request<Body>| {
            // Health does not depend on our sinks, or a loop through another stage could not start.
            let answered = if request.uri().path() == HEALTH_CHECK {
                Either::Left(Either::Left(answer_probe(request, &[0x08, 1])))
            } else if token.as_ref().is_some_and(|token| !token.admits(request.headers())) {
                Either::Left(Either::Right(ready(guard.turn_away(request))))
            } else {
                Either::Right(answer(request))
            };
            answered.map(Ok::<_, Infallible>)
        });
        let server = Server::builder()
            .accept_http1(true)
            .initial_stream_window_size(WINDOW)
            .initial_connection_window_size(WINDOW)
            .max_frame_size(LARGEST_READ as u32)
            .http2_keepalive_interval(Some(PING))
            .http2_keepalive_timeout(Some(PING));
        let connections = futures_util::stream::repeat(()).then(|()| reception.accept(&self.listener)).boxed();
        let serving = match &self.tls {
            None => server
                .serve_with_incoming_shutdown(
                    service,
                    connections.map(|(connection, _)| Ok::<_, Infallible>(connection)),
                    stop.requested(),
                )
                .boxed(),
            Some(tls) => {
                let handshakes = connections.map(|(connection, peer)| reception.handshake(tls, connection, peer));
                let connections =
                    handshakes.buffer_unordered(reception.slots.limit).filter_map(ready).map(Ok::<_, Infallible>);
                server.serve_with_incoming_shutdown(service, connections.boxed(), stop.requested()).boxed()
            }
        };
        tokio::select! {
            served = serving => served.map_err(|error| Error::Failed(format!("cannot serve on {}: {}", self.address, root_cause(&error)))),
            () = async { stop.requested().await; sleep(GRACE).await } => Ok(()),
        }
    }
}

fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

fn is_open_to_all(address: SocketAddr, settings: &peer::Server) -> bool {
    !is_loopback(address) && settings.token.is_none() && settings.tls.as_ref().is_none_or(|tls| tls.ca_file.is_none())
}

/// What all the ports of one source share: the room for connections and requests, and the limits on warnings.
pub(crate) struct Reception {
    pub budget: Budget,
    slots: Slots,
    flow: Arc<Flow>,
    warned: Mutex<HashMap<Code, RateLimit>>,
}

impl Reception {
    pub fn new(flow: Arc<Flow>) -> Arc<Reception> {
        Arc::new(Reception {
            budget: Budget::default(),
            slots: Slots::new(descriptors::for_inputs()),
            flow,
            warned: Mutex::default(),
        })
    }

    /// Answers a request that lacks the token.
    fn turn_away(&self, request: http::Request<Body>) -> http::Response<Body> {
        const CAUSE: &str = "it lacks the right token; send the header Authorization: Bearer with the source's `token`";
        let peer = slot_of(&request).map(|slot| format!(" from {}", slot.connection.peer)).unwrap_or_default();
        self.complain(Code::PermissionDenied, format_args!("a request{peer} was not taken: {CAUSE}"));
        let kind = request.headers().get(http::header::CONTENT_TYPE);
        if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc")) {
            return tonic::Status::unauthenticated(CAUSE).into_http();
        }
        message::discard(request.into_body());
        message::refusal(http::StatusCode::UNAUTHORIZED, CAUSE)
    }

    async fn accept(&self, listener: &TcpListener) -> (Socket, SocketAddr) {
        loop {
            match listener.accept().await.and_then(|accepted| accepted.0.set_nodelay(true).map(|()| accepted)) {
                Ok((stream, peer)) => return (Socket::new(stream, self.slot(peer).await), peer),
                Err(error) => self.complain(Code::Unknown, format_args!("cannot accept a connection: {error}")),
            }
            // Out of file descriptors, the next try would fail at once.
            sleep(Duration::from_millis(100)).await;
        }
    }

    async fn slot(&self, peer: SocketAddr) -> Arc<Slot> {
        loop {
            if let Some(slot) = self.slots.take(peer) {
                return slot;
            }
            let advice = "the idlest are closed to make room; raise the hard limit on open files (LimitNOFILE), or run more instances";
            self.warn(
                Code::AlreadyExists,
                format_args!("{} connections are open, which is the limit; {advice}", self.slots.limit),
            );
            sleep(Duration::from_millis(2)).await;
        }
    }

    async fn handshake(&self, tls: &TlsAcceptor, connection: Socket, peer: SocketAddr) -> Option<TlsStream<Socket>> {
        let shaken = timeout(HANDSHAKE_TIMEOUT, tls.accept(connection)).await.unwrap_or_else(|late| Err(late.into()));
        let advice = "the sender must use TLS (for Vector, tls.enabled), must trust our certificate, and must show one of its own if `ca_file` is set here";
        shaken
            .inspect_err(|error| {
                let advice = tls::advice(&error.to_string()).unwrap_or(advice);
                self.complain(Code::Unauthenticated, format_args!("no TLS with {}: {error}; {advice}", peer.ip()))
            })
            .ok()
    }

    /// Counts and warns of a request that was not taken. Warnings are limited for each `kind`.
    pub fn complain(&self, kind: Code, message: std::fmt::Arguments<'_>) {
        self.flow.errors.add(1);
        self.warn(kind, message);
    }

    fn warn(&self, kind: Code, message: std::fmt::Arguments<'_>) {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        warned.entry(kind).or_default().warn(|| format!("source: {message}"));
    }
}

fn slot_of(request: &http::Request<Body>) -> Option<&Arc<Slot>> {
    let behind_tls = request.extensions().get::<TlsConnectInfo<Arc<Slot>>>().map(TlsConnectInfo::get_ref);
    behind_tls.or(request.extensions().get())
}

/// Notes that a request's connection is in use.
pub(crate) fn note_request(request: &http::Request<Body>) -> Connection {
    let Some(slot) = slot_of(request) else { return Connection::default() };
    slot.note_request();
    slot.connection.clone()
}

/// Answers a health check. It reads the request first, since some clients take an earlier answer for a failure.
pub(crate) async fn answer_probe(request: http::Request<Body>, status: &[u8]) -> http::Response<Body> {
    let _ = timeout(HANDSHAKE_TIMEOUT, Limited::new(request.into_body(), 1 << 10).collect()).await;
    message::answer(status)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::{Node, Value};

    #[test]
    fn beyond_loopback_only_a_token_or_a_client_certificate_protects() {
        let identity = peer::KeyPair { crt_file: "a".into(), key_file: "b".into() };
        let tls = |ca_file: Option<&str>| {
            Some(peer::ServerTls { identity: identity.clone(), ca_file: ca_file.map(Into::into) })
        };
        let token = Token::read(&Node::flag(Value::Text("opensesame".into()))).ok();
        let is_open = |address: &str, tls, token| {
            is_open_to_all(address.parse().unwrap(), &peer::Server { address: address.into(), tls, token })
        };
        for address in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"] {
            assert!(is_open(address, None, None) && is_open(address, tls(None), None));
            assert!(!is_open(address, tls(Some("ca")), None) && !is_open(address, None, token.clone()));
        }
        assert!(["127.0.0.2:1", "[::1]:1", "[::ffff:127.0.0.1]:1"].iter().all(|address| !is_open(address, None, None)));
    }
}
