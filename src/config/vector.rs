//! The settings of a `vector` source or sink.

use std::net::Ipv6Addr;
use std::path::PathBuf;

use super::node::{Node, Value};
use super::options::{REQUIRED, Setting, Shape, option};
use super::read::{self, Read};
use super::table::{Faults, Table};
use super::{Sink, SinkKind, Source};

pub(super) const SOURCE: &[Setting] = &[
    option("address", Shape::Text, REQUIRED, "The host and port to listen on, such as 127.0.0.1:6000"),
    option(
        "tls",
        Shape::Table(TLS),
        "none",
        "Serve TLS with crt_file and key_file; with ca_file, also demand a client certificate",
    ),
];

pub(super) const SINK: &[Setting] = &[
    option("address", Shape::Text, REQUIRED, "The host and port of Vector's `vector` source, such as 127.0.0.1:6001"),
    option("tls", Shape::Table(TLS), "none", "Use TLS, trusting ca_file or else the system's authorities"),
];

const TLS: &[Setting] = &[
    option("crt_file", Shape::File, "", "This end's certificate, then any intermediate ones, in PEM"),
    option("key_file", Shape::File, "", "Its private key, in PEM, with no password"),
    option("ca_file", Shape::File, "", "The authorities that the other end's certificate must come from, in PEM"),
];

#[derive(Clone, Debug)]
pub(crate) struct SourceSettings {
    /// `host:port`
    pub address: String,
    pub tls: Option<ServerTls>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SinkSettings {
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

impl SourceSettings {
    pub(super) fn read(table: &Table<'_>) -> SourceSettings {
        let (address, tls) = address_and_tls(table, "\"127.0.0.1:6000\"", true);
        let tls = tls.and_then(|Tls { identity, ca_file }| Some(ServerTls { identity: identity?, ca_file }));
        SourceSettings { address, tls }
    }
}

impl SinkSettings {
    pub(super) fn read(table: &Table<'_>) -> SinkSettings {
        let (address, tls) = address_and_tls(table, "\"127.0.0.1:6001\"", false);
        if address.rsplit_once(':').is_some_and(|(_, port)| port.parse() == Ok(0u16)) {
            table.refuse("address", "nothing listens on port 0; give the port of Vector's `vector` source");
        }
        SinkSettings { address, tls }
    }
}

/// A sink that feeds the source would pass each event round for ever.
pub(super) fn check_loop(source: &Source, sinks: &[Sink], faults: &Faults) {
    let Source::Vector(SourceSettings { address, .. }) = source else { return };
    for sink in sinks {
        if !address.is_empty() && matches!(&sink.kind, SinkKind::Vector(settings) if settings.address == *address) {
            faults.add(
                sink.line,
                "address",
                "that is where the [source] listens; give the port of Vector's own source",
            );
        }
    }
}

/// Vector's users write a sink's address as a URL, so that is taken too. Its scheme must agree with `tls`.
fn address_and_tls(table: &Table<'_>, example: &str, is_server: bool) -> (String, Option<Tls>) {
    let (is_https, address) = table.require("address", example, |node| address(node, example)).unwrap_or_default();
    let tls = table.node.member("tls").map(|node| tls(&Table::new(node, "tls", &[TLS], table.faults), is_server));
    match (is_https, &tls) {
        (Some(false), Some(_)) => table.refuse("address", "http:// means no TLS, but tls is set; leave out http://"),
        (Some(true), None) if is_server => {
            table.refuse("address", "https:// needs tls = { crt_file = ..., key_file = ... }")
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

/// Whether the scheme, if there is one, is `https`, and `host:port`.
fn address(node: &Node, example: &str) -> Read<(Option<bool>, String)> {
    let text = read::text(node).unwrap_or_default().trim().to_lowercase();
    if text.contains('@') {
        return Err("it cannot hold a user or a password; identify this end with a certificate in tls".to_owned());
    }
    let (is_https, rest) = match text.split_once("://") {
        Some((scheme @ ("http" | "https"), rest)) => (Some(scheme == "https"), rest.strip_suffix('/').unwrap_or(rest)),
        _ => (None, &text[..]),
    };
    let is_host = |host: &str| match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(numeric) => numeric.parse::<Ipv6Addr>().is_ok(),
        None => !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)),
    };
    match rest.rsplit_once(':').map(|(host, port)| (host, port.parse::<u16>())) {
        Some((host, Ok(port))) if is_host(host) => Ok((is_https, format!("{host}:{port}"))),
        _ => Err(format!("{node} is not a host and a port; write it like {example}, with an IPv6 address in brackets")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Config, Environment};

    fn parse(ends: &str) -> Result<Config, String> {
        let text = format!("{ends}\n[[transforms]]\ntype = 'select'\npaths = ['.a']");
        Config::parse(&text, "test.toml", &Environment::default()).map_err(|error| error.to_string())
    }

    fn sink(options: &str) -> Result<SinkKind, String> {
        parse(&format!("[[sinks]]\ntype = 'vector'\n{options}")).map(|config| config.sinks[0].kind.clone())
    }

    #[test]
    fn an_address_may_be_written_as_for_vector() {
        for (written, address, has_tls) in [
            ("[::1]:6001", "[::1]:6001", false),
            (" http://Vector:6001/", "vector:6001", false),
            ("https://v.test:443", "v.test:443", true),
        ] {
            let wanted = SinkSettings { address: address.to_owned(), tls: has_tls.then(Tls::default) };
            assert_eq!(sink(&format!("address = '{written}'")), Ok(SinkKind::Vector(wanted)));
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
        assert!(parse(source).unwrap_err().contains("crt_file: it is required"));
        let ends = ["[source]", "[[sinks]]"].map(|end| format!("{end}\ntype = 'vector'\naddress = 'localhost:1'\n"));
        assert!(
            parse(&format!("data_dir = 'd'\n{}", ends.concat())).unwrap_err().contains("where the [source] listens")
        );
    }
}
