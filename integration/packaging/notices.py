"""The notices that the licences of a program's dependencies ask to have passed on with it."""

import json
import re
import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

from program import PROJECT, Program, output_of

Crate = dict[str, Any]

# The licences whose terms these notices meet. Any other needs a person to read it first.
KNOWN = re.compile(
    r"0BSD|Apache-2\.0|BSD-[23]-Clause|BSL-1\.0|bzip2-1\.0\.6|CC0-1\.0|ISC|LLVM-exception|MIT|MIT-0|MPL-2\.0"
    r"|Unicode-3\.0|Unlicense|Zlib"
)
NOTICE = re.compile(r"(?i)((un)?licen[cs]e|copying|copyright|notice)(?!.*\.(rs|sh|pm|py)$)")
# Folders of bundled C libraries whose code is not linked.
UNLINKED = {"benches", "contrib", "debian", "external", "packaging"}
# xz has the GPL for its scripts, and zstd offers it as a second choice. No code in the program is under it.
GPL = re.compile(r"\s*GNU (LESSER )?GENERAL PUBLIC LICENSE")

INTRODUCTION = """\
streamsort contains the libraries below. Each is listed with its licence and the place of its source, and the licences'
texts follow. The notices of Rust's standard library are in RUST-NOTICES.html.

{weak_copyleft} is under the Mozilla Public License 2.0, and is used unchanged. You can get its source from the place
that is listed, or with `cargo vendor` in streamsort's source.
"""


def linked_crates(program: Program) -> list[Crate]:
    features = ["--locked", "--features", ",".join(program.features)]
    metadata = output_of("cargo", "metadata", "--format-version", "1", "--filter-platform", program.target, *features)
    shape = ["--edges", "normal,no-proc-macro", "--prefix", "none", "--package", "streamsort"]
    tree = output_of("cargo", "tree", "--target", program.target, *shape, *features)
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    # OpenSSL comes by way of a crate that only builds it.
    return [
        crate
        for crate in json.loads(metadata)["packages"]
        if crate["source"] and ((crate["name"], f"v{crate['version']}") in linked or crate["name"] == "openssl-src")
    ]


def licences(crate: Crate) -> list[str]:
    names = [
        name for name in re.findall(r"[\w.+-]+", crate["license"] or "unknown") if name not in ("AND", "OR", "WITH")
    ]
    if unknown := [name for name in names if not KNOWN.fullmatch(name)]:
        raise SystemExit(f"{crate['name']} has the licence {unknown.pop()}; read its terms, and add it to {__file__}")
    return names


def texts(crate: Crate, standard_texts: Path) -> list[str]:
    """A crate's own notices and those of the C that it bundles. Without any of its own, it gets its licence's usual text."""
    folder = Path(crate["manifest_path"]).parent
    files = [file for file in sorted(folder.rglob("*")) if NOTICE.match(file.name) and file.is_file()]
    files = [file for file in files if UNLINKED.isdisjoint(file.relative_to(folder).parts)]
    if all(file.parent != folder for file in files):
        usual = [file for name in licences(crate) if (file := standard_texts / f"{name}.txt").exists()]
        if not usual or (" AND " in crate["license"] and len(usual) < len(licences(crate))):
            raise SystemExit(
                f"{crate['name']} comes with no text of its licence, and Rust has none for {crate['license']}"
            )
        files += usual
    return [text for file in files if not GPL.match(text := file.read_text("utf-8", "replace").strip())]


def write_notices(program: Program, folder: Path) -> None:
    """Puts streamsort's own licence and those of its dependencies in `folder`."""
    rust = Path(output_of("rustc", "--print", "sysroot").strip(), "share/doc/rust")
    crates = linked_crates(program)
    weak_copyleft = ", ".join(crate["name"] for crate in crates if "MPL-2.0" in licences(crate))
    lines = [INTRODUCTION.format(weak_copyleft=weak_copyleft or "None")]
    users: dict[str, list[str]] = defaultdict(list)
    for crate in crates:
        name = f"{crate['name']} {crate['version']}"
        lines.append("; ".join(filter(None, [name, crate["license"], crate["repository"], *crate["authors"]])))
        for text in texts(crate, rust / "licenses"):
            users[text].append(name)
    for text, names in users.items():
        lines += ["", "=" * 80, f"For {', '.join(dict.fromkeys(names))}:", "", text]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "THIRD-PARTY-NOTICES.txt").write_text("\n".join(lines) + "\n", "utf-8")
    shutil.copyfile(rust / "COPYRIGHT-library.html", folder / "RUST-NOTICES.html")
    shutil.copyfile(PROJECT / "LICENSE", folder / "LICENSE")
