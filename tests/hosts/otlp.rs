//! Stand-ins for an OpenTelemetry exporter and receiver, for the suite. An event's fields are a log's attributes.

use std::net::SocketAddr;
use std::path::Path;

use serde_json::{Value as Json, json};

use crate::otlp_proto::{EXPORT, Kind, Log, attributes, logs, request};
use crate::peer::{Client, POISON, Trouble, free_address};
use crate::{Receiver, Sender, vector};

pub struct Before(SocketAddr, Client);

impl Sender for Before {
    const KEY: &str = ".attributes.n";

    fn start() -> Before {
        let address = free_address();
        Before(address, Client::new(address))
    }

    fn config(&self) -> String {
        format!("[source]\ntype = 'otlp'\naddress = '{}'", self.0)
    }

    fn send(&mut self, events: &[Json]) -> bool {
        let logs = events.iter().map(|event| Log { attributes: attributes(event), ..Log::default() });
        self.1.call(EXPORT, request(&json!({"service.name": "shop"}), logs)).is_ok()
    }

    fn send_garbage(&mut self) {
        self.1.call(EXPORT, vec![0x0a, 0x7f]).unwrap_err();
    }
}

/// The requests of both protocols are a list in field 1, so one server keeps either.
pub struct Behind<const IS_HTTP: bool>(vector::Behind);

impl<const IS_HTTP: bool> Receiver for Behind<IS_HTTP> {
    fn start(dir: &Path) -> Self {
        Behind(vector::Behind::start(dir))
    }

    fn config(&self) -> String {
        self.0.config().replace("'vector'", if IS_HTTP { "'otlp'\nprotocol = 'http'" } else { "'otlp'" })
    }

    fn received(&mut self) -> Vec<u64> {
        let number = |log: Log| match log.attributes.into_iter().find(|attribute| attribute.key == "n")?.value?.kind? {
            Kind::Integer(n) => Some(n as u64),
            _ => None,
        };
        self.0.taken().iter().flat_map(|block| logs(block)).filter_map(number).collect()
    }

    fn set_down(&mut self, is_down: bool) {
        self.0.set_down(is_down);
    }

    fn set_trouble(&mut self, trouble: Option<Trouble>) {
        self.0.set_trouble(trouble);
    }

    fn refuse_some_events(&mut self) -> Option<String> {
        self.0.server().blame_poison();
        Some(POISON.to_owned())
    }

    fn refuse_large_events(&mut self) {
        if IS_HTTP { self.0.refuse_large_events() } else { self.0.server().limit_as_grpc(50_000) }
    }
}
