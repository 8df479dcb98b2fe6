"""This machine's copies of remote files, each named by the hash of its content."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from raywe.storage import files

KEEP_DAYS = 7


def local_copy(remote: str, xxh3: str) -> str | None:
    """The path of a copy of `remote`, or None if its content does not have this hash."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "raywe")
    path = str(folder / xxh3)
    with suppress(OSError):  # There may be no copy yet, or the cache may be read-only.
        os.utime(path)
    if files.has_hash(path, xxh3):
        return path
    _remove_unused(folder)
    with files.open_bytes(remote) as source, files.replace_file(path) as copy:
        copy.writelines(iter(lambda: source.read(files.CHUNK_BYTES), b""))
    return path if files.has_hash(path, xxh3) else None


def _remove_unused(folder: Path) -> None:
    """Copies, and killed downloads. A process that still maps one keeps it until it has done."""
    for path in folder.glob("*"):
        with suppress(OSError):
            is_old = time.time() - path.stat().st_mtime > KEEP_DAYS * 86400
            if is_old and re.fullmatch(r"[0-9a-f]{32}|\..*\.partial", path.name):
                path.unlink()
