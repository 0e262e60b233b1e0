//! The options `address` and `tls`.

use std::path::PathBuf;

use crate::options::read::{self, Address};
use crate::options::{Setting, Shape, Table, Value, option};

pub(crate) const TLS: &[Setting] = &[
    option("crt_file", Shape::File, "This end's certificate, then any intermediate ones, in PEM"),
    option("key_file", Shape::File, "Its private key, in PEM, with no password"),
    option("ca_file", Shape::File, "The authorities that the other end's certificate must come from, in PEM"),
];

/// Where to listen.
#[derive(Clone, Debug)]
pub(crate) struct Server {
    /// `host:port`
    pub address: String,
    pub tls: Option<ServerTls>,
}

/// Where to send.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Client {
    /// `host:port`
    pub address: String,
    pub tls: Option<Tls>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tls {
    pub identity: Option<KeyPair>,
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub(crate) struct ServerTls {
    pub identity: KeyPair,
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KeyPair {
    pub crt_file: PathBuf,
    pub key_file: PathBuf,
}

impl Server {
    pub fn read(table: &Table<'_>, example: &str) -> Server {
        let (address, tls) = address_and_tls(table, example, true);
        Server {
            address,
            tls: tls.and_then(|Tls { identity, ca_file }| Some(ServerTls { identity: identity?, ca_file })),
        }
    }
}

impl Client {
    pub fn read(table: &Table<'_>, example: &str) -> Client {
        let (address, tls) = address_and_tls(table, example, false);
        if address.ends_with(":0") {
            table.refuse("address", "nothing listens on port 0; give the receiver's port");
        }
        Client { address, tls }
    }
}

/// An address may be a URL, whose scheme must agree with `tls`.
fn address_and_tls(table: &Table<'_>, example: &str, is_server: bool) -> (String, Option<Tls>) {
    let Address { is_https, authority } =
        table.require("address", example, read::address(example, "")).unwrap_or_default();
    let tls = table.inner("tls", "tls").map(|table| tls(&table, is_server));
    match (is_https, &tls) {
        (Some(false), Some(_)) => table.refuse("address", "http:// means no TLS, but tls is set; leave out http://"),
        (Some(true), None) if is_server => {
            table.refuse("address", "https:// needs tls = { crt_file = ..., key_file = ... }")
        }
        (Some(true), None) => return (authority, Some(Tls::default())),
        _ => {}
    }
    (authority, tls)
}

fn tls(table: &Table<'_>, is_server: bool) -> Tls {
    if !matches!(table.node.value, Value::Table(_)) {
        return Tls::default();
    }
    let identity = (is_server || table.has("crt_file") || table.has("key_file")).then(|| {
        let crt_file = table.require("crt_file", "\"streamsort.crt\"", read::file);
        let key_file = table.require("key_file", "\"streamsort.key\"", read::file);
        Some(KeyPair { crt_file: crt_file?, key_file: key_file? })
    });
    Tls { identity: identity.flatten(), ca_file: table.get("ca_file", read::file) }
}
