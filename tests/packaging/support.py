"""What the tests of the packages share."""

import re
import socket
import subprocess
import time
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def only(pattern):
    """The one package of target/dist whose name fits."""
    (package,) = (PROJECT / "target/dist").glob(pattern)
    return package


def readme_example():
    """The README's first example: its command, and what that writes."""
    return re.search(r"```console\n\$ (.*?)\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL).groups()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(what, attempt):
    """Tries until the attempt gives something, and takes a failure of I/O for nothing."""
    for _ in range(1200):
        try:
            if result := attempt():
                return result
        except OSError:
            pass
        time.sleep(0.1)
    raise TimeoutError(f"gave up waiting for {what}")
