//! The options `address` and `tls`.

use std::path::PathBuf;

use super::token::Token;
use crate::options::read::{self, Address};
use crate::options::{Node, Parsed, Setting, Shape, Table, Value, option};

pub(crate) const SERVER_TLS: Setting = option(
    "tls",
    Shape::Table(TLS),
    "Serve TLS with crt_file and key_file; with ca_file, also demand a client certificate",
)
.unless_set("none");
pub(crate) const CLIENT_TLS: Setting =
    option("tls", Shape::Table(TLS), "Use TLS, trusting ca_file or else the system's authorities").unless_set("none");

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
    pub token: Option<Token>,
}

/// Where to send.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Client {
    /// `host:port`
    pub address: String,
    /// The rest of its URL.
    pub path: String,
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
    pub fn read(table: &Table<'_>, option: &str, example: &str) -> Server {
        let (Address { authority: address, .. }, tls) =
            address_and_tls(table, [option, "tls"], read::address(example, |_| false), example, true);
        Server {
            address,
            tls: tls.and_then(|Tls { identity, ca_file }| Some(ServerTls { identity: identity?, ca_file })),
            token: None,
        }
    }

    /// For a source that has the option `token`.
    pub fn with_token(self, table: &Table<'_>) -> Server {
        Server { token: table.get("token", Token::read), ..self }
    }
}

impl Client {
    pub fn read(table: &Table<'_>, example: &str, takes_path: fn(&str) -> bool) -> Client {
        let (Address { authority: address, path, .. }, tls) =
            address_and_tls(table, ["address", "tls"], read::address(example, takes_path), example, false);
        if address.ends_with(":0") {
            table.refuse("address", "nothing listens on port 0; give the receiver's port");
        }
        Client { address, path, tls }
    }
}

/// An address may be a URL, whose scheme must agree with `tls`.
pub(super) fn address_and_tls(
    table: &Table<'_>,
    [option, tls_option]: [&str; 2],
    read: impl FnOnce(&Node) -> Parsed<Address>,
    example: &str,
    is_server: bool,
) -> (Address, Option<Tls>) {
    let address = table.require(option, example, read).unwrap_or_default();
    let tls = table.inner(tls_option, tls_option).map(|table| tls(&table, is_server));
    match (address.is_https, &tls) {
        (Some(false), Some(_)) => {
            table.refuse(option, format!("http:// means no TLS, but {tls_option} is set; leave out http://"))
        }
        (Some(true), None) if is_server => {
            table.refuse(option, "https:// needs tls = { crt_file = ..., key_file = ... }")
        }
        (Some(true), None) => return (address, Some(Tls::default())),
        _ => {}
    }
    (address, tls)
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
