//! Sends to a receiver. One request is in flight at a time, since a receiver keeps no order between them.

use std::io::{self, Read};
use std::mem::take;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use flate2::read::GzEncoder;
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HOST};
use hyper::http::uri::PathAndQuery;
use tonic::client::Grpc;
use tonic::codec::CompressionEncoding;
use tonic::metadata::MetadataMap;
use tonic::transport::Channel;

use super::options::Export;
use super::{PROTOBUF, answer, grpc_path, http_path};
use crate::codec::otlp::{Scales, Signal, write_request};
use crate::event::Event;
use crate::host::net::raw::Raw;
use crate::host::net::root_cause;
use crate::runtime::{Delivery, Request, Sink};

/// A request with no answer by then is sent again.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ANSWER: usize = 4 << 20;

pub(super) struct OtlpSink {
    settings: Export,
    scales: Scales,
    grpc: Option<Grpc<Channel>>,
    http: Option<http1::SendRequest<Full<Bytes>>>,
}

impl OtlpSink {
    pub fn new(settings: Export) -> OtlpSink {
        OtlpSink { settings, scales: Scales::default(), grpc: None, http: None }
    }

    async fn over_grpc(&mut self, request: &Request<'_>) -> Result<Delivery, String> {
        let mut grpc = match self.grpc.take() {
            Some(grpc) => grpc,
            None if self.settings.gzips => {
                self.settings.client.grpc("an OTLP receiver").await?.send_compressed(CompressionEncoding::Gzip)
            }
            None => self.settings.client.grpc("an OTLP receiver").await?,
        };
        grpc.ready().await.map_err(|error| format!("the connection failed: {}", root_cause(&error)))?;
        let (signal, body) = write_request(request.events());
        let (size, mut request) = (body.len(), tonic::Request::new(body));
        *request.metadata_mut() = MetadataMap::from_headers(self.settings.headers.clone());
        Ok(match grpc.unary(request, PathAndQuery::from_static(grpc_path(signal)), Raw).await {
            Ok(reply) => {
                self.grpc = Some(grpc);
                answer::taken(reply.get_ref())
            }
            Err(status) => answer::of_grpc(&status, size),
        })
    }

    async fn over_http(&mut self, request: &Request<'_>) -> Result<Delivery, String> {
        let mut http = match self.http.take().filter(|http| !http.is_closed()) {
            Some(http) => http,
            None => {
                let client = &self.settings.client;
                let stream = client
                    .clone()
                    .connect(b"http/1.1")
                    .await
                    .map_err(|error| client.explain(&error, "an OTLP receiver"))?;
                let (http, connection) = http1::handshake(stream).await.map_err(|error| answer::broken(&error))?;
                tokio::spawn(connection);
                http
            }
        };
        let (signal, body) = write_request(request.events());
        let request = self.post(signal, body).map_err(|error| error.to_string())?;
        http.ready().await.map_err(|error| answer::broken(&error))?;
        let (head, body) = http.send_request(request).await.map_err(|error| answer::broken(&error))?.into_parts();
        // The status stands even if the rest of the answer is lost.
        let body = Limited::new(body, MAX_ANSWER).collect().await.ok().map(|body| body.to_bytes());
        self.http = body.is_some().then_some(http);
        Ok(answer::of_http(head.status, &head.headers, &body.unwrap_or_default()))
    }

    fn post(&self, signal: Signal, mut body: Vec<u8>) -> io::Result<hyper::Request<Full<Bytes>>> {
        let Export { client, headers, gzips, .. } = &self.settings;
        let host =
            client.address.strip_suffix(if client.tls.is_some() { ":443" } else { ":80" }).unwrap_or(&client.address);
        let mut post = hyper::Request::post(format!("{}{}", client.path, http_path(signal)))
            .header(HOST, host)
            .header(CONTENT_TYPE, PROTOBUF);
        if *gzips {
            GzEncoder::new(&take(&mut body)[..], flate2::Compression::fast()).read_to_end(&mut body)?;
            post = post.header(CONTENT_ENCODING, "gzip");
        }
        let mut request = post.body(Full::from(body)).map_err(io::Error::other)?;
        request.headers_mut().extend(headers.clone());
        Ok(request)
    }
}

#[async_trait]
impl Sink for OtlpSink {
    fn capacity(&self) -> usize {
        self.settings.max_request_size
    }

    fn begin_request(&mut self) {
        self.scales = Scales::default();
    }

    fn weigh(&mut self, event: Event<'_>) -> Result<usize, String> {
        let added = self.scales.weigh(event, self.capacity())?;
        // A request is of one signal, so an event of another is too heavy to join it.
        Ok(added.unwrap_or(usize::MAX / 2))
    }

    async fn deliver(&mut self, request: &Request<'_>) -> Delivery {
        let sending =
            async { if self.settings.is_http { self.over_http(request).await } else { self.over_grpc(request).await } };
        let sent = tokio::time::timeout(TIMEOUT, sending).await;
        sent.unwrap_or_else(|_| Err(format!("it has not answered for {} s", TIMEOUT.as_secs())))
            .unwrap_or_else(Delivery::Retry)
    }
}
