"""Keeping a replica's memory level, and garbage collection out of its requests."""

import ctypes
import gc
import platform
from functools import partial

from raywe.serving.chores import repeat

TIDY_SECONDS = 5
YOUNG_OBJECTS = 20_000
"""At Python's 700, the objects of a few concurrent requests set off a collection."""


def tend_memory() -> None:
    """Call it once, when a process has loaded its models."""
    gc.collect()
    gc.freeze()  # A full collection now sees only what requests and reloads have made.
    gc.set_threshold(YOUNG_OBJECTS)
    libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
    repeat(TIDY_SECONDS, partial(_tidy, libc))


def _tidy(libc: ctypes.CDLL | None) -> None:
    gc.collect()
    # glibc gives threads up to 8 heaps for each core, and each keeps what was freed in it. So a
    # replica would gain a megabyte whenever one of its background threads used another heap.
    if libc:
        libc.malloc_trim(0)
