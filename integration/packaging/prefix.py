"""The files that an installation has under a prefix such as /usr/local. Each package is made from this one tree."""

import shutil
import tarfile
from pathlib import Path

from notices import write_notices
from program import PROJECT, Program, output_of

DOC = Path("share/doc/streamsort")
MAN_PAGE = Path("share/man/man1/streamsort.1")
GENERATED = {
    MAN_PAGE: ["man"],
    Path("share/bash-completion/completions/streamsort"): ["completions", "bash"],
    Path("share/zsh/site-functions/_streamsort"): ["completions", "zsh"],
    Path("share/fish/vendor_completions.d/streamsort.fish"): ["completions", "fish"],
}
# The manual, and the files that its examples use.
MANUAL = [":(glob)*.md", "docs", "samples", "config-examples", "examples"] + [
    f"integration/{folder}" for folder in ("helm", "http", "otlp", "prometheus", "vector")
]


def install(source: Path, to: Path, mode: int = 0o644) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, to)
    to.chmod(mode)


def install_program(program: Program, prefix: Path) -> None:
    install(program.path, prefix / "bin/streamsort", 0o755)
    write_notices(program, prefix / DOC)


def install_manual(runnable: Program, prefix: Path) -> None:
    """`runnable` is a program for this machine, which writes the man page and the completions."""
    for name, arguments in GENERATED.items():
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).write_text(output_of(runnable.path, *arguments))
    # Only what git tracks is taken, since the examples leave journals in those folders.
    for file in output_of("git", "ls-files", *MANUAL).splitlines():
        install(PROJECT / file, prefix / DOC / file)


def owned_by(user: int, member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Takes the builder's name off a member of an archive."""
    member.uid = member.gid = user
    member.uname = member.gname = ""
    return member


def make_archive(program: Program, prefix: Path, dist: Path) -> None:
    with tarfile.open(dist / f"{program.stem}.tar.gz", "w:gz", compresslevel=6) as archive:
        archive.add(prefix, program.stem, filter=lambda member: owned_by(0, member))
