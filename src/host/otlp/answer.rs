//! What a receiver's answer means for the request.
//!
//! The protocol lets a client drop a request on most errors. Here each is only sorted into its kind, and nothing is dropped.

use std::time::Duration;

use hyper::StatusCode;
use hyper::header::{CONTENT_TYPE, HeaderMap};
use tonic::{Code, Status};

use crate::codec::wire::{self, Wire};
use crate::host::net::client::NotGrpc;
use crate::host::net::{answer, root_cause};
use crate::options::variables::quote_peer;
use crate::runtime::Delivery;

fn varint(message: &[u8], number: u32) -> u64 {
    wire::fields(message).fold(0, |last, field| match field {
        (own, Wire::Varint(value)) if own == number => value,
        _ => last,
    })
}

/// Why a request got no answer.
pub(super) fn broken(error: &(dyn std::error::Error + 'static)) -> String {
    format!(
        "the connection failed: {}; if this lasts, check that the receiver runs, and protocol and tls",
        root_cause(error)
    )
}

/// The reply to a request that was taken, perhaps in part. That is never sent again.
pub(super) fn taken(reply: &[u8]) -> Delivery {
    let partial = wire::single(reply, 1).unwrap_or_default();
    partial_success(varint(partial, 1), wire::single(partial, 2).unwrap_or_default())
}

fn partial_success(rejected: u64, cause: &[u8]) -> Delivery {
    match (rejected, cause) {
        (0, []) => Delivery::Confirmed,
        _ => Delivery::Partial(rejected as usize, quote_peer(cause)),
    }
}

/// The same in JSON, which some receivers answer in whatever they were sent. `None` if it is other JSON, or none.
fn taken_in_json(reply: &[u8]) -> Option<Delivery> {
    let reply: serde_json::Map<String, serde_json::Value> = serde_json::from_slice(reply).ok()?;
    let Some(partial) = reply.get("partialSuccess").or(reply.get("partial_success")) else {
        return reply.is_empty().then_some(Delivery::Confirmed);
    };
    let member = |start: &str| Some(partial.as_object()?.iter().find(|(name, _)| name.starts_with(start))?.1);
    let rejected = member("rejected").and_then(|count| count.as_u64().or_else(|| count.as_str()?.parse().ok()));
    let cause = member("error").and_then(|cause| cause.as_str()).unwrap_or_default();
    Some(partial_success(rejected.unwrap_or(0), cause.as_bytes()))
}

pub(super) fn of_grpc(status: &Status) -> Delivery {
    let denial = || answer::denial(status, "an OTLP receiver that takes this signal");
    if let Some(denied) = NotGrpc::behind(status).map(answer::of_proxy).or_else(denial) {
        return denied;
    } else if let Some(cause) = std::error::Error::source(status) {
        return Delivery::retry(broken(cause));
    }
    let answer = answer::describe(status);
    let retry_info =
        wire::repeated(status.details(), 3).map(wire::entry).find(|(kind, _)| kind.ends_with(b"/google.rpc.RetryInfo"));
    let delay = retry_info.and_then(|(_, info)| wire::single(info, 1)).unwrap_or_default();
    let delay = Duration::from_secs(varint(delay, 1)).saturating_add(Duration::from_nanos(varint(delay, 2)));
    match status.code() {
        Code::InvalidArgument => Delivery::Invalid(answer),
        // The libraries of Go and Java say the first, and that of Rust the second.
        Code::ResourceExhausted
            if ["larger than", "exceeds maximum size"].iter().any(|own| status.message().contains(own)) =>
        {
            Delivery::TooLarge(answer)
        }
        Code::OutOfRange if status.message().contains("too large") => Delivery::TooLarge(answer),
        Code::ResourceExhausted => Delivery::Throttled(answer, delay),
        Code::Internal | Code::Unknown | Code::FailedPrecondition | Code::AlreadyExists => Delivery::Unwritten(answer),
        _ => Delivery::Unavailable(answer, delay),
    }
}

/// `body` is `None` if it could not be read.
pub(super) fn of_http(status: StatusCode, headers: &HeaderMap, body: Option<&[u8]>) -> Delivery {
    let kind = headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default().to_lowercase();
    let is_protobuf = kind.contains("protobuf") && body.is_none_or(is_message);
    let success = match body {
        _ if !status.is_success() || kind.contains("html") => None,
        body if is_protobuf => Some(taken(body.unwrap_or_default())),
        // Prometheus and Loki answer with nothing, and name no type.
        Some(body) if body.trim_ascii().is_empty() => Some(Delivery::Confirmed),
        body => body.and_then(taken_in_json),
    };
    let body = body.unwrap_or_default();
    let said = if is_protobuf { wire::single(body, 2).unwrap_or_default() } else { body.trim_ascii() };
    success.unwrap_or_else(|| answer::of_status(status, headers, said))
}

fn is_message(mut bytes: &[u8]) -> bool {
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| wire::field(&mut bytes).is_some())).all(|is_field| is_field)
}

