"""Compiles streamsort for a target. Linux is linked by Zig against an old glibc, so that one binary suits most systems."""

import json
import os
import subprocess
from pathlib import Path

from program import PROJECT

# The oldest systems that the packages run on.
GLIBC = "2.17"
MACOS = "11.0"


def zig_environment(target: str, tools: Path) -> dict[str, str]:
    """The variables that point librdkafka's `configure` at Zig. It reads none of those that cargo-zigbuild sets."""
    tools.mkdir(parents=True, exist_ok=True)
    zig_target = f"{target.replace('-unknown', '')}.{GLIBC}"
    for language in ("cc", "c++"):
        wrapper = tools / language
        wrapper.write_text(f'#!/bin/sh\nexec cargo-zigbuild zig {language} -- -target {zig_target} "$@"\n')
        wrapper.chmod(0o755)
    # With no packages to find, `configure` cannot take this machine's libraries for the target's.
    return {"CC": str(tools / "cc"), "CXX": str(tools / "c++"), "HOST_CC": "cc", "PKG_CONFIG_LIBDIR": str(tools)}


def compile_for(target: str, cargo_flags: list[str], tools: Path) -> Path:
    """Builds the optimised program with Kafka, and returns where it is."""
    if "linux" in target:
        command = ["cargo", "zigbuild", "--target", f"{target}.{GLIBC}"]
        environment = zig_environment(target, tools / target)
    else:
        command, environment = ["cargo", "build", "--target", target], {"MACOSX_DEPLOYMENT_TARGET": MACOS}
    command += ["--release", "--locked", "--features", "kafka", "--bin", "streamsort", *cargo_flags]
    command += ["--message-format", "json-render-diagnostics"]
    messages = subprocess.check_output(command, cwd=PROJECT, env=os.environ | environment, text=True)
    made = (json.loads(line).get("executable") for line in messages.splitlines() if line.startswith("{"))
    return Path(next(filter(None, made)))
