//! What a receiver's answer means for the request, as the protocol has it.

use std::time::Duration;

use hyper::StatusCode;
use hyper::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use tonic::{Code, Status};

use crate::codec::wire::{self, Wire};
use crate::event::excerpt;
use crate::host::net::root_cause;
use crate::runtime::Delivery;
use crate::time::{DateOrder, TimeReader, duration, wall_clock};

/// A smaller request is not what a receiver means by "exhausted".
const LEAST_LIMIT: usize = 1 << 20;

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
    match (varint(partial, 1), wire::single(partial, 2).unwrap_or_default()) {
        (0, []) => Delivery::Confirmed,
        (rejected, cause) => Delivery::Partial(rejected as usize, format!("{:?}", excerpt(cause))),
    }
}

/// `size` is that of the request.
pub(super) fn of_grpc(status: &Status, size: usize) -> Delivery {
    if let Some(cause) = std::error::Error::source(status) {
        return Delivery::Retry(broken(cause));
    }
    let answer = format!("it answered {:?} ({:?})", status.code(), excerpt(status.message().as_bytes()));
    let retry_info =
        wire::repeated(status.details(), 3).map(wire::entry).find(|(kind, _)| kind.ends_with(b"/google.rpc.RetryInfo"));
    let delay = retry_info.map(|(_, info)| wire::single(info, 1).unwrap_or_default());
    let delay =
        delay.map(|delay| Duration::from_secs(varint(delay, 1)).saturating_add(Duration::from_nanos(varint(delay, 2))));
    match (status.code(), delay) {
        (
            Code::Cancelled
            | Code::DeadlineExceeded
            | Code::Aborted
            | Code::OutOfRange
            | Code::Unavailable
            | Code::DataLoss,
            _,
        )
        | (Code::ResourceExhausted, Some(_)) => Delivery::RetryAfter(delay.unwrap_or_default(), answer),
        (Code::ResourceExhausted, None) if size > LEAST_LIMIT || status.message().contains("larger than") => {
            Delivery::TooLarge(answer)
        }
        _ => Delivery::Rejected(answer),
    }
}

pub(super) fn of_http(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Delivery {
    let is_protobuf = headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().ends_with(b"protobuf"));
    let cause = if is_protobuf { wire::single(body, 2).unwrap_or_default() } else { body.trim_ascii() };
    let answer = format!("it answered {status} ({:?})", excerpt(cause));
    match status.as_u16() {
        200..300 => taken(if is_protobuf { body } else { &[] }),
        429 | 502 | 503 | 504 => Delivery::RetryAfter(retry_after(headers).unwrap_or_default(), answer),
        // The Collector answers 400 to a body over its limit.
        413 | 400 if status == StatusCode::PAYLOAD_TOO_LARGE || answer.contains("too large") => {
            Delivery::TooLarge(answer)
        }
        _ => Delivery::Rejected(answer),
    }
}

/// It is a number of seconds, or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until = || Some(duration(TimeReader::default().stamp(text.as_bytes(), DateOrder::Any)?.rough() - wall_clock()));
    text.parse().ok().map(Duration::from_secs).or_else(until)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(delivery: Delivery) -> String {
        match delivery {
            Delivery::Confirmed => "confirmed".to_owned(),
            Delivery::Partial(count, _) => format!("without {count}"),
            Delivery::RetryAfter(pause, _) => format!("again in {}", pause.as_secs_f64().round()),
            Delivery::TooLarge(_) => "smaller".to_owned(),
            Delivery::Rejected(_) => "kept".to_owned(),
            Delivery::Retry(_) | Delivery::Unwritten(_) | Delivery::Failed(_) => "other".to_owned(),
        }
    }

    #[test]
    fn answers_mean_what_the_protocol_says() {
        let date = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + 6000)
            .unwrap()
            .strftime("%a, %d %b %Y %T GMT")
            .to_string();
        let http = |status: u16, retry: &str, body: &[u8]| {
            let headers = [(RETRY_AFTER, retry), (CONTENT_TYPE, "application/x-protobuf")]
                .map(|(name, value)| (name, value.parse().unwrap()));
            name(of_http(status.try_into().unwrap(), &headers.into_iter().collect(), body))
        };
        assert_eq!(
            [http(200, "", b""), http(200, "", b"\x0a\0"), http(200, "", b"\x0a\x02\x08\x03")],
            ["confirmed", "confirmed", "without 3"]
        );
        assert_eq!(
            [http(429, "7", b""), http(502, "", b""), http(413, "", b"")],
            ["again in 7", "again in 0", "smaller"]
        );
        assert!(http(503, &date, b"").starts_with("again in 59") || http(503, &date, b"") == "again in 6000");
        assert_eq!([400, 401, 404, 500].map(|status| http(status, "", b"")), ["kept"; 4]);

        let details = wire::written(|out| {
            wire::put_entry(3, b"type.googleapis.com/google.rpc.RetryInfo", out, |out| {
                wire::put_bytes(1, &[0x08, 9], out)
            });
        });
        assert_eq!(name(of_grpc(&Status::with_details(Code::ResourceExhausted, "", details.into()), 10)), "again in 9");
        let grpc = |code, size| name(of_grpc(&Status::new(code, ""), size));
        assert_eq!([grpc(Code::ResourceExhausted, 5 << 20), grpc(Code::ResourceExhausted, 10)], ["smaller", "kept"]);
        assert_eq!([grpc(Code::DataLoss, 10), grpc(Code::Internal, 10)], ["again in 0", "kept"]);
    }
}
