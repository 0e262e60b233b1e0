//! Vector's own gRPC protocol: its `vector` sink feeds our source, and our sink feeds its `vector` source.

mod options;
mod sink;
mod source;

pub(crate) use options::{sink_type, source_type};

const PUSH_EVENTS: &str = "/vector.Vector/PushEvents";
const HEALTH_CHECK: &str = "/vector.Vector/HealthCheck";
