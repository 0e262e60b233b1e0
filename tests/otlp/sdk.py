"""OpenTelemetry's Python SDK sends through streamsort to a receiver made of the official protobuf classes.

    pip install opentelemetry-sdk opentelemetry-exporter-otlp
    python tests/otlp/sdk.py target/debug/streamsort

Each batch also goes straight to a second receiver, which shows what was sent.
"""

import gzip
import json
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module

import grpc
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.metrics.view import ExponentialBucketHistogramAggregation, View
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from stage import free_address, stage

LIMIT = 4 << 20
# For each signal: its request, its gRPC service, and the SDK's exporter.
SIGNALS = {
    "logs": (ExportLogsServiceRequest, "logs.v1.LogsService", "log_exporter", "OTLPLogExporter"),
    "metrics": (ExportMetricsServiceRequest, "metrics.v1.MetricsService", "metric_exporter", "OTLPMetricExporter"),
    "traces": (ExportTraceServiceRequest, "trace.v1.TraceService", "trace_exporter", "OTLPSpanExporter"),
}
RESOURCES = [Resource({"service.name": name, "ports": [80, 443]}, "https://example.com/1") for name in ("shop", "bank")]
ATTRIBUTES = {"text": 'é "\n', "big": 2**62, "ratio": 0.25, "is": True, "list": ["a", "b"]}


def split(message, field):
    """A message without a list, as bytes, and that list."""
    rest = type(message)()
    rest.CopyFrom(message)
    rest.ClearField(field)
    return rest.SerializeToString(deterministic=True), getattr(message, field)


def records(signal, request):
    """Each record as its time, its resource, and then its scope, its metric and itself."""
    plural = {"traces": "spans"}.get(signal, signal)
    for block in getattr(request, f"resource_{plural}"):
        resource, scopes = split(block, f"scope_{plural}")
        for scope, items in (split(scope, {"logs": "log_records"}.get(signal, plural)) for scope in scopes):
            for item in items:
                metric, points = None, [item]
                if signal == "metrics":
                    kind = item.WhichOneof("data")
                    data, points = split(getattr(item, kind), "data_points")
                    metric = (kind, data, split(item, kind)[0])
                for point in points:
                    at = point.start_time_unix_nano if signal == "traces" else point.time_unix_nano
                    yield at, resource, scope, metric, point.SerializeToString(deterministic=True)


class Receiver:
    def __init__(self):
        self.records = {signal: [] for signal in SIGNALS}
        self.grpc, outer = free_address(), self
        self.server = grpc.server(ThreadPoolExecutor(2), options=[("grpc.max_receive_message_length", LIMIT)])
        for signal, (_, service, _, _) in SIGNALS.items():
            export = grpc.unary_unary_rpc_method_handler(lambda body, _, signal=signal: self.take(signal, body))
            name = f"opentelemetry.proto.collector.{service}"
            self.server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, {"Export": export})])
        self.server.add_insecure_port(self.grpc)
        self.server.start()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
                assert len(body) <= LIMIT
                outer.take(self.path.rsplit("/", 1)[1], body)
                self.send_response(200)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.http = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def take(self, signal, body):
        self.records[signal] += records(signal, SIGNALS[signal][0].FromString(body))
        return b""


def shuffled_batches(items):
    items = random.sample(items, len(items))
    return [items[start : start + 500] for start in range(0, len(items), 500)]


def logs():
    """They come to more than one request may hold."""
    kept, now = InMemoryLogRecordExporter(), time.time_ns()
    for resource in RESOURCES:
        provider = LoggerProvider(resource)
        provider.add_log_record_processor(SimpleLogRecordProcessor(kept))
        for n in range(2000):
            body = {"n": n, "nested": {"bytes": b"\0\xff"}} if n % 2 else "x" * 5000
            provider.get_logger(f"lib{n % 3}", "1.2").emit(timestamp=now + n * 1000, body=body, attributes=ATTRIBUTES)
    return shuffled_batches(kept.get_finished_logs())


