//! A client of HTTP/1.1 that keeps its connection, and the URL that it is pointed at.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::Request;
use hyper::client::conn::http1;
use hyper::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, HOST, HeaderMap, HeaderName, HeaderValue};
use hyper::http::response::Parts;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::message::Coding;
use super::peer::{Client, address_and_tls};
use super::root_cause;
use crate::options::read::Address;
use crate::options::{Node, Parsed, Table, Value, read, variables};

/// Where requests go, and the headers that each has.
#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub client: Client,
    pub headers: HeaderMap,
}

impl Endpoint {
    /// Reads a URL from the option `name`. Its path and its query are kept as they are. A user and a password in it become basic
    /// authentication, and reach no message.
    pub fn read(table: &Table<'_>, name: &str, tls_name: &str, example: &str) -> Endpoint {
        let mut headers = HeaderMap::new();
        let read = |node: &Node| {
            let text = read::text(node)?;
            let url = text.trim();
            let (scheme, rest) = url.split_at(url.find("://").filter(|at| *at <= "https".len()).map_or(0, |at| at + 3));
            let locate = |rest: &str| {
                let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
                let bare = Node { line: node.line, value: Value::Text(format!("{scheme}{authority}")) };
                let slash = if target.starts_with('?') { "/" } else { "" };
                let path = format!("{slash}{}", utf8_percent_encode(target, NOT_IN_URL));
                Parsed::Ok(Address { path, ..read::address(example, |_| false)(&bare)? })
            };
            let (login, rest) = split_login(rest, |rest| locate(rest).is_ok())?;
            let address: Address = locate(rest)?;
            if let Some(login) = login {
                let pair: Vec<u8> = percent_decode_str(login).collect();
                variables::hide(login.split_once(':').map_or(login, |(_, password)| password), "[a password]");
                headers.insert(AUTHORIZATION, secret_header(&format!("Basic {}", BASE64_STANDARD.encode(pair)))?);
            }
            for (_, secret) in parameters(&address.path).filter_map(secret_parameter) {
                variables::hide(secret, "[a password]");
                variables::hide(&percent_decode_str(secret).decode_utf8_lossy(), "[a password]");
            }
            Ok(address)
        };
        let (address, tls) = address_and_tls(table, [name, tls_name], read, example, false);
        Endpoint { client: Client { address: address.authority, path: address.path, tls }, headers }
    }

    /// Its path, without the query.
    pub fn path(&self) -> &str {
        self.client.path.split('?').next().unwrap_or_default()
    }

    /// Its URL for people to read. That has no secret, so it also stays the same when one is changed.
    pub fn place(&self) -> String {
        let shown = parameters(&self.client.path).filter(|parameter| secret_parameter(parameter).is_none());
        let query = shown.collect::<Vec<_>>().join("&");
        format!("{}{}{}{query}", self.client.address, self.path(), if query.is_empty() { "" } else { "?" })
    }
}

/// The headers as lines in sorted order, so that two maps with the same headers give the same bytes.
pub(crate) fn header_lines(headers: &HeaderMap) -> Vec<u8> {
    let line =
        |(name, value): (&HeaderName, &HeaderValue)| [name.as_ref(), &b":"[..], value.as_bytes(), b"\n"].concat();
    let mut lines: Vec<Vec<u8>> = headers.iter().map(line).collect();
    lines.sort();
    lines.concat()
}

/// Parts a URL with no scheme into its login and the rest. A password may hold any sign, and a path or a query an `@`, so each
/// `@` is tried. A wrong choice would send the password to a stranger, so a doubt is refused.
fn split_login(url: &str, is_address: impl Fn(&str) -> bool) -> Parsed<(Option<&str>, &str)> {
    let logins = url.match_indices('@').map(|(at, _)| (Some(&url[..at]), &url[at + 1..]));
    // A user's name has no such sign, so there the `@` is in the path or the query.
    let logins =
        logins.filter(|(login, _)| !login.unwrap_or_default().split(':').take(1).any(|user| user.contains(['/', '?'])));
    let mut readings: Vec<_> = [(None, url)].into_iter().chain(logins).filter(|(_, rest)| is_address(rest)).collect();
    let is_before_query = |(login, _): &(Option<&str>, &str)| login.is_none_or(|login| !login.contains('?'));
    let has_full_host =
        |(_, rest): &(_, &str)| rest.split(['/', '?']).next().is_some_and(|host| host.contains([':', '.']));
    for is_likely in [&is_before_query as &dyn Fn(&_) -> bool, &has_full_host] {
        if readings.iter().any(is_likely) {
            readings.retain(is_likely);
        }
    }
    match readings[..] {
        [] => Ok((None, url.rsplit('@').next().unwrap_or(url))),
        [reading] => Ok(reading),
        _ => Err("it is unclear where the host begins; write an @ in the password or in the path as %40, and a / in the password as %2F".to_owned()),
    }
}

