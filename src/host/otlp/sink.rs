//! Sends to a receiver. One request is in flight at a time, since a receiver keeps no order between them.

use async_trait::async_trait;
use hyper::http::uri::PathAndQuery;
use tonic::codec::CompressionEncoding;
use tonic::metadata::MetadataMap;

use super::options::{Export, Protocol};
use super::{PROTOBUF, answer, grpc_path, http_path};
use crate::codec::otlp::{Scales, write_request};
use crate::event::{Event, OrderedBy};
use crate::host::net::answer::in_time;
use crate::host::net::client::{GrpcClient, NotGrpc};
use crate::host::net::http::{Endpoint, HttpClient};
use crate::host::net::message::Coding;
use crate::host::net::raw::Raw;
use crate::runtime::{Delivery, Request, Sink};

pub(super) struct OtlpSink {
    settings: Export,
    scales: Scales,
    ordered_by: OrderedBy,
    grpc: Option<GrpcClient>,
    http: HttpClient,
}

impl OtlpSink {
    pub fn new(settings: Export, ordered_by: OrderedBy) -> OtlpSink {
        let endpoint = Endpoint { client: settings.client.clone(), headers: settings.headers.clone() };
        let http = HttpClient::new(endpoint, "an OTLP receiver");
        OtlpSink { settings, ordered_by, scales: Scales::default(), grpc: None, http }
    }

    /// An error says that no answer in this protocol came.
    async fn over(&mut self, protocol: Protocol, request: &Request<'_>) -> Result<Delivery, Delivery> {
        match protocol {
            Protocol::Grpc => self.over_grpc(request).await,
            Protocol::Http => self.over_http(request).await.map_err(Delivery::retry),
        }
    }

    /// Until a request has been taken, a receiver that does not speak the likelier protocol is asked in the other.
    async fn over_either(&mut self, request: &Request<'_>) -> Delivery {
        let Export { protocol: likelier, is_protocol_known, .. } = self.settings;
        let (protocol, delivery) = match self.over(likelier, request).await {
            Err(failure) if !is_protocol_known => {
                (likelier.other(), self.over(likelier.other(), request).await.unwrap_or(failure))
            }
            Ok(delivery) | Err(delivery) => (likelier, delivery),
        };
        if matches!(delivery, Delivery::Confirmed | Delivery::Partial(..)) {
            (self.settings.protocol, self.settings.is_protocol_known) = (protocol, true);
        }
        delivery
    }

    async fn over_grpc(&mut self, request: &Request<'_>) -> Result<Delivery, Delivery> {
        let mut grpc = match self.grpc.take() {
            Some(grpc) => grpc,
            None => {
                let grpc = self.settings.client.grpc("an OTLP receiver").await.map_err(Delivery::retry)?;
                if self.settings.gzips { grpc.send_compressed(CompressionEncoding::Gzip) } else { grpc }
            }
        };
        grpc.ready().await.map_err(|error| Delivery::retry(answer::broken(&error)))?;
        let (signal, body) = write_request(request.events(), &self.ordered_by);
        let mut request = tonic::Request::new(body);
        *request.metadata_mut() = MetadataMap::from_headers(self.settings.headers.clone());
        let delivery = match grpc.unary(request, PathAndQuery::from_static(grpc_path(signal)), Raw).await {
            Ok(reply) => answer::taken(reply.get_ref()),
            Err(status) if std::error::Error::source(&status).is_none() => answer::of_grpc(&status),
            // A proxy whose receiver is away would answer in the same way to either protocol.
            Err(status) if NotGrpc::behind(&status).is_some_and(|answer| answer.status.is_server_error()) => {
                return Ok(answer::of_grpc(&status));
            }
            Err(status) => return Err(answer::of_grpc(&status)),
        };
        // A new connection may reach another instance, which is not away.
        self.grpc = (!matches!(delivery, Delivery::Unavailable(..) | Delivery::Denied(_))).then_some(grpc);
        Ok(delivery)
    }

    async fn over_http(&mut self, request: &Request<'_>) -> Result<Delivery, String> {
        let (signal, body) = write_request(request.events(), &self.ordered_by);
        let Export { client, gzips, .. } = &self.settings;
        let target = format!("{}{}", client.path, http_path(signal));
        let (head, body) = self.http.post(&target, PROTOBUF, body, gzips.then_some(Coding::Gzip)).await?;
        Ok(answer::of_http(head.status, &head.headers, body.as_deref()))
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
        let added = self.scales.weigh(event, &self.ordered_by, self.capacity())?;
        // A request is of one signal, so an event of another is too heavy to join it.
        Ok(added.unwrap_or(usize::MAX / 2))
    }

    async fn deliver(&mut self, request: &Request<'_>) -> Delivery {
        in_time(self.over_either(request)).await
    }
}
