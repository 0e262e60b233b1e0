"""Ten racing senders, with repeats, feed a real Prometheus: first directly, then through integration/otlp/metrics.toml.

    pip install opentelemetry-proto
    python tests/otlp/racing.py target/debug/streamsort

It needs `prometheus` and `vmagent` on the path. vmagent turns OTLP into remote writes, for a Prometheus that is packaged
without its own OTLP receiver.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from stage import free_address, stage, wait_for

SCRAPES, SERIES = 500, 20


def scrapes(name):
    """One request in ten is sent twice."""
    start = time.time_ns() - SCRAPES * 10_000_000
    for n in range(SCRAPES):
        request = ExportMetricsServiceRequest()
        block = request.resource_metrics.add()
        block.resource.attributes.add(key="service.name").value.string_value = name
        gauge = block.scope_metrics.add().metrics.add(name=name).gauge
        for series in range(SERIES):
            point = gauge.data_points.add(time_unix_nano=start + n * 10_000_000, as_int=n)
            point.attributes.add(key="series").value.int_value = series
        yield from [request.SerializeToString()] * (2 if n % 10 == 0 else 1)


def race(url, name):
    def send(body):
        time.sleep(random.uniform(0, 0.1))
        urlopen(Request(url, body, {"Content-Type": "application/x-protobuf"})).close()

    with ThreadPoolExecutor(10) as senders:
        list(senders.map(send, scrapes(name)))


def stored(prometheus, name):
    query = urlencode({"query": f"sum(count_over_time({name}[1h]))"})
    with urlopen(f"http://{prometheus}/api/v1/query?{query}") as answer:
        return sum(int(row["value"][1]) for row in json.load(answer)["data"]["result"])


def main(binary):
    prometheus, agent = free_address(), free_address()
    commands = [
        f"prometheus --config.file=empty.yml --web.listen-address={prometheus} --web.enable-remote-write-receiver",
        (
            f"vmagent -httpListenAddr={agent} -remoteWrite.url=http://{prometheus}/api/v1/write -remoteWrite.queues=1"
            " -remoteWrite.forcePromProto"
        ),
    ]
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        Path(folder, "empty.yml").touch()
        for command, address in zip(commands, (prometheus, agent)):
            process = stack.enter_context(subprocess.Popen(command.split(), cwd=folder, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            wait_for(address)
        race(f"http://{agent}/opentelemetry/v1/metrics", "direct")
        # In one remote write, the stragglers of the first race would take points of the second with them.
        time.sleep(5)
        with stage(binary, "metrics.toml", {"127.0.0.1:9090/api/v1/otlp": f"{agent}/opentelemetry"}) as (
            _,
            http,
            _,
            drain,
        ):
            race(f"http://{http}/v1/metrics", "ordered")
            drain()
        time.sleep(5)
        direct, ordered = stored(prometheus, "direct"), stored(prometheus, "ordered")
    print(f"of {SCRAPES * SERIES} points, Prometheus has {direct} without streamsort and {ordered} with it")
    assert direct < ordered == SCRAPES * SERIES


if __name__ == "__main__":
    main(sys.argv[1])
