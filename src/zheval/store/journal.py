"""Choosing a journal mode that is safe on the store's file system."""

import re
import subprocess
import sys
from pathlib import Path

# The write-ahead log needs memory shared by all processes, which no network gives across hosts.
# Clusters have too many kinds of file system to list, so these are the ones known to be local.
_LOCAL = re.compile(
    r"ext[234]|xfs|btrfs|zfs|f2fs|bcachefs|tmpfs|ramfs|rootfs|overlay|apfs|hfs|ntfs3?|fuseblk"
    r"|exfat|vfat"
)


def journal_mode(folder: Path) -> str:
    """`wal` on a local disk, and the slower rollback journal on any other."""
    path = str(folder.resolve())
    kind = file_system(path, _mounts())
    # Windows has no table of mounts, but resolves a mapped drive to its \\server\share name.
    networked = path.startswith("\\\\") or (kind and not _LOCAL.fullmatch(kind))
    return "truncate" if networked else "wal"


def file_system(path: str, mounts: list[tuple[str, str]]) -> str:
    """The type of the innermost mount that holds a path. Of two at one place, the later counts."""
    holding = [(point, kind) for point, kind in mounts if Path(path).is_relative_to(point)]
    return max(reversed(holding), key=lambda mount: len(mount[0]), default=("", ""))[1]


def _mounts() -> list[tuple[str, str]]:
    try:
        if sys.platform == "darwin":
            listing = subprocess.run(["/sbin/mount"], capture_output=True, check=False).stdout
            return re.findall(r" on (.+) \((\w+)", listing.decode(errors="replace"))
        table = Path("/proc/self/mounts").read_text(encoding="utf-8", errors="replace")
    except OSError:
        return []
    fields = (line.split() for line in table.splitlines())
    return [(point.replace(r"\040", " "), kind) for _, point, kind, *_ in fields]
