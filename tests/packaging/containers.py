"""Runs the image under runc. Then runs the Containerfile's commands on the files that it copies, and the result under runc too.

    python tests/packaging/containers.py [CARGO_FLAGS]

It needs root, runc, skopeo and umoci. The Containerfile's build shares target/debug, so CARGO_FLAGS must choose a profile that
builds there.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.request import Request, urlopen

from support import PROJECT, eventually, free_port, only, readme_example, run

USER = 65532
CONFIG = """
data_dir = "journal"
on_shutdown = "drain"
source = {{ type = "http", address = "127.0.0.1:{source}" }}
transforms = [{{ type = "reorder", sort_paths = [".n"], max_events = 100, max_hold = "off" }}]
metrics = {{ address = "127.0.0.1:{metrics}" }}
"""


class Bundle:
    """An unpacked image, set up as an engine would: with a read-only root, a volume and a configuration."""

    def __init__(self, folder, layout):
        self.folder = folder / "bundle"
        run("umoci", "unpack", "--image", layout, self.folder)
        self.root = self.folder / "rootfs"
        self.spec = json.loads((self.folder / "config.json").read_text())
        self.spec["process"]["terminal"] = False
        self.spec["root"]["readonly"] = True
        linux = self.spec["linux"]
        linux["namespaces"] = [space for space in linux["namespaces"] if space["type"] != "network"]
        self.runc = ["runc", "--root", folder / "runc"]
        self.name = f"streamsort-test-{os.getpid()}"

    def mount(self, source, destination):
        others = [mount for mount in self.spec["mounts"] if mount["destination"] != destination]
        self.spec["mounts"] = [*others, {"source": str(source), "destination": destination, "options": ["bind"]}]

    @contextmanager
    def running(self, arguments=None):
        process = self.spec["process"] | ({"args": arguments} if arguments else {})
        (self.folder / "config.json").write_text(json.dumps(self.spec | {"process": process}))
        command = [*self.runc, "run", "--bundle", self.folder, self.name]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as container:
            try:
                yield container
            finally:
                run(*self.runc, "delete", "--force", self.name)

    def signal(self, name):
        run(*self.runc, "kill", self.name, name)

    def user(self):
        return os.stat(f"/proc/{json.loads(run(*self.runc, 'state', self.name))['pid']}").st_uid


def get(port, path):
    with urlopen(f"http://127.0.0.1:{port}{path}", timeout=10) as answer:
        return answer.read().decode()


def post(port, *numbers):
    body = "".join(f'{{"n":{n}}}\n' for n in numbers).encode()
    urlopen(Request(f"http://127.0.0.1:{port}/", body, {"content-type": "application/x-ndjson"}), timeout=60).close()


def check(bundle, scratch):
    programs = [file.name for file in bundle.root.rglob("*") if file.is_file() and file.stat().st_mode & 0o111]
    assert [name for name in programs if ".so" not in name] == ["streamsort"], programs
    assert (bundle.root / "etc/ssl/certs/ca-certificates.crt").read_text().count("BEGIN CERTIFICATE") > 100
    assert (bundle.root / "usr/local/share/doc/streamsort/THIRD-PARTY-NOTICES.txt").exists()

    command, shown = readme_example()
    events, arguments = command.split(" | ")
    with bundle.running(arguments.split()) as container:
        assert container.communicate(run("bash", "-c", events))[0] == shown

    # An engine makes a new volume with the owner and the mode of the image's folder.
    volume, config = Path(tempfile.mkdtemp(dir=scratch), "volume"), Path(tempfile.mkdtemp(dir=scratch))
    run("cp", "-a", bundle.root / "var/lib/streamsort", volume)
    source, metrics = free_port(), free_port()
    config.chmod(0o755)
    (config / "streamsort.toml").write_text(CONFIG.format(source=source, metrics=metrics))
    bundle.mount(volume, "/var/lib/streamsort")
    bundle.mount(config, "/etc/streamsort")
    with bundle.running() as container:
        eventually("readiness", lambda: get(metrics, "/health"))
        assert bundle.user() == USER
        post(source, 4, 2)
        bundle.signal("KILL")
        assert container.communicate()[0] == ""
    with bundle.running() as container:
        eventually("readiness", lambda: get(metrics, "/health"))
        eventually("the held events", lambda: re.search(r"streamsort_held_events\S* 2\n", get(metrics, "/metrics")))
        post(source, 3, 1)
        bundle.signal("TERM")
        assert container.communicate()[0] == '{"n":1}\n{"n":2}\n{"n":3}\n{"n":4}\n'
        assert container.returncode == 0


def stages():
    """The Containerfile's instructions, as a list of (word, rest) for each stage."""
    text = re.sub(r"(?m)^#.*\n", "", (PROJECT / "integration/container/Containerfile").read_text())
    return [re.findall(r"(?m)^([A-Z]+) (.*)$", stage) for stage in text.split("FROM ")[1:]]


def build(instructions, source, cargo_flags):
    (source / "target").mkdir(parents=True)
    (source / "target/debug").symlink_to(PROJECT / "target/debug")
    for word, rest in instructions:
        if word == "COPY":
            *files, to = rest.split()
            (source / to).parent.mkdir(parents=True, exist_ok=True)
            run("cp", "-a", *files, source / to, cwd=PROJECT)
        elif word == "RUN":
            run("sh", "-c", rest, cwd=source, env=os.environ | {"CARGO_FLAGS": cargo_flags})
        else:
            assert (word, rest) in [("WORKDIR", "/source"), ("ARG", "CARGO_FLAGS=--release")], word


def as_instructions(config):
    return {
        "USER": config["User"],
        "WORKDIR": config["WorkingDir"],
        "VOLUME": " ".join(config["Volumes"]),
        "EXPOSE": " ".join(port.removesuffix("/tcp") for port in config["ExposedPorts"]),
        "ENV": " ".join(config["Env"]),
        "ENTRYPOINT": json.dumps(config["Entrypoint"]),
        "CMD": json.dumps(config["Cmd"]),
    }


with tempfile.TemporaryDirectory() as name:
    scratch = Path(name)
    layout = f"{scratch}/layout:image"
    archive = only("*-x86_64-linux.oci.tar")
    run("skopeo", "copy", f"docker-archive:{archive}:streamsort:{archive.name.split('-')[1]}", f"dir:{scratch}/docker")
    run("skopeo", "copy", f"oci-archive:{archive}", f"oci:{layout}")
    bundle = Bundle(scratch, layout)
    check(bundle, scratch)
    print("image: ok")

    first, last = stages()
    config = json.loads(run("skopeo", "inspect", "--config", f"oci:{layout}"))["config"]
    assert dict(last) == {"COPY": "--from=build /source/root /"} | as_instructions(config)
    build(first, scratch / "source", " ".join(sys.argv[1:]))
    shutil.rmtree(bundle.root)
    (scratch / "source/root").rename(bundle.root)
    check(bundle, scratch)
    print("Containerfile: ok")
