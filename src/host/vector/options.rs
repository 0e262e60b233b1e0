//! The options of a `vector` source or sink.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;

use super::sink::VectorSink;
use super::source::VectorSource;
use crate::error::Result;
use crate::host::net::peer::{CLIENT_TLS, Client, SERVER_TLS, Server};
use crate::host::net::server::Listener;
use crate::options::{Kind, Setting, Shape, option};
use crate::runtime::{Feed, Listeners, Needs, Sink, SinkSettings, SinkType, Source, SourceSettings, SourceType};
use crate::transform::SenderKind;

const SOURCE: &[Setting] =
    &[option("address", Shape::Text, "The host and port to listen on, such as 127.0.0.1:6000").required(), SERVER_TLS];

const SINK: &[Setting] = &[
    option("address", Shape::Text, "The host and port of Vector's `vector` source, such as 127.0.0.1:6001").required(),
    CLIENT_TLS,
];

pub(crate) fn source_type() -> SourceType {
    SourceType {
        kind: Kind::new("vector", "Receives from Vector's vector sink", &[SOURCE]),
        is_journaled: true,
        read: Arc::new(|table| Arc::new(Listen(Server::read(table, "address", "\"127.0.0.1:6000\"")))),
    }
}

pub(crate) fn sink_type() -> SinkType {
    SinkType::new("vector", "Sends to Vector's vector source", SINK, |table| {
        Arc::new(Connect(Client::read(table, "\"127.0.0.1:6001\"", |_| false)))
    })
}

struct Listen(Server);

#[async_trait]
impl SourceSettings for Listen {
    fn senders(&self) -> SenderKind {
        SenderKind::Hosts
    }

    async fn open(&self, _: Needs, listeners: &mut Listeners) -> Result<Box<dyn Source>> {
        Ok(Box::new(VectorSource(Listener::bind(&self.0, listeners).await?)))
    }

    fn refuse_loop(&self, sink: &dyn SinkSettings) -> Option<(&'static str, &'static str)> {
        let Connect(Client { address, .. }) = (sink as &dyn Any).downcast_ref()?;
        (!address.is_empty() && *address == self.0.address)
            .then_some(("address", "that is where the [source] listens; give the port of Vector's own source"))
    }

    fn has_certificates(&self) -> bool {
        self.0.tls.is_some()
    }
}

struct Connect(Client);

#[async_trait]
impl SinkSettings for Connect {
    fn place(&self) -> Option<String> {
        Some(self.0.address.clone())
    }

    async fn open(&self, _: &Feed) -> Result<Box<dyn Sink>> {
        Ok(Box::new(VectorSink::new(&self.0)?))
    }

    fn has_certificates(&self) -> bool {
        self.0.tls.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::net::peer::Tls;
    use crate::{Environment, Registry, runtime::Pipeline};

    fn parse(ends: &str) -> Result<Pipeline, String> {
        let text = format!("{ends}\n[[transforms]]\ntype = 'select'\npaths = ['.a']");
        Registry::new().parse(&text, "test.toml", &Environment::default()).map_err(|error| error.to_string())
    }

    fn sink(options: &str) -> Result<Client, String> {
        let config = parse(&format!("[[sinks]]\ntype = 'vector'\n{options}"))?;
        Ok((&*config.sinks[0].settings as &dyn std::any::Any).downcast_ref::<Connect>().unwrap().0.clone())
    }

    #[test]
    fn an_address_may_be_written_as_for_vector() {
        for (written, address, has_tls) in [
            ("[::1]:6001", "[::1]:6001", false),
            (" http://Vector:6001/", "vector:6001", false),
            ("https://v.test:443", "v.test:443", true),
        ] {
            let wanted = Client { address: address.to_owned(), path: String::new(), tls: has_tls.then(Tls::default) };
            assert_eq!(sink(&format!("address = '{written}'")), Ok(wanted));
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (options, wanted) in [
            ("", "address: it is required"),
            ("address = 6001", "6001 is not a host and a port"),
            ("address = 'vector'", "is not a host and a port"),
            ("address = '::1:6001'", "in brackets"),
            ("address = 'vector:0'", "port 0"),
            ("address = 'http://vector:1'\ntls = {}", "leave out http://"),
            ("address = 'vector:1'\ntls = { crt_file = 'a' }", "line 4: key_file: it is required"),
            ("address = 'vector:1'\ntls = { enabled = true }", "tls takes crt_file, key_file or ca_file"),
            ("address = 'vector:1'\ntls = true", "tls must be a table"),
        ] {
            let message = sink(options).unwrap_err();
            assert!(message.contains(wanted), "{message}");
        }
        assert!(!sink("address = 'https://me:hunter2@vector:1'").unwrap_err().contains("hunter2"));
        let source = "data_dir = 'd'\n[source]\ntype = 'vector'\naddress = 'localhost:1'\ntls = { ca_file = 'a' }";
        assert!(parse(source).err().unwrap().contains("crt_file: it is required"));
        let ends = ["[source]", "[[sinks]]"].map(|end| format!("{end}\ntype = 'vector'\naddress = 'localhost:1'\n"));
        assert!(
            parse(&format!("data_dir = 'd'\n{}", ends.concat())).err().unwrap().contains("where the [source] listens")
        );
    }
}
