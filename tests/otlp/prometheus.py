"""A real Prometheus stores every healthy sender's points through integration/otlp/metrics.toml.

    pip install opentelemetry-proto
    python tests/otlp/prometheus.py target/debug/streamsort

It needs `prometheus` on the path. Packaged ones lack the OTLP receiver, so a shim turns each request into one remote write and
passes the status back. As that receiver does, the shim refuses a whole request for a delta or for a point ten minutes ahead.
"""

import gzip
import json
import random
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from stage import free_address, stage

DELTA, CUMULATIVE = 1, 2
SECONDS, SERIES = 24, 3
OUTAGE = range(8, 14)


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, content):
    return bytes([number << 3 | 2]) + varint(len(content)) + content


def remote_write(request):
    """The points as a remote write, in Snappy with nothing compressed. None if the receiver would refuse them itself."""
    message = b""
    for block in request.resource_metrics:
        job = next(pair.value.string_value for pair in block.resource.attributes if pair.key == "service.name")
        for metric in (metric for scope in block.scope_metrics for metric in scope.metrics):
            for point in metric.sum.data_points:
                if metric.sum.aggregation_temporality == DELTA or point.time_unix_nano > time.time_ns() + 600e9:
                    return None
                labels = {"__name__": metric.name, "job": job, "series": point.attributes[0].value.string_value}
                names = b"".join(field(1, field(1, k.encode()) + field(2, v.encode())) for k, v in labels.items())
                sample = b"\x09" + struct.pack("<d", point.as_int) + b"\x10" + varint(point.time_unix_nano // 10**6)
                message += field(1, names + field(2, sample))
    return varint(len(message)) + b"\xfc" + struct.pack("<I", len(message) - 1) + message


def post(url, body):
    try:
        with urlopen(Request(url, body, {"Content-Type": "application/x-protobuf"})):
            return 200
    except HTTPError as refusal:
        return refusal.code
    except (URLError, ConnectionError):
        return 502


def shim(prometheus, statuses):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
            write = remote_write(ExportMetricsServiceRequest.FromString(body))
            status = post(f"http://{prometheus}/api/v1/write", write) if write else 400
            statuses[status] += 1
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"127.0.0.1:{server.server_port}"


def scrape(job, when, value, temporality=CUMULATIVE, process=1):
    request = ExportMetricsServiceRequest()
    block = request.resource_metrics.add()
    block.resource.attributes.add(key="service.name").value.string_value = job
    block.resource.attributes.add(key="process.pid").value.int_value = process
    scope = block.scope_metrics.add()
    scope.scope.name = f"library {process}"
    total = scope.metrics.add(name="requests").sum
    total.aggregation_temporality = temporality
    for series in range(SERIES):
        point = total.data_points.add(time_unix_nano=int(when * 1000) * 10**6, as_int=value)
        point.attributes.add(key="series").value.string_value = str(series)
    return request.SerializeToString()


def sent_in(second, now):
    """The requests of one second. All senders but `ahead`, `behind` and `deltas` are healthy."""
    for tenth in range(10):
        # Two processes write the same series, and now and then both in the same millisecond.
        yield scrape("racing", now + tenth / 10, tenth, process=tenth % 2)
    yield scrape("racing", now, 99, process=7)
    yield scrape("steady", now, second)
    yield scrape("ahead", now + 1200, second)
    yield scrape("behind", now - 7200, second)
    yield from (scrape("deltas", now, value, DELTA) for value in (2, 20, 3))
    if second == 0:
        yield scrape("offline", now - 121, 0)
    elif second == 18:
        yield from (scrape("offline", now - age, 1) for age in range(120, 0, -10))


def stored(prometheus):
    query = urlencode({"query": "sum by (job) (count_over_time(requests[4h]))", "time": time.time() + 3600})
    with urlopen(f"http://{prometheus}/api/v1/query?{query}") as answer:
        return {row["metric"]["job"]: int(row["value"][1]) for row in json.load(answer)["data"]["result"]}


def main(binary):
    prometheus, statuses = free_address(), Counter()
    flags = f"--config.file=empty.yml --web.listen-address={prometheus} --web.enable-remote-write-receiver"
    # A packaged Prometheus would keep its data in a folder of the system, from one run to the next.
    flags += " --storage.tsdb.path=data"
    changes = {"127.0.0.1:9090": shim(prometheus, statuses), 'range = "30s"': 'range = "3s"'}
    with tempfile.TemporaryDirectory() as home, stage(binary, "metrics.toml", changes) as (_, http, folder, drain):
        Path(home, "empty.yml").touch()
        store, begun = None, int(time.time())
        try:
            for second in range(SECONDS):
                if second in (0, OUTAGE.stop):
                    store = subprocess.Popen(["prometheus", *flags.split()], cwd=home, stderr=subprocess.DEVNULL)
                elif second == OUTAGE.start:
                    store.terminate()
                    store.wait()
                requests = list(sent_in(second, begun + second))
                random.shuffle(requests)
                with ThreadPoolExecutor(10) as senders:
                    assert set(senders.map(lambda body: post(f"http://{http}/v1/metrics", body), requests)) == {200}
                time.sleep(max(0, begun + second + 1 - time.time()))
            assert post(f"http://{http}/v1/logs", b"") == 404
            drain()
            found = stored(prometheus)
        finally:
            store.kill()
            store.wait()
        aside = (folder / "late.jsonl").read_text().splitlines()
        kept = list(folder.glob("journal/*/undeliverable-*"))
    print(f"Prometheus has {found}, and answered {dict(statuses)}; {len(aside)} points were set aside")
    assert found == {"racing": SECONDS * 10 * SERIES, "steady": SECONDS * SERIES, "offline": 13 * SERIES}
    assert statuses[502] > 0 and statuses[400] == 0 and not kept
    assert len(aside) == SECONDS * 5 * SERIES


if __name__ == "__main__":
    main(sys.argv[1])
