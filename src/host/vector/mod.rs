//! Vector's own gRPC protocol: its `vector` sink feeds our source, and our sink feeds its `vector` source.

mod budget;
mod message;
mod options;
mod sink;
mod source;

pub(crate) use options::{sink_type, source_type};

const PUSH_EVENTS: &str = "/vector.Vector/PushEvents";
const HEALTH_CHECK: &str = "/vector.Vector/HealthCheck";
/// gRPC's own health check, which Kubernetes and load balancers call.
const STANDARD_HEALTH_CHECK: &str = "/grpc.health.v1.Health/Check";
