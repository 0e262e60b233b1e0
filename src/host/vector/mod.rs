//! Vector's own gRPC protocol: its `vector` sink feeds our source, and our sink feeds its `vector` source.

mod budget;
mod codec;
mod sink;
mod socket;
mod source;
mod tls;

use std::error::Error;
use std::time::Duration;

pub(crate) use sink::Sink;
pub(crate) use source::Source;

const PUSH_EVENTS: &str = "/vector.Vector/PushEvents";
const HEALTH_CHECK: &str = "/vector.Vector/HealthCheck";

/// A peer that vanished without closing its connection is found by a ping this often, unanswered for as long.
const PING: Duration = Duration::from_secs(30);

/// The innermost cause. The layers around it say only "transport error".
fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}
