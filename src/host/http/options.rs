//! The options of an `http` source or sink.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;

use super::sink::HttpSink;
use super::source::HttpSource;
use crate::codec::text;
use crate::error::Result;
use crate::host::net::http::{self, Endpoint};
use crate::host::net::message::Coding;
use crate::host::net::peer::{CLIENT_TLS, SERVER_TLS, Server};
use crate::host::net::server::Listener;
use crate::host::net::token::TOKEN;
use crate::options::{Kind, Setting, Shape, Table, option, read};
use crate::runtime::{Feed, Listeners, Needs, Sink, SinkSettings, SinkType, Source, SourceSettings, SourceType};
use crate::transform::SenderKind;

const SOURCE: &[Setting] = &[
    option("address", Shape::Text, "The host and port to listen on, such as 127.0.0.1:8080").required(),
    option("codec", Shape::Choice(&["json", "text"]), "What a request's body holds")
        .unless_set("json; text with a pattern"),
    option("pattern", Shape::Text, "Text: a regular expression whose named groups become fields"),
    TOKEN,
    SERVER_TLS,
];

const SINK: &[Setting] = &[
    option("address", Shape::Text, "The URL to post to, with its path and its query").required(),
    option("codec", Shape::Choice(&["json", "json_array"]), "Whether a request is JSON lines or one array")
        .default("json"),
    option("headers", Shape::Secrets, "Headers for each request; their values reach no log"),
    option("compression", Shape::Choice(&["none", "gzip", "zstd"]), "How requests are compressed").default("none"),
    option("max_request_size", Shape::Size, "The most that a request holds, before compression").default("4M"),
    CLIENT_TLS,
];

pub(crate) fn source_type() -> SourceType {
    let read = |table: &Table<'_>| -> Arc<dyn SourceSettings> {
        let codec = table.word("codec");
        if codec == Some("json") {
            table.forbid(&["pattern"], "it is for text; remove it, or set codec = \"text\"");
        }
        let pattern = table.get("pattern", text::pattern).map(|pattern| pattern.as_str().to_owned());
        Arc::new(Listen {
            server: Server::read(table, "address", "\"127.0.0.1:8080\"").with_token(table),
            pattern: pattern.or((codec == Some("text")).then(String::new)),
        })
    };
    SourceType {
        kind: Kind::new("http", "Receives JSON or text that is posted to it", &[SOURCE]),
        is_journaled: true,
        read: Arc::new(read),
    }
}

pub(crate) fn sink_type() -> SinkType {
    SinkType::new("http", "Posts JSON to a URL", SINK, |table| {
        let mut endpoint = Endpoint::read(table, "address", "tls", "\"http://127.0.0.1:8123/events\"");
        endpoint.headers.extend(table.get("headers", http::headers).unwrap_or_default());
        Arc::new(Post {
            endpoint,
            is_array: table.word("codec") == Some("json_array"),
            coding: table.choice("compression", &[("gzip", Coding::Gzip), ("zstd", Coding::Zstd)]),
            max_request_size: table.value("max_request_size", read::modest_size),
        })
    })
}

struct Listen {
    server: Server,
    /// `None` if bodies are JSON. It is empty for text that has no pattern.
    pattern: Option<String>,
}

#[async_trait]
impl SourceSettings for Listen {
    fn senders(&self) -> SenderKind {
        SenderKind::Hosts
    }

    async fn open(&self, _: Needs, listeners: &mut Listeners) -> Result<Box<dyn Source>> {
        Ok(Box::new(HttpSource {
            listener: Listener::bind(&self.server, listeners).await?,
            pattern: self.pattern.clone(),
        }))
    }

    fn refuse_loop(&self, sink: &dyn SinkSettings) -> Option<(&'static str, &'static str)> {
        let Post { endpoint: Endpoint { client, .. }, .. } = (sink as &dyn Any).downcast_ref()?;
        (!client.address.is_empty() && client.address == self.server.address)
            .then_some(("address", "that is where the [source] listens; give the URL of the next receiver"))
    }

    fn has_certificates(&self) -> bool {
        self.server.tls.is_some()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Post {
    pub endpoint: Endpoint,
    pub is_array: bool,
    pub coding: Option<Coding>,
    pub max_request_size: usize,
}

#[async_trait]
impl SinkSettings for Post {
    fn place(&self) -> Option<String> {
        Some(self.endpoint.place())
    }

    fn tenant(&self) -> Vec<u8> {
        [self.endpoint.client.path.as_bytes(), &http::header_lines(&self.endpoint.headers)].concat()
    }

    async fn open(&self, _: &Feed) -> Result<Box<dyn Sink>> {
        self.endpoint.client.check()?;
        Ok(Box::new(HttpSink::new(self.clone())))
    }

    fn has_certificates(&self) -> bool {
        self.endpoint.client.tls.is_some()
    }
}