/// What people type into a URL, and a request line cannot carry.
const NOT_IN_URL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>').add(b'`');

fn parameters(target: &str) -> impl Iterator<Item = &str> {
    target.split_once('?').into_iter().flat_map(|(_, query)| query.split('&'))
}

/// The name and the value of a parameter whose name says that it is a secret.
fn secret_parameter(parameter: &str) -> Option<(&str, &str)> {
    const ENDINGS: [&str; 8] = ["password", "pass", "token", "secret", "key", "sig", "signature", "auth"];
    parameter.split_once('=').filter(|(name, _)| ENDINGS.iter().any(|ending| name.to_lowercase().ends_with(ending)))
}

/// Reads the option `headers`. No message here shows a value, and from here on no other does.
pub(crate) fn headers(node: &Node) -> Parsed<HeaderMap> {
    let Value::Table(members) = &node.value else {
        return Err("it must be a table, like { authorization = \"${TOKEN}\" }".to_owned());
    };
    let header = |(name, node): &(String, Node)| {
        let name = HeaderName::try_from(name)
            .map_err(|_| "a header's name may have only letters, digits and hyphens".to_owned())?;
        let value = read::text(node).and_then(|text| secret_header(&text));
        let value = value.map_err(|_| format!("the value of {name} must be one line of text, in quotes"))?;
        Ok((name, value))
    };
    members.iter().map(header).collect()
}

/// A receiver that echoes the user and the password of basic authentication has decoded them, so those are hidden too.
fn secret_header(text: &str) -> Parsed<HeaderValue> {
    let decoded = text.trim().strip_prefix("Basic ").and_then(|pair| BASE64_STANDARD.decode(pair).ok());
    for secret in [Some(text.as_bytes()), decoded.as_deref()].into_iter().flatten() {
        variables::hide(&String::from_utf8_lossy(secret), "[a header's value]");
    }
    let mut value = HeaderValue::try_from(text.trim()).map_err(|error| error.to_string())?;
    value.set_sensitive(true);
    Ok(value)
}

pub(crate) struct HttpClient {
    endpoint: Endpoint,
    /// What should listen there, for the message of a failure.
    receiver: &'static str,
    connection: Option<http1::SendRequest<Full<Bytes>>>,
}

/// A larger answer is not read.
const MAX_ANSWER: usize = 16 << 20;

impl HttpClient {
    pub fn new(endpoint: Endpoint, receiver: &'static str) -> HttpClient {
        HttpClient { endpoint, receiver, connection: None }
    }

    /// [Sends](HttpClient::send) a body of this `kind` to `target`, a path with any query.
    pub async fn post(
        &mut self,
        target: &str,
        kind: &'static str,
        body: Vec<u8>,
        coding: Option<Coding>,
    ) -> Result<(Parts, Option<Bytes>), String> {
        let post = Request::post(if target.is_empty() { "/" } else { target }).header(CONTENT_TYPE, kind);
        let (post, body) = match coding {
            None => (post, Ok(body)),
            Some(Coding::Zstd) => (post.header(CONTENT_ENCODING, "zstd"), zstd::bulk::compress(&body, 1)),
            Some(Coding::Gzip) => {
                let (mut encoder, mut packed) =
                    (flate2::read::GzEncoder::new(&body[..], flate2::Compression::fast()), Vec::new());
                (post.header(CONTENT_ENCODING, "gzip"), encoder.read_to_end(&mut packed).map(|_| packed))
            }
        };
        let body = body.map_err(|error| error.to_string())?;
        self.send(post.body(body.into()).map_err(|error| error.to_string())?).await
    }

    /// Gives the answer's head, and its body if that came whole. An error says why no answer came.
    pub async fn send(&mut self, mut request: Request<Full<Bytes>>) -> Result<(Parts, Option<Bytes>), String> {
        let Endpoint { client, headers } = &self.endpoint;
        let broken = |error: hyper::Error| {
            format!(
                "the connection failed: {}; if this lasts, check that {} listens there, and tls",
                root_cause(&error),
                self.receiver
            )
        };
        let mut connection = match self.connection.take().filter(|connection| !connection.is_closed()) {
            Some(connection) => connection,
            None => {
                let stream = client.clone().connect(b"http/1.1").await;
                let stream = stream.map_err(|error| client.explain(&error, self.receiver))?;
                let (connection, driver) = http1::handshake(stream).await.map_err(broken)?;
                tokio::spawn(driver);
                connection
            }
        };
        let usual_port = if client.tls.is_some() { ":443" } else { ":80" };
        let host = client.address.strip_suffix(usual_port).unwrap_or(&client.address);
        request.headers_mut().insert(HOST, HeaderValue::try_from(host).map_err(|error| error.to_string())?);
        request.headers_mut().extend(headers.clone());
        connection.ready().await.map_err(broken)?;
        let (head, body) = connection.send_request(request).await.map_err(broken)?.into_parts();
        let body = Limited::new(body, MAX_ANSWER).collect().await.ok().map(|body| body.to_bytes());
        self.connection = body.is_some().then_some(connection);
        Ok((head, body))
    }
}

#[cfg(test)]
mod tests {
    use super::split_login;

    #[test]
    fn a_login_ends_where_a_host_begins() {
        let is_address = |rest: &str| {
            let host = rest.split(['/', '?']).next().unwrap();
            !host.contains('@') && host.split_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_ok())
        };
        for (login, rest) in [
            (None, "store:81/in?to=a@b.example"),
            (None, "store.example/users/@me"),
            (None, "store/users/ann@b.example"),
            (Some("ann:pa?ss"), "store:81"),
            (Some("ann:p@ss/word"), "store:81/in"),
            (Some("ann:pass"), "store/in?to=a@b.example"),
        ] {
            let url = format!("{}{rest}", login.map(|login| format!("{login}@")).unwrap_or_default());
            let split = split_login(&url, is_address);
            assert_eq!(split, Ok((login, rest)));
        }
        assert!(split_login("ann:p@ss/word@store", is_address).is_err());
    }
}
