"""A file is written under a hidden name, and takes its own once it is whole."""

import os
import posixpath
import re
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import fsspec
from fsspec.implementations.local import LocalFileSystem

_NAME_CHARS = 56
"""Of the file's name, in the draft's: at four bytes each, they fit into a name's 255."""


@contextmanager
def draft_of(fs: fsspec.AbstractFileSystem, path: str) -> Iterator[str]:
    """A path to write, which takes the place of `path` if the block ends without an error."""
    local = isinstance(fs, LocalFileSystem)
    if local and os.path.exists(path) and not os.path.isfile(path):
        yield path  # A pipe or a device, such as /dev/stdout.
        return
    if local:
        path = os.path.realpath(path)
        fs.makedirs(os.path.dirname(path), exist_ok=True)
        _remove_abandoned(path)
    folder, name = posixpath.split(path)
    draft = f"{folder}/.{name[:_NAME_CHARS]}.{uuid.uuid4().hex[:8]}.partial"
    try:
        with _in_use(draft) if local else nullcontext():
            if local and os.path.exists(path):
                shutil.copymode(path, draft)
            yield draft
            flush_to_disk(fs, draft)
            fs.mv(draft, path)
    finally:
        if fs.exists(draft):
            fs.rm(draft)


def flush_to_disk(fs: fsspec.AbstractFileSystem, path: str) -> None:
    """Make a local file survive a power cut. Object stores do so when a file is closed."""
    if isinstance(fs, LocalFileSystem):
        with open(path, "rb+") as file:
            os.fsync(file.fileno())


def _remove_abandoned(path: str) -> None:
    """Remove the drafts of `path` that killed runs have left."""
    folder, name = posixpath.split(path)
    pattern = re.compile(rf"\.{re.escape(name[:_NAME_CHARS])}\.[0-9a-f]{{8}}\.partial")
    with suppress(PermissionError):  # A folder may take files without showing them.
        for draft in filter(pattern.fullmatch, os.listdir(folder)):
            with suppress(OSError), _in_use(f"{folder}/{draft}", wait=False):
                os.remove(f"{folder}/{draft}")


@contextmanager
def _in_use(draft: str, wait: bool = True) -> Iterator[None]:
    """Make and lock a draft. The system drops the lock when its holder dies, however it dies."""
    with open(draft, "ab") as file:
        if sys.platform == "win32":  # There, a file that is being written cannot be removed.
            file.close()
        else:
            import fcntl

            # Where a file system has no locks, writing goes on, and no draft is ever removed.
            with suppress(OSError) if wait else nullcontext():
                fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
