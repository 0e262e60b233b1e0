"""Runs streamsort with a configuration of integration/otlp, on ports of its own."""

import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

CONFIGS = Path(__file__).parents[2] / "integration" / "otlp"


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def wait_for(address):
    host, port = address.split(":")
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex((host, int(port))) == 0:
                return
        time.sleep(0.1)
    raise TimeoutError(f"nothing listens on {address}")


@contextmanager
def stage(binary, name, changes):
    """Gives the addresses for gRPC and HTTP, the folder, and a function that drains and stops it, and gives its log."""
    grpc, http = free_address(), free_address()
    config = 'on_shutdown = "drain"\n' + (CONFIGS / name).read_text()
    for old, new in {**changes, "127.0.0.1:4317": grpc, "127.0.0.1:4318": http}.items():
        assert old in config, old
        config = config.replace(old, new)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_text(config)
        log = Path(folder, "log")
        with log.open("w") as messages:
            process = subprocess.Popen([Path(binary).resolve(), "run", "-c", name], cwd=folder, stderr=messages)

        def drain():
            process.terminate()
            assert process.wait(120) == 0
            return log.read_text()

        try:
            wait_for(grpc)
            wait_for(http)
            yield grpc, http, Path(folder), drain
        finally:
            process.kill()
            process.wait()
            print(log.read_text(), end="")
