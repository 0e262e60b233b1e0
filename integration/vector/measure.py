#!/usr/bin/env python3
"""Measures streamsort between two real Vectors, on loopback. Linux only.

    measure.py rate|restart|steady|outage STREAMSORT VECTOR [--events N] [--rounds N] [--seconds N] [--data-dir DIR]

`rate` ends in a sink that discards, which is the cheapest, and checks the count. The others end in a file, and check that
each event came out once, in order.
"""

import argparse
import json
import os
import signal
import socket
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime, timedelta, timezone
from itertools import islice
from pathlib import Path
from typing import Any

MB = 1_000_000
START = datetime(2024, 1, 1, tzinfo=timezone.utc)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("gave up waiting")
        time.sleep(0.005)


def write_events(file: Path, count: int) -> None:
    """Access logs of about 230 bytes, 10,000 for each second of their time, each up to 1 s from its place."""
    with file.open("w") as out:
        for at in range(count):
            n = at - at % 10_000 + at * 7919 % 10_000
            event = {
                "n": n,
                "timestamp": (START + timedelta(microseconds=100 * n)).isoformat(),
                "service": f"web-{n % 50}",
                "http": {"method": "GET", "path": f"/api/items/{n % 977}", "status": 200},
                "ms": n % 1000 / 8,
                "message": "the request was served from the cache, and nothing went wrong",
            }
            print(json.dumps(event, separators=(",", ":")), file=out)


def cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    """Waits for a clean exit."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise SystemExit(f"{process.args!r} ended with {process.returncode}")
    return usage.ru_utime + usage.ru_stime


def stop(process: subprocess.Popen[bytes]) -> float:
    process.terminate()
    return cpu_seconds(process)


def peak_memory(process: subprocess.Popen[bytes]) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / MB


class Chain(ExitStack):
    """The three programs of one run. Whatever still runs at the end is killed."""

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__()
        self.options = options
        self.dir = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.journal = Path(self.enter_context(tempfile.TemporaryDirectory(dir=options.data_dir)))
        self.middle, self.end, self.metrics = free_port(), free_port(), free_port()

    def spawn(self, command: list[str], stdin: Any = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(command, stdin=stdin, cwd=self.dir)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def vector(self, name: str, config: dict[str, Any], stdin: Any = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
        (self.dir / name).write_text(json.dumps(config))
        return self.spawn([self.options.vector, "-qq", "--no-graceful-shutdown-limit", "--config", name], stdin)

    def sender(self, port: int, stdin: Any, in_order: bool = True) -> subprocess.Popen[bytes]:
        """`in_order` gives it the sink settings of sender.yaml. It exits once its input has been acknowledged."""
        parse = '.timestamp = parse_timestamp!(.timestamp, "%+")'
        sink: dict[str, Any] = {"type": "vector", "inputs": ["parse"], "address": f"127.0.0.1:{port}"}
        if in_order:
            sink |= {"batch": {"max_events": 10_000}, "request": {"concurrency": 1, "retry_max_duration_secs": 5}}
        config = {
            "sources": {"in": {"type": "stdin", "decoding": {"codec": "json"}}},
            "transforms": {"parse": {"type": "remap", "inputs": ["in"], "source": parse}},
            "sinks": {"out": sink},
        }
        return self.vector("sender.json", config, stdin)

    def receiver(self, discards: bool = False) -> subprocess.Popen[bytes]:
        file = {"type": "file", "path": "out.jsonl", "encoding": {"codec": "json"}}
        sink: dict[str, Any] = {"type": "blackhole"} if discards else file
        config = {
            "sources": {"in": {"type": "vector", "address": f"127.0.0.1:{self.end}"}},
            "sinks": {"out": sink | {"inputs": ["in"], "acknowledgements": True}},
        }
        process = self.vector("receiver.json", config)
        wait_until(lambda: is_open(self.end))
        return process

    def streamsort(self, top: str = 'on_shutdown = "drain"', bound: str = 'range = "2s"') -> subprocess.Popen[bytes]:
        (self.dir / "streamsort.toml").write_text(f"""
            data_dir = "{self.journal}"
            {top}
            source = {{ type = "vector", address = "127.0.0.1:{self.middle}" }}
            transforms = [{{ type = "reorder", sort_paths = [".timestamp"], max_hold = "1h", {bound} }}]
            sinks = [{{ type = "vector", address = "127.0.0.1:{self.end}" }}]
            metrics = {{ address = "127.0.0.1:{self.metrics}" }}
        """)
        process = self.spawn([self.options.streamsort, "run", "-c", "streamsort.toml", "--report", "report.json"])
        wait_until(self.is_healthy)
        return process

    def fetch(self, path: str) -> str:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return direct.open(f"http://127.0.0.1:{self.metrics}{path}").read().decode()

    def is_healthy(self) -> bool:
        try:
            self.fetch("/health")
        except OSError:
            return False
        return is_open(self.middle)

    def gauge(self, name: str) -> float:
        lines = self.fetch("/metrics").splitlines()
        return sum(float(line.split()[-1]) for line in lines if name in line and not line.startswith("#"))

    def check(self) -> None:
        with (self.dir / "out.jsonl").open() as lines:
            numbers = [int(line.split('"n":')[1].split(",")[0]) for line in lines]
        if numbers != list(range(self.options.events)):
            raise SystemExit(f"events were lost, repeated or out of order: {len(numbers)} came out")
        print("every event came out once, in order")


def rate(options: argparse.Namespace, events: Path) -> None:
    """Times two direct links and the chain in turn, from the sender's start to the last acknowledgement."""
    rates: dict[str, list[float]] = {"direct, defaults": [], "direct, in order": [], "chain": []}
    shares = []
    for name in list(rates) * options.rounds:
        with Chain(options) as chain, events.open() as lines:
            receiver = chain.receiver(discards=True)
            middle = chain.streamsort() if name == "chain" else None
            start = time.monotonic()
            vectors = cpu_seconds(chain.sender(chain.middle if middle else chain.end, lines, "defaults" not in name))
            ours = stop(middle) if middle else 0
            rates[name].append(options.events / (time.monotonic() - start))
            vectors += stop(receiver)
            if middle:
                report = json.loads((chain.dir / "report.json").read_text())
                if (report["emitted"], report["late"]) != (options.events, 0):
                    raise SystemExit(f"events were lost or late: {report}")
                shares.append(ours / vectors)
            print(f"{name}: {rates[name][-1]:,.0f} events/s; CPU: Vectors {vectors:.1f} s, streamsort {ours:.2f} s")
    medians = {name: statistics.median(rounds) for name, rounds in rates.items()}
    chained = medians.pop("chain")
    print(f"median of the chain: {chained:,.0f} events/s, with {statistics.median(shares):.1%} of the Vectors' CPU")
    for name, median in medians.items():
        print(f"median of {name}: {median:,.0f} events/s, of which the chain carries {chained / median:.0%}")


