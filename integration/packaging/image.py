"""An OCI image that has the program, the C library and the public certificates, and no shell.

    python3 image.py PROGRAM FOLDER

writes the image's files alone, for ../container/Containerfile.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from prefix import install_program, owned_by
from program import DEBIAN_ARCHITECTURES, MANIFEST, VERSION, Program

USER = 65532
DATA = "var/lib/streamsort"

# What is taken from each of Debian's packages, beside its licence. Only a program that Zig did not link needs libgcc.
FROM_DEBIAN = {
    "libc6": [f"**/{name}" for name in ("ld-linux*", "libc.so*", "libdl.*", "libm.*", "libpthread.*", "librt.*")],
    "libgcc-s1": ["**/libgcc_s.so*"],
    "^gcc-[0-9]+-base$": [],
    "ca-certificates": [],
}
ETC = {
    "passwd": f"root:x:0:0::/:/nonexistent\nstreamsort:x:{USER}:{USER}::/{DATA}:/nonexistent\n",
    "group": f"root:x:0:\nstreamsort:x:{USER}:\n",
    "nsswitch.conf": "hosts: files dns\n",
}
CONFIG = [
    f"--config.user={USER}:{USER}",
    f"--config.workingdir=/{DATA}",
    f"--config.volume=/{DATA}",
    "--config.exposedports=6000/tcp",
    "--config.exposedports=9598/tcp",
    "--config.env=PATH=/usr/local/bin",
    "--config.entrypoint=streamsort",
    *(f"--config.cmd={word}" for word in ("run", "-c", "/etc/streamsort/streamsort.toml")),
    f"--config.label=org.opencontainers.image.version={VERSION}",
    f"--config.label=org.opencontainers.image.description={MANIFEST['description']}",
    f"--config.label=org.opencontainers.image.licenses={MANIFEST['license']}",
]


def download(architecture: str, folder: Path) -> None:
    """Fetches the packages from this machine's apt sources. With lists of its own, that needs no root and suits any processor."""
    (folder / "lists/partial").mkdir(parents=True)
    options = {
        "Dir::State::Lists": folder / "lists",
        "Dir::State::Status": "/dev/null",
        "Dir::Cache": folder,
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Sandbox::User": "root",
        "Acquire::Languages": "none",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "download", *FROM_DEBIAN], check=True, cwd=folder)


def add_debian_files(architecture: str, root: Path, scratch: Path) -> None:
    download(architecture, scratch)
    unpacked = scratch / "unpacked"
    for package in scratch.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, unpacked], check=True)
        # Scanners for vulnerabilities look here in an image that has no dpkg.
        status = root / "var/lib/dpkg/status.d" / package.name.split("_")[0]
        status.parent.mkdir(parents=True, exist_ok=True)
        status.write_bytes(subprocess.check_output(["dpkg-deb", "--field", package]))
    patterns = ["usr/share/doc/*/copyright", *(pattern for own in FROM_DEBIAN.values() for pattern in own)]
    for file in (file for pattern in patterns for file in unpacked.glob(pattern)):
        (root / file.relative_to(unpacked)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, root / file.relative_to(unpacked), follow_symlinks=False)
    # The builder's own bundle is not copied, since it may trust authorities that are private to its network.
    authorities = sorted(unpacked.glob("usr/share/ca-certificates/mozilla/*.crt"))
    (root / "etc/ssl/certs").mkdir(parents=True)
    (root / "etc/ssl/certs/ca-certificates.crt").write_bytes(b"\n".join(file.read_bytes() for file in authorities))


def write_root(program: Program, root: Path, scratch: Path) -> None:
    install_program(program, root / "usr/local")
    add_debian_files(DEBIAN_ARCHITECTURES[program.processor], root, scratch)
    for name, text in ETC.items():
        (root / "etc" / name).write_text(text)
    for folder, mode in {DATA: 0o700, "tmp": 0o1777, "var/tmp": 0o1777}.items():
        (root / folder).mkdir(parents=True)
        (root / folder).chmod(mode)


def name_for_engines(layout: Path) -> None:
    """Lets `docker load` and `podman load` take the archive as it is. Docker without containerd reads only a manifest.json."""

    def blob(descriptor: dict[str, str]) -> str:
        return f"blobs/{descriptor['digest'].replace(':', '/')}"

    index = json.loads((layout / "index.json").read_text())
    (image,) = index["manifests"]
    image["annotations"]["io.containerd.image.name"] = f"docker.io/library/streamsort:{VERSION}"
    (layout / "index.json").write_text(json.dumps(index))
    parts = json.loads((layout / blob(image)).read_text())
    layers = [blob(layer) for layer in parts["layers"]]
    entry = {"Config": blob(parts["config"]), "RepoTags": [f"streamsort:{VERSION}"], "Layers": layers}
    (layout / "manifest.json").write_text(json.dumps([entry]))


def make_image(program: Program, scratch: Path, dist: Path) -> None:
    root, layer, image = scratch / "root", scratch / "layer.tar", f"{scratch}/layout:{VERSION}"
    write_root(program, root, scratch / "apt")
    with tarfile.open(layer, "w") as archive:
        for top in sorted(root.iterdir()):
            archive.add(top, top.name, filter=lambda member: owned_by(USER if member.name == DATA else 0, member))
    architecture = f"--architecture={DEBIAN_ARCHITECTURES[program.processor]}"
    for command in (
        ["umoci", "init", "--layout", f"{scratch}/layout"],
        ["umoci", "new", "--image", image],
        ["umoci", "raw", "add-layer", "--image", image, str(layer)],
        ["umoci", "config", "--image", image, "--os=linux", architecture, *CONFIG],
    ):
        subprocess.run(command, check=True)
    subprocess.run(["umoci", "gc", "--layout", scratch / "layout"], check=True)
    name_for_engines(scratch / "layout")
    with tarfile.open(dist / f"{program.stem}.oci.tar", "w") as archive:
        for top in sorted((scratch / "layout").iterdir()):
            archive.add(top, top.name, filter=lambda member: owned_by(0, member))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_root(Program.read(Path(sys.argv[1])), Path(sys.argv[2]), Path(folder))
