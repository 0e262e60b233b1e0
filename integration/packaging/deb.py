"""A Debian package, with the systemd unit. Its scripts in `debian/` make the unit's user."""

import gzip
import shutil
import subprocess
import textwrap
from pathlib import Path

from prefix import DOC, MAN_PAGE, install
from program import DEBIAN_ARCHITECTURES, MANIFEST, PROJECT, VERSION, Program

SOURCES = Path(__file__).parent / "debian"


def make_deb(program: Program, prefix: Path, scratch: Path, dist: Path) -> None:
    usr = shutil.copytree(prefix, scratch / "usr")
    (usr / f"{MAN_PAGE}.gz").write_bytes(gzip.compress((usr / MAN_PAGE).read_bytes(), mtime=0))
    (usr / MAN_PAGE).unlink()
    (usr / "share/zsh/site-functions").rename(usr / "share/zsh/vendor-completions")
    # Slim systems throw away all of share/doc but this file, so it has the notices.
    notices = [(usr / DOC / name).read_bytes() for name in ("LICENSE", "THIRD-PARTY-NOTICES.txt")]
    (usr / DOC / "copyright").write_bytes(b"\n".join(notices))
    install(PROJECT / "integration/vector/streamsort@.service", usr / "lib/systemd/system/streamsort@.service")
    (scratch / "etc/streamsort").mkdir(parents=True)

    size = sum(file.stat().st_size for file in scratch.rglob("*") if file.is_file())
    for script in ("postinst", "prerm", "postrm"):
        install(SOURCES / script, scratch / "DEBIAN" / script, 0o755)
    control = (SOURCES / "control").read_text()
    (scratch / "DEBIAN/control").write_text(
        control.format(
            version=VERSION,
            architecture=DEBIAN_ARCHITECTURES[program.processor],
            kibibytes=size // 1024,
            glibc=program.glibc,
            description=textwrap.fill(MANIFEST["description"], subsequent_indent=" "),
        )
    )
    subprocess.run(["dpkg-deb", "--root-owner-group", "-Zxz", "--build", scratch, dist], check=True)
