//! Vector's own gRPC protocol: its `vector` sink feeds our source, and our sink feeds its `vector` source.

mod budget;
mod codec;
mod message;
mod seats;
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
/// gRPC's own health check, which Kubernetes and load balancers call.
const STANDARD_HEALTH_CHECK: &str = "/grpc.health.v1.Health/Check";

/// A peer that vanished without closing its connection is found by a ping this often, unanswered for as long.
const PING: Duration = Duration::from_secs(30);

/// The error, and each cause within it.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

/// The innermost cause. The layers around it say only "transport error".
fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
