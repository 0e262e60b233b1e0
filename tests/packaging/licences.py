"""The notices can be written for every target, also for those whose packages are not built here.

python tests/packaging/licences.py
"""

import sys
import tempfile
from pathlib import Path

from support import PROJECT

sys.path.append(str(PROJECT / "integration/packaging"))

from notices import write_notices
from program import Program

for target, own_crate in [("aarch64-unknown-linux-gnu", "inotify"), ("aarch64-apple-darwin", "objc2-core-services")]:
    with tempfile.TemporaryDirectory() as folder:
        write_notices(Program(Path(), target, ["kafka", "vrl"], 0), Path(folder))
        headings = [
            line for line in Path(folder, "THIRD-PARTY-NOTICES.txt").read_text().splitlines() if line.startswith("For ")
        ]
        assert any(f" {own_crate} " in heading for heading in headings), target
print("licences: ok")
