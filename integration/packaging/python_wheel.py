"""A wheel that carries the program. It has no Python in it: installers put its `scripts` on the path."""

import shutil
import subprocess
from pathlib import Path

from compiler import MACOS
from prefix import DOC
from program import MANIFEST, PROJECT, VERSION, Program

LICENCE_FILES = ["LICENSE", "THIRD-PARTY-NOTICES.txt", "RUST-NOTICES.html"]


def platforms(program: Program) -> list[str]:
    if not program.is_linux:
        return [f"macosx_{MACOS.replace('.', '_')}_{program.processor.replace('aarch64', 'arm64')}"]
    # A pip from before 20.3 knows glibc 2.17 only by its older name.
    names = [f"manylinux_2_{program.glibc}", *(["manylinux2014"] if program.glibc == 17 else [])]
    return [f"{name}_{program.processor}" for name in names]


def make_wheel(program: Program, prefix: Path, scratch: Path, dist: Path) -> None:
    data, info = scratch / f"streamsort-{VERSION}.data", scratch / f"streamsort-{VERSION}.dist-info"
    shutil.copytree(prefix / "bin", data / "scripts")
    shutil.copytree(prefix / "share", data / "data/share")
    (info / "licenses").mkdir(parents=True)
    for name in LICENCE_FILES:
        shutil.copy(prefix / DOC / name, info / "licenses")
    metadata = [
        "Metadata-Version: 2.4",
        "Name: streamsort",
        f"Version: {VERSION}",
        f"Summary: {MANIFEST['description']}",
        f"License: {MANIFEST['license']}",
        *(f"License-File: {name}" for name in LICENCE_FILES),
        "Description-Content-Type: text/markdown",
    ]
    (info / "METADATA").write_text("\n".join([*metadata, "", (PROJECT / "README.md").read_text("utf-8")]), "utf-8")
    tags = "".join(f"Tag: py3-none-{platform}\n" for platform in platforms(program))
    (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: streamsort\nRoot-Is-Purelib: false\n{tags}")
    subprocess.run(["wheel", "pack", scratch, "--dest-dir", dist], check=True)
