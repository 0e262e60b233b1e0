"""The Collector's own receiver takes all three signals from an `otlp` sink with its default settings.

    python tests/otlp/collector.py target/debug/streamsort PATH/TO/otel-tui

otel-tui, which conda-forge has, embeds that receiver.
"""

import json
import os
import pty
import re
import sys
import threading
import time
from contextlib import suppress
from urllib.request import Request, urlopen

from stage import free_address, stage, wait_for

COUNT = 500


def requests():
    """For each signal, its path and a request in JSON."""
    times = [str(time.time_ns() - n * 1000) for n in range(COUNT)]
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}
    logs = [{"timeUnixNano": at, "body": {"stringValue": "hello"}} for at in times]
    points = [{"timeUnixNano": at, "asInt": "1"} for at in times]
    spans = [
        {"traceId": f"{n:032x}", "spanId": f"{n:016x}", "name": "get", "startTimeUnixNano": at, "endTimeUnixNano": at}
        for n, at in enumerate(times, 1)
    ]
    for path, plural, inside in [
        ("logs", "Logs", {"logRecords": logs}),
        ("metrics", "Metrics", {"metrics": [{"name": "load", "gauge": {"dataPoints": points}}]}),
        ("traces", "Spans", {"spans": spans}),
    ]:
        yield path, json.dumps({f"resource{plural}": [{"resource": resource, f"scope{plural}": [inside]}]}).encode()


def confirmed(metrics):
    with urlopen(f"http://{metrics}/metrics") as answer:
        return re.findall(
            r'^component_sent_events_total\{.*kind="sink".*\} (\d+)', answer.read().decode(), re.MULTILINE
        )


def send_through(binary, address):
    metrics = free_address()
    changes = {'"127.0.0.1:14317"': f'"{address}"\n[metrics]\naddress = "{metrics}"', '"10s"': '"1s"\nmax_hold = "1s"'}
    with stage(binary, "logs.toml", changes) as (_, http, folder, drain):
        for path, body in requests():
            urlopen(Request(f"http://{http}/v1/{path}", body, {"Content-Type": "application/json"})).close()
        deadline = time.time() + 60
        while confirmed(metrics) != [str(COUNT)] * 3:
            assert time.time() < deadline, confirmed(metrics)
            time.sleep(0.1)
        assert "warning" not in drain() and not list(folder.glob("journal/*/undeliverable-*"))
    print(f"{address} confirmed {COUNT} logs, points and spans")


def discard(terminal):
    with suppress(OSError):
        while os.read(terminal, 1 << 16):
            pass


def main(binary, viewer):
    grpc, http = free_address(), free_address()
    ports = ["--grpc", grpc.split(":")[1], "--http", http.split(":")[1]]
    child, terminal = pty.fork()
    if child == 0:
        os.environ["TERM"] = "xterm"
        os.execv(viewer, [viewer, "--host", "127.0.0.1", "--disable-internal-metrics", *ports])
    threading.Thread(target=discard, args=[terminal], daemon=True).start()
    try:
        wait_for(grpc)
        wait_for(http)
        for address in (grpc, f"http://{http}", f"http://{http}/v1/logs"):
            send_through(binary, address)
    finally:
        os.kill(child, 9)


if __name__ == "__main__":
    main(*sys.argv[1:])