#[cfg(test)]
mod tests {
    use hyper::header::RETRY_AFTER;

    use super::*;

    fn name(delivery: Delivery) -> String {
        match delivery {
            Delivery::Partial(count, _) => format!("without {count}"),
            Delivery::Unavailable(_, pause) => format!("Unavailable for {}", pause.as_secs()),
            Delivery::Throttled(_, pause) => format!("Throttled for {}", pause.as_secs()),
            other => format!("{other:?}").split('(').next().unwrap().to_owned(),
        }
    }

    fn http(status: u16, kind: &str, retry: &str, body: &[u8]) -> String {
        let headers = [(RETRY_AFTER, retry), (CONTENT_TYPE, kind)].map(|(name, value)| (name, value.parse().unwrap()));
        name(of_http(status.try_into().unwrap(), &headers.into_iter().collect(), Some(body)))
    }

    #[test]
    fn only_the_protocols_own_reply_confirms() {
        for (kind, body, meaning) in [
            ("application/x-protobuf", &b""[..], "Confirmed"),
            ("application/x-protobuf", b"\x0a\0", "Confirmed"),
            ("application/x-protobuf", b"\x0a\x02\x08\x03", "without 3"),
            ("", b"", "Confirmed"),
            ("application/json", b"{}", "Confirmed"),
            ("application/json", br#"{"partialSuccess":{}}"#, "Confirmed"),
            ("application/json", br#"{"partialSuccess":{"rejectedSpans":"2"}}"#, "without 2"),
            ("application/json", br#"{"error":"log in"}"#, "Denied"),
            ("application/x-protobuf", b"<html>Log in</html>", "Denied"),
            ("text/html", b"<html>Log in</html>", "Denied"),
            ("text/html; charset=utf-8", b"", "Denied"),
            ("text/plain", b"Welcome", "Denied"),
        ] {
            assert_eq!(http(200, kind, "", body), meaning, "{kind} {body:?}");
        }
    }

    #[test]
    fn each_status_is_of_its_kind() {
        assert_eq!([302, 401, 403, 404, 405, 501].map(|status| http(status, "", "", b"")), ["Denied"; 6]);
        assert_eq!([400, 413, 500].map(|status| http(status, "", "", b"")), ["Invalid", "TooLarge", "Unwritten"]);
        assert_eq!(http(400, "", "", b"Client sent an HTTP request to an HTTPS server."), "Denied");
        assert_eq!([http(429, "", "7", b""), http(502, "", "", b"")], ["Throttled for 7", "Unavailable for 0"]);
        let date = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + 6000).unwrap();
        assert!(
            http(503, "", &date.strftime("%a, %d %b %Y %T GMT").to_string(), b"").starts_with("Unavailable for 59")
        );

        let details = wire::written(|out| {
            wire::put_entry(3, b"type.googleapis.com/google.rpc.RetryInfo", out, |out| {
                wire::put_bytes(1, &[0x08, 9], out)
            });
        });
        assert_eq!(
            name(of_grpc(&Status::with_details(Code::ResourceExhausted, "", details.into()))),
            "Throttled for 9"
        );
        for (code, message, meaning) in [
            (Code::ResourceExhausted, "received message larger than max", "TooLarge"),
            (Code::DataLoss, "", "Unavailable for 0"),
            (Code::Internal, "", "Unwritten"),
            (Code::InvalidArgument, "", "Invalid"),
            (Code::Unauthenticated, "", "Denied"),
            (Code::Unimplemented, "", "Denied"),
        ] {
            assert_eq!(name(of_grpc(&Status::new(code, message))), meaning);
        }
    }
}
