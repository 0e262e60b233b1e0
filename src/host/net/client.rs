//! Connections to a receiver. Each reads the certificates anew, so it has the latest.

use std::io;
use std::io::ErrorKind::{ConnectionRefused, HostUnreachable, NetworkUnreachable};
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderMap};
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::rustls::pki_types::ServerName;
use tonic::Status;
use tonic::body::Body;
use tonic::client::Grpc;
use tonic::codec::CompressionEncoding;
use tonic::transport::{Channel, Endpoint};
use tower::util::MapResult;
use tower::{ServiceExt, service_fn};

use super::peer::Client;
use super::{PING, causes, root_cause, tls};
use crate::error::Result;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// A gRPC connection, on which an answer that is not gRPC's fails with [`NotGrpc`].
pub(crate) type GrpcClient = Grpc<MapResult<Channel, CheckAnswer>>;
type CheckAnswer = fn(Result<Response<Body>, tonic::transport::Error>) -> Result<Response<Body>, NoAnswer>;

#[derive(Debug, thiserror::Error)]
#[error("no answer in gRPC came")]
pub(crate) enum NoAnswer {
    Broken(#[from] tonic::transport::Error),
    NotGrpc(#[source] NotGrpc),
}

/// An answer in plain HTTP, as from a proxy. The library would make a status of it that looks like the receiver's own.
#[derive(Debug, thiserror::Error)]
#[error("it answered {status}, and not in gRPC")]
pub(crate) struct NotGrpc {
    pub status: StatusCode,
    pub headers: HeaderMap,
}

impl NotGrpc {
    pub fn behind(status: &Status) -> Option<&NotGrpc> {
        causes(status).find_map(|cause| cause.downcast_ref())
    }
}

fn check_answer(answer: Result<Response<Body>, tonic::transport::Error>) -> Result<Response<Body>, NoAnswer> {
    let answer = answer?;
    let kind = answer.headers().get(CONTENT_TYPE).map_or(&[][..], |kind| kind.as_bytes());
    if kind.starts_with(b"application/grpc") || answer.headers().contains_key(Status::GRPC_STATUS) {
        return Ok(answer);
    }
    Err(NoAnswer::NotGrpc(NotGrpc { status: answer.status(), headers: answer.into_parts().0.headers }))
}

impl Client {
    /// Fails if the files that it names cannot be used.
    pub fn check(&self) -> Result<()> {
        self.tls.iter().try_for_each(|tls| tls::connector(tls, b"h2").map(drop))
    }

    pub fn origin(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// `protocol` is offered in the handshake, and spoken whether or not the server names it.
    pub async fn connect(self, protocol: &[u8]) -> io::Result<TokioIo<Box<dyn Stream>>> {
        let connecting = async {
            let stream = TcpStream::connect(&self.address).await?;
            stream.set_nodelay(true)?;
            let Some(tls) = &self.tls else { return io::Result::Ok(Box::new(stream) as Box<dyn Stream>) };
            let host = self.address.rsplit_once(':').map_or("", |(host, _)| host.trim_matches(['[', ']']));
            let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
            Ok(Box::new(tls::connector(tls, protocol)?.connect(name, stream).await?))
        };
        tokio::time::timeout(CONNECT_TIMEOUT, connecting).await?.map(TokioIo::new)
    }

    /// `receiver` names what should listen there, for the message of a failure.
    pub async fn grpc(&self, receiver: &str) -> Result<GrpcClient, String> {
        let client = self.clone();
        let connecting = async {
            // The connector does the TLS, so the library is not told of it.
            let origin = Endpoint::from_shared(self.origin())?.uri().clone();
            let endpoint = Endpoint::from_shared(format!("http://{}", self.address))?.origin(origin);
            let endpoint = endpoint.http2_keep_alive_interval(PING).keep_alive_timeout(PING);
            endpoint.connect_with_connector(service_fn(move |_| client.clone().connect(b"h2"))).await
        };
        let channel = connecting.await.map_err(|error| self.explain(&error, receiver))?;
        // A receiver may answer in the coding that it was asked in.
        Ok(Grpc::new(channel.map_result(check_answer as CheckAnswer)).accept_compressed(CompressionEncoding::Gzip))
    }

    /// Why a connection could not be made, and what to check.
    pub fn explain(&self, error: &(dyn std::error::Error + 'static), receiver: &str) -> String {
        let is_unreachable = causes(error)
            .filter_map(|cause| cause.downcast_ref::<io::Error>())
            .any(|error| matches!(error.kind(), ConnectionRefused | HostUnreachable | NetworkUnreachable));
        let (cause, with) = (root_cause(error), if self.tls.is_none() || is_unreachable { "" } else { ", with TLS" });
        let advice =
            tls::advice(&cause).map_or_else(|| format!("check that {receiver} listens there{with}"), str::to_owned);
        format!("cannot connect: {cause}; {advice}")
    }
}
