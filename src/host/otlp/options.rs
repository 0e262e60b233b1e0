//! The options of an `otlp` source or sink.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use hyper::header::HeaderMap;

use super::http_path;
use super::sink::OtlpSink;
use super::source::OtlpSource;
use crate::codec::otlp::Signal;
use crate::error::Result;
use crate::host::net::http;
use crate::host::net::peer::{CLIENT_TLS, Client, SERVER_TLS, Server};
use crate::host::net::server::Listener;
use crate::host::net::token::TOKEN;
use crate::options::{Kind, Setting, Shape, Table, option, read};
use crate::runtime::{Feed, Listeners, Needs, Sink, SinkSettings, SinkType, Source, SourceSettings, SourceType};
use crate::transform::SenderKind;

const SOURCE: &[Setting] = &[
    option("address", Shape::Text, "The host and port to listen on, such as 127.0.0.1:4317; it takes gRPC and HTTP"),
    option("http_address", Shape::Text, "A second such port, as 127.0.0.1:4318 for HTTP senders; give either or both"),
    TOKEN,
    SERVER_TLS,
];

const SINK: &[Setting] = &[
    option("address", Shape::Text, "The receiver's host and port; for HTTP, also a URL up to /v1").required(),
    option("protocol", Shape::Choice(&["grpc", "http"]), "How requests are sent")
        .unless_set("http if the address has a path, else whichever the receiver speaks"),
    option("headers", Shape::Secrets, "Headers for each request; their values reach no log"),
    option("compression", Shape::Choice(&["gzip", "none"]), "How requests are compressed").default("gzip"),
    option("max_request_size", Shape::Size, "The most that a request holds, before compression").default("4M"),
    CLIENT_TLS,
];

pub(crate) fn source_type() -> SourceType {
    let read = |table: &Table<'_>| -> Arc<dyn SourceSettings> {
        let given = ["address", "http_address"].into_iter().filter(|option| table.has(option));
        let mut servers: Vec<Server> =
            given.map(|option| Server::read(table, option, "\"127.0.0.1:4317\"").with_token(table)).collect();
        if servers.is_empty() {
            table.refuse("address", "it or http_address is required; for example, address = \"127.0.0.1:4317\"");
        }
        // Each port speaks both protocols.
        servers.dedup_by(|a, b| a.address == b.address && !a.address.ends_with(":0"));
        Arc::new(Listen(servers))
    };
    SourceType {
        kind: Kind::new("otlp", "Receives OpenTelemetry's logs, metrics and traces", &[SOURCE]),
        is_journaled: true,
        read: Arc::new(read),
    }
}

pub(crate) fn sink_type() -> SinkType {
    SinkType::new("otlp", "Sends to an OpenTelemetry receiver", SINK, |table| {
        let mut client = Client::read(table, "\"127.0.0.1:4317\"", |path| {
            path.bytes().all(|byte| byte.is_ascii_graphic() && !b"?#".contains(&byte))
        });
        let written = table.choice("protocol", &[("grpc", Protocol::Grpc), ("http", Protocol::Http)]);
        let known = written.or((!client.path.is_empty()).then_some(Protocol::Http));
        let likelier = if client.address.ends_with(":4318") { Protocol::Http } else { Protocol::Grpc };
        if known == Some(Protocol::Grpc) && !client.path.is_empty() {
            table.refuse("address", "gRPC takes no path; remove it, or set protocol = \"http\"");
        }
        // A receiver's documents often give the URL of one signal.
        let base = Signal::ALL.into_iter().find_map(|signal| client.path.strip_suffix(http_path(signal))).map(str::len);
        client.path.truncate(base.unwrap_or(usize::MAX));
        Arc::new(Export {
            client,
            protocol: known.unwrap_or(likelier),
            is_protocol_known: known.is_some(),
            headers: table.get("headers", http::headers).unwrap_or_default(),
            gzips: table.choice("compression", &[("gzip", true)]).is_some(),
            max_request_size: table.value("max_request_size", read::modest_size),
        })
    })
}

struct Listen(Vec<Server>);

#[async_trait]
impl SourceSettings for Listen {
    fn senders(&self) -> SenderKind {
        SenderKind::Resources
    }

    async fn open(&self, needs: Needs, listeners: &mut Listeners) -> Result<Box<dyn Source>> {
        let mut bound = Vec::new();
        for server in &self.0 {
            bound.push(Listener::bind(server, listeners).await?);
        }
        Ok(Box::new(OtlpSource { listeners: bound, taken: needs.signals }))
    }

    fn signals(&self) -> Vec<&'static str> {
        Signal::ALL.map(Signal::name).into()
    }

    fn refuse_loop(&self, sink: &dyn SinkSettings) -> Option<(&'static str, &'static str)> {
        let Export { client, .. } = (sink as &dyn Any).downcast_ref()?;
        (!client.address.is_empty() && self.0.iter().any(|server| server.address == client.address))
            .then_some(("address", "that is where the [source] listens; give the port of the next receiver"))
    }

    fn has_certificates(&self) -> bool {
        self.0.iter().any(|server| server.tls.is_some())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    Grpc,
    Http,
}

impl Protocol {
    pub fn other(self) -> Protocol {
        if self == Protocol::Grpc { Protocol::Http } else { Protocol::Grpc }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Export {
    pub client: Client,
    pub protocol: Protocol,
    /// Whether the configuration settles the protocol. If not, `protocol` is only the likelier one.
    pub is_protocol_known: bool,
    pub headers: HeaderMap,
    pub gzips: bool,
    pub max_request_size: usize,
}

#[async_trait]
impl SinkSettings for Export {
    fn place(&self) -> Option<String> {
        Some(format!("{}{}", self.client.address, self.client.path))
    }

    fn tenant(&self) -> Vec<u8> {
        http::header_lines(&self.headers)
    }

    async fn open(&self, feed: &Feed) -> Result<Box<dyn Sink>> {
        self.client.check()?;
        Ok(Box::new(OtlpSink::new(self.clone(), feed.ordered_by.clone())))
    }

    fn has_certificates(&self) -> bool {
        self.client.tls.is_some()
    }
}