def traces():
    kept, now = InMemorySpanExporter(), time.time_ns() // 60_000_000_000 * 60_000_000_000
    for resource in RESOURCES:
        provider = TracerProvider(resource=resource)
        provider.add_span_processor(SimpleSpanProcessor(kept))
        for n in range(600):
            span = provider.get_tracer(f"lib{n % 3}").start_span(f"span{n}", attributes=ATTRIBUTES, start_time=now + n)
            span.add_event("retry", {"n": n})
            span.end(now + n + n * 1_000_000)
    return shuffled_batches(kept.get_finished_spans())


def metrics():
    batches = []
    for resource in RESOURCES:
        reader = InMemoryMetricReader()
        view = View(instrument_name="exponential", aggregation=ExponentialBucketHistogramAggregation())
        meter = MeterProvider([reader], resource, views=[view]).get_meter("lib", "1.2")
        instruments = [
            meter.create_counter("counter", "By", "Bytes sent").add,
            meter.create_up_down_counter("level").add,
            meter.create_gauge("gauge").set,
            meter.create_histogram("histogram", "ms").record,
            meter.create_histogram("exponential").record,
        ]
        for n in range(20):
            for record in instruments:
                record(n + 1, {"route": "/a"})
                record(n / 3, ATTRIBUTES)
            batches.append(reader.get_metrics_data())
            time.sleep(0.002)
    return random.sample(batches, len(batches))


def export(signal, protocol, address, batches):
    _, _, module, name = SIGNALS[signal]
    endpoint = f"http://{address}" + (f"/v1/{signal}" if protocol == "http" else "")
    make = getattr(import_module(f"opentelemetry.exporter.otlp.proto.{protocol}.{module}"), name)
    exporter = make(endpoint=endpoint, timeout=60)
    assert all(exporter.export(batch).name == "SUCCESS" for batch in batches)


def export_summaries(address):
    """The SDK makes none."""
    request = ExportMetricsServiceRequest()
    summary = request.resource_metrics.add().scope_metrics.add().metrics.add(name="summary").summary
    for n in (3, 1, 2):
        summary.data_points.add(time_unix_nano=NOW + n * 1_000_000, count=n).quantile_values.add(quantile=0.5, value=n)
    with grpc.insecure_channel(address) as channel:
        channel.unary_unary(f"/opentelemetry.proto.collector.{SIGNALS['metrics'][1]}/Export")(
            request.SerializeToString()
        )


def check(binary, signal, protocol, batches):
    sent, got = Receiver(), Receiver()
    sink = f'"{getattr(got, protocol)}"\nprotocol = "{protocol}"'
    config, changes = "logs.toml", {'"127.0.0.1:14317"': sink, '== "logs"': f'== "{signal}"', '"10s"': '"10m"'}
    if signal == "metrics":
        config, changes = "metrics.toml", {'"http://127.0.0.1:9090/api/v1/otlp"': sink, '"30s"': '"10m"'}
    with stage(binary, config, changes) as (over_grpc, over_http, _, drain):
        export(signal, protocol, getattr(sent, protocol), batches)
        export(signal, protocol, over_grpc if protocol == "grpc" else over_http, batches)
        if signal == "metrics":
            export_summaries(sent.grpc)
            export_summaries(over_grpc)
        drain()
    sent, got = sent.records[signal], got.records[signal]
    assert sent and sorted(got, key=repr) == sorted(sent, key=repr)
    precision = 1_000_000 if signal == "metrics" else 1
    for resource in {record[1] for record in got}:
        times = [record[0] // precision for record in got if record[1] == resource]
        assert times == sorted(times)
    assert signal != "metrics" or len({record[3][0] for record in got}) == 5
    print(f"{signal} over {protocol}: {len(got)} records")


def check_slowest(binary):
    with stage(binary, "slowest-spans.toml", {}) as (address, _, folder, drain):
        export("traces", "grpc", address, traces())
        export("metrics", "grpc", address, metrics())
        drain()
        rows = [json.loads(line) for line in (folder / "slowest.jsonl").read_text().splitlines()]
    assert [(row["name"], row["duration_ms"]) for row in rows] == [
        (f"span{599 - n // 2}", 599 - n // 2) for n in range(10)
    ]


NOW = time.time_ns()

if __name__ == "__main__":
    random.seed(1)
    for signal, make in [("logs", logs), ("traces", traces), ("metrics", metrics)]:
        for protocol in ("grpc", "http"):
            check(sys.argv[1], signal, protocol, make())
    check_slowest(sys.argv[1])
