//! Plain HTTP: stand-ins for the suite, and the tests of what only this host has.

mod protocol;
mod real;
mod tenants;

use std::net::SocketAddr;
use std::path::Path;

use serde_json::Value as Json;

use crate::files::number;
use crate::peer::{HttpClient, JSON_LINES, POISON, Trouble, free_address};
use crate::{Receiver, Sender, vector};

pub struct Before(SocketAddr, HttpClient);

impl Sender for Before {
    fn start() -> Before {
        let address = free_address();
        Before(address, HttpClient::new(address))
    }

    fn config(&self) -> String {
        format!("[source]\ntype = 'http'\naddress = '{}'", self.0)
    }

    fn send(&mut self, events: &[Json]) -> bool {
        self.1.post("/", "", &serde_json::to_vec(events).unwrap()).is_ok_and(|(status, _)| status == 200)
    }

    fn send_garbage(&mut self) {
        assert_eq!(self.1.post("/", "", b"{\xff").unwrap().0, 200);
    }
}

pub struct Behind(vector::Behind);

impl Receiver for Behind {
    fn start(dir: &Path) -> Behind {
        Behind(vector::Behind::start(dir))
    }

    fn config(&self) -> String {
        format!("[[sinks]]\ntype = 'http'\naddress = 'http://{}{JSON_LINES}'", self.0.address)
    }

    fn received(&mut self) -> Vec<u64> {
        self.0.taken().iter().filter_map(|line| number(line)).collect()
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
        self.0.refuse_large_events();
    }
}
