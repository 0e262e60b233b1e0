//! What the status of an answer in HTTP says of the request, whatever protocol is spoken over it.

use std::time::Duration;

use hyper::StatusCode;
use hyper::header::{HeaderMap, RETRY_AFTER};
use memchr::memmem;

use super::client::NotGrpc;
use crate::options::variables::quote_peer;
use crate::runtime::Delivery;
use crate::time::{DateOrder, TimeReader, duration, wall_clock};

const CHECK_ADDRESS: &str = "check the address, and its path";
const CHECK_TOKEN: &str = "check the token or the password, and its rights";

/// A request with no answer after a minute is sent again.
pub(crate) async fn in_time(sending: impl Future<Output = Delivery>) -> Delivery {
    let sent = tokio::time::timeout(Duration::from_secs(60), sending).await;
    sent.unwrap_or_else(|_| Delivery::retry("it has not answered for 60 s".to_owned()))
}

/// For an answer that is not the protocol's success. `said` is its text.
pub(crate) fn of_status(status: StatusCode, headers: &HeaderMap, said: &[u8]) -> Delivery {
    let answer = format!("it answered {status} ({})", quote_peer(said));
    let says = |words: &str| memmem::find(said, words.as_bytes()).is_some();
    let denied = |advice: &str| Delivery::Denied(format!("{answer}; {advice}"));
    match status.as_u16() {
        200..300 => {
            denied("that is no receiver's reply, and may be a proxy's login page; check the address and the token")
        }
        300..400 => denied("redirects are not followed; give the final address, or the token that a login page wants"),
        // Servers of Go and nginx say this to a client with no TLS.
        400 if says("HTTPS server") || says("HTTPS port") => denied("begin the address with https://"),
        // The Collector answers 400 to a body over its limit.
        400 if says("too large") => Delivery::TooLarge(answer),
        413 => Delivery::TooLarge(answer),
        400 | 409 | 422 => Delivery::Invalid(answer),
        401 | 403 | 407 => denied(CHECK_TOKEN),
        415 => denied("check the compression, and that the receiver takes this format"),
        429 => Delivery::Throttled(answer, retry_after(headers)),
        500 => Delivery::Unwritten(answer),
        408 | 425 | 502..=504 | 506.. => Delivery::Unavailable(answer, retry_after(headers)),
        _ => denied(CHECK_ADDRESS),
    }
}

/// What stands before a gRPC receiver has answered for it, and has not looked at the events.
pub(crate) fn of_proxy(answer @ NotGrpc { status, headers }: &NotGrpc) -> Delivery {
    match of_status(*status, headers, b"not in gRPC") {
        Delivery::Invalid(_) => Delivery::Denied(format!("{answer}; {CHECK_ADDRESS}")),
        Delivery::Unwritten(_) => Delivery::retry(answer.to_string()),
        other => other,
    }
}

/// The code and the words of a gRPC status, for a message.
pub(crate) fn describe(status: &tonic::Status) -> String {
    format!("it answered {:?} ({})", status.code(), quote_peer(status.message().as_bytes()))
}

/// For a gRPC status that says nothing of the events. `receiver` names what should listen there.
pub(crate) fn denial(status: &tonic::Status, receiver: &str) -> Option<Delivery> {
    use tonic::Code::{NotFound, PermissionDenied, Unauthenticated, Unimplemented};
    let advice = match status.code() {
        Unauthenticated | PermissionDenied => CHECK_TOKEN.to_owned(),
        Unimplemented | NotFound => format!("check that the address is that of {receiver}"),
        _ => return None,
    };
    Some(Delivery::Denied(format!("{}; {advice}", describe(status))))
}

/// The header is a number of seconds, or a date.
fn retry_after(headers: &HeaderMap) -> Duration {
    let text = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()).unwrap_or_default().trim();
    let until = || Some(duration(TimeReader::default().stamp(text.as_bytes(), DateOrder::Any)?.rough() - wall_clock()));
    text.parse().ok().map(Duration::from_secs).or_else(until).unwrap_or_default()
}
