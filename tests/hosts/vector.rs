//! Stand-ins for Vector, for the suite.

use std::net::SocketAddr;
use std::path::Path;

use serde_json::Value as Json;

use crate::peer::{Client, PUSH_EVENTS, Server, Trouble, free_address};
use crate::{Receiver, Sender, process, proto};

pub struct Before(SocketAddr, Client);

impl Sender for Before {
    fn start() -> Before {
        let address = free_address();
        Before(address, Client::new(address))
    }

    fn config(&self) -> String {
        format!("[source]\ntype = 'vector'\naddress = '{}'", self.0)
    }

    fn send(&mut self, events: &[Json]) -> bool {
        self.1.push(&events.iter().cloned().map(proto::log).collect::<Vec<_>>()).is_ok()
    }

    fn send_garbage(&mut self) {
        self.1.call(PUSH_EVENTS, vec![0x0a, 0x7f]).unwrap_err();
    }
}

pub struct Behind {
    pub address: SocketAddr,
    server: Option<Server>,
    /// What earlier servers took.
    earlier: Vec<Vec<u8>>,
}

impl Behind {
    pub fn server(&self) -> &Server {
        self.server.as_ref().unwrap()
    }

    pub fn taken(&self) -> Vec<Vec<u8>> {
        [self.earlier.clone(), self.server.as_ref().map(Server::events).unwrap_or_default()].concat()
    }
}

impl Receiver for Behind {
    fn start(_: &Path) -> Behind {
        let server = Server::start();
        Behind { address: server.address, server: Some(server), earlier: Vec::new() }
    }

    fn config(&self) -> String {
        process::sink(self.address)
    }

    fn received(&mut self) -> Vec<u64> {
        self.taken().iter().filter_map(|event| proto::json(event)["n"].as_u64()).collect()
    }

    fn set_down(&mut self, is_down: bool) {
        self.earlier.extend(self.server.take().into_iter().flat_map(Server::stop).flatten());
        self.server = (!is_down).then(|| Server::start_at(self.address));
    }

    fn set_trouble(&mut self, trouble: Option<Trouble>) {
        self.server().set_trouble(trouble);
    }

    fn refuse_large_events(&mut self) {
        self.server().limit(50_000);
    }
}
