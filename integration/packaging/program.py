"""A built streamsort, and what the packages need to know of it and of the project."""

import re
import subprocess
import tomllib
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
MANIFEST = tomllib.loads((PROJECT / "Cargo.toml").read_text())["package"]
VERSION: str = MANIFEST["version"]

# Debian and OCI have the same names for the processors.
DEBIAN_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


@dataclass(frozen=True)
class Program:
    path: Path
    target: str
    features: list[str]
    # The minor version of the oldest glibc 2 that it runs on, or 0 if it is not for Linux.
    glibc: int

    @staticmethod
    def read(path: Path) -> "Program":
        """Takes the facts from the file itself, since a program for another machine cannot be asked for its --version."""
        contents = path.read_bytes()
        found = re.search(re.escape(VERSION.encode()) + rb"\+[0-9a-f]{16} \(([\w, -]+)\)", contents)
        if not found:
            raise SystemExit(f"{path} is not streamsort {VERSION}; build it from this source")
        target, *features = found[1].decode().split(", ")
        if "kafka" not in features:
            raise SystemExit(f"{path} has no Kafka, which every package has; build it with --features kafka")
        glibc = max(map(int, re.findall(rb"\0GLIBC_2\.(\d+)", contents)), default=0)
        return Program(path.resolve(), target, features, glibc)

    @property
    def processor(self) -> str:
        return self.target.split("-")[0]

    @property
    def is_linux(self) -> bool:
        return "linux" in self.target

    @property
    def stem(self) -> str:
        return f"streamsort-{VERSION}-{self.processor}-{'linux' if self.is_linux else 'macos'}"


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=PROJECT, text=True)