def restart(options: argparse.Namespace, events: Path) -> None:
    """Holds every event, and times the start after a kill and after a stop."""
    bound = 'range = "1h", memory_limit = "1G"'
    with Chain(options) as chain, events.open() as lines:
        middle = chain.streamsort("", bound)
        cpu_seconds(chain.sender(chain.middle, lines))
        for ending in ["kill", "terminate"] * options.rounds:
            start = time.monotonic()
            getattr(middle, ending)()
            middle.wait()
            middle = chain.streamsort("", bound)
            wait_until(lambda: chain.gauge("held_events") == options.events)
            held = chain.gauge("held_bytes") / MB
            print(f"{ending}: serving again after {time.monotonic() - start:.2f} s, with {held:.0f} MB held")
        stop(middle)
        receiver = chain.receiver()
        stop(chain.streamsort('on_shutdown = "drain"\nshutdown_timeout = "5m"', bound))
        stop(receiver)
        chain.check()


def print_sizes(chain: Chain, middle: subprocess.Popen[bytes], start: float) -> None:
    journal, waited = chain.gauge("journal_bytes") / MB, time.monotonic() - start
    print(f"{waited:4.0f} s: journal {journal:.0f} MB, peak memory {peak_memory(middle):.0f} MB", flush=True)


def steady(options: argparse.Namespace, events: Path) -> None:
    """Sends the events at the pace of their times, which the receiver can keep up with."""
    with Chain(options) as chain, events.open("rb") as lines:
        middle, receiver = chain.streamsort(), chain.receiver()
        sender, start = chain.sender(chain.middle, subprocess.PIPE), time.monotonic()
        assert sender.stdin
        with sender.stdin as pipe:
            for second in range(1, options.events // 10_000 + 1):
                pipe.writelines(islice(lines, 10_000))
                time.sleep(max(0, start + second - time.monotonic()))
                print_sizes(chain, middle, start)
        cpu_seconds(sender)
        stop(middle)
        stop(receiver)
        chain.check()


def outage(options: argparse.Namespace, events: Path) -> None:
    """The receiver comes only after `--seconds`."""
    with Chain(options) as chain, events.open() as lines:
        middle = chain.streamsort('on_shutdown = "drain"\nshutdown_timeout = "5m"\nmax_journal = "256M"')
        sender, start = chain.sender(chain.middle, lines), time.monotonic()
        for _ in range(10):
            time.sleep(options.seconds / 10)
            print_sizes(chain, middle, start)
        receiver = chain.receiver()
        while sender.poll() is None:
            time.sleep(2)
            print_sizes(chain, middle, start)
        stop(middle)
        stop(receiver)
        chain.check()


JOBS = {"rate": rate, "restart": restart, "steady": steady, "outage": outage}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("streamsort", type=os.path.abspath)
    parser.add_argument("vector", type=os.path.abspath)
    parser.add_argument("--events", type=int, default=1_000_000, help="a multiple of 10,000")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=600, help="the length of an outage")
    parser.add_argument("--data-dir", help="where the journal goes, such as a disk that is too small")
    options = parser.parse_args()
    if options.events <= 0 or options.events % 10_000:
        parser.error("--events must be a multiple of 10,000")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder:
        events = Path(folder, "events.jsonl")
        write_events(events, options.events)
        JOBS[options.job](options, events)


if __name__ == "__main__":
    main()
