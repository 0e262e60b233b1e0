//! Certificates and keys, read from PEM files into what each end of a connection needs.

use std::path::Path;
use std::sync::Arc;

use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::peer::{KeyPair, ServerTls, Tls};
use crate::error::{Error, Result};

/// With a `ca_file`, only a client with a certificate from that authority gets in.
pub(crate) fn acceptor(tls: &ServerTls) -> Result<TlsAcceptor> {
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|cause| Error::Failed(format!("cannot set up TLS: {cause}")))?;
    let builder = match &tls.ca_file {
        None => builder.with_no_client_auth(),
        Some(ca_file) => {
            let verifier =
                WebPkiClientVerifier::builder_with_provider(Arc::new(authorities(ca_file)?), provider()).build();
            builder.with_client_cert_verifier(verifier.map_err(|cause| unusable(ca_file, cause))?)
        }
    };
    let mut config = builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(certified_key(&tls.identity)?)));
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(TlsAcceptor::from(Arc::new(config)))
}

/// Without a `ca_file`, the server's certificate must come from an authority that the system trusts.
pub(crate) fn connector(tls: &Tls, protocol: &[u8]) -> Result<TlsConnector> {
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|cause| Error::Failed(format!("cannot set up TLS: {cause}")))?;
    let mut roots = tls.ca_file.as_deref().map_or(Ok(RootCertStore::empty()), authorities)?;
    if tls.ca_file.is_none() {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    let builder = builder.with_root_certificates(roots);
    let mut config = match &tls.identity {
        Some(pair) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(certified_key(pair)?))),
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![protocol.to_vec()];
    Ok(TlsConnector::from(Arc::new(config)))
}

/// What to do about a certificate that was refused for this `cause`, in rustls's words.
pub(crate) fn advice(cause: &str) -> Option<&'static str> {
    const KNOWN: [(&str, &str); 4] = [
        (
            "CaUsedAsEndEntity",
            "the other end shows an authority's certificate, as plain `openssl req -x509` makes; make it again with \
             -addext basicConstraints=critical,CA:FALSE -addext subjectAltName=DNS:ITS_HOST",
        ),
        ("not valid for name", "the certificate must name the host of `address` in its subjectAltName"),
        ("UnknownIssuer", "set `ca_file` in tls to the authority that signed the other end's certificate"),
        ("certificate expired", "renew the other end's certificate"),
    ];
    KNOWN.iter().find(|(words, _)| cause.contains(words)).map(|(_, advice)| *advice)
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is small and needs only a C compiler")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

fn read(file: &Path) -> Result<Vec<u8>> {
    std::fs::read(file).map_err(Error::io(format!("read {} for TLS", file.display())))
}

fn unusable(file: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Failed(format!("cannot use {} for TLS: {cause}", file.display()))
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(&read(file)?).collect::<Result<Vec<_>, _>>().ok();
    found.filter(|found| !found.is_empty()).ok_or_else(|| {
        unusable(file, "it holds no certificate in PEM form; the file must have a block that starts with -----BEGIN CERTIFICATE-----")
    })
}

fn authorities(file: &Path) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(file)? {
        roots.add(certificate).map_err(|cause| unusable(file, cause))?;
    }
    Ok(roots)
}

fn certified_key(KeyPair { crt_file, key_file }: &KeyPair) -> Result<CertifiedKey> {
    let chain = certificates(crt_file)?;
    // The parser's own error may quote the key.
    let key = PrivateKeyDer::from_pem_slice(&read(key_file)?).map_err(|_| {
        unusable(
            key_file,
            "it holds no private key in PEM form, or one with a password; `openssl pkey -in OLD -out NEW` converts it",
        )
    })?;
    CertifiedKey::from_der(chain, key, &provider()).map_err(|cause| {
        let advice = "it must be the key of the first certificate there, and that an X.509 version 3 certificate";
        unusable(key_file, format!("with {}: {cause}; {advice}", crt_file.display()))
    })
}
