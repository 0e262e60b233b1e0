//! What hosts on the network share: addresses, TLS, connections and gRPC.

pub(crate) mod answer;
mod budget;
pub(crate) mod client;
pub(crate) mod http;
pub(crate) mod message;
pub(crate) mod peer;
pub(crate) mod raw;
pub(crate) mod server;
mod slots;
mod socket;
mod tls;
pub(crate) mod token;

use std::error::Error;
use std::time::Duration;

/// A peer that vanished without closing its connection is found by a ping this often, unanswered for as long.
pub(crate) const PING: Duration = Duration::from_secs(30);

/// The error, and each cause within it.
pub(crate) fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

/// The innermost cause. The layers around it say only "transport error".
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
