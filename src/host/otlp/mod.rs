//! OpenTelemetry's protocol, over gRPC and HTTP.

mod answer;
mod options;
mod sink;
mod source;

pub(crate) use options::{sink_type, source_type};

use crate::codec::otlp::Signal;

const PROTOBUF: &str = "application/x-protobuf";

fn grpc_path(signal: Signal) -> &'static str {
    match signal {
        Signal::Logs => "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
        Signal::Metrics => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
        Signal::Traces => "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    }
}

fn http_path(signal: Signal) -> &'static str {
    match signal {
        Signal::Logs => "/v1/logs",
        Signal::Metrics => "/v1/metrics",
        Signal::Traces => "/v1/traces",
    }
}
