//! TLS and client certificates, with an authority that each test makes for itself.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;
use tempfile::TempDir;
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

use crate::peer::{Client, Server, free_address};
use crate::process::{PASS, Process, Stage, sink};
use crate::proto;

/// `ca.crt`, and `end.crt` and `end.key`, which serve either end on 127.0.0.1.
pub struct Authority(TempDir);

impl Authority {
    pub fn new() -> Authority {
        let (mut root, folder) = (CertificateParams::default(), TempDir::new().unwrap());
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        root.distinguished_name
            .push(DnType::CommonName, format!("test authority {}", folder.path().file_name().unwrap().display()));
        let root = CertifiedIssuer::self_signed(root, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let end = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])
            .unwrap()
            .signed_by(&key, &root)
            .unwrap();
        let authority = Authority(folder);
        for (name, pem) in [("ca.crt", root.pem()), ("end.crt", end.pem()), ("end.key", key.serialize_pem())] {
            fs::write(authority.path(name), pem).unwrap();
        }
        authority
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// The `tls` option, with all three files.
    pub fn option(&self) -> String {
        let [crt, key, ca] = ["end.crt", "end.key", "ca.crt"].map(|name| self.path(name));
        format!("tls = {{ crt_file = '{crt}', key_file = '{key}', ca_file = '{ca}' }}\n")
    }

    pub fn root(&self) -> Certificate {
        Certificate::from_pem(fs::read(self.path("ca.crt")).unwrap())
    }

    pub fn identity(&self) -> Identity {
        Identity::from_pem(fs::read(self.path("end.crt")).unwrap(), fs::read(self.path("end.key")).unwrap())
    }

    fn server(&self) -> Server {
        Server::with_tls(ServerTlsConfig::new().identity(self.identity()).client_ca_root(self.root()))
    }
}

#[test]
fn only_a_client_with_a_certificate_from_the_authority_gets_in() {
    let (ours, other) = (Authority::new(), Authority::new());
    let server = ours.server();
    let stage = Stage::start(&format!("{}{PASS}{}{}", ours.option(), sink(server.address), ours.option()));
    // A connection that says nothing must not hold up the others.
    let _silent = std::net::TcpStream::connect(stage.address).unwrap();
    let trusting = ClientTlsConfig::new().ca_certificate(ours.root());
    let client = |tls: ClientTlsConfig| Client::with_tls(stage.address, tls);
    for refused in
        [client(trusting.clone()), client(trusting.clone().identity(other.identity())), Client::new(stage.address)]
    {
        assert!(refused.push(&[proto::log(json!({"from": "stranger"}))]).is_err());
    }
    stage.process.wait_for_log("no TLS with 127.0.0.1");
    let event = [proto::log(json!({"from": "friend"}))];
    client(trusting.identity(ours.identity())).push(&event).unwrap();
    assert_eq!(server.wait_for(1), event);
}

#[test]
fn the_sink_sends_nothing_to_a_server_that_it_does_not_trust() {
    let (ours, other) = (Authority::new(), Authority::new());
    let server = Server::with_tls(ServerTlsConfig::new().identity(other.identity()));
    let stage = Stage::start(&format!("{PASS}{}{}", sink(server.address), ours.option()));
    Client::new(stage.address).push(&[proto::log(json!({}))]).unwrap();
    stage.process.wait_for_log("invalid peer certificate");
    assert!(server.events().is_empty());
}

#[test]
fn the_advice_fits_the_failure() {
    let (dir, key) = (TempDir::new().unwrap(), KeyPair::generate().unwrap());
    let mut plain = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    plain.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let pem = plain.self_signed(&key).unwrap().pem();
    fs::write(dir.path().join("self.crt"), &pem).unwrap();
    let server = Server::with_tls(ServerTlsConfig::new().identity(Identity::from_pem(pem, key.serialize_pem())));
    let trusting = format!("{}tls.ca_file = '{}'", sink(server.address), dir.path().join("self.crt").display());
    for (sink, advice) in [(trusting, "CA:FALSE"), (sink(free_address()), "listens there;")] {
        let stage = Stage::start(&format!("{PASS}{sink}"));
        Client::new(stage.address).push(&[proto::log(json!({}))]).unwrap();
        stage.process.wait_for_log(advice);
    }
}

#[test]
fn a_file_that_is_wrong_is_named() {
    let (ours, other, dir) = (Authority::new(), Authority::new(), TempDir::new().unwrap());
    for (right, wrong, cause) in [
        ("end.crt", ours.path("end.key"), "no certificate"),
        ("end.key", ours.path("end.crt"), "no private key"),
        ("end.key", other.path("end.key"), "must be the key of the first certificate"),
        ("ca.crt", ours.path("absent"), "check the path"),
    ] {
        let tls = ours.option().replace(&ours.path(right), &wrong);
        let source =
            format!("data_dir = 'data'\n[source]\ntype = 'vector'\naddress = '{}'\n{tls}{PASS}", free_address());
        for config in [source, format!("{PASS}{}{tls}", sink(free_address()))] {
            let mut process = Process::streamsort(dir.path(), "streamsort", &config);
            assert!(!process.wait().success());
            assert!(process.log().contains(&wrong) && process.log().contains(cause));
        }
    }
}
