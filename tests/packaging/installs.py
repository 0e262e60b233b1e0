"""Installs the archive, the wheel and the .deb in a Debian that has no compiler and no network, and runs the README's example.

    mmdebstrap --variant=essential --include=man-db,passwd,procps,python3-venv,systemd bookworm ROOT
    python tests/packaging/installs.py ROOT

It needs root, and `uv` on the path.
"""

import shutil
import sys
from pathlib import Path

from support import PROJECT, only, readme_example, run

ROOT = Path(sys.argv[1]).resolve()


def inside(script, path=""):
    apart = ["--net", "--pid", "--fork", "--mount", f"--root={ROOT}", "--wd=/root"]
    environment = {"PATH": f"{path}:/usr/local/bin:/usr/bin:/usr/sbin".lstrip(":"), "HOME": "/root"}
    script = f"mount -t proc proc /proc\n{script}"
    return run(shutil.which("unshare"), *apart, "bash", "-euo", "pipefail", "-c", script, env=environment)


def is_absent():
    assert inside("type -p streamsort cargo rustc cc || true") == ""


def works(prefix):
    command, shown = readme_example()
    assert inside(command, f"{prefix}/bin") == shown
    assert "kafka" in inside(f"{prefix}/bin/streamsort --version")
    assert "streamsort reorder" in inside(f"man -M {prefix}/share/man streamsort")
    assert "streamsort" in inside(f". {prefix}/share/bash-completion/completions/streamsort; complete -p streamsort")
    doc = f"{prefix}/share/doc/streamsort"
    assert inside(f"cd {doc}; {prefix}/bin/streamsort sort -k .timestamp samples/requests.jsonl | wc -l") == "8\n"
    notices = inside(f"cat {doc}/THIRD-PARTY-NOTICES.txt")
    for wanted in ("vrl is under the Mozilla", "Mozilla Public License, version 2.0", "For rdkafka-sys", "openssl-src"):
        assert wanted in notices, wanted


def archive():
    name = only("*-x86_64-linux.tar.gz").name
    inside(f"tar -xzf /dist/{name} --strip-components 1 -C /usr/local")
    works("/usr/local")
    inside("rm -r /usr/local/bin/streamsort /usr/local/share/*")


def wheel():
    name = only("*x86_64.whl").name
    inside(f"python3 -m venv --clear /opt/venv; /opt/venv/bin/pip install --no-index /dist/{name}")
    works("/opt/venv")
    shutil.copy(shutil.which("uv"), ROOT / "opt/uv")
    command, shown = readme_example()
    assert inside(command.replace("streamsort", f"/opt/uv tool run --offline --from /dist/{name} streamsort")) == shown


def deb():
    name = only("*_amd64.deb").name
    # The second time is an upgrade.
    inside(f"dpkg -i /dist/{name}; dpkg -i /dist/{name}")
    works("/usr")
    assert inside("id -un streamsort; id -gn streamsort") == "streamsort\nstreamsort\n"
    assert inside("systemd-analyze verify streamsort@main.service 2>&1") == ""
    inside("mkdir -p /var/lib/streamsort/main; dpkg --purge streamsort; test -d /var/lib/streamsort/main")


shutil.rmtree(ROOT / "dist", ignore_errors=True)
shutil.copytree(PROJECT / "target/dist", ROOT / "dist")
inside("cd /dist; sha256sum --check SHA256SUMS")
for package in (archive, wheel, deb):
    is_absent()
    package()
    print(f"{package.__name__}: ok")
